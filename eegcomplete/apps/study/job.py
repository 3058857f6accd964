"""Repair one recording of a study, in whichever process is given it."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import mne
import numpy as np

from ... import repair
from ...recordings.channels import picked
from ...recordings.finding import Search
from ...recordings.log import RepairLog
from ...recordings.model import Model
from ..channels import set_montage
from ..drafts import draft_of, files_beside, sweep
from ..formats import brainvision
from ..report import affords_intervals, write_report
from . import derivative, session
from .derivative import Target
from .results import RecordingResult
from .sidecars import SPATIAL, read_json, write_json
from .source import Reading, Source, inputs

_RECORD = "repair.json"
_OPTIONAL = ("report.html", "log.h5", "events.tsv", "events.json", "channels.json")
_EDITABLE = (".tsv", ".json", *brainvision.TEXT_FILES)  # people may shorten these on purpose
# Warning filters, MNE's log level and Matplotlib belong to the process, which Dask may thread.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Job:
    """One recording, the other runs of its session, the study's people, and how to repair it."""

    path: Path
    others: tuple[Path, ...]
    people: tuple[tuple[Path, ...], ...]
    root: Path
    out: Path
    montage: str | None
    report: bool
    keep_names: bool
    model: Model | None
    study: bool
    reader: dict[str, Any]
    options: dict[str, Any]

    @property
    def name(self) -> str:
        """The source file, from the study's root."""
        return self.path.relative_to(self.root).as_posix()

    @property
    def target(self) -> Target:
        """The repaired files."""
        return Target.of(self.path, self.root, self.out, self.keep_names)

    @property
    def reading(self) -> Reading:
        """How the recordings are opened."""
        named = self.options.get("annotations") or ()
        return Reading(self.root, self.reader, [named] if isinstance(named, str) else named)

    @property
    def settings(self) -> dict[str, str]:
        """What was asked for, as the record keeps it."""
        defaults = {name: p.default for name, p in inspect.signature(repair).parameters.items()}
        asked = {
            k: v for k, v in self.options.items() if k != "verbose" and repr(v) != repr(defaults[k])
        }
        asked["montage"] = self.montage
        if model := self.model:
            learned = [part.signal.sources.covariance for part in model.parts.values()]
            asked["model"] = joblib.hash([*learned, model.study and model.study.covariance])
        if not self.study:
            asked["study"] = False
        if self.reader:
            asked["reader"] = sorted(self.reader.items())
        return {k: repr(list(v) if isinstance(v, tuple) else v) for k, v in asked.items()}

    def failure(self, error: BaseException | str) -> RecordingResult:
        """Return the result of a job that went wrong."""
        return RecordingResult(
            self.name, "failed", message=" ".join(str(error).split()) or repr(error)
        )

    def remove_drafts(self) -> None:
        """Remove what a killed process left of this recording."""
        with suppress(ValueError, KeyError):  # a file that BIDS cannot name has none
            sweep(self.target.beside(_RECORD))

    def record(self) -> dict[str, Any] | None:
        """Return what an earlier run noted of this recording, if it got to the end."""
        try:
            return read_json(self.target.beside(_RECORD))
        except (OSError, ValueError, KeyError):
            return None

    def earlier(self) -> tuple[RecordingResult, str] | None:
        """Return the result of an earlier run, and why it is out of date, if it is.

        A result that has lost a file, or the end of one, is none.
        """
        if not (record := self.record()) or not all(map(Path.exists, self.files(record))):
            return None
        folder, sizes = self.target.name.directory, record.get("sizes", {})
        shorter = [folder / name for name in sizes if (folder / name).stat().st_size < sizes[name]]
        if any(file.suffix not in _EDITABLE for file in shorter):
            return None
        result, then = RecordingResult(**record["result"]), record["sources"]
        runs = [self.path, *(p for p in self.others if p.name in result.learned_from.split(", "))]
        try:
            now = _stamps(runs, self.root)
        except ValueError:  # reading it will say what is wrong
            return result, "a sidecar"
        changes = [name for name in then | now if then.get(name) != now.get(name)]
        # An edited sidecar still ends its last line. One that does not may still hold edits.
        changes += [file.name for file in shorter if not file.read_bytes().endswith(b"\n")]
        if record["settings"] != self.settings:
            changes.append("the settings")
        has_log = self.target.beside("log.h5").exists()
        if self.report and has_log and not self.target.beside("report.html").exists():
            changes.append("the wish for a report")
        return result, ", ".join(changes)

    def files(self, record: dict[str, Any]) -> list[Path]:
        """Return the files that a record lists."""
        folder = self.target.name.directory
        return [Path(os.path.normpath(folder / name)) for name in record["written"]]


def run(job: Job) -> RecordingResult:
    """Do a job. An error becomes its result, so that the other recordings go on."""
    with _one_at_a_time, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            with mne.use_log_level("WARNING"):
                return _run(job, caught)
        except Exception as error:
            return job.failure(error)


