"""The bounded sample of windows that a model is learned from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .bridge import bridge
from .runs import Runs, expand
from .spectra import window_power
from .track import Track

_WINDOW = 2.0  # seconds
_SHORTEST = 4  # samples
_MOST_VALUES = 1 << 24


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

    @cached_property
    def usual(self) -> np.ndarray:
        """Each channel's power in the median of its less damaged windows."""
        lost = self.missing.mean(2)
        seen = lost <= np.maximum(np.quantile(lost, 0.2, axis=1, keepdims=True), 0.2)
        return np.nanmedian(np.where(seen, window_power(self.data), np.nan), axis=1)

    @cached_property
    def null(self) -> np.ndarray | None:
        """The sums of channels that vanish, as rows; None if too few times are whole."""
        whole = np.argwhere(~self.missing.any(0))
        n_channels = len(self.data)
        window, time = whole[:: max(1, len(whole) // (40 * n_channels))].T
        # Differences within a window shed the drift, which would dwarf the weak components.
        steps = np.diff(self.data[:, window, time])[:, np.diff(window) == 0]
        if steps.shape[1] < 2 * n_channels:
            return None
        steps /= np.linalg.norm(steps, axis=0).clip(1e-200)
        scale = np.linalg.norm(steps, axis=1).clip(1e-30)
        power, axes = np.linalg.eigh(steps @ steps.T / np.outer(scale, scale))
        # Rounding in a file leaves a removed component a little power, far below the next.
        gone = (power < 1e-9) | ((power < 1e-5) & (power < 1e-3 * np.roll(power, -1)))
        return axes.T[: np.flatnonzero(gone).max(initial=-1) + 1] / scale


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
    usual = max(track.samples(_WINDOW), 32)
    return int(typical if typical <= 2 * usual else usual)


def draw_sample(track: Track, seconds: float, length: int | None = None) -> Sample | None:
    """Read about ``seconds`` of the least damaged windows; None if there is no room for any."""
    length = window_length(track) if length is None else length
    starts = _candidates(track, length) if length >= _SHORTEST else np.empty(0, int)
    lost = track.unknown.count_in(track.n_channels, starts, starts + length) / max(length, 1)
    usable = lost.min(0) < 1
    if not usable.any():
        return None
    # Above 250 Hz more samples say little more about the EEG, so fewer seconds are taken.
    wanted = seconds * max(min(track.sfreq, 250), track.sfreq / 4)
    count = int(np.ceil(min(wanted, _MOST_VALUES / track.n_channels) / length))
    starts = starts[usable][_choose(lost[:, usable], count)]
    data = np.empty((track.n_channels, len(starts), length))
    missing = np.zeros(data.shape, bool)
    for index, start in enumerate(starts):
        data[:, index] = track.read(start, start + length)
        missing[:, index] = track.unknown.to_mask(track.n_channels, start, start + length)
    data[missing] = 0
    # Slow waves are shared, so levels agree best if they all come from the same, whole windows.
    counts = length - missing.sum(2)
    weight = counts.min(0) / length + 0.02
    sums, counts = data.sum(2) * weight, counts * weight
    # Joined recordings each have their own offsets; epochs share theirs.
    part = np.searchsorted([] if track.epoch else track.breaks, starts, "right")
    together = part[:, None] == part
    data -= (sums @ together / (counts @ together).clip(1e-9))[..., None]
    flat = data.reshape(len(data), -1)
    bridge(flat, missing.reshape(flat.shape), np.full(len(starts), length))
    return Sample(data, missing, sums.sum(1) / counts.sum(1).clip(1e-9))


def join(samples: Sequence[Sample]) -> Sample:
    """Pool samples of one window length, least damaged windows first."""
    missing = np.concatenate([sample.missing for sample in samples], axis=1)
    data = np.concatenate([sample.data for sample in samples], axis=1)
    order = np.argsort(missing.sum((0, 2)), kind="stable")
    return replace(samples[0], data=data.take(order, 1), missing=missing.take(order, 1))


def _candidates(track: Track, length: int) -> np.ndarray:
    """Tile each learnable stretch with windows, which overlap a little rather than leave a rest."""
    _, start, stop = learnable(track).cut(track.breaks)
    room = stop - start
    number = np.where(room >= length, np.round(room / length), 0).astype(int)
    hop = (room - length) / (number - 1).clip(1)
    return start.repeat(number) + (expand(0 * number, number) * hop.repeat(number)).astype(int)


def _choose(lost: np.ndarray, count: int) -> np.ndarray:
    """Order windows by damage and keep ``count``, plus any that a scarce channel needs."""
    spread = np.arange(lost.shape[1]) * 0.6180339887 % 1  # ties fall evenly over the recording
    order = np.lexsort([spread, lost.mean(0).round(3)])
    seen = 1 - lost[:, order]
    chosen = np.arange(len(order)) < count
    for row in seen:
        lacking = count / 5 - row[chosen].sum()
        if lacking > 0:
            more = np.flatnonzero(~chosen & (row > row.max() / 2))
            chosen[more[: int(np.ceil(min(lacking, count / 5)))]] = True
    return order[chosen]
