"""Observed entries set aside to judge a rank, in pieces shaped like the missing ones."""

from __future__ import annotations

from math import ceil

import numpy as np

from .algebra import Shape, around
from .checks import unobserved_slices

_SHARE = 0.1
_ENOUGH = 20_000  # pieces, which fix an error to about 1%


def hold_out(known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of observed entries that leaves every slice some of its own.

    Where whole fibres or long runs are missing, so are those held out: scattered entries are far
    easier to predict, and would call for ranks that say nothing about a lost fibre.
    """
    held = _draw(known, _piece(known), rng)
    return held if held.any() else _draw(known, (1,) * known.ndim, rng)


def _draw(known: np.ndarray, piece: Shape, rng: np.random.Generator) -> np.ndarray:
    corners = known[tuple(slice(None, None, length) for length in piece)]
    seen = np.flatnonzero(corners)
    count = min(ceil(_SHARE * len(seen)), _ENOUGH)
    chosen = np.zeros(corners.shape, bool)
    chosen.put(rng.choice(seen, count, replace=False), True)
    for mode, length in enumerate(piece):
        if length > 1:
            chosen = chosen.take(np.arange(known.shape[mode]) // length, mode)
    held = chosen & known
    for mode, starved in enumerate(unobserved_slices(held | ~known)):
        np.moveaxis(held, mode, 0)[starved] = False
    return held


def _piece(known: np.ndarray) -> Shape:
    """Return the distance along each mode over which the mask stays correlated."""
    share = np.count_nonzero(known) / known.size
    lengths = []
    for mode, size in enumerate(known.shape):
        view = around(known, mode)
        changes = float(np.count_nonzero(view[:, 1:] != view[:, :-1]))
        by_chance = 2 * share * (1 - share) * view[:, 1:].size
        lengths.append(max(1, min(size, round(by_chance / max(changes, 1e-9)))))
    return tuple(lengths)
