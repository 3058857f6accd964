"""One recording of a study: what is asked of it, and what an earlier run has left of it."""

from __future__ import annotations

import ast
import inspect
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from ... import __version__, repair
from ...recordings.finding import Search
from ...recordings.model import Model
from ...recordings.reviewing import SEARCH_OPTIONS
from ...recordings.tables import Row
from ..drafts import sweep
from ..formats import brainvision
from . import decisions
from .decisions import Listing
from .derivative import Target
from .results import RecordingResult
from .sidecars import entity, read_json
from .source import Reading, inputs

RECORD = "repair.json"
_EDITABLE = (".tsv", ".json", *brainvision.TEXT_FILES)  # people may shorten these on purpose
_DEFAULTS = {name: p.default for name, p in inspect.signature(repair).parameters.items()}


@dataclass(frozen=True)
class Job:
    """One recording, the study's people, and how to repair it. See `repair_bids`."""

    path: Path
    people: tuple[tuple[Path, ...], ...]
    root: Path
    out: Path
    montage: str | None
    report: bool
    keep_names: bool
    model: Model | None
    study: bool
    reader: dict[str, Any]
    options: dict[str, Any]
    find_only: bool
    command: str

    @property
    def name(self) -> str:
        """The source file, from the study's root."""
        return self.path.relative_to(self.root).as_posix()

    @property
    def session(self) -> tuple:
        """What the runs that were recorded with the same electrodes in place have in common."""
        empty_room = entity(self.path, "task-") == "noise"
        return self.path.parent, entity(self.path, "acq-"), empty_room

    @property
    def target(self) -> Target:
        """The repaired files."""
        return Target.of(self.path, self.root, self.out, self.keep_names)

    @property
    def table(self) -> Path:
        """The table of faults."""
        return self.target.beside(decisions.TABLE)

    @property
    def reading(self) -> Reading:
        """How the recordings are opened."""
        named = self.options.get("annotations") or ()
        return Reading(self.root, self.reader, [named] if isinstance(named, str) else named)

    @property
    def settings(self) -> dict[str, str]:
        """What was asked for, as the record keeps it."""
        asked = {k: v for k, v in self.options.items() if repr(v) != repr(_DEFAULTS[k])}
        asked.pop("verbose", None)
        asked["montage"] = self.montage
        if model := self.model:
            learned = [part.signal.sources.covariance for part in model.parts.values()]
            asked["model"] = joblib.hash([*learned, model.study and model.study.covariance])
        if not self.study:
            asked["study"] = False
        if self.reader:
            asked["reader"] = sorted(self.reader.items())
        return {k: repr(list(v) if isinstance(v, tuple) else v) for k, v in asked.items()}

    @property
    def search(self) -> dict[str, str]:
        """Those of the `settings` that bear on what is found, and the version that searches."""
        own = {
            k: v for k, v in self.settings.items() if k in (*SEARCH_OPTIONS, "montage", "reader")
        }
        return own | {"version": __version__}

    def failure(self, error: BaseException | str) -> RecordingResult:
        """Return the result of a job that went wrong."""
        return RecordingResult(
            self.name, "failed", message=" ".join(str(error).split()) or repr(error)
        )

    def remove_drafts(self) -> None:
        """Remove what a killed process left of this recording."""
        sweep(self.out / self.path.name)
        with suppress(ValueError, KeyError):  # a file that BIDS cannot name has none
            sweep(self.target.beside(RECORD))

    def record(self) -> dict[str, Any] | None:
        """Return what an earlier run noted of this recording, if it got to the end."""
        try:
            return read_json(self.target.beside(RECORD))
        except (OSError, ValueError, KeyError):
            return None

    def earlier(self) -> tuple[RecordingResult, str] | None:
        """Return the result of an earlier run, and why it is out of date, if it is.

        A result that has lost a file, or the end of one, is none.
        """
        if not (record := self.record()) or not all(map(Path.exists, self.files(record))):
            return None
        folder, sizes = self.target.name.directory, record.get("sizes", {})
        shorter = [folder / name for name in sizes if (folder / name).stat().st_size < sizes[name]]
        if any(file.suffix not in _EDITABLE for file in shorter):
            return None
        result = RecordingResult(**record["result"])
        runs = record.get("runs", result.learned_from.split(", "))
        files = self._changed_files(record["sources"], runs)
        # An edited sidecar still ends its last line. One that does not may still hold edits.
        files += [file.name for file in shorter if not file.read_bytes().endswith(b"\n")]
        changes = [f"{', '.join(files)} changed"] if files else []
        changes += differences(record["settings"], self.settings)
        has_log = self.target.beside("log.h5").exists()
        if self.report and has_log and not self.target.beside("report.html").exists():
            changes.append("it was made without a report")
        return result, "; ".join(changes)

    def has_new_table(self) -> bool:
        """Tell whether the table asks for something else than the last run did."""
        return decisions.digest(decisions.read(self.table)) != (self.record() or {}).get("table")

    def standing_table(self) -> tuple[list[Row], Listing, list[str]] | None:
        """Return the rows that take the place of a search, their note, and any warnings.

        A table that nobody has edited stands for as long as a search would find the same.
        """
        if (rows := decisions.read(self.table)) is None:
            return None
        listing = Listing.beside(self.table) or Listing.behind(rows)
        if not listing.search:
            return rows, listing, []
        settings = differences(listing.search, self.search)
        files = self._changed_files(listing.sources, listing.runs)
        if not listing.is_edited(rows):
            return None if settings or files else (rows, listing, [])
        if asked := differences(listing.search | {"version": __version__}, self.search):
            raise ValueError(
                f"{self.table.name} was reviewed after another search: {'; '.join(asked)}. Give "
                "the earlier setting, or move the table away to search anew."
            )
        warning = f"Its reviewed table was applied, though {', '.join(files)} changed since."
        return rows, listing, [warning] if files else []

    def files(self, record: dict[str, Any]) -> list[Path]:
        """Return the files that a record lists."""
        folder = self.target.name.directory
        return [Path(os.path.normpath(folder / name)) for name in record["written"]]

    def stamps(self, others: Iterable[str] = ()) -> dict[str, list[int]]:
        """Return the size and time of change of each file of this run and of some ``others``."""
        runs = [self.path, *(self.path.with_name(name) for name in others if name)]
        files = (file for run in runs for file in inputs(run, self.root) if file.exists())
        return {
            file.relative_to(self.root).as_posix(): [file.stat().st_size, file.stat().st_mtime_ns]
            for file in files
        }

    def _changed_files(self, then: dict[str, list[int]], others: Iterable[str]) -> list[str]:
        try:
            now = self.stamps(others)
        except ValueError:  # reading it will say what is wrong
            return ["a sidecar"]
        return [name for name in then | now if then.get(name) != now.get(name)]


def differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Name each setting whose meaning differs between two of `Job.settings`."""
    said = []
    for name in {**then, **now}:
        default = repr({**_DEFAULTS, "study": True}.get(name))
        old, new = then.get(name, default), now.get(name, default)
        if _meaning(name, old) != _meaning(name, new):
            said.append(f"the setting {name} was {old} and is now {new}")
    return said


def _meaning(name: str, text: str) -> object:
    """Return a setting in a form in which 1 equals 1.0, and "all" equals ["all"]."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    if name in ("detect", "annotations"):
        return set(getattr(Search(**{name: value}), name))
    return [value] if name == "picks" and isinstance(value, str) else value
