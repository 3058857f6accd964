"""The M step: the sources that best explain complete windows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from ..model.autoregression import lag_covariance, shorten, whitening_filters
from ..model.head import extend
from ..model.sources import WHITE, Sources
from ..statistics import (
    SCORED,
    diagonals,
    narrow_covariances,
    trend_covariance,
    widen,
    window_weights,
)
from ..threads import each
from ..track import BRIEF, Track

_FLOOR = 3e-5  # of a channel's variance, with its spectrum: noise that fills the null space
_FAINT = 1e-3  # of the power density from 4 to 8 Hz, below which a band holds next to nothing
_WORTH = 0.004  # the share of innovation variance that further taps must remove
_INDEPENDENT = 40  # values that a second of EEG holds, roughly
_DENSE = 300  # channels, beyond which a narrow band has too few values to be worth its cost
_SWEEPS = 8  # of the joint diagonalisation in each M step
_SMALL = 32  # channels, up to which twice as many cost next to nothing
_CHUNK = 1 << 18  # values


@dataclass(frozen=True, eq=False)
class Conditions:
    """What stays the same through all rounds of learning.

    Attributes
    ----------
    floor : float
        The least variance of a component, as a share of a channel's.
    samples_per_channel : float
        The independent values that were measured on each channel, over the number of channels.
    long : bool
        Whether the average loss is a long one, and not a brief gap.
    epochs : bool
        Whether the windows are epochs, whose levels and slopes are part of the signal.
    """

    sfreq: float
    positions: np.ndarray
    floor: float
    samples_per_channel: float
    long: bool
    epochs: bool

    @classmethod
    def of(cls, missing: np.ndarray, track: Track) -> Conditions:
        """Judge a sample by its (channels, windows, times) mask."""
        # Scattered losses couple all channels in a system that a low floor makes slow to solve.
        openings = np.count_nonzero(missing[..., 1:] > missing[..., :-1]) / missing.size
        floor = _FLOOR * 10 ** (10 * openings)
        values = missing[0].size * track.distinct * min(1, _INDEPENDENT / track.sfreq)
        long = bool(missing.mean() >= openings * BRIEF * track.sfreq)
        sfreq, epochs = track.sfreq, bool(track.epoch)
        return cls(sfreq, track.positions, floor, values / len(missing), long, epochs)

    @property
    def shrinkage(self) -> float:
        """The share of the covariances that comes from the head model, for want of data."""
        return max(1 / (1 + (self.samples_per_channel / 10) ** 2) - 0.05, 0)


def estimate(windows: np.ndarray, conditions: Conditions, start: Sources | None = None) -> Sources:
    """Fit sources to (channels, windows, times); ``start`` saves iterations.

    The channel factor jointly diagonalises the covariances of about 20 bands. Each component
    then gets the least-squares autoregression that reaches up to 0.3 s.
    """
    sfreq, floor, shrinkage = conditions.sfreq, conditions.floor, conditions.shrinkage
    n_channels, n_windows, length = windows.shape
    weights = window_weights(windows)
    narrow, widths, band = narrow_covariances(windows, weights, sfreq)
    covariance = widen(narrow, band)
    if conditions.epochs:
        covariance[0] += trend_covariance(windows, weights)
    if n_channels > _DENSE:
        band, first = np.unique(band, return_index=True)
        narrow, widths = np.add.reduceat(narrow, first), np.add.reduceat(widths, first)
    # In a band that a low-pass has emptied, one channel's noise or seams would dwarf the others.
    density = np.median(diagonals(narrow), axis=1) / widths
    held = density >= _FAINT * density[band == 2].max(initial=0)
    scale = _scales(diagonals(narrow)[held])
    narrow /= np.outer(scale, scale)
    power = np.maximum(diagonals(narrow).mean(1), 1e-30)[:, None, None]
    shape = (
        _structure((narrow / power)[held], scale, conditions.positions)
        if shrinkage
        else np.eye(n_channels)
    )
    blended = (1 - shrinkage) * narrow + power * shrinkage * shape if shrinkage else narrow
    diagonals(blended)[:] += floor * np.maximum(diagonals(blended), 0.01 * power[:, 0])
    before = None if start is None else start.unmixing * scale
    weight, density = widths**0.3, power.ravel() / widths
    if conditions.long:
        # A long fill draws on the bands that hold power. The others show mostly its own seams.
        weight *= density / (density + _FAINT * density[band == 2].max(initial=0))
    sweeps = 2 * _SWEEPS if n_channels <= _SMALL else _SWEEPS
    unmixing = joint_diagonalise(blended, weight, before, sweeps)

    drift_variance = _drift_variance(windows, blended[0], scale)
    order = max(1, round(min(0.3 * sfreq, 0.05 * sfreq + 125, 256, length / 3)))
    order = min(order, max(1, n_windows * length // 12))
    lagged = _lag_covariances(windows, unmixing / scale, np.sqrt(weights / weights.mean()), order)
    channel = np.tensordot((np.linalg.inv(unmixing) ** 2).mean(0), lagged, 1)
    borrowed = floor + shrinkage * np.sum(unmixing @ shape * unmixing, axis=1)
    lagged *= 1 - shrinkage
    lagged += borrowed[:, None, None] * channel
    size = diagonals(covariance[SCORED]).sum(0) / scale**2
    diagonals(lagged)[:] += WHITE * (np.median(size) or 1)
    return Sources(
        sfreq=sfreq,
        unmixing=unmixing / scale,
        filters=_trimmed(whitening_filters(lagged), n_windows * (length - order)),
        covariance=covariance,
        drift_variance=drift_variance,
        variance_inflation=1 + (1 - shrinkage) ** 2 / (1 + conditions.samples_per_channel / 10),
        projector=np.eye(n_channels),
    )


def null_components(sources: Sources) -> np.ndarray:
    """Return the rows of ``unmixing`` whose components hold nothing but the floor."""
    covariance, unmixing = sources.covariance[SCORED].sum(0), sources.unmixing
    power = np.sum(unmixing @ covariance * unmixing, axis=1)
    return unmixing[power < 10 * _FLOOR * (unmixing**2 @ covariance.diagonal())]


def joint_diagonalise(
    covariances: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None,
    n_iter: int,
    tol: float = 1e-4,
) -> np.ndarray:
    """Return the unmixing matrix, with rows of norm one, that best diagonalises them jointly.

    Quasi-Newton steps on the Gaussian likelihood of independent components, with the Hessian that
    holds at an exact solution (Ablin, Cardoso and Gramfort, 2019).
    """
    weights = weights / weights.sum()
    if start is None:
        start = _by_two_halves(covariances)
    # Once rotated, the matrices are well scaled, and single precision is enough.
    rotated = _times(start, _times(start, covariances).swapaxes(1, 2))
    size = np.sqrt(diagonals(rotated).mean(0))
    rotated /= np.outer(size, size)
    rotated = (rotated / diagonals(rotated).mean(1)[:, None, None]).astype(np.float32)
    # ``half`` is M C: it gives both the diagonals of M C M' and the gradient.
    identity = np.eye(len(start), dtype=np.float32)
    matrix, half, power = identity, rotated, diagonals(rotated).astype(float)
    for _ in range(n_iter):
        scaled = weights[:, None] / power
        gradient = np.einsum("bi,bij->ij", scaled.astype(np.float32), half) @ matrix.T - identity
        curvature = scaled.T @ power
        step = (gradient.T - gradient * curvature.T) / np.maximum(curvature * curvature.T - 1, 1e-4)
        for length in 0.5 ** np.arange(8):
            move = (identity + length * step).astype(np.float32)
            moved = move @ matrix
            product = _times(moved, rotated)
            after = np.abs(np.einsum("bij,ij->bi", product, moved)).astype(float)
            gain = np.linalg.slogdet(move)[1] - weights @ np.log(after / power).sum(1) / 2
            if gain > 0:
                matrix, half, power = moved, product, after
                break
        if gain < tol * len(start):
            break
    return _unit_rows(matrix @ (start / size[:, None]))


def _by_two_halves(covariances: np.ndarray) -> np.ndarray:
    """Return the unmixing matrix that diagonalises the sums of the low and of the high bands."""
    shapes = covariances / diagonals(covariances).sum(1)[:, None, None]
    return eigh(shapes[: len(shapes) // 2].sum(0), shapes.sum(0))[1].T


def _unit_rows(unmixing: np.ndarray) -> np.ndarray:
    # A sign that does not depend on the order of the channels keeps seeded draws the same.
    unmixing = unmixing * np.where((unmixing**3).sum(1, keepdims=True) < 0, -1, 1)
    return unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)


def _times(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Return ``matrix @ stack``; large ones on several threads."""
    product = np.empty(stack.shape, stack.dtype)
    bands = np.linspace(0, len(stack), 5 if stack.size > _CHUNK else 2).astype(int)
    each(lambda at: np.matmul(matrix, stack[at], out=product[at]), map(slice, bands, bands[1:]))
    return product


