"""Completion by the least sum of the unfoldings' nuclear norms (Liu et al. 2013).

The three methods share that aim and differ in how they reach it. Each is a generator of fills for
data of unit power. All lower their smoothing as they go, so that it needs no tuning.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .algebra import Shape, mode_inner, mode_product, spectra, unfold
from .optimize import Progress

Steps = Iterator[tuple[np.ndarray, float]]  # the fill, and how far the method is from its end

_SETTLED = 0.03  # a step, as a share of the threshold, at which the threshold is lowered


def shrink(tensor: np.ndarray, mode: int, threshold: float) -> np.ndarray:
    """Lower the singular values of an unfolding by `threshold`, to no less than zero."""
    size = tensor.shape[mode]
    if size * size > tensor.size:  # the other Gram matrix is the smaller
        shrunk = shrink(unfold(tensor, mode), 1, threshold)
        return np.moveaxis(shrunk.reshape(np.moveaxis(tensor, mode, 0).shape), 0, mode)
    power, vectors = np.linalg.eigh(mode_inner(tensor, tensor, mode))
    kept = power > threshold**2
    vectors = vectors[:, kept]
    weighted = vectors * (1 - threshold / np.sqrt(power[kept]))
    if 2 * kept.sum() < size:
        return mode_product(mode_product(tensor, vectors.T, mode), weighted, mode)
    return mode_product(tensor, weighted @ vectors.T, mode)


def _impute(values: np.ndarray, missing: np.ndarray, estimates: list[np.ndarray]) -> np.ndarray:
    """Return `values`, with the estimates' mean in the missing entries."""
    fill = estimates[0] + estimates[1]
    for estimate in estimates[2:]:
        fill += estimate
    fill *= missing
    fill /= len(estimates)
    fill += values
    return fill


def _smoothed(values: np.ndarray, missing: np.ndarray, accelerated: bool) -> Steps:
    """Descend on smoothed nuclear norms; a gradient step on them is a mean of shrinkages."""
    size = _norm(values) or 1.0
    fill = ahead = values
    threshold, age = 0.1 * size, 0
    while True:
        shrunk = [shrink(ahead, mode, threshold) for mode in range(values.ndim)]
        previous, fill = fill, _impute(values, missing, shrunk)
        step, move = fill - ahead, fill - previous
        yield fill, max(threshold, _norm(move)) / size
        age = age + 1 if np.vdot(step, move) > 0 else 0  # momentum that turns uphill is dropped
        ahead = fill + age / (age + 3) * move if accelerated else fill
        if _norm(step) < _SETTLED * threshold:
            threshold /= 3


def silrtc(values: np.ndarray, missing: np.ndarray) -> Steps:
    """Block coordinate descent: shrink each unfolding, and take the mean."""
    return _smoothed(values, missing, accelerated=False)


def falrtc(values: np.ndarray, missing: np.ndarray) -> Steps:
    """Nesterov's accelerated descent on the smoothed norms."""
    return _smoothed(values, missing, accelerated=True)


def halrtc(values: np.ndarray, missing: np.ndarray) -> Steps:
    """The alternating direction method of multipliers, on the norms themselves."""
    size = _norm(values) or 1.0
    fill, threshold = values, 0.1 * size
    # The multipliers, over the penalty. They sum to zero where missing, so the fill omits them.
    duals = [np.zeros_like(values) for _ in values.shape]
    while True:
        for dual in duals:
            dual += fill
        shrunk = [shrink(dual, mode, threshold) for mode, dual in enumerate(duals)]
        previous, fill = fill, _impute(values, missing, shrunk)
        move, gap = _norm(fill - previous), max(_norm(fill - each) for each in shrunk)
        yield fill, max(move, gap) / size
        # Tightening the penalty while the fill still moves would freeze it short of the minimum.
        easing = 0.8 if gap > move else 1.0
        threshold *= easing
        previous = fill - previous
        for dual, each in zip(duals, shrunk, strict=True):
            dual += previous
            dual -= each
            dual *= easing


def run(steps: Steps, max_iter: int, tol: float) -> tuple[np.ndarray, Shape, Progress]:
    """Follow a method to its end. The rank counts what stands clear of the tolerance."""
    loss: list[float] = []
    while not loss or (loss[-1] > tol and len(loss) < max_iter):
        fill, change = next(steps)
        loss.append(change)
    rank = tuple(int((s > 30 * max(tol, 1e-15) * _norm(s)).sum()) for s in spectra(fill))
    return fill, rank, Progress(tuple(loss), change, change <= tol)


def _norm(tensor: np.ndarray) -> float:
    return float(np.linalg.norm(tensor))
