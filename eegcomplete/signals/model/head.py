"""Covariances that reach unobserved channels: dipoles in a sphere, fitted to the observed ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legval

from .statistics import diagonals

_SHELLS = ((0.4, 12), (0.65, 36), (0.8, 60), (0.92, 110))  # radius, and number of dipoles
_NOISE = 0.4  # a channel's own share of the variance, to start from
_STIFFNESS, _TERMS, _SMOOTHING = 4, 50, 1e-5  # as in MNE's interpolate_bads
_JITTER = 1e-8


def lead_fields(positions: np.ndarray) -> list[np.ndarray]:
    """Return (channels, 3 * dipoles) potentials for each shell; zero where there is no position."""
    placed = np.isfinite(positions).all(1)
    if placed.sum() < 2:
        return []
    unit = (positions[placed] / np.linalg.norm(positions[placed], axis=1, keepdims=True))[:, None]
    fields = []
    for radius, count in _SHELLS:
        height, turn = 1 - 1.5 * (np.arange(count) + 0.5) / count, np.arange(count) * 2.39996
        ring = np.sqrt(1 - height**2)
        sources = radius * np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
        offset = unit - sources
        distance = np.linalg.norm(offset, axis=2, keepdims=True)
        along = (unit * offset).sum(2, keepdims=True)
        # A dipole's potential on the surface of a homogeneous sphere.
        gain = 2 * offset / distance**3 + (unit + offset / distance) / distance / (distance + along)
        gain = (gain - gain.mean(0)).reshape(len(unit), -1)
        field = np.zeros((len(positions), gain.shape[1]))
        field[placed] = gain / np.sqrt((gain**2).sum(1).mean() or 1)
        fields.append(field)
    return fields


def spline_energy(positions: np.ndarray, doubt: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the spherical spline's energy as a quadratic form in the electrodes' values.

    ``doubt`` multiplies each electrode's smoothing; leading axes give several forms.
    """
    unit = positions / np.linalg.norm(positions, axis=1, keepdims=True)
    degree = np.arange(1.0, _TERMS + 1)
    weights = (2 * degree + 1) / (degree * (degree + 1)) ** _STIFFNESS / (4 * np.pi)
    smoothing = _SMOOTHING * np.atleast_1d(doubt)[..., None] * np.eye(len(unit))
    kernel = legval(unit @ unit.T, np.r_[0, weights]) + smoothing
    bordered = np.pad(kernel, [(0, 0)] * (kernel.ndim - 2) + [(0, 1)] * 2, constant_values=1)
    bordered[..., -1, -1] = 0
    return np.linalg.inv(bordered)[..., :-1, :-1]


def extend(
    observed: np.ndarray,
    positions: np.ndarray,
    template: np.ndarray | None = None,
    *,
    any_reference: bool = True,
) -> np.ndarray:
    """Return band covariances of all channels, given those of the first ones.

    The model is a sum of dipoles, noise on each channel, a signal common to all, and the
    ``template`` from other data if there is one. Their variances climb the likelihood by a few
    multiplicative steps: first shell by shell, then dipole by dipole. Going on to the maximum
    would leave few dipoles, and predict worse.

    Parameters
    ----------
    observed : ndarray, shape (bands, m, m)
    positions : ndarray, shape (channels, 3)
    template : ndarray, shape (bands, channels, channels), or None
    any_reference : bool
        Fit differences between channels only, so that their reference does not matter.
    """
    count, total = observed.shape[1], len(positions)
    scale = _typical(observed)
    common = 100.0 * any_reference
    target = observed / scale + common
    fields = lead_fields(positions)
    wild = (diagonals(observed / scale) - 30).clip(0)
    kernels = [*(field @ field.T for field in fields), _NOISE * np.eye(total)]
    sizes = [1.0 if template is None else 0.03] * len(kernels) + [common or 0.03]
    kernels.append(np.ones((total, total)))
    if template is not None:
        kernels.append(template / _typical(template[:, :count, :count]))
        sizes.append(1.0)
    stack = np.stack([np.broadcast_to(k, (len(target), total, total)) for k in kernels], axis=1)
    coarse = _Model(
        stack, np.tile(sizes, (len(target), 1)), np.empty((total, 0)), wild[:, :0], wild
    )
    coarse.climb(target, 4)
    shells = len(fields)
    fine = _Model(
        stack[:, shells + 1 :],
        coarse.sizes[:, shells + 1 :],
        np.hstack([coarse.atoms, *fields]),
        coarse.sizes[:, :shells].repeat([field.shape[1] for field in fields] or 0, axis=1),
        coarse.noise + _NOISE * coarse.sizes[:, [shells]],
    )
    fine.climb(target, 5)
    covariance = fine.covariance(total)
    diagonals(covariance)[:, count:] += np.median(fine.noise, axis=1, keepdims=True)
    return covariance * scale


def _typical(covariances: np.ndarray) -> np.ndarray:
    return np.maximum(np.median(diagonals(covariances), axis=1), 1e-200)[:, None, None]


@dataclass
class _Model:
    """In each band: ``sizes`` of whole kernels, ``powers`` of single atoms, and channel noise."""

    kernels: np.ndarray
    sizes: np.ndarray
    atoms: np.ndarray
    powers: np.ndarray
    noise: np.ndarray

    def covariance(self, count: int) -> np.ndarray:
        atoms = self.atoms[:count]
        result = np.einsum("bk,bkij->bij", self.sizes, self.kernels[..., :count, :count])
        result += (atoms * self.powers[:, None]) @ atoms.T
        diagonals(result)[:, : self.noise.shape[1]] += self.noise + _JITTER
        return result

    def climb(self, target: np.ndarray, n_iter: int) -> None:
        count = target.shape[1]
        atoms, kernels = self.atoms[:count], self.kernels[..., :count, :count]
        for _ in range(n_iter):
            inverse = np.linalg.inv(self.covariance(count))
            pair = np.array([inverse @ target @ inverse, inverse])
            self.sizes *= _ratio(np.einsum("pbij,bkij->pbk", pair, kernels)) ** 0.5
            self.powers = (
                self.powers * _ratio(np.einsum("pbim,im->pbm", pair @ atoms, atoms)) ** 0.4
            )
            self.noise = self.noise * _ratio(diagonals(pair)) ** 0.7


def _ratio(pair: np.ndarray) -> np.ndarray:
    """Return the power that the data has along a part of the model, over what the model has."""
    return np.divide(pair[0], pair[1], out=np.ones_like(pair[0]), where=pair[1] > 0).clip(1e-6)
