"""The sources: a Tucker model with a channel factor, and a spectrum for each component."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import qr

from ..statistics import scored_band
from .autoregression import autocorrelation, shorten, sum_diagonals, toeplitz, whitening_filters

_SINGLE = 3e7  # the largest rough condition number that is left to single precision
_ROUGH = 0.1  # the share of innovation variance that a preconditioner's filters may add
_FREE = 30  # the size of a sum that the reference leaves free, over that of the largest component
_LAGS = 1024  # of an autocovariance at the least, so that its spectrum resolves drift and mains
WHITE = 1e-8  # of a channel's variance: noise in the bands that a low-pass or resampling emptied
_BANDS, _POINTS = 8, 6  # the scored range in log-spaced bands, and frequencies in each


@dataclass(frozen=True, eq=False)
class Sources:
    """Channels as a mixture ``x = A s`` of independent autoregressive components.

    The negative log-likelihood, here called the penalty, is ``sum((a_k * s_k)**2) / 2`` with
    ``s = unmixing @ x`` and ``a_k = filters[k]``.

    Attributes
    ----------
    sfreq : float
    unmixing : ndarray, shape (components, channels)
        The inverse of the channel factor ``A``.
    filters : ndarray, shape (components, order + 1)
        Each turns its component into white noise of variance one.
    covariance : ndarray, shape (bands, channels, channels)
        The covariance in each of the bands that begin at `statistics.BANDS`, as measured.
    drift_variance : ndarray, shape (channels,)
        The variance of each channel's level over minutes, as far as the others do not share it.
    variance_inflation : float
        By what factor error energy on new samples is expected to exceed the model's own figure.
    projector : ndarray, shape (channels, channels)
        ``P``. What it removes has components of its own, so large that they say nothing.
    """

    sfreq: float
    unmixing: np.ndarray
    filters: np.ndarray
    covariance: np.ndarray
    drift_variance: np.ndarray
    variance_inflation: float
    projector: np.ndarray

    @property
    def time_rank(self) -> int:
        """How many cosines of a second are above the floor."""
        length = max(round(self.sfreq), 2)
        power = self.spectrum(np.arange(length) * self.sfreq / length / 2)
        above = power > 1e-5 * np.quantile(power, 0.95)
        return int(above.sum())

    @property
    def order(self) -> int:
        """How many samples the penalty reaches to either side."""
        return self.filters.shape[1] - 1

    @property
    def entropy_rate(self) -> float:
        """The entropy of one sample of one channel, up to a constant."""
        volume = np.linalg.slogdet(self.unmixing)[1] + np.log(self.filters[:, 0]).sum()
        return float(-volume / len(self.filters))

    @cached_property
    def mixing(self) -> np.ndarray:
        """The channel factor, (channels, components)."""
        return np.linalg.inv(self.unmixing)

    @cached_property
    def loadings(self) -> np.ndarray:
        """`mixing` in the data's reference, in which those large components hold nothing."""
        return self.projector @ self.mixing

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

    @cached_property
    def band_power(self) -> np.ndarray:
        """Each component's variance in bands that tile 1 to 40 Hz, as (components, bands)."""
        edges = np.geomspace(*scored_band(self.sfreq), _BANDS * _POINTS + 1)
        power = self.variances(np.sqrt(edges[1:] * edges[:-1])) * np.diff(edges) * 2 / self.sfreq
        return power.reshape(len(power), _BANDS, _POINTS).sum(2)

    @cached_property
    def band_precision(self) -> np.ndarray:
        """The channels' precision in the same bands, as (bands, channels, channels)."""
        return (self.unmixing.T / self.band_power.T[:, None]) @ self.unmixing

    @cached_property
    def channel_variance(self) -> np.ndarray:
        """Each channel's variance from 1 to 40 Hz."""
        return self.loadings**2 @ self.band_power.sum(1)

    def precision(self, length: int) -> np.ndarray:
        """Return the inverse spectra of the components at the frequencies of a real FFT."""
        response = rfft(self.filters, length)
        return response.real**2 + response.imag**2

    def variances(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the core's variances at frequencies in Hz, as (components, frequencies)."""
        phase = np.outer(np.arange(self.order + 1), 2 * np.pi * frequencies / self.sfreq)
        return 1 / ((self.filters @ np.cos(phase)) ** 2 + (self.filters @ np.sin(phase)) ** 2)

    def cosine_variances(self, length: int) -> np.ndarray:
        """Return the variances of each component's orthonormal cosines, as (components, length).

        With the autocovariance ``r``, the cosine at ``w = pi k / N`` has the variance
        ``sum(r(t) ((N - |t|) cos(w t) - sin(w |t|) / sin(w))) / N``. Unlike the spectrum itself,
        this holds what the stretch's ends leak into empty bands.
        """
        (autocovariance, least), lags = _autocovariance(self, max(length, _LAGS)), np.arange(length)
        both_ways = autocovariance[:, :length] * np.where(lags, 2, 1)
        cosines, sines = rfft([both_ways * (length - lags), both_ways], 2 * length)[..., :length]
        variance = cosines.real
        variance[:, 1:] += sines.imag[:, 1:] / np.sin(np.pi * lags[1:] / length)
        return np.maximum(variance / length, least)

    def spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the spectrum of the median channel."""
        return np.median(self.loadings**2 @ self.variances(frequencies), axis=0)

    @cached_property
    def well_conditioned(self) -> bool:
        """Whether single precision resolves the penalty, and is then twice as fast."""
        own = self.unmixing.T**2 @ self.precision(4 * self.order)
        least, most = np.abs(np.linalg.eigvalsh(self.band_precision[-1])[[0, -1]])
        condition = most / max(least, 1e-30 * most)
        spread = np.max(own.max(1) / own.min(1)) * condition**0.5
        return bool(spread < _SINGLE and own.max() < 1e30 and own.min() > 1e-30)

    @cached_property
    def rough(self) -> Sources:
        """The same sources with the fewest taps that nearly whiten them, for a preconditioner."""
        best = self
        while best.order > 4:
            shorter = best.within(best.order * 2 // 3)
            if 2 * np.log(self.filters[:, 0] / shorter.filters[:, 0]).mean() > _ROUGH:
                break
            best = shorter
        return best

    def within(self, length: int) -> Sources:
        """Return the same sources for stretches that may be as short as ``length``."""
        if length >= self.order:
            return self
        return replace(self, filters=shorten(self.filters, length)[0])

    def referenced(self, projector: np.ndarray) -> Sources:
        """Return the sources of ``x``, given these of ``P x``: what ``P`` removes is left free."""
        removed = np.eye(len(projector)) - projector
        if not (count := round(removed.trace())):
            return self
        patterns = np.linalg.svd(removed)[0][:, :count]
        sums = patterns.T @ removed
        # The sums take the places of the components that are most like them.
        likeness = sums @ self.mixing * np.linalg.norm(self.unmixing @ patterns, axis=1)
        places = qr(likeness, mode="r", pivoting=True)[1][:count]
        sizes = np.linalg.norm(self.loadings, axis=0)
        largest = np.argmax(sizes / self.filters[:, 0])
        unmixing, filters = self.unmixing @ projector, self.filters.copy()
        unmixing[places], filters[places] = sums / (_FREE * sizes[largest]), filters[largest]
        return replace(self, unmixing=unmixing, filters=filters, projector=projector)

    def with_noise(self, share: float) -> Sources:
        """Return the sources with sensor noise of twice a ``share`` of each channel's variance.

        Half of it has the mean channel's spectrum, and half is white.
        """
        lags = _autocovariance(self, _LAGS)[0][:, : self.order + 1].copy()
        noise = (self.loadings**2 / self.channel_variance[:, None]).mean(0) @ lags
        noise[0] += 1
        lags += share * np.outer(self.unmixing**2 @ self.channel_variance, noise)
        return replace(self, filters=whitening_filters(toeplitz(lags)))

    def simulate(self, n_times: int, rng: np.random.Generator) -> np.ndarray:
        """Draw (channels, n_times) samples."""
        length = 2 * next_fast_len(max(n_times // 2 + 1, self.order), real=True)
        gain = np.sqrt(length / 2 / self.precision(length))
        gain[:, 0] = gain[:, 1]  # drift has no finite power at zero frequency
        noise = rng.standard_normal((*gain.shape, 2), np.float32).view(np.complex64)[..., 0]
        return self.loadings @ irfft(noise * gain)[:, :n_times]


@lru_cache(maxsize=2)
def _autocovariance(sources: Sources, n_lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (components, n_lags) autocovariances, and the least power in each spectrum."""
    spectra = 1 / sources.precision(2 * next_fast_len(4 * n_lags, real=True))
    spectra[:, 0] = spectra[:, 1]  # drift has no finite power at zero frequency
    return irfft(spectra)[:, :n_lags].copy(), spectra.min(1, keepdims=True)
