"""The outlier test for a window: each channel against what the others predict of it.

For the cosines ``x`` of a window and the precision ``P``, channel i has the residual
``r_i = (P x)_i / P_ii`` with the variance ``1 / P_ii``. Its energy over that variance is the
score statistic for an additive outlier in that channel and window.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..model.gaussian import leave_one_out
from ..model.spatial import Spatial
from ..runs import Runs
from ..statistics import masked_median
from ..windows import Windows, energy_of


class Limit(NamedTuple):
    """A window is over a limit if its residual energy exceeds all three."""

    ratio: float  # times the energy that is expected of it
    size: float  # times the median channel's variance, as less does no harm
    share: float  # of the window's power; this spares blinks, which are large but explained


_SINGLE = Limit(16.0, 0.4, 0.3)
_LASTING = Limit(5.0, 1.0, 0.3)  # for each of `_LONG` windows in a row
_TAIL = Limit(3.0, 0.1, 0.05)  # for a window that adjoins an outlier
_LONG = 12  # windows, about 3 s
_APART = 1.5  # times the other channels' ratio, from which a channel is tried as the outlier
_SLOPE = 1.0  # the ratio of a tail's slope alone, as in the slow end of a pop
_ALL_CHANNELS = 400.0  # the median channel's ratio or power, from which all are outliers
_CONSISTENT = 0.1  # the share of a residual below which the null space does not confirm it
_GAIN = 4.0  # the most by which a shared event is larger in one channel than predicted
_ABSURD = 100.0  # times a channel's median power, which no blink leaves unexplained
_EVENT = 4.0  # times a channel's median power, from which a prediction holds an event


@dataclass(frozen=True, eq=False)
class Screen:
    """Each window's residuals, given the channels that are inliers in it.

    Arrays are (windows, channels), in the units of `Spatial.scale`.

    Attributes
    ----------
    windows : Windows
    lost, outlier : ndarray of bool
        The windows that hold a long loss, and the measured ones that fail the test.
    predicted : ndarray, shape (windows, channels, frequencies)
        The cosines that the inliers imply.
    power, energy, variance : ndarray
        The mean square of the window and of its residual, and the residual's variance.
    ratio : ndarray
        The residual's energy over what is expected of it.
    """

    windows: Windows
    lost: np.ndarray
    outlier: np.ndarray
    predicted: np.ndarray
    power: np.ndarray
    energy: np.ndarray
    variance: np.ndarray
    ratio: np.ndarray

    @property
    def inlier(self) -> np.ndarray:
        """The windows that are neither lost nor outliers."""
        return ~(self.lost | self.outlier)


def screen(
    spatial: Spatial,
    windows: Windows,
    cosines: np.ndarray,
    lost: np.ndarray,
) -> Screen:
    """Find the outliers among (windows, channels, frequencies) by greedy elimination.

    A fault in one channel also shows in its neighbours' residuals. So in each window only the
    worst channel is hidden, and the others are judged again without it, up to a quarter of all.
    Where all residuals grow together it is the EEG that has changed, and the limit grows too.
    """
    scores, power = spatial.precision.astype(np.float32) @ cosines, energy_of(cosines)
    residual, variance = leave_one_out(spatial.precision, scores, lost)
    energy, outlier = energy_of(residual), np.zeros_like(lost)
    left, expected = _unshared(power, energy, cosines, residual), spatial.calibrated(variance)

    def condition(some: np.ndarray) -> None:
        new, given = leave_one_out(spatial.precision, scores[some], lost[some] | outlier[some])
        residual[some], variance[some], expected[some] = new, given, spatial.calibrated(given)
        energy[some] = energy_of(new)
        left[some] = _unshared(power[some], energy[some], cosines[some], new)

    def exceeds(limit: Limit, some: np.ndarray | slice, least: np.ndarray) -> np.ndarray:
        size = energy[some]
        over = size / expected[some] > np.maximum(limit.ratio, least)
        over &= size > limit.size * spatial.median_variance
        return over & ((left[some] > limit.share * power[some]) | (size > _ABSURD)) & ~lost[some]

    def median_ratio(some: np.ndarray | slice) -> np.ndarray:
        return masked_median(energy[some] / expected[some], ~(lost[some] | outlier[some]))[:, None]

    active = np.arange(len(lost))
    for _ in range(max(lost.shape[1] // 4, 1)):
        least = _APART * median_ratio(active)
        over = exceeds(_SINGLE, active, least) | exceeds(_LASTING, active, least)
        over &= ~outlier[active]
        active, over = active[over.any(1)], over[over.any(1)]
        if not len(active):
            break
        outlier[active, np.argmax(over * energy[active] / variance[active], axis=1)] = True
        condition(active)

    tried, common = outlier.copy(), median_ratio(slice(None))
    single, lasting, tail = (
        exceeds(limit, slice(None), limit.ratio * common) for limit in (_SINGLE, _LASTING, _TAIL)
    )
    runs = Runs.from_mask((tried & lasting).T)
    certain = runs[runs.length >= _LONG].to_mask(lost.shape[1], 0, len(lost)).T | (tried & single)
    tail |= ~lost & (energy_of(residual[..., :1]) > _SLOPE * common.clip(1) * expected)
    outlier[:] = hysteresis(certain, tail, windows.first)
    in_all = np.maximum(common[:, 0], masked_median(power, ~lost)) > _ALL_CHANNELS
    outlier[in_all] = ~lost[in_all]
    condition(np.flatnonzero((outlier != tried).any(1)))
    predicted = np.subtract(cosines, residual, out=residual)
    return Screen(windows, lost, outlier, predicted, power, energy, variance, energy / expected)


def may_fail(spatial: Spatial, energy: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Tell which residuals are large enough for `screen` to find an outlier in a lone window."""
    return (ratio > _SINGLE.ratio) & (energy > _SINGLE.size * spatial.median_variance)


