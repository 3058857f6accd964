"""Some channels as sums of the others, with weights for each band."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import dct, idct, next_fast_len

from .geometry import extend, spline_energy
from .prior import Prior
from .spectra import BANDS, SCORED, diagonals

# Each band's weights hold fully at these frequencies, and blend in between.
_CENTRES = np.array([0.3, 1.2, 6, 10, 16, 28, 48])
_HEDGE = 0.2  # the spline's share: it costs nothing on average, and softens the worst cases
_OPTIMISM = 1.4  # the head model is fitted to the very channels by which it judges itself


@dataclass(frozen=True, eq=False)
class Regression:
    """Predicts the channels ``targets`` from the channels ``sources``.

    Attributes
    ----------
    weights : ndarray, shape (bands, targets, sources)
    residual : ndarray, shape (bands, targets, targets)
        The covariance of what is not predicted.
    error : ndarray, shape (targets,)
        The relative error to expect in the scored band.
    """

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    residual: np.ndarray
    error: np.ndarray

    @classmethod
    def fit(
        cls,
        targets: np.ndarray,
        sources: np.ndarray,
        observed: np.ndarray,
        positions: np.ndarray,
        template: np.ndarray | None,
        *,
        any_reference: bool = True,
    ) -> Regression:
        """Fit to the sources' band covariances; ``template`` has the sources, then the targets."""
        count, placed = len(sources), positions[np.r_[sources, targets]]
        model = extend(observed, placed, template, any_reference=any_reference)
        cross = model[:, :count, count:]
        weights = np.linalg.solve(model[:, :count, :count], cross).swapaxes(1, 2)
        residual = model[:, count:, count:] - weights @ cross
        if template is None:
            residual *= _OPTIMISM
            weights += _HEDGE * (_spline_weights(model, placed, count) - weights)
        explained = diagonals(weights @ observed @ weights.swapaxes(1, 2))[SCORED].sum(0)
        left = diagonals(residual)[SCORED].sum(0)
        return cls(targets, sources, weights, residual, np.sqrt(left / (left + explained)))

    @property
    def std(self) -> np.ndarray:
        """Each target's standard deviation about its prediction, over all bands."""
        return np.sqrt(diagonals(self.residual).sum(0))

    def predict(self, data: np.ndarray, lengths: np.ndarray, sfreq: float) -> np.ndarray:
        """Return the targets, from the finite (channels, times) of stretches laid end to end."""
        weights = np.zeros((*self.weights.shape[:2], len(data)))
        weights[..., self.sources] = self.weights
        # About a level, single precision is ample, and twice as fast.
        level = data[:, :1]
        centred = np.subtract(
            data, level, out=np.empty(data.shape, np.float32), casting="same_kind"
        )
        versions = np.tensordot(weights.astype(np.float32), centred, 1)
        return mix_bands(versions, lengths, sfreq) + weights[0] @ level

    def draw(self, n_times: int, prior: Prior, rng: np.random.Generator) -> np.ndarray:
        """Draw what is not predicted, with the spectral shape of a usual channel in each band."""
        length = next_fast_len(max(n_times, round(4 * prior.sfreq)), real=True)
        frequencies = (np.arange(length) + 0.5) * prior.sfreq / length / 2
        coarse = np.sort(np.geomspace(0.3, prior.sfreq / 2, 200))
        shape = np.interp(frequencies, coarse, prior.spectrum(coarse))
        band = np.searchsorted(BANDS, frequencies) - 1
        cosines = rng.standard_normal((len(self.targets), length))
        cosines *= np.sqrt(length * shape / np.bincount(band, shape)[band])
        power, axes = np.linalg.eigh(self.residual)
        for index, root in enumerate(axes * np.sqrt(power.clip(0))[:, None]):
            cosines[:, band == index] = root @ cosines[:, band == index]
        return idct(cosines, norm="ortho")[:, :n_times]


def _spline_weights(model: np.ndarray, positions: np.ndarray, count: int) -> np.ndarray:
    """Return the spline's weights in each band, shunning sources with much noise of their own."""
    noise = 1 / diagonals(np.linalg.inv(model[:, :count, :count]))
    doubt = np.ones(model.shape[:2])
    doubt[:, :count] = np.clip(noise / np.median(noise, 1, keepdims=True) / 4, 1, 1e5) ** 2
    energy = spline_energy(positions, doubt)
    return -np.linalg.solve(energy[:, count:, count:], energy[:, count:, :count])


def mix_bands(versions: np.ndarray, lengths: np.ndarray, sfreq: float) -> np.ndarray:
    """Take each band from its own version in (bands, rows, times), stretch by stretch."""
    result = np.empty(versions.shape[1:])
    offsets = np.cumsum(lengths) - lengths
    for length in np.unique(lengths):
        size = next_fast_len(length, real=True)
        shares = _shares(size, sfreq).astype(versions.dtype, copy=False)
        for offset in offsets[lengths == length]:
            part = versions[..., offset : offset + length]
            padded = np.pad(part, [(0, 0), (0, 0), (0, size - length)], "symmetric")
            cosines = np.einsum("brf,bf->rf", dct(padded, overwrite_x=True), shares)
            result[:, offset : offset + length] = idct(cosines)[:, :length]
    return result


@lru_cache(maxsize=4)
def _shares(size: int, sfreq: float) -> np.ndarray:
    frequencies = np.arange(size) * sfreq / size / 2
    return np.array([np.interp(frequencies, _CENTRES, row) for row in np.eye(len(BANDS))])
