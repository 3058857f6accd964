"""What a worker does with one recording: weigh its channels, examine it, and repair it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import mne
import numpy as np

from ...recordings import fault_table, joint, repairing
from ...recordings.channels import picked
from ...recordings.faults import Faults
from ...recordings.finding import Survey, opened
from ...recordings.log import RepairLog
from ...recordings.model import Model, priors_of
from ...recordings.outcomes import Outcomes
from ...recordings.progress import log_level
from ...recordings.reviewing import rows_found, search_of, settings_of
from ...recordings.samples import Samples
from ...recordings.tables import Row, from_text
from ...recordings.wording import listing
from ...signals.causes import CAUSES, NAN
from ...viz.pages import review
from ...viz.reading import unit
from ..channels import set_montage
from ..drafts import draft_of, files_beside
from ..formats.header import Header
from . import dataset, decisions, derivative, people
from .channel_table import inspected_channels
from .decisions import Listing
from .events import take_events, trials_of
from .job import RECORD, Job
from .results import RecordingResult
from .sidecars import SPATIAL, write_json
from .source import Source

_OPTIONAL = ("report.html", "log.h5", "events.tsv", "events.json", "channels.json")
_SMALL = 2**23  # samples, up to which a page is made from a copy in memory and not from the file
_ADVICE = (
    "To apply your decisions, save the table, and run the command again with --reviewed and the "
    "folder that it was saved in."
)
_SEARCHED_ANEW = (
    "It was searched anew, and its faults are not those that were listed for review. Review them "
    "again."
)


@dataclass(frozen=True)
class Shared:
    """What a run gets from its session: a verdict or a model, from other ``runs``, or warnings."""

    verdict: joint.Verdict | None = None
    model: Model | None = None
    runs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Examined:
    """A recording's damage, as its table has it. It holds no samples.

    ``is_new`` tells that the table is yet to be written, and ``stamps`` which files were read.
    """

    found: Survey
    dead: list[str]
    rows: list[Row]
    listing: Listing
    is_new: bool
    stamps: dict[str, list[int]]


def weigh(job: Job) -> joint.Verdict:
    """Return a run's own evidence that each channel is faulty throughout."""
    with _loaded(job) as (_, raw):
        search = search_of(job.options)
        return joint.evidence_of(opened(raw, search), search) if _is_picked(job, raw) else {}


def examine(job: Job, shared: Shared) -> Examined | None:
    """Return a run's damage, if it has any channel to repair."""
    stamps = job.stamps(shared.runs)
    with _loaded(job) as (source, raw):
        return _examine(job, source, raw, shared, stamps) if _is_picked(job, raw) else None


def finish(job: Job, seen: Examined | None, shared: Shared) -> RecordingResult:
    """Repair a run, and put its files in place together. It is examined first if it is not yet."""
    stamps = seen.stamps if seen else job.stamps()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        source, before = Source.open(job.path, job.reading)
        job.target.name.mkdir()
        with draft_of(job.target.beside(RECORD), overwrite=True) as draft:
            with source.loaded(draft) as (raw, header):
                record = _write(job, source, before, raw, header, seen, shared, draft)
            said = dict.fromkeys(str(w.message) for w in caught if w.category is RuntimeWarning)
            result = replace(record["result"], message=" ".join(" ".join(said).split()))
            sources = job.stamps(record["runs"]) | stamps
            write_json(draft, record | {"result": asdict(result), "sources": sources})
            _remove_earlier(job, set(job.files(record)))
    return result


