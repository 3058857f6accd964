"""What a derivative has besides its recordings: its description, and the tables of the study."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ... import __version__
from ...recordings.tables import Row, read_table, write_table
from ..drafts import draft_of
from .sidecars import entity, read_json, starting_with, write_json

SUMMARY, TRIALS, PAGE = "summary.tsv", "trials.tsv", "report.html"
_DESCRIPTION = "dataset_description.json"
_IGNORED = (SUMMARY, TRIALS, PAGE, "*_faults*", "*_log.h5", "*_report.html", "*_repair.json")
_INHERITED = ("License", "Authors", "HEDVersion", "DatasetLinks")
_README = f"""\
Recordings in which eegcomplete repaired bad channels, electrode faults and dropouts.

{SUMMARY} has a row for each recording, and {TRIALS} one for each trial. Beside each recording,
*_faults.tsv lists the faults that were found and the decision on each, *_log.h5 says which samples
are estimates (open it with eegcomplete.read_log), and *_channels.tsv gives each channel's share.
What could not be repaired has the status "bad", or a BAD_ event in *_events.tsv.
"""


def prepare(root: Path, out: Path, keep_names: bool) -> None:
    """Start a derivative of ``root`` at ``out``, unless that would touch anybody's data."""
    inside = out.is_relative_to(root) and root / "derivatives" not in out.parents
    if inside or root.is_relative_to(out):
        raise ValueError(
            f"{out} would mix results with the source data. Write to a folder outside {root}, "
            f"or to {root / 'derivatives' / 'eegcomplete'}."
        )
    if any(out.glob("[!.]*")) and not _is_ours(out):
        raise FileExistsError(f"{out} holds other files. Name a new or empty folder.")
    record = next(out.glob("sub-*/**/sub-*_repair.json"), None)
    if record and record.name.endswith("repaired_repair.json") == keep_names:
        raise FileExistsError(
            f"{out} was written {'without' if keep_names else 'with'} --keep-names, and would "
            "hold each recording twice. Name a new folder."
        )
    out.mkdir(parents=True, exist_ok=True)
    if not _is_ours(out):
        with draft_of(out / _DESCRIPTION, overwrite=True) as draft:
            write_json(draft, _description(root))
    if not (out / "README").exists():
        _put(out / "README", _README.encode())
    ignore = out / ".bidsignore"
    lines = ignore.read_bytes().splitlines() if ignore.exists() else []
    _put(ignore, b"\n".join([*dict.fromkeys([*lines, *map(str.encode, _IGNORED)]), b""]))
    for name in ("participants.tsv", "participants.json"):
        _refresh(root / name, out / name)


def _put(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        with draft_of(path, overwrite=True) as draft:
            draft.write_bytes(content)


def _refresh(source: Path, copy: Path) -> None:
    """Copy a file, unless it has not changed since it was last copied or the copy was edited."""
    if source.is_file() and not (copy.exists() and copy.stat().st_mtime > source.stat().st_mtime):
        _put(copy, source.read_bytes())


def _is_ours(out: Path) -> bool:
    path = out / _DESCRIPTION
    makers = read_json(path).get("GeneratedBy", []) if path.is_file() else []
    return any(maker.get("Name") == "eegcomplete" for maker in makers)


def title(root: Path) -> str:
    """Return the study's name."""
    name = str(_described(root).get("Name", "")).strip()
    return root.name if name in ("", "[Unspecified]") else name  # as MNE-BIDS leaves it


def _described(root: Path) -> dict[str, Any]:
    return read_json(root / _DESCRIPTION) if (root / _DESCRIPTION).is_file() else {}


def _description(root: Path) -> dict[str, Any]:
    source = _described(root)
    return {
        "Name": f"{title(root)}, repaired",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        **{key: source[key] for key in _INHERITED if key in source},
        "GeneratedBy": [{"Name": "eegcomplete", "Version": __version__}],
        "SourceDatasets": [{"URL": root.as_uri()}],
        "DatasetLinks": source.get("DatasetLinks", {}) | {"raw": root.as_uri()},
    }


def list_scans(root: Path, out: Path, written: Mapping[Path, list[Path]]) -> None:
    """Carry over the dates and other facts that ``scans.tsv`` and ``sessions.tsv`` hold.

    ``written`` has the data files in ``out`` that each of the source's has become.
    """
    sessions = defaultdict(list)
    for source in written:
        sessions[source.parents[1].relative_to(root)].append(source)
    for session, sources in sessions.items():
        subject, name = session.parts[0], session / "_".join([*session.parts, "scans.tsv"])
        for other in (
            *(Path(f"{kind}.json") for kind in ("scans", "sessions")),
            *(Path(subject, f"{subject}_sessions.{ending}") for ending in ("tsv", "json")),
            name.with_suffix(".json"),
        ):
            _refresh(root / other, out / other)
        listed = _scans(root / name)
        rows = [
            starting_with(["filename"], row | {"filename": f"{file.parent.name}/{file.name}"})
            for source in sources
            if (row := listed.get(f"{source.parent.name}/{source.stem}"))
            for file in written[source]
            # MNE-BIDS fails on the row of a part that has a description. FIF holds its date itself.
            if not (entity(file, "split-") and entity(file, "desc-"))
        ]
        if not rows:
            (out / name).unlink(missing_ok=True)
        elif rows != list(_scans(out / name).values()):
            with draft_of(out / name, overwrite=True) as draft:
                write_table(draft, rows)


def _scans(path: Path) -> dict[str, Row]:
    """Return the rows by file, without the extension: BrainVision has three that may be listed."""
    try:
        rows = read_table(path, ("filename",), ("acq_time",)) if path.is_file() else []
    except ValueError as error:
        warnings.warn(f"The dates were not carried over: {error}", RuntimeWarning, stacklevel=2)
        return {}
    return {row["filename"].replace("\\", "/").partition(".")[0]: row for row in rows}


def remove_empty(out: Path, folders: Iterable[Path]) -> None:
    """Remove the folders that failed recordings leave empty, and those above them."""
    for folder in folders:
        with suppress(OSError):
            while folder != out:
                folder.rmdir()
                folder = folder.parent
