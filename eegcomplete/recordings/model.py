"""What other recordings teach: a model of one session's channels, or of a study's cap."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

import h5py
import mne
import numpy as np

from ..signals import pipeline
from ..signals.fill.regression import Prior
from ..signals.model.fit import SignalModel, simulated
from ..signals.model.level import Level
from ..signals.model.noise import SensorNoise
from ..signals.model.sources import Sources
from ..signals.model.study import Template
from ..signals.outcome import Settings
from ..signals.runs import Runs
from ..signals.track import Track
from . import channels, files, options
from .finding import DETECT, Search, Survey, opened, require_signal, survey
from .layout import Recording
from .referencing import Signature
from .samples import Samples
from .wording import counted, listing

_RATES = 1e-4  # relative; files round a rate such as 999.412 Hz in different ways
_TERMS: dict[str, Any] = {"sources": Sources, "level": Level, "noise": SensorNoise}
_RENAMED = {"wander": "drift_variance", "excess": "variance_inflation"}  # since version 1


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
    method : str
        The method that it was fitted for.
    parts : dict of str to TypeModel
        What was learned of the session, by channel type.
    study : Template or None
        What was learned of other people's EEG.
    """

    sfreq: float | None
    method: str
    parts: dict[str, TypeModel]
    study: Template | None = None

    @property
    def ch_names(self) -> list[str]:
        """The channels that had enough good data to be learned."""
        own = [name for part in self.parts.values() for name in part.names]
        return list(dict.fromkeys([*own, *(self.study.channels if self.study else ())]))

    @property
    def rank(self) -> dict[str, tuple[int, ...]]:
        """The ranks, by channel type."""
        return {
            kind: tuple(map(int, part.signal.sources.rank)) for kind, part in self.parts.items()
        }

    def save(self, fname: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as HDF5, for :func:`read_model`. It appears whole or not at all."""
        header: dict[str, Any] = {"sfreq": self.sfreq, "method": self.method, "parts": {}}
        for kind, part in self.parts.items():
            reference = {
                key: value for key, value in vars(part.signature).items() if key != "spread"
            }
            header["parts"][kind] = {"names": part.names, "reference": reference}
        if self.study:
            header["study"] = {"names": self.study.names}
        with files.writing(fname, "model", header, overwrite) as file:
            if self.study:
                files.store(file, "study/covariance", self.study.covariance)
                files.store(file, "study/counts", self.study.counts)
            for kind, part in self.parts.items():
                files.store(file, f"{kind}/covariance", part.signature.spread)
                for term in _TERMS:
                    values = getattr(part.signal, term)
                    for field in fields(values):
                        files.store(
                            file, f"{kind}/{term}/{field.name}", getattr(values, field.name)
                        )

    def match(self, samples: Samples, found: Survey) -> dict[str, Prior]:
        """Return each type's prior with its channels' rows, or refuse the recording."""
        layout, matched = samples.layout, {}
        if self.sfreq and not np.isclose(layout.sfreq, self.sfreq, rtol=_RATES):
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
            matched[kind] = part.signal.sources, rows
        if not matched and self.usual(layout.names(found.groups.get("eeg", []))) is None:
            raise ValueError(
                f"The model's channels ({listing(self.ch_names, 4)}) match none of this "
                f"recording's ({listing(layout.names(found.rows), 4)}) by name and type. Use "
                "rename_channels, or fit a model on this session."
            )
        return matched

    def usual(self, names: Sequence[str]) -> np.ndarray | None:
        """Return the study's covariances of these EEG channels; None if it has none of them."""
        if self.study is None or not names:
            return None
        study = replace(self.study, names=tuple(channels.sites(self.study.names)))
        covariance = study.over(channels.sites(names))
        return covariance if covariance.any() else None

    def __repr__(self) -> str:
        facts = [counted(len(part.names), f"{kind} channel") for kind, part in self.parts.items()]
        if self.parts:
            facts.append(f"{self.sfreq:g} Hz, {self.method}")
        if study := self.study:
            people = counted(int(study.counts.max()), "recording")
            facts.append(f"a study of {counted(len(study.channels), 'eeg channel')} in {people}")
        return f"<Model | {', '.join(facts)}>"


def fit(
    inst: Recording | Sequence[Recording],
    *,
    method: str = "tucker",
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
    method : {"tucker", "tt"}
        Kept as a label. Both methods use the same prior, so a model serves either.
    picks, detect, annotations, random_state, verbose
        As in :func:`repair`.

    Returns
    -------
    model : Model
        For ``repair(other_run, model=model)``.
    """
    search = Search(picks=picks, detect=detect, annotations=annotations)
    settings = options.checked(method=method, random_state=random_state)
    with mne.use_log_level(verbose):
        runs = [opened(one, search) for one in (inst if isinstance(inst, list | tuple) else [inst])]
        rates = [samples.layout.sfreq for samples in runs]
        if not runs:
            raise ValueError("fit needs at least one recording, and got an empty list.")
        if not np.allclose(rates, rates[0], rtol=_RATES):
            raise ValueError(
                f"The runs' sampling rates differ ({listing(rates)} Hz). Resample them."
            )
        surveys = [survey(samples, search) for samples in runs]
        pairs = list(zip(runs, surveys, strict=True))
        for samples, found in pairs:
            require_signal(found, samples)
        parts = {}
        for kind in dict.fromkeys(kind for found in surveys for kind in found.groups):
            if part := _learn([pair for pair in pairs if kind in pair[1].groups], kind, settings):
                parts[kind] = part
    if not parts:
        raise ValueError("There is too little good data to fit a model. Give more or longer runs.")
    if notes := dict.fromkeys(note for found in surveys for note in found.notes):
        warnings.warn("\n".join(notes), RuntimeWarning, stacklevel=2)
    return Model(rates[0], method, parts)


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
        _spread_out(found.track(samples, kind), np.array([*map(names.index, some)]), len(names))
        for (samples, found), some in zip(runs, own, strict=True)
    ]
    if all(track.missing.length.sum() == len(names) * track.n_times for track in tracks):
        return None
    signal, rows = pipeline.learn(tracks, settings)
    signature = max(signatures, key=lambda mark: len(mark.names))
    return TypeModel(tuple(names[row] for row in rows), signal, signature)


def _spread_out(track: Track, rows: np.ndarray, n_channels: int) -> Track:
    """Move a track's channels to ``rows`` of a wider one, whose other channels are missing."""

    def widen(values: np.ndarray) -> np.ndarray:
        wide = np.full((n_channels, values.shape[1]), np.nan)
        wide[rows] = values
        return wide

    absent = Runs.of(np.setdiff1d(np.arange(n_channels), rows), 0, track.n_times)
    return replace(
        track,
        read=lambda start, stop: widen(track.read(start, stop)),
        positions=widen(track.positions),
        missing=track.missing.put(rows) | absent,
        suspect=track.suspect.put(rows),
        sensors=None,
    )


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
    with files.reading(fname, "model") as (header, file):
        parts = {kind: _part(entry, file[kind]) for kind, entry in header["parts"].items()}
        study = None
        if "study" in header:
            arrays = file["study/covariance"][()], file["study/counts"][()]
            study = Template(tuple(header["study"]["names"]), *arrays)
        return Model(header["sfreq"], header["method"], parts, study)


def _part(entry: dict[str, Any], group: h5py.Group) -> TypeModel:
    signature = Signature(**files.tuples(entry["reference"]), spread=group["covariance"][()])
    if group.file.attrs["version"] == 1:
        # Version 1 holds the sources alone, which imply the other terms.
        stored = {_RENAMED.get(name, name): item[()] for name, item in group["prior"].items()}
        sources = Sources(**stored, projector=np.eye(len(entry["names"])))
        return TypeModel(tuple(entry["names"]), simulated(sources), signature)
    terms = {
        term: kind(**{field.name: group[f"{term}/{field.name}"][()] for field in fields(kind)})
        for term, kind in _TERMS.items()
    }
    return TypeModel(tuple(entry["names"]), SignalModel(**terms), signature)
