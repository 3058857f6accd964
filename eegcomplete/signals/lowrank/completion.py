"""The fill by a Tucker model or a tensor train of a hard rank.

Tucker-NCG and TT-WOPT minimise ``sum(w * (model - x)**2)``, with ``w = 1`` on the inliers.
Where the data are of low rank, ``w = 0`` on the others, as published. Where they are not, that
leaves the fill free, so the conditional mean stands in for them at a lower weight.
"""

from __future__ import annotations

import warnings
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...tensor import Completion, complete, decompose, unobserved_slices
from ...tensor.algebra import Shape, leverage
from ...tensor.holdout import hold_out
from ...tensor.model import descend
from ...tensor.observed import Weighted
from ..blocks import Block, largest, plan
from ..fill import Estimator, Fill
from ..model.signal import SignalModel
from ..robust.conditional import fill_block, inliers
from ..robust.level import level_beside
from ..runs import Runs
from ..settings import Progress, Settings
from ..solve.solver import Solver
from ..statistics import scored_energy
from ..track import Track
from .rank import estimate_rank, feasible, folding, units
from .segments import Grid, shape_of

_TOLERANCE = 1e-3  # a weighted fit ends when two steps in a row gain less than this share
_MAX_ITER = 200
_WEIGHT = 0.5  # of a conditional mean, where an inlier has 1
_SLACK = 0.1  # the share of the held-out error energy that lower TT-ranks may add to a channel
_ALIKE = 1.2  # two error variances that both hold the noise cannot be told apart within this factor
_GAIN = 0.9  # the share of the held-out error under which folding wins
_EXACT = 1e-4  # a relative error that no rival need improve on
_FREE = 100.0  # the leverage from which the observed samples do not determine a missing one


def fill_by_low_rank(track: Track, rms: np.ndarray, settings: Settings, progress: Progress) -> Fill:
    """Run the published algorithm, with no model. ``rms`` is each channel's."""
    if not track.missing:
        return Fill()
    fill, rank = _LowRank(track, track.missing, settings, units(track, rms)).run(Runs(), progress)
    return replace(fill, rank=_stated(rank, track, settings)) if fill.runs else fill


def improve_by_low_rank(
    first: Fill,
    model: SignalModel | None,
    rms: np.ndarray,
    track: Track,
    long_gaps: Runs,
    settings: Settings,
    progress: Progress,
) -> Fill:
    """Return the conditional mean ``first`` with the track's rank, or a low-rank fill instead.

    Low rank runs where it may do better, and where the settings hold the fill to a rank. There
    need be no ``model`` if ``first`` is empty. ``rms`` is each channel's.
    """
    unit = units(track, rms)
    rank, low = estimate_rank(track, first, rms, unit, long_gaps)
    rank = rank if settings.method == "tucker" else rank[::2]
    # A Tucker rank with room for all that stands above the noise asks nothing more of the fill.
    given = settings.rank if isinstance(settings.rank, tuple) else rank
    hard = settings.method == "tt" or bool(np.less(given, rank).any())
    fill = first
    if first.runs and (low or hard):
        low_rank = _LowRank(track, first.runs, settings, unit, model, first)
        fill, fitted = low_rank.run(long_gaps, progress, low=low, hard=hard)
        rank = fitted or rank
    return replace(fill, rank=_stated(rank, track, settings))


def _stated(found: Shape, track: Track, settings: Settings) -> Shape:
    """Return the rank that was given, or else the one found, as far as the track allows."""
    rank = settings.rank if isinstance(settings.rank, tuple) else found
    return feasible(settings.method, shape_of(track), rank)


