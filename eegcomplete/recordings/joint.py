"""A session's runs together: one verdict on each channel, and one model to rebuild it from.

A channel that is rebuilt in some runs and measured in others differs between them by more than
most effects. So runs in which it is about as noisy share their evidence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..signals import causes
from ..signals.faults.search import ChannelOdds, channel_odds, pooled
from ..signals.runs import Runs
from . import options
from .faults import Faults
from .finding import DETECT, Search, Survey, opened, survey
from .inspecting import by_type
from .layout import Recording
from .log import RepairLog
from .model import Model, priors_of
from .options import DEFAULT
from .progress import log_level
from .repairing import check_model, examine, finish, warn
from .samples import Samples
from .session import check_rates, model_of
from .wording import listing

Verdict = dict[str, ChannelOdds]  # by channel name


def repair_runs(
    runs: Sequence[Recording],
    *,
    missing: Sequence[Any] | None = None,
    picks: Any = None,
    method: str = DEFAULT.method,
    rank: Any = "auto",
    model: Model | None = None,
    detect: Any = DETECT,
    annotations: Any = (),
    events: Sequence[np.ndarray] | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    max_gap: float = DEFAULT.max_gap,
    max_error: float | None = DEFAULT.max_error,
    fill: str = DEFAULT.fill,
    prior: bool = DEFAULT.prior,
    uncertainty: bool = DEFAULT.uncertainty,
    random_state: Any = 0,
    copy: bool = True,
    verbose: bool | str | int | None = None,
) -> tuple[list[Recording], list[RepairLog]]:
    """Repair the runs of one session, with one verdict on each channel.

    A channel that is about as noisy in each run is replaced in all of them or in none, and is
    rebuilt from one model of the session. A channel that fails in some runs only is learned from
    the others. A warning names it, as that difference could pass for an effect of the run.

    Parameters
    ----------
    runs : list of Raw, Epochs or Evoked
        Recorded with the same electrodes in place, at one rate and in one reference.
    missing, events : list, optional
        One item for each run, as in :func:`repair`.
    model : Model, optional
        What :func:`fit_study` learned from other people, for channels that are dead in all runs.
    picks, method, rank, detect, annotations, tmin, tmax, max_gap, max_error : optional
        As in :func:`repair`.
    fill, prior, uncertainty, random_state, copy, verbose : optional
        Likewise.

    Returns
    -------
    repaired : list of Raw, Epochs or Evoked
    logs : list of RepairLog
        One of each for each run.

    Examples
    --------
    >>> repaired, logs = eegcomplete.repair_runs([run1, run2], detect="all")  # doctest: +SKIP
    """
    runs = _listed(runs)
    searches = [
        Search(own, picks, detect, annotations, its_events, tmin, tmax)
        for own, its_events in zip(
            _each(missing, "missing", runs), _each(events, "events", runs), strict=True
        )
    ]
    settings = options.checked(
        method=method,
        prior=prior,
        max_gap=max_gap,
        max_error=max_error,
        fill=fill,
        uncertainty=uncertainty,
        random_state=random_state,
    )
    check_model(model, settings)
    with log_level(verbose):
        every = [opened(run, search, copy) for run, search in zip(runs, searches, strict=True)]
        check_rates(every)
        searches = _with_one_verdict(every, searches)
        surveys = [examine(*each) for each in zip(runs, every, searches, strict=True)]
        pairs = list(zip(every, surveys, strict=True))
        if prior and len(runs) > 1 and any(dead_channels(*pair) for pair in pairs):
            model = session_model(pairs, settings.random_state, model)
        for samples, found in pairs:  # a refusal comes before any run is changed
            priors_of(model, samples, found, {})
        logs = [
            finish(*pair, search, settings, model, rank)
            for pair, search in zip(pairs, searches, strict=True)
        ]
    notes = [f"Run {n}: {note}" for n, log in enumerate(logs, 1) for note in log.notes]
    if note := unequal_runs({str(n): replaced_channels(log) for n, log in enumerate(logs, 1)}):
        logs, notes = [replace(log, notes=(*log.notes, note)) for log in logs], [*notes, note]
    warn(notes)
    return [samples.inst for samples in every], logs


def faults_of_runs(runs: Sequence[Recording], search: Search) -> list[Faults]:
    """Return what `find_faults` does for a list. ``search.missing`` has an item for each run."""
    runs = _listed(runs)
    every = [opened(run, search) for run in runs]
    searches = [replace(search, missing=own) for own in _each(search.missing, "missing", runs)]
    found = (
        survey(*each).faults for each in zip(every, _with_one_verdict(every, searches), strict=True)
    )
    return [faults for faults in found if faults is not None]


def evidence_of(samples: Samples, search: Search) -> Verdict:
    """Return one run's own odds that each channel is faulty throughout. They are small."""
    found, names = (
        survey(samples, replace(search, detect=causes.IN_SAMPLES)),
        samples.layout.ch_names,
    )
    return {
        names[rows[row]]: odds
        for _, rows, track, focal in by_type(found, samples)
        for row, odds in channel_odds(track, focal=focal).items()
    }


