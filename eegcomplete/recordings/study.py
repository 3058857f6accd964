"""A model of a cap, learned from other people's recordings."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import mne
import numpy as np

from ..signals.causes import IN_SAMPLES
from ..signals.dead.study import Template, pooled
from ..signals.threads import own_threads
from . import channels
from .finding import Search, opened, survey
from .layout import Recording
from .model import Model
from .progress import log_level
from .samples import check_recording
from .wording import listing

_MOST_SECONDS = 300.0  # that are read of a Raw, from its middle
_BATCH = 48  # recordings that are pooled at a time, and so held in memory as covariances
_MOST_VALUES = 1 << 24  # of those covariances, which makes the batches of a dense cap smaller


def fit_study(
    recordings: Iterable[Recording],
    *,
    picks: Any = None,
    annotations: Any = (),
    verbose: bool | str | int | None = None,
) -> Model:
    """Learn how a cap's EEG channels relate in most people, to rebuild dead or absent ones.

    Faults and faulty channels are not learned from, marked or not. A recording that has too
    little good EEG, or is unlike the others, is left out and named in a ``RuntimeWarning``.

    Parameters
    ----------
    recordings : iterable of Raw, Epochs or Evoked
        One for each person; ten or more do best. Each may have its own sampling rate, unit,
        reference, bad channels and subset of the channels, which are matched by name. They are
        taken one at a time and not changed, so a generator keeps memory bounded. Of a long Raw,
        the middle five minutes are read.
    picks, annotations, verbose
        As in :func:`repair`.

    Returns
    -------
    model : Model
        For the ``model`` of :func:`repair`, :func:`interpolate_bads` and :func:`interpolate_to`.

    Examples
    --------
    >>> model = eegcomplete.fit_study(mne.io.read_raw(path) for path in paths)  # doctest: +SKIP
    >>> repaired, log = eegcomplete.repair(raw, model=model)  # doctest: +SKIP
    """
    if isinstance(recordings, Recording) or not np.iterable(recordings):
        raise TypeError(
            "recordings must be a list or a generator of Raw, Epochs or Evoked; got one "
            f"{type(recordings).__name__}. For another run of the same session, use fit."
        )
    search = Search(picks=picks, detect=IN_SAMPLES, annotations=annotations)
    spellings: dict[str, str] = {}
    people: dict[int, Template] = {}
    empty: list[int] = []
    unlike: list[int] = []

    def pool() -> Template:
        template, kept = pooled(list(people.values()))
        unlike.extend(number for number, keep in zip(people, kept, strict=True) if not keep)
        return template

    with log_level(verbose):
        for number, inst in enumerate(recordings):
            held = sum(person.covariance.size for person in people.values())
            if len(people) == _BATCH or (held > _MOST_VALUES and len(people) > 3):
                people = {-1: pool()}
            if person := _measure(inst, search):
                pairs = zip(channels.sites(person.names), person.names, strict=True)
                names = tuple(spellings.setdefault(site, name) for site, name in pairs)
                people[number] = replace(person, names=names)
            else:
                empty.append(number)
    if not people:
        raise ValueError(
            f"None of the {len(empty)} recordings has three good EEG channels to learn from. "
            'Check their channel types and info["bads"]; a generator can be used only once.'
        )
    model = Model(None, {}, pool())
    notes = [
        f"Left out of the study, counting from 0: recordings {listing(numbers, 20)}, which {why}."
        for numbers, why in [
            (empty, "have too little good EEG"),
            (unlike, "are unlike the others. Check their channels' names and order"),
        ]
        if numbers
    ]
    if notes:
        warnings.warn("\n".join(notes), RuntimeWarning, stacklevel=2)
    return model


def _measure(inst: Recording, search: Search) -> Template | None:
    check_recording(inst)
    if "eeg" not in inst:
        return None
    if isinstance(inst, mne.io.BaseRaw) and not inst.preload and inst.times[-1] > _MOST_SECONDS:
        start = (inst.times[-1] - _MOST_SECONDS) / 2
        inst = inst.copy().crop(start, start + _MOST_SECONDS)
    samples = opened(inst, search)
    found = survey(samples, search)
    if "eeg" not in found.groups:
        return None
    with own_threads():
        return Template.of(found.track(samples, "eeg"), samples.layout.names(found.groups["eeg"]))
