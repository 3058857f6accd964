"""Autoregressions, one for each row: the spectra of the components as short filters."""

from __future__ import annotations

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft


def toeplitz(lags: np.ndarray) -> np.ndarray:
    """Return the symmetric Toeplitz matrix of each row."""
    index = np.arange(lags.shape[-1])
    return lags[..., np.abs(index[:, None] - index)]


def sum_diagonals(matrices: np.ndarray) -> np.ndarray:
    """Add to each entry, in place, all that follow it on its diagonal."""
    for row in range(matrices.shape[1] - 2, -1, -1):
        matrices[:, row, :-1] += matrices[:, row + 1, 1:]
    return matrices


def autocorrelation(windows: np.ndarray, order: int) -> np.ndarray:
    """Return lags 0 to ``order`` of (windows, rows, times), summed over windows."""
    size = next_fast_len(windows.shape[-1] + order, real=True)
    parts = rfft(windows, size).view(float)
    power = np.einsum("wkf,wkf->kf", parts, parts)
    return irfft(power[:, ::2] + power[:, 1::2], size)[:, : order + 1]


def lag_covariance(windows: np.ndarray, order: int) -> np.ndarray:
    """Return each row's covariance of ``order + 1`` successive samples, forward and backward.

    Only stretches inside a window count. Unlike a tapered or padded estimate this leaks nothing,
    which matters where drift, mains or a low-pass spread a spectrum over many decades.
    """
    ends = np.concatenate([windows[..., :order][..., ::-1], windows[..., -order:]]).swapaxes(0, 1)
    overhang = np.zeros((windows.shape[1], order + 1, order + 1))
    overhang[:, :-1, :-1] = ends.swapaxes(1, 2) @ ends
    sum_diagonals(overhang)
    total = toeplitz(autocorrelation(windows, order)) - (overhang + overhang[:, ::-1, ::-1]) / 2
    return total / (len(windows) * (windows.shape[-1] - order))


def whitening_filters(covariance: np.ndarray, ridge: float = 1e-13) -> np.ndarray:
    """Return the stable least-squares filters that turn each row into noise of variance one."""
    size = covariance.shape[1]
    ridged = covariance + ridge * covariance[:, :1, :1] * np.eye(size)
    filters = np.linalg.solve(ridged, np.eye(size, 1)[None])[..., 0]
    filters /= np.sqrt(filters[:, :1])
    # Drift and mains put roots on the unit circle, and least squares may put them just outside.
    for damping in 1e-5 * 4.0 ** np.arange(5):
        unstable = ~shorten(filters, 0)[1]
        if not unstable.any():
            return filters
        filters[unstable] *= (1 - damping) ** np.arange(size)
    # Kinks at the windows' ends put roots far outside, in bands that a low-pass has emptied.
    # Damping those would change the whole spectrum; a floor of white noise changes only them.
    if ridge < 1 and (unstable := ~shorten(filters, 0)[1]).any():
        filters[unstable] = whitening_filters(covariance[unstable], max(30 * ridge, 1e-7))
    return filters


def shorten(filters: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the same processes' filters of a lower order, and which are stable on the way."""
    stable = np.ones(len(filters), bool)
    while filters.shape[1] > order + 1:
        reflection = filters[:, -1:] / filters[:, :1]
        stable &= np.abs(reflection[:, 0]) < 1
        reflection[~stable] = 0
        filters = (filters[:, :-1] - reflection * filters[:, :0:-1]) / np.sqrt(1 - reflection**2)
    return filters, stable
