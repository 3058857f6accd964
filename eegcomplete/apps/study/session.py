"""Learn a recording's dead channels from the other runs of its session."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ... import find_missing, fit
from ...recordings.model import Model
from .sidecars import entity
from .source import Reading, Source

_FIT_OPTIONS = ("method", "picks", "detect", "annotations", "random_state")
_MOST_RUNS = 2  # learned from, unless more are needed to see every dead channel
_MOST_SECONDS = 600.0  # of each, and of a recording at a time in the search for dead channels
_LEAST_GOOD = 0.1  # share of its samples, with which a channel needs no other run


def other_runs_of(path: Path, session: list[Path]) -> tuple[Path, ...]:
    """Order a session's other recordings by likeness: the same task first, then the nearest."""
    place = session.index(path)
    ranked = sorted(
        (entity(other, "task-") != entity(path, "task-"), abs(index - place), other)
        for index, other in enumerate(session)
        if other != path and entity(other, "acq-") == entity(path, "acq-")
    )
    return tuple(other for *_, other in ranked)


def teaching_runs(
    raw: mne.io.BaseRaw, others: Sequence[Path], reading: Reading, picks: Any
) -> dict[Path, mne.io.BaseRaw]:
    """Load the nearest runs that have the channels that are dead in ``raw``."""
    runs: dict[Path, mne.io.BaseRaw] = {}
    dead = _dead(raw, picks) if others else set()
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
                seen = wanted - _dead(other, picks)
        except Exception as error:
            message = f"{path.name} was not learned from: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            continue
        if seen:
            runs[path] = other
            unseen -= seen
    return runs


def model_of(runs: Iterable[mne.io.BaseRaw], options: Mapping[str, Any]) -> Model:
    """Fit a model with those of the repair's options that bear on it."""
    with warnings.catch_warnings(action="ignore"):
        return fit(list(runs), **{name: options[name] for name in _FIT_OPTIONS if name in options})


def _dead(raw: mne.io.BaseRaw, picks: Any) -> set[str]:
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
