"""The prior that best explains complete windows."""

from __future__ import annotations

import numpy as np

from .autoregression import lag_covariance, shorten, whitening_filters
from .factor import diagonalise
from .geometry import extend
from .prior import FLOOR, Prior
from .spectra import SCORED, diagonals, narrow_covariances, widen, window_weights
from .threads import each

_WORTH = 0.004  # the share of innovation variance that further taps must remove
_CHUNK = 1 << 18


def estimate(
    windows: np.ndarray, sfreq: float, positions: np.ndarray, floor: float, start: Prior | None
) -> Prior:
    """Learn from (channels, windows, times); ``start`` saves iterations."""
    n_channels, n_windows, length = windows.shape
    weights = window_weights(windows)
    narrow, widths, band = narrow_covariances(windows, weights, sfreq)
    scale = _scales(diagonals(narrow))
    covariance = widen(narrow, band)
    # EEG has about 40 independent values a second; with few for each channel, lean on geometry.
    plenty = n_windows * length * min(1, 40 / sfreq) / n_channels
    leaning = max(1 / (1 + (plenty / 3) ** 2) - 0.01, 0)
    narrow /= np.outer(scale, scale)
    power = np.maximum(diagonals(narrow).mean(1), 1e-30)[:, None, None]
    shape = _structure(narrow / power, scale, positions) if leaning else np.eye(n_channels)
    blended = (1 - leaning) * narrow + power * leaning * shape
    diagonals(blended)[:] += floor * np.maximum(diagonals(blended), 0.01 * power[:, 0])
    first = None if start is None else start.unmixing * scale
    unmixing = diagonalise(blended, np.sqrt(widths), first, 20 if start is None else 8)

    order = max(1, round(min(0.3 * sfreq, 0.05 * sfreq + 125, 256, length / 3)))
    order = min(order, max(1, n_windows * length // 12))
    lagged = _lag_covariances(windows, unmixing / scale, np.sqrt(weights / weights.mean()), order)
    channel = np.tensordot((np.linalg.inv(unmixing) ** 2).mean(0), lagged, 1)
    channel += np.eye(order + 1) * (1e-14 * channel[0, 0] or 1)
    borrowed = floor + leaning * np.einsum("ki,ij,kj->k", unmixing, shape, unmixing)
    lagged *= 1 - leaning
    lagged += borrowed[:, None, None] * channel
    own = diagonals(unmixing @ (blended / power) @ unmixing.T)
    scored = (band >= SCORED.start) & (band < band.max()) | (len(band) < 3)
    return Prior(
        sfreq=sfreq,
        unmixing=unmixing / scale,
        filters=_trimmed(whitening_filters(lagged), n_windows * (length - order)),
        null=(unmixing / scale)[own[scored | ~scored.any()].mean(0) < 10 * FLOOR],
        covariance=covariance,
        excess=1 + 1 / (1 + plenty / 10),
    )


def _trimmed(filters: np.ndarray, n_samples: int) -> np.ndarray:
    """Drop the last taps if they gain little more than chance would: each of them costs time."""
    order, best = filters.shape[1] - 1, filters
    for lower in (order * 3 // 4, order // 2):
        shorter = shorten(best, max(lower, 1))[0]
        gain = 2 * np.log(filters[:, 0] / shorter[:, 0]).mean()
        if gain > _WORTH + 2 * (order - lower) / n_samples:
            break
        best = shorter
    return best


def _scales(power: np.ndarray) -> np.ndarray:
    """Return each channel's size over all bands, which drift or mains in one hardly moves."""
    tiny = 1e-12 * np.median(power[power > 0]) if power.any() else 1.0
    return np.exp(np.log(np.maximum(power, tiny)).mean(0) / 2)


def _structure(narrow: np.ndarray, scale: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the covariance that the head model alone finds in the data."""
    outer = np.outer(scale, scale)
    return extend(narrow.mean(0)[None] * outer, positions, any_reference=False)[0] / outer


def _lag_covariances(
    windows: np.ndarray, unmixing: np.ndarray, gains: np.ndarray, order: int
) -> np.ndarray:
    def some(rows: np.ndarray) -> np.ndarray:
        components = np.tensordot(rows, windows, 1)
        components *= gains[:, None]
        return lag_covariance(components.swapaxes(0, 1), order)

    parts = min(-(-windows.size // _CHUNK), -(-len(unmixing) // 8))
    return np.concatenate(each(some, np.array_split(unmixing, parts)))
