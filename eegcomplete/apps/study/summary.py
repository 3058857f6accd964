"""The files that sum up a derivative, written anew by each run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...recordings.tables import as_text, write_table
from ..drafts import draft_of
from . import dataset, page
from .job import Job
from .quality import Limits, Review, TrialTable
from .sidecars import entity

_ENTITIES = {"subject": "sub-", "session": "ses-", "task": "task-", "run": "run-"}


def write(jobs: list[Job], reviews: list[Review], limits: Limits) -> None:
    """Write the tables of recordings, trials and scans, and the study page if it is wanted."""
    root, out = jobs[0].root, jobs[0].out
    _write_table(out / dataset.SUMMARY, [asdict(review.result) for review in reviews])
    if trials := [row for review in reviews for row in _trial_rows(review)]:
        _write_table(out / dataset.TRIALS, trials)
    present = [job for job in jobs if job.record()]
    dataset.list_scans(root, out, {job.path: job.target.data_files() for job in present})
    if jobs[0].report:
        pages = {job.name: job.target.beside("report.html") for job in present}
        links = {name: file.relative_to(out) for name, file in pages.items() if file.exists()}
        with draft_of(out / dataset.PAGE, overwrite=True) as draft:
            text = page.render(dataset.title(root), reviews, links, limits, jobs[0].command)
            draft.write_text(text, encoding="utf-8", errors="replace")


def _write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    with draft_of(path, overwrite=True) as draft:
        write_table(draft, ({name: as_text(cell) for name, cell in row.items()} for row in rows))


def _trial_rows(review: Review) -> Iterator[dict[str, Any]]:
    if review.trials is None or review.is_preview:
        return
    name = review.result.recording
    own = {column: entity(Path(name), prefix) for column, prefix in _ENTITIES.items()}
    for values in zip(*(column.tolist() for column in review.trials), strict=True):
        yield {"recording": name, **own, **dict(zip(TrialTable._fields, values, strict=True))}
