"""Repair one recording of a study, in whichever process is given it."""

from __future__ import annotations

import inspect
import shutil
import threading
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne_bids import BIDSPath

from ... import find_missing, fit, repair
from ...recordings.files import atomic
from ...recordings.log import RepairLog
from ..channels import set_montage
from ..report import affords_intervals, write_report
from . import derivative
from .results import RecordingResult
from .sidecars import read_json, write_json
from .source import bids_path, data_files, entity, opened

_FIT_OPTIONS = ("method", "picks", "detect", "annotations", "random_state")
_MOST_RUNS = 2  # learned from, unless more are needed to see every dead channel
_MOST_SECONDS = 600.0  # of each
# Warning filters, MNE's log level and Matplotlib belong to the process, which Dask may thread.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Job:
    """One recording, the other runs of its session, and how to repair it."""

    path: Path
    others: tuple[Path, ...]
    root: Path
    out: Path
    montage: str | None
    report: bool
    options: dict[str, Any]

    @property
    def name(self) -> str:
        """The source file, from the study's root."""
        return self.path.relative_to(self.root).as_posix()

    @property
    def target(self) -> BIDSPath:
        """The repaired file."""
        return derivative.target_of(bids_path(self.path, self.root), self.out)

    @property
    def settings(self) -> dict[str, str]:
        """What was asked for, as the record keeps it."""
        usual = {name: p.default for name, p in inspect.signature(repair).parameters.items()}
        asked = {
            k: v for k, v in self.options.items() if k != "verbose" and repr(v) != repr(usual[k])
        }
        asked["montage"] = self.montage
        return {k: repr(list(v) if isinstance(v, tuple) else v) for k, v in asked.items()}

    def failure(self, error: BaseException | str) -> RecordingResult:
        """Return the result of a job that went wrong."""
        return RecordingResult(
            self.name, "failed", message=" ".join(str(error).split()) or repr(error)
        )

    def remove_drafts(self) -> None:
        """Remove what a killed process left of this recording."""
        with suppress(ValueError, KeyError):  # a file that BIDS cannot name has none
            record = derivative.beside(self.target, "repair.json")
            for marker in list(record.parent.glob(f".*/{record.name}")):
                shutil.rmtree(marker.parent, ignore_errors=True)

    def earlier(self) -> tuple[RecordingResult, str] | None:
        """Return the result of an earlier, complete run, and why it is out of date, if it is."""
        try:
            record = read_json(derivative.beside(self.target, "repair.json"))
        except (OSError, ValueError, KeyError):
            return None
        wanted = [self.target.directory / name for name in record["written"]]
        if not all(path.exists() for path in wanted):
            return None
        now = _stamps([self.root / name for name in record["sources"]], self.root)
        changes = [name for name, stamp in record["sources"].items() if now.get(name) != stamp]
        if record["settings"] != self.settings:
            changes.append("the settings")
        if self.report and not derivative.beside(self.target, "report.html").exists():
            changes.append("the wish for a report")
        return RecordingResult(**record["result"]), ", ".join(changes)


def run(job: Job) -> RecordingResult:
    """Do a job. An error becomes its result, so that the other recordings go on."""
    with _one_at_a_time, warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", RuntimeWarning)
        try:
            with mne.use_log_level("WARNING"):
                return _run(job, heard)
        except Exception as error:
            return job.failure(error)


