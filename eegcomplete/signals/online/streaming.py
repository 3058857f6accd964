"""One electrode type of a stream: what is lost, the model's channels, and then the others."""

from __future__ import annotations

import numpy as np

from ..pipeline import FittedCap
from ..scan.summary import HOLD
from .causal import CausalFill, Estimate

_FEWEST = 8  # equal samples in a hold, or zeros over all channels, that are no chance
_SEVERAL = 4  # channels, from which a value that all of them repeat is no chance


class StreamFill:
    """Fills the (times, channels) samples of a stream, one piece after another.

    Parameters
    ----------
    cap : FittedCap
        Its model's channels come first.
    absent, usable : ndarray of bool, shape (channels,)
        The channels of ``cap`` that the stream lacks, and those that it has and are not bad.
    zero : ndarray of bool, shape (channels,)
        The channels that are the reference, and so are filled with zero.
    max_gap : float
        The seconds for which most channels may be lost.
    holds, faults : bool
        Whether to replace a channel that holds one value, and samples that are faulty.
    """

    def __init__(
        self,
        cap: FittedCap,
        *,
        absent: np.ndarray,
        usable: np.ndarray,
        zero: np.ndarray,
        max_gap: float,
        holds: bool,
        faults: bool,
    ) -> None:
        assert cap.model
        self._filter, self._known, sfreq = (
            CausalFill(cap.model),
            len(cap.known),
            cap.model.sources.sfreq,
        )
        self._present, self._usable = np.flatnonzero(~absent), usable
        self._holds, self._faults = holds, faults
        self._hold, self._longest = max(_FEWEST, int(HOLD * sfreq)), max_gap * sfreq + 1e-6
        weights, variance = np.zeros((cap.n_channels, self._known)), np.full(cap.n_channels, np.inf)
        for fixed in cap.sums:
            weights[fixed.targets] = fixed.weights_over(self._known)
            variance[fixed.targets] = fixed.error_variance
        weights[zero] = variance[zero] = 0
        self._weights, self._variance = weights[self._known :], variance[self._known :]
        self._rms = np.nan_to_num(cap.rms, nan=1)
        self._last, self._repeats = np.full(len(absent), np.nan), np.zeros(len(absent), np.int64)
        self._offsets, self._silence, self._gap = (
            np.zeros(len(self._weights)),
            *np.zeros((2, 1), np.int64),
        )

    def run(self, samples: np.ndarray, lost: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the values to write, their mask, their relative errors, and the long gaps.

        All are (times, channels) of the channels that the stream has, but the last: (times,).
        """
        data = np.full((len(samples), len(self._usable)), np.nan)
        data[:, self._present] = np.where(lost, np.nan, samples)
        stale, flat = self._repeated(data)
        lost = np.isnan(data) | flat
        found = self._filter.run(data[:, : self._known], (lost | stale[:, None])[:, : self._known])
        values, variance, filled = found.values, found.variance, lost.copy()
        if self._faults:
            filled[:, : self._known] |= found.faulty | stale[:, None]
        if len(self._weights):
            others = self._summed(found, data[:, self._known :], lost[:, self._known :])
            values, variance = np.hstack([values, others[0]]), np.hstack([variance, others[1]])
        mostly = 4 * (filled & self._usable).sum(1) > 3 * np.count_nonzero(self._usable)
        gap = _run_lengths(mostly[:, None], self._gap)[:, 0] > self._longest
        error = np.where(filled, np.sqrt(variance) / self._rms, 0)
        return values[:, self._present], filled[:, self._present], error[:, self._present], gap

    def _repeated(self, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the times that repeat the last in all channels, and the samples that are flat."""
        measured = ~np.isnan(data)
        same = data == _carried(data, self._last)[:-1]
        count = measured.sum(1)
        stale = (count >= _SEVERAL) & (same.sum(1) == count)
        if not self._holds:
            return stale, np.zeros_like(same)
        silent = (count >= _SEVERAL) & ((data == 0).sum(1) == count)
        silent = _run_lengths(silent[:, None], self._silence)[:, 0] * count >= _FEWEST
        # A lost packet does not end a hold. A channel that the model lacks may be the reference.
        flat = _run_lengths(same, self._repeats, ~measured) >= self._hold - 1
        flat[:, self._known :] &= data[:, self._known :] != 0
        return stale, flat | (silent[:, None] & (np.arange(data.shape[1]) < self._known))

    def _summed(
        self, found: Estimate, data: np.ndarray, lost: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fixed sums and their variance. Each starts from its last measured sample."""
        # One product for each sample, as the rounding of a single large one varies with its size.
        sums = (self._weights @ found.signal[:, :, None])[..., 0]
        added = (self._weights**2 @ found.variance[:, :, None])[..., 0]
        offsets = _carried(np.where(lost, np.nan, data - sums), self._offsets)[1:]
        return sums + offsets, self._variance + added


def _carried(values: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return ``last`` and then the rows of ``values``, each NaN holding the value before it.

    ``last`` becomes the last row.
    """
    rows = np.concatenate([last[None], values])
    if np.count_nonzero(gaps := np.isnan(rows)):
        source = np.maximum.accumulate(~gaps * np.arange(len(rows))[:, None])
        rows = rows[source, np.arange(len(last))]
    last[:] = rows[-1]
    return rows


def _run_lengths(
    mask: np.ndarray, last: np.ndarray, skipped: np.ndarray | None = None
) -> np.ndarray:
    """Count the True rows so far in each run, going on from ``last``, which is brought up to date.

    A False entry that is ``skipped`` does not end a run.
    """
    if skipped is None and not mask.any():
        last[:] = 0
        return np.zeros(mask.shape, np.int64)
    total = last + np.cumsum(mask, axis=0)
    ends = ~mask if skipped is None else ~(mask | skipped)
    total -= np.maximum.accumulate(total * ends)
    last[:] = total[-1]
    return total
