"""Tucker-NCG and TT-WOPT as published: low rank alone, with no prior."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from ..tensor import Completion, ConvergenceWarning, UndeterminedWarning, complete
from .blocks import Block
from .lowrank import feasible, hold_out, segment_length
from .runs import Runs
from .segments import fold, unfold
from .track import Settings, Track

_VALUES = 1 << 22
_MAX_ITER = 200


@dataclass(frozen=True, eq=False)
class Part:
    """One tensor's fill: ``values`` for the samples ``filled``, and their ``error`` by channel."""

    block: Block
    filled: np.ndarray
    values: np.ndarray
    error: np.ndarray
    rms: np.ndarray
    completion: Completion | None


def tensors(track: Track) -> list[Block]:
    """Cut the track into tensors of whole segments; joined recordings are kept apart."""
    length = segment_length(track)
    size = max(_VALUES // (track.n_channels * length), 2) * length
    borders = np.r_[0, [] if track.epoch else track.breaks, track.n_times].astype(int)
    blocks = []
    for first, last in zip(borders[:-1], borders[1:], strict=True):
        segments = np.arange(first, last, length)
        starts = [part[0] for part in np.array_split(segments, -(-(last - first) // size))]
        for start, stop in zip(starts, [*starts[1:], last], strict=True):
            blocks.append(Block(np.array([[start, start, stop, stop]])))
    return blocks


def complete_block(track: Track, block: Block, settings: Settings) -> Part:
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
    rms = np.sqrt(np.nansum(data**2, 1) / (~unknown).sum(1).clip(1))
    return Part(block, filled, (estimate + level)[filled], error, rms, completion)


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
        warnings.simplefilter("ignore", (ConvergenceWarning, UndeterminedWarning))  # type: ignore[arg-type]
        completion = complete(
            tensor[kept],
            method=settings.method,
            rank=rank,
            max_iter=_MAX_ITER,
            tol=1e-4,
            random_state=settings.random_state,
        )
    tensor[kept] = completion.tensor
    return unfold(tensor, data.shape[1]), completion
