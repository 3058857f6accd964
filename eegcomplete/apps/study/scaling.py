"""The unit of each channel in a derivative's BrainVision file, and in its ``channels.tsv``."""

from __future__ import annotations

from dataclasses import replace

import mne

from ...recordings.channels import ELECTRODES
from ...recordings.tables import EMPTY
from ..formats.header import MICROVOLTS, Header, Unit
from ..formats.table import EEGLAB, input_format
from .source import Source

_VOLTAGES = {"v": "V", "m": "mV", "u": MICROVOLTS.text, "n": "nV"}  # by their first letter


def units_of(raw: mne.io.BaseRaw, header: Header, source: Source) -> tuple[list[Unit], list[str]]:
    """Keep each channel's unit: the data file's, or the table's where the file states none.

    Returns the units for the data file, and the texts for the table.
    """
    listed = [Unit(row.get("units", EMPTY).replace(EMPTY, "")) for row in source.channels]
    # A number that the table does not call a voltage must not be rescaled as one.
    other = [bool(unit.text) and not unit.is_voltage for unit in listed]
    if input_format(source.path, {}) is EEGLAB:  # it states no unit, and MNE assumes microvolts
        assumed = [Unit("", MICROVOLTS.scale) if is_other else MICROVOLTS for is_other in other]
        header = replace(header, units=dict(zip(raw.ch_names, assumed, strict=True)))
    units, texts = [], []
    for row, unit in enumerate(header.units_to_write(raw.info)):
        kind = raw.get_channel_types([row])[0]
        if (stated := header.units.get(raw.ch_names[row])) and kind != "stim":
            unit = stated if other[row] else unit
            unit = unit if unit.text else Unit(listed[row].text, unit.scale)
        if kind in ELECTRODES and not unit.text:  # MNE took it for volts
            unit = MICROVOLTS
        if unit.is_voltage:
            unit = Unit(_VOLTAGES[unit.ascii[0].lower()], unit.scale)
        units.append(unit)
        keep = other[row] and (unit.is_voltage or not unit.text)
        texts.append(listed[row].text if keep else unit.text or EMPTY)
    return units, texts
