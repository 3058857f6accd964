"""Samples that hold one value: flat channels, rails, and rows that repeat or are zero.

These are the rules of `scan`, as far as the past decides them. A hold is flat once it has lasted
`HOLD`. It is at a rail as soon as it lies at the channel's extreme so far and is too long for
chance, and from then on every sample at that value is.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import isnan, log
from typing import NamedTuple

import numpy as np

from ..scan.summary import HOLD

_FEWEST = 8  # equal samples in a hold, or zeros over all channels, that are no chance
_SEVERAL = 4  # channels, from which a value that all of them repeat is no chance
_OPENS = 4  # equal samples in a row, from which a hold is followed
_EVIDENCE = log(1e7)  # the odds against chance that prove a rail
_PEAK = 0.5  # seconds; a longer stay at a rail is a loose electrode and not the top of a wave
_LATELY = 2.0  # seconds for which a stay at a rail counts as an electrode's state


class Held(NamedTuple):
    """Masks of (times, channels).

    Attributes
    ----------
    flat, rail : ndarray of bool
        A long stay at a rail is both.
    side : ndarray of int
        1 where the truth lies at or above the sample, as in a clipped peak, and -1 for below.
    stale : ndarray of bool, shape (times,)
        The rows that repeat the one before in all channels.
    """

    flat: np.ndarray
    rail: np.ndarray
    side: np.ndarray
    stale: np.ndarray


@dataclass
class _Hold:
    """``side`` is that of the extreme that it lies at, or 0. ``chance`` is that of a repeat."""

    value: float
    count: int
    side: int
    chance: float
    approached: bool


class Holds:
    """Follows the (times, channels) samples of one electrode type, with NaN for lost ones."""

    def __init__(self, n_channels: int, sfreq: float) -> None:
        self._hold, self._peak = max(_FEWEST, int(HOLD * sfreq)), _PEAK * sfreq
        self._lately = _LATELY * sfreq
        self._recent, self._zeros = np.full((_OPENS, n_channels), np.nan), 0
        self._hop: list[np.ndarray] = []
        self._clipped_at: dict[int, int] = {}
        self._open: dict[int, _Hold] = {}
        self._rails: dict[int, dict[float, int]] = {}  # each channel's levels, with their sides
        self._low, self._high, self._resolution = np.full((3, n_channels), np.nan)
        self._repeats, self._steps = np.ones(n_channels), 1

    @property
    def started(self) -> bool:
        """Whether a hop has passed."""
        return self._steps > 1

    def clips(self, row: int) -> bool:
        """Tell whether a channel has lately been at a rail."""
        return self._steps - self._clipped_at.get(row, -np.inf) < self._lately

    def state(self, row: int) -> tuple[bool, bool]:
        """Tell whether a channel is now flat, and whether it is so at a rail."""
        hold = self._open.get(row)
        flat = hold is not None and hold.count >= self._hold
        return flat, hold is not None and flat and hold.value in self._rails.get(row, ())

    def run(self, data: np.ndarray) -> Held | None:
        """Return what is held in the next samples; None if nothing is."""
        rows = np.concatenate([self._recent, data])
        self._hop.append(rows[_OPENS:])
        self._recent, steps = rows[-_OPENS:], np.abs(rows[1:] - rows[:-1])
        same = steps == 0
        candidates = {*self._open, *self._rails}
        if np.count_nonzero(same):
            opens = same[_OPENS - 1 :] & same[_OPENS - 2 : -1] & same[_OPENS - 3 : -2]
            candidates.update(opens.nonzero()[1].tolist())
        # Neither a change nor a value: only such a row can be stale or silent.
        lively = np.logical_or.reduce(np.logical_and(steps[_OPENS - 1 :] > 0, data), 1)
        if not candidates and np.count_nonzero(lively) == len(data):
            self._zeros = 0
            return None
        count = np.count_nonzero(~np.isnan(data), axis=1)
        stale = (count >= _SEVERAL) & (np.count_nonzero(same[_OPENS - 1 :], axis=1) == count)
        flat, rail = np.zeros((2, *data.shape), bool)
        held = Held(flat, rail, np.zeros(data.shape, np.int8), stale)
        for row in candidates:
            self._follow(row, rows[:, row].tolist(), held)
        silent = (count >= _SEVERAL) & (np.count_nonzero(data == 0, axis=1) == count)
        for time, zeros in enumerate((count * silent).tolist()):
            self._zeros = self._zeros + zeros if zeros else 0
            if self._zeros >= _FEWEST:
                flat[time] = True
        return held if np.count_nonzero(flat | rail) or np.count_nonzero(stale) else None

    def end_hop(self) -> None:
        """Learn each channel's extremes, its resolution and its habit of repeating a value."""
        data, self._hop = np.concatenate(self._hop), []
        self._low = np.fmin(self._low, np.fmin.reduce(data))
        self._high = np.fmax(self._high, np.fmax.reduce(data))
        for row, rails in [*self._rails.items()]:  # a level that was passed is no limit
            ends = self._low[row], self._high[row]
            self._rails[row] = {level: side for level, side in rails.items() if level in ends}
            if not self._rails[row]:
                del self._rails[row]
        steps = np.abs(data[1:] - data[:-1])
        steps[repeats := steps == 0] = np.nan
        self._resolution = np.fmin(self._resolution, np.fmin.reduce(steps))
        self._repeats += repeats.sum(0)
        self._steps += len(steps)

    def _follow(self, row: int, values: list[float], held: Held) -> None:
        """Go through one channel's samples, which come after the last `_OPENS`."""
        hold, rails = self._open.pop(row, None), self._rails.get(row, {})
        for time, value in enumerate(values[_OPENS:]):
            if isnan(value):  # a lost packet does not end a hold
                continue
            if hold and value == hold.value:
                hold.count += 1
            elif value in rails:
                hold = self._opened(row, value, 1, values[time + _OPENS - 1])
            elif values[time + 1 : time + _OPENS].count(value) == _OPENS - 1:
                hold = self._opened(row, value, _OPENS, values[time])
            else:
                hold = None
                continue
            flat = held.flat[time, row] = hold.count >= self._hold
            if hold.side and (flat or (hold.count - 1) * -log(hold.chance) > _EVIDENCE):
                # Only the latest on each side is kept, so the state does not grow.
                rails = {level: side for level, side in rails.items() if side != hold.side}
                rails = self._rails[row] = rails | {value: hold.side}
            if value in rails:
                held.rail[time, row], self._clipped_at[row] = True, self._steps
                if hold.approached and hold.count <= self._peak:
                    held.side[time, row] = rails[value]
        if hold:
            self._open[row] = hold

    def _opened(self, row: int, value: float, count: int, before: float) -> _Hold:
        """Describe a hold that follows the sample ``before``."""
        low, high, step = self._low[row], self._high[row], abs(value - before)
        side = int(value >= high) - int(value <= low)
        if not low < high:
            # With no range of its own, a channel is at a rail if no other has gone further.
            largest = np.fmax.reduce(np.abs([*self._low, *self._high, *self._recent[-1]]))
            side = int(np.sign(value)) if abs(value) >= largest else 0
        if value == 0:  # the extreme of any channel with an offset, but a stay there is a dropout
            side = 0
        # A round peak in coarse steps repeats its value too, but it is entered slowly.
        by_rounding = 1.5 * self._resolution[row] / step if step > 0 else 1
        chance = np.fmin(max(by_rounding, self._repeats[row] / self._steps), 1)
        return _Hold(value, count, side, float(chance), bool(step < (high - low) / 2))
