"""A log's HDF5 layout, which docs/formats.md describes."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..signals.runs import Runs
from . import files
from .layout import Layout

if TYPE_CHECKING:
    from .log import RepairLog

VERSION = 2

_TEXTS = ("rebuilt", "bads", "notes", "suspects")  # tuples of strings, in the header
_GROUPS = ("causes", "left", "estimators")  # of masks, whose names are in the header
_ARRAYS = ("errors", "unobserved")
_OPTIONAL = ("selection", "deviations", "rms")  # arrays that may be None


def write(log: RepairLog, fname: str | os.PathLike, overwrite: bool) -> None:
    """Write a log in the current format."""
    header = {
        "settings": log.settings,
        **{name: getattr(log, name) for name in _TEXTS},
        "layout": asdict(log.layout),
        **{group: [*getattr(log, group)] for group in _GROUPS},
    }
    masks = {"filled": log.filled}
    for group in _GROUPS:
        masks |= {f"{group}/{i}": runs for i, runs in enumerate(getattr(log, group).values())}
    with files.writing(fname, "log", VERSION, header, overwrite) as file:
        for name, runs in masks.items():
            files.store(file, name, np.column_stack([runs.channel, runs.start, runs.stop]))
        for name in (*_ARRAYS, *_OPTIONAL):
            if getattr(log, name) is not None:
                files.store(file, name, getattr(log, name))
        fits = file.create_group("fits", track_order=True)
        for kind, fit in log.fits.items():
            for name, value in asdict(fit).items():
                files.store(fits, f"{kind}/{name}", value)


def read(fname: str | os.PathLike) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the fields of a `RepairLog` but its fits, and those of each type's `Fit`."""
    with files.reading(fname, "log", VERSION) as (header, file):
        header = {"suspects": (), "estimators": ()} | header  # which format 1 lacks
        fields = {
            "layout": Layout(**files.tuples(header["layout"])),
            "settings": files.tuples(header["settings"]),
            "filled": _runs(file["filled"]),
            **{name: tuple(header[name]) for name in _TEXTS},
            **{name: file[name][()] for name in _ARRAYS},
            **{name: file[name][()] for name in _OPTIONAL if name in file},
        }
        for group in _GROUPS:
            fields[group] = {n: _runs(file[f"{group}/{i}"]) for i, n in enumerate(header[group])}
        return fields, {kind: _fit(group) for kind, group in file["fits"].items()}


def _runs(table: h5py.Dataset) -> Runs:
    return Runs.of(*table[()].T)


def _fit(group: h5py.Group) -> dict[str, Any]:
    return {
        **{name: group[name][()] for name in ("rows", "component_power", "history")},
        "rank": tuple(group["rank"][()].tolist()),
        "data_rank": int(group["data_rank"][()]),
        "converged": bool(group["converged"][()]),
    }
