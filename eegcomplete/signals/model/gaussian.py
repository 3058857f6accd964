"""Conditioning a Gaussian over channels, for many sets of lost channels at once.

With precision ``P``, lost channels ``m`` and observed ones ``o``:

    E[x_m | x_o] = -inv(P_mm) P_mo x_o        Cov[x_m | x_o] = inv(P_mm)

so each set costs a solve of its own size, however many channels there are.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .statistics import diagonals

OFTEN = 0.3  # the share of lost samples past which EM converges too slowly without a regression
_RIDGE = 0.02  # of a channel's variance, in such a regression
_BATCH = 1 << 19  # values in the matrices of one batch


def conditional_mean(precision: np.ndarray, values: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Return (items, channels) ``values`` with ``E[x_m | x_o]`` in the places ``lost``."""
    values = np.where(lost, 0, values)
    for items, rows in _by_count(lost):
        new = np.r_[True, np.diff(rows, axis=0).any(1)]
        inverse = np.linalg.inv(precision[rows[new, :, None], rows[new, None]])
        pull = np.take_along_axis(values[items] @ precision, rows, 1)
        values[items[:, None], rows] = -np.einsum("tij,tj->ti", inverse[new.cumsum() - 1], pull)
    return values


def conditional_variance(precisions: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Return ``diag(inv(P_mm))``, summed over (bands, channels, channels), shaped like ``lost``."""
    variance = np.zeros(lost.shape)
    for items, rows in _by_count(lost):
        inverse = np.linalg.inv(precisions[:, rows[:, :, None], rows[:, None]])
        variance[items[:, None], rows] = diagonals(inverse).sum(0)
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
    residual, information = scores.copy(), np.tile(diagonals(precision), (len(lost), 1))
    for items, rows in _by_count(lost):
        ties, places = precision[rows], (items[:, None], rows)
        inverse = np.linalg.inv(np.take_along_axis(ties, rows[:, None], 2))
        own = inverse @ scores[places]
        residual[items] -= ties.swapaxes(1, 2).astype(scores.dtype) @ own.astype(scores.dtype)
        information[items] -= np.einsum("mkn,mkn->mn", ties, inverse @ ties)
        information[places] = 1 / diagonals(inverse)
        residual[places] = own * information[places][..., None]
    variance = 1 / information
    residual *= variance[..., None].astype(scores.dtype)
    return residual, variance


def _by_count(lost: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of items that have lost equally many channels, and those as (items, count)."""
    counts = lost.sum(1)
    for count in np.unique(counts[counts > 0]):
        members = np.flatnonzero(counts == count)
        step = max(_BATCH // (count * lost.shape[1]), 1)
        for first in range(0, len(members), step):
            items = members[first : first + step]
            yield items, np.nonzero(lost[items])[1].reshape(-1, count)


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
