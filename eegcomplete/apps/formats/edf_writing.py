"""Write EDF or BDF with edfio, and keep the header of such a source signal by signal.

MNE's own export scales triggers and other channels as if they were volts.
"""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ...recordings.channels import ELECTRODES
from ...recordings.layout import start_time
from .edf import Fields, Signal, checksum
from .header import MICROVOLTS, MILLIVOLTS, NO_UNIT, VOLTS, Filters, Header, Unit, Written
from .readback import whole_codes

_YEARS = range(1985, 2085)
_NUMBER, _TEXT = 8, 80  # the characters of a field
_LARGEST = 10 ** (_NUMBER - 1) - 1  # that a field holds with a sign
# edfio divides each signal's length by its rate, and wants 12 decimals of the results to agree.
# Past this many seconds, a float has them only if the rates are whole numbers.
_EXACT_SECONDS = 2048
_FEWEST_STEPS = 1000  # over a channel's range; with fewer, the header could not state its limits


def write_edf(raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write samples of 16 bits."""
    return _write(raw, path, header, units, width=2)


def write_bdf(raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write samples of 24 bits."""
    return _write(raw, path, header, units, width=3)


def _write(
    raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit], width: int
) -> Written:
    import edfio

    source = header.fields if isinstance(header.fields, Fields) else None
    size, duration = _record(raw, source)
    padding = -raw.n_times % size
    signals, errors, copied = [], [], {}
    for row, filters in enumerate(header.filters_of(raw.info)):
        name, kind = raw.ch_names[row], raw.get_channel_types([row])[0]
        if not name.isascii():
            raise ValueError(f"the name {name} is not ASCII")
        if source and _can_copy(raw, name, source, width, duration):
            signal, error = source.channels[name], 0.0
            digital = source.digital(signal)
            signal = replace(signal, size=round(signal.size * duration / source.duration))
            if signal.size != size:
                copied[row], error = digital, np.inf
        else:
            stated = source.channels.get(name) if source else None
            values = np.pad(raw.get_data([row])[0], (0, padding), "edge")
            if not np.isfinite(values).all():
                raise ValueError(f"{name} holds NaN or inf")
            signal, digital, error = _quantise(values, kind, units[row], stated, width)
            if stated is None and kind != "stim":
                signal = replace(signal, prefiltering=_prefiltering(filters))
            signal = replace(signal, size=size)
        signals.append(_to_edfio(replace(signal, label=name), digital, duration, width))
        errors.append(error)

    notes = _annotations(raw, padding)
    start = _start(raw, source)
    is_plus = bool(notes) or source is None or source.is_plus
    file = (edfio.Edf if width == 2 else edfio.Bdf)(
        signals,
        recording=edfio.Recording(startdate=start.date() if start else None),
        starttime=start.time() if start else None,
        data_record_duration=duration,
        annotations=notes if is_plus else None,
    )
    _identify(file, raw.info, start, source, is_plus)
    # edfio's own way to the disk gives an error without a number when that is full.
    path.write_bytes(file.to_bytes())

    written = Fields.read(path)
    for row, digital in copied.items():
        if not np.array_equal(written.digital(written.signals[row]), digital):
            raise ValueError(f"{raw.ch_names[row]} was not written as it was read")
    return Written(path, np.array(errors))


def _record(raw: mne.io.BaseRaw, source: Fields | None) -> tuple[int, float]:
    """Return the samples and seconds of a record: the source's, one second, or what fits best."""
    sfreq = raw.info["sfreq"]
    if source:
        in_seconds = source.duration.is_integer() and float(sfreq).is_integer()
        if not in_seconds or raw.n_times / sfreq < _EXACT_SECONDS:
            return round(sfreq * source.duration), source.duration
    if float(sfreq).is_integer():
        return int(sfreq), 1.0
    sizes = np.arange(np.ceil(sfreq / 2), np.ceil(2 * sfreq) + 1)
    durations = np.round(sizes / sfreq, _NUMBER - 2)
    best = np.abs(sizes / durations - sfreq).argmin()
    return int(sizes[best]), float(durations[best])


def _limits(width: int) -> tuple[int, int]:
    return -(2 ** (8 * width - 1)), 2 ** (8 * width - 1) - 1


