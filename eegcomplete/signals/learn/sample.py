"""The bounded sample of windows that a model is learned from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..bridge import bridge
from ..runs import Runs, expand
from ..statistics import masked_median, window_power
from ..threads import each
from ..track import BRIEF, Track

_WINDOW = 2.0  # seconds
_SHORTEST = 4  # samples
_MOST_VALUES = 1 << 24
_BATCH = 1 << 19  # values that are filled at once


@dataclass(frozen=True, eq=False)
class Sample:
    """Windows of equal length, least damaged first, centred and with their gaps bridged.

    Attributes
    ----------
    data, missing : ndarray, shape (channels, windows, times)
    level : ndarray, shape (channels,)
        Each channel's mean before centring.
    """

    data: np.ndarray
    missing: np.ndarray
    level: np.ndarray

    def take(self, rows: np.ndarray) -> Sample:
        """Return the sample of these channels alone."""
        if len(rows) == len(self.data):
            return self
        return Sample(self.data[rows], self.missing[rows], self.level[rows])

    def only(self, windows: np.ndarray) -> Sample:
        """Return the sample of the windows that a boolean array selects."""
        if windows.all():
            return self
        return Sample(self.data.compress(windows, 1), self.missing.compress(windows, 1), self.level)

    def hiding(self, hidden: Runs) -> Sample:
        """Return the sample with more of `flat` missing, and centred on the rest.

        It takes over this sample's data.
        """
        if not hidden:
            return self
        mask = hidden.to_mask(len(self.data), 0, self.missing[0].size)
        missing, means = self.missing | mask.reshape(self.missing.shape), []
        for mask in (self.missing, missing):
            sums, count = _level_sums(self.data, mask)
            means.append(sums.sum(1) / count.sum(1).clip(1e-9))
        shift = np.where(missing.all((1, 2)), 0, means[1] - means[0])
        self.data[:] -= shift[:, None, None]
        sample = Sample(self.data, missing, self.level + shift)
        bridge(*sample.flat)
        return sample

    @property
    def flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of the data and the mask as stretches laid end to end, and their lengths."""
        n_channels, count, length = self.data.shape
        lengths = np.full(count, length)
        return self.data.reshape(n_channels, -1), self.missing.reshape(n_channels, -1), lengths

    @cached_property
    def lost(self) -> np.ndarray:
        """The (channels, windows) share of the samples that are missing."""
        return self.missing.sum(2, dtype=np.int32) / self.missing.shape[2]

    def first_part(self, sfreq: float) -> int:
        """Return the windows for early rounds: a quarter or half, if that shows every channel."""
        n_channels, total, length = self.data.shape
        seen = np.cumsum(1 - self.lost, axis=1)
        covered = (seen >= 0.15 * seen[:, -1:]).all(0).argmax() + 1
        part = total // (2 if self.lost.mean() > 0.2 else 4)
        return int(min(total, max(part, covered, max(15, n_channels / 2) * sfreq / length)))

    @cached_property
    def response(self) -> np.ndarray:
        """The (channels, times) mean over the windows' measured samples."""
        seen = ~self.missing
        return np.einsum("cwt,cwt->ct", self.data, seen) / seen.sum(1, dtype=np.int32).clip(1)

    @cached_property
    def median_power(self) -> np.ndarray:
        """Each channel's power in the median of its less damaged windows."""
        seen = self.lost <= np.maximum(np.quantile(self.lost, 0.2, axis=1, keepdims=True), 0.2)
        return masked_median(window_power(self.data), seen)


def sample_of(
    tracks: Sequence[Track], seconds: float, most: float = np.inf
) -> tuple[np.ndarray, Sample | None]:
    """Return the channels that can be learned from runs of one cap, and a sample of them.

    Above 250 Hz more samples say little more about the EEG, so fewer ``seconds`` are taken. The
    sample is no longer than ``most`` seconds in any case.
    """
    sfreq = tracks[0].sfreq
    seconds = min(seconds * float(np.clip(250 / sfreq, 0.25, 1)), most)
    rows = np.flatnonzero(np.any([known_channels(track) for track in tracks], axis=0))
    tracks = [track.take(rows) for track in tracks if len(rows) and window_length(track)]
    length = min(map(window_length, tracks), default=0)
    drawn = [draw_sample(track, seconds / len(tracks), length) for track in tracks]
    if not (samples := [sample for sample in drawn if sample is not None]):
        return rows, None
    sample = join(samples) if len(samples) > 1 else samples[0]
    # A channel's good data may lie outside the windows.
    shown = _enough(2 * np.count_nonzero(~sample.missing, axis=(1, 2)), tracks[0])
    return rows[shown], sample.take(np.flatnonzero(shown))


def known_channels(track: Track) -> np.ndarray:
    """Return whether each channel has enough good data to learn its covariance with the others."""
    return _enough(track.n_times - track.unlearnable.count(track.n_channels), track)


def _enough(seen: np.ndarray, track: Track) -> np.ndarray:
    wanted = track.samples(float(np.clip(0.15 * track.n_channels, 2, 10))) / track.distinct
    return seen >= max(min(wanted, 0.2 * seen.max()), 2)