def one_verdict(evidence: Sequence[Verdict]) -> list[Verdict]:
    """Return for each run what ``Search.verdict`` takes, from each run's `evidence_of`."""
    verdicts: list[Verdict] = [{} for _ in evidence]
    for name in dict.fromkeys(name for run in evidence for name in run):
        shown = [index for index, run in enumerate(evidence) if name in run]
        for index, odds in zip(shown, pooled([evidence[i][name] for i in shown]), strict=True):
            verdicts[index][name] = odds
    return verdicts


def dead_channels(samples: Samples, found: Survey) -> list[str]:
    """Name the channels that are missing for most of a run."""
    layout = samples.layout
    return list(
        layout.names(np.flatnonzero(2 * found.missing.count(layout.n_channels) > layout.n_times))
    )


def session_model(
    pairs: list[tuple[Samples, Survey]], random_state: int, study: Model | None
) -> Model:
    """Return one model of all the runs, which also stands in for each run's own covariances."""
    model = model_of(pairs, options.checked(random_state=random_state))
    return replace(model, study=study.study if study else None, whole_session=True)


def replaced_channels(log: RepairLog) -> set[str]:
    """Name the channels that are repaired, or stay bad, for most of a run."""
    layout, changed = log._layout, Runs.union(*log.causes.values())
    changed -= changed.shared(len(log.rows)).on(log.rows)
    return {*layout.names(np.flatnonzero(2 * changed.count(layout.n_channels) > layout.n_times))}


def unequal_runs(replaced: Mapping[str, set[str]]) -> str:
    """Return a warning of the channels that are `replaced_channels` in only some named runs."""
    some = set.union(*replaced.values()) - set.intersection(*replaced.values())
    if not some:
        return ""
    which = (
        f"{name} in {listing(run for run in replaced if name in replaced[run])}"
        for name in sorted(some)
    )
    return (
        f"Replaced in some runs only ({'; '.join(which)}). A replaced channel has less power, "
        "which can pass for an effect of the run. Where runs are compared, leave it out, or mark "
        "it as bad in all of them."
    )


def _with_one_verdict(every: list[Samples], searches: list[Search]) -> list[Search]:
    if len(every) < 2 or searches[0].detect != ("all",):
        return searches
    verdicts = one_verdict([evidence_of(*pair) for pair in zip(every, searches, strict=True)])
    return [replace(search, verdict=own) for search, own in zip(searches, verdicts, strict=True)]


def _listed(runs: Any) -> list[Recording]:
    if isinstance(runs, Recording) or not np.iterable(runs):
        raise TypeError(
            f"runs must be a list of recordings; got {type(runs).__name__}. For one, use repair."
        )
    if not (listed := list(runs)):
        raise ValueError("runs is empty. Give at least one recording.")
    if len({*map(id, listed)}) < len(listed):
        raise ValueError("runs holds one recording twice. Give each run once.")
    return listed


def _each(items: Any, name: str, runs: list[Recording]) -> list[Any]:
    if items is None:
        return [None] * len(runs)
    if (
        not isinstance(items, list | tuple)
        or len(items) != len(runs)
        or any(isinstance(i, str) for i in items)
    ):
        raise ValueError(
            f"{name} must be a list with one item for each of the {len(runs)} runs, which may be "
            "None. For a channel that is bad in all runs, put it into each run's info['bads']."
        )
    return list(items)
