"""The channels that a stream's model lacks, each as a fixed sum of the others."""

from __future__ import annotations

import numpy as np

from ..pipeline import FittedCap
from ..statistics import detrended, scored_energy
from .causal import CausalFill, Estimate
from .residuals import carried, hop_length

# A window's residual energy over the sum's error variance: from which its channel is an outlier,
# and below which it is an inlier again. Positions give that variance only roughly.
_FAILS, _PASSES = 25.0, 9.0


class Sums:
    """A sum starts from its channel's last measured sample. With no weights, it holds that.

    Attributes
    ----------
    rows : ndarray
        The cap's channels that are not in its model.
    outlier, settled : ndarray of bool, shape (len(rows),)
        As in `CausalFill`.
    offsets, unseen : ndarray, shape (len(rows),)
        Each channel less its sum when it was last an inlier, and the samples since then.
    """

    def __init__(self, cap: FittedCap) -> None:
        self.rows = rows = np.setdiff1d(np.arange(cap.n_channels), cap.known)
        weights, variance = np.zeros((cap.n_channels,) * 2), np.full(cap.n_channels, np.inf)
        for fixed in cap.sums:
            weights[fixed.targets] = fixed.weights_over(cap.n_channels)
            variance[fixed.targets] = fixed.error_variance
        self._weights, self._variance = weights[np.ix_(rows, cap.known)], variance[rows]
        self._sfreq = cap.model.sources.sfreq if cap.model else 1.0
        self._residuals = np.full((2 * hop_length(self._sfreq), len(rows)), np.nan)
        self.offsets, self._level_variance = np.zeros((2, len(rows)))
        self.outlier, self.settled = np.zeros((2, len(rows)), bool)
        self.unseen = np.full(len(rows), np.inf)

    def run(self, samples: np.ndarray, donors: Estimate) -> Estimate:
        """Estimate (times, rows) samples, with NaN where lost, from the model's channels."""
        # One product for each sample, as the rounding of a single large one varies with its size.
        sums = (self._weights @ donors.signal[:, :, None])[..., 0]
        variance = np.ascontiguousarray(donors.variance)[..., None]
        variance = self._variance + (self._weights**2 @ variance)[..., 0]
        residual = samples - sums
        self._residuals = np.concatenate([self._residuals, residual])[len(residual) :]
        offsets, age = carried(np.where(self.outlier, np.nan, residual), self.offsets)
        self.offsets = offsets[-1]
        self.unseen = np.where(age[-1] < len(age), age[-1], self.unseen + len(age))
        zero, never = np.array(0.0), np.array(False)
        return Estimate(
            sums,
            offsets,
            variance,
            self._level_variance,
            self.outlier,
            spared=zero,
            gradual=zero,
            glitch=never,
        )

    def test(self, faulty: np.ndarray) -> None:
        """Test the last window. The channels ``faulty`` are outliers anyway."""
        shown = np.isnan(self._residuals).mean(0) < 0.5
        passes = np.zeros_like(shown)
        if shown.any():
            first = np.nanmean(self._residuals[:, shown], axis=0)
            window = detrended(carried(self._residuals[:, shown], first)[0].T)
            ratio = scored_energy(window, self._sfreq) / window.shape[1] / self._variance[shown]
            passes[shown] = ratio < np.where(self.outlier[shown], _PASSES, _FAILS)
        self.outlier = np.where(shown, ~passes, self.outlier) | faulty
        self.settled = self.settled | (passes & ~faulty)

    def end_hop(self, donors: CausalFill) -> None:
        """Renew the variance of the levels that are not seen."""
        # A channel that was never measured may lie as far from zero as the others do.
        never = np.isinf(self.unseen)
        self._level_variance = np.where(
            never, np.median(donors.level**2) if never.any() else 0, 0.0
        )
        for index in np.flatnonzero(~never & (self.unseen > 0)):
            self._level_variance[index] = donors.typical_drift(self.unseen[index])
