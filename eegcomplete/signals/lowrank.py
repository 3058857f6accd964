"""A fill held to a hard rank: TT-WOPT, or Tucker-NCG at a given n-rank, under the same prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..tensor import TensorTrain, Tucker, decompose, refine
from .bridge import bridge
from .prior import Prior
from .segments import fold, unfold
from .solver import Solver
from .track import Settings, Track

_ITERATIONS = 8
_SLACK = 1.02  # a lower rank is taken while its held-out error stays within this factor
_SHARES = (0.95, 0.9, 0.8, 0.7, 0.55, 0.4, 0.25, 0.1)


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


@dataclass
class LowRankFit:
    """Refits each block's tensor at one rank. With ``rank`` None, `choose` finds it."""

    method: str
    length: int
    rank: tuple[int, ...] | None
    seed: int

    @classmethod
    def asked_for(cls, settings: Settings, track: Track) -> LowRankFit | None:
        """Return None for the default, whose rank is soft: it lies in the prior's variances."""
        rank = None if isinstance(settings.rank, str) else tuple(settings.rank)
        if rank is None and settings.method == "tucker":
            return None
        return cls(settings.method, segment_length(track), rank, settings.random_state)

    def choose(
        self, prior: Prior, data: np.ndarray, missing: np.ndarray, lengths: np.ndarray
    ) -> None:
        """Find the lowest TT-ranks that predict held-out samples about as well as any."""
        if self.rank is not None:
            return
        held = hold_out(missing, self.length, np.random.default_rng(self.seed))
        trial = data.copy()
        bridge(trial, missing | held, lengths)
        Solver(prior, missing | held, lengths).fill(trial)
        tensor = fold(trial, self.length, 0.0)
        full = decompose(tensor, method="tt", rank=max(tensor.shape))

        def errors(rank: tuple[int, ...]) -> np.ndarray:
            model = full.truncated(feasible("tt", tensor.shape, rank)).full()
            wrong = np.where(held, unfold(model, data.shape[1]) - data, 0)
            return np.linalg.norm(wrong, axis=1)[held.any(1)]

        # Judged channel by channel, or the largest would decide for all.
        rank, least = list(full.rank), errors(full.rank)
        for mode in (1, 2):
            for share in _SHARES:
                lower = [*rank[:mode], max(1, round(share * full.rank[mode])), *rank[mode + 1 :]]
                if not held.any() or (errors(tuple(lower)) > _SLACK * least).mean() > 0.1:
                    break
                rank = lower
        self.rank = tuple(rank)

    def refit(self, solver: Solver, data: np.ndarray, missing: np.ndarray) -> None:
        """Replace the fill in ``data`` by the model's, starting from its truncated SVD."""
        assert self.rank is not None
        tensor, holes = fold(data, self.length, 0.0), fold(missing, self.length, False)
        first, width = data[missing], data.shape[1]
        # The penalty's stiffest direction weighs as much as the misfit of one sample.
        weight = 1 / solver.prior.channel_lags[:, 0].max()

        def penalty(model: np.ndarray) -> tuple[float, np.ndarray]:
            # It is quadratic about its minimum, which is the first fill.
            change, gradient = np.zeros((2, *data.shape))
            change[missing] = unfold(model, width)[missing] - first
            gradient[missing] = weight * solver.gradient(change)
            return float(np.vdot(change, gradient)) / 2, fold(gradient, self.length, 0.0)

        rank = feasible(self.method, tensor.shape, self.rank)
        start = decompose(tensor, method=self.method, rank=rank)
        model = refine(start, tensor, holes, penalty=penalty, n_iter=_ITERATIONS, tol=1e-3)
        data[missing] = unfold(model.full(), width)[missing]
