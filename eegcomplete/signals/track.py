"""What the signal layer is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from .runs import Runs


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

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return len(self.positions)

    @cached_property
    def unknown(self) -> Runs:
        """The samples whose values may not be used."""
        return self.missing | self.suspect

    @property
    def unlearnable(self) -> Runs:
        """The samples that are unknown, or lie in a time that is avoided."""
        return self.unknown | self.avoid.on(np.arange(self.n_channels))

    def take(self, rows: np.ndarray) -> Track:
        """Return the track of these channels alone; ``rows`` ascend."""
        if len(rows) == self.n_channels:
            return self
        return replace(
            self,
            read=lambda start, stop: self.read(start, stop)[rows],
            write=lambda some, start, values: self.write(rows[some], start, values),
            positions=self.positions[rows],
            missing=self.missing.take(rows),
            suspect=self.suspect.take(rows),
        )

    def samples(self, seconds: float) -> int:
        """Return a duration in samples, at least one."""
        return max(1, round(seconds * self.sfreq))


@dataclass(frozen=True)
class Settings:
    """How to fill: the options of the same names in :func:`eegcomplete.repair`."""

    method: str = "tucker"
    rank: str | tuple[int, ...] = "auto"
    prior: bool = True
    max_gap: float = 0.1
    max_error: float | None = 0.9
    fill: str = "mean"
    uncertainty: bool = False
    random_state: int = 0


class Reason(StrEnum):
    """Why samples could not be repaired."""

    LONG_GAP = "long gap"  # over three quarters of the channels lost for longer than max_gap
    UNKNOWN_CHANNEL = "unknown channel"  # too little good data, no position and no model
    HIGH_ERROR = "high error"  # the expected error is over max_error
    UNOBSERVED_SLICE = "unobserved slice"  # prior=False: low rank has nothing to go by


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of a track's missing samples. All are finite now; the unrepaired are bridged.

    Attributes
    ----------
    repaired : Runs
        The samples that were filled.
    error : ndarray, shape (len(repaired),)
        Each repaired run's expected error, relative to its channel's RMS, from 1 to 40 Hz.
    unrepaired : dict of Reason to Runs
        The other missing samples. No value is empty.
    std : ndarray or None
        On request, the standard deviation of each repaired sample, run after run.
    rank : tuple of int
        The n-rank of the channel x time x segment tensor, or its TT-ranks.
    data_rank : int
        The number of independent channels, not counting rebuilt or wholly unrepaired ones.
    rebuilt : ndarray
        The channels that were computed from others throughout.
    component_power : ndarray
        Each spatial component's share of the variance, largest first.
    history : ndarray
        The solver's relative residual at each iteration, in the block that took the longest.
    converged : bool
        Whether every block reached its tolerance.
    """

    repaired: Runs
    error: np.ndarray
    unrepaired: dict[Reason, Runs]
    std: np.ndarray | None
    rank: tuple[int, ...]
    data_rank: int
    rebuilt: np.ndarray
    component_power: np.ndarray
    history: np.ndarray
    converged: bool