def learnable(track: Track) -> Runs:
    """Return the times, on channel 0, that may be learned from."""
    return Runs.of(0, 0, track.n_times) - track.avoid


def window_length(track: Track) -> int:
    """Return a window length that at least half of the learnable samples have room for."""
    _, start, stop = learnable(track).cut(track.breaks)
    lengths = np.sort(stop - start)
    if not len(lengths):
        return 0
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    preferred = max(track.samples(_WINDOW), 32)
    return int(typical if typical <= 2 * preferred else preferred)


def draw_sample(track: Track, seconds: float, length: int) -> Sample | None:
    """Read about ``seconds`` of the least damaged windows; None if there is no room for any."""
    starts = _candidates(track, length) if length >= _SHORTEST else np.empty(0, int)
    lost = track.unknown.count_in(track.n_channels, starts, starts + length) / max(length, 1)
    usable = lost.min(0) < 1
    if not usable.any():
        return None
    wanted = seconds * track.sfreq
    count = int(np.ceil(min(wanted, _MOST_VALUES / track.n_channels) / length))
    starts = starts[usable][_choose(lost[:, usable], count)]
    order, shape = np.argsort(starts), (track.n_channels, len(starts), length)
    data, missing = np.empty(shape), np.empty(shape, bool)

    def read(some: np.ndarray) -> None:
        low, high = starts[some[0]], starts[some[-1]] + length
        parts = track.read(low, high), track.unknown.to_mask(len(data), low, high)
        for windows, part in zip((data, missing), parts, strict=True):
            windows[:, some] = sliding_window_view(part, length, axis=1)[:, starts[some] - low]

    # Windows that lie close are read together.
    apart = np.diff(starts[order]) > 4 * length
    each(read, np.split(order, np.flatnonzero(apart | (np.arange(len(apart)) % 32 == 31)) + 1))
    if not track.epoch:
        # A mark that ends just outside a window may be too short. A gap of one sample at that
        # end has the samples beside it tested.
        long, reach = track.unknown[track.unknown.length > track.samples(BRIEF)], length // 8
        for end, first in ((0, (starts - reach).clip(0)), (-1, starts + length)):
            last = first + reach if end else starts
            missing[:, :, end] |= long.count_in(len(data), first, last) > 0
    data[missing] = 0
    sums, counts = _level_sums(data, missing)
    # Joined recordings each have their own offsets; epochs share theirs.
    part = np.searchsorted([] if track.epoch else track.breaks, starts, "right")
    together = part[:, None] == part
    data -= (sums @ together / (counts @ together).clip(1e-9))[..., None]
    flat = data.reshape(len(data), -1)
    bridge(flat, missing.reshape(flat.shape), np.full(len(starts), length))
    return Sample(data, missing, sums.sum(1) / counts.sum(1).clip(1e-9))


def _level_sums(data: np.ndarray, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sum and count of each channel's measured samples in each window.

    Slow waves are shared, so levels agree best if they all come from the same, whole windows.
    """
    counts = data.shape[2] - missing.sum(2, dtype=np.int32)
    weight = counts.min(0) / data.shape[2] + 0.02
    return np.einsum("cwt,cwt->cw", data, ~missing) * weight, counts * weight


def join(samples: Sequence[Sample]) -> Sample:
    """Pool samples of one window length, least damaged windows first."""
    missing = np.concatenate([sample.missing for sample in samples], axis=1)
    data = np.concatenate([sample.data for sample in samples], axis=1)
    order = np.argsort(missing.sum((0, 2)), kind="stable")
    return replace(samples[0], data=data.take(order, 1), missing=missing.take(order, 1))


def damaged_batches(missing: np.ndarray) -> list[np.ndarray]:
    """Return a mask's damaged windows in batches: one, or an even number for two threads."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    parts = 2 * round(len(damaged) * missing[:, 0].size / (2 * _BATCH) + 0.25)
    return [batch for batch in np.array_split(damaged, max(parts, 1)) if len(batch)]


def _candidates(track: Track, length: int) -> np.ndarray:
    """Tile each learnable stretch with windows, which overlap a little rather than leave a rest."""
    _, start, stop = learnable(track).cut(track.breaks)
    room = stop - start
    number = np.where(room >= length, np.round(room / length), 0).astype(int)
    hop = (room - length) / (number - 1).clip(1)
    return start.repeat(number) + (expand(0 * number, number) * hop.repeat(number)).astype(int)


def _choose(lost: np.ndarray, count: int) -> np.ndarray:
    """Order windows by damage and keep ``count``, plus any that a scarce channel needs."""
    spread = np.arange(lost.shape[1]) * 0.6180339887 % 1  # equals fall evenly over the recording
    order = np.lexsort([spread, lost.mean(0).round(3)])
    seen = 1 - lost[:, order]
    chosen = np.arange(len(order)) < count
    for row in seen:
        lacking = count / 5 - row[chosen].sum()
        if lacking > 0:
            more = np.flatnonzero(~chosen & (row > row.max() / 2))
            chosen[more[: int(np.ceil(min(lacking, count / 5)))]] = True
    return order[chosen]
