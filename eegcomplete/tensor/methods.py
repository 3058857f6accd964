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
from .observed import Observed, observe
from .optimize import Progress
from .ranks import TRIAL_TOL, fit_at_rank, search_rank
from .tt import TensorTrain
from .tucker import Tucker


@dataclass(frozen=True)
class Problem:
    """Entries of unit power, zero where not `known`, and the user's options."""

    values: np.ndarray
    known: np.ndarray
    rank: Any  # as the user gave it; None to find it
    max_iter: int
    tol: float
    rng: np.random.Generator


@dataclass(frozen=True)
class Solution:
    """A model or a full tensor. `n_free` counts values that only the data holds in place."""

    estimate: Any
    rank: Shape
    progress: Progress
    n_free: int = 0
    held_out_error: float | None = None


@dataclass(frozen=True)
class Method:
    """A solver, its default tolerances, and the full arrays that it holds beyond the usual."""

    solve: Callable[[Problem], Solution]
    tol: float
    tol_with_auto: float  # to fit further than the held-out entries judged could undo their work
    copies_per_mode: int = 0


def _least_squares(kind: type[LowRank], problem: Problem) -> Solution:
    observed, error = observe(problem.values, problem.known), None
    max_iter, tol, rng = problem.max_iter, problem.tol, problem.rng
    if problem.rank is None:
        start, error = search_rank(kind, problem.values, problem.known, max_iter, rng)
        model, progress = descend(start, observed, max_iter, tol, cautious=True)
    else:
        rank = read_rank(kind, observed.shape, problem.rank)
        _require_room(kind, observed, rank)
        model, progress = fit_at_rank(kind, observed, rank, max_iter, tol, rng)
    return Solution(model, model.rank, progress, kind.n_free(model.shape, model.rank), error)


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
    observed = observe(problem.values, problem.known)
    limit = None if problem.rank is None else read_rank(CP, observed.shape, problem.rank)[0]
    model, progress = fbcp(observed, limit, problem.max_iter, problem.tol, problem.rng)
    return Solution(model, model.rank, progress)


def _nuclear(method: Callable[[np.ndarray, np.ndarray], lrtc.Steps], problem: Problem) -> Solution:
    if problem.rank is not None:
        raise ValueError(f"{method.__name__} takes no rank, got {problem.rank!r}. Leave it out.")
    steps = method(problem.values, ~problem.known)
    return Solution(*lrtc.run(steps, problem.max_iter, problem.tol))


METHODS = {
    "tucker": Method(partial(_least_squares, Tucker), 1e-6, TRIAL_TOL),
    "tt": Method(partial(_least_squares, TensorTrain), 1e-6, TRIAL_TOL),
    "cp": Method(partial(_least_squares, CP), 1e-6, TRIAL_TOL),
    "fbcp": Method(_bayesian, 1e-4, 1e-4),
    "silrtc": Method(partial(_nuclear, lrtc.silrtc), 1e-5, 1e-5, copies_per_mode=2),
    "falrtc": Method(partial(_nuclear, lrtc.falrtc), 1e-5, 1e-5, copies_per_mode=2),
    "halrtc": Method(partial(_nuclear, lrtc.halrtc), 1e-5, 1e-5, copies_per_mode=3),
}
