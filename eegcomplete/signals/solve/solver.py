"""The conditional mean of a block's missing samples, by preconditioned conjugate gradients.

With the sources' penalty ``x' Q x / 2``, missing samples ``m`` and observed ones ``b``, it solves
``Q_mm x_m = -Q_mb x_b``. ``Q`` is applied by overlap-save FFTs, to the damaged channels alone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...tensor.quadratic import minimize_quadratic
from ..model.sources import Sources
from ..runs import Runs, expand
from .overlap_save import Segments
from .penalty import Penalty
from .preconditioner import preconditioner
from .schur import SharedGaps, worth_eliminating

TOLERANCE = 3e-4  # the preconditioned residual's energy for each unknown, whose own variance is 1
LOOSE = 1e-2  # the same, for a rough solve of brief gaps; long ones would come out too small
_MAX_ITER = 1000
_CACHE = 1 << 17  # values transformed at once


@dataclass(frozen=True, eq=False)
class _Group:
    """Segments with about as many damaged channels, and the unknowns in those fibres."""

    starts: np.ndarray
    rows: np.ndarray
    unknowns: np.ndarray  # (segments, rows, time); -1 where there is none
    owned: np.ndarray  # flat places of the unknowns in the segments' cores
    owners: np.ndarray  # the unknown at each of those


class Solver:
    """Fills one pattern of missing samples, in any data that has it.

    Vectors of unknowns list the missing samples row after row.

    Parameters
    ----------
    sources : Sources
    missing : ndarray of bool, shape (channels, samples)
    lengths : ndarray
        The lengths of the independent stretches that lie end to end in the samples.
    exact : bool
        Whether to use double precision even where single precision would do.
    """

    def __init__(
        self, sources: Sources, missing: np.ndarray, lengths: np.ndarray, *, exact: bool = False
    ) -> None:
        self._dtype = dtype = np.float32 if sources.well_conditioned and not exact else np.float64
        self.sources = sources = sources.within(lengths.min())
        self._segments = segments = Segments(lengths, sources.order)
        self._penalty = Penalty(
            sources.unmixing.astype(dtype), sources.precision(segments.size).astype(dtype)
        )
        self._places = np.flatnonzero(missing)
        laid = segments.lay(missing)
        runs = Runs.from_mask(laid)
        index = np.full(laid.shape, -1, np.int32)
        index.put(
            expand(runs.channel * segments.width + runs.start, runs.length),
            np.arange(len(self._places), dtype=np.int32),
        )
        times, near = worth_eliminating(segments, laid)
        self._gaps = index[:, times]
        shared = np.zeros(laid.shape[1], bool)
        shared[times] = True
        index[:, times], laid[:, times] = -1, False
        self._shared = SharedGaps(sources, segments, times, near, index) if len(times) else None
        self._groups = self._group(laid, index)
        self._hessians = [self._penalty.hessian(group.rows) for group in self._groups]
        self._local = preconditioner(sources, segments, runs, np.all(laid, axis=0), shared, dtype)
        inward = np.arange(sources.order)
        edges = np.concatenate(
            [segments.starts[:, None] + inward, segments.stops[:, None] - 1 - inward]
        )
        self._edges = edges[np.any(laid, axis=0)[edges].any(1)]
        self._edge = sources.edge.astype(dtype) if len(self._edges) else np.empty(0)
        unknowns = index[:, self._edges].ravel()
        self._edge_places = np.flatnonzero(unknowns >= 0)
        self._edge_unknowns = unknowns[self._edge_places]

    def fill(
        self, data: np.ndarray, tol: float = TOLERANCE, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Improve the rough fill in centred ``data`` in place; return the relative residuals.

        With ``rng``, the fill is a draw from the posterior rather than its mean.
        """
        start = data
        if rng is not None:
            # Matheron's rule: fill the difference from a draw of the prior, and add it back.
            start = data - self.sources.simulate(data.shape[1], rng)
        step, history = self._solve(start, tol)
        data.put(self._places, data.take(self._places) + step)
        return history

    def draw_error(self, rng: np.random.Generator, tol: float = TOLERANCE) -> np.ndarray:
        """Draw what a fill cannot know."""
        n_times = (self._segments.stops - self._segments.starts).sum()
        return self._solve(self.sources.simulate(n_times, rng), tol)[0]

    def gradient(self, data: np.ndarray) -> np.ndarray:
        """Return the penalty's gradient on the unknowns."""
        laid = self._segments.lay(data, self._dtype)
        windows, result = self._segments.windows(laid), np.zeros(len(self._places))
        step = max(_CACHE // windows[0].size, 1)
        for group in self._groups:
            parts = (slice(first, first + step) for first in range(0, len(group.starts), step))
            fibres = [
                self._penalty.gradient(windows[group.starts[p]], group.rows[p]) for p in parts
            ]
            result[group.owners] = np.concatenate(fibres).take(group.owned)
        if self._shared:
            result[self._gaps] = self._shared.gradient_of(laid)
        return self._free_edges(result, laid[:, self._edges])

    def _solve(self, start: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
        count, gradient = max(len(self._places), 1), self.gradient(start)
        in_gaps = gradient[self._gaps]
        gradient[self._gaps] = 0
        if self._shared:
            gradient -= self._shared.spread(self._shared.solve(in_gaps), count)
        step, history = minimize_quadratic(
            self._hessian, gradient, self._precondition, tol=tol * count, max_iter=_MAX_ITER
        )
        if self._shared:
            step[self._gaps] = -self._shared.solve(in_gaps + self._shared.gradient(step))
        return step, history / count

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        result = self._local(residual)
        result[self._gaps] = 0
        return result

    def _hessian(self, values: np.ndarray) -> np.ndarray:
        padded, result = np.append(values, 0).astype(self._dtype), np.zeros(len(values))
        for group, hessian in zip(self._groups, self._hessians, strict=True):
            result[group.owners] = hessian(padded.take(group.unknowns)).take(group.owned)
        if self._shared:
            gaps = self._shared.solve(self._shared.gradient(values))
            result -= self._shared.spread(gaps, len(values))
        edges = np.zeros((len(self.sources.filters), *self._edges.shape), self._dtype)
        edges.put(self._edge_places, values[self._edge_unknowns])
        return self._free_edges(result, edges)

    def _free_edges(self, result: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Segments see zeros past an edge; take that out, to leave the stationary penalty."""
        if edges.size:
            unmixing, flat = self._penalty.unmixing, edges.reshape(len(edges), -1)
            excess = (unmixing @ flat).reshape(edges.shape) @ self._edge
            excess = unmixing.T @ excess.reshape(flat.shape)
            result -= np.bincount(self._edge_unknowns, excess.take(self._edge_places), len(result))
        return result

    def _group(self, missing: np.ndarray, index: np.ndarray) -> list[_Group]:
        segments, core = (
            self._segments,
            slice(self._segments.order, self._segments.order + self._segments.hop),
        )
        windows = segments.windows(missing)[segments.first]
        active = windows.any(2)
        needed = active.sum(1) * windows[..., core].any((1, 2))
        sizes = np.unique(np.minimum([0, 1, 2, 4, 6, 8, *16 << np.arange(12)], len(missing)))
        rounded = sizes[np.searchsorted(sizes, needed)]
        groups = []
        for size in np.unique(rounded[rounded > 0]):
            starts = segments.first[rounded == size]
            rows = np.sort(np.argsort(~active[rounded == size], kind="stable")[:, :size])
            unknowns = segments.windows(index)[starts[:, None], rows]
            owns = segments.windows(missing)[starts[:, None], rows]
            owns[..., : core.start] = owns[..., core.stop :] = False
            owned = np.flatnonzero(owns)
            groups.append(_Group(starts, rows, unknowns, owned, unknowns.take(owned)))
        return groups
