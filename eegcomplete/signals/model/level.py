"""The slow level of each channel: an offset that drifts, and may jump.

Drift over seconds is part of the sources' spectra. What they cannot hold is taken out before a
fill and added back after it: each stretch's offset, and a jump wherever a channel is not believed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..blocks import Block
from ..detect.residuals import Examined
from ..runs import Runs
from ..track import Track
from .gaussian import conditional_mean
from .noise import SensorNoise
from .statistics import masked_median

_SIDE = 16  # windows, about 4 s, on each side of a hidden run that give its levels
_JUMP = 6.0  # times the usual swing of the level, from which a change is a jump
_SWING = 6  # windows in which the level swings that far; it drifts on at the same pace
_BESIDE = 10.0  # seconds next to a long loss that give its level
_ROUNDS = 4  # of EM for the offsets

Beside = Callable[[int, int, int], float]  # `level_beside`, for one track


@dataclass(frozen=True, eq=False)
class Level:
    """The level that was learned.

    Attributes
    ----------
    mean : ndarray, shape (channels, 1) or (channels, epoch)
        Each channel's mean, with the response that epochs share.
    spread : ndarray, shape (channels,)
        How far a stretch's mean may lie from that before it takes its own.
    per_stretch : bool
        Whether stretches may: those of continuous data, and unfiltered epochs. The means of
        filtered epochs are signal, and are predicted like any other.
    """

    mean: np.ndarray
    spread: np.ndarray
    per_stretch: bool

    def mean_at(self, times: np.ndarray) -> np.ndarray:
        """Return ``mean`` for samples on the track's time axis; it broadcasts against them."""
        width = self.mean.shape[1]
        return self.mean if width == 1 else self.mean.take(times % width, axis=1)

    def offsets(
        self,
        noise: SensorNoise,
        examined: Examined,
        data: np.ndarray,
        missing: np.ndarray,
        block: Block,
        beside: Beside | None,
    ) -> np.ndarray | None:
        """Return each stretch's offset from ``mean`` for all columns, or None if none has one.

        ``data`` is about ``mean``. Slow waves are shared, so the mean of the few windows in which
        a channel is believed would disagree with the other channels' means: EM completes the
        window means first. A channel with no such window gets its level from ``beside``, or else
        from whatever it has measured.
        """
        found, means = examined.screen, examined.means / noise.scale
        first, believed = found.windows.first, found.believed
        number, count = np.diff(first, append=len(means)), np.add.reduceat(believed + 0, first)
        offset = np.add.reduceat(means * believed, first) / count.clip(1)
        if count.all() and np.all(np.abs(offset) * noise.scale <= self.spread):
            return None
        for _ in range(_ROUNDS):
            rest = conditional_mean(noise.precision, means - offset.repeat(number, 0), ~believed)
            offset += np.add.reduceat(rest, first) / number[:, None]
        offset = (offset * noise.scale).T
        for stretch, row in np.argwhere(count == 0):
            columns = block.offsets[stretch] + np.arange(block.lengths[stretch])
            lost, level = missing[row, columns], np.nan
            if beside and lost.any() and (examined.unknown.locate(row, columns) >= 0).mean() > 0.95:
                middle = block.times[columns[len(columns) // 2]]
                level = beside(row, block.times[columns[lost]][lost.sum() // 2], middle)
            if np.isnan(level):
                offset[row, stretch] = 0 if lost.all() else np.median(data[row, columns[~lost]])
            else:
                offset[row, stretch] = level - self.mean[row].mean()
        offset *= (np.abs(offset) > self.spread[:, None]).any(0)
        if not offset.any():
            return None
        return offset.repeat(block.lengths, axis=1) if len(block.lengths) > 1 else offset


def jumps(
    examined: Examined, swing: np.ndarray, missing: np.ndarray, block: Block
) -> np.ndarray | None:
    """Return the (channels, times) course of the jumps in level, or None if there is none.

    A jump is the difference in level across a hidden run: between the nearest windows, where a
    tail overstates it, or between the medians of many, where drift does, whichever is smaller.
    It is made along a raised cosine, in the run's measured samples if it has any.
    """
    found, course = examined.screen, None
    windows, borders = found.windows, np.r_[found.windows.first, len(found.lost)]
    row, first, last = Runs.from_mask(found.believed.T).cut(borders)
    stretch = np.searchsorted(borders, first, "right")
    pair = np.flatnonzero((row[1:] == row[:-1]) & (stretch[1:] == stretch[:-1]))

    def change(count: int) -> np.ndarray:
        steps, room, sides = np.arange(count), last - first, []
        for index, run in (
            (first[pair + 1, None] + steps, pair + 1),
            (last[pair, None] - 1 - steps, pair),
        ):
            values = examined.means[index.clip(0, borders[-1] - 1), row[pair, None]]
            sides.append(masked_median(values, steps < room[run, None]))
        return sides[0] - sides[1]

    size = np.median([change(1), change(_SIDE), np.zeros(len(pair))], axis=0)
    ends = windows.starts[borders[1:] - 1] + windows.length
    hidden_for = (first[pair + 1] - last[pair]) / _SWING
    for index in np.flatnonzero(np.abs(size) > _JUMP * swing[row[pair]] * hidden_for.clip(1)):
        before, channel = pair[index], row[pair[index]]
        start = windows.starts[last[before] - 1] + windows.length
        stop = max(windows.starts[first[before + 1]], start + 1)
        hidden = examined.unknown.to_mask(channel + 1, start, stop)[channel]
        doubted = hidden & ~missing[channel, start:stop]
        steps = np.cumsum(doubted if doubted.any() else hidden if hidden.any() else ~hidden)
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
    start, stop, found = run.start[0], run.stop[0], {}
    for end, low, high in ((start, start - reach, start), (stop, stop, stop + reach)):
        low, high = max(low, borders[part - 1]), min(high, borders[part])
        if low < high:
            seen = ~track.unknown.to_mask(row + 1, low, high)[row]
            found[end] = np.median(track.read(low, high)[row, seen])
    return float(np.interp(time, [*found], [*found.values()])) if found else np.nan
