"""The CP model: a sum of tensors of rank one."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Self

import numpy as np

from .algebra import Matrix, Shape, around, khatri_rao
from .model import LowRank, Parts, Pullback, flatten
from .observed import Observed
from .optimize import Cost

_TINY = 1e-100


class CP(LowRank):
    """A tensor ``x[i, j, ...] = sum(factors[0][i] * factors[1][j] * ...)``, of rank (terms,)."""

    @property
    def factors(self) -> Parts:
        """One matrix of shape (size, terms) for each mode."""
        return self.parts

    @property
    def shape(self) -> Shape:
        return tuple(len(factor) for factor in self.factors)

    @property
    def rank(self) -> Shape:
        return (self.factors[0].shape[1],)

    @staticmethod
    def feasible(shape: Shape, rank: int | Shape) -> Shape:
        return (min(int(np.max(rank)), prod(shape) // max(shape)),)

    @staticmethod
    def n_free(shape: Shape, rank: Shape) -> int:
        sizes = [size for size in shape if size > 1]
        if len(sizes) == 2:  # a matrix's terms can also be mixed with each other
            return rank[0] * (sum(sizes) - rank[0])
        return rank[0] * (sum(shape) - len(shape) + 1)

    @staticmethod
    def part_shapes(shape: Shape, rank: Shape) -> list[Shape]:
        return [(size, *rank) for size in shape]

    def inner(self, split: int) -> int:
        return self.rank[0]

    def halves(self, split: int) -> tuple[np.ndarray, np.ndarray, Pullback]:
        sides = self.factors[:split], self.factors[split:]

        def pullback(*gradients: np.ndarray) -> Parts:
            return [
                contract_others(gradient, side, mode)
                for gradient, side in zip(gradients, sides, strict=True)
                for mode in range(len(side))
            ]

        return khatri_rao(sides[0]), khatri_rao(sides[1]), pullback

    def precondition(self, gradients: Parts, damping: float) -> Parts:
        grams = [factor.T @ factor for factor in self.factors]
        steps = []
        for mode, gradient in enumerate(gradients):
            slowing = np.diag(damping / (np.diag(grams[mode]) + _TINY))
            steps.append(_divide(gradient, _product_of_others(grams, mode) + slowing))
        return steps

    @staticmethod
    def with_spare(shape: Shape, rank: Shape) -> Shape:
        # With no term to spare, two often share one of the tensor's and leave another out.
        return CP.feasible(shape, rank[0] + max(2, rank[0] // 3))

    def restrained(self, cost: Cost, observed: Observed) -> Cost:
        """Also raise the cost with the sum of the terms' norms, or large terms would cancel out."""
        cost = super().restrained(cost, observed)
        chance = (1 - observed.share) * sum(self.shape) / observed.count
        weight = 2 * np.sqrt(chance * observed.share / (observed.energy or 1.0))

        def restrained(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = cost(point)
            factors = self.at(point).factors
            squares = np.array([(factor**2).sum(0) + _TINY for factor in factors])
            norms = weight * np.sqrt(squares).prod(0)
            slopes = flatten(list(map(np.multiply, factors, norms / squares)))
            return value * (1 + norms.sum()), gradient * (1 + norms.sum()) + value * slopes

        return restrained

    def grown(self, rank: Shape, residual: Matrix, rng: np.random.Generator) -> Self:
        def project(factors: Parts, mode: int) -> np.ndarray:
            if mode == 0:
                return residual @ khatri_rao(factors[1:])
            return contract_others(residual.T @ factors[0], factors[1:], mode - 1)

        if rank == self.rank:
            return self
        start = [rng.standard_normal((size, rank[0] - self.rank[0])) for size in self.shape]
        # Few samples overstate a term, so the new ones start well short of their estimate.
        new = type(self)(_alternate(start, project, 4)).scaled(0.3)
        return type(self)([np.hstack(pair) for pair in zip(self.parts, new.parts, strict=True)])

    def truncated(self, rank: Shape) -> Self:
        def project(factors: Parts, mode: int) -> np.ndarray:
            overlaps = [old.T @ new for old, new in zip(self.factors, factors, strict=True)]
            return self.factors[mode] @ _product_of_others(overlaps, mode)

        weight = np.prod([np.linalg.norm(factor, axis=0) for factor in self.factors], axis=0)
        strongest = np.argsort(-weight)[: rank[0]]
        return type(self)(_alternate([factor[:, strongest] for factor in self.factors], project, 8))


def contract_others(columns: np.ndarray, factors: Parts, mode: int) -> np.ndarray:
    """Read column r as a tensor, and contract all modes but one with column r of their factor."""
    tensor = columns.reshape(*(len(factor) for factor in factors), -1)
    terms = tensor.shape[-1]
    tensor = around(tensor, mode)
    if mode:
        tensor = tensor.reshape(len(tensor), -1, terms)
        tensor = np.einsum("air,ar->ir", tensor, khatri_rao(factors[:mode]))
    if mode + 1 < len(factors):
        tensor = tensor.reshape(len(factors[mode]), -1, terms)
        tensor = np.einsum("ibr,br->ir", tensor, khatri_rao(factors[mode + 1 :]))
    return tensor.reshape(-1, terms)


def _product_of_others(matrices: Parts, mode: int) -> np.ndarray:
    return np.prod([*matrices[:mode], *matrices[mode + 1 :]], axis=0)


def _divide(matrix: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return ``matrix @ inv(gram)``, damped so that equal or empty terms stay finite."""
    diagonal = np.diag(gram)
    damping = 1e-9 * np.where(diagonal > 0, diagonal, 1.0)
    return matrix @ np.linalg.inv(gram + np.diag(damping))


def _alternate(
    factors: list[np.ndarray], project: Callable[[Parts, int], np.ndarray], sweeps: int
) -> Parts:
    """Fit a complete tensor, known by its projections, by alternating least squares."""
    grams = [factor.T @ factor for factor in factors]
    for mode in list(range(len(factors))) * sweeps:
        factors[mode] = _divide(project(factors, mode), _product_of_others(grams, mode))
        grams[mode] = factors[mode].T @ factors[mode]
    return factors
