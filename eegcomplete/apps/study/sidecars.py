"""Find the tables and metadata that apply to a BIDS recording, and read and write them."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...recordings.tables import EMPTY, Row

_TABLES = ("channels", "events", "electrodes")
SPATIAL = ("electrodes", "coordsystem")  # runs share these, and each coordinate space has its own
_NOT_READ = (".txt", ".csv", ".xlsx", ".TSV")


@dataclass(frozen=True)
class Sidecars:
    """The files that a recording inherits, the most specific last."""

    files: tuple[Path, ...]

    @classmethod
    def of(cls, path: Path, root: Path) -> Sidecars:
        """Find the sidecars of a data file, by the inheritance principle of BIDS."""
        *own, suffix = path.stem.split("_")
        endings = {f"{name}.json" for name in (suffix, "coordsystem", *_TABLES)}
        found: dict[object, Path] = {}
        misnamed = {}
        for folder in reversed(path.relative_to(root).parents):
            for file in sorted((root / folder).glob("*.*"), key=lambda f: (f.name.count("_"), f)):
                *entities, ending = file.name.split("_")
                kind = ending.partition(".")[0]
                free = ("space-",) if kind in SPATIAL else ()
                if any(name not in own and not name.startswith(free) for name in entities):
                    continue
                if ending in endings:
                    found[file] = file
                elif kind in _TABLES and ending == f"{kind}.tsv":
                    found[kind, entity(file, "space-")] = file  # tables replace, and do not merge
                elif kind in _TABLES and file.suffix in _NOT_READ:
                    misnamed[kind] = file
        sidecars = cls(tuple(found.values()))
        for kind, file in misnamed.items():
            if not sidecars.named(f"{kind}.tsv"):
                raise ValueError(f"{file} would be ignored. Save it as text, ending in .tsv.")
        return sidecars

    @property
    def spatial(self) -> list[Path]:
        """The electrode tables and coordinate systems, of every space."""
        return [file for file in self.files if file.stem.endswith(SPATIAL)]

    def named(self, ending: str) -> list[Path]:
        """Return the files with an ending such as "events.tsv"."""
        return [file for file in self.files if file.name.rpartition("_")[2] == ending]

    def table(self, suffix: str) -> Path | None:
        """Return the one table that counts, if there is any."""
        return next(reversed(self.named(f"{suffix}.tsv")), None)

    def metadata(self, suffix: str, space: str | None = None) -> dict[str, Any]:
        """Merge the JSON files of a suffix. Those of other coordinate spaces stay out."""
        merged: dict[str, Any] = {}
        for file in self.named(f"{suffix}.json"):
            if suffix not in SPATIAL or entity(file, "space-") in (None, space):
                merged |= read_json(file)
        return merged


def entity(path: Path, prefix: str) -> str | None:
    """Return the label after a prefix such as "task-" in a file's name."""
    parts = path.name.split("_")
    return next((part.removeprefix(prefix) for part in parts if part.startswith(prefix)), None)


def source_uri(relative: str) -> str:
    """Return the BIDS URI by which a derivative names a file of its source."""
    return f"bids:raw:{relative}"


def each_path(change: Callable[[str], str], paths: str | list[str]) -> str | list[str]:
    """Change a JSON field that holds one path or a list of them."""
    return change(paths) if isinstance(paths, str) else list(map(change, paths))


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object in UTF-8: {error}") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a JSON object."""
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def spell_numbers(rows: list[Row], required: Collection[str], others: Iterable[str] = ()) -> None:
    """Check the required numbers, and give all of them the decimal point that BIDS asks for."""
    for row in rows:
        for column in required:
            if row[column].casefold() in (EMPTY, "nan"):
                row[column] = EMPTY
            else:
                number = row.number(column)
                row[column] = row[column] if _is_plain(row[column]) else repr(number)
        for column in others:
            if "," in row.get(column, "") and _is_plain(row[column].replace(",", ".")):
                row[column] = row[column].replace(",", ".")


def _is_plain(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").replace(".", "", 1).isdecimal()


def starting_with(columns: Sequence[str], row: Mapping[str, str]) -> Row:
    """Put first the columns whose order BIDS fixes."""
    return Row({**dict.fromkeys(columns, EMPTY), **row})


def delimiters(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return, by column, what a table's JSON file declares to stand between a cell's values."""
    return {
        column: described["Delimiter"]
        for column, described in metadata.items()
        if isinstance(described, dict) and isinstance(described.get("Delimiter"), str)
    }


def with_levels(metadata: dict[str, Any], old: list[Row], new: list[Row]) -> dict[str, Any]:
    """Add the values that the repair brought into a table to its columns' "Levels"."""
    updated = dict(metadata)
    for column, described in metadata.items():
        if isinstance(described, dict) and isinstance(levels := described.get("Levels"), dict):
            before, after = ({row.get(column, EMPTY) for row in rows} for rows in (old, new))
            if between := delimiters(metadata).get(column):
                # BIDS means a list's values. Its validator looks up the whole cell.
                after |= {value for cell in after - before for value in cell.split(between)}
            added = dict.fromkeys(sorted(after - before - {EMPTY, *levels}), "Set by eegcomplete")
            updated[column] = described | {"Levels": levels | added}
    return updated
