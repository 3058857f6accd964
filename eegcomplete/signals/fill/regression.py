"""Channels with too little data of their own, each as one fixed sum of the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.fft import idct, next_fast_len

from ..blocks import Block
from ..model.fit import SignalModel
from ..model.head import extend, spline_energy
from ..model.sources import Sources
from ..model.statistics import BANDS, SCORED, diagonals
from ..track import Track
from .bridge import bridge

Prior = tuple[Sources, np.ndarray]  # another run's sources, and the track's row for each or -1

_FEWEST = 3  # channels with positions that the head model needs
_HEDGE = 0.2  # the spline's share: it costs nothing on average, and softens the worst cases
_OPTIMISM = 1.4  # the head model is fitted to the very channels by which it judges itself
_MODELLED = 0.1  # the fitted share of the covariances that the bands are summarised by


@dataclass(frozen=True, eq=False)
class FixedSum:
    """Predicts the channels ``targets`` as ``weights @ x[donors]``, at every instant.

    Attributes
    ----------
    weights : ndarray, shape (targets, donors)
    residual : ndarray, shape (bands, targets, targets)
        The covariance of what is not predicted.
    variance : ndarray, shape (targets,)
        Each target's own variance from 1 to 40 Hz.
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
        positions: np.ndarray,
        template: np.ndarray | None,
    ) -> FixedSum:
        """Fit to the donors' band covariances ``observed`` and the power of their ``faults``.

        `extend` gives each band's weights ``W_b``. Their least-squares summary is
        ``sum(W_b C_b) inv(sum(C_b) + diag(faults))`` over the bands from 1 to 40 Hz, so a donor
        with faults gets little weight. ``template`` has the donors, then the targets.
        """
        count, placed = len(donors), positions[np.r_[donors, targets]]
        model = extend(observed, placed, template)
        among, cross = model[:, :count, :count], model[:, :count, count:]
        bands = np.linalg.solve(among, cross).swapaxes(1, 2)
        residual = model[:, count:, count:] - bands @ cross
        if template is None:
            residual *= _OPTIMISM
            bands += _HEDGE * (_spline_weights(model, placed, count) - bands)
        mix = observed + _MODELLED * (among - observed)
        shared = (bands @ mix)[SCORED].sum(0)
        weights = np.linalg.solve(mix[SCORED].sum(0) + np.diag(faults), shared.T).T
        variance = diagonals(bands @ observed @ bands.swapaxes(1, 2) + residual)[SCORED].sum(0)
        residual += (weights - bands) @ observed @ (weights - bands).swapaxes(1, 2)
        residual[SCORED.start] += weights * faults @ weights.T
        return cls(targets, donors, weights, residual, variance)

    @property
    def error_variance(self) -> np.ndarray:
        """Each target's expected squared error from 1 to 40 Hz."""
        return diagonals(self.residual)[SCORED].sum(0)

    @property
    def std(self) -> np.ndarray:
        """Each target's standard deviation about its prediction, over all bands."""
        return np.sqrt(diagonals(self.residual).sum(0))

    def predict(self, data: np.ndarray, unusable: np.ndarray | None, block: Block) -> np.ndarray:
        """Return the targets from all channels' ``data``, bridging the samples ``unusable``."""
        donors = data[self.donors]
        if unusable is not None:
            bridge(donors, unusable[self.donors], block.lengths)
        return self.weights @ donors

    def draw(self, n_times: int, sources: Sources, rng: np.random.Generator) -> np.ndarray:
        """Draw what is not predicted, with the spectral shape of a usual channel in each band."""
        length = next_fast_len(max(n_times, round(4 * sources.sfreq)), real=True)
        frequencies = (np.arange(length) + 0.5) * sources.sfreq / length / 2
        coarse = np.sort(np.geomspace(0.3, sources.sfreq / 2, 200))
        shape = np.interp(frequencies, coarse, sources.spectrum(coarse))
        band = np.searchsorted(BANDS, frequencies) - 1
        cosines = rng.standard_normal((len(self.targets), length))
        cosines *= np.sqrt(length * shape / np.bincount(band, shape)[band])
        power, axes = np.linalg.eigh(self.residual)
        for index, root in enumerate(axes * np.sqrt(power.clip(0))[:, None]):
            cosines[:, band == index] = root @ cosines[:, band == index]
        return idct(cosines, norm="ortho")[:, :n_times]


def fixed_sums(
    track: Track, known: np.ndarray, model: SignalModel, prior: Prior | None
) -> list[FixedSum]:
    """Return how to predict the damaged channels other than ``known``, which are the model's."""
    found, faults = [], model.noise.fault_power * model.noise.scale**2
    wanted = np.setdiff1d(np.flatnonzero(track.missing.count(track.n_channels)), known)

    def add(targets: np.ndarray, donors: np.ndarray, template: np.ndarray | None) -> None:
        own = np.searchsorted(known, donors)
        observed = model.sources.covariance[:, own[:, None], own]
        found.append(
            FixedSum.fit(targets, donors, observed, faults[own], track.positions, template)
        )

    if prior is not None:
        other, rows = prior
        donors, targets = (np.flatnonzero(np.isin(rows, some)) for some in (known, wanted))
        if len(donors) > 1 and len(targets):
            both = np.r_[donors, targets]
            add(rows[targets], rows[donors], other.covariance[:, both[:, None], both])
            wanted = np.setdiff1d(wanted, rows)
    placed = np.isfinite(track.positions).all(1)
    if placed[wanted].any() and placed[known].sum() >= _FEWEST:
        add(wanted[placed[wanted]], known[placed[known]], None)
    return found


def _spline_weights(model: np.ndarray, positions: np.ndarray, count: int) -> np.ndarray:
    """Return the spline's weights in each band, shunning donors with much noise of their own."""
    noise = 1 / diagonals(np.linalg.inv(model[:, :count, :count]))
    doubt = np.ones(model.shape[:2])
    doubt[:, :count] = np.clip(noise / np.median(noise, 1, keepdims=True) / 4, 1, 1e5) ** 2
    energy = spline_energy(positions, doubt)
    return -np.linalg.solve(energy[:, count:, count:], energy[:, count:, :count])
