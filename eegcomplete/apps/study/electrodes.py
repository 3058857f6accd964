"""``electrodes.tsv`` and ``coordsystem.json``: positions, and their copies in a derivative."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne_bids import BIDSPath

from ...recordings.channels import ELECTRODES, locations
from ...recordings.tables import EMPTY, Row, read_table
from ..channels import Names
from .sidecars import (
    Sidecars,
    each_path,
    entity,
    read_json,
    source_uri,
    spell_numbers,
    starting_with,
)

_AXES = ("x", "y", "z")
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
# Their x points to the nose and their y to the left ear. MNE's x points right and its y ahead.
_NOSE_FIRST = ("CTF", "4DBti", "KitYokogawa", "EEGLAB", "EEGLAB-HJ")
_PREFIXES = {"eeg": "EEG", "meg": "EEG", "ieeg": "iEEG"}
_OWN_POSITIONS = (
    "The head frame of MNE: x to the right, y ahead and z up. The positions are those of the "
    "source's data file or, where that has none, of the montage that *_repair.json names. A "
    "standard montage was not measured on this participant."
)


def read_electrodes(path: Path) -> list[Row]:
    """Read a table of positions."""
    rows = read_table(path, ("name", *_AXES), ("size", "impedance"))
    spell_numbers(rows, _AXES, ("size", "impedance"))
    return rows


def apply_positions(raw: mne.io.BaseRaw, sidecars: Sidecars, datatype: str) -> None:
    """Place the electrodes by the coordinate space that places the most of them."""
    places = _best_positions(raw, sidecars, datatype)
    if places and not (datatype == "meg" and raw.info["dig"]):  # a montage replaces the head shape
        montage = mne.channels.make_dig_montage(places, coord_frame="head")
        raw.set_montage(montage, on_missing="ignore", verbose="error")


def _best_positions(
    raw: mne.io.BaseRaw, sidecars: Sidecars, datatype: str
) -> dict[str, np.ndarray]:
    tables = reversed(sidecars.named("electrodes.tsv"))
    return max((_positions(raw, path, sidecars, datatype) for path in tables), key=len, default={})


def _positions(
    raw: mne.io.BaseRaw, path: Path, sidecars: Sidecars, datatype: str
) -> dict[str, np.ndarray]:
    system = sidecars.metadata("coordsystem", entity(path, "space-"))
    frame, unit = (system.get(f"{_PREFIXES[datatype]}Coordinate{k}") for k in ("System", "Units"))
    types = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    names, places = Names(raw.ch_names), {}
    for row in read_electrodes(path):
        if row["name"] not in names or EMPTY in (cells := [row[axis] for axis in _AXES]):
            continue  # such as the ground, or a contact that was not recorded
        if (name := names.one(row["name"])) in places:
            raise row.error(f"{name} is listed twice. Keep one row for each electrode.")
        x, y, z = np.array(cells, float) * _METRES.get(str(unit), 1.0)
        places[name] = np.array([-y, x, z] if frame in _NOSE_FIRST else [x, y, z])
    return {name: place for name, place in places.items() if types[name] in ELECTRODES}


def spatial_files(raw: mne.io.BaseRaw, sidecars: Sidecars, name: BIDSPath) -> dict[Path, Any]:
    """Return the rows or the JSON object of each file of positions, by its path from the root.

    They are the source's, unless those place no electrode of ``raw`` and something else did: the
    data file, or a montage. ``name`` is that of the source's recording.
    """
    electrodes = np.isin(raw.get_channel_types(), ELECTRODES)
    is_placed = np.isfinite(locations(raw.info)[electrodes]).any()
    # A MEG recording's FIF file holds its positions itself.
    if name.datatype != "meg" and is_placed and not _best_positions(raw, sidecars, name.datatype):
        return _new_files(raw, np.flatnonzero(electrodes), name)
    return _copied_files(sidecars, name.root, name.datatype)


def _new_files(raw: mne.io.BaseRaw, rows: np.ndarray, name: BIDSPath) -> dict[Path, Any]:
    """Describe the positions in ``raw``. Each run gets a table, as data files may differ."""
    table, points = [], locations(raw.info)
    for row in rows:
        cells = [f"{value:.9f}" if np.isfinite(value) else EMPTY for value in points[row]]
        table.append(Row(name=raw.ch_names[row], **dict(zip(_AXES, cells, strict=True))))
        if name.datatype == "ieeg":
            table[-1]["size"] = EMPTY
    prefix = _PREFIXES[name.datatype]
    system = {
        # CapTrak is MNE's head frame under another name, but BIDS has it for EEG only.
        f"{prefix}CoordinateSystem": "CapTrak" if name.datatype == "eeg" else "Other",
        f"{prefix}CoordinateUnits": "m",
        f"{prefix}CoordinateSystemDescription": _OWN_POSITIONS,
    }
    labels = {"sub": name.subject, "ses": name.session, "task": name.task, "acq": name.acquisition}
    stem = "_".join(f"{key}-{label}" for key, label in labels.items() if label)
    run = f"_run-{name.run}" if name.run else ""  # a coordinate system may name no run
    folder = name.directory.relative_to(name.root)
    return {
        folder / f"{stem}{run}_electrodes.tsv": table,
        folder / f"{stem}_coordsystem.json": system,
    }


def _copied_files(sidecars: Sidecars, root: Path, datatype: str) -> dict[Path, Any]:
    files: dict[Path, Any] = {}
    first = ("name", *_AXES, "size") if datatype == "ieeg" else ("name", *_AXES)
    for path in sidecars.spatial:
        name = path.relative_to(root)
        if path.suffix == ".json":
            files[name] = _pointing_to_source(read_json(path), name, datatype)
        else:
            files[name] = [starting_with(first, row) for row in read_electrodes(path)]
    for path in sidecars.named("electrodes.tsv"):
        space, name = entity(path, "space-"), path.relative_to(root)
        if space and "SpatialReference" not in sidecars.metadata("electrodes", space):
            # A derivative must say what its space refers to: it is that of the source's table.
            described = files.setdefault(name.with_suffix(".json"), {})
            described["SpatialReference"] = source_uri(name.as_posix())
    return files


def _pointing_to_source(content: dict[str, Any], name: Path, datatype: str) -> dict[str, Any]:
    """Let the paths of images, which stay in the source, lead there."""

    def moved(text: str) -> str:
        if text.startswith("bids:") and not text.startswith("bids::"):
            return text
        # Without "bids::", a path starts at the subject's folder, but for iEEG at the root.
        whole = text.startswith(("bids::", "sub-")) or datatype == "ieeg"
        return source_uri(text.removeprefix("bids::") if whole else f"{name.parts[0]}/{text}")

    for field in {"IntendedFor", "AnatomicalImage"} & content.keys():
        content[field] = each_path(moved, content[field])
    return content
