"""The evidence on each channel in each window, as figures without a unit.

Powers are set against what is usual for that channel in a sample of the recording. A channel is
compared with three things: its prediction by the data, its prediction by its position, and the
ring of channels around it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.gaussian import by_count
from ..statistics import diagonals
from .bands import EEG, IN_BAND, SIZES, Bands, band_sums
from .elimination import Residuals, eliminate
from .geometry import Geometry, common_weights

FLOOR = 0.003  # of the typical power: what lies far below it does not count, as in an empty band
_USUAL = 0.2  # the quantile over seconds, so that a fault may last for three quarters of the time
_LOUD, _CLIPPED = 4.0, 12.0  # times the usual power, beyond which a window and a channel count less
# The level, slow and delta bands; theta and alpha; beta and gamma.
GROUPS = np.eye(3, dtype=np.float32).repeat([3, 2, 2], axis=0) / np.array([3, 2, 2], np.float32)
_IN_GROUP = IN_BAND @ GROUPS


class Evidence(NamedTuple):
    """(windows, channels, features), with the masks of `Residuals` and `Bands`."""

    features: np.ndarray
    hidden: np.ndarray
    lost: np.ndarray


class Usual(NamedTuple):
    """Powers of (channels, ...), or of (windows, channels, ...) where they are those of windows.

    Attributes
    ----------
    own : ndarray
        The channel as it is: the level, the eight bands and the jump.
    residual : ndarray
        Less its prediction by the data: the level and six bands.
    local, misfit : ndarray
        Less the common signal, and less its prediction by position; in the three `GROUPS`.
    common : ndarray
        The common signal, in those groups.
    """

    own: np.ndarray
    residual: np.ndarray
    local: np.ndarray
    misfit: np.ndarray
    common: np.ndarray


@dataclass(frozen=True, eq=False)
class Norms:
    """What is usual in a recording.

    Attributes
    ----------
    unit : ndarray, shape (10,)
        The typical power of a channel, laid out like ``usual.own``. All else is in this unit.
    covariance : ndarray, shape (bands, channels, channels)
        A robust one, for the level and each band up to 45 Hz.
    geometry : Geometry
    plain : ndarray, shape (channels, bands)
        The usual residual power when no channel is hidden.
    usual : Usual
    """

    unit: np.ndarray
    covariance: np.ndarray
    geometry: Geometry
    plain: np.ndarray
    usual: Usual

    @classmethod
    def learn(cls, bands: Bands, positions: np.ndarray) -> tuple[Norms, Evidence]:
        """Learn from a sample, faults and all. Also return the evidence on that sample."""
        unit = _typical(bands)
        bands = bands.scaled(unit)
        covariance, unclipped = _covariances(bands)
        count = len(bands.values) * SIZES[EEG].sum()
        geometry = Geometry.of(covariance[EEG].mean(0), unclipped, count, positions)
        precision = geometry.precision
        plain = (precision / diagonals(precision)[:, None]) @ bands.values
        plain = usual_of(band_sums(plain, plain), bands.lost) + FLOOR
        residuals = eliminate(bands.values, bands.lost > 0.5, precision, plain)
        powers, relations = _measure(bands, residuals, geometry)
        usual = Usual(*(usual_of(power, bands.lost) + FLOOR for power in powers))
        norms = cls(unit, covariance, geometry, plain, usual)
        return norms, Evidence(norms._features(powers, relations), residuals.hidden, bands.lost)

    def evidence(self, bands: Bands) -> Evidence:
        """Return the evidence on any stretches of the same channels."""
        bands = bands.scaled(self.unit)
        residuals = eliminate(bands.values, bands.lost > 0.5, self.geometry.precision, self.plain)
        return Evidence(
            self._features(*_measure(bands, residuals, self.geometry)), residuals.hidden, bands.lost
        )

    def ratios(self, evidence: Evidence) -> Usual:
        """Return the windows' powers over the usual ones."""
        ends = np.cumsum([part.shape[1] for part in self.usual])
        return Usual(*np.split(np.exp(3 * evidence.features[..., : ends[-1]]), ends[:-1], axis=2))

    def _features(self, powers: Usual, relations: list[np.ndarray]) -> np.ndarray:
        ratios = np.concatenate(powers, axis=2)
        ratios += FLOOR
        ratios /= np.concatenate(self.usual, axis=1)
        return np.concatenate([np.log(ratios, out=ratios) / 3, *relations], axis=2)


