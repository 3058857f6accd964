"""Straight lines over gaps: the start of every fill, and what unrepaired samples become."""

from __future__ import annotations

import numpy as np

from .runs import Runs, expand
from .track import Track

_BLOCK = 1 << 20


def bridge(data: np.ndarray, missing: np.ndarray, lengths: np.ndarray) -> None:
    """Join the ends of each gap in place. Stretches of ``lengths`` lie end to end, unrelated.

    A gap at an edge holds its one neighbour's value; a stretch with nothing measured is zero.
    """
    borders = np.cumsum(np.r_[0, lengths])
    row, start, stop = Runs.from_mask(missing).cut(borders)
    known = ~np.isin([start, stop], borders)
    ends = data[row, np.clip([start - 1, stop], 0, data.shape[1] - 1)]
    left, slope = _line(np.where(known, ends, np.nan), stop - start)
    steps = expand(np.ones_like(start), stop - start)
    data[missing] = left.repeat(stop - start) + slope.repeat(stop - start) * steps


def bridge_track(track: Track, runs: Runs) -> None:
    """Bridge those samples of ``runs`` that are not finite, however long the runs are."""
    borders = np.r_[0, track.breaks, track.n_times]
    row, start, stop = runs.cut(borders)
    width = max(_BLOCK // track.n_channels, 1)
    times = np.where(np.isin([start, stop], borders), -1, [start - 1, stop])
    ends = np.full(times.shape, np.nan)
    for block in np.unique(times[times >= 0] // width):
        side, run = np.nonzero(times // width == block)
        data = track.read(block * width, min((block + 1) * width, track.n_times))
        ends[side, run] = data[row[run], times[side, run] % width]
    left, slope = _line(ends, stop - start)
    keys = row * track.n_times + start
    first = start // width
    for block in np.unique(expand(first, (stop - 1) // width - first + 1)):
        low, high = block * width, min((block + 1) * width, track.n_times)
        data = track.read(low, high)
        channel, time = np.nonzero(runs.to_mask(len(data), low, high) & ~np.isfinite(data))
        if len(time):
            run = np.searchsorted(keys, channel * track.n_times + low + time, "right") - 1
            data[channel, time] = left[run] + slope[run] * (low + time - start[run] + 1)
            track.write(np.unique(channel), low, data[np.unique(channel)])


def _line(ends: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, right = np.nan_to_num(np.where(np.isfinite(ends), ends, ends[::-1]), posinf=0, neginf=0)
    return left, (right - left) / (length + 1)
