"""The whole model of the channels that have data of their own:

    y[t] = P (A s[t] + l[t] + o[t])

``s`` are autoregressive sources, ``l`` is a level with sparse jumps, and ``P`` is the reference.
``o`` is each electrode's own fault: zero nearly everywhere, and of any size elsewhere. This is an
autoregression with additive outliers and level shifts (Fox 1972; Tsay 1988).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..windows import cosine_count, window_length
from .reference import Reference
from .sources import Sources
from .spatial import Spatial


@dataclass(frozen=True, eq=False)
class Level:
    """The level ``l`` that was learned. `robust.level` follows it through a block.

    Attributes
    ----------
    mean : ndarray, shape (channels, 1) or (channels, epoch)
        Each channel's mean, with the response that epochs share.
    spread : ndarray, shape (channels,)
        Each channel's RMS about a straight line. A stretch whose mean is further than this from
        ``mean`` takes its own.
    swing : ndarray, shape (channels,)
        The standard deviation of the change in a channel's level over 1.5 s.
    per_stretch : bool
        Whether stretches may take their own mean: those of continuous data, and unfiltered
        epochs. The means of filtered epochs are signal, and are predicted like any other.
    """

    mean: np.ndarray
    spread: np.ndarray
    swing: np.ndarray
    per_stretch: bool

    def mean_at(self, times: np.ndarray) -> np.ndarray:
        """Return ``mean`` for samples on the track's time axis; it broadcasts against them."""
        width = self.mean.shape[1]
        return self.mean if width == 1 else self.mean.take(times % width, axis=1)


@dataclass(frozen=True, eq=False)
class OutlierStatistics:
    """What the outlier tests measured of each channel in the sample, in windows up to 40 Hz.

    Attributes
    ----------
    scale : ndarray
        The RMS in the median window, in the data's unit. The powers are in units of its square.
    calibration : ndarray
        The mean energy of an inlier's residual, over the variance that the model gives it.
    mean_power, peak_power : ndarray
        The mean and the largest power of the inliers.
    outlier_power : ndarray
        The power of ``o``: the outliers' residual energy, averaged over all windows.
    filters : ndarray, shape (channels, taps)
        Each turns its channel into innovations of variance one, for the test of a gap's edges.
    """

    scale: np.ndarray
    calibration: np.ndarray
    mean_power: np.ndarray
    peak_power: np.ndarray
    outlier_power: np.ndarray
    filters: np.ndarray


@dataclass(frozen=True, eq=False)
class SignalModel:
    """The terms of the model. What the outlier tests need is derived from them."""

    sources: Sources
    reference: Reference
    level: Level
    statistics: OutlierStatistics

    @cached_property
    def spatial(self) -> Spatial:
        """The marginal distribution of the channels in one window."""
        statistics, covariance = self.statistics, window_covariance(self.sources)
        return Spatial.of(covariance, statistics.scale, self.reference, statistics.calibration)

    @cached_property
    def rms(self) -> np.ndarray:
        """Each channel's RMS from 1 to 40 Hz, with the large windows that the fit weighs down."""
        excess = self.statistics.mean_power / self.spatial.covariance.diagonal()
        return np.sqrt(self.sources.channel_variance * excess.clip(1))


def window_covariance(sources: Sources) -> np.ndarray:
    """Return ``A diag(v) A'``, with ``v`` each component's power in a window's cosines to 40 Hz."""
    length = window_length(sources.sfreq)
    cosines = sources.cosine_variances(length)[:, 1 : cosine_count(length, sources.sfreq)]
    return sources.loadings * (cosines.sum(1) / length) @ sources.loadings.T
