"""Tucker-NCG and TT-WOPT as published: low rank alone, with no prior."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..tensor import Completion, ConvergenceWarning, UndeterminedWarning, complete
from .blocks import Block
from .ledger import Ledger, Progress
from .lowrank import feasible, hold_out, segment_length
from .runs import Runs
from .segments import fold, unfold
from .track import Outcome, Reason, Settings, Track
from .verdict import Verdict

_VALUES = 1 << 22
_MAX_ITER = 200


@dataclass(frozen=True, eq=False)
class Part:
    """One tensor's fill: ``values`` for the samples ``filled``, and their ``error`` by channel."""

    block: Block
    filled: np.ndarray
    values: np.ndarray
    error: np.ndarray
    completion: Completion | None


def complete_track(
    track: Track, settings: Settings, verdict: Verdict, outcome: Outcome, progress: Progress | None
) -> Outcome:
    """Fill the track tensor by tensor, and return ``outcome`` with the results."""
    blocks = [b for b in _tensors(track) if b.mask(track.missing, track.n_channels).any()]
    parts = []
    for block in blocks:
        parts.append(_complete_block(track, block, settings))
        runs = Runs.from_mask(parts[-1].filled, block.spans[0, 0])
        verdict.judge(runs, parts[-1].error[runs.channel])
        if progress:
            progress(len(parts), len(blocks))
    ledger = Ledger(track, verdict.repaired(), False, None)
    verdict.refuse(Reason.UNOBSERVED_SLICE, track.missing - ledger.repaired)
    for part in parts:
        data, changed = part.block.read(track), part.block.mask(ledger.repaired, track.n_channels)
        data[changed] = part.values[changed[part.filled]]
        ledger.store(part.block, np.arange(track.n_channels), data, changed, None)
    fits = [part.completion for part in parts if part.completion]
    outcome = replace(outcome, repaired=ledger.repaired)
    if not fits:
        return outcome
    rank = tuple(np.max([fit.rank for fit in fits], axis=0).tolist())
    history = max((fit.loss for fit in fits), key=len)
    return replace(outcome, rank=rank, history=history, converged=all(f.converged for f in fits))


def _tensors(track: Track) -> list[Block]:
    """Cut the track into tensors of whole segments; joined recordings are kept apart."""
    length = segment_length(track)
    size = max(_VALUES // (track.n_channels * length), 2) * length
    borders = np.r_[0, [] if track.epoch else track.breaks, track.n_times].astype(int)
    blocks = []
    for first, last in pairwise(borders):
        segments = np.arange(first, last, length)
        starts = [part[0] for part in np.array_split(segments, -(-(last - first) // size))]
        for start, stop in zip(starts, [*starts[1:], last], strict=True):
            blocks.append(Block(np.array([[start, start, stop, stop]])))
    return blocks


def _complete_block(track: Track, block: Block, settings: Settings) -> Part:
    """Complete a block, and judge it by a second fit with more samples hidden."""
    length, n_channels = segment_length(track), track.n_channels
    avoided = block.mask(track.avoid, 1)
    data, unknown = block.read(track), block.mask(track.unknown, n_channels) | avoided
    level = data.sum(1, where=~unknown, keepdims=True) / (~unknown).sum(1, keepdims=True).clip(1)
    data = np.where(unknown, np.nan, data - level)
    estimate, completion = _complete(data, length, settings, settings.rank)
    error = np.ones(n_channels)
    if completion is not None:
        held = hold_out(unknown, length, np.random.default_rng(settings.random_state))
        trial = _complete(np.where(held, np.nan, data), length, settings, completion.rank)[0]
        held &= np.isfinite(trial)
        wrong, size = (np.sum(part**2, 1, where=held) for part in (trial - data, data))
        if size.any():
            error = np.sqrt(
                np.where(size > 0, wrong, wrong.sum()) / np.where(size > 0, size, size.sum())
            )
    filled = block.mask(track.missing, n_channels) & np.isfinite(estimate)
    return Part(block, filled, (estimate + level)[filled], error, completion)


def _complete(
    data: np.ndarray, length: int, settings: Settings, rank: str | int | tuple[int, ...]
) -> tuple[np.ndarray, Completion | None]:
    """Return the completed data; a slice with no observed entry stays NaN."""
    tensor = fold(data, length)
    seen = np.isfinite(tensor)
    if not seen.any():
        return data, None
    kept = np.ix_(seen.any((1, 2)), seen.any((0, 2)), seen.any((0, 1)))
    if isinstance(rank, tuple):
        rank = feasible(settings.method, tensor[kept].shape, rank)
    with warnings.catch_warnings():
        # The outcome reports both: as `converged`, and as the held-out error.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", UndeterminedWarning)
        completion = complete(
            tensor[kept],
            method=settings.method,
            rank=rank,
            max_iter=_MAX_ITER,
            random_state=settings.random_state,
        )
    tensor[kept] = completion.tensor
    return unfold(tensor, data.shape[1]), completion
