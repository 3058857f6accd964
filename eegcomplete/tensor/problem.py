"""A completion problem, as the solvers receive it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .observed import Observed, observe


@dataclass(frozen=True)
class Problem:
    """Entries of unit power, zero where not `known`, and the user's options."""

    values: np.ndarray
    known: np.ndarray
    rank: Any  # as the user gave it; None to find it
    max_iter: int
    tol: float
    rng: np.random.Generator
    given: np.ndarray | None = None  # `known` with the outliers, if any are left out

    @cached_property
    def observed(self) -> Observed:
        return observe(self.values, self.known)
