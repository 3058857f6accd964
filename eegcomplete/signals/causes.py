"""Why a sample is missing or faulty: the one table of causes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Holds(Enum):
    """What the samples of a cause hold."""

    UNKNOWN = auto()  # anything, or NaN: they are never used
    FILLER = auto()  # a stand-in such as zeros, which is bridged if it cannot be repaired
    NO_EEG = auto()  # a measurement, but none of this electrode's EEG
    EEG_AND_FAULT = auto()  # the electrode's EEG with a fault on top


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
    """

    name: str
    label: str
    words: str
    holds: Holds
    colour: str

    @property
    def is_fault(self) -> bool:
        """Whether its samples were measured, and are wrong."""
        return self.holds in (Holds.NO_EEG, Holds.EEG_AND_FAULT)


CAUSES: dict[str, Cause] = {}


def _add(name: str, words: str, holds: Holds, colour: str, label: str = "") -> str:
    CAUSES[name] = Cause(name, label or name, words, holds, colour)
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
MOVEMENT = _add("movement", "movement artefacts", Holds.NO_EEG, "#882255")

DETECT = (NAN, FLAT, RAIL)  # what is looked for by default
IN_SAMPLES = (*DETECT, GLITCH)  # and all that needs no model


def cause(name: str) -> Cause:
    """Return a cause by its name; one that another version wrote is described by that name."""
    return CAUSES.get(name) or Cause(name, name, name, Holds.UNKNOWN, "#777777")


def holding(holds: Holds) -> list[str]:
    """Return the names of the causes whose samples hold this."""
    return [name for name, each in CAUSES.items() if each.holds is holds]
