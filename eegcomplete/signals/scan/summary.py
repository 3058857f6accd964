"""The one pass over all samples. Later tests read only the places that it points to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runs import Runs, edges
from ..threads import each

HOLD = 0.2  # seconds of one value that no live electrode gives
_FEWEST = 8  # equal samples; clean data in coarse steps has runs of up to 7
_BLOCK = 1 << 20  # values; with fewer, threads mostly wait for each other


@dataclass(frozen=True, eq=False)
class Source:
    """Channels to examine. ``read(rows, start, stop)`` returns a new float64 array.

    Samples in ``hidden`` are known to be missing, and read as NaN so that they decide nothing.
    """

    read: Callable[[np.ndarray, int, int], np.ndarray]
    n_channels: int
    n_times: int
    sfreq: float
    hidden: Runs = field(default_factory=Runs)
    breaks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def hiding(self, more: Runs) -> Source:
        """Return the source with more samples hidden."""
        return replace(self, hidden=self.hidden | more) if more else self

    def block(self, start: int, stop: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return samples of some or all channels."""
        stop = min(stop, self.n_times)
        rows = np.arange(self.n_channels) if rows is None else rows
        values = self.read(rows, start, stop)
        if self.hidden:
            values[self.hidden.to_mask(self.n_channels, start, stop)[rows]] = np.nan
        return values

    def trace(self, row: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and values of one channel's finite samples in a window."""
        start = max(start, 0)
        values = self.block(start, stop, np.array([row]))[0]
        times = np.flatnonzero(np.isfinite(values))
        return times + start, values[times]

    def joined(self, times: np.ndarray) -> np.ndarray:
        """Tell for each pair of successive times whether no break lies between them."""
        return np.diff(np.searchsorted(self.breaks, times, "right")) == 0

    @cached_property
    def sample(self) -> np.ndarray:
        """Evenly spread windows, as (channels, windows, times), with NaN for what is missing."""
        width = min(128, self.n_times)
        starts = np.linspace(0, self.n_times - width, min(32, self.n_times // width)).astype(int)
        windows = np.stack([self.block(start, start + width) for start in starts], axis=1)
        return np.where(np.isfinite(windows), windows, np.nan)


@dataclass(frozen=True, eq=False)
class Scan:
    """What the pass saw.

    Attributes
    ----------
    nonfinite : Runs
        NaN and infinite samples, the hidden ones included.
    silent : Runs
        The times, on channel 0, at which every channel is exactly zero.
    held : ndarray, shape (3, holds)
        Channel, start and stop of each hold of one value. A long hold comes in overlapping parts.
    levels : ndarray, shape (holds,)
        The value of each hold.
    cell : int
        The samples in a cell, about a second.
    low, high : ndarray, shape (channels, cells)
        The extremes of each cell; NaN where it has no finite sample.
    pointed : ndarray, shape (channels, any)
        Some of those extremes that fewer than three samples reach, or NaN. They are not clipped.
    """

    nonfinite: Runs
    silent: Runs
    held: np.ndarray
    levels: np.ndarray
    cell: int
    low: np.ndarray
    high: np.ndarray
    pointed: np.ndarray

    def cells(self, runs: Runs) -> np.ndarray:
        """Return the (channels, cells) mask of the cells that runs touch."""
        touched = Runs.of(runs.channel, runs.start // self.cell, -(-runs.stop // self.cell))
        return touched.to_mask(len(self.low), 0, self.low.shape[1])

    def stretches(self, cells: np.ndarray) -> list[list[int]]:
        """Return start and stop, in samples, of each run in one channel's mask of cells."""
        return (edges(cells) * self.cell).tolist()


def scan(source: Source) -> Scan:
    """Find non-finite samples, holds and the extremes of each cell."""
    longest = np.diff(source.breaks, prepend=0, append=source.n_times).max()
    hold = max(_FEWEST, min(int(HOLD * source.sfreq), longest))
    cell = max(_FEWEST, min(round(source.sfreq), source.n_times // 8))
    width = cell * max(4, _BLOCK // (source.n_channels * cell))

    def examine(start: int) -> tuple:
        # The overlap lets a hold that straddles two blocks show its length in the first.
        values = source.block(start, start + width + 2 * hold)
        own = values[:, :width]
        # These extremes keep NaN, so a block without any is not searched for it.
        lost, (low, high) = Runs(), _extremes(own, cell, np.minimum, np.maximum)
        if not np.isfinite([low, high]).all():
            missing = ~np.isfinite(own)
            np.copyto(own, np.nan, where=missing)
            lost = Runs.from_mask(missing, start)
            low, high = _extremes(own, cell, np.fmin, np.fmax)
        rows = _may_hold(values, hold)
        holds = [_holds(source, row, values[row], start, hold) for row in rows]
        return (
            lost,
            _silent(own, start),
            np.concatenate([np.empty((4, 0)), *holds], axis=1),
            low,
            high,
            np.column_stack([_pointed(own, cell, low, -1), _pointed(own, cell, high, 1)]),
        )

    lost, silent, holds, low, high, pointed = zip(
        *each(examine, range(0, source.n_times, width)), strict=True
    )
    table = np.concatenate(holds, axis=1)
    held = table[:3].astype(np.int64)
    return Scan(
        Runs.union(*lost),
        Runs.union(*silent),
        held,
        table[3],
        cell,
        np.hstack(low),
        np.hstack(high),
        np.hstack(pointed),
    )


def _silent(values: np.ndarray, start: int) -> Runs:
    """Return the times at which some channel is zero, and no other is anything else."""
    probes = values[:: max(len(values) // 2, 1)]
    times = np.flatnonzero(~(np.abs(probes) > 0).any(0))
    columns = values[:, times]
    times = times[~(np.abs(columns) > 0).any(0) & (columns == 0).any(0)] + start
    return Runs.of(0, times, times + 1)


def _extremes(values: np.ndarray, cell: int, *functions: np.ufunc) -> list[np.ndarray]:
    starts = np.arange(0, values.shape[1], cell)
    return [function.reduceat(values, starts, axis=1) for function in functions]


def _pointed(values: np.ndarray, cell: int, extremes: np.ndarray, side: int) -> np.ndarray:
    """Return each row's outermost extreme, if under three samples of its cell reach it."""
    rows, outer = np.arange(len(values)), np.nan_to_num(side * extremes, nan=-np.inf).argmax(1)
    windows = sliding_window_view(values, min(cell, values.shape[1]), axis=1)
    own, level = (
        windows[rows, np.minimum(outer * cell, windows.shape[1] - 1)],
        extremes[rows, outer],
    )
    return np.where(np.count_nonzero(own == level[:, None], axis=1) < 3, level, np.nan)


def _may_hold(values: np.ndarray, hold: int) -> np.ndarray:
    """Return the rows in which four probes, spread over half a hold, see a single value."""
    step = hold // 8
    usable = values.shape[1] // (4 * step) * 4 * step
    probes = np.stack([values[:, i * step + i % step : usable : 4 * step] for i in range(4)])
    same = reduce(np.fmin, probes) == reduce(np.fmax, probes)
    rows, places = np.nonzero(same)
    return np.unique(rows[np.isfinite(probes[:, rows, places]).sum(0) > 1])


def _holds(source: Source, row: int, values: np.ndarray, start: int, hold: int) -> np.ndarray:
    """Return channel, start, stop and value of one row's holds; lost packets do not end one."""
    times = np.flatnonzero(np.isfinite(values))
    values, times = values[times], times + start
    goes_on = (values[1:] == values[:-1]) & source.joined(times) & (np.diff(times) <= hold)
    first, last = edges(goes_on).T
    long = (times[last] - times[first] >= hold - 1) & (last - first >= max(_FEWEST, hold // 4) - 1)
    first, last = first[long], last[long]
    return np.array([np.full(len(first), row), times[first], times[last] + 1, values[first]])
