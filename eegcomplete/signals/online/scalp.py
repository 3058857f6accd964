"""Whether a few channels lie on a head.

Open inputs each have noise of their own, and pick up one shared signal with a gain of their own.
So their spectra are smooth, their coherency is real, and one common factor explains all their
correlations. EEG breaks at least one of the three most of the time.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

_SEGMENT = 0.5  # seconds, so that the frequencies lie 2 Hz apart
_BINS = np.arange(2, 16)  # 4 to 30 Hz
_ALPHA = (2, 3, 4)  # the places of 8, 10 and 12 Hz among them
# Each limit is passed by about one in a hundred stretches of 4 s of simulated open inputs.
_PEAK = 2.0  # the power at one frequency, over what its flanks imply
_LAGGED = 0.55  # the imaginary coherency in a band of 6 Hz
_SECOND_PATTERN = {3: 0.1, 4: 0.19, 5: 0.23}  # by channels: the correlation that the factor leaves
_MOST_COMMON = 0.97  # the share of a channel's variance that the factor may explain
_ROUNDS = 50  # of the factor's fit


def shows_head(data: np.ndarray, sfreq: float) -> bool:
    """Tell whether about 4 s of three to five channels hold anything that open inputs do not."""
    spectra = _cross_spectra(data, sfreq)
    power = np.einsum("fcc->fc", spectra).real
    coherency = spectra / np.sqrt(power[:, :, None] * power[:, None])
    correlation = coherency.real.mean(0)
    lagged = sliding_window_view(coherency.imag, 3, axis=0).mean(-1)
    lagged /= np.sqrt((1 - correlation**2).clip(1 - _MOST_COMMON))
    return bool(
        _alpha_peak(power) > _PEAK
        or np.abs(lagged).max() > _LAGGED
        or np.abs(_beyond_factor(correlation)).max() > _SECOND_PATTERN[len(data)]
    )


def _cross_spectra(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Return Welch's (bins, channels, channels) cross-spectra of the steps between samples.

    Each segment is scaled to the same power, so that one knock does not decide.
    """
    length = round(_SEGMENT * sfreq)
    segments = sliding_window_view(np.diff(data), length, axis=1)[:, :: length // 2]
    segments = segments - segments.mean(-1, keepdims=True)
    waves = rfft(segments * np.hanning(length))[..., _BINS]
    waves /= np.sqrt(np.mean(np.abs(waves) ** 2, axis=(0, 2), keepdims=True)).clip(1e-300)
    return np.einsum("asf,bsf->fab", waves, waves.conj()) + 1e-12 * np.eye(len(data))


def _alpha_peak(power: np.ndarray) -> float:
    """Return the highest ratio of the (bins, channels) power to a power law through its flanks."""
    level, place = np.log(power).mean(1), np.log(_BINS)
    flanks = {peak: [peak - 2, peak + 3] for peak in _ALPHA}
    heights = [level[i] - np.interp(place[i], place[at], level[at]) for i, at in flanks.items()]
    return float(np.exp(max(heights)))


def _beyond_factor(correlation: np.ndarray) -> np.ndarray:
    """Return the partial correlations given one factor, which is fitted by principal axes."""
    between, common = correlation - np.eye(len(correlation)), np.ones(len(correlation))
    for _ in range(_ROUNDS):
        sizes, axes = np.linalg.eigh(between + np.diag(common))
        loadings = axes[:, -1] * np.sqrt(sizes[-1])
        common = (loadings**2).clip(0, _MOST_COMMON)
    rest = (between - np.outer(loadings, loadings)) / np.sqrt(np.outer(1 - common, 1 - common))
    return rest - np.diag(rest.diagonal())
