"""Checking a fill against what its channel and the others do, and what replaces one that fails."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from ..blocks import Block
from ..detect.residuals import Examined, Screen, Windows, energy_of, unshared
from ..model.fit import SignalModel
from ..model.gaussian import conditional_mean
from ..model.noise import SensorNoise
from ..model.statistics import detrended, masked_median
from ..runs import Pieces, Runs
from ..track import mostly_lost
from .bridge import bridge, distances_to
from .solver import Solver

# A window of a long fill fails if it departs from the regression on the believed channels by
# more than both of: a multiple of that regression's error, and a share of a channel's variance.
_DEPARTURE = (12.0, 0.5)
_OVERSHOOT = 6.0  # times a channel's RMS there, by which a fill may leave a straight line
_BESIDE = 0.5  # seconds on each side of a regression that give it its level


def tame_packets(model: SignalModel, examined: Examined, data: np.ndarray, block: Block) -> Runs:
    """Bridge in place the fills of lost packets that overshoot, and return them.

    A packet may lie inside a long loss, or feed a `regress`, where nothing else would test it.
    """
    lost = mostly_lost(examined.unknown, len(data))
    lost = lost[lost.length <= 3 * examined.screen.windows.brief]
    pieces = lost.on(np.arange(len(data))).cut(block.offsets)
    if not lost:
        return lost
    ends = data[pieces.channel, np.clip([pieces.start - 1, pieces.stop], 0, data.shape[1] - 1)]
    values = data.take(pieces.places(data.shape[1]))
    beyond = values - values.clip(*np.sort(ends, axis=0).repeat(pieces.length, axis=1))
    far = Runs.of(*pieces.select(overshoots(model, examined.screen, pieces, beyond)[1]))
    if far := far & examined.unknown:
        bridge(data, far, block.lengths)
    return far


def solve_again(
    model: SignalModel, examined: Examined, data: np.ndarray, block: Block, inflation: np.ndarray
) -> tuple[Examined, np.ndarray]:
    """Check the long fills in ``data``, and redo in place those that their own edges misled.

    Returns what is then believed, and the (windows, channels) mask of the fills that still fail.
    """
    found = examined.screen
    failed = _departs(model, examined, data, inflation)
    if ragged := found.windows.samples(failed) - examined.unknown:
        wider = examined.unknown | ragged
        examined = replace(examined, unknown=wider, faults=examined.faults | ragged)
        near = wider & ragged.shared().on(np.arange(len(data)))
        again = wider[np.unique(wider.locate(near.channel, near.start))]
        Solver(model.sources, again.to_mask(len(data), 0, data.shape[1]), block.lengths).fill(data)
        failed = _departs(model, examined, data, inflation)
    return examined, failed


def _departs(
    model: SignalModel, examined: Examined, data: np.ndarray, inflation: np.ndarray
) -> np.ndarray:
    """Return the lost (windows, channels) whose fill is far from what the believed ones imply."""
    noise, found = model.noise, examined.screen
    windows, departs = found.windows, np.zeros_like(found.lost)
    _, row = where = np.nonzero(found.lost)
    cosines, parts = _cosines(noise, windows, data, where)
    predicted = found.predicted[where]
    expected = (noise.expected(found.variance) * inflation)[where]
    limit = np.maximum(_DEPARTURE[0] * expected, _DEPARTURE[1] * noise.typical[row])
    # The screen saw straight lines over packets, which strong mains makes far from the fill.
    starts, packets = windows.starts[where[0]], mostly_lost(examined.unknown, len(data))
    bridged = packets.count_in(1, starts, starts + windows.length)[0] / windows.length
    limit += 2 * bridged * (model.level.spread / noise.scale)[row] ** 2
    # The first cosine is the slope by which a fill joins two levels.
    departs[where] = unshared(cosines[:, 1:], (cosines - predicted)[:, 1:]) > limit
    # A spike of one sample has little energy in the band.
    loudness = np.maximum(energy_of(predicted), energy_of(cosines)).clip(1)
    peaks = np.abs(detrended(parts)).max(1, initial=0)
    departs[where] |= peaks > _OVERSHOOT * model.level.spread[row] * np.sqrt(loudness)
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
        scaled, lost = data[:, low:high] / noise.scale[:, None], long.to_mask(len(data), low, high)
        sound = ~doubted.to_mask(channel + 1, low, high)[channel]
        fade = (distances_to((sound & lost[channel])[None]).min(0)[0] / brief).clip(max=1)
        lost[channel], fast = True, scaled.copy()
        bridge(fast, lost, np.array([high - low]))  # the donors' own fills may be as wild
        fast -= uniform_filter1d(fast, 4 * side, mode="nearest")
        change = conditional_mean(noise.precision, fast.T, lost.T)[:, channel] - scaled[channel]
        before, after = np.flatnonzero(sound[: start - low]), np.flatnonzero(sound[stop - low :])
        if sides := [at for at in (before[-side:], after[:side] + stop - low) if len(at)]:
            knots = np.transpose([(np.median(at), np.median(change[at])) for at in sides])
            change -= np.interp(np.arange(high - low), *knots)
        data[channel, start:stop] += (fade * change)[start - low : stop - low] * noise.scale[
            channel
        ]
    return examined.screen.variance * np.maximum(noise.usual, 1) * noise.scale**2


def unheard_of(model: SignalModel, found: Screen, data: np.ndarray) -> np.ndarray:
    """Return the (windows, channels) energy by which long fills outdo all that speaks for them.

    A fill may be as loud as its channel ever was, or as most channels are at the time. Beyond
    twice that it rests on ties that were never seen, such as to an artefact that began later.
    """
    noise, excess, where = model.noise, np.zeros(found.lost.shape), np.nonzero(found.lost)
    size = np.linalg.norm(_cosines(noise, found.windows, data, where)[0][:, 1:], axis=1)
    most = masked_median(found.power, found.believed)[where[0]]
    limit = 2 * np.sqrt(np.maximum(noise.loudest[where[1]], most))
    excess[where] = ((size - limit).clip(0) * noise.scale[where[1]]) ** 2
    return excess


def _cosines(
    noise: SensorNoise, windows: Windows, data: np.ndarray, where: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosines and the samples of some (window, channel) pairs."""
    parts = sliding_window_view(data, windows.length, axis=1)[where[1], windows.starts[where[0]]]
    return windows.transform(parts)[:, 1:] / noise.scale[where[1], None], parts


def overshoots(
    model: SignalModel, found: Screen, pieces: Pieces, departure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's variance around it, and whether its fill is far beyond that.

    ``departure`` is each value's distance from the straight line over its gap.
    """
    channel, length = pieces.channel, pieces.length
    loudness = found.windows.mean_over(found.power, pieces).clip(1)
    farthest = np.maximum.reduceat(np.abs(departure), np.cumsum(length) - length)
    far = farthest > _OVERSHOOT * model.level.spread[channel] * np.sqrt(loudness)
    return loudness * model.rms[channel] ** 2, far
