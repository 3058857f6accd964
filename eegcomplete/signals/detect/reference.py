"""What a sample of the data shows of its reference."""

from __future__ import annotations

import numpy as np

_NULL = 1e-3  # of a channel's variance: a sum below this is zero but for rounding
_ALIVE = 3e-2
_HALF = 0.06  # how far from 1/2 sampling moves the weight of one of two linked electrodes


def covariance(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that can be judged, and their covariance at the times when all are present.

    ``sample`` is (channels, windows, times) with NaN for what is missing. Every window weighs
    the same, so that one artefact does not decide.
    """
    present = np.isfinite(sample)
    counts = present.sum(axis=(1, 2))
    rows = np.flatnonzero(counts > counts.max() / 2)
    whole = present[rows].all(axis=0)
    windows = [sample[rows, index][:, keep] for index, keep in enumerate(whole) if keep.sum() > 7]
    spreads = [np.atleast_2d(np.cov(window)) for window in windows]
    sizes = np.array([np.median(spread.diagonal()) for spread in spreads])
    if not (sizes > 0).any():
        return rows[:0], np.empty((0, 0))
    scaled = sum(spread / size for spread, size in zip(spreads, sizes, strict=True) if size > 0)
    return rows, scaled * np.median(sizes[sizes > 0]) / np.count_nonzero(sizes)


def anchors(spread: np.ndarray) -> list[np.ndarray]:
    """Return the sets of channels that sum to zero: all of them, or a linked pair."""
    power = spread.diagonal()
    if len(power) < 3:
        return []
    pairs = np.argwhere(np.triu(_mirrored(spread)))
    return [*pairs, *([np.arange(len(power))] if spread.sum() < _NULL * power.mean() else [])]


def _mirrored(spread: np.ndarray) -> np.ndarray:
    """Mark the pairs in which one channel is minus the other, as linked references are."""
    both = spread.diagonal()[:, None] + spread.diagonal()
    return both + 2 * spread < _NULL * both


def sums_to_something(spread: np.ndarray) -> bool:
    """Tell whether channels clearly do not sum to zero."""
    return bool(spread.sum() > _ALIVE * spread.diagonal().mean())


def common_share(spread: np.ndarray) -> float:
    """Return the share of the variance that lies in the mean over channels."""
    return float(spread.mean() / spread.diagonal().mean())


def linked_halves(spread: np.ndarray) -> np.ndarray:
    """Tell which channels look like the remaining half of a linked reference.

    Of the sums whose weights add up to one, ``inv(C) 1 / (1' inv(C) 1)`` has the least variance,
    and so estimates the reference. A linked electrode's own noise is in every channel at -1/2,
    so it weighs 1/2 there.
    """
    if len(spread) < 3 or anchors(spread) or not (size := np.median(spread.diagonal())):
        return np.zeros(len(spread), bool)
    weights = np.linalg.solve(spread / size + _NULL * np.eye(len(spread)), np.ones(len(spread)))
    return np.abs(weights / weights.sum() - 0.5) < _HALF


def were_reference(good: np.ndarray, bad: np.ndarray, rereferenced: bool) -> np.ndarray:
    """Tell which bad channels were subtracted from the good ones, which then carry their fault.

    Both arrays are samples as for `covariance`, over the same windows.
    """
    verdicts = np.zeros(len(bad), bool)
    whole = np.isfinite(bad) | ~np.isfinite(good).any(axis=0)
    usable = np.flatnonzero(whole.mean(axis=(1, 2)) > 0.9)
    rows, spread = covariance(np.concatenate([good, bad[usable]]))
    n_good = np.count_nonzero(rows < len(good))
    linked = _mirrored(spread)
    for index in range(n_good, len(rows) if n_good > 2 else 0):
        among = np.r_[:n_good, index]
        verdict = linked[index].any() or _was_reference(spread[np.ix_(among, among)], rereferenced)
        verdicts[usable[rows[index] - len(good)]] = verdict
    return verdicts


def _was_reference(spread: np.ndarray, rereferenced: bool) -> bool:
    """Judge the last channel of a covariance."""
    power, shared = spread.diagonal()[:-1], spread[-1, :-1]
    if not power.all():
        return False
    if spread[-1, -1] == 0:
        # Subtracted from itself it is zero, and its fault is nearly all that the others hold.
        others = spread[:-1, :-1]
        likeness = others.mean(axis=0) ** 2 > 0.9 * power * others.mean()
        return rereferenced and not anchors(others) and bool(likeness.mean() > 0.9)
    # One of one or two reference electrodes appears in every channel, times -1 or -1/2.
    low, middle, high = np.quantile(shared / spread[-1, -1], [0.15, 0.5, 0.85])
    correlation = np.median(shared / np.sqrt(power * spread[-1, -1]))
    return bool(-1.25 < middle < -0.4 and high - low < -0.4 * middle and correlation < -0.4)
