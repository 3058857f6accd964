"""The prior that best explains complete windows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .autoregression import lag_covariance, shorten, whitening_filters
from .factor import diagonalise
from .geometry import extend
from .prior import FLOOR, Prior
from .spectra import SCORED, diagonals, narrow_covariances, trend_covariance, widen, window_weights
from .threads import each
from .track import Track

_WORTH = 0.004  # the share of innovation variance that further taps must remove
_INDEPENDENT = 40  # values that a second of EEG holds, roughly
_CHUNK = 1 << 18


@dataclass(frozen=True, eq=False)
class Conditions:
    """What stays the same through all rounds of learning.

    Attributes
    ----------
    floor : float
        The least variance of a component, as a share of a channel's.
    plenty : float
        The independent values that were measured on each channel, over the number of channels.
    epochs : bool
        Whether the windows are epochs, whose levels and slopes are part of the signal.
    """

    sfreq: float
    positions: np.ndarray
    floor: float
    plenty: float
    epochs: bool

    @classmethod
    def of(cls, missing: np.ndarray, track: Track) -> Conditions:
        """Judge a sample by its (channels, windows, times) mask."""
        # Scattered losses tie all channels into one system, which a low floor makes slow to solve.
        openings = np.count_nonzero(missing[..., 1:] > missing[..., :-1]) / missing.size
        floor = FLOOR * 10 ** (10 * openings)
        plenty = missing[0].size * min(1, _INDEPENDENT / track.sfreq) / len(missing)
        return cls(track.sfreq, track.positions, floor, plenty, track.epoch is not None)

    @property
    def leaning(self) -> float:
        """The share of the covariances that comes from structure, for want of data."""
        return max(1 / (1 + (self.plenty / 10) ** 2) - 0.05, 0)


def estimate(windows: np.ndarray, conditions: Conditions, start: Prior | None = None) -> Prior:
    """Learn from (channels, windows, times); ``start`` saves iterations."""
    sfreq, floor, leaning = conditions.sfreq, conditions.floor, conditions.leaning
    n_channels, n_windows, length = windows.shape
    weights = window_weights(windows)
    narrow, widths, band = narrow_covariances(windows, weights, sfreq)
    scale = _scales(diagonals(narrow))
    covariance = widen(narrow, band)
    if conditions.epochs:
        covariance[0] += trend_covariance(windows, weights)
    narrow /= np.outer(scale, scale)
    power = np.maximum(diagonals(narrow).mean(1), 1e-30)[:, None, None]
    shape = (
        _structure(narrow / power, scale, conditions.positions) if leaning else np.eye(n_channels)
    )
    blended = (1 - leaning) * narrow + power * leaning * shape
    diagonals(blended)[:] += floor * np.maximum(diagonals(blended), 0.01 * power[:, 0])
    first = None if start is None else start.unmixing * scale
    unmixing = diagonalise(blended, widths**0.3, first, 20 if start is None else 8)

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
        wander=_wander(windows, blended[0], scale),
        excess=1 + (1 - leaning) ** 2 / (1 + conditions.plenty / 10),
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


def _wander(windows: np.ndarray, slowest: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the variance of the windows' means, less what the slowest band's ties explain."""
    precision = np.linalg.inv(slowest)
    own = precision @ (windows.mean(2) / scale[:, None]) / diagonals(precision)[:, None]
    return own.var(1) * scale**2


def _scales(power: np.ndarray) -> np.ndarray:
    """Return each channel's size over all bands, which drift or mains in one hardly moves."""
    typical = np.median(power[power > 0]) if power.any() else 1.0
    # A channel that is still in the sample may move elsewhere, and must not be magnified.
    power = np.where(power.max(0) > 1e-12 * typical, power.clip(1e-14 * typical), typical)
    return np.exp(np.log(power).mean(0) / 2)


def _structure(narrow: np.ndarray, scale: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the covariance that the head model finds in the data, or else one for all bands."""
    if np.isfinite(positions).all(1).mean() < 0.9:
        return 0.85 * narrow.mean(0) + 0.15 * np.eye(len(scale))
    outer = np.outer(scale, scale)
    return extend(narrow.mean(0)[None] * outer, positions, any_reference=False)[0] / outer


def _lag_covariances(
    windows: np.ndarray, unmixing: np.ndarray, gains: np.ndarray, order: int
) -> np.ndarray:
    flat = windows.reshape(len(windows), -1)

    def some(rows: np.ndarray) -> np.ndarray:
        components = (rows @ flat).reshape(len(rows), *windows.shape[1:])
        components *= gains[:, None]
        return lag_covariance(components.swapaxes(0, 1), order)

    parts = min(-(-windows.size // _CHUNK), len(unmixing), 8)
    return np.concatenate(each(some, np.array_split(unmixing, parts)))
