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
from scipy.ndimage import binary_opening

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
_LONG = 12  # such windows in a row, about 3 s
_TAIL = (3.0, 0.1, 0.05)  # the same, for a window that adjoins a faulty one
_SLOPE = 1.0  # or the energy of its slope alone, as in the slow end of a pop
UPHEAVAL = 400.0  # times the usual energy in most channels, at which none is believed
_VOUCHED = 0.1  # the share of a fault below which the exact sums do not confirm it
_GAIN = 4.0  # the most by which a shared event is larger in one channel than predicted
_ABSURD = 100.0  # times a channel's usual energy, which no blink leaves unexplained
_LOUD = 4.0  # times a channel's usual energy
_REACH = 0.3  # seconds beside a gap that no whole window may cover
_SUDDEN = 12.0  # standard deviations of an innovation
_ROUGHEST = 30.0  # the most by which the innovations nearby may raise that variance
_SUDDEN_IN_ALL = 3.0  # the same for the RMS over channels, at an edge that they share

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
        scaled = np.divide(data, scale[:, None], out=np.empty(data.shape, np.float32))
        parts = sliding_window_view(scaled, self.length, axis=1).swapaxes(0, 1)[self.starts]
        found = self.transform(parts.reshape(-1, self.length)).reshape(*parts.shape[:2], -1)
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
        sums = np.pad(values, [(1, 0), (0, 0)]).cumsum(0)
        return (sums[last, channel] - sums[first, channel]) / (last - first)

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
    scores, power = noise.precision.astype(np.float32) @ cosines, _energy(cosines)
    residual, variance = leave_one_out(noise.precision, scores, lost)
    energy, faulty = _energy(residual), np.zeros_like(lost)
    own = unshared(cosines, residual)

    def condition(some: np.ndarray) -> None:
        hidden = lost[some] | faulty[some]
        residual[some], variance[some] = leave_one_out(noise.precision, scores[some], hidden)
        energy[some] = _energy(residual[some])
        own[some] = unshared(cosines[some], residual[some])

    def exceeds(limits: Limits, some: np.ndarray | slice, gain: float = np.inf) -> np.ndarray:
        ratio = energy[some] / noise.expected(variance[some])
        common = masked_median(ratio, ~(lost[some] | faulty[some]))[:, None]
        return ~lost[some] & np.any(
            [
                (ratio > np.maximum(unusual, min(gain, unusual) * common))
                & (energy[some] > large * noise.typical)
                & ((own[some] > unexplained * power[some]) | (energy[some] > _ABSURD))
                for unusual, large, unexplained in limits
            ],
            axis=0,
        )

    active = np.arange(len(lost))
    for _ in range(max(lost.shape[1] // 4, 1)):
        odd = exceeds(limits, active, gain=1.5) & ~faulty[active]
        active, odd = active[odd.any(1)], odd[odd.any(1)]
        if not len(active):
            break
        faulty[active, np.argmax(odd * energy[active] / variance[active], axis=1)] = True
        condition(active)
    tried, everywhere = faulty.copy(), slice(None)
    lasting = binary_opening(faulty & exceeds(limits[1:], everywhere), np.ones((_LONG, 1)))
    certain = lasting | (faulty & exceeds(limits[:1], everywhere))
    common = masked_median(energy / noise.expected(variance), ~(lost | tried))
    slope = np.sum(residual[..., :1] ** 2, axis=2) / noise.expected(variance)
    settling = ~lost & (slope > _SLOPE * common.clip(1)[:, None])
    faulty[:] = _connected(certain, settling | exceeds([_TAIL], everywhere), windows.first)
    upheaval = np.maximum(common, masked_median(power, ~lost)) > UPHEAVAL
    faulty[upheaval] = ~lost[upheaval]
    condition(np.flatnonzero((faulty != tried).any(1)))
    ratio = energy / noise.expected(variance)
    return Screen(windows, lost, faulty, cosines - residual, power, energy, variance, ratio)


def vouched(noise: SensorNoise, found: Screen, cosines: np.ndarray) -> Screen:
    """Believe again the faults that keep the empty sums empty.

    Such a fault is older than the reference or ICA, which has spread it to the lost channels
    too. While there are more empty sums than lost channels, those follow exactly, fault and all.
    """
    some, faulty = np.flatnonzero(found.faulty.any(1) & found.believed.any(1)), found.faulty.copy()
    residual = leave_one_out(noise.exact, noise.exact @ cosines[some], found.lost[some])[0]
    faulty[some] &= _energy(residual) > _VOUCHED * found.energy[some]
    return replace(found, faulty=faulty)


def unshared(cosines: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return ``min |x - g p|^2`` for each window ``x`` and its prediction ``p``.

    A blink or a spike is rare, so the weights understate it, but its time course is in ``p``.
    The gain ``g`` may therefore rise from 1 to the size of ``p``, in units of the usual RMS.
    Where ``p`` is loud and ``x`` is not, the event is another channel's, and nothing is left.
    """
    power = _energy(cosines)
    shared = power - np.einsum("...f,...f->...", cosines, residual)
    predicted = (2 * shared - power + _energy(residual)).clip(1e-12)
    gain = np.clip(shared / predicted, 1, np.sqrt(predicted).clip(1, _GAIN))
    left = power - 2 * gain * shared + gain**2 * predicted
    return np.where(predicted > np.maximum(2 * power, _LOUD), 0, left)


def _energy(cosines: np.ndarray) -> np.ndarray:
    return np.einsum("...f,...f->...", cosines, cosines).astype(float)


def _connected(certain: np.ndarray, likely: np.ndarray, borders: np.ndarray) -> np.ndarray:
    """Threshold with hysteresis: keep the runs of likely windows that hold a certain one."""
    either = (certain | likely).T
    opens = either.copy()
    opens[:, 1:] &= ~either[:, :-1]
    opens[:, borders] = either[:, borders]
    label = np.cumsum(opens).reshape(either.shape).T
    return either.T & np.isin(label, label[certain])


def distrusted(found: Screen, unknown: Runs, lengths: np.ndarray) -> Runs:
    """Return the samples of the faulty windows, and those left between them and a gap."""
    faults = found.windows.samples(found.faulty)
    if not faults:
        return faults
    everything = Runs.of(np.unique(faults.channel), 0, lengths.sum())
    row, start, stop = (everything - faults - unknown).cut(np.cumsum(lengths))
    beside = (faults.locate(row, start - 1) >= 0) | (faults.locate(row, stop) >= 0)
    beside &= stop - start < _REACH * found.windows.sfreq
    return faults | Runs.of(row[beside], start[beside], stop[beside])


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
    places = (rows * data.shape[1] + at)[:, None] + away * np.arange(2 * reach + order)
    lagged = sliding_window_view(data.take(places, mode="clip"), order + 1, axis=1)
    valid = np.arange(2 * reach) < room[:, None] - order
    squares = np.einsum("etk,ek->et", lagged, filters[rows]) ** 2 * valid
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
