"""Half-second windows and their cosine transforms, in which channels are compared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .runs import Pieces, Runs, expand
from .statistics import scored_band
from .track import BRIEF

WINDOW = 0.5  # seconds
_CACHE = 1 << 17  # values transformed at once


@dataclass(frozen=True, eq=False)
class Windows:
    """Half-overlapping windows on stretches that lie end to end; none crosses a border."""

    starts: np.ndarray
    length: int
    first: np.ndarray  # each stretch's first window
    sfreq: float

    @classmethod
    def over(cls, lengths: np.ndarray, sfreq: float) -> Windows:
        """Cover stretches of these lengths."""
        length = int(min(window_length(sfreq), lengths.min()))
        hop = max(length // 2, 1)
        number = -(-(lengths - length) // hop) + 1
        starts = np.minimum(expand(0 * number, number) * hop, (lengths - length).repeat(number))
        starts += (np.cumsum(lengths) - lengths).repeat(number)
        return cls(starts, length, np.cumsum(number) - number, sfreq)

    @property
    def brief(self) -> int:
        """The longest loss, in samples, that a window bridges."""
        return max(min(round(BRIEF * self.sfreq), self.length - 1), 1)

    def cosines(self, data: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (windows, channels) means, and the cosines up to 40 Hz over ``scale``.

        The cosines are (windows, channels, frequencies); their squares sum to a mean square.
        """
        scaled = np.multiply(data, 1 / scale[:, None], out=np.empty(data.shape, np.float32))
        parts = sliding_window_view(scaled, self.length, axis=1).swapaxes(0, 1)
        basis, step = _basis(self.length, self.sfreq), max(_CACHE // parts[0].size, 1)
        found = np.empty((len(self.starts), len(data), basis.shape[1]), np.float32)
        for first in range(0, len(found), step):
            some = parts[self.starts[first : first + step]].reshape(-1, self.length)
            np.matmul(some, basis, out=found[first : first + step].reshape(len(some), -1))
        return found[..., 0] * scale, found[..., 1:]

    def lost(self, missing: Runs, n_channels: int) -> np.ndarray:
        """Return the (windows, channels) mask of the losses that are too long to bridge."""
        return self.touched_by(missing[missing.length > self.brief], n_channels)

    def transform(self, parts: np.ndarray) -> np.ndarray:
        """Return the mean and then the cosines of each row of (parts, length)."""
        return parts @ _basis(self.length, self.sfreq)

    def touched_by(self, runs: Runs, n_channels: int) -> np.ndarray:
        """Return the (windows, channels) mask of the windows that hold a sample of ``runs``."""
        return (
            Runs.of(runs.channel, *self.overlapping(runs.start, runs.stop))
            .to_mask(n_channels, 0, len(self.starts))
            .T
        )

    def overlapping(self, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first window that overlaps each span, and the one after the last."""
        first = np.searchsorted(self.starts, start - self.length, "right")
        return first, np.searchsorted(self.starts, stop)

    def mean_over(self, values: np.ndarray, pieces: Pieces) -> np.ndarray:
        """Return the mean of (windows, channels) values over the windows that each piece meets."""
        channel, (first, last) = pieces.channel, self.overlapping(pieces.start, pieces.stop)
        count = last - first
        met = values[expand(first, count), channel.repeat(count)]
        return np.add.reduceat(met, count.cumsum() - count, dtype=float) / count

    def samples(self, mask: np.ndarray) -> Runs:
        """Return the samples of the windows in a (windows, channels) mask."""
        window, channel = np.nonzero(mask)
        return Runs.of(channel, self.starts[window], self.starts[window] + self.length)


def window_length(sfreq: float) -> int:
    """Return the samples in a window."""
    return max(round(WINDOW * sfreq), 8)


def cosine_count(length: int, sfreq: float) -> int:
    """Return how many cosines of a window lie below 40 Hz, its mean included."""
    return min(length, max(round(2 * length * scored_band(sfreq)[1] / sfreq), 1) + 1)


def energy_of(coefficients: np.ndarray) -> np.ndarray:
    """Return the sum of squares over the last axis."""
    return np.einsum("...f,...f->...", coefficients, coefficients).astype(float)


@lru_cache(maxsize=16)
def _basis(length: int, sfreq: float) -> np.ndarray:
    count = cosine_count(length, sfreq)
    basis = np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(count)) / length)
    basis[:, 1:] *= np.sqrt(2)
    return (basis / length).astype(np.float32)
