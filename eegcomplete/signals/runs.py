"""Masks over channels and time, stored as runs so that their cost follows the damage."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# A sample's key is channel * _ROW + time, which turns set algebra into that of intervals on a line.
_BITS = 42
_ROW = 1 << _BITS


def expand(start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start[i], start[i] + length[i])`` over all i."""
    result = (start - length.cumsum() + length).repeat(length)
    return result + np.arange(len(result))


def edges(mask: np.ndarray) -> np.ndarray:
    """Return the (runs, 2) starts and stops of the True runs in a mask, row after row.

    They are flat indices into rows that are one longer than the mask's.
    """
    flips = np.zeros((*mask.shape[:-1], mask.shape[-1] + 1), bool)
    flips[..., :-1] = mask
    flips[..., 1:] ^= mask
    return np.flatnonzero(flips).reshape(-1, 2)


class Pieces(NamedTuple):
    """Half-open spans by channel then time that, unlike `Runs`, may touch."""

    channel: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @property
    def length(self) -> np.ndarray:
        """Each piece's number of samples."""
        return self.stop - self.start

    def select(self, keep: np.ndarray) -> Pieces:
        """Return some of the pieces."""
        return Pieces(self.channel[keep], self.start[keep], self.stop[keep])

    def places(self, width: int) -> np.ndarray:
        """Return their samples' flat indices in a (channels, width) array."""
        return expand(self.channel * width + self.start, self.length)


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """A set of samples as half-open runs that neither touch nor overlap, by channel then time.

    ``Runs()`` is empty. ``|``, ``&`` and ``-`` are union, intersection and difference; ``len``
    counts runs, and indexing with a boolean array selects runs.
    """

    _keys: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @classmethod
    def of(cls, channel: ArrayLike, start: ArrayLike, stop: ArrayLike) -> Runs:
        """Build from spans in any order, overlapping or empty. The arguments broadcast."""
        base = np.asarray(channel, np.int64) * _ROW
        low, high = base + np.asarray(start, np.int64), base + np.asarray(stop, np.int64)
        keys = np.empty((*np.broadcast(low, high).shape, 2), np.int64)
        keys[..., 0], keys[..., 1] = low, high
        return cls._merged(keys.reshape(-1, 2))

    @classmethod
    def from_mask(cls, mask: np.ndarray, start: int = 0) -> Runs:
        """Build from a (channels, times) mask whose first column is sample ``start``."""
        channel, time = np.divmod(edges(mask), mask.shape[1] + 1)
        return cls(channel * _ROW + time + start)

    @classmethod
    def union(cls, *parts: Runs) -> Runs:
        """Unite any number of sets."""
        return cls._merged(np.concatenate([part._keys for part in (cls(), *parts)]))

    @classmethod
    def _merged(cls, keys: np.ndarray) -> Runs:
        keys = keys[keys[:, 0] < keys[:, 1]]
        if (keys[1:, 0] > keys[:-1, 1]).all():
            return cls(keys)
        low, high = np.sort(keys[:, 0], kind="stable"), np.sort(keys[:, 1], kind="stable")
        opens = np.ones(len(low) + 1, bool)
        opens[1:-1] = low[1:] > high[:-1]
        return cls(np.column_stack([low[opens[:-1]], high[opens[1:]]]))

    @property
    def channel(self) -> np.ndarray:
        """Each run's channel."""
        return self._keys[:, 0] >> _BITS

    @property
    def start(self) -> np.ndarray:
        """Each run's first sample."""
        return self._keys[:, 0] & (_ROW - 1)

    @property
    def stop(self) -> np.ndarray:
        """The sample after each run's last."""
        return self._keys[:, 1] & (_ROW - 1)

    @property
    def length(self) -> np.ndarray:
        """Each run's number of samples."""
        return self._keys[:, 1] - self._keys[:, 0]

    def count(self, n_channels: int) -> np.ndarray:
        """Return the number of samples on each channel."""
        return np.bincount(self.channel, self.length, n_channels).astype(np.int64)

    def count_in(self, n_channels: int, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the number of samples in each window, as (channels, windows)."""
        return self._between(
            np.arange(n_channels)[:, None] * _ROW + np.array([start, stop])[:, None]
        )

    def overlap(self, pieces: Pieces) -> np.ndarray:
        """Return how many of each piece's samples these runs hold."""
        return self._between(pieces.channel * _ROW + np.array([pieces.start, pieces.stop]))

    def _between(self, keys: np.ndarray) -> np.ndarray:
        begun = np.searchsorted(self._keys[:, 0], keys)
        ahead = (np.r_[0, self._keys[:, 1]][begun] - keys).clip(0)
        before = np.r_[0, np.cumsum(self.length)][begun] - ahead
        return before[1] - before[0]

    def cut(self, breaks: np.ndarray) -> Pieces:
        """Return the pieces between the sorted times ``breaks``."""
        first = np.searchsorted(breaks, self.start, "right")
        number = np.searchsorted(breaks, self.stop) - first + 1
        borders, piece = np.r_[0, breaks, _ROW].astype(np.int64), expand(first, number)
        start = np.maximum(self.start.repeat(number), borders[piece])
        stop = np.minimum(self.stop.repeat(number), borders[piece + 1])
        return Pieces(self.channel.repeat(number), start, stop)

    def within(self, n_channels: int, start: int, stop: int) -> tuple[np.ndarray, ...]:
        """Return index, channel, start and stop of the runs in a window, cut to it.

        The cost follows the window alone.
        """
        rows = np.arange(n_channels)
        keys, base = self._keys.ravel(), rows * _ROW
        first = np.searchsorted(keys, base + start, "right") // 2
        number = ((np.searchsorted(keys, base + stop) + 1) // 2 - first).clip(0)
        index, row = expand(first, number), np.repeat(rows, number)
        return index, row, *(self._keys[index].T - base[row]).clip(start, stop)

    def to_mask(self, n_channels: int, start: int, stop: int) -> np.ndarray:
        """Return the (channels, stop - start) mask, at a cost that follows the window alone."""
        (_, row, *ends), width = self.within(n_channels, start, stop), stop - start
        places = np.concatenate(
            [[0], (np.array(ends) - start + row * width).T.ravel(), [n_channels * width]]
        )
        lengths = places[1:] - places[:-1]
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(n_channels, width)

    @cached_property
    def origins(self) -> np.ndarray:
        """For each run, what turns a time into a place among all samples, run after run."""
        return np.cumsum(self.length) - self.stop

    def locate(self, channel: ArrayLike, time: ArrayLike) -> np.ndarray:
        """Return the index of the run that holds each sample, or -1."""
        keys = np.asarray(channel, np.int64) * _ROW + np.asarray(time, np.int64)
        place = np.searchsorted(self._keys.ravel(), keys, "right")
        return np.where(place % 2 == 1, place // 2, -1)

    def take(self, rows: ArrayLike) -> Runs:
        """Keep the channels ``rows`` and number them in that order, like ``mask[rows]``."""
        rows = np.asarray(rows, np.int64)
        first, last = np.searchsorted(self._keys[:, 0], [rows * _ROW, (rows + 1) * _ROW])
        shift = np.repeat(np.arange(len(rows)) - rows, last - first) * _ROW
        return Runs(self._keys[expand(first, last - first)] + shift[:, None])

    def put(self, rows: ArrayLike) -> Runs:
        """Move channel i to ``rows[i]``: the inverse of `take`."""
        return Runs.of(np.asarray(rows, np.int64)[self.channel], self.start, self.stop)

    def shared(self, at_least: int = 1) -> Runs:
        """Return, on channel 0, the times that ``at_least`` channels hold at once."""
        low, high = np.sort(self.start), np.sort(self.stop)
        low = low[at_least - 1 :]
        return Runs.of(0, low, high[: len(low)])

    def on(self, rows: ArrayLike) -> Runs:
        """Return the times of these runs on each of the channels ``rows``."""
        return Runs.of(np.asarray(rows, np.int64)[:, None], self.start, self.stop)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, keep: np.ndarray) -> Runs:
        return Runs(self._keys[keep])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runs) and np.array_equal(self._keys, other._keys)

    def __or__(self, other: Runs) -> Runs:
        return Runs.union(self, other) if self and other else self or other

    def __and__(self, other: Runs) -> Runs:
        if not (self and other):
            return Runs()
        both = np.concatenate([self._keys, other._keys])
        low, high = np.sort(both[:, 0], kind="stable")[1:], np.sort(both[:, 1], kind="stable")[:-1]
        return Runs(np.column_stack([low, high])[low < high])

    def __sub__(self, other: Runs) -> Runs:
        if not other:
            return self
        between = np.r_[-1, other._keys.ravel(), np.iinfo(np.int64).max]
        return self & Runs(between.reshape(-1, 2))

    def __repr__(self) -> str:
        return f"<Runs | {self.length.sum()} samples in {len(self)} runs>"
