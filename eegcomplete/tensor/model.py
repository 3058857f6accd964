"""What a low-rank model must provide, and its weighted least-squares fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self, TypeVar

import numpy as np

from .algebra import Matrix, Shape
from .observed import Observed
from .optimize import Cost, Progress, minimize

Parts = Sequence[np.ndarray]
Pullback = Callable[[np.ndarray, np.ndarray], Parts]
LowRankT = TypeVar("LowRankT", bound="LowRank")
Penalty = Callable[[np.ndarray], tuple[float, np.ndarray]]

_CORNER = 0.01  # the share of the energy over which the restraint sets in


@dataclass(frozen=True, eq=False, repr=False)
class LowRank(ABC):
    """A tensor held as small arrays, its `parts`. The last part carries the scale."""

    parts: Parts

    def __repr__(self) -> str:
        return f"<{type(self).__name__} | shape {self.shape}, rank {self.rank}>"

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """The shape of the full tensor."""

    @property
    @abstractmethod
    def rank(self) -> Shape:
        """The model's ranks."""

    @staticmethod
    @abstractmethod
    def feasible(shape: Shape, rank: int | Shape) -> Shape:
        """Return the largest possible ranks that do not exceed `rank`."""

    @staticmethod
    @abstractmethod
    def n_free(shape: Shape, rank: Shape) -> int:
        """Return the number of free values."""

    @staticmethod
    @abstractmethod
    def part_shapes(shape: Shape, rank: Shape) -> list[Shape]:
        """Return the shapes of the parts."""

    @classmethod
    def empty(cls, shape: Shape) -> Self:
        """Return the model of rank zero, from which others are grown."""
        return cls([np.zeros(each) for each in cls.part_shapes(shape, cls.feasible(shape, 0))])

    @classmethod
    def random(
        cls, shape: Shape, rank: int | Shape, random_state: int | np.random.Generator | None = 0
    ) -> Self:
        """Return a model with standard normal parts, of the rank nearest to `rank`."""
        shapes = cls.part_shapes(shape, cls.feasible(shape, rank))
        return cls(list(map(np.random.default_rng(random_state).standard_normal, shapes)))

    @abstractmethod
    def inner(self, split: int) -> int:
        """Return the number of columns of the `halves`."""

    @abstractmethod
    def halves(self, split: int) -> tuple[np.ndarray, np.ndarray, Pullback]:
        """Return `left` and `right`, and the map from their gradients to those of the parts.

        ``left @ right.T`` is the tensor, with its first `split` modes as rows.
        """

    @abstractmethod
    def precondition(self, gradients: Parts, damping: float) -> Parts:
        """Return about the steps that would cancel the gradients, were nothing missing.

        Components whose energy is below `damping` are moved more slowly than that.
        """

    @abstractmethod
    def grown(self, rank: Shape, residual: Matrix, rng: np.random.Generator) -> Self:
        """Return nearly the same tensor at a higher rank, with room for `residual`.

        That is data minus model, over the share observed, with the first mode as rows.
        """

    @abstractmethod
    def truncated(self, rank: Shape) -> Self:
        """Return a close tensor of lower rank."""

    @staticmethod
    def with_spare(shape: Shape, rank: Shape) -> Shape:
        """Return the rank from which a fit of `rank` is best approached."""
        return rank

    def restrained(self, cost: Cost, observed: Observed) -> Cost:
        """Return the cost for a cautious fit: raised by energy that the data does not account for.

        If the observed entries are typical, model and residual add up to their energy over their
        share. What the model has beyond that lies on missing entries, where nothing holds it.
        With the cost ``f`` and ``x = share * (|model|**2 + 2 f) / energy - 1``, the result is
        ``f * (1 + hypot(x, c) - c)`` for ``x > 0`` and a small ``c``. As a product, it leaves an
        exact fit the minimum.
        """
        unit, split = observed.share / (observed.energy or 1.0), observed.best_split(self.inner)

        def restrained(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = cost(point)
            left, right, pullback = self.at(point).halves(split)
            d_left = left @ (right.T @ right)
            excess = unit * (np.vdot(d_left, left) + 2 * value) - 1
            if excess <= 0:
                return value, gradient
            slopes = 2 * unit * (gradient + flatten(pullback(d_left, right @ (left.T @ left))))
            rounded = np.hypot(excess, _CORNER)
            factor = 1 + rounded - _CORNER
            return value * factor, gradient * factor + value * excess / rounded * slopes

        return restrained if observed.share < 1 else cost

    def scaled(self, factor: float) -> Self:
        """Return the model times a number."""
        return replace(self, parts=[*self.parts[:-1], self.parts[-1] * factor])

    def full(self) -> np.ndarray:
        """Return the model's value at every entry, observed ones included."""
        left, right = self._smallest_halves()
        return (left @ right.T).reshape(self.shape)

    def energy(self) -> float:
        """Return the sum of squares of the full tensor."""
        left, right = self._smallest_halves()
        return float(np.vdot(left.T @ left, right.T @ right))

    def _smallest_halves(self) -> tuple[np.ndarray, np.ndarray]:
        shape = self.shape
        split = min(
            range(1, len(shape)),
            key=lambda split: self.inner(split) * (prod(shape[:split]) + prod(shape[split:])),
        )
        return self.halves(split)[:2]

    def lowered(self, mode: int, step: int = 1) -> Self:
        """Return the model truncated by `step` in one of its ranks."""
        rank = list(self.rank)
        rank[mode] = max(1, rank[mode] - step)
        return self.truncated(self.feasible(self.shape, tuple(rank)))

    def residual(self, observed: Observed) -> np.ndarray:
        """Return model minus data, laid out like ``observed.values``."""
        return observed.residual(*self.halves(observed.best_split(self.inner))[:2])

    def at(self, point: np.ndarray) -> Self:
        """Return the model of this rank whose parts are read from a vector."""
        parts, first = [], 0
        for part in self.parts:
            parts.append(point[first : first + part.size].reshape(part.shape))
            first += part.size
        return type(self)(parts)


def flatten(parts: Parts) -> np.ndarray:
    """Return the vector that `LowRank.at` reads."""
    return np.concatenate([part.ravel() for part in parts])


def weighted_cost(model: LowRank, observed: Observed, penalty: Penalty | None = None) -> Cost:
    """Return half the squared misfit plus `penalty`, as a function of the flattened parts.

    It is divided by the share observed, so that its curvature is that of a complete tensor.
    """
    split = observed.best_split(model.inner)

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        left, right, pullback = model.at(point).halves(split)
        value, d_left, d_right = observed.misfit(left, right)
        if penalty is not None:
            extra, gradient = penalty((left @ right.T).reshape(observed.shape))
            gradient = gradient.reshape(len(left), len(right))
            value += extra
            d_left += gradient @ right
            d_right += gradient.T @ left
        return value / observed.share, flatten(pullback(d_left, d_right)) / observed.share

    return cost


def exact_below(tol: float) -> float:
    """Return the relative error at which a fit has nothing left to do."""
    return min(max(tol, 1e-14), 1e-6)


def descend(
    model: LowRankT,
    observed: Observed,
    max_iter: int,
    tol: float,
    *,
    penalty: Penalty | None = None,
    cautious: bool = False,
) -> tuple[LowRankT, Progress]:
    """Fit all parts at once by NCG. The loss is the cost's root, relative to that of zero.

    A component that is weaker than the residual tends to settle on a few observed entries and
    grow without bound on the missing ones. A `cautious` fit holds such components back until the
    stronger ones have lowered the residual.
    """
    of_zero = (observed.energy or 1.0) / (2 * observed.share)
    cost = weighted_cost(model, observed, penalty)

    def precondition(point: np.ndarray, value: float, gradient: np.ndarray) -> np.ndarray:
        damping = 2 * value if cautious else 0.0
        return flatten(model.at(point).precondition(model.at(gradient).parts, damping))

    point, progress = minimize(
        model.restrained(cost, observed) if cautious else cost,
        flatten(model.parts),
        precondition,
        max_iter=max_iter,
        tol=tol,
        target=exact_below(tol) ** 2 * of_zero if penalty is None else -np.inf,
    )
    loss = tuple(float(np.sqrt(abs(value) / of_zero)) for value in progress.loss)
    return model.at(point), replace(progress, loss=loss)


def grow(model: LowRankT, observed: Observed, rank: Shape, rng: np.random.Generator) -> LowRankT:
    """Raise the rank, in the directions in which the residual is strongest."""
    residual = model.residual(observed) if min(model.rank) else -observed.values
    residual /= -observed.share
    return model.grown(rank, observed.matrix(residual, 1), rng)
