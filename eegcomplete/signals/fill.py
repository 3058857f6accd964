"""Filling the gaps of channels that the prior knows, block by block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .blocks import Block, plan
from .bridge import distances_to
from .expected import Expectation
from .ledger import Ledger
from .loader import Loader
from .lowrank import LowRankFit
from .prior import Prior
from .runs import Runs, expand
from .solver import Solver
from .threads import each
from .track import Settings

_SURPRISE = 16  # times the expected error energy, past which a fill is an artefact
_UNLIKE = 4  # times more or less power than the EEG around it implies
_DRAWS = 32  # behind each sample's standard deviation
_ADRIFT = 10.0  # seconds after which a lost channel's level has wandered freely
_LOOSE = 1e-3  # the tolerance of solves that are only compared or averaged


@dataclass(frozen=True, eq=False)
class Filled:
    """How a block went: the solver's residuals, and the runs filled without the null space."""

    history: np.ndarray
    released: Runs


@dataclass(frozen=True, eq=False)
class Filler:
    """Fills the loader's track, whose channels are the prior's and the ledger's ``rows``."""

    loader: Loader
    rows: np.ndarray
    prior: Prior
    low_rank: LowRankFit | None
    settings: Settings
    ledger: Ledger
    wary: bool  # the prior is already released

    @cached_property
    def wanted(self) -> Runs:
        """The samples to be written."""
        return self.ledger.repaired.take(self.rows)

    def run(self, gaps: Runs) -> list[Filled]:
        """Fill all that the ledger wants. ``gaps`` are times that nothing is filled across."""
        track = self.loader.track
        blocks = plan(track, self.wanted.shared(), gaps)
        self.ledger.expect(len(blocks))
        early = [block for block in blocks if not block.late]
        late = [block for block in blocks if block.late]
        results = each(lambda block: self._fill(block, track.unknown), early)
        if late:
            done = Runs.of(0, *np.concatenate([block.spans for block in early])[:, 1:3].T)
            rest = track.unknown - (self.wanted & done.on(np.arange(track.n_channels)))
            results += each(lambda block: self._fill(block, rest), late)
        return results

    def _fill(self, block: Block, unknown: Runs) -> Filled:
        loaded = self.loader.load(block, unknown)
        data, missing = loaded.data, loaded.missing
        solver = Solver(self.prior, missing, block.lengths)
        history = solver.fill(data)
        released = (
            self._release(block, data, missing)
            if len(self.prior.null) and not self.wary
            else Runs()
        )
        if self.low_rank:
            self.low_rank.refit(solver, data, missing)
        changed = block.mask(self.wanted, len(data)) & block.kept
        places = np.flatnonzero(changed)
        row, column = np.divmod(places, data.shape[1])
        values, std = data.take(places) + loaded.level[row, column], None
        seed = [self.settings.random_state, block.spans[0, 1]]
        if self.settings.fill == "draw":
            values += solver.draw_error(np.random.default_rng(seed))[changed[missing]]
        if self.settings.uncertainty:
            rng = np.random.default_rng(seed)
            energy = sum(solver.draw_error(rng, _LOOSE) ** 2 for _ in range(_DRAWS)) / _DRAWS
            drawn = self.prior.excess * np.asarray(energy)[changed[missing]]
            std = np.sqrt(drawn + self._unmodelled(block)[changed])
        loaded.original.put(places, values)
        self.ledger.store(block, self.rows, loaded.original, changed, std)
        return Filled(history, released)

    def _unmodelled(self, block: Block) -> np.ndarray:
        """Return the variance that draws miss: a level lost track of, and a hard rank's cost."""
        track = self.loader.track
        away = distances_to(~block.mask(track.unknown, track.n_channels)).min(0) / track.samples(
            _ADRIFT
        )
        variance = 2 * self.prior.wander[:, None] * away.clip(max=1)
        return variance + (self.low_rank.added[0, :, None] if self.low_rank else 0)

    @cached_property
    def free(self) -> Expectation:
        """What to expect when the prior's null space says nothing."""
        return Expectation(self.loader.track, self.prior.released())

    def _release(self, block: Block, data: np.ndarray, missing: np.ndarray) -> Runs:
        """Refill the runs whose fault was spread over the other channels, and so came back.

        After an average reference or ICA a channel is an exact sum of the others, its artefacts
        included. A fill that owes more to that sum than the EEG can explain is such an artefact.
        """
        row, start, stop = Runs.from_mask(missing).cut(block.offsets)
        length = stop - start
        if length.max() < 4:  # too brief to tell an artefact from chance
            return Runs()
        free = data.copy()
        Solver(self.free.prior, missing, block.lengths).fill(free, _LOOSE)
        first = np.cumsum(length) - length
        owed, whole, eeg = (
            np.add.reduceat(values**2, first) - np.add.reduceat(values, first) ** 2 / length
            for values in ((data - free)[missing], data[missing], free[missing])
        )
        back = owed > _SURPRISE * self.free.alone()[row] * length
        back &= (whole > _UNLIKE * eeg) | (eeg > _UNLIKE * whole)
        places = expand((row * data.shape[1] + start)[back], length[back])
        data.put(places, free.take(places))
        times = block.times[start[back]]
        return Runs.of(row[back], times, times + length[back])
