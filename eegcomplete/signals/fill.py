"""Filling the gaps of channels that the prior knows, block by block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .blocks import Block, plan
from .bridge import bridge
from .expected import Expectation
from .ledger import Ledger
from .lowrank import LowRankFit
from .prior import Prior
from .runs import Runs, expand
from .solver import Solver
from .threads import each
from .track import Settings, Track

_SURPRISE = 16  # times the expected error energy, past which a fill is an artifact
_DRAWS = 32  # behind each sample's standard deviation


@dataclass(frozen=True, eq=False)
class Filled:
    """How a block went: the solver's residuals, and the runs filled without the null space."""

    history: np.ndarray
    released: Runs


class Filler:
    """Fills a track whose channels are those of ``prior``.

    ``level`` is the channels' mean as (channels, 1), or as (channels, epoch) with the response
    that the epochs share. ``rows`` are the channels' numbers in the ledger's track.
    """

    def __init__(
        self,
        track: Track,
        rows: np.ndarray,
        prior: Prior,
        level: np.ndarray,
        settings: Settings,
        ledger: Ledger,
    ) -> None:
        self.track, self.rows, self.prior, self.level = track, rows, prior, level
        self.settings, self.ledger = settings, ledger
        self.wanted = ledger.repaired.take(rows)
        self.low_rank = LowRankFit.asked_for(settings, track)
        if len(prior.null):
            self._released = prior.released()
            self._free_error = Expectation(track, self._released).alone()
        self._level_beside = cache(self._read_level_beside)

    def run(self, gaps: Runs) -> list[Filled]:
        """Fill all that the ledger wants. ``gaps`` are times that nothing is filled across."""
        blocks = plan(self.track, self.wanted.shared(), gaps)
        self.ledger.expect(len(blocks))
        early = [block for block in blocks if not block.late]
        unknown = self.track.unknown
        if self.low_rank and early:
            block = max(early, key=lambda block: block.lengths.sum())
            _, data, missing, _ = self._load(block, unknown)
            self.low_rank.choose(self.prior, data, missing, block.lengths)
        results = each(lambda block: self._fill(block, unknown), early)
        late = [block for block in blocks if block.late]
        if late:
            done = Runs.of(0, *np.concatenate([block.spans for block in early])[:, 1:3].T)
            rest = unknown - (self.wanted & done.on(np.arange(len(self.rows))))
            results += each(lambda block: self._fill(block, rest), late)
        return results

    def _fill(self, block: Block, unknown: Runs) -> Filled:
        original, data, missing, level = self._load(block, unknown)
        rng = np.random.default_rng([self.settings.random_state, block.spans[0, 1]])
        solver = Solver(self.prior, missing, block.lengths)
        history = solver.fill(data)
        released = Runs()
        if len(self.prior.null):
            released = self._release(block, data, missing)
        if self.low_rank:
            self.low_rank.refit(solver, data, missing)
        changed = block.mask(self.wanted, len(data)) & block.kept
        places = np.flatnonzero(changed)
        values = (
            data.take(places) + np.broadcast_to(level, data.shape)[divmod(places, data.shape[1])]
        )
        std = None
        if self.settings.fill == "draw" or self.settings.uncertainty:
            among, gain = changed[missing], np.sqrt(self.prior.excess)
            if self.settings.fill == "draw":
                values += solver.draw_error(rng)[among]
            if self.settings.uncertainty:
                energy = sum(solver.draw_error(rng, 1e-3)[among] ** 2 for _ in range(_DRAWS))
                std = gain * np.sqrt(energy / _DRAWS)
        original.put(places, values)
        self.ledger.store(block, self.rows, original, changed, std)
        return Filled(history, released)

    def _load(
        self, block: Block, unknown: Runs
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the samples as read, a centred and bridged copy, the mask, and the level."""
        original = block.read(self.track)
        missing = block.mask(unknown, len(original))
        level = self._level(block, original, missing)
        data = original - level
        bridge(data, missing, block.lengths)
        return original, data, missing, level

    def _level(self, block: Block, data: np.ndarray, missing: np.ndarray) -> np.ndarray:
        if self.track.epoch:
            return self.level[:, block.times % self.level.shape[1]]
        levels = []
        for offset, length, start in zip(
            block.offsets, block.lengths, block.spans[:, 0], strict=True
        ):
            seen = ~missing[:, offset : offset + length]
            count = np.count_nonzero(seen, axis=1)
            level = data[:, offset : offset + length].sum(1, where=seen) / count.clip(1)
            for row in np.flatnonzero(count < min(length / 20, self.track.sfreq)):
                level[row] = self._level_at(row, start + seen[row].argmin(), start + length // 2)
            levels.append(level)
        return np.transpose(levels).repeat(block.lengths if len(levels) > 1 else 1, axis=1)

    def _level_at(self, row: int, lost: int, time: int) -> float:
        """Return a channel's level at ``time``, from either end of the run that holds ``lost``."""
        unknown = self.track.unknown
        run = unknown[unknown.locate([row], [lost])]
        borders = np.r_[0, self.track.breaks, self.track.n_times]
        part = np.searchsorted(borders, lost, "right")
        start, stop, reach = int(run.start[0]), int(run.stop[0]), self.track.samples(5)
        sides = {
            start: self._level_beside(row, max(start - reach, int(borders[part - 1])), start),
            stop: self._level_beside(row, stop, min(stop + reach, int(borders[part]))),
        }
        found = {end: level for end, level in sides.items() if level is not None}
        if not found:
            return float(self.level[row, 0])
        return float(np.interp(time, list(found), list(found.values())))

    def _read_level_beside(self, row: int, start: int, stop: int) -> float | None:
        if start >= stop:
            return None
        seen = ~self.track.unknown.to_mask(row + 1, start, stop)[row]
        return float(self.track.read(start, stop)[row, seen].mean())

    def _release(self, block: Block, data: np.ndarray, missing: np.ndarray) -> Runs:
        """Refill the runs whose fault was spread over the other channels, and so came back.

        After an average reference or ICA a channel is an exact sum of the others, its artifacts
        included. A fill that owes more to that sum than to the EEG is such an artifact.
        """
        free = data.copy()
        Solver(self._released, missing, block.lengths).fill(free, 1e-3)
        row, start, stop = Runs.from_mask(missing).cut(block.offsets)
        length = stop - start
        first = np.cumsum(length) - length
        owed, eeg = (
            np.add.reduceat(values**2, first) - np.add.reduceat(values, first) ** 2 / length
            for values in ((data - free)[missing], free[missing])
        )
        back = owed > np.maximum(_SURPRISE * self._free_error[row] * length, eeg / 2)
        places = expand((row * data.shape[1] + start)[back], length[back])
        data.put(places, free.take(places))
        times = block.times[start[back]]
        return Runs.of(row[back], times, times + length[back])
