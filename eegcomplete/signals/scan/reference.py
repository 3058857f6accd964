"""Whether a bad channel was the reference, so that every other channel carries its fault."""

from __future__ import annotations

import numpy as np

from ..model.reference import Reference

_RIDGE = 1e-3  # of a channel's variance
_HALF = 0.06  # how far from 1/2 sampling moves the weight of one of two linked electrodes


def reference_of(sample: np.ndarray) -> tuple[np.ndarray, Reference | None]:
    """Return the rows that are mostly present in a `Source.sample`, and their reference."""
    present = np.isfinite(sample)
    counts = present.sum(axis=(1, 2))
    rows = np.flatnonzero(counts > counts.max() / 2)
    return rows, Reference.of(sample[rows], ~present[rows]) if len(rows) else None


def linked_halves(sample: np.ndarray) -> np.ndarray:
    """Return the rows that look like the remaining half of a linked reference.

    Of the sums whose weights add up to one, ``inv(C) 1 / (1' inv(C) 1)`` has the least variance,
    and so estimates the reference. A linked electrode's own noise is in every channel at -1/2,
    so it weighs 1/2 there.
    """
    rows, reference = reference_of(sample)
    if reference is None or len(rows) < 3 or reference.anchors:
        return rows[:0]
    covariance = reference.covariance / (np.median(reference.covariance.diagonal()) or 1)
    weights = np.linalg.solve(covariance + _RIDGE * np.eye(len(rows)), np.ones(len(rows)))
    return rows[np.abs(weights / weights.sum() - 0.5) < _HALF]


def were_reference(good: np.ndarray, bad: np.ndarray, rereferenced: bool) -> np.ndarray:
    """Tell which bad channels were subtracted from the good ones.

    Both arrays are samples as for `reference_of`, over the same windows.
    """
    verdicts = np.zeros(len(bad), bool)
    whole = np.isfinite(bad) | ~np.isfinite(good).any(axis=0)
    usable = np.flatnonzero(whole.mean(axis=(1, 2)) > 0.9)
    if not len(usable):
        return verdicts
    rows, reference = reference_of(np.concatenate([good, bad[usable]]))
    if reference is None or (n_good := int(np.sum(rows < len(good)))) < 3:
        return verdicts
    linked, custom = np.any(reference.opposite, axis=1), rereferenced and not reference.anchors
    for index in range(n_good, len(rows)):
        verdict = linked[index] or _was_reference(reference.covariance, n_good, index, custom)
        verdicts[usable[rows[index] - len(good)]] = verdict
    return verdicts


def _was_reference(covariance: np.ndarray, n_good: int, row: int, custom: bool) -> bool:
    """Judge a row against the first ones; ``custom`` if the reference is one electrode."""
    others, shared = covariance[:n_good, :n_good], covariance[row, :n_good]
    power, own = others.diagonal(), covariance[row, row]
    if not power.all():
        return False
    if own == 0:
        # Subtracted from itself it is zero, and its fault is nearly all that the others hold.
        alike = others.mean(axis=0) ** 2 > 0.9 * power * others.mean()
        return custom and bool(alike.mean() > 0.9)
    # One of one or two reference electrodes appears in every channel, times -1 or -1/2.
    low, middle, high = np.quantile(shared / own, [0.15, 0.5, 0.85])
    correlation = np.median(shared / np.sqrt(power * own))
    return bool(-1.25 < middle < -0.4 and high - low < -0.4 * middle and correlation < -0.4)
