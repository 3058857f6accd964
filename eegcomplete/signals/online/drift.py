"""Following each channel's level through a stream.

This is Holt's smoothing with critical damping. With ``e`` the mean of the samples less the level,
and a memory of ``T`` samples:

    slope' = e / T**2        level' = slope + 2 e / T

so a steady drift leaves no lag. Slow waves of the brain must pass, which takes a long memory. But
the part of ``e`` that the other channels do not explain is an electrode's own, and where that
keeps one sign it is followed with a short memory too.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from ..model.gaussian import leave_one_out
from ..model.spatial import Spatial

_LONG, _SHORT = 15.0, 2.0  # seconds of memory
_FIRST, _SETTLING = 1.5, 6.0  # after a restart: seconds of memory, and the age over the memory
_BIASED = 4.0  # standard deviations of the unexplained part's recent mean, from which it is drift
_UNDONE = 4  # calls of `steer`, about a second, in which a gradual fault may go unnoticed
_COUPLING = 3.0  # the largest eigenvalue of the loop over all channels that `_SHORT` keeps damped


def passed(frequencies: np.ndarray) -> np.ndarray:
    """Return the share of the power that is left, at frequencies in Hz, without the level."""
    return (frequencies**2 / (frequencies**2 + (2 * np.pi * _LONG) ** -2)) ** 2


class Drift:
    """The level of each channel. The caller adds ``step`` to ``value`` at each sample."""

    def __init__(self, level: np.ndarray, spatial: Spatial, sfreq: float) -> None:
        self.value, self._spatial = level.copy(), spatial
        self.step, self._slope, self._bias = np.zeros((3, len(level)))
        self._history = deque([np.array([level, self._slope, self._bias])], _UNDONE)
        self._age = np.inf
        root = np.sqrt(spatial.precision.diagonal())
        coupling = np.linalg.eigvalsh(spatial.precision / np.outer(root, root))[-1]
        self._long, self._short = _LONG * sfreq, _SHORT * sfreq * max(coupling / _COUPLING, 1)

    def steer(self, signal: np.ndarray, inlier: np.ndarray) -> None:
        """Set ``step`` from the (times, channels) samples since the last call, less the level.

        A channel with no ``inlier`` sample keeps its slope, which fades, so it stays bounded.
        """
        self._history.append(np.array([self.value, self._slope, self._bias]))
        spatial, count, elapsed = self._spatial, inlier.sum(0), len(signal)
        mean = signal.sum(0, where=inlier) / count.clip(1)
        scores = spatial.precision @ (mean / spatial.scale)
        residual, variance = leave_one_out(
            spatial.precision, scores[None, :, None], count[None] == 0
        )
        own = np.where(count, residual.ravel(), 0)
        self._bias += min(elapsed / self._short, 1) * (own - self._bias)
        rate = self._bias**2 / (self._bias**2 + _BIASED**2 * variance[0]) / self._short
        own *= spatial.scale
        self._age += elapsed
        memory = np.clip(self._age / _SETTLING, self._long * _FIRST / _LONG, self._long)
        pull = mean / memory**2 + own * rate**2
        self._slope += elapsed * np.where(count, pull, -self._slope / self._long)
        self.step = self._slope + 2 * (mean / memory + own * rate)

    def restart(self, sizes: np.ndarray) -> None:
        """Jump to levels whose slopes are unknown, and learn those with a memory that grows."""
        self.jump(sizes)
        self._age = 0

    def jump(self, sizes: np.ndarray) -> None:
        """Move each channel's level at once, and for good."""
        self.value += sizes
        for state in self._history:
            state[0] += sizes

    def retract(self, rows: np.ndarray) -> None:
        """Forget what some channels have lately shown of their level."""
        self.value[rows], self._slope[rows], self._bias[rows] = self._history[0][:, rows]
