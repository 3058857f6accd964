"""A recording's table of faults in the derivative, and the note of what the search had found."""

from __future__ import annotations

import filecmp
import hashlib
import itertools
import json
import shutil
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...recordings import fault_table
from ...recordings.tables import EMPTY, Row
from ..drafts import draft_of
from .sidecars import read_json, write_json

TABLE = "faults.tsv"
_WORKBOOKS = (".xlsx", ".xls", ".ods")  # refused, so that their edits are not passed over
_SAVED_AS = (".tsv", ".csv", ".txt", *_WORKBOOKS)
_MEANING = ("channel", "onset", "duration", "kind")


@dataclass(frozen=True)
class Listing:
    """What a search found. It lies beside the table, so that a review can be told from it.

    Attributes
    ----------
    rows : list of dict
        The table as it was first written.
    search, sources : dict
        The settings and the files that it depends on. Both are empty for a table from elsewhere.
    suspects, notes, examined
        What else a search for electrode faults showed. ``examined`` is None without one.
    runs : list of str
        The other runs that shared in the verdict on each channel.
    inspected : list of str
        The channels that look faulty, and that ``channels.tsv`` calls inspected.
    for_review : bool
        Whether the command stopped after finding.
    after_review : bool
        Whether it did so after an earlier search, whose table this one has replaced.
    was_edited : bool
        Whether an edited table was ever applied. Its edits may have been undone since.
    """

    rows: list[dict[str, str]]
    search: dict[str, str] = field(default_factory=dict)
    sources: dict[str, list[int]] = field(default_factory=dict)
    suspects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    examined: float | None = None
    runs: list[str] = field(default_factory=list)
    inspected: list[str] = field(default_factory=list)
    for_review: bool = False
    after_review: bool = False
    was_edited: bool = False

    @classmethod
    def beside(cls, table: Path) -> Listing | None:
        """Read a table's note, if it has one."""
        try:
            return cls(**read_json(table.with_suffix(".json")))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    @classmethod
    def behind(cls, rows: Sequence[Row]) -> Listing:
        """Take for found the rows of a table from elsewhere that have a probability."""
        found = (row for row in rows if row.get("probability", EMPTY) != EMPTY)
        return cls([{**row, "decision": fault_table.REPAIR} for row in found], for_review=True)

    @property
    def began_as_review(self) -> bool:
        """Whether this search, or an earlier one, was made with ``--find-only``."""
        return bool(self.search) and (self.for_review or self.after_review)

    def save(self, table: Path) -> None:
        """Write the note beside its table."""
        write_json(table.with_suffix(".json"), asdict(self))

    def is_edited(self, rows: Sequence[Row]) -> bool:
        """Tell whether a table says anything else than this, be it in a remark."""
        return _content(rows) != _content(self.rows)

    def counts(self, rows: Sequence[Row]) -> dict[str, int]:
        """Return ``log.settings["faults"]``. A changed row has kept its probability."""
        then, now = _accepted(self.rows), _accepted(rows)
        known = {*map(_meaning, self.rows)}
        moved = sum(
            row.get("probability", EMPTY) != EMPTY and _meaning(row) not in known
            for row in fault_table.accepted(rows)
        )
        gone, new = (then - now).total(), (now - then).total()
        changed = min(moved, gone)
        return {
            "listed": now.total(),
            "rejected": gone - changed,
            "changed": changed,
            "added": new - changed,
        }

    def with_deleted(self, rows: Sequence[Row]) -> list[Row]:
        """Add, as rejected, the rows that a table has lost, so that a page can bring them back."""
        present = {*map(_meaning, rows)}
        lost = (row for row in self.rows if _meaning(row) not in present)
        return [*rows, *(Row(row, decision=fault_table.REJECT) for row in lost)]


def _meaning(row: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(row.get(column, EMPTY) for column in _MEANING)


def _detected(rows: Iterable[Mapping[str, str]]) -> set[tuple[str, ...]]:
    """Return the rows that a search made, be they rejected or not."""
    return {_meaning(row) for row in rows if row.get("probability", EMPTY) != EMPTY}


def _accepted(rows: Iterable[Mapping[str, str]]) -> Counter:
    return Counter(_meaning(row) for row in rows if row["decision"] == fault_table.REPAIR)


def _content(rows: Iterable[Mapping[str, str]]) -> list:
    return sorted(sorted(cell for cell in row.items() if cell[1] != EMPTY) for row in rows)


def digest(rows: Sequence[Mapping[str, str]] | None) -> str | None:
    """Return a checksum of what a table asks for, however it was saved or sorted."""
    if rows is None:
        return None
    return hashlib.sha256(json.dumps(sorted(_accepted(rows).elements())).encode()).hexdigest()


def read(table: Path) -> list[Row] | None:
    """Return a table's rows, if there is one."""
    return fault_table.read(table) if table.exists() else None


def versions(table: Path, folder: Path) -> list[Path]:
    """Return a folder's files that stand for a table, such as a browser's "..._faults (1).tsv"."""
    files = folder.glob(f"{table.stem}*")
    return [file for file in files if file.suffix.lower() in _SAVED_AS and file != table]


def collect(table: Path, folder: Path | None) -> None:
    """Put in a table's place its newest version, from beside it or from a ``folder``."""
    found = versions(table, table.parent) + (versions(table, folder) if folder else [])
    if not found:
        return
    newest = max(found, key=lambda file: file.stat().st_mtime_ns)
    own, listing = read(table), Listing.beside(table)
    edited = own is not None and (not listing or listing.was_edited or listing.is_edited(own))
    is_older = own is not None and newest.stat().st_mtime_ns < table.stat().st_mtime_ns
    if edited and is_older:
        if not filecmp.cmp(table, newest, shallow=False):
            message = f"{newest} was not used, as the derivative's own table was edited later."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return
    if newest.suffix.lower() in _WORKBOOKS:
        raise ValueError(f"{newest} is a workbook. Save it as CSV in UTF-8, or move it away.")
    offered = fault_table.read(newest)
    then = fault_table.recording_of([*map(Row, listing.rows)]) if listing else ""
    if then and fault_table.recording_of(offered) not in ("", then):
        raise ValueError(f"{newest} is the table of another recording. Move it out of the folder.")
    if own is not None and _content(own) == _content(offered):
        return
    if is_older and listing and _detected(offered) != _detected(listing.rows):
        warnings.warn(
            f"{newest} is older than the derivative's search and lists other faults, but takes its "
            f"place. If it is left from an earlier review, delete it and {table}, and run again.",
            RuntimeWarning,
            stacklevel=2,
        )
    if edited:
        _back_up(table)
    table.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(table, overwrite=True) as draft:
        shutil.copy2(newest, draft)


def _back_up(table: Path) -> None:
    """Copy a table to the first free one of "*.old", "*.old2" and so on."""
    names = (table.with_suffix(f".old{n if n > 1 else ''}") for n in itertools.count(1))
    shutil.copy2(table, next(name for name in names if not name.exists()))