def _run(job: Job, heard: list[warnings.WarningMessage]) -> RecordingResult:
    source, target = bids_path(job.path, job.root), job.target
    with opened(job.path, job.root) as (raw, sidecars):
        read = _stamps([*data_files(job.path), *sidecars.files], job.root)
        raw.load_data()
    if job.montage and not any(np.nan_to_num(c["loc"][:3]).any() for c in raw.info["chs"]):
        set_montage(raw, job.montage)
    repaired, log, used = _repair(raw, job, read)

    target.mkdir()
    job.remove_drafts()
    record = derivative.beside(target, "repair.json")
    with atomic(record, overwrite=True) as draft:
        draft.touch()  # tells remove_drafts whose folder this is
        log.save(draft.with_name(derivative.beside(target, "log.h5").name))
        report = derivative.beside(target, "report.html")
        if job.report:
            write_report(draft.with_name(report.name), raw, repaired, log, job.path.name)
        derivative.write_recording(repaired, log, sidecars, source, target, draft.parent)
        said = dict.fromkeys(str(w.message) for w in heard if w.category is RuntimeWarning)
        message = " ".join(" ".join(said).split())
        result = replace(RecordingResult.of(job.name, log, used), message=message)
        written = sorted(path.name for path in draft.parent.iterdir())
        content = {"result": asdict(result), "settings": job.settings, "sources": read}
        write_json(draft, content | {"written": written})
        # The record goes first and comes back last, so that it never vouches for a mixture.
        for stale in (record, report, derivative.beside(target, "events.tsv")):
            stale.unlink(missing_ok=True)
    return result


def _repair(
    raw: mne.io.BaseRaw, job: Job, read: dict[str, list[int]]
) -> tuple[mne.io.BaseRaw, RepairLog, list[Path]]:
    """Repair, with a model of the session if other runs saw a channel that is dead here."""
    prior = job.options.get("prior", True)
    options: dict[str, Any] = {
        "uncertainty": prior and job.report and affords_intervals(raw)
    } | job.options
    runs = _other_runs(raw, job, read) if prior else {}
    if runs:
        try:
            shared = {name: job.options[name] for name in _FIT_OPTIONS if name in job.options}
            with warnings.catch_warnings(action="ignore"):  # each run reports its own faults
                model = fit(list(runs.values()), **shared)
            return *repair(raw, model=model, **options), list(runs)
        except ValueError as error:
            _warn(f"The session's other runs were not used: {error}")
    return *repair(raw, **options), []


def _other_runs(
    raw: mne.io.BaseRaw, job: Job, read: dict[str, list[int]]
) -> dict[Path, mne.io.BaseRaw]:
    """Load the nearest runs that have what ``raw`` lacks, and add their files to ``read``."""
    runs: dict[Path, mne.io.BaseRaw] = {}
    dead = _dead(raw) if job.others else set()
    unseen = set(dead)
    for path in job.others:
        if not (wanted := dead if len(runs) < _MOST_RUNS else unseen):
            break
        try:
            with warnings.catch_warnings(action="ignore"), opened(path, job.root) as (other, cars):
                if (other.ch_names, other.info["sfreq"]) != (raw.ch_names, raw.info["sfreq"]):
                    raise ValueError("it has other channels or another rate.")
                if wanted <= set(other.info["bads"]):
                    continue
                other.crop(tmax=min(other.times[-1], _MOST_SECONDS)).load_data()
        except Exception as error:
            _warn(f"{path.name} was not learned from: {error}")
            continue
        if seen := wanted - _dead(other):
            runs[path] = other
            unseen -= seen
            read |= _stamps([*data_files(path), *cars.files], job.root)
    return runs


def _dead(raw: mne.io.BaseRaw) -> set[str]:
    """Name the channels with next to no good data, whether or not they are marked."""
    return set(np.compress(find_missing(raw).mean(axis=1) > 0.9, raw.ch_names).tolist())


def other_runs_of(path: Path, session: list[Path]) -> tuple[Path, ...]:
    """Order a session's other recordings by likeness: the same task first, then the nearest."""
    place = session.index(path)
    ranked = sorted(
        (entity(other, "task-") != entity(path, "task-"), abs(index - place), other)
        for index, other in enumerate(session)
        if other != path and entity(other, "acq-") == entity(path, "acq-")
    )
    return tuple(other for *_, other in ranked)


def _stamps(paths: list[Path], root: Path) -> dict[str, list[int]]:
    stats = {path.relative_to(root).as_posix(): path.stat() for path in paths if path.exists()}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
