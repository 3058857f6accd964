"""Quality control of a repaired recording: its channels, its conditions, and the limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from ...recordings.log import RepairLog, read_log
from ...recordings.methods import Account
from ...recordings.tables import EMPTY, Row
from ...signals.runs import Runs
from .events import is_mark, labels, read_events, span
from .job import Job
from .results import RecordingResult

Limits = dict[str, float | None]
# By column of the summary. They say where to look, and exclude nothing.
LIMITS: Limits = {
    "repaired_percent": 10.0,  # as a tenth of the channels is a usual limit for interpolation
    "unrepaired_percent": 5.0,  # one channel of a 10-20 cap, or one trial in twenty
    "largest_error": 0.7,  # over this, a fill misses more than half of its channel's variance
    "imbalance_percent": 5.0,  # half of the share that is allowed in all
}
TRIAL_SECONDS = 1.0  # the trial of an event without a duration: most evoked responses end by then
FEWEST_TRIALS = 5  # of a condition; a rarer event is a note such as "start"


class Tally(NamedTuple):
    """Seconds of single channels: in all, repaired, and left bad. Tallies add up by `total`."""

    seconds: float
    repaired: float
    left: float

    @classmethod
    def total(cls, tallies: list[Tally]) -> Tally:
        """Add up."""
        return cls(*np.reshape(tallies, (-1, 3)).sum(axis=0).tolist())

    def percent(self, seconds: float) -> float:
        """Return some of the seconds as a share of all."""
        return 100 * seconds / self.seconds if self.seconds else 0.0


class Channel(NamedTuple):
    """A damaged or suspect channel. ``found`` has seconds by cause, the most first."""

    tally: Tally
    found: dict[str, float]
    error: float | None
    rebuilt: bool
    bad: bool
    suspect: bool


@dataclass(frozen=True)
class Review:
    """What the study page shows of a recording. ``channels`` has None for an undamaged one."""

    result: RecordingResult
    channels: dict[str, Channel | None] = field(default_factory=dict)
    tally: Tally = field(default_factory=lambda: Tally(0, 0, 0))
    conditions: dict[str, tuple[int, Tally]] = field(default_factory=dict)  # with their trials
    account: Account | None = None


def checked_limits(limits: Mapping[str, float | None]) -> Limits:
    """Return all the limits, with the defaults for those that were not given."""
    for name, value in limits.items():
        if name not in LIMITS:
            raise ValueError(f"There is no limit {name!r}. These are: {', '.join(LIMITS)}.")
        if value is not None and not (isinstance(value, Real) and value >= 0):
            raise ValueError(f"The limit {name} must be 0 or more, or None; got {value!r}.")
    return LIMITS | dict(limits)


def review(job: Job, result: RecordingResult, limits: Limits) -> Review:
    """Judge a recording by its files in the derivative, so that new limits need no new repair."""
    if result.status != "done" or not job.target.beside("log.h5").exists():
        return Review(result)
    try:
        log, table = read_log(job.target.beside("log.h5")), job.target.beside("events.tsv")
        conditions = _conditions(log, read_events(table if table.exists() else None))
    except (OSError, ValueError) as error:
        return Review(job.failure(f"Delete its *_repair.json to repair it anew. {error}"))
    shares = [t.percent(t.repaired) for n, t in conditions.values() if n >= FEWEST_TRIALS]
    result = replace(
        result, imbalance_percent=round(float(np.ptp(shares)), 2) if shares[1:] else None
    )
    flags = [
        f"{name} {value:g} > {limit:g}"
        for name, limit in limits.items()
        if limit is not None and (value := getattr(result, name)) is not None and value > limit
    ]
    whole = _tally(log, log._unfilled, np.array([0]), np.array([log._layout.n_times]))
    result = replace(result, flagged="; ".join(flags))
    return Review(result, _channels(log), whole, conditions, Account.of(log))


def _channels(log: RepairLog) -> dict[str, Channel | None]:
    layout, errors = log._layout, log.expected_error
    repaired, left, *causes = (
        runs.count(layout.n_channels) / layout.sfreq
        for runs in (log._filled, log._unfilled, *log.causes.values())
    )
    channels: dict[str, Channel | None] = {}
    for row, name in zip(log.rows, layout.names(log.rows), strict=True):
        found = sorted(zip((float(c[row]) for c in causes), log.causes, strict=True), reverse=True)
        channel = Channel(
            Tally(layout.n_times / layout.sfreq, float(repaired[row]), float(left[row])),
            {cause: seconds for seconds, cause in found if seconds},
            errors.get(name),
            name in log.rebuilt,
            name in log.bads,
            name in log.suspects,
        )
        channels[name] = channel if channel.found or channel.bad or channel.suspect else None
    return channels


def _conditions(log: RepairLog, events: list[Row]) -> dict[str, tuple[int, Tally]]:
    """Return the number of each event's trials, and the tally of their samples."""
    trials, layout, unfilled = defaultdict(list), log._layout, log._unfilled
    for row, label in zip(events, labels(events), strict=True):
        onset, duration = span(row)
        # A marker of a sample or so has no duration that a trial could have.
        length = duration if duration * layout.sfreq > 1.5 else TRIAL_SECONDS
        start, stop = np.rint(np.array([onset, onset + length]) * layout.sfreq).clip(
            0, layout.n_times
        )
        if stop > start and label != EMPTY and not is_mark(label):
            trials[label].append((start, stop))
    return {
        label: (len(spans), _tally(log, unfilled, *np.array(spans, np.int64).T))
        for label, spans in trials.items()
    }


def _tally(log: RepairLog, unfilled: Runs, start: np.ndarray, stop: np.ndarray) -> Tally:
    lost = (runs.count_in(log._layout.n_channels, start, stop) for runs in (log._filled, unfilled))
    samples = [len(log.rows) * (stop - start).sum(), *map(np.sum, lost)]
    return Tally(*(float(count / log._layout.sfreq) for count in samples))
