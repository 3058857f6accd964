"""The distribution of a block's missing samples: each stretch goes to the solver that suits it."""

from __future__ import annotations

import numpy as np

from ..model.sources import Sources
from .separable import SeparableSolver, separable
from .solver import TOLERANCE, Solver


class Posterior:
    """Takes the arguments of `Solver`, and has its methods."""

    def __init__(self, sources: Sources, missing: np.ndarray, lengths: np.ndarray) -> None:
        direct = separable(missing, lengths)
        self._missing, self._lengths = missing, lengths
        self._parts = [
            (some, solver(sources, _part(missing, some), lengths[some]))
            for some, solver in ((direct, SeparableSolver), (~direct, Solver))
            if some.any()
        ]

    def fill(
        self, data: np.ndarray, tol: float = TOLERANCE, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Improve the rough fill in centred ``data`` in place; return the relative residuals."""
        for some, solver in self._parts:
            part = _part(data, some)
            history = solver.fill(part, tol, rng)
            if part is not data:
                stretches = data.reshape(len(data), len(some), -1)
                stretches[:, some] = part.reshape(len(data), some.sum(), -1)
        return history

    def draw_error(self, rng: np.random.Generator) -> np.ndarray:
        """Draw what a fill cannot know, for the missing samples row after row."""
        parts = [solver.draw_error(rng) for _, solver in self._parts]
        if len(parts) == 1:
            return parts[0]
        stretch = np.nonzero(self._missing)[1] // self._lengths[0]
        joined = np.empty(len(stretch))
        for (some, _), part in zip(self._parts, parts, strict=True):
            joined[some[stretch]] = part
        return joined


def _part(array: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Return all stretches of (channels, samples), or a copy of some of equal length."""
    if stretches.all():
        return array
    part = array.reshape(len(array), len(stretches), -1).compress(stretches, 1)
    return part.reshape(len(array), -1)
