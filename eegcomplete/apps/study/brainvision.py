"""Write a derivative's BrainVision file a block at a time, each channel in its source's unit.

The libraries that write this format hold the whole recording in memory several times.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from ...recordings.channels import ELECTRODES
from ..exports import start_time
from ..tables import EMPTY
from ..units import MICROVOLTS, Unit, stated_units, units_to_write
from .source import Source

_BLOCK = 1 << 20  # values
_VOLTAGES = {"v": "V", "m": "mV", "u": MICROVOLTS.text, "n": "nV"}  # by their first letter


class Scale(NamedTuple):
    """A channel is written in multiples of ``resolution`` units; ``listed`` is for channels.tsv."""

    unit: Unit
    resolution: float
    listed: str


def scales(raw: mne.io.BaseRaw, source: Source) -> list[Scale]:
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


def write(raw: mne.io.BaseRaw, path: Path, scales: list[Scale]) -> None:
    """Write the header ``path``, with its .eeg and .vmrk."""
    data, markers = path.with_suffix(".eeg"), path.with_suffix(".vmrk")
    with data.open("wb") as file:
        for block in _numbers(raw, [scale.unit.scale * scale.resolution for scale in scales]):
            file.write(block.T.astype("<f4", order="C").data)
    common = ["[Common Infos]", "Codepage=UTF-8", f"DataFile={data.name}"]
    _write_lines(
        markers,
        "Brain Vision Data Exchange Marker File, Version 1.0",
        *common,
        "[Marker Infos]",
        *(f"Mk{number}={entry}" for number, entry in enumerate(_markers(raw), 1)),
    )
    _write_lines(
        path,
        "Brain Vision Data Exchange Header File Version 1.0",
        *common,
        f"MarkerFile={markers.name}",
        "DataFormat=BINARY",
        "DataOrientation=MULTIPLEXED",
        f"NumberOfChannels={len(scales)}",
        f"SamplingInterval={1e6 / raw.info['sfreq']}",
        "[Binary Infos]",
        "BinaryFormat=IEEE_FLOAT_32",
        "[Channel Infos]",
        *(
            f"Ch{number}={_field(name)},,{step:.15g},{_field(unit.text or EMPTY)}"
            for number, name, (unit, step, _) in zip(count(1), raw.ch_names, scales)
        ),
        "[Comment]",
    )


def changed(raw: mne.io.BaseRaw, written: mne.io.BaseRaw, scales: list[Scale]) -> list[str]:
    """Name the channels that differ, read back, by more than the rounding to 32 bits."""
    if (written.ch_names, written.n_times) != (raw.ch_names, raw.n_times):
        return list(raw.ch_names)
    same = np.ones(len(scales), bool)
    wanted = _numbers(raw, [scale.unit.scale for scale in scales])
    found = _numbers(written, [channel["range"] for channel in written.info["chs"]])
    for ours, theirs in zip(wanted, found, strict=True):
        same &= np.isclose(theirs, ours, rtol=1e-6, atol=1e-30, equal_nan=True).all(axis=1)
    return np.compress(~same, raw.ch_names).tolist()


def _numbers(raw: mne.io.BaseRaw, sizes: list[float]) -> Iterator[np.ndarray]:
    width = max(1, _BLOCK // len(sizes))
    for start in range(0, raw.n_times, width):
        stop = min(start + width, raw.n_times)
        yield raw.get_data(start=start, stop=stop) / np.array(sizes)[:, None]


def _markers(raw: mne.io.BaseRaw) -> Iterator[str]:
    date, sfreq = start_time(raw), raw.info["sfreq"]
    yield "New Segment,,1,1,0" + (f",{date.year:04}{date:%m%d%H%M%S%f}" if date else "")
    for mark in raw.annotations:
        text = mark["description"]
        kind, text = text.split("/", 1) if "/" in text else ("Comment", text)
        start = np.clip(round((mark["onset"] - raw.first_time) * sfreq), 0, raw.n_times - 1)
        length = min(round(mark["duration"] * sfreq), raw.n_times - start)
        yield f"{_field(kind)},{_field(text)},{start + 1},{length},0"


def _field(text: str) -> str:
    return " ".join(text.splitlines()).replace(",", r"\1")


def _write_lines(path: Path, *lines: str) -> None:
    text = "".join(f"\n{line}\n" if line.startswith("[") else f"{line}\n" for line in lines)
    path.write_text(text, encoding="utf-8")
