"""Learn a cap from the study's people, for the channels that are dead in one of them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import mne

from ...recordings.channels import sites
from ...recordings.model import Model
from ...recordings.study import fit_study
from .sidecars import entity
from .source import Reading, Source

_FEWEST_PEOPLE, _MOST_PEOPLE = 3, 40  # of a study's model; more add little, and take time to read
_STUDY_SECONDS = 180.0  # that are read of each
_SAME_CAP = 0.6  # the share of two caps' names that both have; nets of 128 and 256 have half
_MOST_CAPS = 8
_fitted: dict[tuple, tuple[Model | None, int]] = {}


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
    # A DataLad study has a dangling link for each file that was not downloaded.
    files = (file for folder in folders for file in folder.glob("sub-*") if file.exists())
    stamps = sorted((file, file.stat().st_mtime_ns) for file in files)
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
