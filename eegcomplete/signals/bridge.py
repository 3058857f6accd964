"""Straight lines over gaps: the start of every fill, and what unrepaired samples become."""

from __future__ import annotations

from collections.abc import Iterator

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
    """Bridge those samples of ``runs`` that are not finite, however long their gaps are."""
    width = max(_BLOCK // track.n_channels, 1)

    def blocks(start: np.ndarray, stop: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        touched = Runs.of(0, start // width, (stop - 1) // width + 1)
        for low in (expand(touched.start, touched.length) * width).tolist():
            yield low, track.read(low, min(low + width, track.n_times))

    found = blocks(runs.start, runs.stop)
    holes = runs & Runs.union(*(Runs.from_mask(~np.isfinite(data), low) for low, data in found))
    borders = np.r_[0, track.breaks, track.n_times]
    row, start, stop = holes.cut(borders)
    times = np.where(np.isin([start, stop], borders), -1, [start - 1, stop])
    ends = np.full(times.shape, np.nan)
    for low, data in blocks(times[times >= 0], times[times >= 0] + 1):
        side, run = np.nonzero((times >= low) & (times < low + width))
        ends[side, run] = data[row[run], times[side, run] - low]
    left, slope = _line(ends, stop - start)
    keys = row * track.n_times + start
    for low, data in blocks(start, stop):
        channel, time = np.nonzero(holes.to_mask(len(data), low, low + data.shape[1]))
        run = np.searchsorted(keys, channel * track.n_times + low + time, "right") - 1
        data[channel, time] = left[run] + slope[run] * (low + time - start[run] + 1)
        track.write(np.unique(channel), low, data[np.unique(channel)])


def distances_to(seen: np.ndarray) -> np.ndarray:
    """Return how many columns back, and how many ahead, the nearest True is in each row."""
    columns = np.arange(seen.shape[1], dtype=float)
    before = np.maximum.accumulate(np.where(seen, columns, -np.inf), axis=1)
    after = np.minimum.accumulate(np.where(seen, columns, np.inf)[:, ::-1], axis=1)[:, ::-1]
    return np.array([columns - before, after - columns])


def _line(ends: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, right = np.nan_to_num(np.where(np.isfinite(ends), ends, ends[::-1]), posinf=0, neginf=0)
    return left, (right - left) / (length + 1)
