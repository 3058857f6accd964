"""What is written in place of a faulty electrode's samples.

As in `faults.recovery`, the residual ``r = measured - fill`` is the fault plus the fill's error,
of variance ``v``. Each band of it is kept by the gain ``min(1, v / P)`` for its present power
``P``. Here the filters are causal. Drift and mains are taken out of ``r``, and the rest is split
into a low and a high band, so a channel with only drift, mains or hiss keeps most of its own EEG.

A step would be worse than many a slow fault. So a slow fault that is found late is replaced at the
level that it has reached, and at a fault's end the output glides back to the measured level.
"""

from __future__ import annotations

from functools import reduce

import numpy as np
import scipy  # which loads the slow scipy.signal only for a stream that replaces faults

from .causal import Estimate
from .quality import LINES

_DRIFT, _SPLIT, _NOTCH = 0.3, 12.0, 4.0  # Hz: the high-pass, the bands' border, the notches' width
_SHARES = np.array([0.8, 0.4])[:, None]  # of v, that each band may hold by chance
_MEMORY = 0.2  # seconds over which P is averaged
_RISE = 0.25  # the share of the present square below which P never lies, so that no onset passes
_STARTS = 4.0  # times v, from which an outlier's square is worse than its fill's error
_ABRUPT = 2.5  # times a channel's RMS: a change from one step to the next that no brain wave has
_GLIDE = (0.5, 4.0)  # seconds: for a difference of one RMS, growing with its root, and at most


