"""What a stream or a transformer did to an array."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_FINITE = np.finfo(float).max


@dataclass(frozen=True, eq=False, repr=False)
class FillReport:
    """Which samples were filled, and how far to trust them. Each array is shaped like the data.

    Attributes
    ----------
    filled : ndarray of bool
        The samples that were written. All others came back bit for bit.
    error : ndarray
        The expected error of each, relative to its channel's RMS from 1 to 40 Hz. It is 0 for a
        measured sample, and infinite for a placeholder that no model stands behind.
    unreliable : ndarray of bool
        The filled samples that :func:`repair` would leave marked as bad: those beyond
        ``max_error`` or ``max_gap``. They are finite, but should decide nothing. In a stream with
        ``detect="all"``, so are the faulty samples that nothing could replace.
    """

    filled: np.ndarray
    error: np.ndarray
    unreliable: np.ndarray

    def __repr__(self) -> str:
        filled, unreliable = np.count_nonzero(self.filled), np.count_nonzero(self.unreliable)
        return f"<FillReport | {filled} of {self.filled.size} filled, {unreliable} unreliable>"


def blank_report(shape: tuple[int, ...]) -> FillReport:
    """Return the report of an array in which nothing was filled."""
    return FillReport(np.zeros(shape, bool), np.zeros(shape), np.zeros(shape, bool))


def beyond(error: np.ndarray, max_error: float | None) -> np.ndarray:
    """Tell which errors are too large to rely on."""
    return ~(error <= (max_error or _FINITE))
