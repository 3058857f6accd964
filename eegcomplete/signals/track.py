"""What the signal layer is given: the channels of one type, with their masks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .runs import Runs
from .sensors import Sensors

BRIEF = 0.1  # seconds; a loss up to this long is filled mostly from time, a longer one from space
_ISLAND = 3  # samples, which may be the rest of a glitch, and are too few to be tested


class Reader(Protocol):
    """Returns a new float64 array of the samples from ``start`` to ``stop``."""

    def __call__(self, start: int, stop: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Read all channels, or only ``rows``."""


@dataclass(frozen=True, eq=False)
class Rail:
    """One limit of one channel's amplifier.

    Attributes
    ----------
    level : float
        The value at the limit.
    side : int
        1 for the upper limit, -1 for the lower.
    runs : Runs
        The samples at the limit.
    peaks : Runs
        Those of them that cut off a brief peak, so that the truth lies at or beyond ``level``.
    slope : float
        The median step into those peaks.
    """

    level: float
    side: int
    runs: Runs
    peaks: Runs
    slope: float

    def take(self, rows: np.ndarray) -> Rail:
        """Renumber the channels as `Runs.take` does."""
        return replace(self, runs=self.runs.take(rows), peaks=self.peaks.take(rows))

    def put(self, rows: np.ndarray) -> Rail:
        """Renumber the channels as `Runs.put` does."""
        return replace(self, runs=self.runs.put(rows), peaks=self.peaks.put(rows))


@dataclass(frozen=True, eq=False)
class Track:
    """The channels of one electrode type along one time axis; epochs lie end to end.

    Attributes
    ----------
    read : Reader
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
        The samples to fill. No estimate of them uses their values.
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
        Returns what else is known of the channels. It is slow, and called only when needed.
    filler : Runs
        The missing samples that hold a stand-in, such as the zeros of a dropout. Like NaN, they
        are bridged if they cannot be repaired.
    rails : tuple of Rail
        The limits at which missing samples were clipped.
    faults : dict of str to Runs
        The missing samples that still hold EEG, by their cause. Only `recover` reads them.
    baseline : ndarray of bool, shape (times of an epoch,), or None
        The window in which each epoch has a mean of zero.
    searched : bool
        Whether a search for faults has passed all the samples that are not missing.
    """

    read: Reader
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
    filler: Runs = field(default_factory=Runs)
    rails: tuple[Rail, ...] = ()
    faults: dict[str, Runs] = field(default_factory=dict)
    baseline: np.ndarray | None = None
    searched: bool = False

    @classmethod
    def of_array(cls, data: np.ndarray, sfreq: float, missing: Runs, **fields: Any) -> Track:
        """Return a track that reads from, and writes into, (channels, times) ``data``."""

        def read(start: int, stop: int, rows: np.ndarray | None = None) -> np.ndarray:
            return np.array(data[slice(None) if rows is None else rows, start:stop], float)

        def write(rows: np.ndarray, start: int, values: np.ndarray) -> None:
            data[rows, start : start + values.shape[1]] = values

        fields = {"positions": np.full((len(data), 3), np.nan)} | fields
        return cls(read, write, data.shape[1], sfreq, missing=missing, **fields)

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
        sensors, taken = self.sensors, rows

        def read(start: int, stop: int, rows: np.ndarray | None = None) -> np.ndarray:
            return self.read(start, stop, taken if rows is None else taken[rows])

        return replace(
            self,
            read=read,
            write=lambda some, start, values: self.write(rows[some], start, values),
            positions=self.positions[rows],
            missing=self.missing.take(rows),
            suspect=self.suspect.take(rows),
            sensors=sensors and (lambda: sensors().take(rows)),
            filler=self.filler.take(rows),
            rails=tuple(rail.take(rows) for rail in self.rails),
            faults={name: runs.take(rows) for name, runs in self.faults.items()},
        )

    def without_places(self, absent: np.ndarray) -> Track:
        """Return the track without the places of some channels, so that no sum has them."""

        def blank(rows: np.ndarray, value: float) -> np.ndarray:
            return np.where(absent[:, None], value, rows)

        def sensors() -> Sensors:
            own = self.describe()
            return replace(
                own,
                fields=tuple(blank(field, 0) for field in own.fields),
                points=None if own.points is None else blank(own.points, np.nan),
                leads=None if own.leads is None else blank(own.leads, 0),
            )

        return replace(self, positions=blank(self.positions, np.nan), sensors=sensors)

    def describe(self) -> Sensors:
        """Return `sensors`, or else what holds for any electrodes."""
        return self.sensors() if self.sensors else Sensors.of_electrodes(self.n_channels)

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
