"""The files that sum up a derivative, written anew by each run."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from ...recordings.tables import as_text, write_table
from ..drafts import draft_of
from . import dataset, page
from .job import Job
from .quality import Limits, Review


def write(
    root: Path, out: Path, jobs: list[Job], reviews: list[Review], limits: Limits, report: bool
) -> None:
    """Write the summary table, the tables of scans, and the study page if ``report``."""
    with draft_of(out / dataset.SUMMARY, overwrite=True) as draft:
        rows = (asdict(review.result).items() for review in reviews)
        write_table(draft, ({column: as_text(cell) for column, cell in row} for row in rows))
    present = [job for job in jobs if job.record()]
    dataset.list_scans(root, out, {job.path: job.target.data_files() for job in present})
    if report:
        pages = {job.name: job.target.beside("report.html") for job in present}
        links = {name: file.relative_to(out) for name, file in pages.items() if file.exists()}
        with draft_of(out / dataset.PAGE, overwrite=True) as draft:
            text = page.render(dataset.title(root), reviews, links, limits)
            draft.write_text(text, encoding="utf-8", errors="replace")
