"""The damaged parts of a track and their margins, in blocks of bounded size."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from .runs import Pieces, Runs, expand
from .track import Track

_VALUES = 6 << 17  # more are faster, but each thread holds about six arrays of this size
_BLOCKS = 72  # so blocks grow, up to twice that, in a track that still makes this many
_EPOCHS = 1 << 21  # their solves hold fewer arrays, and cost more for each block
_MARGIN = 2.0  # seconds


@dataclass(frozen=True, eq=False)
class Block:
    """Unrelated stretches that are worked on together, laid end to end.

    Attributes
    ----------
    spans : ndarray, shape (stretches, 4)
        Where each stretch starts, where the part to be written starts and stops, and where the
        stretch stops.
    late : bool
        Whether it lies between two other blocks, and so is filled after them to meet both.
    """

    spans: np.ndarray
    late: bool = False

    @classmethod
    def of(cls, lengths: np.ndarray) -> Block:
        """Return the block of an array whose stretches have these lengths."""
        stop = np.cumsum(lengths)
        return cls(np.column_stack([stop - lengths, stop - lengths, stop, stop]))

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of each stretch."""
        return self.spans[:, 3] - self.spans[:, 0]

    @cached_property
    def offsets(self) -> np.ndarray:
        """The first column of each stretch."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def times(self) -> np.ndarray:
        """The time of each column."""
        return expand(self.spans[:, 0], self.lengths)

    @property
    def kept(self) -> np.ndarray:
        """Whether each column is to be written."""
        first, last = self.spans[:, 1:3].repeat(self.lengths, axis=0).T
        return (self.times >= first) & (self.times < last)

    def read(self, track: Track, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the (channels, columns) samples, of all channels or of ``rows``."""
        return _side_by_side([track.read(start, stop, rows) for start, stop, _ in self.reads()])

    def mask(self, runs: Runs, n_channels: int) -> np.ndarray:
        """Return the (channels, columns) mask of ``runs``."""
        return _side_by_side([runs.to_mask(n_channels, *read[:2]) for read in self.reads()])

    def in_track(self, pieces: Pieces) -> Runs:
        """Return pieces of the columns, none of which crosses a border, in the track's time."""
        first = self.times[pieces.start]
        return Runs.of(pieces.channel, first, first + pieces.length)

    def reads(self, *, kept: bool = False) -> list[list[int]]:
        """Return start, stop and first column of the spans, or of their parts to be ``kept``.

        Neighbours are joined, to save calls.
        """
        joined: list[list[int]] = []
        ends = self.spans[:, [1, 2] if kept else [0, 3]]
        columns = self.offsets + ends[:, 0] - self.spans[:, 0]
        for (start, stop), column in zip(ends.tolist(), columns.tolist(), strict=True):
            if joined and joined[-1][1] == start:
                joined[-1][1] = stop
            else:
                joined.append([start, stop, column])
        return joined


def plan(track: Track, times: Runs, gaps: Runs) -> list[Block]:
    """Cover ``times``, on channel 0, with blocks that cross no break and none of ``gaps``."""
    margin = track.samples(_MARGIN)
    values = min(max(track.n_channels * track.n_times // _BLOCKS, _VALUES), 2 * _VALUES)
    size = max((_EPOCHS if track.epoch else values) // track.n_channels, 7 * margin)
    reach = track.epoch if track.epoch and track.epoch <= size else margin
    near = Runs.of(0, (times.start - reach).clip(0), (times.stop + reach).clip(max=track.n_times))
    _, start, stop = (near - gaps).cut(track.breaks)
    damaged = times.count_in(1, start, stop)[0] > 0
    start, stop = start[damaged], stop[damaged]
    short = stop - start <= size
    blocks = _batches(np.column_stack([start, start, stop, stop])[short], size, margin // 4)
    for first, last in zip(start[~short], stop[~short], strict=True):
        cuts = np.linspace(first, last, -(-(last - first) // size) + 1).astype(int)
        for index, (low, high) in enumerate(pairwise(cuts)):
            spans = [[max(low - margin, first), low, high, min(high + margin, last)]]
            blocks.append(Block(np.array(spans), late=index % 2 == 1))
    return blocks


def tiles(track: Track, runs: Runs, n_rows: int | None = None) -> list[Block]:
    """Cover ``runs`` with blocks of one stretch each, with no margin and no regard to breaks.

    The blocks are longer if only ``n_rows`` of the channels are to be read.
    """
    width = max(_VALUES // (n_rows or track.n_channels), 1)
    touched = Runs.of(0, runs.start // width, (runs.stop - 1) // width + 1)
    starts = expand(touched.start, touched.length) * width
    stops = np.minimum(starts + width, track.n_times)
    return [Block(span[None]) for span in np.column_stack([starts, starts, stops, stops])]


def largest(blocks: list[Block]) -> Block:
    """Return the block with the most samples."""
    return max(blocks, key=lambda block: block.lengths.sum())


def _batches(spans: np.ndarray, size: int, brief: int) -> list[Block]:
    """Pack whole stretches; brief ones go by size, since they shorten the filter for the block."""
    lengths = spans[:, 3] - spans[:, 0]
    kinds = np.where(lengths >= brief, 0, np.log2(2 * lengths).astype(int))
    blocks = []
    for _, group in groupby(np.argsort(kinds, kind="stable"), kinds.__getitem__):
        members = np.array(list(group))
        parts = np.array_split(members, -(-lengths[members].sum() // size))
        blocks += [Block(spans[part]) for part in parts if len(part)]
    return blocks


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts, axis=1)