@dataclass(frozen=True, eq=False)
class _LowRank:
    """Fills the samples ``wanted`` of a track, as one tensor for each block.

    ``first`` is their fill under ``model``. Without a model, low rank works alone. The tensor
    holds each channel over its ``unit``, which is (channels, 1).
    """

    track: Track
    wanted: Runs
    settings: Settings
    unit: np.ndarray
    model: SignalModel | None = None
    first: Fill = field(default_factory=Fill)

    def run(
        self, gaps: Runs, progress: Progress, *, low: bool = True, hard: bool = True
    ) -> tuple[Fill, Shape]:
        """Return the fill and its rank; ``low`` if the data may be of low rank.

        The largest block chooses the way and the rank. If low rank alone loses to ``first`` there,
        that guides the fit, or is itself returned unless the rank is ``hard``.
        """
        track, rank, times = self.track, self.settings.rank or "auto", self.wanted.shared()
        blocks = plan(track, Runs.of(0, 0, track.n_times), gaps)
        blocks = [block for block in blocks if times.count_in(1, *block.spans.T[1:3]).any()]
        pilot, step = largest(blocks), self._alone
        part, found = step(pilot, rank) if low else (Fill(), ())
        won = part.estimators.get(Estimator.LOW_RANK, Runs()).length.sum()
        if self.model and 2 * won <= part.runs.length.sum():
            if not hard:
                return self.first, found
            step = self._with_prior
            part, found = step(pilot, self._search(pilot) if isinstance(rank, str) else rank)
        parts = []
        for block in blocks:
            later = found if found and rank == "auto" else rank
            parts.append(part if block is pilot else step(block, later)[0])
            progress(len(parts), len(blocks))
        return Fill.join(parts), found

    def _read(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a block with its first fill, the samples that are hidden, and its level."""
        track, data = self.track, block.read(self.track)
        unknown = block.mask(track.unknown, track.n_channels)
        if not self.model:
            return data, unknown, np.zeros(1)
        clean = inliers(self.model, data, unknown, block, partial(level_beside, track))
        data, hidden = (
            clean.data + clean.level,
            clean.outliers.hidden.to_mask(len(data), 0, data.shape[1]),
        )
        self.first.put(data, block)
        if (rest := hidden & ~block.mask(self.first.runs, len(data))).any():
            centred = data - clean.level
            Solver(self.model.sources, rest, block.lengths).fill(centred)
            data = np.where(rest, centred + clean.level, data)
        return data, hidden, clean.level

    def _alone(self, block: Block, rank: str | Shape) -> tuple[Fill, Shape]:
        """Fill by low rank alone, wherever that is expected to be as good as the first fill.

        The error is the residual's, raised to that of a second fit on held-out samples, and
        further where a segment fits badly or a sample has a high `leverage`.
        """
        grid, (data, unknown, _) = Grid(self.track, block), self._read(block)
        unknown = unknown | block.mask(self.track.avoid, 1)
        level, rng = grid.offsets(data, unknown), self._rng(block)
        seen = grid.fold(np.where(unknown, np.nan, data - level) / self.unit)
        known = np.isfinite(seen)
        if not known.any() or not (held := hold_out(known, rng)).any():
            return self._first(block, self._own(block)), ()
        full, fit = _complete(seen, self.settings, rank)
        rank = tuple(np.ravel(fit.rank).tolist())
        trial = _complete(np.where(held, np.nan, seen), self.settings, rank)[0]

        def power(values: np.ndarray, where: np.ndarray) -> np.ndarray:
            """Return each channel's mean square, in all and in the scored band."""
            flat = grid.unfold(np.where(where, np.nan_to_num(values), 0))
            energy = np.array([(flat**2).sum(1), scored_energy(flat, self.track.sfreq)])
            return energy / where.sum((1, 2)).clip(1) + 1e-200

        residual, some = np.where(known, full - seen, 0), held.any((1, 2))
        fitted, wrong = power(residual, known), power(trial - seen, held)
        raised = (wrong[:, some].sum(1) / fitted[:, some].sum(1))[:, None, None, None]
        misfit = (residual**2 / fitted[0, :, None, None]).sum((0, 1)) / known.sum((0, 1)).clip(1)
        free = leverage(np.nan_to_num(full), known)
        growth = misfit.clip(1) * np.maximum(raised, 1 + free.clip(0, _FREE))
        variance = fitted[..., None, None] * growth
        variance += power(seen, known)[..., None, None] * (free > _FREE)
        full = np.where(free > _FREE, np.nan, full) if self.model else full
        variance *= self.unit[..., None] ** 2
        std, values = np.sqrt(grid.unfold(variance[0])), grid.unfold(full) * self.unit + level
        if self.settings.fill == "draw":
            values += std * rng.standard_normal(std.shape)
        own = self._own(block)
        found = own & np.isfinite(values)
        ours = _as_fill(block, found, Estimator.LOW_RANK, values, grid.unfold(variance[1]))
        if self.settings.uncertainty:
            ours = replace(ours, std=std[found])
        if self.model:
            first = self.first.at(ours.runs)
            ours = replace(ours, surroundings=first.surroundings)
            ours = ours[ours.variance < _ALIKE * first.variance]
        rest = self._first(block, own & ~block.mask(ours.runs, len(own)))
        return replace(Fill.join([ours, rest]), history=fit.loss, converged=fit.converged), rank

    def _with_prior(self, block: Block, rank: str | Shape) -> tuple[Fill, Shape]:
        """Fit the inliers and first fills. What that moves a fill by adds to its error."""
        grid, (data, unknown, level) = Grid(self.track, block), self._read(block)
        values = grid.fold((data - level) / self.unit, 0.0)
        weights = grid.fold(np.where(unknown, _WEIGHT, 1), 0.0)
        shape, method, own = values.shape, self.settings.method, self._own(block)
        rank = feasible(method, shape, tuple(rank))  # type: ignore[arg-type]
        if len(rank) > 4:
            values, weights = map(folding(shape).fold, (values, weights))
        start = decompose(values, method=method, rank=rank)
        model, fit = descend(start, Weighted(values, weights), _MAX_ITER, _TOLERANCE)
        full = folding(shape).restore(model.full()) if len(rank) > 4 else model.full()
        change = np.where(own, grid.unfold(full) * self.unit + level - data, 0)
        share = scored_energy(change, self.track.sfreq) / (change**2).sum(1).clip(1e-200)
        added = share[:, None] * change**2
        moved = _as_fill(block, own, Estimator.WITH_PRIOR, data + change, added)
        first = self._first(block, own)
        return replace(
            moved,
            variance=first.variance + moved.variance,
            surroundings=first.surroundings,
            std=None if first.std is None else np.hypot(first.std, change[own]),
            history=np.array(fit.loss),
            converged=fit.converged,
        ), rank

    def _search(self, block: Block) -> Shape:
        """Return the lowest TT-ranks that add little to the error on held-out samples.

        What a rank adds is measured on all hidden samples, channel by channel: a weak component
        may be all that a lost channel has.
        """
        assert self.model
        grid, (data, unknown, level) = Grid(self.track, block), self._read(block)
        known, sfreq, trial = grid.fold(~unknown, False), self.track.sfreq, data.copy()
        held = grid.unfold(hold_out(known, self._rng(block)))
        hidden = unknown | held
        fill_block(self.model, data, hidden, block, Settings(), held).put(trial, block)
        # Hiding more makes a fill worse than the real one will be.
        wrong = scored_energy((trial - data) / self.unit, sfreq).sum() / max(held.sum(), 1)
        runs = self.first.runs
        expected = self.first.variance / self.unit[runs.channel, 0] ** 2
        allowed = _SLACK * min(wrong, np.average(expected, weights=runs.length))
        trial = (trial - level) / self.unit
        whole = decompose(grid.fold(trial, 0.0), method="tt", rank=max(known.shape))
        rank = list(whole.rank)

        def enough(mode: int, value: int) -> bool:
            lower = feasible("tt", known.shape, (*rank[:mode], value, *rank[mode + 1 :]))
            change = (grid.unfold(whole.truncated(lower).full()) - trial) * hidden
            return bool((scored_energy(change, sfreq) <= allowed * hidden.sum(1)).all())

        for mode in (1, 2):
            rank[mode] = bisect_left(range(rank[mode]), True, 1, key=partial(enough, mode))
        return tuple(rank)

    def _own(self, block: Block) -> np.ndarray:
        return block.mask(self.wanted, self.track.n_channels) & block.kept

    def _first(self, block: Block, where: np.ndarray) -> Fill:
        """Return the first fill of a block's samples ``where``."""
        if not self.model:
            return Fill()
        return self.first.at(block.in_track(Runs.from_mask(where).cut(block.offsets)))

    def _rng(self, block: Block) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, block.spans[0, 1]])


