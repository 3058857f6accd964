"""The outlier test for the samples beside a gap: each against its own channel's past.

Marks are never exact. A fill of low-passed data amplifies a wrong sample at its edge however small
that is, and no window sees it.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..model.sources import WHITE
from ..runs import Runs, expand
from ..statistics import masked_median
from ..track import mostly_lost

REACH = 0.3  # seconds beside a gap that no whole window may cover
_ORDER = 12  # of the filters
_VALUES = 1 << 20  # the most samples, over all channels, that they are fitted to
_STRETCHES = 300  # clear of gaps on the median channel, which are enough for them
_SUDDEN = 12.0  # standard deviations of an innovation
_ROUGHEST = 30.0  # the most by which the innovations nearby may raise that variance
_SUDDEN_IN_ALL = 3.0  # the same as `_SUDDEN` for the RMS over channels, at an edge that they share


def edge_filters(
    data: np.ndarray, unknown: Runs, lengths: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return the (channels, taps) filters that turn each channel into innovations of variance one.

    Each is an autoregression, fitted by trimmed least squares to stretches that are clear of gaps.
    Unlike the sources, it is known before learning, and so can guard that too.
    """
    size, n_channels = min(_ORDER, lengths.min() // 4) + 1, len(data)
    count = min(_VALUES // (n_channels * size), 2000, data.shape[1])
    starts = np.linspace(0, data.shape[1] - size, count).astype(int)
    starts = starts[starts % lengths[0] + size <= lengths[0]]
    used = unknown.count_in(n_channels, (starts - 1).clip(0), starts + size + 1) == 0
    step = max(int(np.median(used.sum(1))) // _STRETCHES, 1)
    starts, used = starts[::step], used[:, ::step]
    lagged = data.take(np.arange(size)[:, None] + starts, axis=1)
    # Only differences count, so that a filter is blind to its channel's level.
    lagged -= lagged.mean(1, keepdims=True)
    lagged *= (used / scale[:, None])[:, None]
    enough, kept = used.sum(1) > 10 * size, used
    filters, rows, some = np.empty((n_channels, size)), np.arange(n_channels), lagged
    for _ in range(3):
        covariance = some @ some.swapaxes(1, 2) / kept[rows].sum(1).clip(1)[:, None, None]
        covariance += WHITE * np.eye(size) + 1
        taps = np.linalg.solve(covariance, np.eye(size, 1)[None])[..., 0]
        taps -= taps.mean(1, keepdims=True)
        filters[rows] = taps / np.sqrt(taps[:, :1].clip(1e-30))
        squares = (filters[:, None] @ lagged)[:, 0] ** 2
        last, kept = kept, used & (squares < 50 * masked_median(squares, used)[:, None] + 1)
        rows = np.flatnonzero((kept != last).any(1))
        some = lagged[rows] * kept[rows, None]
    return np.where(enough[:, None], filters / scale[:, None], 0)


def ragged_edges(
    filters: np.ndarray, data: np.ndarray, missing: Runs, lengths: np.ndarray, sfreq: float
) -> Runs:
    """Return the measured samples that belong to the gap beside them.

    Each channel's whitening filter runs towards each of its gaps. From the first innovation
    that is far larger than the ones before it, the samples count as lost.
    """
    everything = Runs.of(np.unique(missing.channel), 0, lengths.sum())
    row, start, stop = (everything - missing).cut(np.cumsum(lengths))
    borders, found = np.cumsum(np.r_[0, lengths]), []
    for edge, nearest, away in ((stop, stop - 1, -1), (start, start, 1)):
        tested = (stop - start > filters.shape[1] + 1) & ~np.isin(edge, borders)
        rows, at, room = row[tested], nearest[tested], (stop - start)[tested]
        sudden = _sudden(filters, data, rows, at, room, away, max(round(REACH * sfreq), 4))
        _, shared, count = np.unique(at, return_inverse=True, return_counts=True)
        mean = np.bincount(shared, np.minimum(sudden[:, 0], _SUDDEN**2)) / count
        # A stale sample repeats the last one before the gap, in every channel that has it.
        last = missing.start[missing.locate(rows, at - away)] - 1
        stale = np.bincount(shared, data[rows, at] == data[rows, last]) == count
        together = (mean > _SUDDEN_IN_ALL**2) | (stale & (away > 0))
        wrong = sudden > _SUDDEN**2
        wrong[:, 0] |= (together & (count > 3))[shared]
        depth = np.max(wrong * np.arange(1, wrong.shape[1] + 1), axis=1)
        found.append(Runs.of(rows, *((at, at + depth) if away > 0 else (at + 1 - depth, at + 1))))
    ragged = Runs.union(*found)
    # What is ragged in most channels is so in the rest, which may have no room for a test.
    everywhere = mostly_lost(ragged, len(data)) if len(data) > 3 else Runs()
    return ragged | everywhere.on(np.arange(len(data)))


def islands(gaps: Runs) -> Runs:
    """Return the stretches between two gaps that are too short for `ragged_edges`."""
    start, stop = gaps.stop[:-1], gaps.start[1:]
    short = (np.diff(gaps.channel) == 0) & (stop - start <= _ORDER + 2)
    return Runs.of(gaps.channel[1:][short], start[short], stop[short])


def kinks(filters: np.ndarray, filled: np.ndarray, gaps: Runs, lengths: np.ndarray) -> Runs:
    """Return the stretches around wrong samples in `islands`.

    Once the gaps are ``filled``, the whitening filter can run through them. No fill makes a wrong
    sample smooth, so the innovations around it stay far larger than their channel's others.
    """
    order, borders = filters.shape[1] - 1, np.cumsum(np.r_[0, lengths])
    if not (untested := islands(gaps)):
        return untested
    around = Runs.of(untested.channel, (untested.start - order).clip(0), untested.stop + 2 * order)
    row, start, stop = around.cut(borders)
    start = np.maximum(start, borders[borders.searchsorted(start, "right") - 1] + order)
    count = (stop.clip(max=borders[-1]) - start).clip(0)
    row, time = row.repeat(count), expand(start, count)
    places, squares = row * filled.shape[1] + time, np.zeros(len(row))
    for lag, taps in enumerate(filters.T):
        squares += taps[row] * filled.take(places - lag)
    squares **= 2
    mean = np.bincount(row, squares.clip(max=_SUDDEN**2)) / np.bincount(row).clip(1)
    far = squares > _SUDDEN**2 * mean.clip(1, _ROUGHEST)[row]
    return Runs.of(row[far], time[far] - order, time[far] + 1)


def _sudden(
    filters: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    at: np.ndarray,
    room: np.ndarray,
    away: int,
    reach: int,
) -> np.ndarray:
    """Return the squared innovations, (edges, reach), from each edge ``at`` in the way ``away``.

    They are relative to the median of twice as many, if that is more than expected. ``room`` is the
    number of measured samples at each edge.
    """
    order = filters.shape[1] - 1
    size, flat = 2 * reach + order, data.ravel()
    first = rows * data.shape[1] + at - (size - 1) * (away < 0)
    whole = (first >= 0) & (first + size <= len(flat))
    near = np.empty((len(first), size))
    near[~whole] = flat.take(first[~whole, None] + np.arange(size), mode="clip")
    if whole.any():
        near[whole] = sliding_window_view(flat, size)[first[whole]]
    lagged = sliding_window_view(near, 2 * reach, axis=1)
    innovations = (filters[rows, None, ::away] @ lagged)[:, 0, ::away]
    valid = np.arange(2 * reach) < room[:, None] - order
    squares = innovations**2 * valid
    # The median of a squared standard normal is 0.455.
    some = np.s_[:, :: max(reach // 32, 1)]
    nearby = masked_median(squares[some], valid[some]) / 0.455
    return squares[:, :reach] / nearby.clip(1, _ROUGHEST)[:, None]
