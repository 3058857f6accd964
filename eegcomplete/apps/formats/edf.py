"""What MNE leaves out when it reads EDF and BDF: the header's fields, each rate, and pauses.

The header is read here, since edfio loads the whole of a BDF file to give it, and takes neither
the zero bytes nor the decimal commas that MNE takes.
"""

from __future__ import annotations

import math
import re
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ...recordings.channels import ELECTRODES
from ...recordings.searching import find_missing
from ...recordings.wording import counted
from ...signals.causes import IN_SAMPLES
from .header import MICROVOLTS, MILLIVOLTS, Filters, Header, Options, Unit

_NOTES = ("EDF Annotations", "BDF Annotations")
_TAL = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14(.*?)\x14\x00", re.DOTALL)
_STAMP_PRECISION = 1e-3  # seconds; recorders round the time stamps of records
_FIELD_WIDTHS = (16, 80, 8, 8, 8, 8, 8, 80, 8)  # of a signal's entry in the header
# The spellings that MNE scales to volts, Shift JIS among them.
_SCALED = dict.fromkeys((b"uV", b"\xb5V", b"\x83\xcaV"), MICROVOLTS) | {b"mV": MILLIVOLTS}
_PREFIXES = {"m": 1e-3, "u": 1e-6, "µ": 1e-6, "n": 1e-9}


@dataclass(frozen=True)
class Signal:
    """A signal's entry in the header.

    It has ``size`` samples in a record, from byte ``offset`` on. The ends of its ``digital`` range
    stand for those of its ``physical`` one.
    """

    label: str
    transducer: str
    unit: Unit
    physical: tuple[float, float]
    digital: tuple[int, int]
    prefiltering: str
    size: int
    offset: int

    @property
    def step(self) -> float:
        """The change in the physical value from one digital value to the next."""
        (low, high), (first, last) = self.physical, self.digital
        return (high - low or 1) / (last - first or 1)  # as MNE reads an empty range

    @property
    def filters(self) -> Filters:
        """What a text such as "HP:0.1Hz LP:75Hz N:50Hz" states."""
        highpass, lowpass, notch = map(self._cutoff, ("HP", "LP", "(?:N|Notch|RF)"))
        return Filters(highpass, lowpass or math.inf, notch)

    def _cutoff(self, key: str) -> float:
        pattern = rf"(?<![A-Z]){key}:\s*(\d*[.,]?\d+)\s*(kHz|s\b)?"
        found = re.search(pattern, self.prefiltering.replace("Hz", "Hz "), re.IGNORECASE)
        if not found or not (value := float(found[1].replace(",", "."))):
            return 0.0
        unit = (found[2] or "").lower()
        return {"": value, "khz": 1e3 * value, "s": 1 / (2 * math.pi * value)}[unit]


