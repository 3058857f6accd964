"""The expected squared error, from 1 to 40 Hz, of the samples that the filter estimates.

It is the smaller of two bounds, each of which is close where the other is not: that of a forecast
from the channel's own past, and that of a regression on the other channels in each band. For the
first samples of a gap, the filter's own variance takes the place of the second.
"""

from __future__ import annotations

import numpy as np

from ..model.signal import SignalModel
from ..solve.variance import with_estimation_error
from ..statistics import diagonals
from ..windows import window_length
from .predictor import Predictor

_CAUSAL = 1.25  # the error variance of a fill without the future, over that of one with it
_FIRST = 4  # samples of a gap in which the filter's own variance holds


class Errors:
    """Keeps count of how long each channel has been hidden."""

    def __init__(self, model: SignalModel, predictor: Predictor) -> None:
        self._sources, n_channels = model.sources, len(model.rms)
        ahead = predictor.forecast_variance(window_length(model.sources.sfreq))
        self._zero, self._columns = np.zeros(n_channels), np.arange(n_channels)
        self._forecast = np.vstack([self._zero, ahead @ model.sources.loadings.T**2])
        self._seen_at, self._gaps = np.full(n_channels, -1), True
        self._key, self._across, self._steady = b"", self._zero, False
        self._inflation, self._root = np.ones((2, n_channels))

    def inflate(self, inflation: np.ndarray) -> None:
        """Scale later errors by how large the residuals around each channel now are."""
        # Only part of a forecast's error is its channel's own.
        self._inflation, self._root = inflation, np.sqrt(inflation)

    def hidden_for(self, time: int) -> np.ndarray:
        """Return for how many samples before ``time`` each channel has been hidden."""
        return time - 1 - self._seen_at if self._gaps else np.zeros_like(self._seen_at)

    def inherit(self, other: Errors, own: np.ndarray, theirs: np.ndarray, time: int) -> None:
        """Go on counting from an earlier model's, whose clock shows ``time``."""
        self._seen_at[own] = -1 - other.hidden_for(time)[theirs]

    def variance(self, hidden: np.ndarray, posterior: np.ndarray, time: int) -> np.ndarray:
        """Return the variances of the (times, channels) samples that begin at ``time``."""
        gaps, self._gaps = self._gaps, bool(np.count_nonzero(hidden))
        if not self._gaps:
            return self._zero
        times, longest = np.arange(time, time + len(hidden))[:, None], len(self._forecast) - 1
        if gaps and self._steady and hidden.tobytes() == self._key * len(hidden):
            # The same channels as in the last sample, all beyond the first samples of their gaps.
            self._seen_at = np.where(hidden[0], self._seen_at, time + len(hidden) - 1)
            age, across = (times - self._seen_at) * hidden, self._across
        else:
            seen_at = np.where(hidden, self._seen_at if gaps else time - 1, times)
            seen_at = np.maximum.accumulate(seen_at)
            self._seen_at, age = seen_at[-1], times - seen_at
            lasting = age > _FIRST
            across = np.where(lasting, [self._given(mask) for mask in lasting], posterior)
            self._steady = time > longest and self._key == hidden[-1].tobytes()
            if time <= longest:  # a channel that was never seen has no past to be forecast from
                age = np.where(seen_at < 0, longest, age)
        along = self._forecast[np.minimum(age, longest), self._columns]
        along *= self._root
        return np.minimum(across * self._inflation, along, out=along)

    def _given(self, hidden: np.ndarray) -> np.ndarray:
        """Return the variance of the hidden channels, given the others."""
        if (key := hidden.tobytes()) != self._key:
            sources, rows = self._sources, hidden.nonzero()[0]
            self._key, self._across = key, sources.channel_variance
            if 0 < len(rows) < len(hidden):
                among = sources.band_precision.take(rows, 1).take(rows, 2)
                variance = diagonals(np.linalg.inv(among)).sum(0)
                self._across = self._zero.copy()
                self._across[rows] = with_estimation_error(sources, variance, rows, _CAUSAL)
        return self._across
