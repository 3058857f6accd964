"""Write a BrainVision file a block at a time, each channel in its own unit.

The libraries that write this format hold the whole recording in memory several times.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from ..recordings.layout import start_time
from .tables import EMPTY
from .units import Unit

_BLOCK = 1 << 20  # values


class Scale(NamedTuple):
    """A channel is written in multiples of ``resolution`` units; ``listed`` is for channels.tsv."""

    unit: Unit
    resolution: float
    listed: str = EMPTY


def write(raw: mne.io.BaseRaw, path: Path, scales: Sequence[Scale]) -> None:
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


def changed(raw: mne.io.BaseRaw, written: mne.io.BaseRaw, scales: Sequence[Scale]) -> list[str]:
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
        length = min(round(np.nan_to_num(mark["duration"]) * sfreq), raw.n_times - start)
        yield f"{_field(kind)},{_field(text)},{start + 1},{length},0"


def _field(text: str) -> str:
    return " ".join(text.splitlines()).replace(",", r"\1")


def _write_lines(path: Path, *lines: str) -> None:
    text = "".join(f"\n{line}\n" if line.startswith("[") else f"{line}\n" for line in lines)
    path.write_text(text, encoding="utf-8")
