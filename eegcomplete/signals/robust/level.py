"""The level ``l`` of each channel through a block: the learned mean, jumps, and offsets.

Drift over seconds is part of the sources' spectra. What they cannot hold is taken out before a
fill and added back after it: each stretch's offset, and a jump wherever a channel is hidden.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..blocks import Block
from ..model.gaussian import conditional_mean
from ..model.signal import SignalModel
from ..runs import Runs
from ..statistics import masked_median
from ..track import Track
from .outliers import Outliers

_SIDE = 16  # windows, about 4 s, on each side of a hidden run that give its levels
_JUMP = 6.0  # times `Level.swing`, from which a change is a jump
_SWING = 6  # windows in which the level swings that far; it drifts on at the same pace
_BESIDE = 10.0  # seconds next to a long loss that give its level
_ROUNDS = 4  # of EM for the offsets

Beside = Callable[[int, int, int], float]  # `level_beside`, for one track


def level_shifts(
    model: SignalModel,
    outliers: Outliers,
    data: np.ndarray,
    missing: np.ndarray,
    block: Block,
    beside: Beside | None,
) -> np.ndarray | None:
    """Return the level less `Level.mean`, or None if that is zero; it broadcasts against ``data``.

    ``data`` is (channels, columns) about that mean.
    """
    course = jumps(outliers, model.level.swing, missing, block)
    if not model.level.per_stretch:
        return course
    if course is not None:
        windows = outliers.screen.windows
        means = outliers.means - course[:, windows.starts + windows.length // 2].T
        data, outliers = data - course, replace(outliers, means=means)
    offsets = _offsets(model, outliers, data, missing, block, beside)
    if offsets is None or course is None:
        return course if offsets is None else offsets
    return course + offsets


def _offsets(
    model: SignalModel,
    outliers: Outliers,
    data: np.ndarray,
    missing: np.ndarray,
    block: Block,
    beside: Beside | None,
) -> np.ndarray | None:
    """Return each stretch's offset for all of its columns, or None if none has one.

    Slow waves are shared, so the mean of the few windows in which a channel is an inlier would
    disagree with the other channels' means: EM completes the window means first. A channel with
    no such window gets its level from ``beside``, or else from whatever it has measured.
    """
    spatial, level, hidden = model.spatial, model.level, outliers.hidden
    first, inlier = outliers.screen.windows.first, outliers.screen.inlier
    means = outliers.means / spatial.scale
    number, count = np.diff(first, append=len(means)), np.add.reduceat(inlier + 0, first)
    offset = np.add.reduceat(means * inlier, first) / count.clip(1)
    if count.all() and np.all(np.abs(offset) * spatial.scale <= level.spread):
        return None
    for _ in range(_ROUNDS):
        rest = conditional_mean(spatial.precision, means - offset.repeat(number, 0), ~inlier)
        offset += np.add.reduceat(rest, first) / number[:, None]
    offset = (offset * spatial.scale).T
    for stretch, row in np.argwhere(count == 0):
        columns = block.offsets[stretch] + np.arange(block.lengths[stretch])
        lost, outside = missing[row, columns], np.nan
        if beside and lost.any() and (hidden.locate(row, columns) >= 0).mean() > 0.95:
            middle = block.times[columns[len(columns) // 2]]
            outside = beside(row, block.times[columns[lost]][lost.sum() // 2], middle)
        if np.isnan(outside):
            offset[row, stretch] = 0 if lost.all() else np.median(data[row, columns[~lost]])
        else:
            offset[row, stretch] = outside - level.mean[row].mean()
    offset *= (np.abs(offset) > level.spread[:, None]).any(0)
    if not offset.any():
        return None
    return offset.repeat(block.lengths, axis=1) if len(block.lengths) > 1 else offset


def jumps(
    outliers: Outliers, swing: np.ndarray, missing: np.ndarray, block: Block
) -> np.ndarray | None:
    """Return the (channels, times) course of the jumps in level, or None if there is none.

    A jump is the difference in level across a hidden run: between the nearest windows, where a
    tail overstates it, or between the medians of many, where drift does, whichever is smaller.
    It is made along a raised cosine, in the run's measured samples if it has any.
    """
    screened, course = outliers.screen, None
    windows, borders = screened.windows, np.r_[screened.windows.first, len(screened.lost)]
    row, first, last = Runs.from_mask(screened.inlier.T).cut(borders)
    stretch = np.searchsorted(borders, first, "right")
    pair = np.flatnonzero((row[1:] == row[:-1]) & (stretch[1:] == stretch[:-1]))

    def change(count: int) -> np.ndarray:
        steps, room, sides = np.arange(count), last - first, []
        for index, run in (
            (first[pair + 1, None] + steps, pair + 1),
            (last[pair, None] - 1 - steps, pair),
        ):
            values = outliers.means[index.clip(0, borders[-1] - 1), row[pair, None]]
            sides.append(masked_median(values, steps < room[run, None]))
        return sides[0] - sides[1]

    size = np.median([change(1), change(_SIDE), np.zeros(len(pair))], axis=0)
    ends = windows.starts[borders[1:] - 1] + windows.length
    hidden_for = (first[pair + 1] - last[pair]) / _SWING
    for index in np.flatnonzero(np.abs(size) > _JUMP * swing[row[pair]] * hidden_for.clip(1)):
        before, channel = pair[index], row[pair[index]]
        start = windows.starts[last[before] - 1] + windows.length
        stop = max(windows.starts[first[before + 1]], start + 1)
        hidden = outliers.hidden.to_mask(channel + 1, start, stop)[channel]
        measured = hidden & ~missing[channel, start:stop]
        steps = np.cumsum(measured if measured.any() else hidden if hidden.any() else ~hidden)
        course = np.zeros(missing.shape) if course is None else course
        course[channel, start:stop] += size[index] * np.sin(np.pi / 2 * steps / steps[-1]) ** 2
        course[channel, stop : ends[stretch[before] - 1]] += size[index]
    if course is not None:
        # Which side of a jump has the learned level is unknown, so each stretch keeps its mean.
        means = np.add.reduceat(course, block.offsets, axis=1) / block.lengths
        course -= means.repeat(block.lengths, axis=1)
    return course


def level_beside(track: Track, row: int, lost: int, time: int) -> float:
    """Return a channel's level at ``time``, from the two ends of the loss that holds ``lost``.

    It is interpolated between the medians there, and NaN if there is none. Joins are not crossed;
    the borders of epochs are, and give a lost epoch its level and nothing else.
    """
    borders = np.r_[0, track.breaks[: 0 if track.epoch else None], track.n_times]
    reach = track.epoch // 4 + 1 if track.epoch else track.samples(_BESIDE)
    run, part = track.unknown[track.unknown.locate([row], [lost])], borders.searchsorted(lost + 1)
    start, stop, medians = run.start[0], run.stop[0], {}
    for end, low, high in ((start, start - reach, start), (stop, stop, stop + reach)):
        low, high = max(low, borders[part - 1]), min(high, borders[part])
        if low < high:
            seen = ~track.unknown.to_mask(row + 1, low, high)[row]
            medians[end] = np.median(track.read(low, high, np.array([row]))[0, seen])
    return float(np.interp(time, [*medians], [*medians.values()])) if medians else np.nan
