"""Putting back the rows that a stream's time stamps show to be missing, as they arrive.

Stamps that lie on the sampling grid show a loss at once. Where they jitter, a row that comes late
looks like a loss until the next ones catch up. So after an unusually long step, rows are held back
until they have caught up, or for a second, and then `scan.clock` decides.
"""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from ..scan.clock import lost_by_timestamps

_HISTORY, _AHEAD = 8.0, 1.0  # seconds before a step that it is judged by, and after it
_LONGEST = 10.0  # seconds; a longer gap, or a jump back as long, is a new start
_EXACT = 0.2  # samples by which the steps of exact stamps differ from a whole number
_STALL = 0.5  # seconds of lateness, after which the earlier stamps are forgotten
_USUAL = 0.9  # the quantile of the recent delays, above which a row is late


class Rows(NamedTuple):
    """``stamps`` and ``measured`` have an entry for each row, ``values`` for each measured one."""

    values: np.ndarray
    stamps: np.ndarray
    measured: np.ndarray


class Timeline:
    """Takes the rows that arrive, and returns them with the lost ones between."""

    def __init__(self, sfreq: float) -> None:
        self._sfreq, self._ahead = sfreq, max(round(_AHEAD * sfreq), 16)
        self._values, self._stamps = np.empty((0, 0)), np.empty(0)  # the rows that are held back
        self._past = np.empty(0)  # the last stamps, moved so that nothing is lost between them

    def add(self, values: np.ndarray, stamps: np.ndarray) -> Rows:
        """Take (times, channels) values and their stamps in seconds. Return what is settled."""
        self._values = np.concatenate([self._values, values] if len(self._stamps) else [values])
        self._stamps = np.concatenate([self._stamps, stamps])
        parts = [self._release(np.empty(0, int))]
        while len(self._stamps) and len(lost := self._settled()):
            parts.append(self._release(lost))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def flush(self) -> Rows:
        """Return the rows that are held back, as no more will come to judge them by."""
        return self._release(self._judged() if len(self._stamps) else np.empty(0, int))

    def _settled(self) -> np.ndarray:
        """Return the rows lost before each of as many held rows as can be decided now."""
        past, sfreq = self._past, self._sfreq
        if not len(past):
            return np.zeros(1, int)
        steps = np.diff(self._stamps, prepend=past[-1]) * sfreq
        if abs(steps[0]) > _LONGEST * sfreq:
            _warn(f"The time stamps jump by {steps[0] / sfreq:.3g} s. No rows are inserted there.")
            self._past = past[:0]
            return np.zeros(1, int)
        jumps = np.flatnonzero(np.abs(steps) > _LONGEST * sfreq)
        steps = steps[: jumps[0]] if len(jumps) else steps
        earlier, whole = np.diff(past) * sfreq, np.rint(steps).clip(1)
        if len(past) >= self._ahead and np.abs(np.r_[earlier - 1, steps - whole]).max() < _EXACT:
            return whole.astype(int) - 1
        # Each row's delay, in samples, over that of the last row before it. Of the rows that share
        # a stamp, only the last has one of its own.
        delay, back = np.cumsum(steps - 1), earlier[::-1][: self._ahead]
        recent = np.r_[0, np.cumsum(1 - back)[back > 0]]
        late = delay > np.quantile(recent, _USUAL) + 0.5
        late &= np.maximum.accumulate(steps) > 1.5  # or else the clock merely drifts
        if not late.all():
            count = np.flatnonzero(~late)[-1] + 1
            if delay[:count].max() > _STALL * sfreq:  # which would look like a loss ever after
                self._past = past[:0]
            return np.zeros(count, int)
        if len(jumps):
            return np.zeros(len(steps), int)
        half = self._ahead // 2
        if len(delay) < self._ahead or (len(delay) < _LONGEST * sfreq and _falls(delay, half // 2)):
            return np.empty(0, int)
        return self._judged()[:half]

    def _judged(self) -> np.ndarray:
        """Return the rows lost before each held row, by the offline rule."""
        try:
            lost = lost_by_timestamps(np.r_[self._past, self._stamps], self._sfreq)
        except ValueError:
            _warn("The time stamps do not follow the stream's rate, so no rows are inserted.")
            return np.zeros(len(self._stamps), int)
        own = lost[-len(self._stamps) :].copy()
        own[0] += lost[: -len(self._stamps)][-self._ahead // 4 :].sum()  # placed a little early
        return own

    def _release(self, lost: np.ndarray) -> Rows:
        """Return the first held rows, each after as many ``lost`` ones."""
        count, places = len(lost), np.cumsum(lost + 1) - 1
        values, stamps = self._values[:count], self._stamps[:count]
        self._values, self._stamps = self._values[count:], self._stamps[count:]
        measured, every = np.zeros(count + lost.sum(), bool), stamps
        measured[places] = True
        if lost.any():
            every = np.interp(
                np.arange(len(measured)), np.r_[-1, places], np.r_[self._past[-1], stamps]
            )
        moved = np.r_[
            self._past + lost.sum() / self._sfreq,
            stamps + (lost.sum() - lost.cumsum()) / self._sfreq,
        ]
        self._past = moved[-round(_HISTORY * self._sfreq) - 16 if len(self._past) else -1 :]
        return Rows(values, every, measured)


def _falls(delay: np.ndarray, count: int) -> bool:
    """Tell whether the last rows are still catching up fast, as in a burst after a stall."""
    return bool(delay[-2 * count : -count].min() - delay[-count:].min() > count / 4)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=4)
