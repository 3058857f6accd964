"""Multilinear algebra that the models share. Indices run in C order, the last one fastest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

Matrix = Any  # a NumPy array or a SciPy sparse array
Shape = tuple[int, ...]

_LARGEST_GRAM = 192  # beyond this, a few products with the matrix cost less than its Gram matrix


def unfold(tensor: np.ndarray, mode: int) -> np.ndarray:
    """Return the matrix whose columns are the fibres along `mode`."""
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def around(tensor: np.ndarray, mode: int) -> np.ndarray:
    """View a tensor as (modes before, `mode`, modes after)."""
    shape = tensor.shape
    return tensor.reshape(prod(shape[:mode]), shape[mode], prod(shape[mode + 1 :]))


def mode_product(tensor: np.ndarray, matrix: np.ndarray, mode: int) -> np.ndarray:
    """Multiply every fibre along `mode` by `matrix`."""
    view = around(tensor, mode)
    product = view[..., 0] @ matrix.T if view.shape[2] == 1 else matrix @ view
    return product.reshape(*tensor.shape[:mode], len(matrix), *tensor.shape[mode + 1 :])


def mode_products(tensor: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply the leading modes by one matrix each."""
    for mode, matrix in enumerate(matrices):
        tensor = mode_product(tensor, matrix, mode)
    return tensor


def mode_inner(first: np.ndarray, second: np.ndarray, mode: int) -> np.ndarray:
    """Return ``unfold(first, mode) @ unfold(second, mode).T``, copying only if that is cheaper."""
    a, b = around(first, mode), around(second, mode)
    if a.shape[2] >= min(a.shape[1], b.shape[1]):
        return (a @ b.transpose(0, 2, 1)).sum(0)
    columns = unfold(first, mode)
    return columns @ (columns if second is first else unfold(second, mode)).T


def spectra(tensor: np.ndarray) -> list[np.ndarray]:
    """Return the singular values of each unfolding."""
    return [np.linalg.svd(unfold(tensor, mode).T, compute_uv=False) for mode in range(tensor.ndim)]


def squared_spectra(tensor: np.ndarray) -> list[np.ndarray]:
    """Return the squares of `spectra` from Gram matrices: faster, and exact to 1e-15 of the top."""
    matrices = (unfold(tensor, mode) for mode in range(tensor.ndim))
    grams = (each @ each.T if len(each) < each.shape[1] else each.T @ each for each in matrices)
    return [np.linalg.eigvalsh(gram)[::-1].clip(0) for gram in grams]


def leverage(model: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the variance of each entry of a fitted low-rank tensor, over that of the noise.

    Given the other modes, a slice is a regression on the rows ``z`` of the unfolding's right
    singular vectors. An entry then has ``z' inv(Z_o' Z_o) z``, where ``o`` are the slice's `known`
    entries. The largest over the modes is returned. It is at most 1 for a known entry, and huge
    for a missing one that the known ones do not determine.
    """
    largest = np.zeros(model.shape)
    for mode in range(model.ndim):
        vectors, values, _ = np.linalg.svd(unfold(model, mode).T, full_matrices=False)
        design = vectors[:, values > 1e-8 * values[0]]
        ridge = 1e-12 * np.eye(design.shape[1])
        for seen, out in zip(unfold(known, mode), np.moveaxis(largest, mode, 0), strict=True):
            inverse = np.linalg.inv(design[seen].T @ design[seen] + ridge)
            np.maximum(out, np.sum(design @ inverse * design, 1).reshape(out.shape), out=out)
    return largest


def khatri_rao(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Return the column-wise Kronecker product."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), matrices)


def pad(tensor: np.ndarray, shape: Shape) -> np.ndarray:
    """Return `tensor` in the leading corner of zeros of the given shape."""
    padded = np.zeros(shape)
    padded[tuple(map(slice, tensor.shape))] = tensor
    return padded


def leading_vectors(matrix: np.ndarray, count: int) -> np.ndarray:
    """Return `count` leading left singular vectors, completed to that many if there are fewer."""
    if matrix.shape[1] > matrix.shape[0]:
        matrix = np.transpose(np.linalg.qr(matrix.T, mode="r"))
    elif matrix.shape[1] < count:
        matrix = pad(matrix, (len(matrix), count))
    return np.linalg.svd(matrix, full_matrices=False)[0][:, :count]


def extend_basis(
    basis: np.ndarray, matrix: Matrix, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Extend orthonormal columns to `count`, by the strongest directions of a sampled matrix.

    Rows are first scaled to one length. Zeros in place of missing entries act as noise that
    follows each row's power, and the loudest rows would otherwise pass for directions.
    """
    size, kept = basis.shape
    if count == kept:
        return basis
    small = size <= _LARGEST_GRAM and isinstance(matrix, np.ndarray)
    gram = matrix @ matrix.T if small else None
    power = (matrix * matrix).sum(1) if gram is None else np.diag(gram)
    length = np.sqrt(power + 1e-3 * power.mean())[:, None] if power.any() else np.ones((size, 1))

    def apply(vectors: np.ndarray) -> np.ndarray:
        vectors = reject(vectors / length, basis)
        vectors = matrix @ (matrix.T @ vectors) if gram is None else gram @ vectors
        return reject(vectors, basis) / length

    if small:
        span = np.eye(size)
    else:
        span = rng.standard_normal((size, min(size, count - kept + 8)))
        for _ in range(4):
            span = np.linalg.qr(apply(span))[0]
    strongest = np.linalg.eigh(span.T @ apply(span))[1][:, ::-1][:, : count - kept]
    new = np.linalg.qr(np.hstack([basis, length * (span @ strongest)]))[0][:, kept:]
    return np.hstack([basis, new])


def reject(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove from `vectors` their part in the span of orthonormal columns."""
    return vectors - basis @ (basis.T @ vectors)


def turn_basis(
    basis: np.ndarray, triangle: np.ndarray, gradient: np.ndarray, gram: np.ndarray, damping: float
) -> np.ndarray:
    """Return the Gauss-Newton step for a factor ``basis @ triangle``, were nothing missing.

    `gram` is the Gram matrix of what the factor multiplies. Dividing by it makes convergence
    independent of the tensor's conditioning. Steps within the factor's own span are left to the
    core, and no direction turns by more than 45 degrees, so that one of no weight stays finite.
    """
    power, axes = np.linalg.eigh(triangle @ gram @ triangle.T)
    rotation = axes.T @ triangle
    pull = reject(gradient @ rotation.T, basis)
    floor = damping + 1e-15 * power[-1] + np.finfo(float).tiny
    return pull / (np.abs(power) + np.linalg.norm(pull, axis=0) + floor) @ rotation
