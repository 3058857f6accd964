"""The units that a file states, which MNE does not pass on."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import mne
from mne.io.constants import FIFF

from . import edf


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


Units = Mapping[str, Unit]
MICROVOLTS = Unit("µV", 1e-6)
NO_UNIT = Unit("")
_OF_FIF = {
    FIFF.FIFF_UNIT_V: MICROVOLTS,
    FIFF.FIFF_UNIT_CEL: Unit("°C"),
    FIFF.FIFF_UNIT_S: Unit("S"),
    FIFF.FIFF_UNIT_SEC: Unit("s"),
    FIFF.FIFF_UNIT_T: Unit("T"),
    FIFF.FIFF_UNIT_T_M: Unit("T/m"),
}
# The spellings that MNE scales to volts, Shift JIS among them.
_OF_EDF = dict.fromkeys(("uV", "µV", "\x83\xcaV"), MICROVOLTS) | {"mV": Unit("mV", 1e-3)}


def stated_units(path: Path, info: mne.Info) -> dict[str, Unit]:
    """Return the units in the header of an EDF, BDF or BrainVision file that gave ``info``."""
    suffix = path.suffix.lower()
    if suffix in edf.SUFFIXES:
        signals = edf.Header.read(path).of(info.ch_names)
        return {name: _OF_EDF.get(s.unit, Unit(s.unit)) for name, s in signals.items()}
    if suffix not in (".vhdr", ".ahdr"):
        return {}
    content = path.read_bytes()
    text = content.decode("utf-8" if b"codepage=utf-8" in content.lower() else "cp1252", "replace")
    section = text.partition("[Channel Infos]")[2].partition("\n[")[0]
    entries = re.findall(r"^Ch(\d+)=[^,\n]*,[^,\n]*,[^,\n]*,([^,\r\n]+)", section, re.MULTILINE)
    texts = {int(number) - 1: unit.replace("\xc2", "") for number, unit in entries}
    return {
        channel["ch_name"]: Unit("" if unit == "n/a" else unit, channel["range"])
        for row, channel in enumerate(info["chs"])
        for unit in [texts.get(row, "µV")]
    }


def units_to_write(info: mne.Info, stated: Units) -> Sequence[Unit]:
    """Return each channel's unit for an export: microvolts, none for triggers, or as stated."""
    units = []
    for channel in info["chs"]:
        unit = stated.get(channel["ch_name"], _OF_FIF.get(channel["unit"], NO_UNIT))
        if channel["kind"] == FIFF.FIFFV_STIM_CH:
            unit = NO_UNIT
        elif unit.text == "V" or (unit.is_voltage and unit.scale != 1):
            unit = MICROVOLTS
        units.append(unit)
    return units
