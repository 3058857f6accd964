"""What earlier runs have left in a derivative, and so what there is to do."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...recordings.wording import listing
from . import decisions
from .decisions import Listing
from .job import RECORD, Job, differences
from .results import RecordingResult


def implied_options(out: Path, find_only: bool) -> dict[str, Any]:
    """Return the search of a review, which need not be asked for again to apply that review."""
    notes = map(Listing.beside, out.glob(f"sub-*/**/sub-*_{decisions.TABLE}"))
    searches = (
        {"detect": note.search["detect"]}
        for note in notes
        if note and note.began_as_review and "detect" in note.search
    )
    if find_only or any(not differences(search, {"detect": "'all'"}) for search in searches):
        return {"detect": "all"}
    return {}


def checked_folder(reviewed: str | os.PathLike | None, jobs: list[Job]) -> Path | None:
    """Return the folder of reviewed tables, unless it has none for this study."""
    if reviewed is None:
        return None
    folder = Path(reviewed).expanduser()
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is no folder. Name the one that holds the tables.")
    for job in jobs:
        with suppress(ValueError, KeyError):  # a file that BIDS cannot name has no table
            if decisions.versions(job.table, folder):
                return folder
    raise FileNotFoundError(
        f"{folder} holds no table of this study. Each must keep its name, which ends in "
        f"_{decisions.TABLE}. Tables that you edited in the derivative need no mention."
    )


def warn_of_orphans(jobs: list[Job], out: Path) -> None:
    """Name the results that no recording accounts for, and that a reader would still take."""
    known = {job.target.beside(RECORD) for job in jobs if job.record()}
    if orphans := sorted(set(out.glob(f"sub-*/**/sub-*_{RECORD}")) - known):
        names = listing(file.name.replace(RECORD, "*") for file in orphans)
        warnings.warn(
            f"{out} holds results that belong to no recording of the study as it is now: {names}. "
            "They are left as they are, and are not in the summary. Delete them if their "
            "recordings were removed or renamed.",
            RuntimeWarning,
            stacklevel=3,
        )


def take(
    jobs: list[Job], chosen: set[Path], folder: Path | None, overwrite: bool
) -> tuple[dict[str, RecordingResult], list[Job]]:
    """Return what is known of every recording, and the chosen jobs that are left to do."""
    results, todo = {}, []
    for job in jobs:
        try:
            result = _standing(job, job.path in chosen, folder, overwrite)
        except (ValueError, KeyError) as error:  # of its name or its table
            result = job.failure(error) if job.path in chosen else (job.earlier() or [None])[0]
        else:
            if result is None and job.path in chosen:
                todo.append(job)
        results[job.name] = result or RecordingResult(job.name, "pending")
    return results, todo


def _standing(
    job: Job, is_chosen: bool, folder: Path | None, overwrite: bool
) -> RecordingResult | None:
    """Return the result that a recording keeps; None if it has none, or is to be done anew."""
    if is_chosen:
        decisions.collect(job.table, folder)
    if not (earlier := job.earlier()):
        return None
    (result, changes), edited = earlier, job.has_new_table()
    if is_chosen and result.status == "found":  # it has no recording to lose
        return None if changes or edited or not job.find_only else result
    if is_chosen and changes:
        stale = f"Its result is out of date: {changes}. Ask to overwrite it."
        return None if overwrite else job.failure(stale)
    if edited and is_chosen and not job.find_only:
        return None
    waiting = " Its table has changed, and is not applied yet." if edited else ""
    return replace(result, message=(result.message + waiting).strip())
