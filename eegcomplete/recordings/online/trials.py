"""Learning from some trials, and then repairing any trial by itself."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import mne
import numpy as np

from ...signals import causes, pipeline
from ...signals.faults.judge import Judge
from ...signals.faults.search import plain
from ...signals.faults.spans import IN_ALL, by_kind, find_spans
from ...signals.pipeline import FittedCap
from ...signals.settings import Settings
from ...signals.threads import own_threads
from ..finding import Search, Survey, require_signal, survey
from ..model import Model, priors_of
from ..referencing import other_unit, withheld_references
from ..samples import Samples
from ..wording import filled_in
from .report import FillReport, blank_report


@dataclass(frozen=True, eq=False)
class TrialModel:
    """All that the repair of a trial may know of other trials.

    Attributes
    ----------
    caps : dict of str to (ndarray, FittedCap)
        The rows of each electrode type, and what was learned of them.
    notes : list of str
        What the caller should be warned of about the training data.
    zero : list of int
        The channels that were zero throughout.
    faulty : dict of str to ndarray
        By kind, those in which ``detect="all"`` found an electrode fault throughout.
    judges : list of (ndarray, Judge)
        As in `Survey`.
    """

    info: mne.Info
    search: Search
    settings: Settings
    caps: dict[str, tuple[np.ndarray, FittedCap]]
    notes: list[str]
    zero: list[int]
    faulty: dict[str, np.ndarray]
    judges: list[tuple[np.ndarray, Judge]]

    @classmethod
    def of(
        cls,
        data: np.ndarray,
        info: mne.Info,
        search: Search,
        settings: Settings,
        other: Model | None,
    ) -> TrialModel:
        """Learn from (epochs, channels, times). The trials' mean response is not learned."""
        samples = _samples(data, info)
        found = survey(samples, search)
        require_signal(found, samples)
        priors, caps = priors_of(other, samples, found, withheld_references(samples, found)), {}
        for kind, rows in found.groups.items():
            track = found.track(samples, kind)
            if track.missing.length.sum() == len(rows) * track.n_times:
                continue
            model, known = pipeline.fit_model([track], settings)
            # Any later trial may lose any channel, so each that the model lacks gets a fixed sum.
            dead = np.setdiff1d(np.arange(len(rows)), known)
            caps[kind] = rows, FittedCap.of(model, known, track, dead, priors[kind], settings)
            found.notes += filled_in(caps[kind][1].notes, samples.layout.names(rows))
        # A channel that was merely lost throughout is used again when it is measured.
        learned = [row for rows, cap in caps.values() for row in rows[cap.known]]
        faulty = {
            name: np.setdiff1d(
                np.flatnonzero(2 * runs.count(len(data[0])) > samples.layout.n_times), learned
            )
            for name, runs in found.causes.items()
            if causes.cause(name).is_fault
        }
        judges = [(rows, replace(judge, response=None)) for rows, judge in found.judges]
        settings = replace(settings, rank=None)
        return cls(info.copy(), search, settings, caps, found.notes, found.zero, faulty, judges)

    def repair(self, data: np.ndarray) -> FillReport:
        """Repair (epochs, channels, times) in place."""
        report = blank_report(data.shape)
        if not len(data):
            return report
        # One epoch at a time goes through this recording, so no statistic can span two of them.
        samples = _samples(np.zeros((1, *data.shape[1:])), self.info)
        every = np.arange(data.shape[1])
        with own_threads():
            for trial, *parts in zip(data, *vars(report).values(), strict=True):
                samples.write(every, 0, trial)
                self._repair_one(samples, own := FillReport(*parts))
                np.copyto(trial, samples.read(every, 0, data.shape[2]), where=own.filled)
        return report

    def _repair_one(self, samples: Samples, report: FillReport) -> None:
        """Repair in place, and write every estimate. ``report`` is (channels, times)."""
        layout, found = samples.layout, self._survey(samples)
        if not found.missing:
            return
        report.filled[:] = report.unreliable[:] = layout.mask(found.missing)[0]
        report.error[report.filled] = np.inf
        # A seed from the trial's measured samples gives each trial other draws, wherever it stands.
        data = samples.read(np.arange(layout.n_channels), 0, layout.n_times)
        data[report.filled] = np.nan
        seed = zlib.crc32(np.nan_to_num(data[found.rows]).tobytes()) + self.settings.random_state
        settings, others = replace(self.settings, random_state=seed), np.arange(layout.n_channels)
        for rows, cap in self.caps.values():
            track = replace(found.track_of(samples, rows), filler=found.missing.take(rows))
            others = np.setdiff1d(others, rows)
            fill = cap.estimate(track, settings)
            pipeline.write(track, fill, cap.level)
            if not other_unit(data[rows[cap.known]], cap.model):
                where, length = layout.mask(fill.runs.put(rows))[0], fill.runs.length
                report.error[where] = cap.errors(fill).repeat(length)
                report.unreliable[where] = ~cap.accepts(fill, settings.max_error).repeat(length)
        if unknown := found.missing.take(others):
            pipeline.write(
                replace(found.track_of(samples, others), filler=unknown), pipeline.Fill()
            )
        reference = np.intersect1d(found.zero, self.zero).astype(int)  # its bridge is exact
        report.error[reference], report.unreliable[reference] = 0, False

    def _survey(self, samples: Samples) -> Survey:
        """Find one trial's damage. Which channels carry a signal is known from the training."""
        layout, faults = samples.layout, self.search.detect == ("all",)
        search = replace(self.search, detect=causes.IN_SAMPLES) if faults else self.search
        found = survey(samples, search)
        found.add(causes.NAN, found.holes)
        for rows, _ in self.caps.values():
            if causes.FLAT in search.detect:
                idle = np.intersect1d(np.array(found.zero + found.stepped, int), rows)
                found.add(causes.FLAT, layout.whole(idle))
        if faults:
            found.add(causes.GLITCH, found.suspect)
            faulty = [row for rows in self.faulty.values() for row in rows]
            for rows, judge in self.judges:
                skip = np.isin(rows[judge.rows], faulty)
                track = found.track_of(samples, rows)
                spans = by_kind(plain(find_spans(judge, track, skip), track.n_times))
                # Nothing could stand in for what is in all channels.
                for name in spans.keys() - {*IN_ALL}:
                    found.add(name, spans[name].put(rows))
            for name, rows in self.faulty.items():
                found.add(name, layout.whole(rows))
        found.suspect -= found.missing
        return found


def _samples(data: np.ndarray, info: mne.Info) -> Samples:
    return Samples(mne.EpochsArray(data, info, proj=False, verbose="error"))
