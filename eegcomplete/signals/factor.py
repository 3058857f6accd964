"""The channel factor: the basis in which all bands' covariances are nearest to diagonal."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from .spectra import diagonals


def diagonalise(
    covariances: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None,
    n_iter: int,
    tol: float = 1e-4,
) -> np.ndarray:
    """Return the unmixing matrix, with rows of norm one, that best diagonalises them jointly.

    Quasi-Newton steps on the Gaussian likelihood of independent components, with the Hessian that
    holds at an exact solution (Ablin, Cardoso and Gramfort, 2019).
    """
    weights = weights / weights.sum()
    if start is None:
        shapes = covariances / diagonals(covariances).sum(1)[:, None, None]
        start = eigh(shapes[: len(shapes) // 2].sum(0), shapes.sum(0))[1].T
    identity = np.eye(len(start))
    unmixing, rotated = start, start @ covariances @ start.T
    for _ in range(n_iter):
        power = diagonals(rotated)
        scaled = weights[:, None] / power
        gradient = np.einsum("bi,bij->ij", scaled, rotated) - identity
        curvature = scaled.T @ power
        step = (gradient.T - gradient * curvature.T) / np.maximum(curvature * curvature.T - 1, 1e-4)
        for length in 0.5 ** np.arange(8):
            move = identity + length * step
            moved = move @ rotated @ move.T
            growth = np.log(np.abs(diagonals(moved)) / power).sum(1)
            gain = np.linalg.slogdet(move)[1] - weights @ growth / 2
            if gain > 0:
                unmixing, rotated = move @ unmixing, moved
                break
        if gain < tol * len(start):
            break
    # A sign that does not depend on the order of the channels keeps seeded draws the same.
    unmixing = unmixing * np.where((unmixing**3).sum(1, keepdims=True) < 0, -1, 1)
    return unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)
