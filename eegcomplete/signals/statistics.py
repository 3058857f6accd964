"""Covariances between channels, band by band, from (channels, windows, times) arrays."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.fft import rfft, rfftfreq

from .threads import each

BANDS = np.array([0, 1, 4, 8, 13, 20, 40.0])  # lower edges in Hz
SCORED = slice(1, -1)  # the bands in which errors are stated
_NARROW = np.union1d(BANDS, [2, 3, 6, 10, 16, 25, 32, 48, 55, *(65 * 1.4 ** np.arange(16))])
_CHUNK = 1 << 18


def window_weights(windows: np.ndarray) -> np.ndarray:
    """Return Student-t weights, which bound what one transient can add to a covariance."""
    n_channels, count, length = windows.shape
    power, step = np.empty((n_channels, 2, count)), max(_CHUNK // 2 // (count * length), 1)
    for first in range(0, n_channels, step):
        rows = windows[first : first + step]
        means = rows @ np.full((length, 1), 1 / length)
        for kind, part in enumerate((rows - means, np.diff(rows))):
            power[first : first + step, kind] = np.einsum("cwt,cwt->cw", part, part)
    typical = np.maximum(np.median(power, axis=2), 1e-12 * power.mean(2))[..., None]
    load = np.divide(power, typical, out=np.ones_like(power), where=typical > 0).mean((0, 1))
    return 5 / (4 + load / (np.median(load) or 1))


def narrow_covariances(
    windows: np.ndarray, weights: np.ndarray, sfreq: float, lower: np.ndarray = _NARROW
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each narrow band's covariance, its number of frequencies, and the band it is in.

    ``lower`` has the narrow bands' lower edges in Hz.
    """
    n_channels, n_windows, length = windows.shape
    taper = np.hanning(length + 2)[1:-1]
    taper *= np.sqrt(2 / length / (taper @ taper) / weights.sum())
    edges = rfftfreq(length, 1 / sfreq).searchsorted(np.append(lower, np.inf))
    used = np.flatnonzero(np.diff(edges))

    gains = np.sqrt(weights[:, None]) * taper
    spectra = np.empty((n_channels, length // 2 + 1, n_windows), np.complex64)

    def transform(rows: slice) -> None:
        centred = detrended(windows[rows])  # drift would leak through the taper
        centred *= gains
        spectra[rows] = rfft(centred).swapaxes(1, 2)

    def covariance(index: int) -> np.ndarray:
        band = spectra[:, edges[index] : edges[index + 1]].reshape(n_channels, -1)
        band = band.view(np.float32).astype(float)
        return band @ band.T

    step = max(_CHUNK // (n_windows * length), 1)
    each(transform, [slice(first, first + step) for first in range(0, n_channels, step)])
    sums = np.array(each(covariance, used.tolist()))
    return sums, np.diff(edges)[used], np.searchsorted(BANDS, lower[used], "right") - 1


def widen(narrow: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Sum narrow bands into `BANDS`. One too narrow for the windows takes after the whole."""
    return np.tensordot((band == np.arange(len(BANDS))[:, None]) + 1e-10, narrow, 1)


def band_covariances(windows: np.ndarray, sfreq: float, *, trends: bool = False) -> np.ndarray:
    """Return the robust covariance in each of `BANDS`; with ``trends``, the first has those too."""
    weights = window_weights(windows)
    narrow, _, band = narrow_covariances(windows, weights, sfreq, BANDS)
    covariance = widen(narrow, band)
    if trends:
        covariance[0] += trend_covariance(windows, weights)
    return covariance


def median_spectrum(windows: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies, and the median channel's periodogram over the first windows."""
    n_channels, _, length = windows.shape
    some = detrended(windows[:, : _CHUNK // (n_channels * length) + 1])
    power = np.median(np.mean(np.abs(rfft(some * np.hanning(length + 2)[1:-1])) ** 2, 1), axis=0)
    # Detrending has emptied the first frequency.
    return rfftfreq(length, 1 / sfreq)[1:], power[1:] + 1e-12 * (power.max() or 1)


def scored_band(sfreq: float) -> tuple[float, float]:
    """Return the band in which errors are stated, as far as this rate has it."""
    high = min(BANDS[SCORED.stop], sfreq / 2)
    return min(BANDS[SCORED.start], high / 4), high


def scored_energy(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Return each row's sum of squares within the scored band."""
    frequencies, (low, high) = rfftfreq(data.shape[1], 1 / sfreq), scored_band(sfreq)
    passed = rfft(data, norm="ortho")[:, (frequencies >= low) & (frequencies <= high)]
    return 2 * (np.abs(passed) ** 2).sum(1)


def detrended(windows: np.ndarray) -> np.ndarray:
    """Return the windows less their straight lines."""
    lines = _straight_lines(windows.shape[-1])
    trend = (windows @ lines).reshape(-1, lines.shape[1]) @ lines.T
    return np.subtract(windows, trend.reshape(windows.shape), out=trend.reshape(windows.shape))


def trend_covariance(windows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the covariance of the windows' straight lines, which the bands leave out."""
    length = windows.shape[-1]
    parts = windows @ _straight_lines(length) * np.sqrt(weights / weights.sum() / length)[:, None]
    return np.tensordot(parts, parts, ([1, 2], [1, 2]))


def window_power(windows: np.ndarray) -> np.ndarray:
    """Return the mean square along the last axis, about a straight line."""
    length = windows.shape[-1]
    parts = windows, windows @ _straight_lines(length)
    total, trend = (np.einsum("...t,...t->...", part, part) for part in parts)
    return (total - trend).clip(0) / length


@lru_cache(maxsize=8)
def _straight_lines(length: int) -> np.ndarray:
    """Return an orthonormal basis of the straight lines, as (length, 2)."""
    return np.linalg.qr(np.vander(np.arange(length) - (length - 1) / 2, 2))[0]


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """Return a writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def masked_median(values: np.ndarray, used: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """Return the lower median, or a ``quantile``, of each row's ``used`` values; 0 if none is."""
    ordered, count = np.sort(np.where(used, values, np.inf), axis=1), used.sum(1)
    middle = ordered[np.arange(len(values)), ((count - 1).clip(0) * quantile).astype(int)]
    return np.where(count > 0, middle, 0)


def calm_median(energy: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return each row's median among the values up to four times its 20% quantile.

    That is a channel's sound state even if it is faulty for most of the time.
    """
    quiet = masked_median(energy, used, 0.2)
    return masked_median(energy, used & (energy <= 4 * quiet[:, None]))


def orthonormal(rows: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, as columns, of rows that may repeat each other."""
    axes, sizes, _ = np.linalg.svd(rows.T / np.linalg.norm(rows, axis=1), full_matrices=False)
    return axes[:, sizes > 1e-2]


def without_common(covariance: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Return the (..., channels, channels) covariance of ``x - common @ x``."""
    half = covariance - (covariance @ common)[..., None]
    return half - (common @ half)[..., None, :]
