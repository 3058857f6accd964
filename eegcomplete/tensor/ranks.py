"""Fits that climb to their rank: a given one, or the one that best predicts held-out entries.

A component that is weaker than the noise of sampling cannot be seen at the start. It shows in the
residual once the stronger ones are fitted, so ranks are raised in stages.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .algebra import Shape
from .holdout import hold_out
from .model import LowRank, descend, exact_below, grow
from .observed import Observed, keep, listed, observe
from .optimize import Progress

TRIAL_TOL = 1e-3  # to which a rank is fitted before it is judged
_PLENTY = 50  # observed entries for each free value, above which one stage may be enough
_QUICK = 20  # iterations; a fit in one stage that needs more has missed a weak component
_EXACT = 1e-5  # a relative error below which a higher rank has nothing to offer
_TRIFLE = 2e-3  # a share of the squared error that is not worth a higher rank
_PATIENCE = 3  # rounds without a gain


def fit_at_rank(
    kind: type[LowRank],
    observed: Observed,
    rank: Shape,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
) -> tuple[LowRank, Progress]:
    """Minimise the misfit at a given rank: in one stage if that is quick, or else in several."""
    shape = observed.shape
    quick = False
    if observed.count >= _PLENTY * kind.n_free(shape, rank) or observed.share == 1:
        model = grow(kind.empty(shape), observed, rank, rng)
        model, first = descend(model, observed, min(max_iter, _QUICK), max(tol, 1e-6))
        quick = first.converged
    if not quick:
        model = _approach(kind, observed, rank, max_iter, rng)
        model, first = descend(model, observed, min(max_iter, 60), TRIAL_TOL, cautious=True)
    done = first.loss[-1] <= exact_below(tol) or (quick and first.change <= tol)
    if done or len(first.loss) == max_iter:
        return model, replace(first, converged=done or first.change <= tol)
    model, second = descend(model, observed, max_iter - len(first.loss), tol)
    return model, replace(second, loss=first.loss + second.loss)


def _approach(
    kind: type[LowRank], observed: Observed, rank: Shape, max_iter: int, rng: np.random.Generator
) -> LowRank:
    """Return a start of the given rank, from rough fits at lower ones."""
    shape, top = observed.shape, kind.with_spare(observed.shape, rank)
    model, limit = kind.empty(shape), 1
    while (stage := kind.feasible(shape, tuple(np.minimum(top, limit)))) != top:
        model = grow(model, observed, stage, rng)
        model, _ = descend(model, observed, min(max_iter, 15), 10 * TRIAL_TOL, cautious=True)
        limit += max(1, limit // 3)
    model = grow(model, observed, top, rng)
    if top == rank:
        return model
    return descend(model, observed, min(max_iter, 60), TRIAL_TOL, cautious=True)[0].truncated(rank)


@dataclass(frozen=True)
class _Judged:
    """A model with its squared errors on the held-out entries, as shares of their energy."""

    model: LowRank
    errors: np.ndarray
    misfit: float = np.nan  # the sum of squared errors on the others, if it was fitted to them

    @property
    def error(self) -> float:
        return float(np.sqrt(self.errors.sum()))

    @property
    def n_free(self) -> int:
        return self.model.n_free(self.model.shape, self.model.rank)

    def beats(self, other: _Judged, sigmas: float) -> bool:
        """Tell whether the error is lower by more than `sigmas` standard errors."""
        gain = other.errors - self.errors
        margin = max(sigmas * gain.std() * np.sqrt(len(gain)), _TRIFLE * other.errors.sum())
        return other.error > _EXACT and gain.sum() > margin


@dataclass(frozen=True)
class _Search:
    """The search for a rank, on one division of the observed entries."""

    train: Observed
    held: Observed
    max_iter: int
    rng: np.random.Generator

    def judge(self, model: LowRank, misfit: float = np.nan) -> _Judged:
        return _Judged(model, model.residual(self.held) ** 2 / (self.held.energy or 1.0), misfit)

    def fit(self, model: LowRank) -> _Judged:
        model, _ = descend(model, self.train, min(self.max_iter, 40), TRIAL_TOL, cautious=True)
        residual = model.residual(self.train)
        return self.judge(model, np.vdot(residual, residual))

    def climb(self, kind: type[LowRank]) -> _Judged:
        """Raise every rank, fit, and take back what does not help, until the gains end.

        A rank whose rise was all kept rises twice as far in the next round.
        """
        shape = self.train.shape
        start = grow(kind.empty(shape), self.train, kind.feasible(shape, 1), self.rng)
        best = current = self.fit(start)
        steps, failures = np.ones(len(start.rank), int), 0
        while failures < _PATIENCE and best.error > _EXACT:
            before = np.array(current.model.rank)
            rank = self._affordable(current.model, steps + failures)
            if rank == current.model.rank:
                break
            current = self.fit(grow(current.model, self.train, rank, self.rng))
            current = self.prune(current, self.judge)
            kept = current.model.rank - before
            steps = np.clip(np.where(kept >= steps, 2 * steps, kept), 1, np.maximum(1, before // 2))
            failures = 0 if current.beats(best, 1.0) else failures + 1
            best = current if current.error < best.error else best
        return best

    def _affordable(self, model: LowRank, steps: np.ndarray) -> Shape:
        """Return the rank after `steps`, shortened until the entries outnumber the free values."""
        while True:
            rank = model.feasible(model.shape, tuple(model.rank + steps))
            if not steps.any() or model.n_free(model.shape, rank) <= self.train.count:
                return rank
            steps = steps // 2

    def prune(self, start: _Judged, assess: Callable[[LowRank], _Judged]) -> _Judged:
        """Lower each rank in turn, for as long as nothing is lost."""
        best = current = start
        for mode in range(len(start.model.rank)):
            step = 1
            while step and current.model.rank[mode] > 1:
                rank = list(current.model.rank)
                rank[mode] = max(1, rank[mode] - step)
                feasible = current.model.feasible(self.train.shape, tuple(rank))
                trial = assess(current.model.truncated(feasible))
                if best.beats(trial, self._doubt(current, trial)):
                    step //= 2
                else:
                    current, step = trial, step * 2
                    best = trial if trial.error < best.error else best
        return current

    def _doubt(self, larger: _Judged, smaller: _Judged) -> float:
        """Return by how many standard errors the larger model must predict better to be kept.

        Few held-out entries can favour a rank by chance. They must speak clearly where the extra
        free values fit the other entries no more than they would fit pure noise.
        """
        if smaller.misfit < _EXACT**2 * self.train.energy:
            return 1 / _EXACT
        noise = larger.misfit / max(1, self.train.count - larger.n_free)
        by_chance = 3 * noise * (larger.n_free - smaller.n_free)
        return 3.0 if smaller.misfit - larger.misfit < by_chance else 0.0


def search_rank(
    kind: type[LowRank],
    values: np.ndarray,
    known: np.ndarray,
    max_iter: int,
    rng: np.random.Generator,
) -> tuple[LowRank, float]:
    """Return a start for the last descent, and its relative error on held-out entries."""
    spared = hold_out(known, rng)
    if not spared.any():
        raise ValueError(
            "Too few entries are observed to hold some out for rank='auto'. Give a rank."
        )
    rest = known & ~spared
    search = _Search(observe(keep(values, rest), rest), listed(values, spared), max_iter, rng)
    best = search.fit(search.climb(kind).model)
    # Spare components lean on the true ones, and can be removed only if those are fitted again.
    while (smaller := search.prune(best, search.fit)) is not best:
        best = smaller
    return best.model, best.error
