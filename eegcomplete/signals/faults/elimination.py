"""Whose fault it is: each channel's residual, once the worst channels of a window are hidden.

With the precision ``Q``, a channel less its prediction from the others is ``(Q x)_i / Q_ii``. A
fault in one channel spoils the predictions of its neighbours. So the channel with the most unusual
residual is hidden, which is one step of a Cholesky factorisation of ``Q``, and so on until no
channel stands out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.gaussian import by_count
from ..statistics import diagonals
from .bands import band_sums

_UNUSUAL = 5.0  # times its usual residual power, from which a channel is hidden
_STANDS_OUT = 1.5  # times the median channel's, likewise
_MOST = 16  # channels that are hidden in a window beside the lost ones; at most a third of all


class Residuals(NamedTuple):
    """Arrays of (windows, channels, ...).

    ``values`` are the channels less their predictions from those that are not ``hidden``.
    ``inflation`` is the factor by which hiding others raised a residual's variance.
    """

    values: np.ndarray
    hidden: np.ndarray
    inflation: np.ndarray


def eliminate(
    values: np.ndarray, lost: np.ndarray, precision: np.ndarray, usual: np.ndarray
) -> Residuals:
    """Find the residuals of `Bands.values`. ``usual`` is their (channels, bands) power.

    The channels ``lost`` are hidden first, unless they are most of a window's.
    """
    n_windows, n_channels = lost.shape
    pull, whole = precision @ values, diagonals(precision)
    rest, pivot = pull.copy(), np.tile(whole, (n_windows, 1))
    weights = 1 / (usual * usual.shape[1] * whole[:, None])
    lost = lost & (4 * lost.sum(1, keepdims=True) <= 3 * n_channels)
    most = np.minimum(lost.sum(1) + min(max(n_channels // 3, 1), _MOST), n_channels - 1)
    hidden, active = np.zeros_like(lost), np.arange(n_windows)
    factor, part = np.empty((n_windows, 0, n_channels), np.float32), rest
    for step in range(most.max()):
        score = np.einsum("wcb,cb->wc", band_sums(part, part), weights) / pivot[active]
        limit = np.maximum(_UNUSUAL, _STANDS_OUT * np.median(score, axis=1))
        score[lost[active]] = np.inf
        score[hidden[active]] = 0
        go = (score.max(1) > limit) & (step < most[active])
        if not go.any():
            break
        active, worst, factor, part = active[go], score.argmax(1)[go], factor[go], part[go]
        each, root = np.arange(len(active)), np.sqrt(pivot[active, worst])[:, None]
        column = (precision[worst] - (factor[each, None, :, worst] @ factor)[:, 0]) / root
        part -= column[:, :, None] * (part[each, worst] / root)[:, None]
        rest[active], hidden[active, worst] = part, True
        pivot[active] = np.maximum(pivot[active] - column**2, 1e-4 * whole)
        factor = np.concatenate([factor, column[:, None]], axis=1)
    rest /= pivot[..., None]
    for windows, rows in by_count(hidden):
        inverse = np.linalg.inv(precision[rows[:, :, None], rows[:, None]])
        rest[windows[:, None], rows] = inverse @ pull[windows[:, None], rows]
        pivot[windows[:, None], rows] = 1 / diagonals(inverse)
    return Residuals(rest, hidden, whole / pivot)
