"""Learning a model from the runs of one session."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..signals import pipeline
from ..signals.causes import Holds, holding
from ..signals.faults.spans import by_kind
from ..signals.runs import Runs
from ..signals.settings import Settings
from ..signals.track import Track
from . import options
from .finding import DETECT, Search, Survey, opened, require_signal, survey
from .inspecting import name_suspects
from .layout import Recording
from .model import Model, TypeModel
from .progress import log_level
from .referencing import Signature
from .samples import Samples
from .wording import listing

_DROWNED = 14.0  # times the error of a fill, from which noise hides what a channel has alone


def fit(
    inst: Recording | Sequence[Recording],
    *,
    picks: Any = None,
    detect: Any = DETECT,
    annotations: Any = (),
    random_state: Any = 0,
    verbose: bool | str | int | None = None,
) -> Model:
    """Learn how a session's channels relate, to rebuild those that are dead in another run.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked, or a list of them
        Runs with the same electrodes in place, at one rate and in one reference. Each may have its
        own damage and bad channels; channels are matched by name. They are not changed.
    picks, detect, annotations, random_state, verbose
        As in :func:`repair`.

    Returns
    -------
    model : Model
        For ``repair(other_run, model=model)``.
    """
    search = Search(picks=picks, detect=detect, annotations=annotations)
    settings = options.checked(random_state=random_state)
    with log_level(verbose):
        runs = [opened(one, search) for one in (inst if isinstance(inst, list | tuple) else [inst])]
        if not runs:
            raise ValueError("fit needs at least one recording, and got an empty list.")
        check_rates(runs)
        pairs = [(samples, survey(samples, search)) for samples in runs]
        for samples, found in pairs:
            require_signal(found, samples)
            if found.faults is None:
                _leave_out_faulty(found, samples)
        model = model_of(pairs, settings)
    if notes := dict.fromkeys(note for _, found in pairs for note in found.notes):
        warnings.warn("\n".join(notes), RuntimeWarning, stacklevel=2)
    return model


def check_rates(runs: Sequence[Samples]) -> None:
    """Refuse runs of different rates."""
    rates = [samples.layout.sfreq for samples in runs]
    if not all(options.same_rate(rate, rates[0]) for rate in rates):
        raise ValueError(f"The runs' sampling rates differ ({listing(rates)} Hz). Resample them.")


def model_of(pairs: list[tuple[Samples, Survey]], settings: Settings) -> Model:
    """Learn from runs whose damage is known."""
    parts = {}
    for kind in dict.fromkeys(kind for _, found in pairs for kind in found.groups):
        if part := _learn([pair for pair in pairs if kind in pair[1].groups], kind, settings):
            parts[kind] = part
    if not parts:
        raise ValueError("There is too little good data to fit a model. Give more or longer runs.")
    return Model(pairs[0][0].layout.sfreq, parts)


def _leave_out_faulty(found: Survey, samples: Samples) -> None:
    """Learn nothing from a channel that is miswired or holds no EEG: it would pass its fault on.

    One with noise on top of its EEG stays unless that is `_DROWNED`, as the model allows for it.
    """
    misleading = holding(Holds.NO_EEG, Holds.MISWIRED)
    faults = name_suspects(found, samples)
    if faults := [fault for fault in faults if fault.kind in misleading or fault.score > _DROWNED]:
        for cause, runs in by_kind(faults).items():
            found.add(cause, runs)
        names = samples.layout.names([fault.channel for fault in faults])
        which = listing(f"{name} ({fault.kind})" for name, fault in zip(names, faults, strict=True))
        found.notes.append(f"Faulty throughout a run, and not learned from it: {which}.")


def _learn(runs: list[tuple[Samples, Survey]], kind: str, settings: Settings) -> TypeModel | None:
    signatures = [Signature.of(samples, found, kind) for samples, found in runs]
    for one, other in combinations(signatures, 2):
        if reason := one.conflict(other):
            raise ValueError(
                f"Two of the runs cannot share a model: {reason}. Fit them as they were recorded, "
                "before any referencing."
            )
    own = [samples.layout.names(found.groups[kind]) for samples, found in runs]
    names = list(dict.fromkeys(name for some in own for name in some))
    tracks = [
        _widened(found.track(samples, kind), np.array([*map(names.index, some)]), len(names))
        for (samples, found), some in zip(runs, own, strict=True)
    ]
    if all(track.missing.length.sum() == len(names) * track.n_times for track in tracks):
        return None
    signal, rows = pipeline.fit_model(tracks, settings)
    learned, widest = tuple(names[row] for row in rows), max(signatures, key=lambda s: len(s.names))
    return TypeModel(learned, signal, replace(widest, names=learned, reference=signal.reference))


def _widened(track: Track, rows: np.ndarray, n_channels: int) -> Track:
    """Move a track's channels to ``rows`` of a wider one, whose other channels are missing."""

    def widen(values: np.ndarray) -> np.ndarray:
        wide = np.full((n_channels, values.shape[1]), np.nan)
        wide[rows] = values
        return wide

    every = np.arange(n_channels)
    absent = Runs.of(np.setdiff1d(every, rows), 0, track.n_times)
    return replace(
        track,
        read=lambda start, stop, rows=None: widen(track.read(start, stop))[
            every if rows is None else rows
        ],
        positions=widen(track.positions),
        missing=track.missing.put(rows) | absent,
        suspect=track.suspect.put(rows),
        sensors=None,
        filler=Runs(),
        rails=(),
        faults={},
    )
