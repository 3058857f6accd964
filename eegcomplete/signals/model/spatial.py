"""The channels of one window as a Gaussian, by which each is predicted from the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..statistics import diagonals, orthonormal
from .reference import Reference

_FLOOR = 0.01  # the least variance of any sum of channels, as a share of a channel's
_NEARLY_AVERAGED = 0.3  # the `Reference.sum_size` of averaged data to which faults were added


@dataclass(frozen=True, eq=False)
class Spatial:
    """A covariance over channels, with what the outlier test derives from it.

    Attributes
    ----------
    scale : ndarray, shape (channels,)
        Each channel's RMS in the median window. All else is in these units.
    covariance : ndarray, shape (channels, channels)
    null : ndarray, shape (channels, sums)
        An orthonormal basis ``N`` of the null space.
    reference : Reference or None
    calibration : ndarray, shape (channels,)
        The mean energy of an inlier's residual, over the variance that `precision` gives it.
    """

    scale: np.ndarray
    covariance: np.ndarray
    null: np.ndarray
    reference: Reference | None
    calibration: np.ndarray

    @classmethod
    def of(
        cls,
        covariance: np.ndarray,
        scale: np.ndarray,
        reference: Reference | None,
        calibration: np.ndarray | None = None,
    ) -> Spatial:
        """Take a covariance in the data's unit."""
        null = np.empty((len(scale), 0))
        if reference is not None:
            null = orthonormal(reference.null_within(_NEARLY_AVERAGED) * scale)
        calibration = np.ones(len(scale)) if calibration is None else calibration
        return cls(scale, covariance / np.outer(scale, scale), null, reference, calibration)

    @cached_property
    def exact(self) -> np.ndarray:
        """A precision that holds the null space, and sums that are nearly zero, to be exact."""
        identity = np.eye(len(self.scale))
        if self.reference is None:
            return identity
        steps = self.reference.covariance / np.outer(self.scale, self.scale)
        return np.linalg.inv(steps / (np.median(steps.diagonal()) or 1) + 1e-7 * identity)

    @cached_property
    def precision(self) -> np.ndarray:
        """``inv(C + (rank / channels)**2 N N' + 0.01 I)``, in which no sum of channels is exact.

        A fault from before a reference or ICA satisfies ``N'y = 0``, so the null space must not
        clear a channel. Its variance is large where ``P e_i`` is nearly ``e_i``, and small where
        the null space is most of what relates the channels.
        """
        n_channels, nullity = self.null.shape
        freed = (1 - nullity / n_channels) ** 2 * self.null @ self.null.T
        return np.linalg.inv(self.covariance + freed + _FLOOR * np.eye(n_channels))

    @cached_property
    def median_variance(self) -> np.ndarray:
        """The median channel's variance in each channel's unit; its own, if that is smaller."""
        return np.minimum(np.median(self.scale) / self.scale, 1) ** 2

    @property
    def residual_variance(self) -> np.ndarray:
        """Each channel's variance given all others, ``calibration / P_ii``."""
        return self.calibration / diagonals(self.precision)

    def calibrated(self, variance: np.ndarray) -> np.ndarray:
        """Return the energy to expect of residuals with this (windows, channels) variance.

        The calibration corrects for the floor, which matters less as lost channels raise the
        variance.
        """
        return variance * self.calibration ** (1 / variance / diagonals(self.precision))

    @cached_property
    def neighbours(self) -> np.ndarray:
        """How far each channel speaks for another's state: squared partial correlations."""
        information = diagonals(self.precision)
        weights = self.precision**2 / np.outer(information, information)
        diagonals(weights)[:] = 0
        return weights + (weights.mean(1, keepdims=True) + 1e-6) / 2
