"""What is known of lost samples beside the model: the side of a rail, and a baseline's mean."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .blocks import Block
from .bridge import distances_to
from .fill import Fill
from .runs import Pieces, Runs
from .track import Track

_HEIGHT = 30**-0.5  # the RMS of a parabola above its chord, over its end's slope times its length
_RAMP = 0.05  # seconds over which a shift fades in from a measured neighbour


def beyond_rails(fill: Fill, track: Track) -> Fill:
    """Hold the fill of each clipped peak at or beyond its rail, where the input must have been.

    If it was a known fault of the electrode that reached the rail, that says nothing of the EEG,
    and the fill is not held. A fill that has to move is less certain than the model thought: by
    the size of the move, or by the peak's likely height above the rail if that is less.
    """
    if not any(rail.peaks & fill.runs for rail in track.rails):
        return fill
    runs, values, variance = fill.runs, fill.values.copy(), fill.variance.copy()
    std = None if fill.std is None else fill.std.copy()
    faulty = Runs.union(*track.faults.values()).overlap(Pieces(runs.channel, runs.start, runs.stop))
    without_fault = runs[faulty == 0]
    for rail in track.rails:
        peaks = rail.peaks & without_fault
        places, height = fill.places(peaks), _HEIGHT * rail.slope * peaks.length
        values[places] = (np.maximum if rail.side > 0 else np.minimum)(values[places], rail.level)
        moved = np.abs(values[places] - fill.values[places])
        doubt = np.minimum(moved, height.repeat(peaks.length))
        run = runs.locate(peaks.channel, peaks.start).repeat(peaks.length)
        np.add.at(variance, run, doubt**2 / runs.length[run])
        if std is not None:
            std[places] = np.hypot(std[places], doubt)
    return replace(fill, values=values, variance=variance, std=std)


def zero_in_baseline(fill: Fill, track: Track) -> Fill:
    """Shift the fills so that each epoch's mean over ``track.baseline`` is zero again.

    An epoch that would need an implausible shift is left as it is: the damage then went into its
    baseline correction, and the measured samples carry the offset.
    """
    if (window := track.baseline) is None:
        return fill
    values, everything = fill.values.copy(), Block.of(np.array([track.n_times]))
    for row in np.unique(fill.runs.channel)[:, None]:
        runs = fill.runs.take(row)
        data, filled = everything.read(track, row), everything.mask(runs, 1)
        places = fill.places(runs.put(row))
        data[filled] = values[places]
        _shift(data.reshape(-1, len(window)), filled.reshape(-1, len(window)), window, track.sfreq)
        values[places] = data[filled]
    return replace(fill, values=values)


def _shift(data: np.ndarray, filled: np.ndarray, window: np.ndarray, sfreq: float) -> None:
    """Shift one channel's fills in place; ``data`` and ``filled`` are (epochs, times)."""
    touched = np.flatnonzero(filled[:, window].any(axis=1) & np.isfinite(data).all(1))
    values, filled = data[touched], filled[touched]
    times, (back, ahead) = np.arange(data.shape[1]), distances_to(~filled)
    first, last = np.flatnonzero(window)[[0, -1]]
    weights = (np.minimum(back, ahead) / (_RAMP * sfreq)).clip(max=1)
    weights[(times - back >= last) | (times + ahead <= first)] = 0  # fills outside the window
    excess = values[:, window].sum(axis=1)
    small = np.abs(excess) / filled[:, window].sum(axis=1) <= 2 * values.std(axis=1)
    plausible = small | filled.all(axis=1)
    shifted = values - weights * (excess / weights[:, window].sum(axis=1))[:, None]
    data[touched] = np.where(filled & plausible[:, None], shifted, values)