def usual_of(power: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Return a low quantile of (windows, channels, k) over the seconds that were measured."""
    return quantiles(power, lost, 4, (_USUAL,))[0]


def quantiles(
    values: np.ndarray, lost: np.ndarray, width: int, shares: tuple[float, ...]
) -> np.ndarray:
    """Return (shares, channels, k) quantiles of the means over ``width`` successive windows.

    Means that are mostly of ``lost`` samples are left out, unless a channel has no others.
    """
    width = min(width, len(values))
    count = len(values) // width
    means, gone = (
        each[: count * width].reshape(count, width, *each.shape[1:]).mean(1)
        for each in (values, lost)
    )
    gone = gone > np.maximum(gone.min(0), 0.5)
    means[gone] = np.inf
    means.sort(axis=0)
    places = np.outer(shares, count - 1 - gone.sum(0)).round().astype(int)
    return means[places, np.arange(means.shape[1])]


def _typical(bands: Bands) -> np.ndarray:
    """Return `Norms.unit`: the median channel's usual power, less the common signal."""
    own = usual_of(band_sums(bands.values, bands.values), bands.lost)
    common = common_weights(own[:, EEG].sum(1)).astype(np.float32)
    local = bands.values - (common @ bands.values)[:, None]
    power = np.concatenate([band_sums(local, local), bands.power], axis=2)
    typical = np.median(usual_of(power, bands.lost), axis=0)
    return typical + FLOOR * (typical[: len(SIZES)][EEG].sum() or 1)


def _covariances(bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's robust covariance, and the pooled one without clipping.

    A window in which three channels are loud is scaled down as a whole, so a blink keeps its
    pattern. What still stands out in a channel is clipped.
    """
    power = band_sums(bands.values, bands.values)[..., EEG].mean(2, keepdims=True)
    ratio = (power / (usual_of(power, bands.lost) + FLOOR))[..., 0]
    third = np.sort(ratio, axis=1)[:, -min(3, ratio.shape[1]), None]
    window = (1 - bands.lost.mean(1, keepdims=True) * 0.99) ** 4 / np.maximum(third / _LOUD, 1)
    window /= window.mean()
    values = np.ascontiguousarray((bands.values * np.sqrt(window)[..., None]).transpose(1, 2, 0))
    pooled = values[:, SIZES[: EEG.start].sum() :].reshape(len(values), -1).astype(float)
    unclipped = pooled @ pooled.T / len(window) / len(SIZES[EEG])
    values /= np.sqrt(np.maximum(ratio * window / _CLIPPED, 1)).T[:, None]
    parts = np.split(
        values.reshape(len(values), -1).astype(float), len(window) * SIZES.cumsum()[:-1], 1
    )
    return np.array([part @ part.T for part in parts]) / len(window), unclipped


def _measure(
    bands: Bands, residuals: Residuals, geometry: Geometry
) -> tuple[Usual, list[np.ndarray]]:
    """Return the windows' powers, and the features that need no norm."""
    own, (residual, hidden, inflation) = bands.values, residuals
    cleaned = own.copy()
    cleaned[hidden] -= residual[hidden]
    common = (geometry.common @ cleaned)[:, None]
    local = own - common
    by_data = local - residual
    by_position = (geometry.by_position @ cleaned - common) * (geometry.expected > 0)[:, None]
    ring = geometry.surround @ own

    own_power, residual_power = band_sums(own, own), band_sums(residual, residual)
    left, local_power = residual_power @ GROUPS, _group_sums(local, local)
    data_power, ring_power = _group_sums(by_data, by_data), _group_sums(ring, ring)
    position_power = _group_sums(by_position, by_position)
    with_data, with_ring = (local_power - left - data_power) / 2, _group_sums(residual, ring)
    with_position = _group_sums(local, by_position)
    common_power = np.broadcast_to(_group_sums(common, common), left.shape)
    total = own_power @ GROUPS
    powers = Usual(
        np.concatenate([own_power, bands.power], axis=2),
        residual_power,
        local_power,
        (local_power + position_power - 2 * with_position).clip(0),
        common_power,
    )
    relations = [
        _correlation(with_data, left, data_power),
        _correlation(with_data + data_power, local_power, data_power),
        _correlation(with_position, local_power, position_power),
        _correlation((total + common_power - local_power) / 2, total, common_power),
        _correlation(with_ring, left, ring_power),
        np.tanh(2 * with_ring / (left + 0.1)),
        np.arcsinh(residual[..., :1] / 2) / 2,
        np.stack([hidden, bands.lost, np.log(inflation)], axis=2, dtype=np.float32),
        _partners(residual, hidden, geometry.near),
    ]
    return powers, relations


def _group_sums(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ((one * other).reshape(-1, len(_IN_GROUP)) @ _IN_GROUP).reshape(*one.shape[:-1], -1)


def _correlation(cross: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (cross / np.sqrt(one + FLOOR) / np.sqrt(other + FLOOR)).clip(-1, 1)


def _partners(residual: np.ndarray, hidden: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Tell how a hidden channel's residual relates to those of the other hidden ones.

    The features are the highest and the lowest correlation, the mean one with its neighbours, and
    the nearness and relative size of the channel that is most like it.
    """
    features, nearest = np.zeros((*hidden.shape, 5), np.float32), near / near.max(1, keepdims=True)
    for windows, rows in by_count(hidden & (hidden.sum(1, keepdims=True) > 1)):
        some, among = residual[windows[:, None], rows], (rows[:, :, None], rows[:, None])
        size = np.sqrt(np.einsum("wck,wck->wc", some, some) + FLOOR)
        alike = some @ some.swapaxes(1, 2) / size[:, :, None] / size[:, None]
        diagonals(alike)[:] = 0
        best = np.abs(alike).argmax(2)
        features[windows[:, None], rows] = np.stack(
            [
                alike.max(2),
                alike.min(2),
                np.sum(alike * near[among], axis=2),
                nearest[rows, np.take_along_axis(rows, best, 1)],
                np.tanh(np.log(size / np.take_along_axis(size, best, 1))),
            ],
            axis=2,
        )
    return features
