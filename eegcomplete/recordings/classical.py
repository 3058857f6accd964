"""The classical fills that a repair is compared with.

Each takes (channels, times) data with its mask, never reads a missing value, and returns a copy
that is NaN wherever the method has nothing to go by.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.ndimage import uniform_filter1d

from ..signals.model.gaussian import conditional_mean
from ..signals.model.head import spline_energy

_FEWEST = 3  # measured electrodes that a spline needs
_EXAMPLES = 50  # moments for each channel, from which a regression learns
_RIDGE = 0.01  # of a channel's variance
_ROUNDS = 4
_CURVES = {
    "linear": lambda times, values: partial(np.interp, xp=times, fp=values),
    "cubic": CubicSpline,
    "pchip": PchipInterpolator,
}


def channel_mean(data: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Fill with the mean of each channel's measured samples, or with zero if it has none."""
    count = np.count_nonzero(~missing, axis=1).clip(1)
    return np.where(missing, (data.sum(1, where=~missing) / count)[:, None], data)


def in_time(
    data: np.ndarray, missing: np.ndarray, curve: str = "linear", *, breaks: np.ndarray | tuple = ()
) -> np.ndarray:
    """Fill each channel along a "linear", "cubic" or "pchip" curve through its own samples.

    Nothing is interpolated across the samples ``breaks``, and a gap at an edge holds the nearest
    measured value.
    """
    filled = np.where(missing, np.nan, data)
    for part, lost in zip(np.split(filled, breaks, 1), np.split(missing, breaks, 1), strict=True):
        for row in np.flatnonzero(lost.any(1) & ~lost.all(1)):
            seen, wanted = np.flatnonzero(~lost[row]), np.flatnonzero(lost[row])
            values = part[row, seen]
            if len(seen) > 1:
                values = _CURVES[curve](seen, values)(wanted.clip(seen[0], seen[-1]))
            part[row, wanted] = values
    return filled


def regression(data: np.ndarray, missing: np.ndarray, sfreq: float) -> np.ndarray:
    """Fill each moment by a ridge regression on the channels that measured it.

    The weights come from the covariance of what is faster than 1 Hz, completed by a few rounds of
    EM. What they leave of a channel's slower course is interpolated in time, so that the other
    channels' drift does not count against it.
    """
    filled, rows = np.where(missing, np.nan, data), np.flatnonzero(~missing.all(1))
    if len(rows) < 2:
        return filled
    lost, size = missing[rows], max(round(sfreq), 2)
    counts = uniform_filter1d(1.0 - lost, size)

    def slow(values: np.ndarray) -> np.ndarray:
        means = uniform_filter1d(np.where(lost, 0, values), size) / counts.clip(1e-9)
        return in_time(means, lost)

    course = slow(data[rows])
    fast = np.where(lost, 0, data[rows] - course)
    scale, step = fast.std(1, keepdims=True).clip(1e-200), data.shape[1] // (_EXAMPLES * len(rows))
    some, hidden = (fast / scale).T[:: step or 1], lost.T[:: step or 1]
    for _ in range(_ROUNDS):
        precision = np.linalg.inv(some.T @ some / len(some) + _RIDGE * np.eye(len(rows)))
        some = conditional_mean(precision, some, hidden)
    level = course.mean(1, keepdims=True)
    values = conditional_mean(precision, ((data[rows] - level) / scale).T, lost.T).T
    values += slow(precision @ values / precision.diagonal()[:, None])
    filled[rows] = np.where(lost & ~lost.all(0), values * scale + level, filled[rows])
    return filled


def spline(data: np.ndarray, missing: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Fill each moment by the spherical spline through the electrodes that measured it.

    This is the spline of Perrin et al. (1989) with the constants of ``interpolate_bads``, applied
    around each channel's own mean so that unfiltered offsets do not count against it.
    ``positions`` are seen from the centre of the head, and NaN where unknown.
    """
    filled = np.where(missing, np.nan, data)
    placed = np.flatnonzero(np.isfinite(positions).all(1))
    lost = missing[placed]
    dead = np.count_nonzero(~lost, axis=1) == 0
    if len(placed) - dead.sum() < _FEWEST:
        return filled
    bending = spline_energy(positions[placed])
    values = channel_mean(data[placed], lost)
    level = values.mean(1, keepdims=True)
    # The values of least bending energy are the conditional mean with that energy as precision.
    enough = np.count_nonzero(~lost, axis=0) >= _FEWEST
    values = conditional_mean(bending, (values - level).T, (lost & enough).T).T
    level = conditional_mean(bending, level.T, dead[None]).T
    filled[placed] = np.where(lost & enough, values + level, filled[placed])
    return filled
