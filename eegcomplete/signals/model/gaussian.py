"""Conditioning a Gaussian over channels, for many sets of lost channels at once.

With precision ``P``, lost channels ``m`` and observed ones ``o``:

    E[x_m | x_o] = -inv(P_mm) P_mo x_o        Cov[x_m | x_o] = inv(P_mm)

so each set costs a solve of its own size, however many channels there are.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..statistics import diagonals

OFTEN = 0.3  # the share of lost samples past which EM converges too slowly without a regression
_RIDGE = 0.02  # of a channel's variance, in such a regression
_STEADY = 30  # successive items with one set of lost channels, which then share their weights
_PADDING = 2000  # entries that `_padded` may add to all sets together
_BATCH = 1 << 19  # values in the matrices of one batch


def conditional_mean(precision: np.ndarray, values: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Return (items, channels) ``values`` with ``E[x_m | x_o]`` in the places ``lost``."""
    values = np.where(lost, 0, values)
    borders = np.r_[0, np.flatnonzero((lost[1:] != lost[:-1]).any(1)) + 1, len(lost)]
    if len(lost) > _STEADY * len(borders):
        for start, stop in pairwise(borders.tolist()):
            if len(rows := np.flatnonzero(lost[start])):
                weights = np.linalg.solve(precision[np.ix_(rows, rows)], -precision[rows])
                values[start:stop, rows] = values[start:stop] @ weights.T
        return values
    for items, rows in by_count(lost):
        inverse, which = _inverses(precision, rows)
        pull = np.take_along_axis(values[items] @ precision, rows, 1)
        values[items[:, None], rows] = -np.einsum("tij,tj->ti", inverse[which], pull)
    return values


def conditional_variance(precisions: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Return ``diag(inv(P_mm))``, summed over (bands, channels, channels), shaped like ``lost``."""
    variance = np.zeros(lost.shape)
    for items, rows in by_count(lost):
        inverse, which = _inverses(precisions, rows)
        variance[items[:, None], rows] = diagonals(inverse).sum(0)[which]
    return variance


def leave_one_out(
    precision: np.ndarray, scores: np.ndarray, lost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel less its prediction from the observed others, and that one's variance.

    The residual is ``(S x)_i / S_ii`` for an observed channel, with the Schur complement
    ``S = P - P_:m inv(P_mm) P_m:``, and ``inv(P_mm) (P x)_m`` for the lost ones.

    Parameters
    ----------
    precision : ndarray, shape (channels, channels)
    scores : ndarray, shape (items, channels, values)
        ``P x``. The lost channels of ``x`` may hold any finite values.
    lost : ndarray of bool, shape (items, channels)

    Returns
    -------
    residual : ndarray, shape (items, channels, values)
    variance : ndarray, shape (items, channels)
    """
    residual, variance = np.empty_like(scores), np.tile(1 / diagonals(precision), (len(lost), 1))
    whole, dtype = np.flatnonzero(~lost.any(1)), scores.dtype
    residual[whole] = scores[whole] * variance[:1, :, None].astype(dtype)
    for items, rows, real in _padded(lost):
        first, which = _runs_of_equals(rows)
        ties = precision[rows[first]] * real[first, :, None]
        among = np.take_along_axis(ties, rows[first, None], 2) * real[first, None]
        diagonals(among)[:] += ~real[first]
        inverse, hidden, left = np.linalg.inv(among), lost[items], scores[items]
        information = (diagonals(precision) - np.einsum("mkn,mkn->mn", ties, inverse @ ties))[which]
        information[hidden] = 1 / diagonals(inverse)[which][real]
        variance[items] = spread = 1 / information
        own = inverse.astype(dtype)[which] @ left[np.arange(len(items))[:, None], rows]
        left -= ties.astype(dtype)[which].swapaxes(1, 2) @ own
        left *= spread[..., None].astype(dtype)
        left[hidden] = own[real]
        residual[items] = left
    return residual, variance


def _inverses(precision: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``inv(P_mm)`` once for each run of equal sets ``rows``, and each item's run."""
    first, which = _runs_of_equals(rows)
    return np.linalg.inv(precision[..., rows[first, :, None], rows[first, None]]), which


def _runs_of_equals(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first item of each run of equal (items, count) ``rows``, and each item's run."""
    new = np.ones(len(rows), bool)
    new[1:] = (rows[1:] != rows[:-1]).any(1)
    return np.flatnonzero(new), new.cumsum() - 1


def _padded(lost: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Do as `by_count` in fewer batches, as small ones cost more in calls than in arithmetic.

    Smaller sets are padded with -1. The third array is false there.
    """
    counts = lost.sum(1)
    width = _PADDING // (int(np.count_nonzero(counts)) or 1) + 1
    size_class = -(-counts // width)
    for size in np.unique(size_class[counts > 0]):
        items = np.flatnonzero(size_class == size)
        real = np.arange(counts[items].max()) < counts[items, None]
        rows = np.full(real.shape, -1)
        rows[real] = np.nonzero(lost[items])[1]
        step = max(_BATCH // (rows.shape[1] * lost.shape[1]), 1)
        for some in (slice(first, first + step) for first in range(0, len(items), step)):
            yield items[some], rows[some], real[some]


def by_count(lost: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of items that have lost equally many channels, and those as (items, count)."""
    counts = lost.sum(1)
    order = np.argsort(counts, kind="stable")
    channels, item, place = np.nonzero(lost[order])[1], 0, 0
    for count, number in enumerate(np.bincount(counts).tolist()):
        if count and number:
            items = order[item : item + number]
            rows = channels[place : place + number * count].reshape(number, count)
            step = max(_BATCH // (count * lost.shape[1]), 1)
            for first in range(0, number, step):
                yield items[first : first + step], rows[first : first + step]
        item, place = item + number, place + number * count


def regressions(data: np.ndarray, lost: np.ndarray, least: float) -> list[tuple[int, np.ndarray]]:
    """Predict each row that has lost over a share ``least`` from the rows that are then present."""
    rows, found = np.flatnonzero(lost.mean(1) > least), []
    whole = data @ data.T if len(rows) else np.empty(0)
    for row in rows:
        hidden = data[:, lost[row]]
        covariance = whole - hidden @ hidden.T
        present = (lost[:, lost[row]].mean(1) < OFTEN) & (diagonals(covariance) > 0)
        among = covariance[np.ix_(present, present)]
        diagonals(among)[:] *= 1 + _RIDGE
        weights = np.zeros(len(data))
        weights[present] = np.linalg.solve(among, covariance[present, row])
        found.append((int(row), weights @ data))
    return found
