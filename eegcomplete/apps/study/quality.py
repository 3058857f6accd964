"""Quality control of a repaired recording: its channels, its conditions, and the limits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from ...recordings.joint import replaced_channels
from ...recordings.log import RepairLog, read_log
from ...recordings.methods import Account
from ...recordings.tables import Row
from ...signals.runs import Runs
from .events import bad_marks, read_events, trials_of
from .job import Job
from .reasons import Reason, Reasons, unequal
from .results import RecordingResult

Limits = dict[str, float | None]
# By column of the summary. They say where to look, and exclude nothing.
LIMITS: Limits = {
    "repaired_percent": 10.0,  # as a tenth of the channels is a usual limit for interpolation
    "unrepaired_percent": 5.0,  # one channel of a 10-20 cap, or one trial in twenty
    "largest_error": 0.7,  # over this, a fill misses more than half of its channel's variance
    "imbalance_percent": 5.0,  # half of the share that is allowed in all
    "trials_lost_percent": 25.0,  # a usual limit for leaving an adult out of an ERP study
    "unequal_channels": 0.0,  # a replaced channel's lower power can pass for an effect of the run
}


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


class TrialTable(NamedTuple):
    """A recording's columns of ``trials.tsv``."""

    onset: np.ndarray
    duration: np.ndarray
    trial_type: np.ndarray
    repaired_percent: np.ndarray
    unrepaired_percent: np.ndarray
    repaired_channels: np.ndarray
    lost: np.ndarray


@dataclass(frozen=True)
class Review:
    """What the study page shows of a recording. ``channels`` has None for an undamaged one.

    ``replaced`` names those that are replaced or bad for most of it, ``outcomes`` is as in
    `Outcomes.pooled`, and a preview's recording has not been written.
    """

    result: RecordingResult
    channels: dict[str, Channel | None] = field(default_factory=dict)
    tally: Tally = field(default_factory=lambda: Tally(0, 0, 0))
    conditions: dict[str, tuple[int, Tally]] = field(default_factory=dict)  # with their trials
    account: Account | None = None
    reasons: tuple[Reason, ...] = ()
    replaced: frozenset[str] = frozenset()
    trials: TrialTable | None = None
    outcomes: dict[str, list[float | None]] = field(default_factory=dict)
    is_preview: bool = False


def checked_limits(limits: Mapping[str, float | None]) -> Limits:
    """Return all the limits, with the defaults for those that were not given."""
    for name, value in limits.items():
        if name not in LIMITS:
            raise ValueError(f"There is no limit {name!r}. These are: {', '.join(LIMITS)}.")
        if value is not None and not (isinstance(value, Real) and value >= 0):
            raise ValueError(f"The limit {name} must be 0 or more, or None; got {value!r}.")
    return LIMITS | dict(limits)


def review(job: Job, result: RecordingResult, limits: Limits) -> Review:
    """Judge a recording by its files in the derivative, so that new limits need no new repair.

    One that has failed keeps the figures of its earlier result, whose files are still there.
    """
    if result.status == "failed" and (earlier := job.earlier()):
        kept = review(job, earlier[0], limits)
        return replace(kept, result=replace(kept.result, status="failed", message=result.message))
    if result.status not in ("done", "found") or not job.target.beside("log.h5").exists():
        return Review(result)
    record, table = job.record() or {}, job.target.beside("events.tsv")
    try:
        log = read_log(job.target.beside("log.h5"))
        events = read_events(table) if table.exists() else [*map(Row, record.get("events", ()))]
        (trials, onsets), marks = trials_of(events, log._layout), bad_marks(events, log._layout)
    except (OSError, ValueError) as error:
        return Review(job.failure(f"Delete its *_repair.json to repair it anew. {error}"))
    counts = [
        runs.count_in(log._layout.n_channels, trials.start, trials.stop)
        for runs in (log._filled, log._unfilled)
    ]
    sizes = len(log.rows) * (trials.stop - trials.start)
    seconds = np.array([sizes, *(count.sum(0) for count in counts)]) / log._layout.sfreq
    conditions = {
        name: (int(np.sum(trials.names == name)), Tally(*seconds[:, trials.names == name].sum(1)))
        for name in dict.fromkeys(trials.names.tolist())
    }
    shares = {name: (t := conditions[name][1]).percent(t.repaired) for name in trials.conditions()}
    lost = ~trials.clear_of(Runs.union(*marks.values()))
    if len(shares) > 1:
        result = replace(result, imbalance_percent=round(float(np.ptp([*shares.values()])), 2))
    if len(trials):
        result = replace(
            result,
            trials=len(trials),
            trials_lost=int(lost.sum()),
            trials_lost_percent=round(float(100 * lost.mean()), 2),
        )
    reasons = Reasons(log, trials, shares, marks)
    whole = np.array([log._filled.length.sum(), log._unfilled.length.sum()]) / log._layout.sfreq
    repaired, left = np.round(100 * seconds[1:] / seconds[0], 3)
    duration, touched = (trials.stop - trials.start) / log._layout.sfreq, (counts[0] > 0).sum(0)
    reviewed = Review(
        result,
        _channels(log),
        Tally((account := Account.of(log)).seconds, *whole.tolist()),
        conditions,
        account,
        replaced=frozenset(replaced_channels(log)),
        trials=TrialTable(
            onsets, duration.round(6), trials.names, repaired, left, touched, 1 * lost
        ),
        outcomes=record.get("outcomes", {}),
        is_preview=result.status == "found",
    )
    for name, limit in limits.items():
        if limit is not None and (value := getattr(result, name)) is not None and value > limit:
            reviewed = _flagged(reviewed, name, limit, [getattr(reasons, name)(value)])
    return reviewed


def compared(runs: list[Review], limits: Limits) -> dict[str, Review]:
    """Flag those of a session's runs that replace a channel which another run has as measured."""
    found, limit = {}, limits["unequal_channels"]
    for run in runs if sum(bool(run.channels) for run in runs) > 1 else ():
        reasons = []
        for name in filter(run.replaced.__contains__, run.channels):
            others = [r.result.recording for r in runs if name in r.channels.keys() - r.replaced]
            if others and (channel := run.channels[name]):
                reasons.append(unequal(name, channel.bad, run.result.recording, others))
        if run.channels:
            run = replace(run, result=replace(run.result, unequal_channels=len(reasons)))
        if limit is not None and len(reasons) > limit:
            run = _flagged(run, "unequal_channels", limit, reasons)
        found[run.result.recording] = run
    return found


def _flagged(review: Review, name: str, limit: float, reasons: list[Reason]) -> Review:
    result, every = review.result, (*review.reasons, *reasons)
    flags = filter(None, [result.flagged, f"{name} {getattr(result, name):g} > {limit:g}"])
    words = " ".join(reason.text for reason in every)
    return replace(
        review, result=replace(result, flagged="; ".join(flags), reasons=words), reasons=every
    )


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
