"""What a file's header states of each channel, and MNE does not pass on."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import mne
import numpy as np
from mne.io.constants import FIFF

Options = Mapping[str, Any]  # of MNE's reader


class Unit(NamedTuple):
    """A unit as files spell it. MNE's values are those in this unit, times ``scale``."""

    text: str
    scale: float = 1.0

    @property
    def ascii(self) -> str:
        """The spelling for EDF, which also serves to compare units."""
        return re.sub("[µμ]", "u", self.text).replace("°", "deg")

    @property
    def is_voltage(self) -> bool:
        """Whether this is volts, with any prefix and in any case."""
        return bool(re.fullmatch("[mun]?v(olts?)?", self.ascii.casefold()))

    @property
    def gives_volts(self) -> bool:
        """Whether MNE's values are in volts. It leaves a spelling such as "UV" unscaled."""
        return self.text == "V" or (self.is_voltage and self.scale != 1)


MICROVOLTS, MILLIVOLTS, VOLTS = Unit("µV", 1e-6), Unit("mV", 1e-3), Unit("V")
NO_UNIT = Unit("")
_OF_FIF = {
    FIFF.FIFF_UNIT_V: MICROVOLTS,
    FIFF.FIFF_UNIT_CEL: Unit("°C"),
    FIFF.FIFF_UNIT_S: Unit("S"),
    FIFF.FIFF_UNIT_SEC: Unit("s"),
    FIFF.FIFF_UNIT_T: Unit("T"),
    FIFF.FIFF_UNIT_T_M: Unit("T/m"),
}


class Filters(NamedTuple):
    """The filters that a channel has passed, in Hz. The defaults stand for none, or unknown."""

    highpass: float = 0.0
    lowpass: float = math.inf
    notch: float = 0.0


@dataclass(frozen=True)
class Header:
    """A file's own statements, by channel name. A format without any has the empty header.

    Attributes
    ----------
    units, filters : dict
        Each channel's unit, and its filters. MNE keeps one pair of filters for all channels.
    rates : dict
        The sampling rate of each channel that MNE resampled to that of the recording.
    dates : tuple of str
        When each segment after the first began.
    fields : object
        Further fields, which only a writer of the same format understands.
    """

    units: Mapping[str, Unit] = field(default_factory=dict)
    filters: Mapping[str, Filters] = field(default_factory=dict)
    rates: Mapping[str, float] = field(default_factory=dict)
    dates: tuple[str, ...] = ()
    fields: object = None

    def units_to_write(self, info: mne.Info) -> list[Unit]:
        """Return each channel's unit for an export: microvolts, none for triggers, or as stated."""
        units = []
        for channel in info["chs"]:
            unit = self.units.get(channel["ch_name"], _OF_FIF.get(channel["unit"], NO_UNIT))
            if channel["kind"] == FIFF.FIFFV_STIM_CH:
                unit = NO_UNIT
            elif unit.gives_volts:
                unit = MICROVOLTS
            units.append(unit)
        return units

    def filters_of(self, info: mne.Info) -> list[Filters]:
        """Return each channel's filters: its own if stated, or else those of the recording."""
        unfiltered = math.isclose(info["lowpass"], info["sfreq"] / 2, rel_tol=1e-6)
        shared = Filters(info["highpass"], math.inf if unfiltered else info["lowpass"])
        return [self.filters.get(name, shared) for name in info.ch_names]


class Written(NamedTuple):
    """A writer's result: the file to open, and the rounding error that each channel may have.

    That error comes on top of the rounding to 32-bit floats. It is infinite for a channel that was
    copied at a rate of its own, and that the writer has compared at that rate.
    """

    path: Path
    errors: np.ndarray | float = 0.0
