"""A model's HDF5 layout, which docs/formats.md describes."""

from __future__ import annotations

import os
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..signals.model.fit import SignalModel, simulated
from ..signals.model.level import Level
from ..signals.model.noise import SensorNoise
from ..signals.model.sources import Sources
from ..signals.model.study import Template
from . import files
from .referencing import Signature

if TYPE_CHECKING:
    from .model import Model

_TERMS: dict[str, Any] = {"sources": Sources, "level": Level, "noise": SensorNoise}
_RENAMED = {"wander": "drift_variance", "excess": "variance_inflation"}  # since format 1


def write(model: Model, fname: str | os.PathLike, overwrite: bool) -> None:
    """Write a model in the current format."""
    header: dict[str, Any] = {"sfreq": model.sfreq, "method": model.method, "parts": {}}
    for kind, part in model.parts.items():
        reference = {key: value for key, value in vars(part.signature).items() if key != "spread"}
        header["parts"][kind] = {"names": part.names, "reference": reference}
    if model.study:
        header["study"] = {"names": model.study.names}
    with files.writing(fname, "model", header, overwrite) as file:
        if model.study:
            files.store(file, "study/covariance", model.study.covariance)
            files.store(file, "study/counts", model.study.counts)
        for kind, part in model.parts.items():
            files.store(file, f"{kind}/covariance", part.signature.spread)
            for term in _TERMS:
                values = getattr(part.signal, term)
                for field in fields(values):
                    files.store(file, f"{kind}/{term}/{field.name}", getattr(values, field.name))


def read(fname: str | os.PathLike) -> tuple[dict[str, Any], dict[str, tuple]]:
    """Return the fields of a `Model` but its parts, and those of each `TypeModel` in order."""
    with files.reading(fname, "model") as (header, file):
        parts = {kind: _part(entry, file[kind]) for kind, entry in header["parts"].items()}
        study = None
        if "study" in header:
            arrays = file["study/covariance"][()], file["study/counts"][()]
            study = Template(tuple(header["study"]["names"]), *arrays)
        return {"sfreq": header["sfreq"], "method": header["method"], "study": study}, parts


def _part(entry: dict, group: h5py.Group) -> tuple[tuple[str, ...], SignalModel, Signature]:
    names = tuple(entry["names"])
    signature = Signature(**files.tuples(entry["reference"]), spread=group["covariance"][()])
    if group.file.attrs["version"] == 1:
        # Format 1 holds the sources alone, which imply the other terms.
        stored = {_RENAMED.get(name, name): item[()] for name, item in group["prior"].items()}
        return names, simulated(Sources(**stored, projector=np.eye(len(names)))), signature
    terms = {
        term: kind(**{field.name: group[f"{term}/{field.name}"][()] for field in fields(kind)})
        for term, kind in _TERMS.items()
    }
    return names, SignalModel(**terms), signature
