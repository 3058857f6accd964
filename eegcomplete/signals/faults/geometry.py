"""How a cap's channels follow from each other: by its own data, and by its positions alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ..model.head import lead_fields
from ..model.mixture import Terms
from ..statistics import diagonals, without_common

# Variances are in those of the median channel, less the common signal.
_RIDGE = 0.01
_COMMON = 3.0  # added to the signal that all channels share, so that the reference does not matter
_NULL, _RELEASED = 1e-4, 0.1  # a direction with less variance than the first gets the second
_WILD = 4.0  # beyond which a channel starts the fit to the positions as noise
_STEPS = 8  # of that fit
_FEWEST_PLACED = 4


@dataclass(frozen=True, eq=False)
class Geometry:
    """Linear maps over the channels. All are (channels, channels) unless said otherwise.

    Attributes
    ----------
    precision : ndarray
        The inverse of the regularised covariance, ``Q``.
    common : ndarray, shape (channels,)
        The weights of a mean in which a loud channel has no more say than the others.
    near : ndarray
        The weights of each channel's neighbours, which add up to one. Without a position, the
        neighbours are the channels that are most like it.
    surround : ndarray
        Row i estimates how much a ring around channel i holds that the usual sources do not
        explain, without using i. The brain's events reach that ring, and an electrode's do not.
    by_position : ndarray
        Row i predicts channel i from the others by lead fields. Zero where there is no position.
    expected : ndarray, shape (channels,)
        The error variance of that prediction for a sound electrode; zero where there is none.
    """

    precision: np.ndarray
    common: np.ndarray
    near: np.ndarray
    surround: np.ndarray
    by_position: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(
        cls, covariance: np.ndarray, unclipped: np.ndarray, count: int, positions: np.ndarray
    ) -> Geometry:
        """Derive all from a robust ``covariance`` of ``count`` samples.

        ``unclipped`` still has the null space that a reference, a montage or ICA leaves. It holds
        for the faults too, and would let the other channels predict them.
        """
        n_channels, placed = len(covariance), np.flatnonzero(np.isfinite(positions).all(1))
        common = common_weights(diagonals(covariance))
        own = without_common(covariance, common)
        variance = diagonals(own).clip(_RIDGE)
        power, axes = np.linalg.eigh(unclipped)
        null = axes[:, power < _NULL]
        covariance = covariance + _COMMON + _RIDGE * np.eye(n_channels)
        shrinkage = 0.1 * n_channels / count * np.diag(variance)
        precision = np.linalg.inv(covariance + _RELEASED * null @ null.T + shrinkage)

        distance = np.sqrt((1 - np.abs(own) / np.sqrt(np.outer(variance, variance))).clip(0))
        by_position, expected = np.zeros_like(covariance), np.zeros(n_channels)
        if len(placed) >= _FEWEST_PLACED:
            among = np.ix_(placed, placed)
            distance[placed] = np.inf
            distance[among] = cdist(positions[placed], positions[placed])
            by_position[among], expected[placed] = _kriging(
                covariance[among], variance[placed], positions[placed]
            )
        diagonals(distance)[:] = np.inf
        spacing = np.sort(distance, axis=1)[:, :2].mean(1, keepdims=True).clip(1e-6)
        ring = np.exp(-0.7 * (distance / spacing) ** 2)
        ring /= ring.max(1, keepdims=True)
        # Generalised least squares for the ring's amplitude, with channel i hidden.
        pull = ring @ precision
        pull -= (diagonals(pull) / diagonals(precision))[:, None] * precision
        surround = pull / np.sum(pull * ring, axis=1, keepdims=True)
        parts = (
            precision,
            common,
            ring / ring.sum(1, keepdims=True),
            surround,
            by_position,
            expected,
        )
        return cls(*(part.astype(np.float32) for part in parts))


def common_weights(variance: np.ndarray) -> np.ndarray:
    """Return `Geometry.common` for channels of these variances."""
    weights = 1 / np.maximum(variance, np.median(variance) or 1)
    return weights / weights.sum()


def _kriging(
    covariance: np.ndarray, variance: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `by_position` and `expected`, from dipoles at four depths and each channel's noise.

    A faulty electrode is fitted as noise, and so takes little part in predicting the others.
    """
    count = len(positions)
    kernels = np.array([np.ones((count, count)), *(f @ f.T for f in lead_fields(positions))])
    sizes = np.array([[np.median(covariance), *np.full(len(kernels) - 1, 0.25)]]).clip(0.01)
    noise = 0.2 + (variance[None] - _WILD).clip(0)
    none = np.empty((count, 0))
    terms = Terms(np.zeros((count, count)), kernels[None], sizes, none, none[:1], noise)
    terms.climb(covariance[None], _STEPS)
    precision, noise = np.linalg.inv(terms.covariance(count)[0]), terms.noise[0]
    weights = np.eye(count) - precision / diagonals(precision)[:, None]
    return weights, (1 / diagonals(precision) - noise).clip(0) + np.median(noise)
