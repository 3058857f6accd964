"""Channels that the recording itself says too little about, from geometry or from a model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .blocks import Block, plan
from .bridge import bridge, distances_to
from .ledger import Ledger
from .prior import Prior
from .regression import Regression
from .runs import Runs
from .threads import each
from .track import Settings, Track

Model = tuple[Prior, np.ndarray]  # a prior, and the track's row for each of its channels or -1
_FEWEST = 3  # channels with positions that geometry needs
_FADE = 0.25  # seconds over which a rebuilt channel forgets its last measured sample


def regressions(
    track: Track, known: np.ndarray, prior: Prior, model: Model | None
) -> list[Regression]:
    """Return how to predict the channels other than ``known``, which are those of ``prior``."""
    found = []
    wanted = np.setdiff1d(np.flatnonzero(track.missing.count(track.n_channels)), known)

    def add(targets: np.ndarray, sources: np.ndarray, template: np.ndarray | None) -> None:
        own = np.searchsorted(known, sources)
        observed = prior.covariance[:, own[:, None], own]
        found.append(Regression.fit(targets, sources, observed, track.positions, template))

    if model is not None:
        other, rows = model
        sources, targets = (np.flatnonzero(np.isin(rows, some)) for some in (known, wanted))
        if len(sources) > 1 and len(targets):
            both = np.r_[sources, targets]
            add(rows[targets], rows[sources], other.covariance[:, both[:, None], both])
            wanted = np.setdiff1d(wanted, rows)
    placed = np.isfinite(track.positions).all(1)
    if placed[wanted].any() and placed[known].sum() >= _FEWEST:
        add(wanted[placed[wanted]], known[placed[known]], None)
    return found


@dataclass(frozen=True, eq=False)
class Rebuilder:
    """Writes a regression's targets. ``unusable`` are the samples that are still unknown."""

    regression: Regression
    prior: Prior
    unusable: Runs
    settings: Settings
    ledger: Ledger

    def run(self, gaps: Runs) -> None:
        """Rebuild all that the ledger wants. ``gaps`` are times that nothing is filled across."""
        track, targets = self.ledger.track, self.regression.targets
        wanted = self.ledger.repaired.take(targets)
        measured = Runs.of(np.arange(len(targets)), 0, track.n_times) - track.unknown.take(targets)
        offset = self._offset(measured, gaps)
        blocks = plan(track, wanted.shared(), gaps)
        self.ledger.expect(len(blocks))
        # Margins are read while other blocks are written, but sources are never written.
        each(lambda block: self._rebuild(block, wanted, measured, offset), blocks)

    def _predict(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets as they are, and as predicted."""
        track, regression = self.ledger.track, self.regression
        data = block.read(track)
        original = data[regression.targets]
        data[np.setdiff1d(np.arange(len(data)), regression.sources)] = 0
        if self.unusable:
            bridge(data, block.mask(self.unusable, len(data)), block.lengths)
        return original, regression.predict(data, block.lengths, track.sfreq)

    def _offset(self, measured: Runs, gaps: Runs) -> np.ndarray:
        """Return how far each target's few measured samples lie from their prediction."""
        offset = np.zeros((len(self.regression.targets), 1))
        for row in np.unique(measured.channel):
            own = measured.take([row])
            for block in plan(self.ledger.track, own, gaps)[:1]:
                original, predicted = self._predict(block)
                seen = block.mask(own, 1)[0]
                offset[row] = (
                    np.mean(original[row, seen] - predicted[row, seen]) if seen.any() else 0
                )
        return offset

    def _rebuild(self, block: Block, wanted: Runs, measured: Runs, offset: np.ndarray) -> None:
        original, predicted = self._predict(block)
        predicted += offset
        if self.settings.fill == "draw":
            rng = np.random.default_rng([self.settings.random_state, block.spans[0, 1], 1])
            predicted += self.regression.draw(predicted.shape[1], self.prior, rng)
        seen = block.mask(measured, len(original))
        if seen.any():
            misfit = np.where(seen, original, 0) - predicted
            bridge(misfit, ~seen, block.lengths)
            predicted += misfit * np.exp(-distances_to(seen).min(0) / (_FADE * self.prior.sfreq))
        changed = block.mask(wanted, len(original)) & block.kept
        std = self.regression.std.repeat(changed.sum(1))
        np.copyto(original, predicted, where=changed)
        self.ledger.store(block, self.regression.targets, original, changed, std)
