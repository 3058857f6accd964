"""Completion of an array: check the input, run a method from the table, and pack the result."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .algebra import Shape
from .checks import Rank, read_entries, require_observed_slices
from .folding import Folding
from .methods import METHODS, Solution
from .model import LowRank, Parts
from .outliers import without_outliers
from .problem import Problem


class ConvergenceWarning(RuntimeWarning):
    """A solver used up its iterations."""


class UndeterminedWarning(RuntimeWarning):
    """The observed entries do not determine the missing ones."""


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """The result of `complete`.

    Attributes
    ----------
    tensor : ndarray
        The observed entries exactly as given, and estimates of the missing ones, in doubles.
    method : str
    rank : int or tuple of int
        The n-rank, the TT-rank ``(1, ..., 1)``, or the number of CP terms.
    model : Tucker, TensorTrain, CP or None
        The fitted model, of the folded tensor if `fold` was given. ``model.full()`` also
        estimates the observed entries. The nuclear-norm methods have none.
    converged : bool
    loss : ndarray
        After each iteration at the final rank, the relative error on the observed entries (raised
        a little where a fit is being restrained). The nuclear-norm methods fit those entries
        exactly, and give the value held against `tol`.
    held_out_error : float or None
        The relative error on the entries that chose the rank, if any did.
    outliers : ndarray of bool
        The observed entries that were left out of the fit, as the others contradict them. They
        are still in `tensor`, and count in neither error.
    """

    tensor: np.ndarray
    method: str
    rank: int | Shape
    model: LowRank | None
    converged: bool
    loss: np.ndarray
    held_out_error: float | None
    outliers: np.ndarray

    @property
    def n_iter(self) -> int:
        """The number of iterations at the final rank."""
        return len(self.loss)

    @property
    def factors(self) -> Parts | None:
        """The factor matrices of a Tucker or CP model."""
        return getattr(self.model, "factors", None)

    @property
    def core(self) -> np.ndarray | None:
        """The core of a Tucker model."""
        return getattr(self.model, "core", None)

    @property
    def cores(self) -> Parts | None:
        """The cores of a tensor train."""
        return getattr(self.model, "cores", None)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return (
            f"<Completion | {self.method}, shape {self.tensor.shape}, rank {self.rank}, "
            f"{state} after {self.n_iter} iterations>"
        )


def complete(
    array: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    method: str = "tucker",
    rank: Rank | str = "auto",
    fold: int | Sequence[int] | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Completion:
    """Estimate the missing entries of a tensor of low rank.

    Tucker, TT and CP minimise ``sum((model - array)[~missing] ** 2) / 2`` over all their parts at
    once, by nonlinear conjugate gradients. A few gross outliers are found and left out of the sum.

    Parameters
    ----------
    array : array
        Real, of any order from two. NaN, inf and masked entries are missing. It is not changed.
    missing : array of bool or None
        True for further missing entries, whose values then play no part.
    method : str
        ``"tucker"`` (Tucker-NCG), ``"tt"`` (TT-WOPT), ``"cp"`` (CP-WOPT), ``"fbcp"`` (Bayesian
        CP), or by nuclear norms ``"silrtc"``, ``"falrtc"`` or ``"halrtc"``.
    rank : "auto", int or sequence of int
        Tucker has a rank for each mode, and TT has ``(1, r1, ..., 1)``, with or without the ones.
        One number stands for all, each as far as the shape allows. CP has one number, which for
        ``"fbcp"`` is an upper limit. The nuclear-norm methods take none. ``"auto"`` takes the
        rank that best predicts held-out observed entries.
    fold : int, sequence of int or None
        Axes to fold into one mode for each scale while fitting; see `Folding`.
    max_iter : int
        The most iterations at any one rank.
    tol : float or None
        Tucker, TT and CP stop when iterations lower the cost by less than this share of it, or at
        a relative error below ``min(tol, 1e-6)``. The default is 1e-6, and with ``"auto"`` the
        1e-3 at which the rank was judged. The others stop when the estimate changes by less:
        by default 1e-4 for ``"fbcp"`` and 1e-5 for the nuclear norms.
    random_state : int, Generator or None
        Seeds the start and the held-out entries.

    Returns
    -------
    completion : Completion

    Warns
    -----
    ConvergenceWarning
        If `max_iter` ends the fit.
    UndeterminedWarning
        If the model has more free values than there are observed entries, if no rank predicts
        held-out entries better than zeros do, or if the fill has shrunk to nearly nothing or
        grown far beyond the observed entries.
    """
    _check_options(method, rank, max_iter, tol)
    solver = METHODS[method]
    automatic = isinstance(rank, str) and rank == "auto"
    if tol is None:
        tol = solver.tol_with_auto if automatic else solver.tol
    values, known = read_entries(array, missing, copies=6 + solver.copies_per_mode * np.ndim(array))
    folding = None if fold is None else Folding(values.shape, fold)
    if folding:
        values, known = folding.fold(values), folding.fold(known)
    require_observed_slices(known)
    scale = _root_mean_square(values, int(np.count_nonzero(known)))
    rng = np.random.default_rng(random_state)
    problem = Problem(values / scale, known, None if automatic else rank, max_iter, tol, rng)
    if solver.has_model:
        solution, outliers = without_outliers(solver.solve, problem)
    else:
        solution, outliers = solver.solve(problem), np.empty(0, int)
    left_out = np.zeros(known.shape, bool)
    left_out.put(outliers, True)
    _warn(solution, problem, method)
    model = solution.estimate.scaled(scale) if isinstance(solution.estimate, LowRank) else None
    tensor = _merge(values, model.full() if model else solution.estimate * scale, known)
    return Completion(
        tensor=folding.restore(tensor) if folding else tensor,
        method=method,
        rank=solution.rank[0] if len(solution.rank) == 1 else solution.rank,
        model=model,
        converged=solution.progress.converged,
        loss=np.array(solution.progress.loss),
        held_out_error=solution.held_out_error,
        outliers=folding.restore(left_out) if folding else left_out,
    )


def _check_options(method: str, rank: object, max_iter: int, tol: float | None) -> None:
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")
    if rank is None:
        raise ValueError("rank must be 'auto' or whole numbers, got None.")
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive whole number, got {max_iter!r}.")
    if tol is not None and not 0 <= tol < 1:
        raise ValueError(f"tol must be at least 0 and below 1, got {tol!r}.")


def _root_mean_square(values: np.ndarray, count: int) -> float:
    energy = np.vdot(values, values)
    if 1e-200 < energy < 1e200:
        return float(np.sqrt(energy / count))
    peak = float(np.abs(values).max())  # the squares have left the range of doubles
    return peak * _root_mean_square(values / peak, count) if peak else 1.0


def _merge(values: np.ndarray, estimate: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Write the estimate, which is used up, over the zeros of `values`; keep all other bits."""
    bits, filled = values.view(np.int64), estimate.view(np.int64)
    filled *= ~known
    bits |= filled
    return values


def _warn(solution: Solution, problem: Problem, method: str) -> None:
    progress = solution.progress
    if not progress.converged:
        warnings.warn(
            f"{method} did not converge in {problem.max_iter} iterations: the relative change is "
            f"{progress.change:.1e}, and tol is {problem.tol:.1e}. Raise max_iter or tol, or "
            "lower the rank.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if solution.warning and problem.values.any() and not problem.known.all():
        warnings.warn(solution.warning, UndeterminedWarning, stacklevel=3)
