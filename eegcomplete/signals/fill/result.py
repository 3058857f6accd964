"""A fill: values for lost samples, with their errors, before anything is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..blocks import Block
from ..outcome import Estimator
from ..runs import Runs, expand


@dataclass(frozen=True, eq=False)
class Fill:
    """Estimates of the samples ``runs``.

    Attributes
    ----------
    runs : Runs
    values : ndarray
        One for each sample, run after run.
    variance : ndarray, shape (len(runs),)
        Each run's expected squared error per sample, from 1 to 40 Hz.
    estimators : dict of Estimator to Runs
        The samples by what made them.
    std : ndarray or None
        On request, the standard deviation of each value, over all frequencies.
    history : ndarray
        The solver's relative residual at each iteration; of several solves, the longest.
    converged : bool
    """

    runs: Runs = field(default_factory=Runs)
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    variance: np.ndarray = field(default_factory=lambda: np.empty(0))
    estimators: dict[Estimator, Runs] = field(default_factory=dict)
    std: np.ndarray | None = None
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    converged: bool = True

    @classmethod
    def join(cls, parts: Sequence[Fill]) -> Fill:
        """Unite fills of different samples. A run that several share gets their mean variance."""
        runs = Runs.union(*(part.runs for part in parts))
        values, energy = np.empty(runs.length.sum()), np.zeros(len(runs))
        std = np.zeros(len(values), np.float32) if any(p.std is not None for p in parts) else None
        for part in parts:
            run, length = runs.locate(part.runs.channel, part.runs.start), part.runs.length
            places = expand(runs.origins[run] + part.runs.start, length)
            values[places] = part.values
            np.add.at(energy, run, part.variance * length)
            if std is not None and part.std is not None:
                std[places] = part.std
        estimators = {
            name: Runs.union(*(part.estimators.get(name, Runs()) for part in parts))
            for name in Estimator
        }
        history = max((part.history for part in parts), key=len, default=np.empty(0))
        converged = all(part.converged for part in parts)
        return cls(runs, values, energy / runs.length, estimators, std, history, converged)

    def __getitem__(self, keep: np.ndarray) -> Fill:
        """Return the fill of the runs that a boolean array selects."""
        if keep.all():
            return self
        runs, samples = self.runs[keep], keep.repeat(self.runs.length)
        estimators = {name: made & runs for name, made in self.estimators.items()}
        std = None if self.std is None else self.std[samples]
        values, variance = self.values[samples], self.variance[keep]
        return Fill(runs, values, variance, estimators, std, self.history, self.converged)

    def on(self, rows: np.ndarray) -> Fill:
        """Move channel i to ``rows[i]``; the rows ascend."""
        estimators = {name: made.put(rows) for name, made in self.estimators.items()}
        return replace(self, runs=self.runs.put(rows), estimators=estimators)

    def put(self, data: np.ndarray, block: Block) -> np.ndarray:
        """Copy the values into a block's (channels, columns) ``data``; return the flat places."""
        (n_channels, width), found = data.shape, [np.empty(0, int)]
        for start, stop, column in block.reads():
            run, row, first, last = self.runs.within(n_channels, start, stop)
            found.append(expand(row * width + column + first - start, last - first))
            data.put(found[-1], self.values[expand(self.runs.origins[run] + first, last - first)])
        return np.concatenate(found)
