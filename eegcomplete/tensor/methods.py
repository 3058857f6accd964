"""The table of methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .algebra import Shape
from .checks import read_rank
from .cp import CP
from .model import LowRank, descend
from .observed import observe
from .optimize import Progress
from .ranks import fit_at_rank, fit_by_holdout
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
    """A solver, its default tolerance, and the full arrays it holds for a tensor of some order."""

    solve: Callable[[Problem], Solution]
    tol: float
    copies: Callable[[int], int]


def _least_squares(kind: type[LowRank], problem: Problem) -> Solution:
    observed, error = observe(problem.values, problem.known), None
    if problem.rank is None:
        start, error = fit_by_holdout(kind, problem.values, problem.known, problem.rng)
    else:
        start = fit_at_rank(
            kind, observed, read_rank(kind, observed.shape, problem.rank), problem.rng
        )
    model, progress = descend(start, observed, problem.max_iter, problem.tol)
    return Solution(model, model.rank, progress, kind.n_free(model.shape, model.rank), error)


METHODS = {
    "tucker": Method(partial(_least_squares, Tucker), 1e-6, lambda order: 6),
    "tt": Method(partial(_least_squares, TensorTrain), 1e-6, lambda order: 6),
    "cp": Method(partial(_least_squares, CP), 1e-6, lambda order: 6),
}