def _as_fill(
    block: Block, where: np.ndarray, estimator: Estimator, values: np.ndarray, variance: np.ndarray
) -> Fill:
    """Return the samples ``where`` of a block's (channels, columns) arrays."""
    pieces = Runs.from_mask(where).cut(block.offsets)
    owner = np.arange(len(pieces.start)).repeat(pieces.length)
    mean = np.bincount(owner, variance[where], len(pieces.start)) / pieces.length
    return Fill.of_pieces(block, pieces, estimator, values[where], mean)


def _complete(
    seen: np.ndarray, settings: Settings, rank: str | Shape
) -> tuple[np.ndarray, Completion]:
    """Return the model at every entry, NaN in a slice with no observed one, and the fit.

    A tensor train is also tried with time folded, which wins if it predicts clearly better.
    """
    method, folded, fits = settings.method, folding(seen.shape), []
    ways = [False, True][: 1 + (method == "tt" and len(folded.folded_shape) > 3)]
    for fold in ways if rank == "auto" else [len(rank) > 4]:
        values = folded.fold(seen) if fold else seen
        hollow = unobserved_slices(np.isnan(values))
        kept = np.ix_(*map(np.setdiff1d, map(np.arange, values.shape), hollow))
        part, full = values[kept], np.full(values.shape, np.nan)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            # The log reports both kinds: as `converged`, and as the expected error.
            fit = complete(
                part,
                method=method,
                rank=rank if isinstance(rank, str) else feasible(method, part.shape, rank),
                max_iter=_MAX_ITER,
                random_state=settings.random_state,
            )
        full[kept] = np.where(fit.outliers, part, fit.model.full())  # type: ignore[union-attr]
        error = (fit.held_out_error or 0) / _GAIN**fold + _EXACT * fold
        fits.append((error, folded.restore(full) if fold else full, fit))
    return min(fits, key=lambda each: each[0])[1:]
