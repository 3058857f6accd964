"""A fill held to a hard rank: TT-WOPT, or Tucker-NCG at a given n-rank, under the same prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...tensor import TensorTrain, Tucker, decompose, refine
from ...tensor.model import LowRank
from ..blocks import Block
from ..model.fit import SignalModel
from ..model.statistics import scored_energy
from ..outcome import Settings
from ..segments import fold, unfold
from ..track import Track
from .bridge import bridge
from .conditional import believe
from .solver import Solver

_ITERATIONS = 2
_SLACK = 0.1  # the share of the held-out error energy that a lower rank may add to a channel
_SHARES = (0.9, 0.7, 0.45, 0.2)


def segment_length(track: Track) -> int:
    """Return the length of the tensor's time mode."""
    return track.epoch or min(track.samples(1), track.n_times)


def feasible(method: str, shape: tuple[int, ...], rank: tuple[int, ...]) -> tuple[int, ...]:
    """Lower a rank until a tensor of this shape can have it."""
    if method == "tt":
        return TensorTrain.feasible(shape, rank if len(rank) == 4 else (1, *rank, 1))
    return Tucker.feasible(shape, rank)


def hold_out(missing: np.ndarray, shift: int, rng: np.random.Generator) -> np.ndarray:
    """Return a few percent of the measured samples, in the shapes of the missing ones."""
    n_channels, n_times = missing.shape
    segments = -(-n_times // shift)
    held = np.zeros_like(missing)
    for _ in range(2 * n_channels):
        move = rng.integers(n_channels), shift * rng.integers(segments)
        held |= np.roll(missing, move, (0, 1)) & ~missing
        if held.mean() > 0.03:
            break
    if not held.any():
        held = (rng.random(missing.shape) < 0.03) & ~missing
    return held & (rng.random(segments) * held.mean() < 0.1).repeat(shift)[:n_times]


@dataclass(frozen=True, eq=False)
class LowRankFit:
    """Refits each block's tensor, with segments of ``length``, at one rank.

    ``added`` is the error variance that the rank costs each channel: in all, and in the scored
    band.
    """

    method: str
    length: int
    rank: tuple[int, ...]
    added: np.ndarray

    @classmethod
    def tried_on(
        cls, block: Block, track: Track, model: SignalModel, settings: Settings
    ) -> LowRankFit:
        """Take the given rank or find one, and measure its cost, on samples held out of a block."""
        lengths, length = block.lengths, segment_length(track)
        missing = block.mask(track.unknown, track.n_channels)
        believed = believe(model, block.read(track), missing, block)
        data, missing = believed.data, believed.unknown
        held = hold_out(missing, length, np.random.default_rng(settings.random_state))
        hidden, trial = missing | held, data.copy()
        bridge(trial, hidden, lengths)
        Solver(model.sources, hidden, lengths).fill(trial)
        tensor, rank = fold(trial, length, 0.0), settings.rank
        if isinstance(rank, str):
            rank = _lowest_rank(tensor, data, held, hidden, track.sfreq)
        cut = unfold(_truncated(tensor, settings.method, rank).full(), trial.shape[1])
        change = np.where(hidden, cut - trial, 0)
        energy = np.array([(change**2).sum(1), scored_energy(change, track.sfreq)])
        count = hidden.sum(1)
        # A channel with nothing hidden here is taken to be like the others.
        added = np.where(count, energy / count.clip(1), energy.sum(1, keepdims=True) / count.sum())
        return cls(settings.method, length, rank, added)

    def refit(self, solver: Solver, data: np.ndarray, missing: np.ndarray) -> None:
        """Replace the fill in ``data`` by the model's, starting from its truncated SVD."""
        tensor, holes = fold(data, self.length, 0.0), fold(missing, self.length, False)
        first, width = data[missing], data.shape[1]
        start = _truncated(tensor, self.method, self.rank)
        # A departure from the prior weighs like a misfit where the prior is loosest. With less,
        # the missing entries are spent on fitting the observed ones.
        precision = solver.sources.unmixing.T**2 @ solver.sources.precision(
            4 * solver.sources.order
        )
        weight = np.median(1 / precision[:, 1:].min(1))

        def penalty(model: np.ndarray) -> tuple[float, np.ndarray]:
            # It is quadratic about its minimum, which is the first fill.
            change, gradient = np.zeros((2, *data.shape))
            change[missing] = unfold(model, width)[missing] - first
            gradient[missing] = weight * solver.gradient(change)
            return float(np.vdot(change, gradient)) / 2, fold(gradient, self.length, 0.0)

        model = refine(start, tensor, holes, penalty=penalty, n_iter=_ITERATIONS, tol=1e-3)
        data[missing] = unfold(model.full(), width)[missing]


def _truncated(tensor: np.ndarray, method: str, rank: tuple[int, ...]) -> LowRank:
    return decompose(tensor, method=method, rank=feasible(method, tensor.shape, rank))


def _lowest_rank(
    filled: np.ndarray, truth: np.ndarray, held: np.ndarray, hidden: np.ndarray, sfreq: float
) -> tuple[int, ...]:
    """Return the lowest TT-ranks that add little to the error on the held-out samples.

    What a rank adds is measured on all hidden samples, channel by channel: a weak component may
    be all that a lost channel has.
    """
    full = decompose(filled, method="tt", rank=max(filled.shape))
    first = unfold(filled, truth.shape[1])
    wrong = scored_energy((first - truth) * held, sfreq).sum() / max(held.sum(), 1)
    allowed = _SLACK * wrong * hidden.sum(1)
    rank = full.rank
    for mode in (1, 2):
        for share in _SHARES:
            lower = (*rank[:mode], max(1, round(share * full.rank[mode])), *rank[mode + 1 :])
            model = full.truncated(feasible("tt", filled.shape, lower)).full()
            added = scored_energy((unfold(model, truth.shape[1]) - first) * hidden, sfreq)
            if (added > allowed).any():
                break
            rank = lower
    return rank