def with_positions(job: Job, raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    """Give the job's montage to a recording that places none of its picked channels."""
    rows = picked(raw.info, job.options.get("picks"))
    if job.montage and not np.nan_to_num([raw.info["chs"][row]["loc"][:3] for row in rows]).any():
        set_montage(raw, job.montage)
    return raw


@contextmanager
def _loaded(job: Job) -> Iterator[tuple[Source, mne.io.BaseRaw]]:
    """Load a run without its warnings, which `finish` gives."""
    with warnings.catch_warnings(action="ignore"):
        source, _ = Source.open(job.path, job.reading)
        # A run that only informs the others gets no folder of its own.
        with source.loaded(job.out / job.path.name) as (raw, _):
            yield source, with_positions(job, raw) if _is_picked(job, raw) else raw


def _is_picked(job: Job, raw: mne.io.BaseRaw) -> bool:
    """Tell whether there is anything to repair; an empty room may have none of what is picked."""
    picks, present = job.options.get("picks"), {*raw.ch_names, *raw.get_channel_types()}
    asked = picks if isinstance(picks, list | tuple) else [picks]
    lacks = all(isinstance(p, str) and p not in {*present, "meg", "data", "all"} for p in asked)
    return not (job.path.parent.name == "meg" and lacks)


def _examine(
    job: Job, source: Source, raw: mne.io.BaseRaw, shared: Shared, stamps: dict[str, list[int]]
) -> Examined:
    search = replace(search_of(job.options), verdict=shared.verdict)
    samples, standing, found = opened(raw, search), job.standing_table(), None
    if standing:
        rows, note, warned = standing
    else:
        found = repairing.examine(raw, samples, search)
        rows, warned = rows_found(samples.layout, found), []
        spared = _spare(rows, inspected_channels(source.channels), samples)
        note = Listing([*rows], job.search, stamps, inspected=spared, for_review=job.find_only)
        if found.faults is not None:
            found.notes += shared.notes
            note = replace(
                note,
                suspects=[*samples.layout.names(found.suspects), *spared],
                notes=[*found.notes],
                examined=found.examined,
                runs=shared.runs,
            )
        if (earlier := Listing.beside(job.table)) and earlier.began_as_review:
            note = replace(note, after_review=True)
            if earlier.for_review and decisions.digest(earlier.rows) != decisions.digest(rows):
                warned = [_SEARCHED_ANEW]
    if found is None or note.inspected:
        found = _as_listed(job, samples, rows, note)
    found.notes += warned
    found.judges = []
    dead = joint.dead_channels(samples, found)
    return Examined(found, dead, rows, note, not standing, stamps)


def _spare(rows: list[Row], inspected: list[str], samples: Samples) -> list[str]:
    """Reject the faults that would replace most of a channel that a person found good."""
    layout, spared = samples.layout, []
    for name in inspected:
        own = [r for r in rows if from_text(r["channel"]) == name and CAUSES[r["kind"]].is_fault]
        if own and 2 * np.nan_to_num(fault_table.table_of(own)["duration"], nan=np.inf).sum() > (
            layout.n_times / layout.sfreq
        ):
            spared.append(name)
            for row in own:
                row.update(decision=fault_table.REJECT, remark="inspected, says channels.tsv")
    return spared


def _as_listed(job: Job, samples: Samples, rows: list[Row], note: Listing) -> Survey:
    """Return the damage that marks and a table state, with no search for more."""
    try:
        faults = Faults._from_rows(rows).of_layout(samples.layout)
    except ValueError as error:
        raise ValueError(f"{job.table.name}: {error}") from error
    search = search_of(job.options | {"missing": faults, "detect": NAN})
    found = repairing.examine(samples.inst, samples, search)
    if note.examined is not None:
        dead = joint.dead_channels(samples, found)
        left = [name for name in note.suspects if name not in dead]
        found.suspects = np.flatnonzero(np.isin(samples.layout.ch_names, left)).tolist()
        found.faults, found.examined = faults, note.examined
        found.notes = list(dict.fromkeys([*found.notes, *note.notes]))
        if spared := [name for name in note.inspected if name not in dead]:
            found.notes.append(
                f"Not rebuilt, as channels.tsv says that it was inspected: {listing(spared)}. It "
                "looks faulty; to rebuild it, accept its row in the table of faults."
            )
    return found


def _write(
    job: Job,
    source: Source,
    before: mne.io.BaseRaw,
    raw: mne.io.BaseRaw,
    header: Header,
    seen: Examined | None,
    shared: Shared,
    draft: Path,
) -> dict[str, Any]:
    """Write a run's files beside the ``draft`` of its record, and return most of that record."""
    target, folder, marks = job.target, draft.parent, raw.annotations.copy()
    record: dict[str, Any] = {"settings": job.settings, "runs": []}
    log, runs, n_people = None, list[str](), 0
    if _is_picked(job, raw):
        with_positions(job, raw)
        seen = seen or _examine(job, source, raw, Shared(), job.stamps())
        if job.report and len(raw.ch_names) * int(raw.n_times) <= _SMALL:
            before = raw.copy()
        log, runs, n_people = _repair(job, raw, seen, shared)
        log.save(folder / target.beside("log.h5").name)
        record |= {
            "runs": sorted({*runs, *seen.listing.runs}),
            "table": decisions.digest(seen.rows),
        }
        if job.report:
            trials = trials_of(source.events, log._layout)[0] if source.events else None
            outcomes = Outcomes.of(before, raw, log, trials)
            _write_page(job, before, raw, log, seen, outcomes, folder)
            record["outcomes"] = outcomes.pooled(unit(log._layout, outcomes.row)[1])
    else:
        warnings.warn(derivative.PASSED_THROUGH, RuntimeWarning, stacklevel=2)
    result = replace(RecordingResult.of(job.name, log, runs, before.info), study_size=n_people)
    if job.find_only:
        result = replace(result, status="found")
        described = source.sidecars.metadata("events")
        record["events"] = take_events(raw, source.events, described, marks)[0]
    else:
        derivative.write_recording(raw, log, marks, source, header, target, folder)
    sizes = {file.name: file.stat().st_size for file in sorted(files_beside(draft))}
    written = [target.name.directory / name for name in sizes]
    if not job.find_only:
        written += derivative.write_shared(raw, source, job.out, folder)
    if seen and seen.is_new:  # a person may change it, so it is not among the record's files
        recording = fault_table.describe(Samples(raw).layout)
        fault_table.write(folder / job.table.name, seen.rows, recording, overwrite=False)
    if seen:
        note = seen.listing
        for_review = note.for_review or job.find_only
        was_edited = note.was_edited or note.is_edited(seen.rows)
        replace(note, for_review=for_review, was_edited=was_edited).save(folder / job.table.name)
    relative = (os.path.relpath(file, target.name.directory) for file in sorted(written))
    written_names = [Path(name).as_posix() for name in relative]
    return record | {"result": result, "written": written_names, "sizes": sizes}


def _repair(
    job: Job, raw: mne.io.BaseRaw, seen: Examined, shared: Shared
) -> tuple[RepairLog, list[str], int]:
    """Repair in place; also return the runs, and the number of people, that were learned from."""
    search, settings = search_of(job.options), settings_of(job.options)
    samples, note = opened(raw, search), seen.listing
    model, runs, n_people = None, list[str](), 0
    if seen.dead and settings.prior:
        model, runs, n_people = _model(job, samples, seen.found, shared)
    with log_level(job.options.get("verbose")):
        rank = job.options.get("rank", "auto")
        log = repairing.finish(samples, seen.found, search, settings, model, rank)
    log.settings.update(session=bool(note.runs), inspected=note.inspected)
    log.settings["study"] = bool(model and model.study)
    if not note.search:  # a table from elsewhere, which alone says what was looked for
        log.settings["detect"] = (NAN,)
    if note.for_review or note.is_edited(seen.rows):
        log.settings["faults"] = note.counts(seen.rows)
    repairing.warn(log.notes)
    return log, runs, n_people


def _model(
    job: Job, samples: Samples, found: Survey, shared: Shared
) -> tuple[Model | None, list[str], int]:
    """Return the best model that fits the recording, with the runs and people that it is from."""

    def fits(model: Model, otherwise: str) -> bool:
        try:
            priors_of(model, samples, found, {})
        except ValueError as error:
            repairing.warn([f"{otherwise}: {error}"])
            return False
        return True

    repairing.warn(shared.notes)
    lab, n_people = job.model, 0
    if job.study and not lab:
        lab, n_people = people.study_model(samples.inst, job.people, job.reading)
    if shared.model:
        model = replace(shared.model, study=lab.study if lab else None)
        if fits(model, "The session's other runs were not used"):
            return model, shared.runs, n_people
    if lab and fits(lab, "The model was not used"):
        return lab, [], n_people
    return None, [], 0


def _write_page(
    job: Job,
    before: mne.io.BaseRaw,
    after: mne.io.BaseRaw,
    log: RepairLog,
    seen: Examined,
    outcomes: Outcomes,
    folder: Path,
) -> None:
    path = job.target.beside("report.html")
    study = Path(os.path.relpath(job.out / dataset.PAGE, path.parent)).as_posix()
    # The study page knows which recordings have a page, and leads on to them.
    links = {"Study": study} | {
        f"{way.capitalize()} recording": f"{study}#{way}={quote(job.name)}"
        for way in ("previous", "next")
    }
    notice = "This is a preview: no repaired recording has been written." if job.find_only else ""
    advice = _ADVICE + (" Leave out --find-only then." if job.find_only else "")
    heading = review.Heading(job.path.name, job.command, job.table.name, advice, notice, links)
    rows = seen.listing.with_deleted(seen.rows)
    review.write(folder / path.name, before, after, log, rows, heading, outcomes)


def _remove_earlier(job: Job, written: set[Path]) -> None:
    """Remove what an earlier result has and the new one lacks, such as a report."""
    target, record = job.target, job.record()
    # The record goes first and comes back last, so that it never describes a mixture.
    target.beside(RECORD).unlink(missing_ok=True)
    own = [*target.data_files(), *map(target.beside, _OPTIONAL)]
    own += [target.name.directory / Path(name).name for name in (record or {}).get("sizes", ())]
    # So do positions that the source no longer has, or that others have taken the place of.
    shared = [
        file
        for file in (job.files(record) if record and not job.find_only else ())
        if file.is_relative_to(job.out) and file.stem.endswith(SPATIAL)
    ]
    for file in {*own, *shared} - written:
        file.unlink(missing_ok=True)
