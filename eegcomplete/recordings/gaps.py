"""Lost packets that a headset left out as rows, put back on the time grid."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import mne
import numpy as np

from ..signals.scan.clock import lost_by_timestamps, order_by_timestamps
from ..signals.scan.counter import Counter, lost_by_counter, order_by_counter
from .channels import ELECTRODES, rows_of
from .samples import loaded
from .wording import counted

_MOST = 10  # times the recording's length; more lost samples than that mean a broken clock
_PRIME = np.uint64(0x100000001B3)  # FNV's, to mix the bits of a hash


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
        The samples as they arrived. It is not changed.
    counter : str or array, optional
        A channel's name, or one value a sample, that counts samples or packets, in steps of any
        one size.
    modulo : int, optional
        The counter's range, such as 256 for one that runs from 0 to 255, or to 254 in twos. It can
        be left out if the counter plainly wraps from its largest value to its smallest.
    timestamps : str or array, optional
        A channel's name, or one value a sample, in seconds. They may jitter and drift. Losses
        smaller than the jitter show only in a counter; given both, the timestamps tell how often
        the counter wrapped within a long gap.

    Returns
    -------
    raw : Raw
        A copy in which annotations and stim events have moved with their samples. In a gap a stim
        channel holds an event that spans it, the counter and timestamps run on, and all other
        channels are NaN. Rows that were resent or swapped are put in order, with a warning.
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
    sfreq, contents = raw.info["sfreq"], _contents(raw, counter, timestamps)
    clock = None if timestamps is None else _column(raw, timestamps, "timestamps")
    if counter is None and clock is not None:
        count, order = None, order_by_timestamps(clock, sfreq, contents)
        kept = np.unique(order, return_index=True)[1]
        lost = lost_by_timestamps(clock[kept], sfreq)
    else:
        count = Counter.of(_column(raw, counter, "counter"), modulo)
        order = order_by_counter(count, contents)
        kept = np.unique(order, return_index=True)[1]
        count = replace(count, counts=count.counts[kept])
        lost = lost_by_counter(count, None if clock is None else clock[kept], sfreq)
    if np.array_equal(kept, np.arange(raw.n_times)):
        if not lost.any():
            return raw.copy()
    else:
        warnings.warn(
            f"{counted(raw.n_times - len(kept), 'row')} came twice, and "
            f"{np.count_nonzero(kept > np.minimum.accumulate(kept[::-1])[::-1])} late. The result "
            "has each once, in order.",
            RuntimeWarning,
            stacklevel=2,
        )
    if lost.sum() > _MOST * raw.n_times:
        raise ValueError(
            f"The gaps add up to {lost.sum() / raw.info['sfreq']:.0f} s, over {_MOST} times the "
            f"recording; the longest follows sample {lost.argmax()}. Split the recording there."
        )
    places = np.r_[0, np.cumsum(lost + 1)]
    data = np.full((len(raw.ch_names), places[-1] + 1), np.nan)
    for row, (name, kind) in enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True)):
        values = raw.get_data([row])[0][kept]
        if count and isinstance(counter, str) and name == counter:
            for last in np.flatnonzero(lost).tolist():
                data[row, places[last] + 1 : places[last + 1]] = count.run_on(last, lost[last])
        elif isinstance(timestamps, str) and name == timestamps:
            data[row] = np.interp(np.arange(data.shape[1]), places, values)
        elif kind == "stim":
            data[row, :-1] = np.repeat(np.where(values[1:] == values[:-1], values[1:], 0), lost + 1)
        data[row, places] = values
    regridded = mne.io.RawArray(data, raw.info.copy(), raw.first_samp, verbose="warning")
    return regridded.set_annotations(_moved(raw, places[order]))


def _contents(raw: mne.io.BaseRaw, *clocks: Any) -> np.ndarray:
    """Return a hash of each row's samples, without the channels that tell when it arrived."""
    named = np.isin(raw.ch_names, [clock for clock in clocks if isinstance(clock, str)])
    electrodes = np.isin(raw.get_channel_types(), ELECTRODES) & ~named
    hashes = np.zeros(raw.n_times, np.uint64)
    for row in np.flatnonzero(electrodes if electrodes.any() else ~named):
        hashes = hashes * _PRIME + raw.get_data([row])[0].astype(float).view(np.uint64)
    return hashes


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
        np.maximum(old.duration + late - early, 0),
        old.description,
        old.orig_time,
        old.ch_names,
        extras=old.extras,
    )
