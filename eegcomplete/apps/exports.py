"""BrainVision, EDF and EEGLAB files of a Raw, with its units and trigger codes.

MNE's own export scales triggers and other channels as if they were volts, or drops them.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..recordings.channels import ELECTRODES
from ..recordings.layout import start_time
from . import brainvision
from .units import MICROVOLTS, NO_UNIT, Unit, Units, units_to_write

_EDF_STEPS = 2**16 - 1
_EDF_YEARS = range(1985, 2085)
_EDF_FIELD = 8  # characters for a number
_FEWEST_STEPS = 1000  # over a channel's range; with fewer, the header could not state its limits


def export(raw: mne.io.BaseRaw, path: Path, stated: Units | None = None) -> np.ndarray:
    """Write a .vhdr, .edf or .set file, in the units that `stated_units` gave for the source.

    Returns the error that each channel may have besides the rounding to 32-bit floats.
    """
    units = units_to_write(raw.info, stated or {})
    if path.suffix == ".edf":
        return _write_edf(raw, path, units)
    if path.suffix == ".vhdr":
        brainvision.write(raw, path, _brainvision_scales(raw, units))
    else:
        # MNE drops "STI 014" from a Raw that came from a file.
        detached = mne.io.RawArray(raw.get_data(), raw.info, raw.first_samp, verbose="warning")
        marks = raw.annotations
        detached.annotations.append(marks.onset, marks.duration, marks.description)
        detached.export(path)
    return np.zeros(len(units))


def _brainvision_scales(raw: mne.io.BaseRaw, units: Sequence[Unit]) -> list[brainvision.Scale]:
    # MNE reads a channel without a unit as misc, so an electrode must have one.
    electrode = np.isin(raw.get_channel_types(), ELECTRODES)
    units = [MICROVOLTS if e and not u.text else u for e, u in zip(electrode, units, strict=True)]
    return [brainvision.Scale(unit, 0.1 if unit == MICROVOLTS else 1.0) for unit in units]


def _write_edf(raw: mne.io.BaseRaw, path: Path, units: Sequence[Unit]) -> np.ndarray:
    import edfio

    info, sfreq = raw.info, raw.info["sfreq"]
    size, duration = _edf_record(sfreq)
    padding = -raw.n_times % size
    filters = f"HP:{info['highpass']:g}Hz LP:{info['lowpass']:g}Hz"
    filters += f" N:{info['line_freq']:g}Hz" if info["line_freq"] else ""
    signals, errors = [], []
    for row, (unit, kind) in enumerate(zip(units, raw.get_channel_types(), strict=True)):
        values = raw.get_data([row])[0] / unit.scale
        if not raw.ch_names[row].isascii():
            raise ValueError(f"the name {raw.ch_names[row]} is not ASCII")
        if not np.isfinite(values).all():
            raise ValueError(f"{raw.ch_names[row]} holds NaN or inf")
        low, high = values.min(), values.max()
        if unit == NO_UNIT and high - low <= _EDF_STEPS and (values == np.rint(values)).all():
            high = low + _EDF_STEPS  # steps of one keep codes exact
        signal = edfio.EdfSignal(
            np.pad(values, (0, padding), "edge"),
            size / duration,
            label=raw.ch_names[row],
            physical_dimension=unit.ascii,
            physical_range=(low, high if high > low else low + 1),
            prefiltering=filters,
        )
        signals.append(signal)
        step = (signal.physical_max - signal.physical_min) / _EDF_STEPS
        errors.append(unit.scale * min(step, _harmless_error(values, kind)))
    notes = [
        edfio.EdfAnnotation(mark["onset"] - raw.first_time, np.nan_to_num(mark["duration"]), text)
        for mark in raw.annotations
        for text in [f"{mark['description']}@@{name}" for name in mark.get("ch_names", ())]
        or [mark["description"]]
    ]
    if padding:
        notes.append(edfio.EdfAnnotation(raw.n_times / sfreq, padding / sfreq, "BAD_ACQ_SKIP"))
    start = start_time(raw)
    start = start if start and start.year in _EDF_YEARS else None
    device = _subfield((info["device_info"] or {}).get("type"))
    edfio.Edf(
        signals,
        patient=edfio.Patient(**_patient(info["subject_info"] or {})),
        recording=edfio.Recording(startdate=start.date() if start else None, equipment_code=device),
        starttime=start.time() if start else None,
        data_record_duration=duration,
        annotations=notes,
    ).write(path)
    return np.array(errors)


def _edf_record(sfreq: float) -> tuple[int, float]:
    """Return the samples and seconds of a record: one second, or what best gives an odd rate."""
    if float(sfreq).is_integer():
        return int(sfreq), 1.0
    sizes = np.arange(np.ceil(sfreq / 2), np.ceil(2 * sfreq) + 1)
    durations = np.round(sizes / sfreq, _EDF_FIELD - 2)
    best = np.abs(sizes / durations - sfreq).argmin()
    return int(sizes[best]), float(durations[best])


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
    return "_".join((text or "").split()) or "X"