def _run(job: Job, caught: list[warnings.WarningMessage]) -> RecordingResult:
    target, read = job.target, _stamps([job.path], job.root)
    source, before = Source.open(job.path, job.reading)
    target.name.mkdir()
    with draft_of(target.beside(_RECORD), overwrite=True) as draft:
        with source.loaded(draft) as (raw, header):
            marks = raw.annotations.copy()
            log, runs, n_people = _repair(raw, before, job)
            derivative.write_recording(raw, log, marks, source, header, target, draft.parent)
            if log:
                log.save(draft.with_name(target.beside("log.h5").name))
            if log and job.report:
                page = draft.with_name(target.beside("report.html").name)
                write_report(page, before, raw, log, job.path.name)
            sizes = {file.name: file.stat().st_size for file in sorted(files_beside(draft))}
            shared = derivative.write_shared(raw, source, job.out, draft.parent)
        written = sorted([*(target.name.directory / name for name in sizes), *shared])
        messages = dict.fromkeys(str(w.message) for w in caught if w.category is RuntimeWarning)
        result = RecordingResult.of(job.name, log, runs, before.info)
        result = replace(result, study_size=n_people, message=" ".join(" ".join(messages).split()))
        record = {
            "result": asdict(result),
            "settings": job.settings,
            "sources": read | _stamps(runs, job.root),
            "written": [
                Path(os.path.relpath(f, target.name.directory)).as_posix() for f in written
            ],
            "sizes": sizes,
        }
        write_json(draft, record)
        _remove_earlier(job, set(written))
    return result


def _repair(
    raw: mne.io.BaseRaw, on_disk: mne.io.BaseRaw, job: Job
) -> tuple[RepairLog | None, list[Path], int]:
    """Repair in place; also return the runs, and the number of people, that were learned from."""
    picks = job.options.get("picks")
    if job.path.parent.name == "meg" and _has_none_of(raw, picks):  # such as the empty room's
        warnings.warn(derivative.PASSED_THROUGH, RuntimeWarning, stacklevel=2)
        return None, [], 0
    rows = picked(raw.info, picks)
    if job.montage and not np.nan_to_num([raw.info["chs"][row]["loc"][:3] for row in rows]).any():
        set_montage(raw, job.montage)
    prior = job.options.get("prior", True)
    options: dict[str, Any] = {"uncertainty": prior and job.report and affords_intervals(raw)}
    options |= job.options | {"picks": picks, "copy": False}
    has_prior = job.others or job.model or (job.study and len(job.people) > 1)
    dead = session.dead_channels(on_disk, picks) if prior and has_prior else set()
    model, runs, n_people = None, list[Path](), 0
    # The search for faults may find a channel dead that no mark or flat line shows.
    if dead or (prior and Search(detect=options.get("detect", ())).detect == ("all",)):
        model, runs, n_people = _choose_model(raw, on_disk, dead, job, options)
    return repair(raw, model=model, **options)[1], runs, n_people


def _has_none_of(raw: mne.io.BaseRaw, picks: Any) -> bool:
    """Tell whether all that is picked are types or names that the recording lacks."""
    present = {*raw.ch_names, *raw.get_channel_types(), "meg", "data", "all"}
    asked = picks if isinstance(picks, list | tuple) else [picks]
    return all(isinstance(pick, str) and pick not in present for pick in asked)


def _choose_model(
    raw: mne.io.BaseRaw, on_disk: mne.io.BaseRaw, dead: set[str], job: Job, options: dict[str, Any]
) -> tuple[Model | None, list[Path], int]:
    """Return the best model that fits the recording, with the runs and people that it is from."""
    lab, n_people = job.model, 0
    if job.study and not lab:
        lab, n_people = session.study_model(on_disk, job.people, job.reading)
    runs = session.training_runs(on_disk, dead, job.others, job.reading, options["picks"])
    if runs and (model := session.model_of(runs.values(), options)):
        model = replace(model, study=lab.study if lab else None)
        if session.fits(model, raw, options, "The session's other runs were not used"):
            return model, list(runs), n_people
    if lab and session.fits(lab, raw, options, "The model was not used"):
        return lab, [], n_people
    return None, [], 0


def _remove_earlier(job: Job, written: set[Path]) -> None:
    """Remove what an earlier result has and the new one lacks, such as a report."""
    target, record = job.target, job.record()
    # The record goes first and comes back last, so that it never describes a mixture.
    target.beside(_RECORD).unlink(missing_ok=True)
    own = [*target.data_files(), *map(target.beside, _OPTIONAL)]
    # So do positions that the source no longer has, or that others have taken the place of.
    shared = [
        file
        for file in (job.files(record) if record else ())
        if file.is_relative_to(job.out) and file.stem.endswith(SPATIAL)
    ]
    for file in {*own, *shared} - written:
        file.unlink(missing_ok=True)


def _stamps(runs: list[Path], root: Path) -> dict[str, list[int]]:
    """Return the size and time of change of each file that some recordings are read from."""
    stats = {file: file.stat() for run in runs for file in inputs(run, root) if file.exists()}
    return {
        file.relative_to(root).as_posix(): [stat.st_size, stat.st_mtime_ns]
        for file, stat in stats.items()
    }
