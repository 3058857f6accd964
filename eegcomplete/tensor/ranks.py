"""The rank that best predicts held-out observed entries."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .algebra import Shape
from .holdout import hold_out
from .model import LowRank, descend, grow
from .observed import Observed, keep, listed, observe
from .problem import Problem

TRIAL_TOL = 1e-3  # to which a rank is fitted before it is judged
NEARLY = 0.05  # a relative error that may come from a misplaced component, and not from noise
_ATTEMPTS = 3
_EXACT = 1e-5  # a relative error below which a higher rank has nothing to offer
_LEAST_GAIN = 2e-3  # a share of the squared error that is not worth a higher rank
_PATIENCE = 3  # rounds without a gain
_POOR = 0.3  # a relative error that makes leaps worth their time
_LEAPS, _FARTHEST = (1 / 16, 1 / 4), 512  # as shares of each rank's limit, and a cap on that limit


@dataclass(frozen=True)
class _Judged:
    """A model with its squared errors on the held-out entries, as shares of their energy."""

    model: LowRank
    errors: np.ndarray
    misfit: float = np.nan  # the squared relative error on the others, if it was fitted to them

    @property
    def error(self) -> float:
        return float(np.sqrt(self.errors.sum()))

    @property
    def n_free(self) -> int:
        return self.model.n_free(self.model.shape, self.model.rank)

    def beats(self, other: _Judged, sigmas: float) -> bool:
        """Tell whether the error is lower by more than `sigmas` standard errors."""
        gain = other.errors - self.errors
        margin = max(sigmas * gain.std() * np.sqrt(len(gain)), _LEAST_GAIN * other.errors.sum())
        return other.error > _EXACT and gain.sum() > margin


@dataclass(frozen=True)
class _Search:
    """The search for a rank, on one division of the observed entries."""

    train: Observed
    held: Observed
    limit: Shape
    max_iter: int
    rng: np.random.Generator

    def run(self, kind: type[LowRank]) -> _Judged:
        shape = self.train.shape
        first = grow(kind.empty(shape), self.train, kind.feasible(shape, 1), self.rng)
        best = self.climb(self.fit(first))
        if best.error > _POOR and (farther := self.leap(best)) is not best:
            best = self.climb(farther)
        best = self.fit(best.model)
        # Spare components are correlated with the true ones, and go only if those are fitted again.
        while (smaller := self.prune(best, self.fit)) is not best:
            best = smaller
        return best

    def judge(self, model: LowRank, misfit: float = np.nan) -> _Judged:
        return _Judged(model, model.residual(self.held) ** 2 / (self.held.energy or 1.0), misfit)

    def fit(self, model: LowRank) -> _Judged:
        model, _ = descend(model, self.train, min(self.max_iter, 40), TRIAL_TOL, cautious=True)
        residual = model.residual(self.train)
        return self.judge(model, np.vdot(residual, residual) / (self.train.energy or 1.0))

    def climb(self, start: _Judged) -> _Judged:
        """Raise every rank, fit, and take back what does not help, until the gains end.

        A rank whose rise was all kept rises twice as far in the next round.
        """
        best = current = start
        steps, failures = np.maximum(1, np.array(start.model.rank) // 4), 0
        while failures < _PATIENCE and best.error > _EXACT:
            before = np.array(current.model.rank)
            current = self._raised(current, steps + failures)
            kept = current.model.rank - before
            steps = np.clip(np.where(kept >= steps, 2 * steps, kept), 1, np.maximum(1, before // 2))
            failures = 0 if current.beats(best, 1.0) else failures + 1
            best = current if current.error < best.error else best
        return best

    def leap(self, start: _Judged) -> _Judged:
        """Try far higher ranks: where energy is spread thinly, small steps show no gain."""
        best, highest = start, np.minimum(self.limit, _FARTHEST)
        for share in _LEAPS:
            trial = self._raised(best, np.ceil(share * highest).astype(int))
            best = trial if trial.beats(best, 1.0) else best
        return best

    def _raised(self, start: _Judged, steps: np.ndarray) -> _Judged:
        """Fit and prune a higher rank, with no more free values than there are entries."""
        model = start.model
        steps = np.minimum(steps, np.subtract(self.limit, model.rank))
        while (rank := model.feasible(model.shape, tuple(model.rank + steps))) != model.rank:
            if model.n_free(model.shape, rank) <= self.train.count:
                return self.prune(self.fit(grow(model, self.train, rank, self.rng)), self.judge)
            steps = steps // 2
        return start

    def prune(self, start: _Judged, assess: Callable[[LowRank], _Judged]) -> _Judged:
        """Lower each rank in turn, for as long as nothing is lost."""
        best = current = start
        for mode in range(len(start.model.rank)):
            step = least = max(1, start.model.rank[mode] // 16)
            while step >= least and current.model.rank[mode] > 1:
                trial = assess(current.model.lowered(mode, step))
                if best.beats(trial, self._required_sigmas(current, trial)):
                    step //= 2
                else:
                    current, step = trial, step * 2
                    best = trial if trial.error < best.error else best
        return current

    def _required_sigmas(self, larger: _Judged, smaller: _Judged) -> float:
        """Return by how many standard errors the larger model must predict better to be kept.

        Few held-out entries can favour a rank by chance. They must speak clearly where the extra
        free values fit the other entries no more than they would fit pure noise.
        """
        if smaller.misfit < _EXACT**2:
            return 1 / _EXACT
        noise = larger.misfit / max(1, self.train.count - larger.n_free)
        by_chance = 3 * noise * (larger.n_free - smaller.n_free)
        return 3.0 if smaller.misfit - larger.misfit < by_chance else 0.0


def search_rank(
    kind: type[LowRank], problem: Problem, limit: Shape | None = None
) -> tuple[LowRank, float] | None:
    """Return a model and its relative error on held-out entries, unless none can be spared."""
    results: list[_Judged] = []
    while len(results) < _ATTEMPTS and all(map(_went_astray, results)):
        spared = hold_out(problem.known, problem.rng, problem.given)
        if not spared.any():
            return None
        rest = problem.known & ~spared
        train, held = observe(keep(problem.values, rest), rest), listed(problem.values, spared)
        limit = limit or kind.feasible(train.shape, train.count)
        results.append(_Search(train, held, limit, problem.max_iter, problem.rng).run(kind))
    best = min(results, key=lambda result: result.error)
    return best.model, best.error


def _went_astray(result: _Judged) -> bool:
    """Tell whether a nearly exact fit owes its held-out error to spare components, not to noise."""
    return max(_EXACT, 3 * np.sqrt(result.misfit)) < result.error < NEARLY
