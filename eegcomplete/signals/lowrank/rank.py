"""The n-rank of a track's tensor, from a bounded sample of its segments."""

from __future__ import annotations

import numpy as np

from ...tensor import Folding, TensorTrain, Tucker, n_rank
from ...tensor.algebra import Shape
from ...tensor.model import descend, grow
from ...tensor.observed import Dense
from ..blocks import Block
from ..bridge import bridge
from ..fill import Fill
from ..runs import Runs
from ..statistics import detrended
from ..track import Track
from .segments import Grid, shape_of

_VALUES = 1 << 17, 1 << 20  # in the sample: as a rule, and at most
_SEGMENTS = 24  # in the sample, if they fit
_FIBRES = 400  # along the segments, on which low rank is tried
_UNEXPLAINED = 0.3  # the most variance that a low rank leaves, as a share of all
_MARGIN = 3.0  # times the variance of white sensor noise, which it may leave in any case
_EMPTY = 1e-12  # of the largest eigenvalue: the rounding of single precision
_FAINT = 1e-2  # of the median eigenvalue: what rounding or a fill leaves in the null space
_DIGIT = 16  # the longest mode of a folded time axis


def folding(shape: Shape) -> Folding:
    """Return the folding of a tensor's time mode into short ones."""
    return Folding(shape, 1, base=_DIGIT)


def feasible(method: str, shape: Shape, rank: Shape) -> Shape:
    """Lower a rank until a tensor of this shape can have it. Over four TT-ranks mean folding."""
    if method == "tucker":
        return Tucker.feasible(shape, rank)
    folded = folding(shape).folded_shape if len(shape) == 3 else shape
    if len(rank) not in (2, 4, len(folded) + 1):
        raise ValueError(
            f"rank must hold two TT-ranks, or be as in log.rank: four, or {len(folded) + 1} for a "
            f"folded time axis of {shape[1]} samples; got {rank}."
        )
    rank = (1, *rank, 1) if len(rank) == 2 else rank
    return TensorTrain.feasible(shape if len(rank) == 4 else folded, rank)


def units(track: Track, rms: np.ndarray) -> np.ndarray:
    """Return the (channels, 1) median RMS of each one's kind, as MEG has two in one tensor."""
    kinds = track.sensors().kinds if track.sensors else np.zeros(len(rms), int)
    medians = {kind: np.median(rms[kinds == kind]) or 1.0 for kind in np.unique(kinds)}
    return np.array([[medians[kind]] for kind in kinds])


def estimate_rank(
    track: Track, first: Fill, rms: np.ndarray, unit: np.ndarray, gaps: Runs
) -> tuple[Shape, bool]:
    """Return the n-rank of what stands above the noise, and whether low rank may beat ``first``.

    Both come from the least damaged segments. Low rank may win if, on observed samples alone,
    it leaves little more than the noise, or less than the error expected of ``first``.
    """
    n_channels, length, total = shape = shape_of(track)
    starts = np.arange(max(track.n_times // length, 1)) * length
    lost = (track.unlearnable | gaps.on(np.arange(n_channels))).count_in(
        n_channels, starts, starts + length
    )
    fewest, most = (values // (n_channels * length) for values in _VALUES)
    count = min(max(fewest, min(_SEGMENTS, most), 2), len(starts))
    spread = np.arange(len(starts)) * 0.6180339887 % 1
    starts = np.sort(starts[np.lexsort([spread, lost.mean(0) // (length / 20)])[:count]])
    block = Block(starts[:, None] + [0, 0, length, length])
    grid, data, unknown = (
        Grid(track, block),
        block.read(track),
        block.mask(track.unknown, n_channels),
    )
    level, rest = grid.offsets(data, unknown), unknown & ~block.mask(first.runs, n_channels)
    first.put(data, block)
    data = (data - level) / unit
    bridge(data, rest, block.lengths)
    values = grid.fold(data)
    windows = values.swapaxes(1, 2)
    noise = _unshared(detrended(windows))
    rank = tuple(max(1, each) for each in n_rank(values, noise=np.sqrt(noise)))
    # Where over a quarter of the segments add to the rank, those outside the sample do too.
    segments = round(rank[2] * total / count) if rank[2] > max(count / 4, 1) else rank[2]
    rank = Tucker.feasible(shape, (*rank[:2], segments))
    if not first.runs:
        return rank, False
    error = np.average(first.variance / rms[first.runs.channel] ** 2, weights=first.runs.length)
    left = _left_by_low_rank(values, ~grid.fold(unknown, True))
    if left < min(error, _UNEXPLAINED):
        return rank, True
    return rank, left < _MARGIN * noise and left < _MARGIN * _unshared(np.diff(windows)) / 2


def _unshared(windows: np.ndarray) -> float:
    """Return the sensor noise: the variance that a regression on the others leaves of a channel.

    It is the harmonic mean of the covariance's eigenvalues, scaled to the median of the (channels,
    windows, times). Those that a reference has emptied are left out; if most are, it is zero.
    """
    flat = windows.reshape(len(windows), -1)
    power, axes = np.linalg.eigh(flat @ flat.T)
    some = power[power > _EMPTY * power[-1]]
    if 2 * len(some) <= min(flat.shape):
        return 0.0
    held = power > _FAINT * np.median(some)
    whitened = (axes[:, held] / power[held]).T @ flat
    energy = np.sum(whitened**2, 0).reshape(windows.shape[1:]).sum(1)
    harmonic = 1 / np.mean(1 / power[held]) / max(flat.shape[1] - held.sum(), 1)
    return float(harmonic * np.median(energy) / energy.mean())


def _left_by_low_rank(values: np.ndarray, known: np.ndarray) -> float:
    """Return the variance that a few segments leave of what is `known`; inf if that is much."""
    rng, known = np.random.default_rng(0), known.reshape(-1, known.shape[2])
    rows = rng.permutation(np.flatnonzero(known.any(1)))[:_FIBRES]
    known = known[rows]
    rank = (min(int(0.4 * known.sum() / max(len(rows), 1)), 16, len(rows) // 4),) * 2
    if not rank[0]:
        return np.inf
    seen = Dense(np.where(known, values.reshape(-1, known.shape[1])[rows], 0), known)
    loss = descend(grow(Tucker.empty(known.shape), seen, rank, rng), seen, 20, 0.05)[1].loss[-1]
    share = loss**2 / (1 - Tucker.n_free(known.shape, rank) / seen.count)
    return float(share * seen.energy / seen.count) if share < _UNEXPLAINED else np.inf