@dataclass(frozen=True)
class Fields:
    """The header of an EDF or BDF file.

    Attributes
    ----------
    path : Path
        The file.
    width : int
        The bytes of a sample.
    patient, recording, variant : str
        The texts that identify the patient and the recording, and such as "EDF+C".
    duration : float
        The seconds of a record.
    signals : tuple of Signal
        All signals, with those that hold annotations.
    channels : dict
        The signal of each of MNE's channels.
    checksums : dict
        Of the loaded samples of each trigger and resampled channel, which MNE does not give as
        stored. While its checksum holds, a writer can copy a signal from the file.
    """

    path: Path
    width: int
    patient: str
    recording: str
    variant: str
    duration: float
    signals: tuple[Signal, ...]
    channels: Mapping[str, Signal] = field(default_factory=dict)
    checksums: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Fields:
        """Read the header of a file that MNE can open."""
        width = 3 if path.suffix.lower() == ".bdf" else 2  # MNE too goes by the name
        with path.open("rb") as file:
            fixed = file.read(256)
            count = int(_text(fixed[252:]))
            columns = [[file.read(size) for _ in range(count)] for size in _FIELD_WIDTHS]
        signals, offset = [], 0
        for label, transducer, unit, *limits, prefiltering, size in zip(*columns, strict=True):
            low, high, first, last = (float(_text(limit).replace(",", ".")) for limit in limits)
            signal = Signal(
                label=_text(label),
                transducer=_text(transducer),
                unit=_SCALED.get(unit.strip(), Unit(_text(unit))),
                physical=(low, high),
                digital=(int(np.nan_to_num(first)), int(np.nan_to_num(last))),
                prefiltering=_text(prefiltering),
                size=int(_text(size)),
                offset=offset,
            )
            signals.append(signal)
            offset += width * signal.size
        patient, recording, variant = map(_text, (fixed[8:88], fixed[88:168], fixed[192:236]))
        duration = float(_text(fixed[244:252])) or 1.0
        return cls(path, width, patient, recording, variant, duration, tuple(signals))

    @property
    def is_plus(self) -> bool:
        """Whether this is EDF+ or BDF+, which has annotations, and subfields in its texts."""
        return self.variant[3:5] in ("+C", "+D")

    @property
    def is_discontinuous(self) -> bool:
        """Whether there may be pauses between the records."""
        return self.variant[3:5] == "+D"

    def digital(self, signal: Signal) -> np.ndarray:
        """Return a signal's integers, at its own rate."""
        stored = self._bytes(signal).reshape(-1, self.width)
        wide = np.zeros((len(stored), 4), np.uint8)
        wide[:, 4 - self.width :] = stored
        return wide.view("<i4")[:, 0] >> 8 * (4 - self.width)  # the shift keeps the sign

    def values(self, signal: Signal) -> np.ndarray:
        """Return a signal's samples in MNE's scale, at its own rate."""
        zero = signal.physical[0] - signal.digital[0] * signal.step
        return (self.digital(signal) * signal.step + zero) * signal.unit.scale

    def notes(self, n_records: int | None = None) -> list[bytes]:
        """Return the bytes of each record's annotations."""
        parts = [self._bytes(each, n_records) for each in self.signals if each.label in _NOTES]
        return [b"".join(map(bytes, record)) for record in zip(*parts, strict=True)]

    def subsecond(self) -> float:
        """Return how long after the header's whole second the first sample was taken."""
        stamp = _TAL.match(b"".join(self.notes(1)))
        return float(stamp[1]) if stamp and 0 < float(stamp[1]) < 1 else 0.0

    def _bytes(self, signal: Signal, n_records: int | None = None) -> np.ndarray:
        """Return a copy of shape (records, bytes)."""
        length = self.width * sum(each.size for each in self.signals)
        content = np.memmap(self.path, np.uint8, "r", 256 * (len(self.signals) + 1))
        records = content[: len(content) // length * length].reshape(-1, length)[:n_records]
        return np.array(records[:, signal.offset : signal.offset + self.width * signal.size])


def _text(field: bytes) -> str:
    return field.decode("latin-1").partition("\0")[0].strip()


def checksum(raw: mne.io.BaseRaw, name: str) -> int:
    """Return a number that changes with any sample of a channel."""
    return zlib.crc32(raw.get_data([raw.ch_names.index(name)]).tobytes())


def read(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Open a file with MNE."""
    with warnings.catch_warnings():
        if Fields.read(path).is_discontinuous:  # `amend` reads the annotations again
            warnings.filterwarnings("ignore", r"(Omitted|Limited) \d+ annotation")
        return mne.io.read_raw(path, **options)


def read_header(path: Path, info: mne.Info, options: Options) -> Header:
    """Read the header of a file that gave ``info``."""
    fields = Fields.read(path)
    channels = _signals_of(info.ch_names, fields)
    given = options.get("units") or {}
    for name, signal in channels.items():
        text = given if isinstance(given, str) else given.get(name)
        if text and not signal.unit.text:  # MNE has scaled what the file left blank
            channels[name] = replace(signal, unit=Unit(text, _PREFIXES.get(text[0], 1.0)))
    size = round(info["sfreq"] * fields.duration)
    return Header(
        units={name: signal.unit for name, signal in channels.items()},
        filters={name: signal.filters for name, signal in channels.items()},
        rates={name: s.size / fields.duration for name, s in channels.items() if s.size != size},
        fields=replace(fields, channels=channels),
    )


def _signals_of(names: Sequence[str], fields: Fields) -> dict[str, Signal]:
    """Return the signals of MNE's channels, which may be fewer, and numbered where alike."""
    signals = [signal for signal in fields.signals if signal.label not in _NOTES]
    if len(signals) == len(names):
        return dict(zip(names, signals, strict=True))
    known, seen = {}, Counter[str]()
    for signal in signals:
        known[signal.label] = known[f"{signal.label}-{seen[signal.label]}"] = signal
        seen[signal.label] += 1
    return {name: known[name] for name in names if name in known}


def amend(raw: mne.io.BaseRaw, header: Header, options: Options) -> Header:
    """Mark the pauses. If the samples are loaded, mend those of the slower electrodes."""
    fields = header.fields
    assert isinstance(fields, Fields)
    if fields.is_discontinuous:
        _mark_pauses(raw, fields, options.get("encoding", "utf-8"))
    if not raw.preload:
        return header
    _keep_holds(raw, fields, header.rates)
    types = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    altered = [name for name, kind in types if kind == "stim" or name in header.rates]
    checksums = {name: checksum(raw, name) for name in altered}
    return replace(header, fields=replace(fields, checksums=checksums))


def _mark_pauses(raw: mne.io.BaseRaw, fields: Fields, encoding: str) -> None:
    """Mark the pauses of EDF+D as joins, and put the annotations on the clock of the samples.

    MNE lays the records end to end, but leaves the annotations on the clock that ran on.
    """
    records = [_TAL.findall(notes) for notes in fields.notes()]
    if not all(records):
        raise ValueError("it is marked as discontinuous (EDF+D), but a record has no time stamp")
    stamps = np.array([float(record[0][0]) for record in records])
    pauses = np.diff(stamps) - fields.duration
    joins = 1 + np.flatnonzero(np.abs(pauses) > max(_STAMP_PRECISION, 0.5 / raw.info["sfreq"]))
    if (np.diff(stamps) <= 0).any():
        raise ValueError("it is discontinuous (EDF+D), and its records are not in order of time")

    def recorded(time: float) -> float:
        record = max(0, int(np.searchsorted(stamps, time, "right")) - 1)
        return record * fields.duration + np.clip(time - stamps[record], 0, fields.duration)

    entries: list[tuple[float, float, str, list[str]]] = [
        (join * fields.duration, 0.0, f"{kind} boundary", [])
        for join in joins
        for kind in ("BAD", "EDGE")
    ]
    for onset, duration, texts in (tal for record in records for tal in record):
        start, stop = recorded(float(onset)), recorded(float(onset) + float(duration or 0))
        for text in filter(None, texts.decode(encoding).split("\x14")):
            description, _, name = text.rpartition("@@")  # MNE's way to name a channel
            if description and name in raw.ch_names:
                entries.append((start, stop - start, description, [name]))
            else:
                entries.append((start, stop - start, text, []))
    raw.set_annotations(None)
    if entries:
        raw.annotations.append(*map(list, zip(*entries, strict=True)))
    if len(joins):
        warnings.warn(
            f"{fields.path.name} is discontinuous (EDF+D), with {counted(len(joins), 'pause')} of "
            f"{pauses[joins - 1].sum():g} s in all. Each is marked as a join, and times count only "
            "what was recorded.",
            RuntimeWarning,
            stacklevel=2,
        )


def _keep_holds(raw: mne.io.BaseRaw, fields: Fields, rates: Mapping[str, float]) -> None:
    """Upsample the slower electrodes of a loaded Raw again, so that their damage still shows.

    MNE brings all channels to the fastest one's rate by Fourier interpolation. That turns a flat
    stretch or a rail into ripples, and spreads the step at its edges over the good samples. Here
    the damage is found at the native rate, bridged for the interpolation, and then put back.
    """
    slower = defaultdict(list)
    for name, kind in zip(raw.ch_names, raw.get_channel_types(), strict=True):
        if kind in ELECTRODES and name in rates:
            slower[rates[name]].append(name)
    for rate, names in slower.items():
        data = np.array([fields.values(fields.channels[name]) for name in names])
        native = mne.io.RawArray(data, mne.create_info(names, rate, "eeg"), verbose="warning")
        damage = find_missing(native, detect=IN_SAMPLES)
        for name, values, held in zip(names, data, damage, strict=True):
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
