"""Blocks as the solver wants them: centred, with a first bridge over every gap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .blocks import Block
from .bridge import bridge
from .outliers import Outliers
from .prior import Prior
from .runs import Runs
from .track import Track

_DRIFT = 4.0  # the variance of the epochs' levels over that within them, from which they drift
_BESIDE = 10.0  # seconds next to a long run that give its level


@dataclass(frozen=True, eq=False)
class Loaded:
    """A block's samples as read, the working copy, its mask, and the level taken from it."""

    original: np.ndarray
    data: np.ndarray
    missing: np.ndarray
    level: np.ndarray


class Loader:
    """Loads blocks of a track.

    ``level`` is the channels' mean as (channels, 1), or as (channels, epoch) with the response
    that the epochs share. A stretch of continuous data that has drifted from it, by more than the
    root of any channel's ``usual`` power, takes its own. So do unfiltered epochs, where a lost
    channel takes its level, and nothing else, from the epochs around it.
    """

    def __init__(self, track: Track, level: np.ndarray, prior: Prior, usual: np.ndarray) -> None:
        self.track, self._overall, self._spread = track, level, np.sqrt(usual)
        self._outliers = Outliers(prior, usual)
        self._drifting = np.median(prior.wander / usual.clip(1e-200)) > _DRIFT
        self._mean = cache(self._read_mean)

    def load(self, block: Block, unknown: Runs) -> Loaded:
        """Read a block, using none of the samples ``unknown`` and no unmarked artefact."""
        original = block.read(self.track)
        missing = block.mask(unknown, len(original))
        if self.track.epoch:
            level = self._overall.take(block.times % self._overall.shape[1], axis=1)
            if self._drifting:
                level += self._levels(block, original, missing) - self._overall.mean(1)[:, None]
        else:
            level = self._levels(block, original, missing)
        data = original - level
        bridge(data, missing, block.lengths)
        if odd := self._outliers.find(data, missing, block.lengths, anywhere=False):
            missing |= odd.to_mask(len(data), 0, data.shape[1])
            bridge(data, missing, block.lengths)
        return Loaded(original, data, missing, np.broadcast_to(level, data.shape))

    def _levels(self, block: Block, data: np.ndarray, missing: np.ndarray) -> np.ndarray:
        levels = []
        for offset, (start, _, _, stop) in zip(block.offsets, block.spans, strict=True):
            columns = slice(offset, offset + stop - start)
            seen = ~missing[:, columns]
            count = np.array([np.count_nonzero(row) for row in seen])
            level = data[:, columns].sum(1, where=seen) / count.clip(1)
            for row in np.flatnonzero(count < min((stop - start) / 20, self.track.sfreq)).tolist():
                level[row] = self._level_at(row, start + seen[row].argmin(), (start + stop) // 2)
            drifted = (np.abs(level - self._overall[:, 0]) > self._spread).any()
            levels.append(level if drifted else self._overall[:, 0])
        return np.transpose(levels).repeat(block.lengths if len(levels) > 1 else 1, axis=1)

    def _level_at(self, row: int, lost: int, time: int) -> float:
        """Return a channel's level at ``time``, from either end of the run that holds ``lost``."""
        unknown = self.track.unknown
        run = unknown[unknown.locate([row], [lost])]
        epoch, start, stop = self.track.epoch, run.start[0], run.stop[0]
        borders = np.r_[0, self.track.breaks[: 0 if epoch else None], self.track.n_times]
        part, reach = (
            np.searchsorted(borders, lost, "right"),
            epoch // 4 + 1 if epoch else self.track.samples(_BESIDE),
        )
        sides = {
            start: (max(start - reach, borders[part - 1]), start),
            stop: (stop, min(stop + reach, borders[part])),
        }
        found = {end: self._mean(row, *side) for end, side in sides.items() if side[0] < side[1]}
        if not found:
            return float(self._overall[row, 0])
        return float(np.interp(time, list(found), list(found.values())))

    def _read_mean(self, row: int, start: int, stop: int) -> float:
        seen = ~self.track.unknown.to_mask(row + 1, start, stop)[row]
        return float(self.track.read(start, stop)[row, seen].mean())
