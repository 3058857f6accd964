"""Observed entries set aside to judge a rank, in pieces shaped like the missing ones."""

from __future__ import annotations

from math import ceil, prod

import numpy as np

from .algebra import Shape, around
from .checks import unobserved_slices

_SHARE = 0.1
_ENOUGH = 20_000  # pieces, which fix an error to about 1%
_FAINT = 0.05  # a correlation of neighbours in the mask that is taken for none


def hold_out(
    known: np.ndarray, rng: np.random.Generator, like: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask of observed entries that leaves every slice some of its own.

    Where whole fibres or long runs are missing, so are those held out: scattered entries are far
    easier to predict, and would call for ranks that say nothing about a lost fibre. Where both
    kinds are missing, both are held out, in the same proportion. `like` is the mask to imitate,
    if that is not `known`.
    """
    single = (1,) * known.ndim
    piece, alone = _texture(known if like is None else like)
    share = min(_SHARE, _ENOUGH * prod(piece) / max(1, int(np.count_nonzero(known))))
    held = _draw(known, {piece: share * (1 - alone), single: share * alone}, rng)
    return held if held.any() else _draw(known, {single: share}, rng)


def _draw(known: np.ndarray, shares: dict[Shape, float], rng: np.random.Generator) -> np.ndarray:
    held = np.zeros(known.shape, bool)
    for piece, share in shares.items():
        corners = known[tuple(slice(None, None, length) for length in piece)]
        seen = np.flatnonzero(corners)
        chosen = np.zeros(corners.shape, bool)
        chosen.put(rng.choice(seen, ceil(share * len(seen)), replace=False), True)
        for mode, length in enumerate(piece):
            if length > 1:
                chosen = chosen.take(np.arange(known.shape[mode]) // length, mode)
        held |= chosen & known
    for mode, starved in enumerate(unobserved_slices(held | ~known)):
        np.moveaxis(held, mode, 0)[starved] = False
    return held


def _texture(known: np.ndarray) -> tuple[Shape, float]:
    """Return the shape of the missing pieces, and the share of missing entries that lie alone.

    Along a mode, the mask's variogram is ``alone + (1 - alone) * lag / length`` up to the pieces'
    length. The nugget ``alone`` is read off the mode in which the pieces are longest.
    """
    steps = [_variogram(known, mode, 1) for mode in range(known.ndim)]
    mode, lag = int(np.argmin(steps)), 2
    if steps[mode] > 1 - _FAINT - 3 / np.sqrt(known.size):
        return (1,) * known.ndim, 1.0
    while _variogram(known, mode, 2 * lag) < (1 + steps[mode]) / 2:
        lag *= 2
    slope = (_variogram(known, mode, lag) - steps[mode]) / (lag - 1)
    alone = max(0.0, steps[mode] - slope)
    lengths = ((1 - alone) / max(step - alone, 1e-9) for step in steps)
    piece = tuple(np.clip(list(map(round, lengths)), 1, known.shape).tolist())
    return piece, alone if prod(piece) > 1 else 1.0


def _variogram(known: np.ndarray, mode: int, lag: int) -> float:
    """Return how often entries `lag` apart differ, over how often they would by chance."""
    share, view = np.count_nonzero(known) / known.size, around(known, mode)
    by_chance = 2 * share * (1 - share) * view[:, lag:].size
    changes = np.count_nonzero(view[:, lag:] != view[:, :-lag])
    return float(changes / by_chance) if by_chance else 1.0
