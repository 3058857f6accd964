"""Why a sample is missing or faulty: the one table of causes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from math import inf


class Holds(Enum):
    """What the samples of a cause hold."""

    UNKNOWN = auto()  # anything, or NaN: they are never used
    FILLER = auto()  # a stand-in such as zeros, which is bridged if it cannot be repaired
    NO_EEG = auto()  # a measurement, but none of this electrode's EEG
    EEG_AND_FAULT = auto()  # the electrode's EEG with a fault on top
    MISWIRED = auto()  # sound EEG, but of the wrong sign, size or electrode


@dataclass(frozen=True)
class Cause:
    """One key of ``log.causes``.

    Attributes
    ----------
    name, label, words : str
        The key, what summaries and figures call it, and what a methods paragraph does.
    holds : Holds
    colour : str
        In every figure and page.
    band : (float, float)
        The frequencies in Hz that a fault of this kind is known to stay within.
    """

    name: str
    label: str
    words: str
    holds: Holds
    colour: str
    band: tuple[float, float]

    @property
    def is_fault(self) -> bool:
        """Whether its samples were measured, and are wrong."""
        return self.holds in (Holds.NO_EEG, Holds.EEG_AND_FAULT, Holds.MISWIRED)


CAUSES: dict[str, Cause] = {}
_ANY = (0.0, inf)


def _add(
    name: str,
    words: str,
    holds: Holds,
    colour: str,
    label: str = "",
    band: tuple[float, float] = _ANY,
) -> str:
    CAUSES[name] = Cause(name, label or name, words, holds, colour, band)
    return name


# Marks, and what the values alone show.
BAD_CHANNEL = _add("bad channel", "channels marked as bad", Holds.UNKNOWN, "#0072B2")
DROPOUT = _add("dropout", "dropouts", Holds.FILLER, "#00C5D5")
ANNOTATION = _add("annotation", "annotated spans", Holds.UNKNOWN, "#5522CC")
EVENT = _add("event", "gaps around events", Holds.UNKNOWN, "#7F7FFF")
GIVEN = _add("given", "samples marked beforehand", Holds.UNKNOWN, "#332288", "marked")
NAN = _add("nan", "samples without a value", Holds.UNKNOWN, "#009E73", "NaN")
PADDING = _add("padding", "zero padding", Holds.FILLER, "#88CCAA")
RAIL = _add("rail", "saturation", Holds.UNKNOWN, "#553311")
FLAT = _add("flat", "flat stretches", Holds.FILLER, "#667700")
GLITCH = _add("glitch", "glitches", Holds.NO_EEG, "#000000")
# Electrode faults.
NOISY = _add("noisy", "noisy channels", Holds.EEG_AND_FAULT, "#AA3377")
FLOATING = _add("floating", "floating electrodes", Holds.NO_EEG, "#44AA99")
SILENT = _add("silent", "silent channels", Holds.NO_EEG, "#777777")
LOOSE = _add("loose", "loose electrodes", Holds.EEG_AND_FAULT, "#CC79A7")
BURST = _add("burst", "bursts of noise", Holds.EEG_AND_FAULT, "#DDAA00")
POP = _add("pop", "electrode pops", Holds.EEG_AND_FAULT, "#117733")
STEP = _add("step", "steps in level", Holds.EEG_AND_FAULT, "#99BB22")
HISS = _add("hiss", "high-frequency noise", Holds.EEG_AND_FAULT, "#B8860B", band=(8, inf))
MAINS = _add("mains", "mains in single electrodes", Holds.EEG_AND_FAULT, "#6699CC", band=(40, inf))
DRIFT = _add("drift", "slow swings", Holds.EEG_AND_FAULT, "#994F00", band=(0, 8))
INVERTED = _add("inverted", "inverted leads", Holds.MISWIRED, "#6A3D9A")
SCALED = _add("scaled", "leads with a wrong gain", Holds.MISWIRED, "#B07AD6")
SWAPPED = _add("swapped", "swapped leads", Holds.MISWIRED, "#004488")
REFERENCE = _add("reference", "faults of the reference", Holds.NO_EEG, "#225555")
MOVEMENT = _add("movement", "movement artefacts", Holds.NO_EEG, "#882255")

DETECT = (NAN, FLAT, RAIL)  # what is looked for by default
IN_SAMPLES = (*DETECT, GLITCH)  # and all that needs no model


def cause(name: str) -> Cause:
    """Return a cause by its name; one that another version wrote is described by that name."""
    return CAUSES.get(name) or Cause(name, name, name, Holds.UNKNOWN, "#777777", _ANY)


def holding(*holds: Holds) -> list[str]:
    """Return the names of the causes whose samples hold any of these."""
    return [name for name, each in CAUSES.items() if each.holds in holds]
