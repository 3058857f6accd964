"""Tucker-NCG and TT-WOPT as published: low rank alone, with no prior."""

from __future__ import annotations

import warnings
from itertools import pairwise

import numpy as np

from ...tensor import Completion, ConvergenceWarning, UndeterminedWarning, complete
from ..blocks import Block
from ..outcome import Estimator, Progress, Settings
from ..runs import Runs
from ..segments import fold, unfold
from ..track import Track
from .lowrank import feasible, hold_out, segment_length
from .result import Fill

_VALUES = 1 << 22
_MAX_ITER = 200


def complete_track(
    track: Track, settings: Settings, progress: Progress
) -> tuple[Fill, np.ndarray, tuple[int, ...]]:
    """Complete the track tensor by tensor; return the fill, each channel's RMS, and the rank."""
    blocks = [b for b in _tensors(track) if b.mask(track.missing, track.n_channels).any()]
    parts = []
    for block in blocks:
        parts.append(_complete_block(track, block, settings))
        progress(len(parts), len(blocks))
    fills, powers, ranks = zip(*parts, strict=True)
    rank = np.max([rank for rank in ranks if rank] or [()], axis=0)
    return Fill.join(fills), np.sqrt(np.max(powers, axis=0)), tuple(rank.tolist())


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


def _complete_block(
    track: Track, block: Block, settings: Settings
) -> tuple[Fill, np.ndarray, tuple]:
    """Return a block's fill, power and rank. A second fit, with more hidden, gives the error."""
    length, n_channels = segment_length(track), track.n_channels
    avoided = block.mask(track.avoid, 1)
    data, unknown = block.read(track), block.mask(track.unknown, n_channels) | avoided
    level = data.sum(1, where=~unknown, keepdims=True) / (~unknown).sum(1, keepdims=True).clip(1)
    data = np.where(unknown, np.nan, data - level)
    estimate, completion = _complete(data, length, settings, settings.rank)
    power = np.sum(data**2, 1, where=~unknown) / (~unknown).sum(1).clip(1)
    if completion is None:
        return Fill(), power, ()
    held = hold_out(unknown, length, np.random.default_rng(settings.random_state))
    trial = _complete(np.where(held, np.nan, data), length, settings, completion.rank)[0]
    held &= np.isfinite(trial)
    wrong, size = (np.sum(part**2, 1, where=held) for part in (trial - data, data))
    share = np.full(n_channels, wrong.sum() / size.sum() if size.any() else 1.0)
    np.divide(wrong, size, out=share, where=size > 0)
    filled = block.mask(track.missing, n_channels) & np.isfinite(estimate)
    runs = Runs.from_mask(filled, block.spans[0, 0])
    values, variance = (estimate + level)[filled], (share * power)[runs.channel]
    made = {Estimator.LOW_RANK: runs}
    fill = Fill(runs, values, variance, made, None, completion.loss, completion.converged)
    return fill, power, np.ravel(completion.rank).tolist()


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
