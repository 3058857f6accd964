"""Tucker-NCG on one block: the missing samples that minimise the penalty on the core."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..tensor.quadratic import Operator, minimize_quadratic
from .line import Line
from .preconditioner import preconditioner
from .prior import Prior
from .runs import Runs, expand

TOLERANCE = 1e-4  # of the error energy that the model expects of an exact solution


@dataclass(frozen=True, eq=False)
class _Group:
    """Segments with about as many damaged channels, and the unknowns in those fibres."""

    starts: np.ndarray
    rows: np.ndarray
    unknowns: np.ndarray  # (segments, rows, time); -1 where measured
    hessian: Operator
    owned: np.ndarray  # flat places of the unknowns in the segments' cores
    owners: np.ndarray  # the unknown at each of those


class Solver:
    """Fills one pattern of missing samples, in any data that has it.

    Parameters
    ----------
    prior : Prior
    missing : ndarray of bool, shape (channels, samples)
    lengths : ndarray
        The lengths of the independent stretches that lie end to end in the samples.
    """

    def __init__(self, prior: Prior, missing: np.ndarray, lengths: np.ndarray) -> None:
        self.prior = prior = prior.within(lengths.min())
        self.line = line = Line(lengths, prior.order)
        self._tucker = prior.tucker(line.size)
        self._places = np.flatnonzero(missing)
        laid = line.lay(missing)
        runs = Runs.from_mask(laid)
        index = np.full(laid.shape, -1, np.int32)
        index.ravel()[expand(runs.channel * line.width + runs.start, runs.length)] = np.arange(
            len(self._places)
        )
        self._groups = self._group(laid, index)
        inward = np.arange(prior.order)
        edges = np.concatenate([line.starts[:, None] + inward, line.stops[:, None] - 1 - inward])
        self._edges = edges[laid.any(0)[edges].any(1)]
        unknowns = index[:, self._edges].ravel()
        self._edge_places = np.flatnonzero(unknowns >= 0)
        self._edge_unknowns = unknowns[self._edge_places]
        self._precondition = preconditioner(prior, line, laid, runs)

    def fill(
        self, data: np.ndarray, tol: float = TOLERANCE, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Improve the rough fill in centred ``data`` in place; return the relative residuals.

        With ``rng``, the fill is a draw from the posterior rather than its mean.
        """
        start = data
        if rng is not None:
            # Matheron's rule: fill the difference from a draw of the prior, then add the draw back.
            start = data - self.prior.simulate(data.shape[1], rng)
        step, history = self._solve(start, tol)
        data.put(self._places, data.take(self._places) + step)
        return history

    def draw_error(self, rng: np.random.Generator, tol: float = TOLERANCE) -> np.ndarray:
        """Draw what a fill cannot know: one value for each missing sample, row after row."""
        n_times = (self.line.stops - self.line.starts).sum()
        return self._solve(self.prior.simulate(n_times, rng), tol)[0]

    def _solve(self, start: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
        count = max(len(self._places), 1)
        step, history = minimize_quadratic(
            self.hessian, self._gradient(start), self._precondition, tol=tol * count, max_iter=500
        )
        return step, history / count

    def _gradient(self, data: np.ndarray) -> np.ndarray:
        """Return the penalty's gradient on the missing samples."""
        laid = self.line.lay(data)
        windows = self.line.windows(laid)
        fibres = [self._tucker.gradient(windows[g.starts], g.rows) for g in self._groups]
        return self._collect(fibres, laid[:, self._edges])

    def hessian(self, values: np.ndarray) -> np.ndarray:
        """Return how the gradient changes when the missing samples change by ``values``."""
        padded = np.append(values, 0)
        edges = np.zeros((len(self.prior.filters), *self._edges.shape))
        edges.ravel()[self._edge_places] = values[self._edge_unknowns]
        return self._collect([g.hessian(padded[g.unknowns]) for g in self._groups], edges)

    def _collect(self, fibres: list[np.ndarray], edges: np.ndarray) -> np.ndarray:
        result = np.empty(len(self._places))
        for group, values in zip(self._groups, fibres, strict=True):
            result[group.owners] = values.ravel()[group.owned]
        if edges.size:
            # The segments see zeros past an edge; this leaves the exact stationary penalty.
            unmixing = self.prior.unmixing
            excess = np.tensordot(unmixing.T, np.tensordot(unmixing, edges, 1) @ self.prior.edge, 1)
            result -= np.bincount(
                self._edge_unknowns, excess.ravel()[self._edge_places], len(result)
            )
        return result

    def _group(self, missing: np.ndarray, index: np.ndarray) -> list[_Group]:
        line, core = self.line, slice(self.line.order, self.line.order + self.line.hop)
        windows = line.windows(missing)[line.segments]
        active = windows.any(2)
        needed = active.sum(1) * windows[..., core].any((1, 2))
        sizes = np.minimum([0, 1, 2, 3, 4, 6, 8, 12, len(missing) // 2, len(missing)], len(missing))
        sizes = np.unique(sizes)
        rounded = sizes[np.searchsorted(sizes, needed)]
        groups = []
        for size in np.unique(rounded[rounded > 0]):
            starts = line.segments[rounded == size]
            rows = np.sort(np.argsort(~active[rounded == size], kind="stable")[:, :size])
            unknowns = line.windows(index)[starts[:, None], rows].astype(np.intp)
            owns = np.zeros(unknowns.shape, bool)
            owns[..., core] = unknowns[..., core] >= 0
            hessian, owned = self._tucker.hessian(rows), np.flatnonzero(owns)
            groups.append(_Group(starts, rows, unknowns, hessian, owned, unknowns.ravel()[owned]))
        return groups
