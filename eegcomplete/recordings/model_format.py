"""A model's HDF5 layout, which docs/formats.md describes. Only `read` knows the older ones."""

from __future__ import annotations

import os
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..signals.dead.study import Template
from ..signals.model.reference import Reference
from ..signals.model.signal import Level, OutlierStatistics, SignalModel, window_covariance
from ..signals.model.sources import Sources
from ..signals.robust.edges import edge_filters
from ..signals.runs import Runs
from . import files
from .referencing import Signature

if TYPE_CHECKING:
    from .model import Model

VERSION = 3
_DRAWN = 20_000  # samples, from which a model of format 1 gets what it lacks

# Each dataset of a channel type, and the attribute of `SignalModel` that it holds.
_SCHEMA = {
    "sources/sfreq": "sources.sfreq",
    "sources/unmixing": "sources.unmixing",
    "sources/filters": "sources.filters",
    "sources/covariance": "sources.covariance",
    "sources/drift_variance": "sources.drift_variance",
    "sources/variance_inflation": "sources.variance_inflation",
    "sources/projector": "sources.projector",
    "reference/covariance": "reference.covariance",
    "reference/null": "reference.null",
    "reference/sum_size": "reference.sum_size",
    "reference/whole_null_space": "reference.whole_null_space",
    "level/mean": "level.mean",
    "level/spread": "level.spread",
    "level/swing": "level.swing",
    "level/per_stretch": "level.per_stretch",
    "outliers/scale": "statistics.scale",
    "outliers/calibration": "statistics.calibration",
    "outliers/mean_power": "statistics.mean_power",
    "outliers/peak_power": "statistics.peak_power",
    "outliers/outlier_power": "statistics.outlier_power",
    "outliers/filters": "statistics.filters",
}
_TERMS: dict[str, Any] = {
    "sources": Sources,
    "reference": Reference,
    "level": Level,
    "statistics": OutlierStatistics,
}

Datasets = dict[str, Any]


def write(model: Model, fname: str | os.PathLike, overwrite: bool) -> None:
    """Write a model in the current format."""
    header: dict[str, Any] = {"sfreq": model.sfreq, "parts": {}}
    for kind, part in model.parts.items():
        known = part.signature
        stated = {
            "rereferenced": known.rereferenced,
            "averaged": known.averaged,
            "zero": known.zero,
        }
        header["parts"][kind] = {"names": part.names, "reference": stated}
    if model.study:
        header["study"] = {"names": model.study.names}
    with files.writing(fname, "model", VERSION, header, overwrite) as file:
        if model.study:
            files.store(file, "study/covariance", model.study.covariance)
            files.store(file, "study/counts", model.study.counts)
        for kind, part in model.parts.items():
            for name, attribute in _SCHEMA.items():
                files.store(file, f"{kind}/{name}", attrgetter(attribute)(part.signal))


def read(fname: str | os.PathLike) -> tuple[dict[str, Any], dict[str, tuple]]:
    """Return the fields of a `Model` but its parts, and those of each `TypeModel` in order."""
    with files.reading(fname, "model", VERSION) as (header, file):
        parts = {kind: _part(entry, file[kind]) for kind, entry in header["parts"].items()}
        study = None
        if "study" in header:
            arrays = file["study/covariance"][()], file["study/counts"][()]
            study = Template(tuple(header["study"]["names"]), *arrays)
        return {"sfreq": header["sfreq"], "study": study}, parts


def _part(entry: dict, group: h5py.Group) -> tuple[tuple[str, ...], SignalModel, Signature]:
    stored = {
        f"{term}/{name}": dataset[()]
        for term, members in group.items()
        if isinstance(members, h5py.Group)
        for name, dataset in members.items()
    }
    for upgrade in (_from_format_1, _from_format_2)[group.file.attrs["version"] - 1 :]:
        stored = upgrade(stored)
    signal = SignalModel(**{term: _term(term, stored) for term in _TERMS})
    names, stated = tuple(entry["names"]), entry["reference"]
    flags = stated["rereferenced"], stated["averaged"], tuple(stated["zero"])
    return names, signal, Signature(*flags, names, signal.reference)


def _term(term: str, stored: Datasets) -> Any:
    """Build one term of the model from its datasets."""
    own = {name: place.split(".") for name, place in _SCHEMA.items() if place.startswith(term)}
    return _TERMS[term](**{field: stored[name] for name, (_, field) in own.items()})


def _from_format_1(stored: Datasets) -> Datasets:
    """Format 1 holds the sources alone, with no reference. They imply the other terms."""
    renamed = {"prior/wander": "prior/drift_variance", "prior/excess": "prior/variance_inflation"}
    stored = {renamed.get(old, old).replace("prior/", "sources/"): x for old, x in stored.items()}
    ones = np.ones(len(stored["sources/filters"]))
    plain = _term("sources", stored | {"sources/projector": np.diag(ones)})
    sources = plain.referenced(
        Reference.of_bands(plain.covariance, stored["sources/null"]).projector
    )
    scale = np.sqrt(window_covariance(sources).diagonal())
    drawn = sources.simulate(_DRAWN, np.random.default_rng(0))
    return stored | {
        "sources/unmixing": sources.unmixing,
        "sources/filters": sources.filters,
        "sources/projector": sources.projector,
        "level/mean": np.zeros((len(ones), 1)),
        "level/spread": np.sqrt(sources.covariance.sum(0).diagonal()),
        "level/per_stretch": True,
        "noise/scale": scale,
        "noise/swing": scale,
        "noise/usual": ones,
        "noise/power": ones,
        "noise/loudest": ones,
        "noise/fault_power": 0 * ones,
        "noise/filters": edge_filters(drawn, Runs(), np.array([_DRAWN]), scale),
    }


def _from_format_2(stored: Datasets) -> Datasets:
    """Format 2 holds a second covariance, which is now derived from the sources."""
    reference = Reference.of_bands(stored["sources/covariance"], stored["sources/null"])
    removed = len(reference.covariance) - stored["sources/projector"].trace()
    return stored | {
        "reference/covariance": reference.covariance,
        "reference/null": reference.null,
        "reference/sum_size": reference.sum_size,
        "reference/whole_null_space": removed > 1.5,
        "level/swing": stored["noise/swing"],
        "outliers/scale": stored["noise/scale"],
        "outliers/calibration": stored["noise/usual"],
        "outliers/mean_power": stored["noise/power"],
        "outliers/peak_power": stored["noise/loudest"],
        "outliers/outlier_power": stored["noise/fault_power"],
        "outliers/filters": stored["noise/filters"],
    }
