"""A model from other recordings: of one session's channels, or of a study's cap."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..signals.dead.priors import Priors
from ..signals.dead.study import Template
from ..signals.model.signal import SignalModel
from . import channels, model_format, options
from .finding import Survey
from .referencing import Signature
from .samples import Samples
from .wording import counted, listing


@dataclass(frozen=True, eq=False)
class TypeModel:
    """What was learned of one electrode type: its channels, their signal and their reference."""

    names: tuple[str, ...]
    signal: SignalModel
    signature: Signature


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """How channels relate, for ``repair(inst, model=model)``.

    :func:`fit` makes one of a session, and :func:`fit_study` one of a cap.

    Attributes
    ----------
    sfreq : float or None
        The session's sampling rate. A study has none.
    parts : dict of str to TypeModel
        What was learned of the session, by channel type.
    study : Template or None
        What was learned of other people's EEG.
    whole_session : bool
        Whether it is of the very runs that it serves, as in :func:`repair_runs`. It is not saved.
    """

    sfreq: float | None
    parts: dict[str, TypeModel]
    study: Template | None = None
    whole_session: bool = False

    @property
    def ch_names(self) -> list[str]:
        """The channels that had enough good data to be learned."""
        own = [name for part in self.parts.values() for name in part.names]
        return list(dict.fromkeys([*own, *(self.study.channels if self.study else ())]))

    @property
    def rank(self) -> dict[str, tuple[int, ...]]:
        """The ranks, by channel type."""
        signals = {kind: part.signal for kind, part in self.parts.items()}
        return {kind: (x.reference.rank, x.sources.time_rank) for kind, x in signals.items()}

    def save(self, fname: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as HDF5, for :func:`read_model`. It appears whole or not at all."""
        model_format.write(self, fname, overwrite)

    def _match(self, samples: Samples, found: Survey) -> dict[str, Priors]:
        """Return what is known of each type that the model has, or refuse the recording."""
        layout, matched = samples.layout, {}
        if self.sfreq and not options.same_rate(layout.sfreq, self.sfreq):
            raise ValueError(
                f"The model has a sampling rate of {self.sfreq:g} Hz, and this recording "
                f"{layout.sfreq:g} Hz. Repair before resampling, or fit at this rate."
            )
        for kind in filter(self.parts.__contains__, found.groups):
            part, names = self.parts[kind], layout.names(found.groups[kind])
            rows = np.array([names.index(name) if name in names else -1 for name in part.names])
            if (rows < 0).all():
                continue
            if reason := part.signature.conflict(Signature.of(samples, found, kind)):
                raise ValueError(
                    f"The model does not fit this recording: {reason}. Fit and repair runs as they "
                    "were recorded, before any referencing."
                )
            matched[kind] = Priors(part.signal, rows, own_run=self.whole_session)
        if not matched and self._study_of(layout.names(found.groups.get("eeg", []))) is None:
            raise ValueError(
                f"The model's channels ({listing(self.ch_names, 4)}) match none of this "
                f"recording's ({listing(layout.names(found.rows), 4)}) by name and type. Use "
                "rename_channels, or fit a model on this session."
            )
        return matched

    def _study_of(self, names: Sequence[str]) -> np.ndarray | None:
        """Return the study's covariances of these EEG channels; None if it has none of them."""
        if self.study is None or not names:
            return None
        study = replace(self.study, names=tuple(channels.sites(self.study.names)))
        covariance = study.over(channels.sites(names))
        return covariance if covariance.any() else None

    def __repr__(self) -> str:
        facts = [counted(len(part.names), f"{kind} channel") for kind, part in self.parts.items()]
        if self.parts:
            facts.append(f"{self.sfreq:g} Hz")
        if study := self.study:
            people = counted(int(study.counts.max()), "recording")
            facts.append(f"a study of {counted(len(study.channels), 'eeg channel')} in {people}")
        return f"<Model | {', '.join(facts)}>"


def priors_of(
    model: Model | None, samples: Samples, found: Survey, withheld: dict[str, list[int]]
) -> dict[str, Priors]:
    """Return what is known of each type from outside it, or refuse a model that does not fit."""
    matched, priors = model._match(samples, found) if model else {}, {}
    spared = [row for rows in withheld.values() for row in rows]
    for kind, rows in found.groups.items():
        study = model._study_of(samples.layout.names(rows)) if model and kind == "eeg" else None
        own = tuple(np.flatnonzero(np.isin(rows, spared)).tolist())
        priors[kind] = replace(matched.get(kind, Priors()), study=study, withheld=own)
    return priors


def read_model(fname: str | os.PathLike) -> Model:
    """Read what :meth:`Model.save` wrote.

    Parameters
    ----------
    fname : path-like
        The HDF5 file.

    Returns
    -------
    model : Model
        The model.
    """
    fields, parts = model_format.read(fname)
    return Model(**fields, parts={kind: TypeModel(*part) for kind, part in parts.items()})
