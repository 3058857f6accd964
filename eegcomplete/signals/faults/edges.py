"""From windows to samples: where exactly a sudden fault begins or ends."""

from __future__ import annotations

import numpy as np

from ..model.gaussian import by_count

_REACH = 0.6  # seconds on each side of a window's border in which the change is looked for
_CORNER = 4.0  # Hz; a residual's spectrum falls above about this, and is flattened first
_AT_ONCE = 0.04  # seconds within which a sudden fault is as large as it gets
_SUDDEN = 5.0  # times the power before it


def residual_weights(precision: np.ndarray, rows: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Return (edges, channels) weights for each row's residual, without the ``hidden`` ones."""
    weights, hidden = np.empty(hidden.shape), hidden.copy()
    hidden[np.arange(len(rows)), rows] = True
    for edges, some in by_count(hidden):
        own = (some == rows[edges, None]).astype(float)[..., None]
        solved = np.linalg.solve(precision[some[:, :, None], some[:, None]], own)
        weights[edges] = (solved.swapaxes(1, 2) @ precision[some])[:, 0]
    return weights


def sharpen(
    data: np.ndarray,
    weights: np.ndarray,
    edge: np.ndarray,
    outer: np.ndarray,
    inner: np.ndarray,
    sfreq: float,
) -> np.ndarray:
    """Move each ``edge`` to the sample at which the residual's variance changes, if it is sudden.

    The sound side reaches to the column ``outer``, and the fault to ``inner``. With ``v0`` and
    ``v1`` the variances of the first ``k`` and the other samples, the change point has the least
    ``k log(v0) + (n - k) log(v1)``.
    """
    reach, soon = max(round(_REACH * sfreq), 4), max(round(_AT_ONCE * sfreq), 2)
    side = np.sign(inner - outer)
    before, after = (np.minimum(np.abs(end - edge), reach) for end in (outer, inner))
    count, residual = before + after, np.zeros((len(edge), 2 * reach))
    first = edge - side * before
    for row, (own, start, step, n) in enumerate(zip(weights, first, side, count, strict=True)):
        low = min(start, start + step * n)
        residual[row, :n] = (own @ data[:, low : low + n])[::step]
    level = residual[:, :soon].mean(1, keepdims=True)
    innovation = (
        residual[:, 1:] - level - np.exp(-2 * np.pi * _CORNER / sfreq) * (residual[:, :-1] - level)
    )
    k, n, rows = np.arange(1, 2 * reach), count[:, None] - 1, np.arange(len(edge))
    energy = np.cumsum(np.where(k <= n, innovation**2, 0), axis=1) + 1e-300
    calm, loud = energy / k, (energy[:, -1:] - energy + 1e-300) / (n - k).clip(1)
    cost = k * np.log(calm) + (n - k) * np.log(loud)
    cost[(k < soon) | (k >= n) | (loud < calm)] = np.inf
    best = cost.argmin(1)
    at_once = (energy[rows, (best + soon).clip(max=2 * reach - 2)] - energy[rows, best]) / soon
    sudden = np.isfinite(cost[rows, best]) & (at_once > _SUDDEN * calm[rows, best])
    # A smaller fault may come first, and is no sound side.
    sudden &= calm[rows, best] < _SUDDEN * calm[rows, np.maximum(best // 3, soon - 1)]
    return np.where(sudden, first + side * (best + 2), edge)
