"""The fit at a given rank, by the cheapest route that works.

A component that is weaker than the noise of sampling cannot be seen at the start. It shows in the
residual once the stronger ones are fitted, so where one stage fails the rank is raised in several.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .algebra import Shape
from .model import LowRank, descend, exact_below, grow
from .optimize import Progress
from .problem import Problem
from .ranks import NEARLY, TRIAL_TOL, search_rank

Fit = tuple[LowRank, Progress]

_ENTRIES_PER_VALUE = 15  # observed entries for each free value, above which one stage may be enough
_QUICK = 30  # iterations; a fit in one stage that needs more has missed a weak component
_FAINT = 1e-3  # a component's share of the energy, below which it may be a spare one


def fit_at_rank(kind: type[LowRank], problem: Problem, rank: Shape) -> Fit:
    """Minimise the misfit over the models of one rank."""
    direct = _in_one_stage(kind, problem, rank)
    model, first = direct or _in_stages(kind, problem, rank)
    done = first.loss[-1] <= exact_below(problem.tol) or (direct and first.change <= problem.tol)
    if done or len(first.loss) == problem.max_iter:
        return model, replace(first, converged=bool(done or first.change <= problem.tol))
    model, second = descend(
        model, problem.observed, problem.max_iter - len(first.loss), problem.tol
    )
    return model, replace(second, loss=first.loss + second.loss)


def _in_one_stage(kind: type[LowRank], problem: Problem, rank: Shape) -> Fit | None:
    """Descend from the sample's own spectrum; give up if that may have missed a component."""
    observed = problem.observed
    if (
        observed.count < _ENTRIES_PER_VALUE * kind.n_free(observed.shape, rank)
        and observed.share < 1
    ):
        return None
    start = grow(kind.empty(observed.shape), observed, rank, problem.rng)
    model, progress = descend(
        start, observed, min(problem.max_iter, _QUICK), max(problem.tol, 1e-6)
    )
    nearly = exact_below(TRIAL_TOL) < progress.loss[-1] < NEARLY
    if progress.converged and (observed.share == 1 or not (nearly or _has_faint_part(model))):
        return model, progress
    return None


def _has_faint_part(model: LowRank) -> bool:
    lowered = (model.lowered(mode) for mode, rank in enumerate(model.rank) if rank > 1)
    return max((each.energy() for each in lowered), default=0.0) > (1 - _FAINT) * model.energy()


def _in_stages(kind: type[LowRank], problem: Problem, rank: Shape) -> Fit:
    """Climb to the rank, and if that falls just short of exact, let held-out entries lead."""
    shape = problem.observed.shape
    fit = _climb(kind.empty(shape), problem, rank)
    if not exact_below(TRIAL_TOL) < fit[1].loss[-1] < NEARLY or problem.observed.share == 1:
        return fit
    found = search_rank(kind, problem, limit=kind.feasible(shape, tuple(np.add(rank, 2))))
    if found is None:
        return fit
    start = found[0].truncated(kind.feasible(shape, tuple(np.minimum(found[0].rank, rank))))
    return min(fit, _climb(start, problem, rank), key=lambda each: each[1].loss[-1])


def _climb(model: LowRank, problem: Problem, rank: Shape) -> Fit:
    """Reach a rank through rough fits at lower ones."""
    observed, top = problem.observed, model.with_spare(model.shape, rank)

    def settle(start: LowRank, max_iter: int = 60, tol: float = TRIAL_TOL) -> Fit:
        return descend(start, observed, min(problem.max_iter, max_iter), tol, cautious=True)

    limit = max(1, *model.rank)
    while (stage := model.feasible(model.shape, tuple(np.minimum(top, limit)))) != top:
        model, _ = settle(grow(model, observed, stage, problem.rng), 15, 10 * TRIAL_TOL)
        limit += max(1, limit // 3)
    model, progress = settle(grow(model, observed, top, problem.rng))
    return (model, progress) if top == rank else settle(model.truncated(rank))
