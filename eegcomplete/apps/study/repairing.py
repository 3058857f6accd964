"""The front door for studies."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import repair
from ...recordings.model import Model, read_model
from ...recordings.options import OPTIONS, checked
from ...recordings.repairing import check_model
from ...recordings.wording import counted
from ..channels import read_montage
from .results import RecordingResult, StudyResult

if TYPE_CHECKING:
    from .job import Job

Labels = str | int | Iterable[str | int] | None
_NOT_FOR_STUDIES = {"inst", "missing", "events", "tmin", "tmax", "model", "copy"}


def repair_bids(
    root: str | os.PathLike,
    out: str | os.PathLike,
    *,
    subjects: Labels = None,
    sessions: Labels = None,
    tasks: Labels = None,
    montage: str | os.PathLike | None = None,
    model: Model | str | os.PathLike | None = None,
    study: bool = True,
    reader: Mapping[str, Any] | None = None,
    report: bool = True,
    limits: Mapping[str, float | None] | None = None,
    keep_names: bool = False,
    n_jobs: int = 1,
    scheduler: Any = None,
    overwrite: bool = False,
    callback: Callable[[RecordingResult], object] | None = None,
    **options: Any,
) -> StudyResult:
    """Repair the EEG, iEEG and MEG recordings of a BIDS study into a derivative data set.

    A channel that is dead in one run is learned from the session's other runs, and else from the
    other people of the study. A recording that fails does not stop the others, and a second call
    does only what is left.

    Parameters
    ----------
    root : path-like
        The study. Nothing is written into it.
    out : path-like
        A new folder, outside ``root`` or under its ``derivatives``; or that of an earlier call.
    subjects, sessions, tasks : str, list of str or None
        Repair only these, such as ``"01"`` or ``["sub-01", "sub-02"]``.
    montage : str, path-like or None
        A montage's name or file, for the recordings that have no electrode positions.
    model : Model, path-like or None
        A lab's own :func:`fit_study`, or its file, in place of the model of this study.
    study : bool
        False learns nothing from the study's other people.
    reader : dict or None
        Options of MNE's reader, such as ``{"encoding": "latin1"}``.
    report : bool
        Whether to write an HTML report for each recording, and the study page ``report.html``.
    limits : dict or None
        Other limits past which a recording is flagged, by column of the summary, such as
        ``{"repaired_percent": 20, "largest_error": None}``. They change no result.
    keep_names : bool
        Whether to leave ``desc-repaired`` out of the names, as MNE-BIDS-Pipeline needs.
    n_jobs : int
        The number of recordings at a time; -1 is one for each core.
    scheduler : str, distributed.Client or None
        A Dask cluster to run on, whose workers see ``root`` and ``out`` under the same paths.
    overwrite : bool
        Whether to replace results that were made with other settings or from older source files.
        Otherwise they stay as they are, and count as failed.
    callback : callable or None
        Called with each recording's result as it finishes.
    **options
        Settings of :func:`repair`, such as ``method`` or ``max_error``.

    Returns
    -------
    result : StudyResult
        Each recording's figures or error. If any failed, there is also a warning.
    """
    _check(options, n_jobs, scheduler)
    from . import dataset, quality, source, summary, workers

    bounds = quality.checked_limits(dict(limits or {}))
    root, out = (Path(path).expanduser().resolve() for path in (root, out))
    paths = source.find_recordings(root)
    chosen = set(source.select(paths, subject=subjects, session=sessions, task=tasks))
    model = read_model(model) if isinstance(model, str | os.PathLike) else model
    check_model(model, checked(prior=options.get("prior", True)))
    priors = model, bool(study)
    settings = _portable(montage), report, keep_names, *priors, dict(reader or {}), options
    planned = _plan(paths, root, out, *settings)
    jobs = {job.name: job for job in planned}
    dataset.prepare(root, out, keep_names)

    results, todo = _take_stock(planned, chosen, overwrite)
    selected = [job.name for job in planned if job.path in chosen]
    n_reused = sum(results[name].status == "done" for name in selected)
    reviews = {name: quality.review(jobs[name], result, bounds) for name, result in results.items()}
    for name in (dataset.SUMMARY, dataset.PAGE):  # after a kill they would tell of other files
        (out / name).unlink(missing_ok=True)
    runner = workers.on_cluster(todo, scheduler) if scheduler else workers.locally(todo, n_jobs)
    try:
        for result in runner:
            reviews[result.recording] = quality.review(jobs[result.recording], result, bounds)
            if callback:
                callback(reviews[result.recording].result)
    finally:
        runner.close()
        for name in selected:  # a process that was stopped could not clean up
            jobs[name].remove_drafts()
        dataset.remove_empty(out, {out / Path(job.name).parent for job in todo})
        summary.write(root, out, planned, list(reviews.values()), bounds, report)
    outcome = StudyResult(
        tuple(reviews[name].result for name in selected),
        n_reused,
        out / dataset.SUMMARY,
        out / dataset.PAGE if report else None,
    )
    if failed := outcome.failed:
        lines = [f"{counted(len(failed), 'recording')} failed:", *map(str, failed)]
        warnings.warn("\n  ".join(lines), RuntimeWarning, stacklevel=2)
    return outcome


def _check(options: dict[str, Any], n_jobs: int, scheduler: Any) -> None:
    """Refuse at once what would fail for every recording."""
    extras = {"bids": ("mne_bids", "joblib"), "dask": ("distributed",) if scheduler else ()}
    for extra, modules in extras.items():
        if absent := [module for module in modules if find_spec(module) is None]:
            raise ImportError(f"This needs {', '.join(absent)}: install eegcomplete[{extra}].")
    allowed = sorted(inspect.signature(repair).parameters.keys() - _NOT_FOR_STUDIES)
    if unknown := sorted(options.keys() - allowed):
        raise TypeError(f"{unknown[0]} is no setting for a study. These are: {', '.join(allowed)}.")
    checked(**{name: options[name] for name in options.keys() & OPTIONS.keys()})
    if n_jobs == 0 or (scheduler and n_jobs != 1):
        raise ValueError("Give either a scheduler, or a number of jobs such as 4 or -1.")


def _portable(montage: str | os.PathLike | None) -> str | None:
    """Check a montage, and name it so that a worker in another folder finds it."""
    if montage is None:
        return None
    read_montage(str(montage))
    path = Path(montage).expanduser()
    return str(path.resolve() if path.is_file() else montage)


def _plan(paths: list[Path], *settings: Any) -> list[Job]:
    from .job import Job
    from .session import other_runs_of, people_of

    sessions = [list(group) for _, group in groupby(paths, lambda path: path.parent)]
    people = people_of(paths)
    return [
        Job(path, other_runs_of(path, runs), people, *settings)
        for runs in sessions
        for path in runs
    ]


def _take_stock(
    jobs: list[Job], chosen: set[Path], overwrite: bool
) -> tuple[dict[str, RecordingResult], list[Job]]:
    """Return what is known of every recording, and the chosen jobs that are left to do."""
    results, todo = {}, []
    for job in jobs:
        pending = RecordingResult(job.name, "pending")
        result, changes = job.earlier() or (pending, "")
        if changes and job.path in chosen:
            stale = f"Its result is out of date: {changes} changed. Ask to overwrite it."
            result = pending if overwrite else job.failure(stale)
        if result is pending and job.path in chosen:
            todo.append(job)
        results[job.name] = result
    return results, todo
