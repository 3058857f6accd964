"""Fits that climb to their rank: a given one, or the one that best predicts held-out entries.

A component that is weaker than the noise of sampling cannot be seen at the start. It shows in the
residual once the stronger ones are fitted, so ranks are raised in stages.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .algebra import Shape
from .holdout import hold_out
from .model import LowRank, descend, grow
from .observed import Observed, keep, listed, observe

_PLENTY = 50  # observed entries for each free value, above which one stage is enough
_STAGE = 15, 1e-2  # iterations and tolerance on the way to a given rank
_TRIAL = 40, 1e-3  # the same, for a rank that is to be judged
_EXACT = 1e-5  # a relative error below which a higher rank has nothing to offer
_PATIENCE = 3


def fit_at_rank(
    kind: type[LowRank], observed: Observed, rank: Shape, rng: np.random.Generator
) -> LowRank:
    """Return a start of the given rank for the last descent."""
    model, limit = kind.empty(observed.shape), 1
    while observed.count < _PLENTY * kind.n_free(observed.shape, rank) and observed.share < 1:
        stage = kind.feasible(observed.shape, tuple(np.minimum(rank, limit)))
        if stage == rank:
            break
        model, _ = descend(grow(model, observed, stage, rng), observed, *_STAGE)
        limit += max(1, limit // 3)
    return grow(model, observed, rank, rng)


@dataclass(frozen=True)
class _Judged:
    """A model with its squared error on each held-out entry, as a share of their energy."""

    model: LowRank
    errors: np.ndarray

    @property
    def error(self) -> float:
        return float(np.sqrt(self.errors.sum()))

    def beats(self, other: _Judged, sigmas: float) -> bool:
        """Tell whether the error is lower by more than `sigmas` standard errors."""
        gain = other.errors - self.errors
        margin = sigmas * gain.std() * np.sqrt(len(gain))
        return other.error > _EXACT and gain.sum() > margin


def _judge(model: LowRank, held: Observed) -> _Judged:
    return _Judged(model, model.residual(held) ** 2 / (held.energy or 1.0))


def _prune(start: _Judged, held: Observed, sigmas: float) -> _Judged:
    """Lower each rank for as long as `start` does not predict clearly better."""
    best = current = start
    for mode in range(len(start.model.rank)):
        step = 1
        while step and current.model.rank[mode] > 1:
            rank = list(current.model.rank)
            rank[mode] = max(1, rank[mode] - step)
            smaller = current.model.truncated(start.model.feasible(held.shape, tuple(rank)))
            trial = _judge(smaller, held)
            if best.beats(trial, sigmas):
                step //= 2
            else:
                current, step = trial, step * 2
                best = trial if trial.error < best.error else best
    return current


def fit_by_holdout(
    kind: type[LowRank], values: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> tuple[LowRank, float]:
    """Return a start for the last descent, and its relative error on held-out entries.

    Each round raises every rank, fits, and takes back what does not help on the held-out entries.
    A rank whose rise was all kept rises twice as far in the next round.
    """
    spared = hold_out(known, rng)
    rest = known & ~spared
    train, held = observe(keep(values, rest), rest), listed(values, spared)
    shape = train.shape

    def fitted(model: LowRank) -> _Judged:
        return _judge(descend(model, train, *_TRIAL)[0], held)

    best = current = fitted(grow(kind.empty(shape), train, kind.feasible(shape, 1), rng))
    steps, failures = np.ones(len(best.model.rank), int), 0
    while failures < _PATIENCE and best.error > _EXACT:
        before = np.array(current.model.rank)
        rank = kind.feasible(shape, tuple(before + steps + failures))
        if rank == current.model.rank or kind.n_free(shape, rank) > train.count:
            if steps.max() == 1:
                break
            steps = (steps + 1) // 2
            continue
        current = _prune(fitted(grow(current.model, train, rank, rng)), held, 0.0)
        kept = current.model.rank - before
        steps = np.clip(np.where(kept >= steps, 2 * steps, kept), 1, np.maximum(1, before // 2))
        failures = (
            0 if current.beats(best, 1.0) and current.error < 0.998 * best.error else failures + 1
        )
        best = current if current.error < best.error else best
    while True:
        smaller = _prune(best := fitted(best.model), held, 1.0)
        if smaller is best:
            return best.model, best.error
        best = smaller
