"""The table of methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from . import lrtc
from .algebra import Shape
from .checks import read_rank, require_memory
from .cp import CP
from .fbcp import fbcp
from .model import LowRank, descend
from .observed import Observed
from .optimize import Progress
from .problem import Problem
from .ranks import TRIAL_TOL, search_rank
from .stages import fit_at_rank
from .tt import TensorTrain
from .tucker import Tucker

_USELESS = 0.95  # a held-out error at which the fill is hardly better than zeros
_SHRUNKEN = 0.3  # the relative size of a fill whose error is at best about that
_DIVERGED = 2.0  # the relative size of a model that is taken to have run away
_NOT_LOW_RANK = "The tensor is not of low rank, or too little of it is observed."


@dataclass(frozen=True)
class Solution:
    """A model or a full tensor, and any reason to doubt that the data determines it."""

    estimate: Any
    rank: Shape
    progress: Progress
    warning: str | None = None
    held_out_error: float | None = None


@dataclass(frozen=True)
class Method:
    """A solver, its default tolerances, and the full arrays that it holds beyond the usual."""

    solve: Callable[[Problem], Solution]
    tol: float
    tol_with_auto: float  # to fit further than the held-out entries judged could undo their work
    copies_per_mode: int = 0
    has_model: bool = True


def _least_squares(kind: type[LowRank], problem: Problem) -> Solution:
    observed, error = problem.observed, None
    if problem.rank is not None:
        rank = read_rank(kind, observed.shape, problem.rank)
        _require_room(kind, observed, rank)
        model, progress = fit_at_rank(kind, problem, rank)
    elif found := search_rank(kind, problem):
        start, error = found
        model, progress = descend(start, observed, problem.max_iter, problem.tol, cautious=True)
    else:
        raise ValueError("Too few entries are observed to hold any out for 'auto'. Give a rank.")
    return Solution(
        model, model.rank, progress, _undetermined(model, observed, progress, error), error
    )


def _undetermined(
    model: LowRank, observed: Observed, progress: Progress, error: float | None
) -> str | None:
    if error is not None and error > _USELESS:
        return (
            f"No rank predicts held-out entries: their relative error is {error:.2f}, where zeros "
            f"give 1. {_NOT_LOW_RANK}"
        )
    if (n_free := model.n_free(model.shape, model.rank)) > observed.count:
        return (
            f"Rank {model.rank} has {n_free} free values, but only {observed.count} entries are "
            "observed, so the fill is one of many that fit. Lower the rank, or use rank='auto'."
        )
    size = np.sqrt(model.energy() / np.prod(model.shape))
    if size > _DIVERGED and progress.loss[-1] > TRIAL_TOL:
        return (
            f"The fit has grown to {size:.1f} times the observed entries' size where nothing holds "
            "it. Lower the rank, or use method='fbcp', which restrains its terms."
        )
    return None


def _shrunken(estimate: np.ndarray, known: np.ndarray) -> str | None:
    """Doubt a fill that has shrunk to nearly nothing, as it does when the data shows no pattern."""
    fill = estimate[~known]
    size = np.sqrt(fill @ fill / fill.size) if fill.size else 1.0
    if size > _SHRUNKEN:
        return None
    return f"The fill has only {size:.2f} of the observed entries' size. {_NOT_LOW_RANK}"


def _require_room(kind: type[LowRank], observed: Observed, rank: Shape) -> None:
    """Count the optimiser's vectors, the model's halves and the Gram matrices."""
    halves = max(rank) * sum(observed.sides(observed.best_split()))
    held = (
        12 * kind.n_free(observed.shape, rank)
        + 4 * halves
        + 2 * len(observed.shape) * max(rank) ** 2
    )
    require_memory(held, f"A {kind.__name__} model of rank {rank}", "Lower the rank.")


def _bayesian(problem: Problem) -> Solution:
    observed = problem.observed
    limit = None if problem.rank is None else read_rank(CP, observed.shape, problem.rank)[0]
    model, progress = fbcp(observed, limit, problem.max_iter, problem.tol, problem.rng)
    return Solution(model, model.rank, progress, _shrunken(model.full(), problem.known))


def _nuclear(method: Callable[[np.ndarray, np.ndarray], lrtc.Steps], problem: Problem) -> Solution:
    if problem.rank is not None:
        raise ValueError(f"{method.__name__} takes no rank, got {problem.rank!r}. Leave it out.")
    steps = method(problem.values, ~problem.known)
    fill, rank, progress = lrtc.run(steps, problem.max_iter, problem.tol)
    return Solution(fill, rank, progress, _shrunken(fill, problem.known))


METHODS = {
    "tucker": Method(partial(_least_squares, Tucker), 1e-6, TRIAL_TOL),
    "tt": Method(partial(_least_squares, TensorTrain), 1e-6, TRIAL_TOL),
    "cp": Method(partial(_least_squares, CP), 1e-6, TRIAL_TOL),
    "fbcp": Method(_bayesian, 1e-4, 1e-4),
    "silrtc": Method(
        partial(_nuclear, lrtc.silrtc), 1e-5, 1e-5, copies_per_mode=2, has_model=False
    ),
    "falrtc": Method(
        partial(_nuclear, lrtc.falrtc), 1e-5, 1e-5, copies_per_mode=2, has_model=False
    ),
    "halrtc": Method(
        partial(_nuclear, lrtc.halrtc), 1e-5, 1e-5, copies_per_mode=3, has_model=False
    ),
}
