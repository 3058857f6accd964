"""What MNE leaves out when it reads EDF and BDF: units, each channel's own rate, and pauses."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from ..recordings.channels import ELECTRODES
from ..recordings.finding import find_missing
from ..recordings.wording import counted

SUFFIXES = (".edf", ".bdf")
_NOTES = ("EDF Annotations", "BDF Annotations")
_TAL = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14(.*?)\x14\x00", re.DOTALL)
_STAMP_PRECISION = 1e-3  # seconds; recorders round the time stamps of records


@dataclass(frozen=True)
class Signal:
    """A signal's entry in the header; ``size`` is its number of samples in a record."""

    label: str
    unit: str
    size: int


@dataclass(frozen=True)
class Header:
    """The header of an EDF or BDF file; ``duration`` is that of a record, in seconds."""

    path: Path
    signals: tuple[Signal, ...]
    duration: float
    discontinuous: bool

    @classmethod
    def read(cls, path: Path) -> Header:
        """Read the header of a file that MNE can open."""
        with path.open("rb") as file:
            fixed = file.read(256)
            count = int(_text(fixed[252:]))
            fields = [
                [_text(file.read(width)) for _ in range(count)]
                for width in (16, 80, 8, 8, 8, 8, 8, 80, 8)
            ]
        signals = tuple(map(Signal, fields[0], fields[2], map(int, fields[8])))
        return cls(path, signals, float(_text(fixed[244:252])) or 1.0, fixed[195:197] == b"+D")

    def of(self, names: Sequence[str]) -> dict[str, Signal]:
        """Return the signals of MNE's channels, which may be fewer, and numbered where alike."""
        signals = [signal for signal in self.signals if signal.label not in _NOTES]
        if len(signals) == len(names):
            return dict(zip(names, signals, strict=True))
        known = {signal.label: signal for signal in signals}
        found = {name: known.get(name) or known.get(name.rpartition("-")[0]) for name in names}
        return {name: signal for name, signal in found.items() if signal}

    def notes(self) -> list[bytes]:
        """Return the bytes of each record's annotations."""
        width = 3 if self.path.suffix.lower() == ".bdf" else 2
        ends = np.cumsum([0, *(width * signal.size for signal in self.signals)])
        wanted = np.repeat([signal.label in _NOTES for signal in self.signals], np.diff(ends))
        content = np.memmap(self.path, np.uint8, "r", 256 * (len(self.signals) + 1))
        records = content[: len(content) // ends[-1] * ends[-1]].reshape(-1, ends[-1])
        return [record.tobytes() for record in records[:, np.flatnonzero(wanted)]]


def _text(field: bytes) -> str:
    return field.decode("latin-1").partition("\0")[0].strip()


def mark_pauses(raw: mne.io.BaseRaw, header: Header, encoding: str = "utf-8") -> None:
    """Mark the pauses of EDF+D as joins, and put the annotations on the clock of the samples.

    MNE lays the records end to end, but leaves the annotations on the clock that ran on.
    """
    records = [_TAL.findall(notes) for notes in header.notes()]
    if not all(records):
        raise ValueError("it is marked as discontinuous (EDF+D), but a record has no time stamp")
    stamps = np.array([float(record[0][0]) for record in records])
    pauses = np.diff(stamps) - header.duration
    joins = 1 + np.flatnonzero(np.abs(pauses) > max(_STAMP_PRECISION, 0.5 / raw.info["sfreq"]))
    if (np.diff(stamps) <= 0).any():
        raise ValueError("it is discontinuous (EDF+D), and its records are not in order of time")

    def recorded(time: float) -> float:
        record = max(0, int(np.searchsorted(stamps, time, "right")) - 1)
        return record * header.duration + np.clip(time - stamps[record], 0, header.duration)

    entries: list[tuple[float, float, str, list[str]]] = [
        (join * header.duration, 0.0, f"{kind} boundary", [])
        for join in joins
        for kind in ("BAD", "EDGE")
    ]
    for onset, duration, texts in (tal for record in records for tal in record):
        start, stop = recorded(float(onset)), recorded(float(onset) + float(duration or 0))
        for text in filter(None, texts.decode(encoding).split("\x14")):
            description, _, name = text.rpartition("@@")  # MNE's way to name a channel
            named = bool(description) and name in raw.ch_names
            entries.append((start, stop - start, description if named else text, [name] * named))
    raw.set_annotations(None)
    if entries:
        raw.annotations.append(*map(list, zip(*entries, strict=True)))
    if len(joins):
        warnings.warn(
            f"{header.path.name} is discontinuous (EDF+D), with {counted(len(joins), 'pause')} of "
            f"{pauses[joins - 1].sum():g} s in all. Each is marked as a join, and times count only "
            "what was recorded.",
            RuntimeWarning,
            stacklevel=2,
        )


def keep_holds(raw: mne.io.BaseRaw, header: Header, units: str | dict | None = None) -> None:
    """Upsample the slower electrodes of a loaded Raw again, so that their damage still shows.

    MNE brings all channels to the fastest one's rate by Fourier interpolation. That turns a flat
    stretch or a rail into ripples, and spreads the step at its edges over the good samples. Here
    the damage is found at the native rate, bridged for the interpolation, and then put back.
    ``units`` is the reader's option with which ``raw`` was read.
    """
    signals, types = header.of(raw.ch_names), raw.get_channel_types()
    slower: dict[int, list[str]] = {}
    for name, kind in zip(raw.ch_names, types, strict=True):
        size = signals[name].size if name in signals else np.inf
        if kind in ELECTRODES and size < round(raw.info["sfreq"] * header.duration):
            slower.setdefault(int(size), []).append(name)
    for names in slower.values():
        with warnings.catch_warnings(action="ignore"):  # they were shown for the whole file
            native = mne.io.read_raw(
                header.path,
                include=names,
                exclude_after_unique=True,
                units=units,
                encoding="latin1",
            )
            native.set_annotations(None).load_data()
            damage = find_missing(native, detect=("flat", "rail", "glitch"))
        for name, held in zip(native.ch_names, damage, strict=True):
            values = native.get_data([name])[0]
            if (upsampled := _upsampled(values, held, raw.n_times)) is not None:
                raw[raw.ch_names.index(name), :] = upsampled


def _upsampled(values: np.ndarray, held: np.ndarray, n_times: int) -> np.ndarray | None:
    """Interpolate around the held samples, and repeat those; None if there are none."""
    good = np.flatnonzero(~held)
    nearest = np.rint(np.arange(n_times) * (len(values) / n_times)).astype(int)
    nearest = nearest.clip(max=len(values) - 1)
    if 2 * np.count_nonzero(np.diff(values[good])) <= len(good):  # it moves in steps, or not at all
        return values[nearest]
    if not held.any():
        return None
    bridged = np.interp(np.arange(len(values)), good, values[good])
    smooth = mne.filter.resample(bridged, n_times, len(values), npad=0)
    # No overshoot may pass a rail, which is known by being the extreme.
    return np.where(held[nearest], values[nearest], smooth.clip(values.min(), values.max()))
