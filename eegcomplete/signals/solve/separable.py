"""The conditional mean of channels that are lost for whole stretches, such as epochs.

The cosine transform of a stationary process has nearly independent coefficients. So where the same
channels ``m`` are lost at all times, the system splits into a small one for each frequency ``f``:

    P(f)_mm x_m(f) = -P(f)_mb x_b(f)        P(f) = unmixing' diag(1 / variance(f)) unmixing
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from scipy.fft import dct, idct

from ..model.gaussian import by_count
from ..model.sources import Sources

_MOST = 24  # lost channels; the cost grows with their cube, and iterating is then cheaper
_LONGEST = 4096  # samples


def separable(missing: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Tell which stretches of (channels, samples) lose a few whole channels, and nothing else."""
    if np.ptp(lengths) or lengths[0] > _LONGEST:
        return np.zeros(len(lengths), bool)
    cells = missing.reshape(len(missing), len(lengths), -1)
    lost = cells.any(2)
    return (lost == cells.all(2)).all(0) & (lost.sum(0) <= min(_MOST, len(missing) - 1))


class SeparableSolver:
    """Fills a (channels, samples) mask whose stretches are all `separable`, with no iteration."""

    def __init__(self, sources: Sources, missing: np.ndarray, lengths: np.ndarray) -> None:
        dtype = np.float32 if sources.well_conditioned else np.float64
        self._sources, self._lost = sources, missing[:, :: lengths[0]]
        self._fibre = np.cumsum(self._lost).reshape(self._lost.shape) - 1
        self._unmixing = sources.unmixing.astype(dtype)
        self._precision = _cosine_precision(sources, int(lengths[0])).astype(dtype)
        self._groups = []
        for stretches, rows in by_count(self._lost.T):
            columns = self._unmixing.T[rows.T]
            factor = np.empty((len(columns), len(columns), len(rows), lengths[0]), dtype)
            for i, column in enumerate(columns):
                np.matmul(columns[i:] * column, self._precision, out=factor[i:, i])
            self._groups.append((stretches, rows.T, _cholesky(factor)))

    def fill(
        self, data: np.ndarray, tol: float = 0.0, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Do as `Solver.fill` does. No residual is left, whatever ``tol`` is."""
        cells = data.reshape(*self._lost.shape, -1)
        observed = cells.astype(self._unmixing.dtype)
        observed[self._lost] = 0
        scores = self._unmixing @ dct(observed, norm="ortho", overwrite_x=True).swapaxes(0, 1)
        scores *= self._precision
        mean = np.empty((self._lost.sum(), cells.shape[2]), scores.dtype)
        for stretches, rows, factor in self._groups:
            gradient = (self._unmixing.T[rows.T] @ scores[stretches]).swapaxes(0, 1)
            mean[self._fibre[rows, stretches]] = -_backward(factor, _forward(factor, gradient))
        cells[self._lost] = idct(mean if rng is None else mean + self._draw(rng), norm="ortho")
        return np.zeros(1)

    def draw_error(self, rng: np.random.Generator) -> np.ndarray:
        """Draw what a fill cannot know."""
        return idct(self._draw(rng), norm="ortho").ravel().astype(float)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return the cosines ``inv(L') z`` of each lost fibre, for white noise ``z``.

        What leaks into a cosine is a smooth drift. Drawn cosine by cosine it would be noise in
        bands that should be empty, so each is scaled back to its channel's own spectrum.
        """
        shape = self._lost.sum(), self._precision.shape[1]
        drawn = rng.standard_normal(shape, np.float32).astype(self._precision.dtype)
        for stretches, rows, factor in self._groups:
            fibres = self._fibre[rows, stretches]
            drawn[fibres] = _backward(factor, drawn[fibres]) * self._without_leaks[rows]
        return drawn

    @cached_property
    def _without_leaks(self) -> np.ndarray:
        """The (channels, cosines) ratio of a lost channel's deviations, without and with leaks."""
        sources, length = self._sources, self._precision.shape[1]
        pure = 1 / sources.variances((np.arange(length) + 0.5) * sources.sfreq / length / 2)
        weights = sources.unmixing.T**2
        return np.sqrt(weights @ self._precision / (weights @ pure))


@lru_cache(maxsize=4)
def _cosine_precision(sources: Sources, length: int) -> np.ndarray:
    return 1 / sources.cosine_variances(length)


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """Factor (m, m, ...) in place, all at once; only the lower triangles are then valid."""
    floor = np.finfo(matrices.dtype).eps * np.einsum("ii...->i...", matrices)
    for i in range(len(matrices)):
        column = matrices[i:, i]
        column -= np.einsum("jk...,k...->j...", matrices[i:, :i], matrices[i, :i])
        np.maximum(column[0], floor[i], out=column[0])
        column /= np.sqrt(column[0])
    return matrices


def _forward(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Solve the triangular systems ``L x = values`` in place, for (m, m, ...) and (m, ...)."""
    for i, row in enumerate(values):
        row -= np.einsum("k...,k...->...", lower[i, :i], values[:i])
        row /= lower[i, i]
    return values


def _backward(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Solve ``L' x = values`` likewise."""
    return _forward(lower[::-1, ::-1].swapaxes(0, 1), values[::-1])[::-1]
