"""What the signal layer is given: the channels of one type, with their masks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .runs import Runs
from .sensors import Sensors

BRIEF = 0.1  # seconds; a loss up to this long is filled mostly from time, a longer one from space
_ISLAND = 3  # samples, which may be the rest of a glitch, and are too few to be tested


@dataclass(frozen=True, eq=False)
class Track:
    """The channels of one electrode type along one time axis; epochs lie end to end.

    Attributes
    ----------
    read : callable
        ``read(start, stop)`` returns a new float64 array of shape (channels, stop - start).
    write : callable
        ``write(rows, start, values)`` stores (len(rows), n) values from sample ``start`` on.
        Both may be called from several threads at once, for different times.
    n_times : int
        Samples on each channel.
    sfreq : float
        Samples a second.
    positions : ndarray, shape (channels, 3)
        Scalp positions in metres from the centre of the head; NaN where there is none to use.
    missing : Runs
        The samples to fill. Their values are never used.
    suspect : Runs
        Measured samples, such as glitches, that stay as they are but inform nothing.
    avoid : Runs
        Times, on channel 0, that are not learned from.
    breaks : ndarray
        Samples that do not continue the one before: joins, and the start of each later epoch.
    epoch : int or None
        The length of an epoch.
    distinct : float
        The share of the samples that are no repeats; below 1 where epochs overlap.
    sensors : callable or None
        Returns what else is known of the channels. Only a dead channel calls for it.
    """

    read: Callable[[int, int], np.ndarray]
    write: Callable[[np.ndarray, int, np.ndarray], None]
    n_times: int
    sfreq: float
    positions: np.ndarray
    missing: Runs
    suspect: Runs = field(default_factory=Runs)
    avoid: Runs = field(default_factory=Runs)
    breaks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    epoch: int | None = None
    distinct: float = 1.0
    sensors: Callable[[], Sensors] | None = None

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return len(self.positions)

    @cached_property
    def unknown(self) -> Runs:
        """The samples whose values may not be used, with any few between a glitch and a gap."""
        runs = self.missing | self.suspect
        if not self.suspect:
            return runs
        channel, start, stop = runs.channel[1:], runs.stop[:-1], runs.start[1:]
        few = (channel == runs.channel[:-1]) & (stop - start <= _ISLAND)
        few &= np.any(self.suspect.locate(channel, [start - 1, stop]) >= 0, axis=0)
        return runs | Runs.of(channel[few], start[few], stop[few])

    @property
    def unlearnable(self) -> Runs:
        """The samples that are unknown, or lie in a time that is avoided."""
        return self.unknown | self.avoid.on(np.arange(self.n_channels))

    def take(self, rows: np.ndarray) -> Track:
        """Return the track of these channels alone; ``rows`` ascend."""
        if len(rows) == self.n_channels:
            return self
        sensors = self.sensors
        return replace(
            self,
            read=lambda start, stop: self.read(start, stop)[rows],
            write=lambda some, start, values: self.write(rows[some], start, values),
            positions=self.positions[rows],
            missing=self.missing.take(rows),
            suspect=self.suspect.take(rows),
            sensors=sensors and (lambda: sensors().take(rows)),
        )

    def samples(self, seconds: float) -> int:
        """Return a duration in samples, at least one."""
        return max(1, round(seconds * self.sfreq))

    def long_gaps(self, max_gap: float) -> Runs:
        """Return the times, on channel 0, when the channels are `mostly_lost` for too long."""
        _, start, stop = mostly_lost(self.missing, self.n_channels).cut(self.breaks)
        long = stop - start > max_gap * self.sfreq + 1e-6
        return Runs.of(0, start[long], stop[long])


def mostly_lost(runs: Runs, n_channels: int) -> Runs:
    """Return the times, on channel 0, when over three quarters of the channels are in ``runs``."""
    return runs.shared(3 * n_channels // 4 + 1)