class Correction:
    """The state of the channels that are being replaced.

    Attributes
    ----------
    active : ndarray of bool, shape (channels,)
    variance : ndarray, shape (channels,)
        Each one's ``v`` when it was last released.
    """

    def __init__(self, n_channels: int, sfreq: float) -> None:
        filters = [
            scipy.signal.iirnotch(line, line / _NOTCH, sfreq) for line in LINES if line < sfreq / 2
        ]
        filters.append(scipy.signal.butter(1, _DRIFT, "high", fs=sfreq))
        forgetting, self._sfreq = min(1 / (_MEMORY * sfreq), 1), sfreq
        self._cleaning = [reduce(np.convolve, side) for side in zip(*filters, strict=True)]
        self._splitting = scipy.signal.butter(1, min(_SPLIT, sfreq / 4), fs=sfreq)
        self._averaging = np.array([forgetting]), np.array([1, forgetting - 1])
        self._cleaned = np.zeros((len(self._cleaning[0]) - 1, n_channels))
        self._split, self._power = np.zeros((1, n_channels)), np.zeros((1, 2, n_channels))
        self.active, self.variance = np.zeros(n_channels, bool), np.zeros(n_channels)
        self._previous = np.zeros((2, n_channels))  # the last two residuals
        # While a channel is replaced: the part of its residual that stays, the last output less
        # the last sample, and the last ``v``.
        self._anchor, self._last, self._variance = np.zeros((3, n_channels))
        # While it glides back: from which offset, the samples to go, and those in all.
        self._offset, self._left = np.zeros((2, n_channels))
        self._glide = np.ones(n_channels)

    @property
    def busy(self) -> bool:
        """Whether any channel is being replaced, or gliding back."""
        return bool(np.count_nonzero(self.active) or np.count_nonzero(self._left))

    def replace(
        self,
        residual: np.ndarray,
        found: Estimate,
        wanted: np.ndarray,
        certain: np.ndarray,
        rms: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what to add to the (times, channels) fills, and where they are to be written.

        A channel that is ``wanted`` is replaced until `release`: at once if its fault is
        ``certain``, and else from the first sample that is worse than its fill. While it
        is spared, that takes an abrupt jump, or a slow swing that grows as steep.
        """
        active, variance = self.active, found.variance
        recent = np.concatenate([self._previous, residual])
        self._previous = recent[-2:]
        if np.count_nonzero(begins := wanted & ~active):
            steps = recent[1:] - recent[:-1]
            abrupt = np.abs(steps[1:] - steps[:-1]) > _ABRUPT * rms
            steep = found.gradual * np.abs(steps[1:]) > _ABRUPT * rms
            harmful = certain | (residual**2 > _STARTS * variance)
            begins &= abrupt | steep | (harmful & (np.abs(residual) >= found.spared * rms))
            before = np.where(np.isnan(recent[1:-1]), residual, recent[1:-1])
            first = (found.gradual * before)[begins.argmax(0), np.arange(len(active))]
            self._anchor = np.where(active, self._anchor, first)
            active = np.logical_or.accumulate(begins) | active
            self.active = active[-1].copy()
        if not np.count_nonzero(active):
            return np.zeros_like(residual), active
        rows, added = self.active.nonzero()[0], np.zeros_like(residual)
        on, anchor = active[..., rows], self._anchor[rows]
        variance = np.where(on, variance[..., rows], 1)
        bands = self._passed(rows, np.where(on, residual[:, rows] - anchor, 0), variance)
        added[:, rows] = np.where(on, anchor + bands[:, 0] + bands[:, 1], 0)
        self._last = added[-1] - residual[-1]
        self._variance[rows] = np.atleast_2d(variance)[-1]
        return added, active

    def _passed(self, rows: np.ndarray, residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the (times, bands, rows) parts of some channels' residual that are kept."""
        lfilter, bands = scipy.signal.lfilter, np.empty((len(residual), 2, len(rows)))
        rest, self._cleaned[:, rows] = lfilter(*self._cleaning, residual, 0, self._cleaned[:, rows])
        bands[:, 0], self._split[:, rows] = lfilter(*self._splitting, rest, 0, self._split[:, rows])
        bands[:, 1] = rest - bands[:, 0]
        squares = bands * bands
        power, self._power[..., rows] = lfilter(
            *self._averaging, squares, 0, self._power[..., rows]
        )
        allowed = _SHARES * variance[..., None, :]
        return bands * (allowed / np.maximum(np.maximum(power, _RISE * squares), allowed))

    def release(self, channels: np.ndarray, calm: np.ndarray, rms: np.ndarray) -> None:
        """Stop replacing some channels. The ``calm`` ones glide back to their measured samples."""
        if not len(rows := (channels & self.active).nonzero()[0]):
            return
        offset = (np.where(calm, self._last, 0) + self._offset * self._weight(self._left))[rows]
        seconds = np.minimum(_GLIDE[0] * np.sqrt(np.abs(offset) / rms[rows]), _GLIDE[1])
        self.variance[rows] = self._variance[rows]
        self._offset[rows], self._glide[rows] = offset, np.ceil(seconds * self._sfreq).clip(1)
        self._left[rows] = np.where(offset**2 > _STARTS * self.variance[rows], self._glide[rows], 0)
        self._cleaned[:, rows] = self._split[:, rows] = self._power[..., rows] = 0
        self.active = self.active & ~channels

    def end_hop(self, before: np.ndarray, outlier: np.ndarray) -> None:
        """Note which channels were outliers ``before`` the hop's test, and which are now.

        An inlier has no residual. That of a new outlier is unknown, as its fill has just moved.
        """
        self._previous = np.where(outlier, np.where(before, self._previous, np.nan), 0)

    def glide(self, n_times: int) -> np.ndarray | None:
        """Return the (times, channels) offsets of the next samples; None if there are none."""
        if not np.count_nonzero(self._left):
            return None
        left = np.maximum(self._left - np.arange(n_times + 1)[:, None], 0)
        self._left = left[-1]
        return self._offset * self._weight(left[:-1])

    def _weight(self, left: np.ndarray) -> np.ndarray:
        """Return a curve from 1 to 0 that is level at both ends."""
        share = left / self._glide
        return share * share * (3 - 2 * share)
