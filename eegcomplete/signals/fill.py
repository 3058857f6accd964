"""What every estimator returns: values for lost samples and their errors, not yet written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from tempfile import TemporaryFile

import numpy as np

from .blocks import Block
from .runs import Pieces, Runs, expand

_IN_MEMORY = 1 << 24  # values; more are kept in a temporary file


class Estimator(StrEnum):
    """What made a fill."""

    CONDITIONAL_MEAN = "conditional mean"
    LOW_RANK = "low rank"  # Tucker-NCG or TT-WOPT on the observed samples alone
    WITH_PRIOR = "low rank with prior"  # the same, with the conditional mean for the missing ones
    FIXED_SUM = "fixed sum"  # of other channels, for one with too little data of its own
    BY_BAND = "band by band"  # the measured samples, with a fill in the bands of their fault
    REWIRED = "rewired"  # the measured samples, with their sign, gain or channel put right


@dataclass(frozen=True, eq=False)
class Fill:
    """Estimates of the samples ``runs``.

    Attributes
    ----------
    runs : Runs
    values : ndarray, shape (samples,)
        One for each sample, run after run.
    variance : ndarray, shape (len(runs),)
        Each run's expected squared error per sample, from 1 to 40 Hz.
    surroundings : ndarray, shape (len(runs),)
        The signal's variance around a run that is to be judged against it; zero for a run that
        is judged against its channel's variance alone.
    estimators : dict of Estimator to Runs
        The samples by what made them.
    std : ndarray, shape (samples,), or None
        On request, the standard deviation of each value, over all frequencies.
    history : ndarray
        The solver's relative residual at each iteration; of several solves, the longest.
    converged : bool
    rank : tuple of int
        The n-rank or TT-ranks of a low-rank fill, or else of what stands above the noise.
    """

    runs: Runs = field(default_factory=Runs)
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    variance: np.ndarray = field(default_factory=lambda: np.empty(0))
    surroundings: np.ndarray = field(default_factory=lambda: np.empty(0))
    estimators: dict[Estimator, Runs] = field(default_factory=dict)
    std: np.ndarray | None = None
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    converged: bool = True
    rank: tuple[int, ...] = ()

    @classmethod
    def of_pieces(
        cls,
        block: Block,
        pieces: Pieces,
        estimator: Estimator,
        values: np.ndarray,
        variance: np.ndarray,
        surroundings: np.ndarray | float = 0.0,
        std: np.ndarray | None = None,
    ) -> Fill:
        """Move pieces of a block's columns to the track's time, where successive epochs join up."""
        runs = block.in_track(pieces)
        run = runs.locate(pieces.channel, block.times[pieces.start])
        variance, surroundings = (
            np.bincount(run, figure * pieces.length, len(runs)) / runs.length
            for figure in (variance, surroundings)
        )
        return cls(runs, values, variance, surroundings, {estimator: runs}, std)

    @classmethod
    def join(cls, parts: Sequence[Fill]) -> Fill:
        """Unite fills of different samples. A run that several share gets their mean figures."""
        if len(nonempty := [part for part in parts if part.runs]) == 1:
            return replace(nonempty[0], rank=max(part.rank for part in parts))
        runs = Runs.union(*(part.runs for part in parts))
        values, sums, std = allocate(runs.length.sum()), np.zeros((len(runs), 2)), None
        if any(part.std is not None for part in parts):
            std = allocate(len(values), np.float32)
        for part in nonempty:
            run, length = runs.locate(part.runs.channel, part.runs.start), part.runs.length
            first = runs.origins[run] + part.runs.start
            _scatter(values, first, length, part.values)
            np.add.at(sums, run, np.transpose([part.variance * length, part.surroundings * length]))
            if std is not None and part.std is not None:
                _scatter(std, first, length, part.std)
        estimators = {
            name: made
            for name in Estimator
            if (made := Runs.union(*(part.estimators.get(name, Runs()) for part in parts)))
        }
        return cls(
            runs,
            values,
            variance=sums[:, 0] / runs.length,
            surroundings=sums[:, 1] / runs.length,
            estimators=estimators,
            std=std,
            history=max((part.history for part in parts), key=len, default=np.empty(0)),
            converged=all(part.converged for part in parts),
            rank=max((part.rank for part in parts), default=()),
        )

    def __getitem__(self, keep: np.ndarray) -> Fill:
        """Return the fill of the runs that a boolean array selects."""
        return self if keep.all() else self.at(self.runs[keep])

    def at(self, runs: Runs) -> Fill:
        """Return the fill of some of its samples."""
        run = self.runs.locate(runs.channel, runs.start)
        first = self.runs.origins[run] + runs.start
        return replace(
            self,
            runs=runs,
            values=_gather(self.values, first, runs.length),
            variance=self.variance[run],
            surroundings=self.surroundings[run],
            estimators={
                name: part for name, made in self.estimators.items() if (part := made & runs)
            },
            std=None if self.std is None else _gather(self.std, first, runs.length),
        )

    def on(self, rows: np.ndarray) -> Fill:
        """Move channel i to ``rows[i]``; the rows ascend."""
        estimators = {name: made.put(rows) for name, made in self.estimators.items()}
        return replace(self, runs=self.runs.put(rows), estimators=estimators)

    def take(self, rows: np.ndarray) -> Fill:
        """Keep the channels ``rows``, which ascend, and number them from zero."""
        fill = self[np.isin(self.runs.channel, rows)]
        estimators = {name: made.take(rows) for name, made in fill.estimators.items()}
        return replace(fill, runs=fill.runs.take(rows), estimators=estimators)

    def places(self, runs: Runs) -> np.ndarray:
        """Return where in ``values`` some of the samples lie."""
        run = self.runs.locate(runs.channel, runs.start)
        return expand(self.runs.origins[run] + runs.start, runs.length)

    def put(
        self,
        data: np.ndarray,
        block: Block,
        rows: np.ndarray | None = None,
        values: np.ndarray | None = None,
    ) -> None:
        """Copy the values into a block's contiguous ``data``, of all channels or of ``rows``.

        ``values`` are any others that are laid out like the fill's own, such as `std`.
        """
        n_channels = len(data) if rows is None else int(rows[-1]) + 1
        for start, stop, column in block.reads():
            run, row, first, last = self.runs.within(n_channels, start, stop)
            source = self.values if values is None else values
            taken = _gather(source, self.runs.origins[run] + first, last - first)
            row = row if rows is None else rows.searchsorted(row)
            places = row * data.shape[1] + column + first - start
            _scatter(data.reshape(-1), places, last - first, taken)

    def store(self, values: np.ndarray, data: np.ndarray, block: Block, rows: np.ndarray) -> None:
        """Do the reverse of `put` while a fill is being made, for the kept part of a block."""
        place, flat = np.full(int(rows.max()) + 1, -1), data.ravel()
        place[rows] = np.arange(len(rows))
        for start, stop, column in block.reads(kept=True):
            found = np.array(self.runs.within(len(place), start, stop))
            run, row, first, last = found[:, place[found[1]] >= 0]
            taken = _gather(flat, place[row] * data.shape[1] + column + first - start, last - first)
            _scatter(values, self.runs.origins[run] + first, last - first, taken)


def allocate(count: int, dtype: type = np.float64) -> np.ndarray:
    """Return zeros. Those for the dead channels of a whole night go to disk."""
    if count <= _IN_MEMORY:
        return np.zeros(count, dtype)
    with TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=int(count)))


def _are_long(length: np.ndarray) -> bool:
    """Tell whether runs are better copied one by one than through an array of indices."""
    return bool(length.sum() > 200 * len(length))


def _scatter(target: np.ndarray, first: np.ndarray, length: np.ndarray, values: np.ndarray) -> None:
    """Store ``values``, run after run, in the stretches of ``target`` that begin at ``first``."""
    if not _are_long(length):
        target[expand(first, length)] = values
        return
    for start, stop, size in zip(
        first.tolist(), length.cumsum().tolist(), length.tolist(), strict=True
    ):
        target[start : start + size] = values[stop - size : stop]


def _gather(source: np.ndarray, first: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Undo `_scatter`."""
    if not _are_long(length):
        return source[expand(first, length)]
    parts = [source[start:stop] for start, stop in zip(first, first + length, strict=True)]
    return np.concatenate(parts, out=allocate(length.sum(), source.dtype.type))