def _trimmed(filters: np.ndarray, n_samples: int) -> np.ndarray:
    """Drop the last taps if they gain little more than chance would: each of them costs time."""
    order, best = filters.shape[1] - 1, filters
    for lower in (order * 3 // 4, order // 2):
        shorter = shorten(best, max(lower, 1))[0]
        gain = 2 * np.log(filters[:, 0] / shorter[:, 0]).mean()
        if gain > _WORTH + 2 * (order - lower) / n_samples:
            break
        best = shorter
    return best


def _drift_variance(windows: np.ndarray, slowest: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the variance of the windows' means, less what the other channels explain."""
    precision = np.linalg.inv(slowest)
    residual = precision @ (windows.mean(2) / scale[:, None]) / diagonals(precision)[:, None]
    return residual.var(1) * scale**2


def _scales(power: np.ndarray) -> np.ndarray:
    """Return each channel's size over all bands, which drift or mains in one hardly moves."""
    typical = np.median(power[power > 0]) if power.any() else 1.0
    # A channel that is still in the sample may move elsewhere, and must not be magnified.
    power = np.where(power.max(0) > 1e-12 * typical, power.clip(1e-14 * typical), typical)
    return np.exp(np.log(power).mean(0) / 2)


def _structure(narrow: np.ndarray, scale: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the covariance that the head model finds in the data, or else one for all bands."""
    if np.isfinite(positions).all(1).mean() < 0.9:
        return 0.85 * narrow.mean(0) + 0.15 * np.eye(len(scale))
    outer = np.outer(scale, scale)
    return extend(narrow.mean(0)[None] * outer, positions, any_reference=False)[0] / outer


def _lag_covariances(
    windows: np.ndarray, unmixing: np.ndarray, gains: np.ndarray, order: int
) -> np.ndarray:
    flat = windows.reshape(len(windows), -1)

    def some(rows: np.ndarray) -> np.ndarray:
        components = (rows @ flat).reshape(len(rows), *windows.shape[1:])
        components *= gains[:, None]
        return lag_covariance(components.swapaxes(0, 1), order)

    parts = min(-(-windows.size // _CHUNK), len(unmixing), 8)
    return np.concatenate(each(some, np.array_split(unmixing, parts)))
