"""The unit and resolution of each channel in a derivative's BrainVision file."""

from __future__ import annotations

import mne

from ...recordings.channels import ELECTRODES
from ..brainvision import Scale
from ..tables import EMPTY
from ..units import MICROVOLTS, Unit, stated_units, units_to_write
from .source import Source

_VOLTAGES = {"v": "V", "m": "mV", "u": MICROVOLTS.text, "n": "nV"}  # by their first letter


def scales_of(raw: mne.io.BaseRaw, source: Source) -> list[Scale]:
    """Keep each channel's unit: the data file's, or the table's where the file states none."""
    listed = [Unit(row.get("units", EMPTY).replace(EMPTY, "")) for row in source.channels]
    # A number that the table does not call a voltage must not be rescaled as one.
    other = [bool(unit.text) and not unit.is_voltage for unit in listed]
    stated = stated_units(source.path, raw.info)
    if "units" in source.reading.options:  # the reader has scaled what the file left blank
        stated = {name: unit for name, unit in stated.items() if unit.text}
    if source.path.suffix == ".set":  # it states no unit, and MNE takes every number for microvolts
        units = [Unit("", MICROVOLTS.scale) if is_other else MICROVOLTS for is_other in other]
        stated = dict(zip(raw.ch_names, units, strict=True))
    found = []
    for row, unit in enumerate(units_to_write(raw.info, stated)):
        channel, kind = raw.info["chs"][row], raw.get_channel_types([row])[0]
        if (own := stated.get(channel["ch_name"])) and kind != "stim":
            unit = own if other[row] else unit
            unit = unit if unit.text else Unit(listed[row].text, unit.scale)
        if kind in ELECTRODES and not unit.text:  # MNE took it for volts
            unit = MICROVOLTS
        if unit.is_voltage:
            unit = Unit(_VOLTAGES[unit.ascii[0].lower()], unit.scale)
        # With its source's resolution, a BrainVision file's measured samples keep every bit.
        step = (
            channel["cal"] * channel["range"] / unit.scale if source.path.suffix == ".vhdr" else 1.0
        )
        keep = other[row] and (unit.is_voltage or not unit.text)
        found.append(Scale(unit, step, listed[row].text if keep else unit.text or EMPTY))
    return found
