"""The tensor train: each entry is a product of matrices, one slice from each core."""

from __future__ import annotations

from typing import Self

import numpy as np

from .algebra import Matrix, Shape, extend_basis, leading_vectors, pad, turn_basis
from .model import LowRank, Parts, Pullback


class TensorTrain(LowRank):
    """A tensor ``x[i, j, ...] = cores[0][:, i] @ cores[1][:, j] @ ...``, of rank (1, ..., 1)."""

    @property
    def cores(self) -> Parts:
        """One array of shape (rank before, size, rank after) for each mode."""
        return self.parts

    @property
    def shape(self) -> Shape:
        return tuple(core.shape[1] for core in self.cores)

    @property
    def rank(self) -> Shape:
        return (1, *(core.shape[2] for core in self.cores))

    @staticmethod
    def feasible(shape: Shape, rank: int | Shape) -> Shape:
        ranks = [1, *np.broadcast_to(rank, len(shape) + 1)[1:-1].tolist(), 1]
        for mode, size in enumerate(shape[:-1]):
            ranks[mode + 1] = min(ranks[mode + 1], ranks[mode] * size)
        for mode, size in reversed(list(enumerate(shape))[1:]):
            ranks[mode] = min(ranks[mode], ranks[mode + 1] * size)
        return tuple(ranks)

    @staticmethod
    def n_free(shape: Shape, rank: Shape) -> int:
        stored = sum(rank[mode] * size * rank[mode + 1] for mode, size in enumerate(shape))
        return stored - sum(each**2 for each in rank[1:-1])

    @staticmethod
    def part_shapes(shape: Shape, rank: Shape) -> list[Shape]:
        return list(zip(rank[:-1], shape, rank[1:], strict=True))

    @classmethod
    def from_full(cls, tensor: np.ndarray, rank: Shape) -> Self:
        """Return the TT-SVD."""
        cores, rest = [], tensor
        for mode, size in enumerate(tensor.shape[:-1]):
            rest = rest.reshape(rank[mode] * size, -1)
            basis = leading_vectors(rest, rank[mode + 1])
            cores.append(basis.reshape(rank[mode], size, -1))
            rest = basis.T @ rest
        return cls([*cores, rest[..., None]])

    def inner(self, split: int) -> int:
        return self.rank[split]

    def halves(self, split: int) -> tuple[np.ndarray, np.ndarray, Pullback]:
        head, tail = self.cores[:split], self.cores[split:]
        lefts, rights = [np.ones((1, 1))], [np.ones((1, 1))]
        for core in head:
            lefts.append((lefts[-1] @ _wide(core)).reshape(-1, core.shape[2]))
        for core in reversed(tail):
            rights.insert(0, (_tall(core) @ rights[0]).reshape(len(core), -1))

        def pullback(d_left: np.ndarray, d_right: np.ndarray) -> Parts:
            gradients, d_right = [], d_right.T
            for core, left in zip(head[::-1], lefts[-2::-1], strict=True):
                d_left = d_left.reshape(len(left), -1)
                gradients.append((left.T @ d_left).reshape(core.shape))
                d_left = d_left @ _wide(core).T
            gradients.reverse()
            for core, right in zip(tail, rights[1:], strict=True):
                d_right = d_right.reshape(-1, right.shape[1])
                gradients.append((d_right @ right.T).reshape(core.shape))
                d_right = _tall(core).T @ d_right
            return gradients

        return lefts[-1], rights[0].T, pullback

    def precondition(self, gradients: Parts, damping: float) -> Parts:
        grams = [np.ones((1, 1))]  # of all that stands to the right of each core
        for core in self.cores[:0:-1]:
            grams.insert(0, (_tall(core) @ grams[0]).reshape(len(core), -1) @ _wide(core).T)
        steps: list[np.ndarray] = []
        triangle = np.ones((1, 1))
        for core, gradient, gram in zip(self.cores, gradients, grams, strict=True):
            inverse = np.linalg.inv(triangle)
            step = _tall(_times(inverse.T, gradient))
            if len(steps) + 1 < len(self.cores):
                basis, triangle = np.linalg.qr(_tall(_times(triangle, core)))
                step = turn_basis(basis, triangle, step, gram, damping)
            steps.append(_times(inverse, step.reshape(core.shape)))
        return steps

    def _orthonormal(self) -> list[np.ndarray]:
        """Return cores of the same tensor, all but the last with orthonormal columns."""
        cores = list(self.cores)
        for mode in range(len(cores) - 1):
            basis, triangle = np.linalg.qr(_tall(cores[mode]))
            cores[mode] = basis.reshape(cores[mode].shape)
            cores[mode + 1] = _times(triangle, cores[mode + 1])
        return cores

    def grown(self, rank: Shape, residual: Matrix, rng: np.random.Generator) -> Self:
        cores = [
            pad(core, (before, *core.shape[1:]))
            for core, before in zip(self._orthonormal(), rank, strict=False)
        ]
        for mode, size in enumerate(self.shape[:-1]):
            residual = residual.reshape(rank[mode] * size, -1) if mode else residual
            basis = extend_basis(_tall(cores[mode]), residual, rank[mode + 1], rng)
            cores[mode] = basis.reshape(rank[mode], size, -1)
            residual = basis.T @ residual
        return type(self)(cores)

    def truncated(self, rank: Shape) -> Self:
        cores = self._orthonormal()
        for mode in range(len(cores) - 1, 0, -1):
            rows = leading_vectors(_wide(cores[mode]).T, rank[mode])
            cores[mode - 1] = cores[mode - 1] @ (_wide(cores[mode]) @ rows)
            cores[mode] = rows.T.reshape(rank[mode], -1, rank[mode + 1])
        return type(self)(cores)


def _tall(core: np.ndarray) -> np.ndarray:
    return core.reshape(core.shape[0] * core.shape[1], core.shape[2])


def _wide(core: np.ndarray) -> np.ndarray:
    return core.reshape(core.shape[0], core.shape[1] * core.shape[2])


def _times(matrix: np.ndarray, core: np.ndarray) -> np.ndarray:
    return (matrix @ _wide(core)).reshape(len(matrix), *core.shape[1:])
