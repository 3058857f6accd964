"""Sensor noise: the part of each electrode's signal that the others do not explain.

Its distribution has heavy tails: the variance is usually the one learned here, and may at any
time jump to any size. The fill approximates that by two states, believed and hidden;
`detect.residuals` decides between them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .statistics import diagonals

_FLOOR = 0.01  # the least noise in any sum of channels, as a share of a channel's variance


@dataclass(frozen=True, eq=False)
class SensorNoise:
    """What is usual of each electrode, in windows of half a second and from 1 to 40 Hz.

    Attributes
    ----------
    scale : ndarray, shape (channels,)
        Each channel's RMS in the median window. All but the last two are in these units.
    covariance : ndarray, shape (channels, channels)
        Of the windows without a fault, with Student-t weights.
    null : ndarray, shape (channels, sums)
        An orthonormal basis of the sums that hold nothing, as after a reference or ICA.
    exact : ndarray, shape (channels, channels)
        A precision that takes those sums, and nearly empty ones, at their word.
    usual : ndarray, shape (channels,)
        The residual's usual energy, over the variance that `precision` gives it.
    power, loudest : ndarray, shape (channels,)
        The plain mean and the maximum of the energy of the windows without a fault.
    fault_power : ndarray, shape (channels,)
        The residual energy of the faulty windows, averaged over all windows.
    fault_share : ndarray, shape (channels,)
        The share of the measured samples that lie in an electrode fault, and not in a blink.
    swing : ndarray, shape (channels,)
        The usual change of a channel's level in 1.5 s, in the data's unit.
    filters : ndarray, shape (channels, order + 1)
        Each turns its own channel into innovations of variance one.
    """

    scale: np.ndarray
    covariance: np.ndarray
    null: np.ndarray
    exact: np.ndarray
    usual: np.ndarray
    power: np.ndarray
    loudest: np.ndarray
    fault_power: np.ndarray
    fault_share: np.ndarray
    swing: np.ndarray
    filters: np.ndarray

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of ``covariance``, in which no sum of channels is exact.

        A reference or ICA is a projector ``Pi``. A fault from before it has the pattern
        ``Pi e_i``, which breaks no empty sum, so those sums must not vouch for a channel. They
        get the variance ``(rank / channels)**2``: large where ``Pi e_i`` is nearly ``e_i``, and
        small where the empty sums are most of what ties the channels together.
        """
        n_channels, empty = self.null.shape
        released = (1 - empty / n_channels) ** 2 * self.null @ self.null.T
        return np.linalg.inv(self.covariance + released + _FLOOR * np.eye(n_channels))

    @cached_property
    def typical(self) -> np.ndarray:
        """The median channel's variance in each channel's unit; its own, if that is smaller."""
        return np.minimum(np.median(self.scale) / self.scale, 1) ** 2

    def expected(self, variance: np.ndarray) -> np.ndarray:
        """Return the usual energy of residuals with this (windows, channels) variance.

        ``usual`` corrects for the floor, which matters less as lost channels raise the variance.
        """
        return variance * self.usual ** (1 / variance / diagonals(self.precision))

    @property
    def own(self) -> np.ndarray:
        """The share of each channel's variance that the others leave, in the median window."""
        return self.usual / diagonals(self.precision)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """How far each channel speaks for another's state: squared partial correlations."""
        information = diagonals(self.precision)
        weights = self.precision**2 / np.outer(information, information)
        diagonals(weights)[:] = 0
        return weights + (weights.mean(1, keepdims=True) + 1e-6) / 2
