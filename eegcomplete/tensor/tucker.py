"""The Tucker model: a core, multiplied by one factor matrix along each mode."""

from __future__ import annotations

from math import prod
from typing import Self

import numpy as np

from .algebra import (
    Matrix,
    Shape,
    extend_basis,
    leading_vectors,
    mode_inner,
    mode_product,
    mode_products,
    pad,
    turn_basis,
    unfold,
)
from .model import LowRank, Parts, Pullback


class Tucker(LowRank):
    """A tensor ``core x_1 factors[0] x_2 factors[1] ...``, whose rank is the core's shape."""

    @property
    def factors(self) -> Parts:
        """One matrix of shape (size, rank) for each mode."""
        return self.parts[:-1]

    @property
    def core(self) -> np.ndarray:
        """The weight of each product of the factors' columns."""
        return self.parts[-1]

    @property
    def shape(self) -> Shape:
        return tuple(len(factor) for factor in self.factors)

    @property
    def rank(self) -> Shape:
        return self.core.shape

    @staticmethod
    def feasible(shape: Shape, rank: int | Shape) -> Shape:
        ranks = np.minimum(shape, rank).tolist()
        return tuple(min(each, prod(ranks) // max(each, 1)) for each in ranks)

    @staticmethod
    def n_free(shape: Shape, rank: Shape) -> int:
        return prod(rank) + sum(r * (size - r) for size, r in zip(shape, rank, strict=True))

    @staticmethod
    def part_shapes(shape: Shape, rank: Shape) -> list[Shape]:
        return [*zip(shape, rank, strict=True), rank]

    @classmethod
    def from_full(cls, tensor: np.ndarray, rank: Shape) -> Self:
        """Return the sequentially truncated higher-order SVD."""
        factors = []
        for mode, count in enumerate(rank):
            factors.append(leading_vectors(unfold(tensor, mode), count))
            tensor = mode_product(tensor, factors[-1].T, mode)
        return cls([*factors, tensor])

    def inner(self, split: int) -> int:
        return min(prod(self.rank[:split]), prod(self.rank[split:]))

    def halves(self, split: int) -> tuple[np.ndarray, np.ndarray, Pullback]:
        core = self.core.reshape(prod(self.rank[:split]), -1)
        on_left = core.shape[0] >= core.shape[1]
        identity = np.eye(min(core.shape))
        sides = self.factors[:split], self.factors[split:]
        lefts = _expand(core if on_left else identity, sides[0])
        rights = _expand(identity if on_left else core.T, sides[1])

        def pullback(d_left: np.ndarray, d_right: np.ndarray) -> Parts:
            *first, left_core = _contract(d_left, lefts, sides[0])
            *second, right_core = _contract(d_right, rights, sides[1])
            return [*first, *second, (left_core if on_left else right_core.T).reshape(self.rank)]

        return lefts[0].reshape(-1, len(identity)), rights[0].reshape(-1, len(identity)), pullback

    def precondition(self, gradients: Parts, damping: float) -> Parts:
        bases, triangles = zip(*map(np.linalg.qr, self.factors), strict=True)
        inverses = [np.linalg.inv(triangle) for triangle in triangles]
        core = mode_products(self.core, triangles)
        steps = []
        for mode, inverse in enumerate(inverses):
            gram = inverse @ mode_inner(core, core, mode) @ inverse.T
            steps.append(turn_basis(bases[mode], triangles[mode], gradients[mode], gram, damping))
        return [*steps, mode_products(gradients[-1], [each @ each.T for each in inverses])]

    def _orthonormal(self) -> tuple[Parts, np.ndarray]:
        bases, triangles = zip(*map(np.linalg.qr, self.factors), strict=True)
        return bases, mode_products(self.core, triangles)

    def grown(self, rank: Shape, residual: Matrix, rng: np.random.Generator) -> Self:
        bases, core = self._orthonormal()
        factors = []
        for mode, basis in enumerate(bases):
            residual = residual.reshape(len(basis), -1) if mode else residual
            factors.append(extend_basis(basis, residual, rank[mode], rng))
            residual = residual.T @ factors[-1]  # which brings the next mode to the front
        return type(self)([*factors, pad(core, rank)])

    def truncated(self, rank: Shape) -> Self:
        bases, core = self._orthonormal()
        small = self.from_full(core, rank)
        return type(self)([*map(np.matmul, bases, small.factors), small.core])


def _expand(columns: np.ndarray, factors: Parts) -> list[np.ndarray]:
    """Read each column as a core and apply the factors. Stage n has those from n on applied."""
    stages = [columns.reshape(*(factor.shape[1] for factor in factors), -1)]
    for mode in reversed(range(len(factors))):
        stages.insert(0, mode_product(stages[0], factors[mode], mode))
    return stages


def _contract(gradient: np.ndarray, stages: Parts, factors: Parts) -> list[np.ndarray]:
    """Carry a gradient back through `_expand`, to the factors and lastly the columns."""
    gradient, gradients = gradient.reshape(stages[0].shape), []
    for mode, factor in enumerate(factors):
        gradients.append(mode_inner(gradient, stages[mode + 1], mode))
        gradient = mode_product(gradient, factor.T, mode)
    return [*gradients, gradient.reshape(-1, gradient.shape[-1])]
