"""Conjugate gradients on a quadratic cost, where the line search has a closed form."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]


def minimize_quadratic(
    hessian: Operator, gradient: np.ndarray, precondition: Operator, *, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``gradient @ x + x @ hessian(x) / 2`` from zero.

    Returns
    -------
    x : ndarray
    history : ndarray
        The squared gradient in the preconditioner's norm, at the start and after each step. It
        estimates twice the cost still to be gained; the search ends once it is at most ``tol``.
    """
    x, residual = np.zeros_like(gradient), -gradient
    direction = precondition(residual)
    history = [residual @ direction]
    while history[-1] > tol and len(history) <= max_iter:
        curved = hessian(direction)
        step = history[-1] / (direction @ curved)
        x += step * direction
        residual -= step * curved
        scaled = precondition(residual)
        history.append(residual @ scaled)
        direction = scaled + history[-1] / history[-2] * direction
    return x, np.array(history)