def _fits(signal: Signal, digital: np.ndarray, width: int) -> bool:
    """Tell whether a header's ranges are valid in this format, and hold the integers."""
    (first, last), (lowest, highest) = signal.digital, _limits(width)
    low, high = signal.physical
    valid = lowest <= first < last <= highest and low != high
    valid &= all(-_LARGEST <= limit < 10**_NUMBER for limit in (low, high))
    return valid and first <= digital.min() and digital.max() <= last


def _can_copy(raw: mne.io.BaseRaw, name: str, source: Fields, width: int, duration: float) -> bool:
    """Tell whether a trigger or a resampled channel is unchanged, and can go back as it was stored.

    That keeps its own rate, and the bits of BioSemi's status that MNE does not read.
    """
    if name not in source.channels or source.checksums.get(name) is None:
        return False
    if width != source.width and raw.get_channel_types([raw.ch_names.index(name)]) == ["stim"]:
        return False  # MNE calibrates a trigger in EDF, and not in BDF
    signal = source.channels[name]
    if duration != source.duration and signal.size % source.duration:
        return False  # it has no whole number of samples in a second
    unchanged = source.checksums[name] == checksum(raw, name)
    return unchanged and _fits(signal, source.digital(signal), width)


def _quantise(
    values: np.ndarray, kind: str, unit: Unit, stated: Signal | None, width: int
) -> tuple[Signal, np.ndarray, float]:
    """Return a channel's entry in the header, its integers, and the error that it may have."""
    if kind == "stim":
        values = whole_codes(values)
    harmless = _harmless_error(values, kind)
    if stated and kind != "stim":
        # On the source's own steps, the measured samples keep every bit.
        stated = _widened(stated, np.rint(_digital(values, stated)))
        digital, step = _digital(values, stated), abs(stated.step) * stated.unit.scale
        error = step * np.abs(digital - np.rint(digital)).max()
        if _fits(stated, np.rint(digital), width) and error <= max(harmless, 1e-3 * step):
            return stated, np.rint(digital), step / 2 * (1 + 1e-6)
        unit = stated.unit

    unit = _unit_that_fits(unit, np.abs(values).max())
    low, high = values.min() / unit.scale, values.max() / unit.scale
    lowest, highest = _limits(width)
    if unit == NO_UNIT and high - low <= highest - lowest and (values == np.rint(values)).all():
        # Steps of one keep codes exact. In BDF, MNE takes a trigger's integers for its codes.
        low = lowest if lowest <= low and high <= highest else low
        physical = low, low + highest - lowest
    else:
        physical = _rounded(low, math.floor), _rounded(high if high > low else low + 1, math.ceil)
    signal = stated or Signal("", "", unit, physical, (lowest, highest), "", 0, 0)
    signal = replace(signal, unit=unit, physical=physical, digital=(lowest, highest))
    digital = np.rint(_digital(values, signal)).clip(lowest, highest)
    return signal, digital, min(signal.step * unit.scale, harmless)


def _digital(values: np.ndarray, signal: Signal) -> np.ndarray:
    return (values / signal.unit.scale - signal.physical[0]) / signal.step + signal.digital[0]


def _widened(signal: Signal, digital: np.ndarray) -> Signal:
    """Extend both ranges by whole steps, to take in a fill beyond a rail or a header's slip."""
    first, last = signal.digital
    ends = min(first, int(digital.min())), max(last, int(digital.max()))
    if ends == signal.digital:
        return signal
    low, high = (_rounded(signal.physical[0] + (end - first) * signal.step, round) for end in ends)
    return replace(signal, digital=ends, physical=(low, high))


def _unit_that_fits(unit: Unit, largest: float) -> Unit:
    """Take a larger prefix for a voltage whose limits would have too many digits."""
    if not unit.gives_volts:
        return unit
    larger = [each for each in (MICROVOLTS, MILLIVOLTS, VOLTS) if each.scale > unit.scale]
    return next((each for each in (unit, *larger) if largest / each.scale <= _LARGEST), unit)


def _rounded(value: float, direction: Callable[[Fraction], int]) -> float:
    """Round to as many decimals as a field holds, but not to where Python writes an exponent."""
    decimals = max(0, _NUMBER - 1 - len(f"{value:.{_NUMBER}f}".partition(".")[0]))
    if abs(value) < 1e-4:
        decimals = 4
    return direction(Fraction(value) * 10**decimals) / 10**decimals


