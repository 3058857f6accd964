"""Observed entries that no low rank explains, and that would pull a least-squares fit astray."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .algebra import leverage
from .checks import unobserved_slices
from .methods import Solution
from .observed import keep
from .problem import Problem

_FAR = 6.0  # times the RMS of the other residuals; normal noise is that far once in 5e8 entries
_SLIGHT = 0.05  # times the median entry: a residual that harms no fill, however exact the rest
_PULL = 0.1  # the share of the squared residual from which outliers are worth another fit
_RIVAL = 1e-3  # the share of the energy from which one entry could pass for a component
_FEW = 0.02  # of the observed entries; more of them are part of the data
_OWN = 0.8  # the leverage at which an entry has a component to itself
_VAGUE = 2.0  # the leverage from which a prediction is too vague to contradict an entry
_AFFORDABLE = 1e9  # operations for the leverages
_SMALL = 1 << 17  # entries; on more, the leverages would cost more than a fit at a given rank
_EXACT = 1e-5  # a relative error that leaves no room for an outlier
_FITS = 4


def without_outliers(
    solve: Callable[[Problem], Solution], problem: Problem
) -> tuple[Solution, np.ndarray]:
    """Solve by trimmed least squares; return the solution and the flat indices that it left out.

    An entry is left out if it is far larger than the rest, if its residual is, or if the model
    has spent a component on it. It comes back if the next fit predicts it.
    """
    peak = max(problem.values.max(), -problem.values.min())
    rivals = peak**2 > _RIVAL * np.count_nonzero(problem.known)
    out = large = _far(problem.values, problem.known) if rivals else np.empty(0, int)
    for fits in range(1, _FITS + 1):
        solution = _solve_without(solve, problem, out)
        model = solution.estimate
        if model.n_free(model.shape, model.rank) > np.count_nonzero(problem.known) and not len(out):
            break  # any value would be fitted, so none can be contradicted
        thorough = problem.rank is None or problem.values.size <= _SMALL
        if not (len(out) or thorough or solution.progress.loss[-1] > _EXACT):
            break
        full, usual = model.full(), np.median(np.abs(problem.values[problem.known]))
        found = _far(keep(full - problem.values, problem.known), problem.known, _SLIGHT * usual)
        if thorough and full.size * full.ndim * max(model.rank) ** 2 <= _AFFORDABLE:
            fitted = problem.known.copy()
            fitted.put(out, False)
            pull = leverage(full, fitted)
            found = found[(pull.take(found) < _VAGUE) | np.isin(found, large)]
            if fits == 1 and not len(out):
                found = np.union1d(found, _spared(np.flatnonzero(fitted & (pull > _OWN)), fitted))
        if fits == _FITS or np.array_equal(found, out):
            break
        out = found
    return solution, out


def _solve_without(
    solve: Callable[[Problem], Solution], problem: Problem, out: np.ndarray
) -> Solution:
    if not len(out):
        return solve(problem)
    values, known = problem.values.copy(), problem.known.copy()
    values.put(out, 0)
    known.put(out, False)
    scale = np.sqrt(np.vdot(values, values) / np.count_nonzero(known)) or 1.0
    solution = solve(replace(problem, values=values / scale, known=known, given=problem.known))
    return replace(solution, estimate=solution.estimate.scaled(scale))


def _far(residual: np.ndarray, known: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Return the few residuals that dwarf the rest, if they matter. Missing entries hold zero."""
    flat, count = residual.ravel(), np.count_nonzero(known)
    rest = total = flat @ flat
    far = np.empty(0, int)
    for _ in range(_FITS):  # the largest hide the next ones
        limit = max(_FAR * np.sqrt(max(rest, 1e-12 * total) / count), least)
        far = np.flatnonzero((flat > limit) | (flat < -limit))
        rest = total - flat[far] @ flat[far]
        if rest >= (1 - _PULL) * total:
            return far[:0]
    return _spared(far, known)


def _spared(entries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the entries if the fit can do without them, and else none."""
    missing = ~known
    missing.put(entries, True)
    needed = len(entries) > max(1, _FEW * known.sum()) or any(map(len, unobserved_slices(missing)))
    return entries[:0] if needed else entries
