"""The observed entries of a tensor, and their misfit to a product of two matrices.

Every model is ``left @ right.T`` once its modes are split into rows and columns, so the costly
part of every gradient is written once: by tiles when much is observed, by entries when little is.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import prod

import numpy as np

from .algebra import Matrix, Shape

_SPARSE_BELOW = 0.04  # the share observed at which both layouts take about as long
_TILE = 2**16  # entries that stay in a core's cache


class Observed(ABC):
    """Entries of a tensor of `shape`: their `count`, `share` and sum of squares, `energy`."""

    def __init__(self, shape: Shape, values: np.ndarray, count: int) -> None:
        self.shape, self.values, self.count = shape, values, count
        self.share = count / prod(shape)
        self.energy = float(np.vdot(values, values))

    def sides(self, split: int) -> tuple[int, int]:
        """Return the matrix shape whose rows are the first `split` modes."""
        return prod(self.shape[:split]), prod(self.shape[split:])

    def best_split(self, inner: Callable[[int], int] = lambda split: 1) -> int:
        """Return the cheapest split for a model whose halves have ``inner(split)`` columns."""
        sampling = min(self.share / _SPARSE_BELOW, 1.0) * prod(self.shape)
        return min(
            range(1, len(self.shape)),
            key=lambda split: inner(split) * (sampling + 40 * sum(self.sides(split))),
        )

    @abstractmethod
    def matrix(self, values: np.ndarray, split: int) -> Matrix:
        """Return an array laid out like `values` as a matrix, zero where nothing is observed."""

    @abstractmethod
    def ones(self) -> np.ndarray:
        """Return one for each observed entry, laid out like `values`."""

    @abstractmethod
    def residual(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return model minus data, laid out like `values`."""

    @abstractmethod
    def misfit(self, left: np.ndarray, right: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return half the squared residual, and its gradients for `left` and `right`."""


class Dense(Observed):
    """Observed entries in place, among zeros."""

    def __init__(self, values: np.ndarray, known: np.ndarray) -> None:
        super().__init__(values.shape, values, int(np.count_nonzero(known)))
        self.known = np.ascontiguousarray(known)

    def matrix(self, values: np.ndarray, split: int) -> Matrix:
        return values.reshape(self.sides(split))

    def ones(self) -> np.ndarray:
        return self.known.astype(float)

    def residual(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        error = (left @ right.T).reshape(self.shape)
        error *= self.known  # a model holds no NaN, and a product is faster than a selection
        error -= self.values
        return error

    def misfit(self, left: np.ndarray, right: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        sides = len(left), len(right)
        values, known = self.values.reshape(sides), self.known.reshape(sides)
        tile = _TILE * max(1, left.shape[1] // 8)
        width = min(sides[1], max(tile // 32, tile // sides[0]))
        height = tile // width
        total, d_left, d_right = 0.0, np.zeros(left.shape), np.zeros(right.shape)
        for first in range(0, sides[1], width):
            columns = slice(first, first + width)
            across = right[columns].T.copy()
            for top in range(0, sides[0], height):
                rows = slice(top, top + height)
                error = left[rows] @ across
                error *= known[rows, columns]
                error -= values[rows, columns]
                total += np.vdot(error, error)
                d_left[rows] += error @ right[columns]
                d_right[columns] += error.T @ left[rows]
        return float(total) / 2, d_left, d_right


class Weighted(Dense):
    """Entries with weights ``w`` up to 1: the misfit is ``sum(w * (model - values)**2) / 2``."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(np.ascontiguousarray(values), weights)
        self.share = float(weights.mean())

    def misfit(self, left: np.ndarray, right: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        error = left @ right.T
        error -= self.values.reshape(error.shape)
        pull = error * self.known.reshape(error.shape)
        return float(np.vdot(pull, error)) / 2, pull @ right, pull.T @ left


class Sparse(Observed):
    """Observed entries as a list, with their ascending flat indices."""

    def __init__(self, shape: Shape, index: np.ndarray, values: np.ndarray) -> None:
        super().__init__(shape, values, len(values))
        self.index = index
        self._layouts: dict[int, tuple[np.ndarray, ...]] = {}

    def _layout(self, n_columns: int) -> tuple[np.ndarray, ...]:
        if n_columns not in self._layouts:
            rows, columns = np.divmod(self.index, n_columns)
            starts = np.searchsorted(rows, np.arange(prod(self.shape) // n_columns + 1))
            self._layouts[n_columns] = rows, columns, starts
        return self._layouts[n_columns]

    def _compressed(self, values: np.ndarray, sides: tuple[int, int]) -> Matrix:
        from scipy.sparse import csr_array  # slow to import, and most problems are dense

        return csr_array((values, *self._layout(sides[1])[1:]), shape=sides)

    def matrix(self, values: np.ndarray, split: int) -> Matrix:
        return self._compressed(values, self.sides(split))

    def ones(self) -> np.ndarray:
        return np.ones(self.count)

    def residual(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows, columns, _ = self._layout(len(right))
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        error, length = -self.values, max(256, _TILE // max(1, left.shape[1]))
        for first in range(0, self.count, length):
            part = slice(first, first + length)
            error[part] += np.einsum(
                "ij,ij->i", left.take(rows[part], 0), right.take(columns[part], 0)
            )
        return error

    def misfit(self, left: np.ndarray, right: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        error = self.residual(left, right)
        matrix = self._compressed(error, (len(left), len(right)))
        return float(error @ error) / 2, matrix @ right, matrix.T @ left


def listed(values: np.ndarray, known: np.ndarray) -> Sparse:
    """Return the known entries of `values` as a list."""
    index = np.flatnonzero(known)
    return Sparse(values.shape, index, values.take(index))


def observe(values: np.ndarray, known: np.ndarray) -> Observed:
    """Return the known entries of `values`, which is zero elsewhere, in the faster layout."""
    if np.count_nonzero(known) < _SPARSE_BELOW * known.size:
        return listed(values, known)
    return Dense(values, known)


def keep(array: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return ``np.where(where, array, 0.0)`` in C order and double precision.

    Selecting on the bit patterns has no branch to mispredict, which makes it several times faster
    on a scattered mask, and unlike a product of floats it clears NaN.
    """
    bits = np.asarray(array, dtype=np.float64).view(np.int64)
    return np.multiply(bits, where, order="C").view(np.float64)
