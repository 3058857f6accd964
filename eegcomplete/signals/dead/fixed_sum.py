"""Channels with too little data of their own, each as one fixed sum of the others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import idct, next_fast_len

from ..blocks import Block
from ..bridge import bridge
from ..model.mixture import conditioned
from ..statistics import BANDS, SCORED, diagonals
from .moments import Moments

_MODELLED = 0.01  # the fitted share of the covariances that the bands are summarised by
_MAINS = 0.05  # the most that the band above 40 Hz counts there, over all those from 1 to 40 Hz


@dataclass(frozen=True, eq=False)
class FixedSum:
    """Predicts the channels ``targets`` as ``weights @ x[donors]``, at every instant.

    Attributes
    ----------
    weights : ndarray, shape (targets, donors)
    residual : ndarray, shape (bands, targets, targets)
        The covariance of what is not predicted.
    variance : ndarray, shape (targets,)
        Each target's variance from 1 to 40 Hz.
    """

    targets: np.ndarray
    donors: np.ndarray
    weights: np.ndarray
    residual: np.ndarray
    variance: np.ndarray

    @classmethod
    def fit(
        cls,
        targets: np.ndarray,
        donors: np.ndarray,
        observed: np.ndarray,
        faults: np.ndarray,
        model: np.ndarray,
        optimism: np.ndarray | float = 1.0,
    ) -> FixedSum:
        """Fit to the donors' band covariances ``observed`` and the power of their ``faults``.

        ``model`` has band covariances of the donors and then the targets, and so gives each
        band's weights ``W_b``. Their least-squares summary is
        ``sum(W_b C_b) inv(sum(C_b) + diag(faults))`` over the bands from 1 Hz, so a donor
        with faults gets little weight. ``optimism`` multiplies each target's residual variance.
        """
        count = len(donors)
        bands, residual = conditioned(model, count)
        residual *= np.sqrt(np.outer(optimism, optimism))
        mix = observed + _MODELLED * (model[:, :count, :count] - observed)
        power, say = np.median(diagonals(observed), axis=1), np.zeros(len(observed))
        say[SCORED], say[-1] = 1, min(1, _MAINS * power[SCORED].sum() / (power[-1] or 1))
        shared, among = np.tensordot(say, bands @ mix, 1), np.tensordot(say, mix, 1)
        weights = np.linalg.solve(among + np.diag(faults), shared.T).T
        variance = diagonals(bands @ observed @ bands.swapaxes(1, 2) + residual)[SCORED].sum(0)
        residual += (weights - bands) @ observed @ (weights - bands).swapaxes(1, 2)
        residual[SCORED.start] += weights * faults @ weights.T
        return cls(targets, donors, weights, residual, variance)

    def only(self, keep: np.ndarray) -> FixedSum:
        """Return the sums of the targets that a boolean array selects."""
        residual = self.residual[:, keep][:, :, keep]
        return FixedSum(
            self.targets[keep], self.donors, self.weights[keep], residual, self.variance[keep]
        )

    def among(self, rows: np.ndarray) -> FixedSum:
        """Return the sums with each channel numbered by its place in the ascending ``rows``."""
        return replace(
            self, targets=rows.searchsorted(self.targets), donors=rows.searchsorted(self.donors)
        )

    @property
    def error(self) -> np.ndarray:
        """Each target's expected error, relative to its RMS."""
        return np.sqrt(self.error_variance / self.variance)

    @property
    def error_variance(self) -> np.ndarray:
        """Each target's expected squared error from 1 to 40 Hz."""
        return diagonals(self.residual)[SCORED].sum(0)

    @property
    def std(self) -> np.ndarray:
        """Each target's standard deviation about its prediction, over all bands."""
        return np.sqrt(diagonals(self.residual).sum(0))

    def weights_over(self, n_channels: int) -> np.ndarray:
        """Return the weights as (targets, channels), with zeros for all that are no donors."""
        weights = np.zeros((len(self.targets), n_channels))
        weights[:, self.donors] = self.weights
        return weights

    def predict(self, data: np.ndarray, unusable: np.ndarray | None, block: Block) -> np.ndarray:
        """Return the targets from all channels' ``data``, bridging the samples ``unusable``."""
        if unusable is not None:
            donors = data[self.donors]
            bridge(donors, unusable[self.donors], block.lengths)
            return self.weights @ donors
        # Zeroing the few other rows for a moment is much cheaper than copying the donors.
        weights, others = self.weights_over(len(data)), np.delete(np.arange(len(data)), self.donors)
        held, data[others] = data[others], 0
        predicted, data[others] = (data.T @ weights.T).T, held  # BLAS is faster this way round
        return predicted

    def draw(self, n_times: int, moments: Moments, rng: np.random.Generator) -> np.ndarray:
        """Draw what is not predicted, with the median channel's spectral shape in each band."""
        length = next_fast_len(max(n_times, round(4 * moments.sfreq)), real=True)
        frequencies = (np.arange(length) + 0.5) * moments.sfreq / length / 2
        coarse = np.sort(np.geomspace(0.3, moments.sfreq / 2, 200))
        shape = np.interp(frequencies, coarse, moments.spectrum(coarse))
        band = np.searchsorted(BANDS, frequencies) - 1
        cosines = rng.standard_normal((len(self.targets), length))
        cosines *= np.sqrt(length * shape / np.bincount(band, shape)[band])
        power, axes = np.linalg.eigh(self.residual)
        for index, root in enumerate(axes * np.sqrt(power.clip(0))[:, None]):
            cosines[:, band == index] = root @ cosines[:, band == index]
        return idct(cosines, norm="ortho")[:, :n_times]