def clear_consistent(spatial: Spatial, screened: Screen, cosines: np.ndarray) -> Screen:
    """Clear the outlier flags of windows that satisfy ``N'x = 0``, with ``N`` the null space.

    Such a fault is older than the reference or ICA, which has spread it to the lost channels
    too. While the null space has more dimensions than channels are lost, those follow exactly.
    """
    outlier = screened.outlier.copy()
    some = np.flatnonzero(outlier.any(1) & screened.inlier.any(1))
    if not len(some):
        return screened
    residual = leave_one_out(spatial.exact, spatial.exact @ cosines[some], screened.lost[some])[0]
    confirmed = outlier[some] & (energy_of(residual) > _CONSISTENT * screened.energy[some])
    outlier[some] &= confirmed.any(1, keepdims=True)  # one channel's residual may vanish by chance
    return replace(screened, outlier=outlier)


def unshared(cosines: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return ``min |x - g p|^2`` for each window ``x`` and its prediction ``p``.

    A blink or a spike is rare, so the weights understate it, but its time course is in ``p``.
    The gain ``g`` may therefore rise from 1 to the size of ``p``, in units of the median RMS.
    Where ``p`` is large and ``x`` is not, the event is another channel's, and nothing is left.
    """
    return _unshared(energy_of(cosines), energy_of(residual), cosines, residual)


def _unshared(
    power: np.ndarray, energy: np.ndarray, cosines: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    shared = power - np.einsum("...f,...f->...", cosines, residual)
    predicted = (2 * shared - power + energy).clip(1e-12)
    gain = np.clip(shared / predicted, 1, np.sqrt(predicted).clip(1, _GAIN))
    left = power - 2 * gain * shared + gain**2 * predicted
    return np.where(predicted > np.maximum(2 * power, _EVENT), 0, left)


def hysteresis(certain: np.ndarray, likely: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """Keep the runs of likely (windows, channels) that hold a certain one, within ``borders``."""
    if not certain.any():
        return certain
    either = (certain | likely).T
    opens = either.copy()
    opens[:, 1:] &= ~either[:, :-1]
    opens[:, borders] = either[:, borders]
    label = np.cumsum(opens).reshape(either.shape).T
    return either.T & np.isin(label, label[certain])
