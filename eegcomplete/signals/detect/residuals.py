"""What the model's residuals show: the samples that it cannot believe.

Two tests share the work. `screen` predicts each channel from the others, window by window, and
finds what is large. `ragged_edges` predicts each sample beside a gap from its own channel, and
finds what is sudden, which a fill of low-passed data would amplify however small it is.
Learning, filling and `faults` all use them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..model.gaussian import leave_one_out
from ..model.noise import SensorNoise
from ..model.statistics import masked_median, scored_band
from ..runs import Pieces, Runs, expand
from ..track import BRIEF, mostly_lost

WINDOW = 0.5  # seconds

# A window is faulty if its residual energy exceeds all three of: a multiple of its usual size,
# a share of a typical channel's variance, and a share of the window's own energy. The last one
# spares blinks, which are large, but nearly explained.
# The second set holds for each window of a fault that lasts.
CERTAIN = ((16.0, 0.4, 0.3), (5.0, 1.0, 0.3))  # for what informs a fill: hiding has its cost
SENSITIVE = ((8.0, 0.4, 0.05), (4.0, 0.5, 0.3))  # for candidates that are looked at again
_APART = 1.5  # times the other channels' ratio, from which a channel is tried as the faulty one
_LONG = 12  # such windows in a row, about 3 s
_TAIL = (3.0, 0.1, 0.05)  # the same, for a window that adjoins a faulty one
_SLOPE = 1.0  # or the energy of its slope alone, as in the slow end of a pop
UPHEAVAL = 400.0  # times the usual energy in most channels, at which none is believed
_VOUCHED = 0.1  # the share of a fault below which the exact sums do not confirm it
_GAIN = 4.0  # the most by which a shared event is larger in one channel than predicted
_ABSURD = 100.0  # times a channel's usual energy, which no blink leaves unexplained
_LOUD = 4.0  # times a channel's usual energy
_REACH = 0.3  # seconds beside a gap that no whole window may cover
_BRIEF = 2.0  # seconds in a stretch whose remainder beside a fault is not worth a solve
_SUDDEN = 12.0  # standard deviations of an innovation
_ROUGHEST = 30.0  # the most by which the innovations nearby may raise that variance
_SUDDEN_IN_ALL = 3.0  # the same for the RMS over channels, at an edge that they share
_CACHE = 1 << 17  # values transformed at once

Limits = Sequence[tuple[float, float, float]]


@dataclass(frozen=True, eq=False)
class Windows:
    """Half-overlapping windows on stretches that lie end to end; none crosses a border."""

    starts: np.ndarray
    length: int
    first: np.ndarray  # each stretch's first window
    sfreq: float

    @classmethod
    def over(cls, lengths: np.ndarray, sfreq: float) -> Windows:
        """Cover stretches of these lengths."""
        length = int(min(max(round(WINDOW * sfreq), 8), lengths.min()))
        hop = max(length // 2, 1)
        number = -(-(lengths - length) // hop) + 1
        starts = np.minimum(expand(0 * number, number) * hop, (lengths - length).repeat(number))
        starts += (np.cumsum(lengths) - lengths).repeat(number)
        return cls(starts, length, np.cumsum(number) - number, sfreq)

    @property
    def brief(self) -> int:
        """The longest loss, in samples, that a window bridges."""
        return max(min(round(BRIEF * self.sfreq), self.length - 1), 1)

    def cosines(self, data: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (windows, channels) means, and the cosines up to 40 Hz over ``scale``.

        The cosines are (windows, channels, frequencies); their squares sum to a mean square.
        """
        scaled = np.multiply(data, 1 / scale[:, None], out=np.empty(data.shape, np.float32))
        parts = sliding_window_view(scaled, self.length, axis=1).swapaxes(0, 1)
        basis, step = _basis(self.length, self.sfreq), max(_CACHE // parts[0].size, 1)
        found = np.empty((len(self.starts), len(data), basis.shape[1]), np.float32)
        for first in range(0, len(found), step):
            some = parts[self.starts[first : first + step]].reshape(-1, self.length)
            np.matmul(some, basis, out=found[first : first + step].reshape(len(some), -1))
        return found[..., 0] * scale, found[..., 1:]

    def transform(self, parts: np.ndarray) -> np.ndarray:
        """Return the mean and then the cosines of each row of (parts, length)."""
        return parts @ _basis(self.length, self.sfreq)

    def touched_by(self, runs: Runs, n_channels: int) -> np.ndarray:
        """Return the (windows, channels) mask of the windows that hold a sample of ``runs``."""
        return (
            Runs.of(runs.channel, *self.overlapping(runs.start, runs.stop))
            .to_mask(n_channels, 0, len(self.starts))
            .T
        )

    def overlapping(self, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first window that overlaps each span, and the one after the last."""
        first = np.searchsorted(self.starts, start - self.length, "right")
        return first, np.searchsorted(self.starts, stop)

    def mean_over(self, values: np.ndarray, pieces: Pieces) -> np.ndarray:
        """Return the mean of (windows, channels) values over the windows that each piece meets."""
        channel, (first, last) = pieces.channel, self.overlapping(pieces.start, pieces.stop)
        count = last - first
        met = values[expand(first, count), channel.repeat(count)]
        return np.add.reduceat(met, count.cumsum() - count, dtype=float) / count

    def samples(self, mask: np.ndarray) -> Runs:
        """Return the samples of the windows in a (windows, channels) mask."""
        window, channel = np.nonzero(mask)
        return Runs.of(channel, self.starts[window], self.starts[window] + self.length)


@lru_cache(maxsize=16)
def _basis(length: int, sfreq: float) -> np.ndarray:
    count = min(length, max(round(2 * length * scored_band(sfreq)[1] / sfreq), 1) + 1)
    basis = np.cos(np.pi * np.outer(np.arange(length) + 0.5, np.arange(count)) / length)
    basis[:, 1:] *= np.sqrt(2)
    return (basis / length).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Screen:
    """Each window's residuals, given the channels that are believed in it.

    Arrays are (windows, channels), in the units of `SensorNoise.scale`.

    Attributes
    ----------
    windows : Windows
    lost, faulty : ndarray of bool
        The windows that hold a long loss, and those that are measured but not believed.
    predicted : ndarray, shape (windows, channels, frequencies)
        The cosines that the believed channels imply.
    power, energy, variance : ndarray
        The mean square of the window and of its residual, and the residual's variance.
    ratio : ndarray
        The residual's energy over its usual size.
    """

    windows: Windows
    lost: np.ndarray
    faulty: np.ndarray
    predicted: np.ndarray
    power: np.ndarray
    energy: np.ndarray
    variance: np.ndarray
    ratio: np.ndarray

    @property
    def believed(self) -> np.ndarray:
        """The windows that are neither lost nor faulty."""
        return ~(self.lost | self.faulty)


def screen(
    noise: SensorNoise,
    windows: Windows,
    cosines: np.ndarray,
    lost: np.ndarray,
    limits: Limits = CERTAIN,
) -> Screen:
    """Find the faulty windows by greedy elimination.

    A fault in one channel also shows in its neighbours' residuals. So in each window only the
    worst channel is hidden, and the others are judged again without it, up to a quarter of all.
    Where all residuals grow together it is the EEG that has changed, and the limit grows too.
    """
    scores, power = noise.precision.astype(np.float32) @ cosines, energy_of(cosines)
    residual, variance = leave_one_out(noise.precision, scores, lost)
    energy, faulty = energy_of(residual), np.zeros_like(lost)
    own, expected = _unshared(power, energy, cosines, residual), noise.expected(variance)

    def condition(some: np.ndarray) -> None:
        left, given = leave_one_out(noise.precision, scores[some], lost[some] | faulty[some])
        residual[some], variance[some], expected[some] = left, given, noise.expected(given)
        energy[some] = energy_of(left)
        own[some] = _unshared(power[some], energy[some], cosines[some], left)

    def exceeds(limits: Limits, some: np.ndarray | slice, least: np.ndarray) -> np.ndarray:
        size, result = energy[some], np.zeros(lost[some].shape, bool)
        ratio, absurd = size / expected[some], size > _ABSURD
        for unusual, large, unexplained in limits:
            odd = (ratio > np.maximum(unusual, least)) & (size > large * noise.typical)
            result |= odd & ((own[some] > unexplained * power[some]) | absurd)
        return result & ~lost[some]

    def common(some: np.ndarray | slice) -> np.ndarray:
        return masked_median(energy[some] / expected[some], ~(lost[some] | faulty[some]))[:, None]

    active = np.arange(len(lost))
    for _ in range(max(lost.shape[1] // 4, 1)):
        odd = exceeds(limits, active, _APART * common(active)) & ~faulty[active]
        active, odd = active[odd.any(1)], odd[odd.any(1)]
        if not len(active):
            break
        faulty[active, np.argmax(odd * energy[active] / variance[active], axis=1)] = True
        condition(active)
    tried, usual = faulty.copy(), common(slice(None))
    sudden, lasts, tail = (exceeds([one], slice(None), one[0] * usual) for one in (*limits, _TAIL))
    long = Runs.from_mask((faulty & lasts).T)
    certain = long[long.length >= _LONG].to_mask(lost.shape[1], 0, len(lost)).T | (faulty & sudden)
    settling = ~lost & (energy_of(residual[..., :1]) > _SLOPE * usual.clip(1) * expected)
    faulty[:] = _connected(certain, settling | tail, windows.first)
    upheaval = np.maximum(usual[:, 0], masked_median(power, ~lost)) > UPHEAVAL
    faulty[upheaval] = ~lost[upheaval]
    condition(np.flatnonzero((faulty != tried).any(1)))
    ratio, predicted = energy / expected, np.subtract(cosines, residual, out=residual)
    return Screen(windows, lost, faulty, predicted, power, energy, variance, ratio)


def vouched(noise: SensorNoise, found: Screen, cosines: np.ndarray) -> Screen:
    """Believe again the faults that keep the empty sums empty.

    Such a fault is older than the reference or ICA, which has spread it to the lost channels
    too. While there are more empty sums than lost channels, those follow exactly, fault and all.
    """
    some, faulty = np.flatnonzero(found.faulty.any(1) & found.believed.any(1)), found.faulty.copy()
    residual = leave_one_out(noise.exact, noise.exact @ cosines[some], found.lost[some])[0]
    broken = faulty[some] & (energy_of(residual) > _VOUCHED * found.energy[some])
    faulty[some] &= broken.any(1, keepdims=True)  # one channel's residual may vanish by chance
    return replace(found, faulty=faulty)


def unshared(cosines: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return ``min |x - g p|^2`` for each window ``x`` and its prediction ``p``.

    A blink or a spike is rare, so the weights understate it, but its time course is in ``p``.
    The gain ``g`` may therefore rise from 1 to the size of ``p``, in units of the usual RMS.
    Where ``p`` is loud and ``x`` is not, the event is another channel's, and nothing is left.
    """
    return _unshared(energy_of(cosines), energy_of(residual), cosines, residual)


def _unshared(
    power: np.ndarray, energy: np.ndarray, cosines: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    shared = power - np.einsum("...f,...f->...", cosines, residual)
    predicted = (2 * shared - power + energy).clip(1e-12)
    gain = np.clip(shared / predicted, 1, np.sqrt(predicted).clip(1, _GAIN))
    left = power - 2 * gain * shared + gain**2 * predicted
    return np.where(predicted > np.maximum(2 * power, _LOUD), 0, left)


def energy_of(cosines: np.ndarray) -> np.ndarray:
    """Return the sum of squares over the last axis."""
    return np.einsum("...f,...f->...", cosines, cosines).astype(float)


def _connected(certain: np.ndarray, likely: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """Threshold with hysteresis: keep the runs of likely windows that hold a certain one."""
    if not certain.any():
        return certain
    either = (certain | likely).T
    opens = either.copy()
    opens[:, 1:] &= ~either[:, :-1]
    opens[:, borders] = either[:, borders]
    label = np.cumsum(opens).reshape(either.shape).T
    return either.T & np.isin(label, label[certain])


def distrusted(found: Screen, unknown: Runs, lengths: np.ndarray) -> Runs:
    """Return the samples of the faulty windows, and those left between them and a gap.

    In a brief stretch, such as an epoch, a channel that is mostly faulty is so throughout.
    """
    faults = found.windows.samples(found.faulty)
    if not faults:
        return faults
    everything = Runs.of(np.unique(faults.channel), 0, lengths.sum())
    row, start, stop = (everything - faults - unknown).cut(np.cumsum(lengths))
    beside = (faults.locate(row, start - 1) >= 0) | (faults.locate(row, stop) >= 0)
    beside &= stop - start < _REACH * found.windows.sfreq
    faults |= Runs.of(row[beside], start[beside], stop[beside])
    brief = lengths <= _BRIEF * found.windows.sfreq
    stop, rows = np.cumsum(lengths)[brief], np.unique(faults.channel)
    start = stop - lengths[brief]
    faulty, lost = (runs.take(rows).count_in(len(rows), start, stop) for runs in (faults, unknown))
    row, stretch = np.nonzero((2 * faulty >= stop - start) & (lost == 0))
    return faults | Runs.of(rows[row], start[stretch], stop[stretch])


def unexamined(found: Screen, missing: Runs, lengths: np.ndarray) -> Runs:
    """Return the pieces between long losses and borders that are too short to hold a window."""
    windows, long = found.windows, missing[missing.length > found.windows.brief]
    everything = Runs.of(np.unique(long.channel), 0, lengths.sum())
    row, start, stop = (everything - long).cut(np.cumsum(lengths))
    first = np.r_[windows.starts, lengths.sum()][np.searchsorted(windows.starts, start)]
    short = first + windows.length > stop
    return Runs.of(row[short], start[short], stop[short])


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
        sudden = _sudden(filters, data, rows, at, room, away, max(round(_REACH * sfreq), 4))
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

    They are relative to the median of twice as many, if that is more than usual. ``room`` is the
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


@dataclass(frozen=True, eq=False)
class Examined:
    """Stretches as the model believes them.

    Attributes
    ----------
    unknown : Runs
        The samples that are missing or not believed.
    faults : Runs
        Those of them that only the screen does not believe.
    screen : Screen
    means : ndarray, shape (windows, channels)
        Each window's mean.
    """

    unknown: Runs
    faults: Runs
    screen: Screen
    means: np.ndarray


def long_losses(windows: Windows, missing: Runs, n_channels: int) -> np.ndarray:
    """Return the (windows, channels) mask of losses too long to bridge."""
    return windows.touched_by(missing[missing.length > windows.brief], n_channels)


def examine(
    noise: SensorNoise, data: np.ndarray, missing: Runs, lengths: np.ndarray, sfreq: float
) -> Examined:
    """Run both tests on (channels, times) whose gaps are bridged."""
    unknown = missing | ragged_edges(noise.filters, data, missing, lengths, sfreq)
    windows = Windows.over(lengths, sfreq)
    means, cosines = windows.cosines(data, noise.scale)
    found = screen(noise, windows, cosines, long_losses(windows, unknown, len(data)))
    found = vouched(noise, found, cosines)
    faults = distrusted(found, unknown, lengths) - unknown
    return Examined(unknown | faults, faults, found, means)
