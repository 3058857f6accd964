"""The samples that a fill must not use: the missing ones, and the outliers among the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..model.signal import SignalModel
from ..model.spatial import Spatial
from ..runs import Runs
from ..statistics import detrended
from ..track import mostly_lost
from ..windows import Windows, energy_of
from .edges import REACH, kinks, ragged_edges
from .screen import Screen, clear_consistent, screen, unshared

_SHORT = 2.0  # seconds in a stretch whose remainder beside an outlier is not worth a solve
# A window of a long fill is implausible if its residual energy exceeds both of: a multiple of what
# is expected, and a share of the median channel's variance.
_DEPARTURE = (12.0, 0.5)
_PEAK = 6.0  # or if it peaks at this multiple of the RMS that the inliers predict
_CALMEST = 0.8  # the least factor by which calm neighbours lower a variance


@dataclass(frozen=True, eq=False)
class Outliers:
    """What the tests found in stretches that lie end to end.

    Attributes
    ----------
    gaps : Runs
        The missing samples, with the measured ones at their edges that belong to them.
    faults : Runs
        The samples of the windows that are outliers, outside ``gaps``.
    screen : Screen
    means : ndarray, shape (windows, channels)
        Each window's mean.
    """

    gaps: Runs
    faults: Runs
    screen: Screen
    means: np.ndarray

    @property
    def hidden(self) -> Runs:
        """The samples that are not to be used."""
        return self.gaps | self.faults


def find_outliers(
    model: SignalModel, data: np.ndarray, missing: Runs, lengths: np.ndarray
) -> Outliers:
    """Test the edges of the gaps and then the windows of (channels, times), gaps bridged."""
    spatial, sfreq = model.spatial, model.sources.sfreq
    gaps = missing | ragged_edges(model.statistics.filters, data, missing, lengths, sfreq)
    windows = Windows.over(lengths, sfreq)
    means, cosines = windows.cosines(data, spatial.scale)
    screened = screen(spatial, windows, cosines, windows.lost(gaps, len(data)))
    screened = clear_consistent(spatial, screened, cosines)
    return Outliers(gaps, outlier_samples(screened, gaps, lengths) - gaps, screened, means)


def outlier_samples(screened: Screen, gaps: Runs, lengths: np.ndarray) -> Runs:
    """Return the samples of the outlier windows, and those left between them and a gap.

    In a short stretch, such as an epoch, a channel that is mostly outliers is so throughout.
    """
    faults = screened.windows.samples(screened.outlier)
    if not faults:
        return faults
    rows, sfreq = np.unique(faults.channel), screened.windows.sfreq
    row, start, stop = (Runs.of(rows, 0, lengths.sum()) - faults - gaps).cut(np.cumsum(lengths))
    beside = (faults.locate(row, start - 1) >= 0) | (faults.locate(row, stop) >= 0)
    beside &= stop - start < REACH * sfreq
    faults |= Runs.of(row[beside], start[beside], stop[beside])
    short = lengths <= _SHORT * sfreq
    stop = np.cumsum(lengths)[short]
    start = stop - lengths[short]
    faulty, lost = (runs.take(rows).count_in(len(rows), start, stop) for runs in (faults, gaps))
    row, stretch = np.nonzero((2 * faulty >= stop - start) & (lost == 0))
    return faults | Runs.of(rows[row], start[stretch], stop[stretch])


def implausible(
    model: SignalModel, outliers: Outliers, filled: np.ndarray, lengths: np.ndarray
) -> tuple[Runs, Outliers]:
    """Return the stretches in which a fill is an outlier itself, and the outliers with those.

    The conditional mean relies on the null space and on empty frequency bands, and so amplifies
    a fault that is too small for the tests. Then it is the fill that shows the fault, and the
    measured samples in those stretches are the ones that it leans on most.
    """
    departing = _departing(model, outliers, filled)
    kinked = kinks(model.statistics.filters, filled, outliers.gaps, lengths)
    gaps = outliers.gaps | (kinked - outliers.faults)
    faults = (outliers.faults | departing) - gaps
    return departing | kinked, replace(outliers, gaps=gaps, faults=faults)


def local_inflation(model: SignalModel, screened: Screen) -> np.ndarray:
    """Return, as (windows, channels), the residual energy around a channel over what is expected.

    A lost channel's own residual cannot be seen, but it grows with its neighbours'. Their
    amplitudes are averaged, not their energies, as one large neighbour says little.
    """
    return inflation_around(model.spatial, screened.ratio, screened.inlier)


def inflation_around(spatial: Spatial, ratio: np.ndarray, inlier: np.ndarray) -> np.ndarray:
    """Return `local_inflation` from the (..., channels) `Screen.ratio` and `Screen.inlier`."""
    total = np.where(inlier, np.sqrt(ratio), 0) @ spatial.neighbours.T
    weight = inlier @ spatial.neighbours.T
    amplitude = np.divide(total, weight, out=np.ones_like(total), where=weight > 0)
    return np.maximum(amplitude**2, _CALMEST)


def lost_windows(
    model: SignalModel, screened: Screen, filled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples of the lost windows, and their cosines without mean and slope.

    The slope is that by which a fill joins two levels.
    """
    windows, (window, row) = screened.windows, np.nonzero(screened.lost)
    parts = sliding_window_view(filled, windows.length, axis=1)[row, windows.starts[window]]
    return parts, windows.transform(parts)[:, 2:] / model.spatial.scale[row, None]


def _departing(model: SignalModel, outliers: Outliers, filled: np.ndarray) -> Runs:
    """Return the windows in which a long fill is far from what the inliers predict."""
    spatial, screened = model.spatial, outliers.screen
    windows, departs = screened.windows, np.zeros_like(screened.lost)
    window, row = where = np.nonzero(screened.lost)
    expected = (spatial.calibrated(screened.variance) * local_inflation(model, screened))[where]
    limit = np.maximum(_DEPARTURE[0] * expected, _DEPARTURE[1] * spatial.median_variance[row])
    # The screen saw straight lines over packets, which strong mains makes far from the fill.
    starts, packets = windows.starts[window], mostly_lost(outliers.hidden, len(filled))
    bridged = packets.count_in(1, starts, starts + windows.length)[0] / windows.length
    limit += 2 * bridged * (model.level.spread / spatial.scale)[row] ** 2
    (parts, cosines), predicted = lost_windows(model, screened, filled), screened.predicted[where]
    departs[where] = unshared(cosines, cosines - predicted[:, 1:]) > limit
    # Ringing at the edge of an empty band has little energy below 40 Hz.
    size = model.level.spread[row] * np.sqrt(energy_of(predicted).clip(1))
    departs[where] |= np.abs(detrended(parts)).max(1, initial=0) > _PEAK * size
    return windows.samples(departs)
