"""The second moments of the channels that have data: all that a fixed sum needs of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..learn.sample import Sample
from ..learn.start import start
from ..model.reference import Reference
from ..model.signal import SignalModel
from ..statistics import SCORED, band_covariances, diagonals, median_spectrum
from ..track import Track

Spectrum = Callable[[np.ndarray], Any]  # power, at any scale, by frequency in Hz


@dataclass(frozen=True, eq=False)
class Moments:
    """Taken from a `SignalModel`, or measured at a fraction of the cost if no gap calls for one.

    Attributes
    ----------
    sfreq : float
    covariance : ndarray, shape (bands, channels, channels)
        In each of `statistics.BANDS`, without the outliers.
    outlier_power : ndarray, shape (channels,)
        The power that those add to each channel.
    rms : ndarray, shape (channels,)
        From 1 to 40 Hz.
    rank : int
        The number of independent channels.
    spectrum : callable
        That of the median channel.
    """

    sfreq: float
    covariance: np.ndarray
    outlier_power: np.ndarray
    rms: np.ndarray
    rank: int
    spectrum: Spectrum

    @classmethod
    def of(cls, model: SignalModel) -> Moments:
        """Take them from a fitted model."""
        sources, statistics = model.sources, model.statistics
        outlier_power, rank = statistics.outlier_power * statistics.scale**2, model.reference.rank
        return cls(
            sources.sfreq, sources.covariance, outlier_power, model.rms, rank, sources.spectrum
        )

    @classmethod
    def measure(cls, sample: Sample, track: Track, *, evoked: bool) -> Moments:
        """Measure a track's sample, whose data are overwritten; ``evoked`` is as in `start`."""
        begun = start(sample, track.sfreq, evoked=evoked)
        begun.predict_long_losses()
        windows = begun.referenced(begun.sample.data)
        covariance = band_covariances(windows, track.sfreq, trends=bool(track.epoch))
        reference = begun.reference or Reference.of_bands(covariance)
        frequencies, power = median_spectrum(windows, track.sfreq)
        return cls(
            track.sfreq,
            covariance,
            outlier_power=begun.outlier_power * begun.spatial.scale**2,
            rms=np.sqrt(diagonals(covariance)[SCORED].sum(0)),
            rank=reference.rank,
            spectrum=partial(np.interp, xp=frequencies, fp=power),
        )
