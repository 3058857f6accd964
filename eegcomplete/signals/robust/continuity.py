"""The fault ``o`` inside a gap, where it goes on in the unmarked samples beside that gap.

The conditional mean estimates the EEG under the fault, and unmarked samples never change. Written
as it is, the mean would cut a notch into a pop at every lost packet, and leave steps in drifting
data beside every burst of noise. So the fault is continued through the gap.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..bridge import bridge
from ..model.signal import SignalModel
from ..model.sources import Sources
from ..runs import Pieces, Runs, expand
from ..solve.solver import Solver
from ..solve.variance import crowded
from ..track import mostly_lost
from .outliers import Outliers

_BEYOND = 0.7  # of the range beside a brief gap: how far from its middle a curve may go
_SWING = 1.5  # seconds in which a level wanders by `Level.swing`
# A level is slow if this share of it lasts for that many seconds beside a gap. After a search for
# faults no mark is far too short, so the second, shorter time is enough.
_SHARE, _LASTS, _LASTS_IF_SEARCHED = 0.4, 1.5, 0.25


def inside_a_fault(outliers: Outliers, pieces: Pieces, borders: np.ndarray) -> np.ndarray:
    """Tell which pieces adjoin a fault of their own channel that may go on through them.

    A brief mark on a few channels alone is no such piece: it is the fault's own mark, too short.
    """
    (channel, start, stop), gaps, brief = pieces, outliers.gaps, outliers.screen.windows.brief
    unrelated = mostly_lost(gaps, outliers.means.shape[1]).locate(0, start) >= 0
    unrelated |= crowded(gaps, brief)[gaps.locate(channel, start)]
    beside = outliers.faults.locate(channel, [start - 1, stop]) >= 0
    adjoins = np.any(beside & ~np.isin([start, stop], borders), axis=0)
    return adjoins & (unrelated | (pieces.length > brief))


def fault_within(
    model: SignalModel,
    outliers: Outliers,
    measured: np.ndarray,
    mean: np.ndarray,
    pieces: Pieces,
    lengths: np.ndarray,
    searched: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``o`` for each sample of the pieces, and the factor by which it raises their variance.

    Beside the pieces ``o = measured - mean``; both are (channels, columns), less the level.
    ``searched`` is as in `Track`.
    """
    brief, width, length = outliers.screen.windows.brief, mean.shape[1], pieces.length
    rows, row = np.unique(pieces.channel, return_inverse=True)
    own, long, mean = Pieces(row, pieces.start, pieces.stop), length > brief, mean[rows]
    faulty = outliers.faults.take(rows).to_mask(len(rows), 0, width)
    fault, away = np.where(faulty, measured[rows] - mean, 0), np.arange(brief + 2)
    sides = np.array([own.start[:, None] - 1 - away, own.stop[:, None] + away])
    beside = row[:, None], sides.clip(0, width - 1)
    near = fault[beside]  # (2, pieces, samples)

    # Through a long gap only the fault's level goes.
    shown = outliers.gaps.locate(pieces.channel[:, None], beside[1]) < 0
    level = near.sum(2) / shown.sum(2).clip(1)
    seconds = _LASTS_IF_SEARCHED if searched else _LASTS
    reach = round(seconds * model.sources.sfreq) * np.array([-1, 1])[:, None, None]
    further = fault[row[:, None], (sides + reach).clip(0, width - 1)].mean(2)
    level *= _is_drift(model, outliers.hidden, pieces, level, further)
    before, after = level.repeat(length, axis=1)
    tilt = before + (after - before) * (expand(0 * length, length) + 0.5) / length.repeat(length)

    inside = _interpolated(
        model.sources, mean + fault, own.select(~long), beside[1][:, ~long], lengths
    )
    values, in_brief = tilt, ~long.repeat(length)
    values[in_brief] = inside - mean.take(own.places(width))[in_brief]

    rough, calm = (np.median(np.diff(part, 2) ** 2, axis=(0, 2)) for part in (near, mean[beside]))
    factor = 1 + np.divide(rough, calm, out=np.zeros_like(rough), where=~long & (calm > 0))
    return values, factor


def _is_drift(
    model: SignalModel, hidden: Runs, pieces: Pieces, level: np.ndarray, further: np.ndarray
) -> np.ndarray:
    """Tell which (2, pieces) levels are drift, and not the end of a fault with too short a mark.

    Drift is within the channel's usual swing, or so slow that much of it is still there
    ``further`` from the gap. A high-pass removes such a level, but not a step back from it.
    """
    seconds = hidden.length[hidden.locate(pieces.channel, pieces.start)] / model.sources.sfreq
    swing = (model.level.swing - 2 * model.spatial.scale)[pieces.channel]
    usual = np.abs(level) < 2 * swing * np.sqrt(seconds / _SWING).clip(1)
    return usual | (further * level > _SHARE * level**2)


def _interpolated(
    sources: Sources, data: np.ndarray, pieces: Pieces, sides: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Return brief pieces of (channels, columns), each from its own channel's samples alone.

    They get the spectrum of the strongest component. A fault may be far rougher than that, and a
    curve that swings out of the range of its ``sides`` gives way to a straight line.
    """
    if not len(pieces.channel):
        return np.empty(0)
    gaps, (n_channels, width), length = Runs.of(*pieces), data.shape, pieces.length
    bridge(data, gaps, lengths)
    straight, sizes = data.take(pieces.places(width)), np.linalg.norm(sources.loadings, axis=0)
    strongest = np.argmax(sizes**2 * sources.band_power.sum(1))
    filters = sources.filters[np.full(n_channels, strongest)]
    alone = replace(sources, unmixing=np.eye(n_channels) / sizes[strongest], filters=filters)
    near = data[pieces.channel[:, None], sides]
    middle, span = (near.min((0, 2)) + near.max((0, 2))) / 2, np.ptp(near, axis=(0, 2))
    Solver(alone, gaps.to_mask(n_channels, 0, width), lengths).fill(data)
    curved = data.take(pieces.places(width))
    swing = np.maximum.reduceat(np.abs(curved - middle.repeat(length)), np.cumsum(length) - length)
    return np.where((swing > _BEYOND * span).repeat(length), straight, curved)
