"""Learning from some trials, and then repairing any trial by itself."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import mne
import numpy as np

from ...signals import pipeline
from ...signals.blocks import Block
from ...signals.detect.faults import by_kind
from ...signals.detect.inspection import spans_of
from ...signals.fill.bridge import bridge_track
from ...signals.fill.rebuild import Rebuild
from ...signals.model.fit import SignalModel
from ...signals.outcome import Settings
from ...signals.runs import Runs
from ...signals.threads import own_threads
from ...signals.track import Track
from .. import touchup
from ..finding import FOCAL, IN_SAMPLES, Search, Survey, require_signal, survey
from ..model import Model
from ..referencing import faulty_references, own_references
from ..repairing import with_study
from ..samples import Samples
from ..wording import listing
from .report import FillReport, beyond, blank_report


@dataclass(frozen=True, eq=False)
class _TypeFill:
    """One electrode type: its ``rows``, of which the model has the places ``known``."""

    rows: np.ndarray
    known: np.ndarray
    model: SignalModel
    rebuild: Rebuild


@dataclass(frozen=True, eq=False)
class TrialModel:
    """All that the repair of a trial may know of other trials.

    Attributes
    ----------
    notes : list of str
        What the caller should be warned of about the training data.
    zero : list of int
        The channels that were zero throughout.
    faulty : ndarray
        Those in which ``detect="all"`` found an electrode fault throughout.
    """

    info: mne.Info
    search: Search
    settings: Settings
    parts: dict[str, _TypeFill]
    notes: list[str]
    zero: list[int]
    faulty: np.ndarray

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
        priors, parts = other.match(samples, found) if other else {}, {}
        withheld = faulty_references(samples, found) + own_references(samples, found)
        for kind, rows in found.groups.items():
            study = other.usual(samples.layout.names(rows)) if other and kind == "eeg" else None
            track = with_study(found.track(samples, kind), study, np.isin(rows, withheld), settings)
            if track.missing.length.sum() == len(rows) * track.n_times:
                continue
            model, known = pipeline.learn([track], settings)
            # Any later trial may lose any channel, so each that the model lacks gets a fixed sum.
            others = np.setdiff1d(np.arange(len(rows)), known)
            missing = track.missing.take(known).put(known) | Runs.of(others, 0, track.n_times)
            with own_threads():
                rebuild = Rebuild.of(
                    replace(track, missing=missing), known, model, priors.get(kind)
                )
            for note, named in rebuild.notes:
                found.notes.append(note.replace("{}", listing(samples.layout.names(rows[named]))))
            # The track holds the training data, which are neither needed nor to be pickled.
            parts[kind] = _TypeFill(rows, known, model, replace(rebuild, track=None))  # type: ignore[arg-type]
        # A channel that was merely lost throughout is used again when it is measured.
        measured = Runs.union(*found.faults.by_kind.values()) if found.faults else Runs()
        measured -= found.caused_by("nan", "flat", "rail", "padding")
        faulty = np.flatnonzero(2 * measured.count(len(data[0])) > samples.layout.n_times)
        faulty = np.setdiff1d(
            faulty, [part.rows[row] for part in parts.values() for row in part.known]
        )
        return cls(info.copy(), search, settings, parts, found.notes, found.zero, faulty)

    def repair(self, data: np.ndarray) -> FillReport:
        """Repair (epochs, channels, times) in place."""
        report = blank_report(data.shape)
        if not len(data):
            return report
        # One epoch at a time goes through this recording, so no statistic can span two of them.
        samples = _samples(np.zeros((1, *data.shape[1:])), self.info)
        every = np.arange(data.shape[1])
        with own_threads():
            for index, trial in enumerate(data):
                samples.write(every, 0, trial)
                error = self._repair_one(samples)
                report.filled[index] = filled = ~np.isnan(error)
                report.error[index][filled] = error[filled]
                np.copyto(trial, samples.read(every, 0, data.shape[2]), where=filled)
        report.unreliable[:] = beyond(report.error, self.settings.max_error)
        return report

    def _repair_one(self, samples: Samples) -> np.ndarray:
        """Repair in place, and return each sample's relative error; NaN where it is kept."""
        layout, found = samples.layout, self._survey(samples)
        error = np.full(layout.shape[1:], np.nan)
        if not found.missing:
            return error
        touchup.blank(samples, found.missing)
        error[layout.mask(found.missing)[0]] = np.inf
        rows = np.arange(layout.n_channels)
        # A seed from the trial's own samples gives each trial other draws, wherever it stands.
        own = np.nan_to_num(samples.read(found.rows, 0, layout.n_times), nan=0).tobytes()
        settings = replace(self.settings, random_state=zlib.crc32(own) + self.settings.random_state)
        for part in self.parts.values():
            if (track := found.track_of(samples, part.rows)).missing:
                error[part.rows] = _fill(part, track, settings, error[part.rows])
        if left := Runs.from_mask(np.isinf(error)):
            bridge_track(found.track_of(samples, rows), left)
        for row in np.intersect1d(found.zero, self.zero).astype(int):
            error[row, np.isinf(error[row])] = 0  # the bridge of the reference is exact
        touchup.unclip(samples, found.rails, found.caused_by("rail"))
        return error

    def _survey(self, samples: Samples) -> Survey:
        """Find one trial's damage. Which channels carry a signal is known from the training."""
        layout, faults = samples.layout, self.search.detect == ("all",)
        search = replace(self.search, detect=IN_SAMPLES) if faults else self.search
        found = survey(samples, search)
        found.add("nan", found.holes)
        for part in self.parts.values():
            if "flat" in search.detect:
                idle = np.intersect1d(np.array(found.zero + found.stepped, int), part.rows)
                found.add("flat", layout.whole(idle))
        if faults:
            found.add("fault", found.suspect | layout.whole(self.faulty))
            for kind, part in self.parts.items():
                rows, model = part.rows[part.known], part.model
                track = found.track_of(samples, rows)
                runs = by_kind(spans_of(track, model.noise, model.level.mean, kind in FOCAL))
                # Nothing could stand in for a movement, which is in all channels.
                runs.pop("movement", None)
                found.add("fault", Runs.union(*runs.values()).put(rows))
        found.suspect -= found.missing
        return found


