"""Overlap-save: stretches laid on one time line, and cut into overlapping segments."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import next_fast_len

from ..runs import expand


class Segments:
    """Places stretches so far apart that a filter of ``order`` taps reaches no other.

    Each segment is a core of ``hop`` samples with ``order`` more on either side; the cores of a
    stretch tile it.
    """

    def __init__(self, lengths: np.ndarray, order: int) -> None:
        self.order = order
        usual = max(8 * order, 256)
        whole = lengths.max() + 2 * order
        self.size = 2 * next_fast_len(((whole if whole < 2 * usual else usual) + 1) // 2, real=True)
        self.hop = self.size - 2 * order
        counts = -(-lengths // self.hop)
        room = counts * self.hop + order
        self.starts = order + np.cumsum(room) - room
        self.stops = self.starts + lengths
        self.width = int(room.sum()) + order
        self.first = (self.starts - order).repeat(counts) + expand(0 * counts, counts) * self.hop
        self._sources = np.cumsum(lengths) - lengths

    def lay(self, data: np.ndarray, dtype: type = bool) -> np.ndarray:
        """Spread (channels, samples), whose stretches lie end to end, over the line."""
        line: np.ndarray = np.zeros((len(data), self.width), dtype)
        for source, start, stop in zip(self._sources, self.starts, self.stops, strict=True):
            line[:, start:stop] = data[:, source : source + stop - start]
        return line

    def windows(self, line: np.ndarray) -> np.ndarray:
        """Return a view whose item [start, channel] is the segment that begins at ``start``."""
        return sliding_window_view(line, self.size, axis=1).swapaxes(0, 1)

    def depths(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each time lies from the first and from the last sample of its stretch."""
        stretch = np.searchsorted(self.starts, times, "right") - 1
        return times - self.starts[stretch], self.stops[stretch] - 1 - times
