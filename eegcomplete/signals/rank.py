"""The n-rank of a track's tensor, from a bounded sample of its segments."""

from __future__ import annotations

import numpy as np

from ..tensor import Folding, TensorTrain, Tucker
from ..tensor.algebra import Shape
from ..tensor.model import descend, grow
from ..tensor.nrank import rank_above_noise
from ..tensor.observed import Dense
from .blocks import Block
from .fill.bridge import bridge
from .fill.result import Fill
from .runs import Runs
from .segments import Grid, shape_of
from .track import Track

_VALUES = 1 << 17, 1 << 20  # in the sample: as a rule, and at most
_SEGMENTS = 24  # in the sample, if they fit
_FIBRES = 400  # along the segments, on which low rank is tried
_UNEXPLAINED = 0.3  # the most variance that a low rank leaves, as a share of all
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


def estimate_rank(track: Track, first: Fill, rms: np.ndarray, gaps: Runs) -> tuple[Shape, bool]:
    """Return the n-rank of what stands above the noise, and whether low rank may beat ``first``.

    Both come from the least damaged segments. Low rank may win if, on observed samples alone,
    it leaves little more than the noise, or less than the error expected of ``first``.
    """
    n_channels, length, total = shape = shape_of(track)
    starts = np.arange(max(track.n_times // length, 1)) * length
    lost = (track.unlearnable | gaps.on(np.arange(n_channels))).count_in(
        n_channels, starts, starts + length
    )
    usual, most = (values // (n_channels * length) for values in _VALUES)
    count = min(max(usual, min(_SEGMENTS, most), 2), len(starts))
    spread = np.arange(len(starts)) * 0.6180339887 % 1
    starts = np.sort(starts[np.lexsort([spread, lost.mean(0) // (length / 20)])[:count]])
    block = Block(starts[:, None] + [0, 0, length, length])
    grid, data, unknown = (
        Grid(track, block),
        block.read(track),
        block.mask(track.unknown, n_channels),
    )
    level, rest = grid.offsets(data, unknown), unknown.copy()
    rest.put(first.put(data, block), False)
    data -= level
    bridge(data, rest, block.lengths)
    values = grid.fold(data)
    rank, noise = rank_above_noise(values)
    # Segments that share little each add to the rank.
    segments = round(rank[2] * total / count) if 2 * rank[2] > count > 1 else rank[2]
    rank = Tucker.feasible(shape, (*rank[:2], segments))
    if not first.runs:
        return rank, False
    error = np.average(first.variance / rms[first.runs.channel] ** 2, weights=first.runs.length)
    allowed = max(3 * noise, min(error, _UNEXPLAINED) * np.median(rms) ** 2)
    return rank, _leaves_under(allowed, values, ~grid.fold(unknown, True))


def _leaves_under(variance: float, values: np.ndarray, known: np.ndarray) -> bool:
    """Tell whether a few segments span the others, to within this variance of what is `known`."""
    rng, known = np.random.default_rng(0), known.reshape(-1, known.shape[2])
    rows = rng.permutation(np.flatnonzero(known.any(1)))[:_FIBRES]
    known = known[rows]
    rank = (min(int(0.4 * known.sum() / max(len(rows), 1)), 16, len(rows) // 4),) * 2
    if not rank[0]:
        return False
    seen = Dense(np.where(known, values.reshape(-1, known.shape[1])[rows], 0), known)
    loss = descend(grow(Tucker.empty(known.shape), seen, rank, rng), seen, 20, 0.05)[1].loss[-1]
    share = loss**2 / (1 - Tucker.n_free(known.shape, rank) / seen.count)
    return share < _UNEXPLAINED and share * seen.energy / seen.count < variance
