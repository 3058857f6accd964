"""Lost packets that a headset left out as rows, put back on the time grid."""

from __future__ import annotations

from typing import Any

import mne
import numpy as np

from ..signals.regrid import lost_by_counter, lost_by_timestamps
from .channels import rows_of
from .samples import loaded

_MOST = 10  # times the recording's length; more lost samples than that mean a broken clock


def insert_gaps(
    raw: mne.io.BaseRaw,
    *,
    counter: Any = None,
    modulo: int | None = None,
    timestamps: Any = None,
) -> mne.io.BaseRaw:
    """Put lost packets back on the time grid as NaN, ready for :func:`repair`.

    Parameters
    ----------
    raw : Raw
        The samples that arrived, in order. It is not changed.
    counter : str or array, optional
        A channel's name, or one value a sample, that counts samples or packets of equal size.
    modulo : int, optional
        The number of values that the counter takes before it wraps, such as 256. It can be left
        out if the counter plainly wraps from its largest value to its smallest.
    timestamps : str or array, optional
        A channel's name, or one value a sample, in seconds. They may jitter and drift. Losses
        smaller than the jitter show only in a counter; given both, the timestamps tell how often
        the counter wrapped within a long gap.

    Returns
    -------
    raw : Raw
        A copy in which annotations and stim events have moved with their samples. In a gap a stim
        channel holds an event that spans it, the counter and timestamps run on, and all other
        channels are NaN.
    """
    if not isinstance(raw, mne.io.BaseRaw):
        raise TypeError(f"insert_gaps needs an MNE Raw, got {type(raw).__name__}.")
    if counter is None and timestamps is None:
        raise ValueError("Give counter or timestamps: the samples do not show what was lost.")
    if modulo is not None and (
        counter is None or not isinstance(modulo, int | np.integer) or modulo < 2
    ):
        raise ValueError(f"modulo must be an integer from 2, and needs counter; got {modulo!r}.")
    raw = loaded(raw)
    lost, period = _lost(raw, counter, modulo, timestamps)
    if not lost.any():
        return raw.copy()
    if lost.sum() > _MOST * raw.n_times:
        raise ValueError(
            f"The gaps add up to {lost.sum() / raw.info['sfreq']:.0f} s, over {_MOST} times the "
            f"recording; the longest follows sample {lost.argmax()}. Split the recording there."
        )
    places = np.r_[0, np.cumsum(lost + 1)]
    data = np.full((len(raw.ch_names), places[-1] + 1), np.nan)
    for row, (name, kind) in enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True)):
        values = raw.get_data([row])[0]
        if isinstance(counter, str) and name == counter:
            data[row] = _counted_on(values, places, period)
        elif isinstance(timestamps, str) and name == timestamps:
            data[row] = np.interp(np.arange(data.shape[1]), places, values)
        elif kind == "stim":
            data[row, :-1] = np.repeat(np.where(values[1:] == values[:-1], values[1:], 0), lost + 1)
        data[row, places] = values
    regridded = mne.io.RawArray(data, raw.info.copy(), raw.first_samp, verbose="warning")
    return regridded.set_annotations(_moved(raw, places))


def _lost(
    raw: mne.io.BaseRaw, counter: Any, modulo: Any, timestamps: Any
) -> tuple[np.ndarray, int]:
    """Return the samples lost after each but the last, and the samples in a wrap of the counter."""
    sfreq = raw.info["sfreq"]
    if counter is None:
        return lost_by_timestamps(_column(raw, timestamps, "timestamps"), sfreq), 0
    lost, period = lost_by_counter(_column(raw, counter, "counter"), modulo)
    if timestamps is not None and period:
        clock = _column(raw, timestamps, "timestamps")
        unseen = lost_by_timestamps(clock - np.r_[0, np.cumsum(lost)] / sfreq, sfreq)
        lost += np.rint(unseen / period).astype(np.int64) * period
    return lost, period


def _column(raw: mne.io.BaseRaw, given: Any, name: str) -> np.ndarray:
    if isinstance(given, str):
        given = raw.get_data(rows_of([given], tuple(raw.ch_names), name))[0]
    values = np.asarray(given)
    if values.dtype.kind == "M":
        values = (values - values.flat[0]) / np.timedelta64(1, "s")
    if values.shape != (raw.n_times,) or values.dtype.kind not in "fiu" or raw.n_times < 2:
        raise ValueError(
            f"{name} must be a channel's name or {raw.n_times} numbers, one for each of two or "
            f"more samples; got shape {values.shape} and type {values.dtype}."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"{name} is not finite at sample {np.isfinite(values).argmin()}.")
    return values.astype(float)


def _counted_on(values: np.ndarray, places: np.ndarray, period: int) -> np.ndarray:
    """Continue a counter through the gaps."""
    changes = np.flatnonzero(np.diff(values)) + 1
    packet = changes[1] - changes[0] if len(changes) > 1 else 1
    counts = values[0] + (np.arange(places[-1] + 1) + -changes[0] % packet) // packet
    low = values.min() if period and values.max() >= period // packet else 0
    return (counts - low) % (period // packet) + low if period else counts


def _moved(raw: mne.io.BaseRaw, places: np.ndarray) -> mne.Annotations:
    """Return the annotations, each end moved with its sample, as ``set_annotations`` takes them."""
    old, sfreq = raw.annotations, raw.info["sfreq"]
    shifts = (places - np.arange(len(places))) / sfreq
    first = np.rint((old.onset - raw.first_time) * sfreq)
    last = np.maximum(first, np.rint((old.onset + old.duration - raw.first_time) * sfreq) - 1)
    early, late = shifts[np.nan_to_num([first, last]).clip(0, len(places) - 1).astype(int)]
    onset = old.onset + early - (0 if old.orig_time else raw.first_time)
    return mne.Annotations(
        onset,
        old.duration + late - early,
        old.description,
        old.orig_time,
        old.ch_names,
        extras=old.extras,
    )
