"""The tables and metadata beside a BIDS recording, checked and in their standard form."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
from mne_bids import BIDSPath

from ...recordings.wording import listing
from ..channels import Names
from ..tables import EMPTY, Row, read_table, write_table

# The first of these that holds anything names the events, as in MNE-BIDS.
LABEL_COLUMNS = ("trial_type", "stim_type", "value")
_TYPES = {"stim": "TRIG", "bio": "MISC", "temperature": "TEMP"}
_KNOWN_TYPES = """
    EEG ECOG SEEG DBS EOG HEOG VEOG ECG EMG TRIG MISC REF RESP GSR TEMP PPG AUDIO EYEGAZE PUPIL
    SYSCLOCK ADC DAC PD OTHER BIO
"""


@dataclass(frozen=True)
class Sidecars:
    """What BIDS says of one recording, with inheritance resolved.

    ``tables`` and ``metadata`` go by suffix, such as "channels"; ``files`` is where they came from.
    """

    tables: dict[str, list[Row]]
    metadata: dict[str, dict[str, Any]]
    files: list[Path]

    @classmethod
    def read(cls, source: BIDSPath, info: mne.Info) -> Sidecars:
        """Read the sidecars of a recording whose data file has the channels of ``info``."""
        tables, files = {"channels": _channels_of(info)}, []
        metadata: dict[str, dict[str, Any]] = {}
        readers = {
            "channels": lambda path: _read_channels(path, info),
            "events": _read_events,
            "electrodes": _read_electrodes,
        }
        for suffix, reader in readers.items():
            for path in _applicable(source, suffix, ".tsv")[-1:]:
                tables[suffix] = reader(path)
                files.append(path)
        for suffix in (source.suffix, "coordsystem", *readers):
            for path in _applicable(source, suffix, ".json"):
                metadata[suffix] = metadata.get(suffix, {}) | read_json(path)
                files.append(path)
        return cls(tables, metadata, files)

    def write(self, target: BIDSPath, folder: Path) -> None:
        """Write the sidecars into a folder, under the names that go with ``target``."""
        for suffix, rows in self.tables.items():
            if rows:
                write_table(folder / self._name(target, suffix, ".tsv"), rows)
        for suffix, content in self.metadata.items():
            if suffix in (target.suffix, "coordsystem") or self.tables.get(suffix):
                write_json(folder / self._name(target, suffix, ".json"), content)

    def _name(self, target: BIDSPath, suffix: str, extension: str) -> str:
        if suffix in ("electrodes", "coordsystem"):
            # Runs share these files, so they keep the name that they have in the source.
            return next(p.name for p in self.files[::-1] if p.name.endswith(suffix + extension))
        return target.copy().update(suffix=suffix, extension=extension).basename


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object in UTF-8: {error}") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a JSON object."""
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _applicable(source: BIDSPath, suffix: str, extension: str) -> list[Path]:
    """Return the sidecars that a recording inherits, the most specific last."""
    own, found = set(source.basename.split("_")[:-1]), []
    relative = source.directory.relative_to(source.root)
    for folder in (*reversed(relative.parents), relative):
        names = (source.root / folder).glob(f"*{suffix}.*")
        for path in sorted(names, key=lambda path: (path.name.count("_"), path.name)):
            *entities, last = path.name.split("_")
            if {entity for entity in entities if not entity.startswith("space-")} <= own:
                found.append((path, last))
    paths = [path for path, last in found if last == suffix + extension]
    if extension == ".tsv" and not paths:
        for path, _ in found:
            if path.suffix in (".txt", ".csv", ".xlsx", ".TSV"):
                raise ValueError(f"{path} would be ignored. Save it as text, ending in .tsv.")
    return paths


def _channels_of(info: mne.Info) -> list[Row]:
    return [
        Row(
            name=name,
            type=_TYPES.get(kind, kind.upper()),
            units=EMPTY,
            status="bad" if name in info["bads"] else "good",
        )
        for name, kind in zip(info.ch_names, info.get_channel_types(), strict=True)
    ]


def _read_channels(path: Path, info: mne.Info) -> list[Row]:
    """Return a row for each channel, in the order of the data."""
    names, rows = Names(info.ch_names), {}
    for row in read_table(path, ("name", "type"), ("units", "status", "status_description")):
        try:
            name = names.one(row["name"])
        except ValueError as error:
            raise row.error(str(error)) from None
        if name in rows:
            raise row.error(f"{name} is listed twice. Keep one row for each channel.")
        if row["type"].upper() not in _KNOWN_TYPES.split():
            raise row.error(f"{row['type']!r} is no channel type. Use one such as EEG or MISC.")
        row.update(name=name, type=row["type"].upper(), status=_status(row))
        rows[name] = row
    stored = _channels_of(info)
    if absent := [r["name"] for r in stored if r["name"] not in rows and r["type"] != "TRIG"]:
        raise ValueError(f"{path} has no row for {listing(absent)}. List every channel.")
    return [rows.get(row["name"], row) for row in stored]


def _status(row: Row) -> str:
    status = row.get("status", EMPTY).casefold()
    if status not in ("good", "bad", EMPTY):
        raise row.error(f"the status {row['status']!r} must be good, bad or n/a.")
    for column, cell in row.items():
        if status == EMPTY and cell.casefold() == "bad":
            raise row.error(f"'bad' stands under {column!r}. Put it in a column named status.")
    return status


def _read_events(path: Path) -> list[Row]:
    rows = read_table(path, ("onset", "duration"), (*LABEL_COLUMNS, "sample", "channel"))
    return _with_numbers(rows, ("onset", "duration"))


def _read_electrodes(path: Path) -> list[Row]:
    return _with_numbers(read_table(path, ("name", "x", "y", "z")), ("x", "y", "z"))


def _with_numbers(rows: list[Row], columns: tuple[str, ...]) -> list[Row]:
    for row in rows:
        for column in columns:
            if row[column].casefold() not in (EMPTY, "nan"):
                row[column] = repr(row.number(column))
            else:
                row[column] = EMPTY
    return rows
