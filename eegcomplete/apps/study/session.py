"""Learn a recording's dead channels from the other runs of its session, and from the study."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ... import find_missing, fit
from ...recordings.channels import sites
from ...recordings.finding import DETECT, Search, opened, survey
from ...recordings.model import Model, priors_of
from ...recordings.study import fit_study
from .sidecars import entity
from .source import Reading, Source

_FIT_OPTIONS = ("picks", "detect", "annotations", "random_state")
_MOST_RUNS = 2  # learned from, unless more are needed to see every dead channel
_MOST_SECONDS = 600.0  # of each, and of a recording at a time in the search for dead channels
_LEAST_GOOD = 0.1  # share of its samples, with which a channel needs no other run
_FEWEST_PEOPLE, _MOST_PEOPLE = 3, 40  # of a study's model; more add little, and take time to read
_STUDY_SECONDS = 180.0  # that are read of each
_SAME_CAP = 0.6  # the share of two caps' names that both have; nets of 128 and 256 have half
_MOST_CAPS = 8
_fitted: dict[tuple, tuple[Model | None, int]] = {}


def other_runs_of(path: Path, session: list[Path]) -> tuple[Path, ...]:
    """Order a session's other recordings by likeness: the same task first, then the nearest."""
    place = session.index(path)
    ranked = sorted(
        (entity(other, "task-") != entity(path, "task-"), abs(index - place), other)
        for index, other in enumerate(session)
        if other != path and entity(other, "acq-") == entity(path, "acq-")
    )
    return tuple(other for *_, other in ranked)


def training_runs(
    raw: mne.io.BaseRaw, dead: set[str], others: Sequence[Path], reading: Reading, picks: Any
) -> dict[Path, mne.io.BaseRaw]:
    """Load the nearest runs that have the channels that are ``dead`` in ``raw``."""
    runs: dict[Path, mne.io.BaseRaw] = {}
    unseen = set(dead)
    for path in others:
        if not (wanted := dead if len(runs) < _MOST_RUNS else unseen):
            break
        try:
            with warnings.catch_warnings(action="ignore"):  # each run reports its own faults
                source, other = Source.open(path, reading)
                if (other.ch_names, other.info["sfreq"]) != (raw.ch_names, raw.info["sfreq"]):
                    raise ValueError("it has other channels or another rate.")
                if wanted <= set(other.info["bads"]):
                    continue
                other = source.beginning(_MOST_SECONDS)
                seen = wanted - dead_channels(other, picks)
        except Exception as error:
            message = f"{path.name} was not learned from: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            continue
        if seen:
            runs[path] = other
            unseen -= seen
    return runs


def people_of(paths: Sequence[Path]) -> tuple[tuple[Path, ...], ...]:
    """Return each subject's first recording of each acquisition that may hold EEG."""
    people: dict[str | None, dict[str | None, Path]] = {}
    for path in paths:
        if path.parent.name != "ieeg":
            people.setdefault(entity(path, "sub-"), {}).setdefault(entity(path, "acq-"), path)
    return tuple(tuple(runs.values()) for runs in people.values())


def study_model(
    raw: mne.io.BaseRaw, people: Sequence[Sequence[Path]], reading: Reading
) -> tuple[Model | None, int]:
    """Return the model of the people who wore the cap of ``raw``, and their number.

    A process fits each cap once, for as long as the files stay as they are.
    """
    cap = frozenset(_electrodes(raw))
    if not cap or len(people) < _FEWEST_PEOPLE:
        return None, 0
    folders = {path.parent for runs in people for path in runs}
    stamps = sorted((file, file.stat().st_mtime_ns) for f in folders for file in f.glob("sub-*"))
    key = cap, repr(reading), hash(tuple(stamps))
    if key not in _fitted:
        if len(_fitted) >= _MOST_CAPS:
            del _fitted[next(iter(_fitted))]
        _fitted[key] = _fit_cap(cap, people, reading)
    return _fitted[key]


def _fit_cap(
    cap: frozenset[str], people: Sequence[Sequence[Path]], reading: Reading
) -> tuple[Model | None, int]:
    def wearing(runs: Sequence[Path]) -> mne.io.BaseRaw | None:
        for path in runs:
            with suppress(Exception):  # each recording reports its own faults
                source, raw = Source.open(path, reading)
                own = {*_electrodes(raw)}
                if len(own & cap) >= _SAME_CAP * len(own | cap):
                    return source.beginning(_STUDY_SECONDS)
        return None

    recordings = islice(filter(lambda raw: raw is not None, map(wearing, people)), _MOST_PEOPLE)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # no recording is usable
        model = fit_study(recordings, annotations=list(reading.repaired))
        if model.study and (count := int(model.study.counts.max())) >= _FEWEST_PEOPLE:
            return model, count
    return None, 0


def _electrodes(raw: mne.io.BaseRaw) -> list[str]:
    return sites(raw.ch_names[row] for row in mne.pick_types(raw.info, eeg=True, exclude=()))


def model_of(runs: Iterable[mne.io.BaseRaw], options: Mapping[str, Any]) -> Model | None:
    """Fit a model with those of the repair's options that bear on it, or warn why there is none."""
    asked = {name: options[name] for name in _FIT_OPTIONS if name in options}
    try:
        with warnings.catch_warnings(action="ignore"):
            return fit(list(runs), **asked)
    except ValueError as error:  # they differ in reference, or hold too little
        message = f"The session's other runs were not used: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None


def fits(model: Model, raw: mne.io.BaseRaw, options: Mapping[str, Any], otherwise: str) -> bool:
    """Tell whether `repair` would take a model for this recording; if not, warn with the reason.

    A repair in place cannot be tried again, so this is asked before it starts.
    """
    # A study's model is matched by names alone, and needs no search of the samples.
    detect = options.get("detect", DETECT) if model.parts else ()
    search = Search(picks=options["picks"], detect=detect, annotations=options.get("annotations"))
    samples = opened(raw, search)
    damage = survey(samples, search)
    try:
        priors_of(model, samples, damage, {})
    except ValueError as error:
        warnings.warn(f"{otherwise}: {error}", RuntimeWarning, stacklevel=2)
        return False
    return True


def dead_channels(raw: mne.io.BaseRaw, picks: Any) -> set[str]:
    """Name the channels with next to no good data, whether or not they are marked.

    The recording is read a stretch at a time, and only until each unmarked channel has enough.
    """
    good, marked = np.zeros(len(raw.ch_names)), np.isin(raw.ch_names, raw.info["bads"])
    sfreq, enough = raw.info["sfreq"], _LEAST_GOOD * raw.n_times
    n_stretches = max(1, round(raw.n_times / sfreq / _MOST_SECONDS))
    edges = np.linspace(0, raw.n_times, n_stretches + 1).astype(int)
    for start, stop in pairwise(edges):
        with warnings.catch_warnings(action="ignore"):  # the repair will say the same
            stretch = raw.copy().crop(start / sfreq, (stop - 1) / sfreq).load_data()
            good += np.count_nonzero(~find_missing(stretch, picks=picks), axis=1)
        if (marked | (good >= enough)).all():
            break
    return set(np.compress(good < enough, raw.ch_names).tolist())
