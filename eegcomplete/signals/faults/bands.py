"""The samples as the search sees them: a few values for each band, window and channel.

A stretch's cosine transform is cut into overlapping bands, and each band is transformed back at
the lowest rate that holds it. That is a filter bank whose output has the same shape at every
sampling rate. It treats all channels alike, so what predicts a channel also predicts its bands.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import median_filter

from ..runs import Runs

WINDOW = 0.25  # seconds

# Where one band gives way to the next, in Hz, and each band's samples in a window. The bands are:
# slow, delta, theta, alpha, beta, gamma, mains and high.
_CROSSINGS = (
    (0.1, 0.3),
    (0.7, 1.5),
    (3, 5),
    (7, 9),
    (12, 16),
    (24, 30),
    (42, 48),
    (62, 66),
    (84, 94),
)
_COUNTS = (1, 3, 3, 5, 9, 12, 12, 16)
_SPATIAL = 6  # the first bands, in which channels are compared sample by sample
_BASELINE = 33  # windows whose median is the baseline of the level
_JUMP = 0.012  # seconds, in which a pop rises and no wave of the brain does

# The level comes before the bands. It is a window's mean less the baseline, and has no ringing.
SIZES = np.array([1, *_COUNTS[:_SPATIAL]])
IN_BAND = np.eye(len(SIZES), dtype=np.float32).repeat(SIZES, axis=0)  # (values, bands)
EEG = slice(2, None)  # the bands from 1 to 45 Hz


@dataclass(frozen=True, eq=False)
class Bands:
    """Stretches of a track, window after window.

    Attributes
    ----------
    values : ndarray, shape (windows, channels, sum(SIZES))
        The level and the bands up to 45 Hz. A band's squares add up to its power.
    power : ndarray, shape (windows, channels, 3)
        That of the mains band and of the high band, and the square of the largest jump.
    lost : ndarray, shape (windows, channels)
        The share of the samples that were bridged.
    start, stop : ndarray, shape (windows,)
        Each window's columns.
    """

    values: np.ndarray
    power: np.ndarray
    lost: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray, lost: Runs, lengths: np.ndarray, sfreq: float) -> Bands:
        """Split stretches that lie end to end in (channels, columns), with their gaps bridged."""
        parts, column = [], 0
        for alike in np.split(lengths, np.flatnonzero(np.diff(lengths)) + 1):
            count, length = len(alike), int(alike[0])
            stretches = data[:, column : column + count * length].reshape(-1, count, length)
            values, power, start = _split(stretches, sfreq)
            parts.append(
                (values, power, (column + length * np.arange(count)[:, None] + start).ravel())
            )
            column += count * length
        values, power, start = map(np.concatenate, zip(*parts, strict=True))
        stop = np.append(start[1:], column)
        share = (lost.count_in(len(data), start, stop) / (stop - start)).T.astype(np.float32)
        return cls(values, power, share, start, stop)

    def scaled(self, unit: np.ndarray) -> Bands:
        """Return these with each band's power over ``unit``, which follows `values` and `power`."""
        size, rest = np.split(unit.astype(np.float32), [len(SIZES)])
        return replace(
            self, values=self.values / np.sqrt(size).repeat(SIZES), power=self.power / rest
        )


def band_sums(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the (..., bands) sums of the products of (..., values)."""
    products = (one * other).reshape(-1, len(IN_BAND))
    return (products @ IN_BAND).reshape(*one.shape[:-1], len(SIZES))


def _split(stretches: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `values`, `power` and one stretch's `start` of (channels, stretches, times)."""
    n_channels, count, length = stretches.shape
    n_windows = min(max(round(length / sfreq / WINDOW), 1), length)
    start = np.arange(n_windows) * length // n_windows
    # Offsets go first, as they would leave single precision no digits for the EEG. The unit does
    # not matter, but the squares of tesla would underflow.
    data = np.empty(stretches.shape, np.float32)
    np.subtract(stretches, stretches[..., :1], out=data, casting="same_kind")
    data *= np.float32(1e6)
    values = np.empty((count, n_windows, n_channels, SIZES.sum()), np.float32)
    power = np.empty((count, n_windows, n_channels, 3), np.float32)

    means = np.add.reduceat(data, start, axis=2) / np.diff(start, append=length).astype(np.float32)
    values[..., 0] = (means - _baseline(means)).transpose(1, 2, 0)
    lag, jumps = min(max(round(_JUMP * sfreq), 1), length), np.zeros_like(data)
    np.subtract(data[..., lag:], data[..., : length - lag], out=jumps[..., lag:])
    power[..., 2] = np.maximum.reduceat(np.abs(jumps, out=jumps), start, 2).transpose(1, 2, 0) ** 2

    cosines, first = dct(data, norm="ortho", overwrite_x=True), np.cumsum(SIZES)
    for band, (lowest, gain) in enumerate(_filters(length, n_windows, sfreq)):
        passed = cosines[..., lowest : lowest + len(gain)] * gain
        if len(gain):
            passed = idct(passed, n=n_windows * _COUNTS[band], norm="ortho", overwrite_x=True)
        else:
            passed = np.zeros((n_channels, count, n_windows * _COUNTS[band]), np.float32)
        passed = passed.reshape(n_channels, count, n_windows, -1).transpose(1, 2, 0, 3)
        if band < _SPATIAL:
            values[..., first[band] : first[band + 1]] = passed
        else:
            power[..., band - _SPATIAL] = np.einsum("...k,...k->...", passed, passed)
    return values.reshape(-1, *values.shape[2:]), power.reshape(-1, n_channels, 3), start


def _baseline(means: np.ndarray) -> np.ndarray:
    """Return the running median along the last axis."""
    if means.shape[-1] <= _BASELINE // 2:
        return np.median(means, axis=-1, keepdims=True)
    reach = _BASELINE // 2
    padded = np.pad(means, [(0, 0), (0, 0), (reach, reach)], "symmetric")
    return median_filter(padded.ravel(), _BASELINE).reshape(padded.shape)[..., reach:-reach]


@lru_cache(maxsize=8)
def _filters(length: int, n_windows: int, sfreq: float) -> list[tuple[int, np.ndarray]]:
    """Return each band's first cosine and its gains. The squared gains of neighbours add to one."""
    frequencies = np.arange(length) * sfreq / (2 * length)
    rising = [np.sin(np.pi / 2 * np.interp(frequencies, edge, [0, 1])) ** 2 for edge in _CROSSINGS]
    filters = []
    for band, count in enumerate(_COUNTS):
        gain = np.sin(np.pi / 2 * rising[band]) * np.cos(np.pi / 2 * rising[band + 1])
        lowest = int(frequencies.searchsorted(_CROSSINGS[band][0]))
        gain = gain[lowest : lowest + n_windows * count] * np.sqrt(n_windows / length)
        filters.append((lowest, gain.astype(np.float32)))
    return filters
