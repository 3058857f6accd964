"""Following each channel's level through a stream, and how far it strays while it is not seen.

This is Holt's smoothing with critical damping. With ``e`` the mean of the samples less the level,
and a memory of ``T`` samples:

    slope' = e / T**2        level' = slope + 2 e / T

so a steady drift leaves no lag. Slow waves of the brain must pass, which takes a long memory. But
the part of ``e`` that the other channels do not explain is an electrode's own, and where that
keeps one sign it is followed with a short memory too.

A lost channel's level goes on along its slope, and with as much of its estimated ``e`` as the
others imply. The error of that is measured while the channel is still there, as a variogram at a
few lags ``h``: the mean square of what the others leave of ``a(t + h) - a(t) - slope(t) h``, for
``a = level + e``.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from ..model.signal import SignalModel

_LONG, _SHORT = 15.0, 2.0  # seconds of memory
_FIRST, _SETTLING = 1.5, 6.0  # after a restart: seconds of memory, and the age over the memory
_BIASED = 4.0  # standard deviations of the unexplained part's recent mean, from which it is drift
_UNDONE = 4  # hops, about a second, in which a gradual fault may go unnoticed
_COUPLING = 3.0  # the largest eigenvalue of the loop over all channels that `_SHORT` keeps damped
_STRIDE = 4  # hops between the variogram's samples
_LAGS = 4 ** np.arange(4)  # in strides, so about 1 to 64 s
_AVERAGED = 30  # samples of the variogram
_STATIONARY = 3.0  # the most that it grows from one lag to the next without drift
_SWING = 1.5  # seconds over which `Level.swing` is measured


def passed(frequencies: np.ndarray) -> np.ndarray:
    """Return the share of the power that is left, at frequencies in Hz, without the level."""
    return (frequencies**2 / (frequencies**2 + (2 * np.pi * _LONG) ** -2)) ** 2


class Drift:
    """The level of each channel.

    Attributes
    ----------
    course : ndarray, shape (hop + 1, channels)
        The level at each sample of the present hop, and at the first of the next.
    """

    def __init__(self, model: SignalModel, hop: int) -> None:
        spatial, sfreq, level = model.spatial, model.sources.sfreq, model.level.mean.mean(1)
        self._scale, self._ramp = spatial.scale, np.arange(hop + 1.0)[:, None]
        self.course = np.tile(level, (hop + 1, 1))
        self._slope, self._bias = np.zeros((2, len(level)))
        self._history = deque([np.array([level, self._slope, self._bias])], _UNDONE)
        self._age, self._hops = np.inf, 0
        root = np.sqrt(spatial.precision.diagonal())
        coupling = np.linalg.eigvalsh(spatial.precision / np.outer(root, root))[-1]
        self._long, self._short = _LONG * sfreq, _SHORT * sfreq * max(coupling / _COUPLING, 1)

        # What the EEG itself adds to the variogram is part of a fill's other error.
        self._stationary = 2 * spatial.residual_variance * spatial.scale**2
        swing = (model.level.swing**2 - 2 * model.level.spread**2).clip(0)
        # A ring of ``a``, the slope, and whether the channel was seen.
        self._past = np.zeros((3, _LAGS[-1], len(level)))
        self._variogram, self._counts = np.zeros((2, len(_LAGS), len(level)))
        self._variogram[0] = self._stationary + swing * (_STRIDE * hop / sfreq / _SWING) ** 2
        self._excess: np.ndarray | None = None

    def steer(
        self, mean: np.ndarray, weights: np.ndarray, variance: np.ndarray, seen: np.ndarray
    ) -> None:
        """Begin the next hop, given the last one's ``mean`` less the level.

        ``weights`` and ``variance`` are those of `WindowTest.given` the channels ``seen``. The
        slope of any other channel fades, so its level stays bounded.
        """
        level, hop = self.course[-1], len(self.course) - 1
        self._history.append(np.array([level, self._slope, self._bias]))
        unexplained = weights.dot(mean / self._scale)
        # An estimate does not shrink as its level moves, so to follow it could go on without end.
        implied = mean - unexplained * self._scale
        mean = np.where(seen, mean, mean.clip(np.minimum(implied, 0), np.maximum(implied, 0)))
        own = np.where(seen, unexplained, 0)
        self._bias += min(hop / self._short, 1) * (own - self._bias)
        rate = self._bias**2
        rate /= (rate + _BIASED**2 * variance) * self._short
        own *= self._scale
        if self._hops % _STRIDE == 0:
            self._measure(level + mean, weights, seen)
        self._age, self._hops = self._age + hop, self._hops + 1
        memory = min(max(self._age / _SETTLING, self._long * _FIRST / _LONG), self._long)
        own *= rate
        pull = mean / memory**2 + own * rate
        self._slope += hop * np.where(seen, pull, pull - self._slope / self._long)
        self.course = level + self._ramp * (self._slope + 2 * (mean / memory + own))

    def variance(self, unseen: np.ndarray) -> np.ndarray:
        """Return the variance of each level after so many samples in which it was not seen.

        Between lags it is interpolated. Beyond the last, it grows by the power law of the last two.
        """
        if self._excess is None:
            self._excess = self._beyond_eeg()
        table, strides = self._excess, unseen / (_STRIDE * (len(self.course) - 1))
        place = np.interp(strides, [0, *_LAGS], np.arange(len(table)))
        below, columns = place.astype(int).clip(max=len(_LAGS) - 1), np.arange(len(unseen))
        low, high = table[below, columns], table[below + 1, columns]
        variance = low + (high - low) * (place - below) ** 1.5
        if strides.max() > _LAGS[-1]:
            power = np.log(self._growth(*table[-2:])) / np.log(4)
            variance *= (strides / _LAGS[-1]).clip(1) ** power
        return variance

    def restart(self, sizes: np.ndarray) -> None:
        """Jump to levels whose slopes are unknown, and learn those with a memory that grows."""
        self.jump(sizes)
        self._age = 0

    def jump(self, sizes: np.ndarray) -> None:
        """Move each channel's level at once, and for good."""
        self.course += sizes
        self._past[0] += sizes
        for state in self._history:
            state[0] += sizes

    def tilt(self, slopes: np.ndarray) -> None:
        """Add to each channel's slope, in units per sample, from the next hop on."""
        self._slope += slopes

    def retract(self, rows: np.ndarray) -> None:
        """Forget what some channels have lately shown of their level."""
        self.course[:, rows], self._slope[rows], self._bias[rows] = self._history[0][:, rows]

    def inherit(self, other: Drift, own: np.ndarray, theirs: np.ndarray) -> None:
        """Go on, in the rows ``own``, from the rows ``theirs`` of an earlier model's level."""
        for name in ("course", "_slope", "_bias", "_past", "_variogram", "_counts"):
            getattr(self, name)[..., own] = getattr(other, name)[..., theirs]
        self._history[0] = np.array([self.course[0], self._slope, self._bias])
        self._age, self._hops = other._age, other._hops

    def _measure(self, level: np.ndarray, weights: np.ndarray, seen: np.ndarray) -> None:
        """Add the errors of the forecasts of ``level``, less what the other channels explain."""
        now, stride = self._hops // _STRIDE, _STRIDE * (len(self.course) - 1)
        then, slope, shown = self._past[:, (now - _LAGS) % _LAGS[-1]]
        reach = self._long * -np.expm1(_LAGS[:, None] * -stride / self._long)  # the slope fades
        errors = (level - then - slope * reach) / self._scale
        known = seen & (shown > 0)
        squares = (errors.dot(weights.T) * self._scale) ** 2
        self._counts += known
        change = np.where(known, squares - self._variogram, 0)
        # The first errors count less, as the slopes were not yet known.
        self._variogram += change / np.minimum((self._counts + 1) / 2, _AVERAGED)
        self._past[:, now % _LAGS[-1]] = level, self._slope, seen
        self._excess = None

    def _beyond_eeg(self) -> np.ndarray:
        """Return the variogram less the EEG's part, from lag zero on.

        No channel counts as steadier than the median one. A lag that none has shown yet follows
        from the growth up to the one before, which is at most that of a steady drift.
        """
        table = np.zeros((len(_LAGS) + 1, len(self._scale)))
        table[1:] = np.maximum(self._variogram - self._stationary, 0)
        for lag, counts in enumerate(self._counts, 1):
            if len(shown := np.sort(table[lag, counts > 0])):
                np.maximum(table[lag], shown[(len(shown) - 1) // 2], out=table[lag])
            elif lag > 1:
                table[lag] = table[lag - 1] * self._growth(table[lag - 2], table[lag - 1])
        return np.maximum.accumulate(table)

    def _growth(self, shorter: np.ndarray, longer: np.ndarray) -> np.ndarray:
        """Return the variogram's factor from one lag to the next, or 1 if chance may explain it."""
        growth = (longer + self._stationary) / (shorter + self._stationary)
        return np.where(growth > _STATIONARY, np.minimum(growth, 16), 1)
