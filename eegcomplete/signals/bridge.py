"""Straight lines over gaps: the start of every fill, and what unrepaired samples become."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .runs import Runs, expand
from .statistics import masked_median
from .track import Track

_BLOCK = 1 << 20  # values
_BEHIND = 15  # samples behind the end of a bridge that give its plausible range


def bridge(data: np.ndarray, missing: np.ndarray | Runs, lengths: np.ndarray) -> None:
    """Join the ends of each gap in place. Stretches of ``lengths`` lie end to end, unrelated.

    A gap at an edge holds its one neighbour's value; a stretch with nothing measured is zero.
    """
    borders = np.cumsum(np.r_[0, lengths])
    runs = missing if isinstance(missing, Runs) else Runs.from_mask(missing)
    row, start, stop = pieces = runs.cut(borders)
    sides, length = np.array([start, stop]), pieces.length
    ends = data[row, np.clip([start - 1, stop], 0, data.shape[1] - 1)]
    ends[borders[borders.searchsorted(sides)] == sides] = np.nan
    left, slope = _line(ends, length)
    values = left.repeat(length) + slope.repeat(length) * expand(np.ones_like(start), length)
    data.put(pieces.places(data.shape[1]), values)


def bridge_track(track: Track, runs: Runs, level: np.ndarray | None = None) -> None:
    """Bridge the samples of ``runs`` that are fillers or not finite, however long their gaps are.

    A corrupt sample must not carry a bridge. So an end is held within the range of the samples
    behind it, and a few samples between two far longer gaps are passed over. A stretch with
    nothing to bridge from gets its channel's ``level``, or else zero.
    """
    width = max(_BLOCK // track.n_channels, 1)

    def blocks(start: np.ndarray, stop: np.ndarray, margin: int = 0) -> Iterator[tuple]:
        touched = Runs.of(0, start // width, (stop - 1) // width + 1)
        for low in (expand(touched.start, touched.length) * width).tolist():
            first = max(low - margin, 0)
            yield low, first, track.read(first, min(low + width + margin, track.n_times))

    found = blocks(runs.start, runs.stop)
    nonfinite = (Runs.from_mask(~np.isfinite(data), low) for low, _, data in found)
    holes = runs & Runs.union(track.filler, *nonfinite)
    room, channel = holes.start[1:] - holes.stop[:-1], holes.channel
    lone = (np.diff(channel) == 0) & (room < _BEHIND // 2)
    lone &= 3 * room < np.minimum(holes.length[1:], holes.length[:-1])
    islands = Runs.of(channel[1:][lone], holes.stop[:-1][lone], holes.start[1:][lone])
    borders = np.r_[0, track.breaks, track.n_times]
    row, start, stop = (holes | islands).cut(borders)
    times = np.where(np.isin([start, stop], borders), -1, [start - 1, stop])
    ends, part = np.full(times.shape, np.nan), np.searchsorted(borders, start, "right")
    for low, first, data in blocks(times[times >= 0], times[times >= 0] + 1, _BEHIND):
        side, run = np.nonzero((times >= low) & (times < low + width))
        behind = times[side, run, None] + (2 * side[:, None] - 1) * np.arange(_BEHIND)
        inside = (behind >= borders[part[run] - 1, None]) & (behind < borders[part[run], None])
        values = data[row[run, None], (behind - first).clip(0, data.shape[1] - 1)]
        inside &= np.isfinite(values) & (holes.locate(row[run, None], behind) < 0)
        ends[side, run] = _plausible(values, inside)
    if level is not None:
        ends[0] = np.where(np.isnan(ends).all(0), level[row], ends[0])
    left, slope = _line(ends, stop - start)
    keys = row * track.n_times + start
    for low, _, data in blocks(start, stop):
        channel, time = np.nonzero(holes.to_mask(len(data), low, low + data.shape[1]))
        run = np.searchsorted(keys, channel * track.n_times + low + time, "right") - 1
        data[channel, time] = left[run] + slope[run] * (low + time - start[run] + 1)
        track.write(np.unique(channel), low, data[np.unique(channel)])


def _plausible(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return each row's first value, clipped to ten median deviations of its median."""
    middle = masked_median(values, used)
    reach = 10 * masked_median(np.abs(np.where(used, values, 0) - middle[:, None]), used)
    return np.where(
        used.sum(1) > 4, values[:, 0].clip(middle - reach, middle + reach), values[:, 0]
    )


def distances_to(seen: np.ndarray) -> np.ndarray:
    """Return how many columns back, and how many ahead, the nearest True is in each row."""
    columns = np.arange(seen.shape[1], dtype=float)
    before = np.maximum.accumulate(np.where(seen, columns, -np.inf), axis=1)
    after = np.minimum.accumulate(np.where(seen, columns, np.inf)[:, ::-1], axis=1)[:, ::-1]
    return np.array([columns - before, after - columns])


def _line(ends: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, right = np.nan_to_num(np.where(np.isfinite(ends), ends, ends[::-1]), posinf=0, neginf=0)
    return left, (right - left) / (length + 1)
