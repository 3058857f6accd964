"""The front door for studies."""

from __future__ import annotations

import inspect
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import repair
from ...recordings.model import Model, read_model
from ...recordings.repairing import check_model
from ...recordings.reviewing import search_of, settings_of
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
    find_only: bool = False,
    reviewed: str | os.PathLike | None = None,
    limits: Mapping[str, float | None] | None = None,
    keep_names: bool = False,
    n_jobs: int = 1,
    scheduler: Any = None,
    overwrite: bool = False,
    callback: Callable[[RecordingResult], object] | None = None,
    command: str | None = None,
    **options: Any,
) -> StudyResult:
    """Repair the EEG, iEEG and MEG recordings of a BIDS study into a derivative data set.

    As in :func:`repair_runs`, a session's runs share one verdict on each channel, and one model to
    rebuild it from. The other people of the study help too. A recording that fails does not stop
    the others. A second call does only what is left, and the recordings whose table of faults
    was edited.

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
    find_only : bool
        Whether to stop after finding: tables and pages are written, but no recordings. ``detect``
        is then "all" by default, here and in later calls.
    reviewed : path-like or None
        A folder of reviewed tables, such as a browser's downloads. They are copied into ``out``.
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
        Called with each recording's result as it finishes, before its session's runs are compared.
    command : str or None
        What the pages show as having made them; by default, this call.
    **options
        Settings of :func:`repair`, such as ``method`` or ``max_error``.

    Returns
    -------
    result : StudyResult
        Each recording's figures or error. If any failed, there is also a warning.
    """
    command = command or _call(dict(locals()))
    _check(options, n_jobs, scheduler)
    from . import dataset, quality, source, stock, summary
    from .job import Job
    from .people import people_of

    bounds = quality.checked_limits(dict(limits or {}))
    root, out = (Path(path).expanduser().resolve() for path in (root, out))
    paths = source.find_recordings(root)
    chosen = set(source.select(paths, subject=subjects, session=sessions, task=tasks))
    model = read_model(model) if isinstance(model, str | os.PathLike) else model
    check_model(model, settings_of(options))
    options = stock.implied_options(out, find_only) | options
    job_of = partial(
        Job,
        people=people_of(paths),
        root=root,
        out=out,
        montage=_portable(montage),
        report=report,
        keep_names=keep_names,
        model=model,
        study=bool(study),
        reader=dict(reader or {}),
        options=options,
        find_only=find_only,
        command=command,
    )
    planned = [job_of(path) for path in paths]
    jobs = {job.name: job for job in planned}
    folder = stock.checked_folder(reviewed, planned)
    dataset.prepare(root, out, keep_names)

    results, todo = stock.take(planned, chosen, folder, overwrite)
    selected = [job.name for job in planned if job.path in chosen]
    n_reused = sum(results[name].status in ("done", "found") for name in selected)
    reviews = {name: quality.review(jobs[name], result, bounds) for name, result in results.items()}
    for name in (dataset.SUMMARY, dataset.TRIALS, dataset.PAGE):
        (out / name).unlink(missing_ok=True)  # after a kill they would tell of other files
    runner = _run(planned, todo, n_jobs, scheduler)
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
        for runs in _sessions(planned):
            reviews |= quality.compared([reviews[job.name] for job in runs], bounds)
        summary.write(planned, list(reviews.values()), bounds)
    outcome = StudyResult(
        tuple(reviews[name].result for name in selected),
        n_reused,
        out / dataset.SUMMARY,
        out / dataset.PAGE if report else None,
    )
    stock.warn_of_orphans(planned, out)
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
    settings_of(options)
    search_of(options)
    if n_jobs == 0 or (scheduler and n_jobs != 1):
        raise ValueError("Give either a scheduler, or a number of jobs such as 4 or -1.")


def _portable(montage: str | os.PathLike | None) -> str | None:
    """Check a montage, and name it so that a worker in another folder finds it."""
    if montage is None:
        return None
    read_montage(str(montage))
    path = Path(montage).expanduser()
    return str(path.resolve() if path.is_file() else montage)


def _call(given: dict[str, Any]) -> str:
    """Return the call as Python, with the arguments that are not at their defaults."""
    words = [repr(os.fspath(given[name])) for name in ("root", "out")]
    defaults = {name: p.default for name, p in inspect.signature(repair_bids).parameters.items()}
    for name, value in (given | given["options"]).items():
        is_default = name in defaults and value is defaults[name]
        if not is_default and name not in ("root", "out", "options", "callback"):
            shown = os.fspath(value) if isinstance(value, os.PathLike) else value
            words.append(f"{name}={shown!r}")
    return f"eegcomplete.repair_bids({', '.join(words)})"


def _sessions(jobs: list[Job]) -> list[list[Job]]:
    sessions = defaultdict(list)
    for job in jobs:
        sessions[job.session].append(job)
    return list(sessions.values())


def _run(
    jobs: list[Job], todo: list[Job], n_jobs: int, scheduler: Any
) -> Generator[RecordingResult, None, None]:
    import joblib

    from . import session, workers

    wanted = {job.name for job in todo}
    pairs = ((runs, [job for job in runs if job.name in wanted]) for runs in _sessions(jobs))
    plans = (session.plan(runs, own) for runs, own in pairs if own)
    return workers.results(plans, min(joblib.effective_n_jobs(n_jobs), len(todo)), scheduler)
