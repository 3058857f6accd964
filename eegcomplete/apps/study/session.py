"""A session's runs, one at a time: one verdict on each channel, and one model to rebuild it from.

These are the steps of `repair_runs`. Only what is small passes between them, so that a worker
holds one recording in memory, and several workers can share a session.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any

import mne
import numpy as np

from ...recordings import joint
from ...recordings.finding import Survey
from ...recordings.layout import Layout
from ...recordings.options import same_rate
from ...recordings.referencing import Signature
from ...recordings.reviewing import search_of, settings_of
from ...recordings.samples import Samples
from . import steps
from .job import Job
from .results import RecordingResult
from .source import Source
from .steps import Examined, Shared
from .workers import Plan, Task

_UNUSED = "The session's other runs were not used"


def plan(runs: list[Job], todo: list[Job]) -> Plan:
    """Yield, stage by stage, the tasks that repair some of a session's runs."""
    if len(runs) == 1:
        yield [Task(todo[0], partial(steps.finish, todo[0], None, Shared()), last=True)]
        return
    verdicts: dict[str, Shared] = {}
    seen = yield from _examined(todo, runs, verdicts)
    needy = [job.name for job in todo if isinstance(s := seen[job.name], Examined) and s.dead]
    models: dict[str, Shared] = {}
    if needy and settings_of(todo[0].options).prior:
        rest = [job for job in runs if job.name not in seen]
        seen |= yield from _examined(rest, runs, verdicts)
        (learned,) = yield [Task(todo[0], partial(learn, runs, seen, needy))]
        if isinstance(learned, RecordingResult):
            learned = dict.fromkeys(needy, Shared(notes=[f"{_UNUSED}: {learned.message}"]))
        models = learned
    yield [
        Task(job, partial(_finish, job, seen[job.name], models.get(job.name, Shared())), last=True)
        for job in todo
    ]


def _finish(job: Job, seen: Examined | RecordingResult | None, shared: Shared) -> RecordingResult:
    return seen if isinstance(seen, RecordingResult) else steps.finish(job, seen, shared)


def _examined(
    some: list[Job], runs: list[Job], verdicts: dict[str, Shared]
) -> Generator[list[Task], list[Any], dict[str, Any]]:
    """Examine some runs. The ``verdicts`` are filled in when the first of them needs a search."""
    searches = search_of(runs[0].options).detect == ("all",)
    if searches and not verdicts and any(map(_needs_search, some)):
        evidence = yield [Task(job, partial(steps.weigh, job)) for job in runs]
        verdicts |= _verdicts(runs, evidence)
    tasks = [Task(j, partial(steps.examine, j, verdicts.get(j.name, Shared()))) for j in some]
    return dict(zip((job.name for job in some), (yield tasks), strict=True))


def _needs_search(job: Job) -> bool:
    with suppress(ValueError, KeyError):  # examining it will say what is wrong
        return job.standing_table() is None
    return False


def _verdicts(runs: list[Job], evidence: list[Any]) -> dict[str, Shared]:
    pairs = list(zip(runs, evidence, strict=True))
    weighed = [(job, own) for job, own in pairs if not isinstance(own, RecordingResult)]
    notes = [
        f"{job.path.name} had no part in the session's verdict: {own.message}"
        for job, own in pairs
        if isinstance(own, RecordingResult)
    ]
    verdicts = joint.one_verdict([own for _, own in weighed])
    return {
        job.name: Shared(verdict, None, [j.path.name for j, _ in weighed if j is not job], notes)
        for (job, _), verdict in zip(weighed, verdicts, strict=True)
    }


def learn(runs: list[Job], seen: dict[str, Any], needy: list[str]) -> dict[str, Shared]:
    """Fit one model for each of the ``needy`` runs and all that share its rate and reference.

    The runs stay on disk; only the windows that the model is learned from are read.
    """
    notes = [
        f"{job.path.name} was not learned from: {own.message}"
        for job in runs
        if isinstance(own := seen[job.name], RecordingResult)
    ]
    shared, groups, reason = {}, list[list[_Run]](), ""
    reader = _Reader()
    with warnings.catch_warnings(action="ignore"):  # each run reports its own
        for job in runs:
            if isinstance(own := seen[job.name], Examined):
                run = _Run(job, own.found, reader)
                conflicts = [next(filter(None, map(run.conflict, group)), "") for group in groups]
                reason = max([reason, *conflicts])
                if "" in conflicts:
                    groups[conflicts.index("")].append(run)
                else:
                    groups.append([run])
        for group in groups:
            wanting, model = [run.job for run in group if run.job.name in needy], None
            if wanting and len(group) > 1:
                pairs = [(run.samples, run.found) for run in group]
                model = joint.session_model(pairs, settings_of(runs[0].options).random_state, None)
            alone = [f"{_UNUSED}: {reason}."] if reason and not model else []
            for job in wanting:
                others = [run.job.path.name for run in group if run.job is not job]
                shared[job.name] = Shared(None, model, others, notes + alone)
    return shared


class _Reader:
    """Reads from a copy of one run at a time: MNE keeps all of an EEGLAB file that it has read."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.source: Any = None
        self.copy: Any = None

    def read(self, raw: mne.io.BaseRaw, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        with self.lock:
            if raw is not self.source:
                self.source, self.copy = raw, raw.copy()
            return self.copy.get_data(rows, int(start), int(stop))


class _OnDisk(Samples):
    def __init__(self, raw: mne.io.BaseRaw, reader: _Reader) -> None:
        self.inst, self.layout, self.reader = raw, Layout.of(raw), reader

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        return self.reader.read(self.inst, rows, start, stop)


class _Run:
    """A run on disk, with its damage and what it shows of its reference."""

    def __init__(self, job: Job, found: Survey, reader: _Reader) -> None:
        self.job, self.found = job, found
        raw = steps.with_positions(job, Source.open(job.path, job.reading)[1])
        self.samples: Samples = _OnDisk(raw, reader)
        self.signatures = {kind: Signature.of(self.samples, found, kind) for kind in found.groups}

    def conflict(self, other: _Run) -> str:
        """Say why two runs cannot share a model, or return ""."""
        if not same_rate(self.samples.layout.sfreq, other.samples.layout.sfreq):
            return "their sampling rates differ"
        kinds = [kind for kind in self.signatures if kind in other.signatures]
        return max((self.signatures[k].conflict(other.signatures[k]) for k in kinds), default="")