def _harmless_error(values: np.ndarray, kind: str) -> float:
    """Return the rounding error that still leaves a channel's signal, whatever its outliers."""
    changes = np.abs(np.diff(values))
    if not changes.any():
        return np.inf
    if kind == "stim":
        return 0.0
    if kind in ELECTRODES:
        return float(np.median(changes[changes > 0])) / 2
    return float(np.ptp(values)) / _FEWEST_STEPS


def _prefiltering(filters: Filters) -> str:
    cutoffs = zip(("HP", "LP", "N"), filters, strict=True)
    return " ".join(f"{key}:{_plain(hz)}Hz" for key, hz in cutoffs if 0 < hz < math.inf)


def _plain(number: float) -> str:
    return np.format_float_positional(number, precision=6, fractional=False, trim="-")


def _to_edfio(signal: Signal, digital: np.ndarray, duration: float, width: int) -> Any:
    import edfio

    kind, dtype = (edfio.EdfSignal, np.int16) if width == 2 else (edfio.BdfSignal, np.int32)
    # edfio rounds the limits outwards in binary, which would move some by one in the last digit.
    low, high = (
        limit if float(limit).is_integer() else limit + sign * 1e-13 * abs(limit)
        for limit, sign in zip(signal.physical, (1, -1), strict=True)
    )
    return kind.from_digital(
        digital.astype(dtype),
        float(signal.size / Fraction(str(duration))),
        label=signal.label,
        transducer_type=_ascii(signal.transducer),
        physical_dimension=signal.unit.ascii,
        physical_range=(float(low), float(high)),
        digital_range=signal.digital,
        prefiltering=_ascii(signal.prefiltering),
    )


def _annotations(raw: mne.io.BaseRaw, padding: int) -> list[Any]:
    from edfio import EdfAnnotation

    notes = [
        EdfAnnotation(mark["onset"] - raw.first_time, np.nan_to_num(mark["duration"]), text)
        for mark in raw.annotations
        for text in [f"{mark['description']}@@{name}" for name in mark.get("ch_names", ())]
        or [mark["description"]]
    ]
    if padding:
        sfreq = raw.info["sfreq"]
        # The header rounds a rate that is no whole number, and the mark must still end in time.
        duration = padding / sfreq - (0 if sfreq.is_integer() else min(2e-6, 0.1 / sfreq))
        notes.append(EdfAnnotation(raw.n_times / sfreq, duration, "BAD_ACQ_SKIP"))
    return notes


def _start(raw: mne.io.BaseRaw, source: Fields | None) -> datetime | None:
    start = start_time(raw)
    if start is None or start.year not in _YEARS:
        return None
    if source and source.is_plus and not start.microsecond:
        return start + timedelta(seconds=source.subsecond())
    return start


def _identify(
    file: Any, info: mne.Info, start: datetime | None, source: Fields | None, is_plus: bool
) -> None:
    """Fill the fields that identify the patient and the recording."""
    import edfio

    if source and source.is_plus == is_plus:
        file.local_patient_identification = _ascii(source.patient)
        file.local_recording_identification = _ascii(source.recording)
    elif source:  # annotations make it EDF+, where free text must become one of the subfields
        date = file.local_recording_identification.split()[1]
        file.local_patient_identification = f"{_subfield(source.patient)[: _TEXT - 6]} X X X"
        text = f"Startdate {date} X X {_subfield(source.recording)}"
        file.local_recording_identification = text[:_TEXT]
    else:
        file.patient = edfio.Patient(**_patient(info["subject_info"] or {}))
        device = _subfield((info["device_info"] or {}).get("type"))
        date = start.date() if start else None
        file.recording = edfio.Recording(startdate=date, equipment_code=device)


def _patient(subject: dict[str, Any]) -> dict[str, Any]:
    names = (subject.get(f"{part}_name") for part in ("first", "middle", "last"))
    return {
        "code": _subfield(subject.get("his_id")),
        "sex": "XMF"[subject.get("sex") or 0],
        "birthdate": subject.get("birthday"),
        "name": _subfield(" ".join(filter(None, names))),
        "additional": [f"{k}={subject[k]}" for k in ("height", "weight", "hand") if subject.get(k)],
    }


def _subfield(text: str | None) -> str:
    return "_".join(_ascii(text or "").split()) or "X"


def _ascii(text: str) -> str:
    """Return a text in the characters that a header may have: without accents, or else as "?"."""
    letters = unicodedata.normalize("NFKD", Unit(text).ascii)
    kept = (c if " " <= c <= "~" else "?" for c in letters if not unicodedata.combining(c))
    return "".join(kept)[:_TEXT]
