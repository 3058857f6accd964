"""The sources as a predictor with a small state, for a Kalman filter.

An autoregression that reaches 0.3 s has hundreds of lags, too many to carry a covariance for.
Here the past of every channel passes through one bank of about ten orthonormal filters, and each
component is predicted from those (a Takenaka-Malmquist basis):

    z(t) = F z(t - 1) + g x(t)          s_k(t) = c_k . (U z(t - 1))_k + e_k(t)

The bank is the same for all channels, so a lost channel makes only its own state uncertain.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len, rfftfreq
from scipy.ndimage import median_filter

from ..model.sources import Sources
from .drift import passed

# The poles of the bank as (frequency, bandwidth) in Hz: two of drift, then delta, alpha, beta.
_POLES = ((0.0, 0.15), (0.0, 1.0), (0.0, 4.0), (10.0, 4.0), (25.0, 20.0))
_DELAYS = 2  # the last samples, which the bank holds as they are
_LINES = 2  # the most spectral lines, such as mains, that get a pair of poles each
_LINE_WIDTH = 1.0  # Hz
_LOWEST_LINE = 14.0  # Hz; a peak below it is a rhythm
_LINE_SHARE = 0.02  # of the variance of a step between samples, from which a line matters
# Sensor noise as a share of each channel's variance. It bounds the gain where a low-pass or an
# empty sum of channels would let the filter amplify a fault that is too small to be gated.
_WHITE = 1.5e-3
_OWN = 1e-3  # with the spectrum of the usual channel
_WALK = 0.02  # a random walk, for each second: drift that the calibration did not show
_SPAN, _MOST = 60.0, 1 << 15  # seconds that resolve drift and mains, and the most frequencies
_BANDS = 2400  # log-spaced; at 50 Hz they are a fifth of a line's width


@dataclass(frozen=True, eq=False)
class Predictor:
    """The model above, for ``x`` less its level.

    Attributes
    ----------
    unmixing, mixing : ndarray, shape (channels, channels)
        ``U``, and its inverse ``A``.
    transition, entry : ndarray, shape (states, states) and (states,)
        ``F`` and ``g``.
    weights : ndarray, shape (components, states)
        ``c``.
    innovation : ndarray, shape (components,)
        The variance of ``e``.
    stationary : ndarray, shape (components, states, states)
        The covariance of a component's state when nothing is known of it.
    """

    unmixing: np.ndarray
    mixing: np.ndarray
    transition: np.ndarray
    entry: np.ndarray
    weights: np.ndarray
    innovation: np.ndarray
    stationary: np.ndarray

    @classmethod
    def of(cls, sources: Sources) -> Predictor:
        """Solve each component's normal equations under its spectrum, with the sensor noise."""
        frequencies, spectra = _spectra(sources)
        usual = (sources.loadings**2 / sources.channel_variance[:, None]).mean(0) @ spectra
        sfreq, widths = sources.sfreq, np.gradient(frequencies)
        sensors = sources.unmixing**2 @ sources.channel_variance
        walk = _WALK / 2 * widths / (np.pi * frequencies) ** 2
        spectra += np.outer(sensors, _WHITE * widths / widths.sum() + _OWN * usual + walk)
        spectra *= passed(frequencies)
        poles = [pole for pole in _POLES if pole[0] < 0.45 * sfreq]
        poles += [(line, _LINE_WIDTH) for line in _lines(frequencies, usual, sfreq)]
        transition, entry = _bank(poles, sfreq)
        turns = np.exp(2j * np.pi * frequencies / sfreq)[:, None, None] * np.eye(len(entry))
        past = np.linalg.solve(turns - transition, entry[None, :, None])[..., 0]
        both = np.column_stack([past, np.ones(len(past))])
        moments = np.tensordot(spectra, (both[:, :, None] * both[:, None].conj()).real, 1)
        among, cross = moments[:, :-1, :-1], moments[:, :-1, -1]
        weights = np.linalg.solve(among, cross[..., None])[..., 0]
        # Least squares may put the root of a drift or a line just outside the unit circle.
        for damping in 2.0 ** np.arange(-14, 1):
            roots = np.linalg.eigvals(transition + entry[:, None] * weights[:, None])
            if not (unstable := np.abs(roots).max(1) >= 1).any():
                break
            weights[unstable] *= 1 - damping
        taps = np.column_stack([-weights, np.ones(len(weights))])
        innovation = np.einsum("ki,kij,kj->k", taps, moments, taps)
        return cls(sources.unmixing, sources.mixing, transition, entry, weights, innovation, among)

    def forecast_variance(self, horizon: int) -> np.ndarray:
        """Return the components' error variance 1 to ``horizon`` samples ahead, a row for each."""
        response = np.ones((horizon, len(self.weights)))
        state = np.zeros(self.weights.shape)
        for step in range(1, horizon):
            state = state @ self.transition.T + np.outer(response[step - 1], self.entry)
            response[step] = np.sum(self.weights * state, axis=1)
        return np.cumsum(response**2, axis=0) * self.innovation


def _spectra(sources: Sources) -> tuple[np.ndarray, np.ndarray]:
    """Return narrow bands, and each component's variance in them."""
    length = 2 * next_fast_len(min(round(_SPAN * sources.sfreq / 2), _MOST) + sources.order)
    frequencies = rfftfreq(length, 1 / sources.sfreq)[1:]
    spectra = 2 / length / sources.precision(length)[:, 1:]
    first = np.unique(np.geomspace(1, len(frequencies), _BANDS).astype(int)) - 1
    centres = np.add.reduceat(frequencies, first) / np.diff(first, append=len(frequencies))
    return centres, np.add.reduceat(spectra, first, axis=1)


def _lines(frequencies: np.ndarray, spectrum: np.ndarray, sfreq: float) -> list[float]:
    """Return the frequencies of the narrow peaks above the alpha band, strongest first."""
    steps, found = spectrum * np.sin(np.pi * frequencies / sfreq) ** 2, []
    excess = (steps - 3 * median_filter(steps, _BANDS // 40)).clip(0) * (frequencies > _LOWEST_LINE)
    for _ in range(_LINES):
        near = np.abs(frequencies - frequencies[excess.argmax()]) < 2 * _LINE_WIDTH
        if excess[near].sum() > _LINE_SHARE * steps[excess == 0].sum():
            found.append(float(frequencies[excess.argmax()]))
        excess[near] = 0
    return found


def _bank(poles: list[tuple[float, float]], sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ``F`` and ``g`` of a chain of all-pass lattices, whose states are orthonormal."""
    sections = [[0.0]] * _DELAYS
    for frequency, width in poles:
        radius = np.exp(-2 * np.pi * width / sfreq)
        turn = 2 * radius * np.cos(2 * np.pi * frequency / sfreq) / (1 + radius**2)
        sections.append([radius**2, -turn] if frequency else [-radius])
    size = sum(map(len, sections))
    # Each row is a signal, as weights on the states and the input.
    rows, signal, first = np.eye(size + 1), np.eye(size + 1)[-1], 0
    for reflections in sections:
        backward = []
        for state, k in enumerate(reflections, first):
            rest = np.sqrt(1 - k**2)
            backward.append(k * signal + rest * rows[state])
            signal = rest * signal - k * rows[state]
        rows[first : first + len(reflections)] = [*backward[1:], signal]
        signal, first = backward[0], first + len(reflections)
    return rows[:-1, :-1], rows[:-1, -1]
