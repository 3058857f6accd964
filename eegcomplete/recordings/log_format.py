"""A log's HDF5 layout, which docs/formats.md describes. Only `read` knows the older one."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..signals.fill import Estimator
from ..signals.runs import Runs
from . import files
from .layout import Layout

if TYPE_CHECKING:
    from .log import RepairLog

VERSION = 2

# Each entry of the file, and the attribute of `RepairLog` that it holds.
_TEXTS = {"rebuilt": "rebuilt", "bads": "bads", "notes": "notes", "suspects": "suspects"}  # header
_GROUPS = {"causes": "causes", "left": "left", "estimators": "estimators"}  # of named masks
_ARRAYS = {  # those that are None are left out
    "errors": "_errors",
    "unobserved": "unobserved",
    "selection": "selection",
    "deviations": "_deviations",
    "rms": "_rms",
}
_LAYOUT = ("kind", "ch_names", "ch_types", "sfreq", "shape", "tmin", "meas_date", "conditions")
_FIT = ("rows", "rank", "data_rank", "component_power", "history", "converged")


def write(log: RepairLog, fname: str | os.PathLike, overwrite: bool) -> None:
    """Write a log in the current format."""
    header = {
        "settings": log.settings,
        "examined": log.examined,
        "layout": {name: getattr(log._layout, name) for name in _LAYOUT},
        **{name: [*getattr(log, field)] for name, field in (_TEXTS | _GROUPS).items()},
    }
    masks = {"filled": log._filled}
    for name, field in _GROUPS.items():
        masks |= {f"{name}/{i}": runs for i, runs in enumerate(getattr(log, field).values())}
    with files.writing(fname, "log", VERSION, header, overwrite) as file:
        for name, runs in masks.items():
            files.store(file, name, np.column_stack([runs.channel, runs.start, runs.stop]))
        for name, field in _ARRAYS.items():
            if getattr(log, field) is not None:
                files.store(file, name, getattr(log, field))
        fits = file.create_group("fits", track_order=True)
        for kind, fit in log._fits.items():
            for name in _FIT:
                files.store(fits, f"{kind}/{name}", getattr(fit, name))


def read(fname: str | os.PathLike) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the fields of a `RepairLog` but its fits, and those of each type's `Fit`."""
    with files.reading(fname, "log", VERSION) as (header, file):
        fields = {
            "_layout": Layout(**files.tuples({name: header["layout"][name] for name in _LAYOUT})),
            "settings": files.tuples(header["settings"]),
            "examined": header.get("examined"),
            "_filled": _runs(file["filled"]),
            **{field: tuple(header.get(name, ())) for name, field in _TEXTS.items()},
            **{field: file[name][()] for name, field in _ARRAYS.items() if name in file},
        }
        for name, field in _GROUPS.items():
            keys = enumerate(header.get(name, ()))
            fields[field] = {key: _runs(file[f"{name}/{index}"]) for index, key in keys}
        if not fields["estimators"]:
            fields["estimators"] = _estimators_of_format_1(fields)
        return fields, {kind: _fit(group) for kind, group in file["fits"].items()}


def _estimators_of_format_1(fields: dict[str, Any]) -> dict[str, Runs]:
    """Format 1 does not store what made each fill, but its settings say."""
    settings, filled = fields["settings"], fields["_filled"]
    rebuilt = filled[np.isin(fields["_layout"].names(filled.channel), fields["rebuilt"])]
    main = Estimator.LOW_RANK
    if settings["prior"]:
        soft = (settings["method"], settings["rank"]) == ("tucker", "auto")
        main = Estimator.CONDITIONAL_MEAN if soft else Estimator.WITH_PRIOR
    made = {main: filled - rebuilt, Estimator.FIXED_SUM: rebuilt}
    return {str(name): runs for name, runs in made.items() if runs}


def _runs(table: h5py.Dataset) -> Runs:
    return Runs.of(*table[()].T)


def _fit(group: h5py.Group) -> dict[str, Any]:
    return {
        **{name: group[name][()] for name in ("rows", "component_power", "history")},
        "rank": tuple(group["rank"][()].tolist()),
        "data_rank": int(group["data_rank"][()]),
        "converged": bool(group["converged"][()]),
    }