def _samples(data: np.ndarray, info: mne.Info) -> Samples:
    return Samples(mne.EpochsArray(data, info, proj=False, verbose="error"))


def _fill(part: _TypeFill, track: Track, settings: Settings, error: np.ndarray) -> np.ndarray:
    """Write every estimate that there is into one trial, and its relative error into ``error``."""
    live, block = track.take(part.known), Block.of(np.array([track.n_times]))
    gaps = live.long_gaps(settings.max_gap)
    fillable = track.missing - gaps.on(np.arange(track.n_channels))
    found = pipeline.fill_track(
        part.model, live, fillable.take(part.known), gaps, settings, lambda done, total: None
    )
    relative = np.sqrt(found.variance) / part.model.rms[found.runs.channel]
    found, data = found.on(part.known), block.read(track)
    found.put(data, block)
    error[block.mask(found.runs, len(data))] = relative.repeat(found.runs.length)
    # With nothing to bridge from, a channel rests at its level.
    empty = np.isnan(data[part.known]).all(1)
    data[part.known[empty]] = part.model.level.mean[empty]
    rebuild = replace(part.rebuild, track=track)
    rms, variance, _ = rebuild.figures
    if (summed := block.mask(fillable, len(data)) & np.isfinite(rms)[:, None]).any():
        rebuild.writer(found.runs, settings)(block, data, summed)
        np.copyto(error, (np.sqrt(variance) / rms)[:, None], where=summed)
    block.write(track, data, block.mask(track.missing, len(data)))
    return error
