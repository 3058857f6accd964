"""Continuous data as a channel x time x segment tensor, and back."""

from __future__ import annotations

import numpy as np

from ..blocks import Block
from ..track import Track


def fold(data: np.ndarray, length: int, padding: float | bool = np.nan) -> np.ndarray:
    """Cut (channels, times) into a new (channels, length, segments) array, padding the last."""
    padded = np.pad(data, [(0, 0), (0, -data.shape[1] % length)], constant_values=padding)
    return padded.reshape(len(data), -1, length).swapaxes(1, 2)


def unfold(tensor: np.ndarray, n_times: int) -> np.ndarray:
    """Undo `fold`: lay the segments end to end and keep the first ``n_times`` samples."""
    return tensor.swapaxes(1, 2).reshape(len(tensor), -1)[:, :n_times]


def shape_of(track: Track) -> tuple[int, int, int]:
    """Return the shape of a track's tensor, whose segments are its epochs or seconds."""
    length = track.epoch or min(track.samples(1), track.n_times)
    return track.n_channels, length, -(-track.n_times // length)


class Grid:
    """The segments that a block meets, with each of its columns at its own latency."""

    def __init__(self, track: Track, block: Block) -> None:
        self.length = shape_of(track)[1]
        segment, latency = np.divmod(block.times, self.length)
        self.columns = np.unique(segment, return_inverse=True)[1] * self.length + latency
        # Joined recordings each have their own offsets; epochs share theirs.
        self.parts = np.searchsorted([] if track.epoch else track.breaks, block.times, "right")

    def fold(self, data: np.ndarray, padding: float | bool = np.nan) -> np.ndarray:
        """Return the block's (channels, columns) as a tensor, ``padding`` where it has none."""
        if data.shape[1] > self.columns[-1]:
            return fold(data, self.length, padding)
        wide = np.full((len(data), self.columns[-1] + 1), padding)
        wide[:, self.columns] = data
        return fold(wide, self.length, padding)

    def unfold(self, tensor: np.ndarray) -> np.ndarray:
        """Undo `fold`."""
        return unfold(tensor, self.columns[-1] + 1)[:, self.columns]

    def offsets(self, data: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """Return the channels' means, where one is over its channel's deviation, and else zeros.

        Smaller means may be part of a low rank, which taking them out would raise.
        """
        firsts = np.flatnonzero(np.diff(self.parts, prepend=-1))
        seen = np.where(unknown, 0, data)
        count, sums, squares = (np.add.reduceat(x, firsts, 1) for x in (1 - unknown, seen, seen**2))
        means = sums / count.clip(1) * (2 * sums**2 > squares * count).any(0)
        return means.repeat(np.diff(firsts, append=len(self.parts)), 1)
