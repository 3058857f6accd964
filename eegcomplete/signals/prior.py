"""The learned part of the model: a channel factor, and a spectrum for each of its components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import qr

from ..tensor.core_prior import PriorTucker
from .autoregression import autocorrelation, shorten, sum_diagonals

FLOOR = 3e-5  # the least variance of a component, as a share of a channel's
_FREE = 30  # the size of a released sum, over that of the loudest component


@dataclass(frozen=True, eq=False)
class Prior:
    """Channels as a mixture of independent autoregressive components.

    Attributes
    ----------
    sfreq : float
    unmixing : ndarray, shape (components, channels)
        The inverse of the channel factor.
    filters : ndarray, shape (components, order + 1)
        Each turns its component into white noise of variance one.
    null : ndarray, shape (sums, channels)
        The sums of channels that hold nothing, as after an average reference or ICA.
    covariance : ndarray, shape (bands, channels, channels)
        The covariance in each of the bands that begin at `spectra.BANDS`.
    wander : ndarray, shape (channels,)
        The variance of each channel's level over minutes, as far as the others do not share it.
    excess : float
        By what factor error energy on new samples is expected to exceed the model's own figure.
    """

    sfreq: float
    unmixing: np.ndarray
    filters: np.ndarray
    null: np.ndarray
    covariance: np.ndarray
    wander: np.ndarray
    excess: float

    @property
    def rank(self) -> tuple[int, int]:
        """How many components, and how many cosines of a second, are above the floor."""
        length = max(round(self.sfreq), 2)
        power = self.spectrum(np.arange(length) * self.sfreq / length / 2)
        return len(self.filters) - len(self.null), int(
            (power > 1e-6 * np.quantile(power, 0.95)).sum()
        )

    @property
    def order(self) -> int:
        """How many samples the penalty reaches to either side."""
        return self.filters.shape[1] - 1

    @property
    def surprise(self) -> float:
        """The entropy of one sample, up to a constant; it falls as the prior sharpens."""
        volume = np.linalg.slogdet(self.unmixing)[1] + np.log(self.filters[:, 0]).sum()
        return float(-volume / len(self.filters))

    @cached_property
    def mixing(self) -> np.ndarray:
        """The channel factor, (channels, components)."""
        return np.linalg.inv(self.unmixing)

    @cached_property
    def null_axes(self) -> np.ndarray:
        """An orthonormal basis of `null`, as (channels, sums)."""
        return np.linalg.qr(self.null.T)[0]

    @cached_property
    def loadings(self) -> np.ndarray:
        """`mixing` for the EEG alone, which has nothing in `null` even when that is released."""
        return self.mixing - self.null_axes @ (self.null_axes.T @ self.mixing)

    @cached_property
    def lags(self) -> np.ndarray:
        """Each component's penalty between two samples, by their distance."""
        return autocorrelation(self.filters[None], self.order)

    @cached_property
    def edge(self) -> np.ndarray:
        """What each component's penalty loses between two samples, by distance from an edge."""
        return sum_diagonals(self.filters[:, 1:, None] * self.filters[:, None, 1:])

    @cached_property
    def channel_lags(self) -> np.ndarray:
        """`lags` for a channel on its own."""
        return self.unmixing.T**2 @ self.lags

    @cached_property
    def channel_edge(self) -> np.ndarray:
        """`edge` for a channel on its own."""
        return np.tensordot(self.unmixing.T**2, self.edge, 1)

    def precision(self, length: int) -> np.ndarray:
        """Return the inverse spectra of the components at the frequencies of a real FFT."""
        return np.abs(rfft(self.filters, length)) ** 2

    def variances(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the core's variances at frequencies in Hz, as (components, frequencies)."""
        phase = np.outer(np.arange(self.order + 1), 2 * np.pi * frequencies / self.sfreq)
        return 1 / ((self.filters @ np.cos(phase)) ** 2 + (self.filters @ np.sin(phase)) ** 2)

    def spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the spectrum of the median channel."""
        return np.median(self.loadings**2 @ self.variances(frequencies), axis=0)

    def released(self) -> Prior:
        """Return the prior in which the sums that hold nothing are free, and so say nothing."""
        axes, mixing = self.null_axes, self.mixing
        # The sums take the places of the components that are most like them.
        likeness = axes.T @ mixing * np.linalg.norm(self.unmixing @ axes, axis=1)
        places = qr(likeness, mode="r", pivoting=True)[1][: axes.shape[1]]
        sizes = np.linalg.norm(mixing, axis=0)
        loudest = np.argmax(sizes / self.filters[:, 0])
        unmixing, filters = self.unmixing - self.unmixing @ axes @ axes.T, self.filters.copy()
        unmixing[places], filters[places] = axes.T / (_FREE * sizes[loudest]), filters[loudest]
        return replace(self, unmixing=unmixing, filters=filters)

    def tucker(self, length: int) -> PriorTucker:
        """Return the Tucker model of segments of this length."""
        return PriorTucker(self.unmixing, self.precision(length))

    def within(self, length: int) -> Prior:
        """Return the same prior for stretches that may be as short as ``length``."""
        if length >= self.order:
            return self
        return replace(self, filters=shorten(self.filters, length)[0])

    def simulate(self, n_times: int, rng: np.random.Generator) -> np.ndarray:
        """Draw (channels, n_times) samples from the prior."""
        length = 2 * next_fast_len(max(n_times // 2 + 1, self.order), real=True)
        gain = self._gain(length)
        noise = rng.standard_normal((*gain.shape, 2), np.float32).view(np.complex64)[..., 0]
        return self.loadings @ irfft(noise * gain)[:, :n_times]

    def _gain(self, length: int) -> np.ndarray:
        gain = np.sqrt(length / 2 / self.precision(length))
        gain[:, 0] = gain[:, 1]  # drift has no finite power at zero frequency
        return gain
