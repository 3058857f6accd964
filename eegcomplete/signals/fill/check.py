"""Checking a fill against what its channel and the others do, and what replaces one that fails."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..blocks import Block
from ..detect.residuals import Examined, Screen, unshared
from ..model.fit import SignalModel
from ..model.gaussian import conditional_mean
from ..model.noise import SensorNoise
from ..runs import Pieces, Runs
from .bridge import distances_to
from .solver import Solver

# A window of a long fill fails if it departs from the regression on the believed channels by
# more than both of: a multiple of that regression's error, and a share of a channel's variance.
_DEPARTURE = (12.0, 0.5)
_OVERSHOOT = 6.0  # times a channel's RMS there, by which a brief fill may leave the straight line
_BESIDE = 0.5  # seconds on each side of a regression that give it its level


def solve_again(
    model: SignalModel, examined: Examined, data: np.ndarray, block: Block, inflation: np.ndarray
) -> tuple[Examined, np.ndarray]:
    """Check the long fills in ``data``, and redo in place those that their own edges misled.

    Returns what is then believed, and the (windows, channels) mask of the fills that still fail.
    """
    found = examined.screen
    failed = _departs(model.noise, found, data, inflation)
    if ragged := found.windows.samples(failed) - examined.unknown:
        wider = examined.unknown | ragged
        examined = replace(examined, unknown=wider, faults=examined.faults | ragged)
        again = wider[np.unique(wider.locate(ragged.channel, ragged.start))]
        Solver(model.sources, again.to_mask(len(data), 0, data.shape[1]), block.lengths).fill(data)
        failed = _departs(model.noise, found, data, inflation)
    return examined, failed


def _departs(
    noise: SensorNoise, found: Screen, data: np.ndarray, inflation: np.ndarray
) -> np.ndarray:
    """Return the lost (windows, channels) whose fill is far from what the believed ones imply."""
    windows, departs = found.windows, np.zeros_like(found.lost)
    window, row = where = np.nonzero(found.lost)
    times = windows.starts[window, None] + np.arange(windows.length)
    cosines = windows.transform(data[row[:, None], times])[:, 1:] / noise.scale[row, None]
    expected = (noise.expected(found.variance) * inflation)[where]
    limit = np.maximum(_DEPARTURE[0] * expected, _DEPARTURE[1] * noise.typical[row])
    # The first cosine is the slope by which a fill joins two levels.
    departs[where] = unshared(cosines[:, 1:], (cosines - found.predicted[where])[:, 1:]) > limit
    return departs


def regress(
    model: SignalModel, examined: Examined, data: np.ndarray, block: Block, runs: Runs
) -> np.ndarray:
    """Predict ``runs`` in place from the channels that are believed at the same instants.

    The weights hold from 1 Hz up. What is slower is a straight line between the median
    residuals on the two sides, and the prediction fades into any fill that passed. Returns the
    (windows, channels) variance of such a prediction.
    """
    noise, unknown, brief = model.noise, examined.unknown, examined.screen.windows.brief
    long, doubted = unknown[unknown.length > brief], runs | examined.faults
    borders, side = np.cumsum(np.r_[0, block.lengths]), round(_BESIDE * model.sources.sfreq) + 1
    for channel, start, stop in zip(*runs.cut(borders), strict=True):
        stretch = borders.searchsorted(stop)
        low = max(start - 4 * side, borders[stretch - 1])
        high = min(stop + 4 * side, borders[stretch])
        scaled, lost = data[:, low:high].T / noise.scale, long.to_mask(len(data), low, high)
        sound = ~doubted.to_mask(channel + 1, low, high)[channel]
        fade = (distances_to((sound & lost[channel])[None]).min(0)[0] / brief).clip(max=1)
        lost[channel] = True
        fast = scaled - uniform_filter1d(scaled, 4 * side, axis=0, mode="nearest")
        change = conditional_mean(noise.precision, fast, lost.T)[:, channel] - scaled[:, channel]
        before, after = np.flatnonzero(sound[: start - low]), np.flatnonzero(sound[stop - low :])
        if sides := [at for at in (before[-side:], after[:side] + stop - low) if len(at)]:
            knots = np.transpose([(np.median(at), np.median(change[at])) for at in sides])
            change -= np.interp(np.arange(high - low), *knots)
        data[channel, start:stop] += (fade * change)[start - low : stop - low] * noise.scale[
            channel
        ]
    return examined.screen.variance * np.maximum(noise.usual, 1) * noise.scale**2


def overshoots(
    model: SignalModel, found: Screen, pieces: Pieces, departure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's variance around it, and whether it is a brief fill far beyond that.

    ``departure`` is each value's distance from the straight line over its gap.
    """
    channel, length = pieces.channel, pieces.length
    loudness = found.windows.mean_over(found.power, pieces).clip(1)
    farthest = np.maximum.reduceat(np.abs(departure), np.cumsum(length) - length)
    far = farthest > _OVERSHOOT * model.level.spread[channel] * np.sqrt(loudness)
    return loudness * model.rms[channel] ** 2, far & (length <= found.windows.brief)
