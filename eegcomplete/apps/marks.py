"""Bad marks and other annotations, read from people's files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mne

from ..recordings.layout import Recording
from ..recordings.tables import EMPTY, Row, read_table
from .channels import Names

_CHANNEL_COLUMNS = ("ch_names", "channels", "channel")
_OTHER_NAMES = {"#_onset": "onset"} | dict.fromkeys(
    (
        "ch_name",
        "ch",
        "chan",
        "channel(s)",
        "channel_name",
        "channel_names",
        "electrode",
        "electrodes",
    ),
    "channel",
)
_CLOCK = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d"
_UNIX = datetime(1970, 1, 1, tzinfo=UTC)


def is_bad(description: str) -> bool:
    """Tell whether MNE rejects the data under an annotation."""
    return description.casefold().startswith("bad")


def add_annotations(raw: Recording, path: Path) -> None:
    """Add the annotations of a table, or of a file that ``Annotations.save`` wrote."""
    if not isinstance(raw, mne.io.BaseRaw):
        raise ValueError("--annotations needs continuous data, and this file holds none.")
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        rows = read_table(
            path, ("onset", "duration", "description"), _CHANNEL_COLUMNS, _OTHER_NAMES
        )
        _date_mne_text(path, rows)
    else:
        rows = _saved_by_mne(path)
    names = Names(raw.ch_names)
    entries = [(*_span(row, raw), row["description"], row_channels(row, names)) for row in rows]
    if entries:
        # Appending takes onsets as stored, where set_annotations would shift the present ones.
        raw.annotations.append(*map(list, zip(*entries, strict=True)))


def row_channels(row: Row, names: Names, delimiters: Mapping[str, str] | None = None) -> list[str]:
    """Return the channels that a row of annotations or events is about.

    ``delimiters`` has, by column, what the table declares to stand between a list's names.
    """
    parts = []
    for column in _CHANNEL_COLUMNS:
        if (cell := row.get(column, EMPTY)) == EMPTY:
            continue
        if delimiter := (delimiters or {}).get(column):
            parts += [part.strip() for part in cell.split(delimiter)]
        elif cell in names:
            parts.append(cell)
        else:  # MNE joins names with colons, and escapes those within a name
            parts += [part.replace("{COLON}", ":") for part in cell.split(":")]
    try:
        return names.several(parts)
    except ValueError as error:
        raise row.error(str(error)) from None


def _date_mne_text(path: Path, rows: list[Row]) -> None:
    """Put the onsets of MNE's text format, which count from its ``orig_time``, on the clock."""
    text = path.read_text(encoding="utf-8-sig")
    if not re.search(r"# (MNE-Annotations|onset)", text, re.IGNORECASE):
        return
    found = re.search(rf"# orig_time : ({_CLOCK}[.\d]*)", text)
    if "orig_time :" in text and not found:
        raise ValueError(f"The orig_time in {path} must look like 2020-01-31 12:00:00.5.")
    origin = datetime.fromisoformat(found[1]) if found else _UNIX
    for row in rows:
        row["onset"] = (origin + timedelta(seconds=row.number("onset"))).isoformat()


def _saved_by_mne(path: Path) -> list[Row]:
    """Return annotations in the form of MNE's CSV files, which are timed by the clock."""
    try:
        annotations = mne.read_annotations(path)
    except Exception as error:
        raise ValueError(
            f"MNE cannot read annotations from {path} ({error}). A table of your own must be "
            "named .csv, .tsv or .txt, and have the columns onset, duration and description."
        ) from error
    origin, rows = (annotations.orig_time or _UNIX).timestamp(), []
    for number, entry in enumerate(annotations, 1):
        row = Row(
            onset=datetime.fromtimestamp(origin + entry["onset"], UTC).isoformat(),
            duration=str(entry["duration"]),
            description=entry["description"],
            ch_names=":".join(name.replace(":", "{COLON}") for name in entry.get("ch_names", ())),
        )
        row.place = f"{path}, annotation {number}"
        rows.append(row)
    return rows


def _span(row: Row, raw: mne.io.BaseRaw) -> tuple[float, float]:
    """Return the onset as ``raw.annotations`` counts it, and the duration."""
    if re.fullmatch(rf"{_CLOCK}\S*", row["onset"]):
        clock = datetime.fromisoformat(row["onset"])
        clock = clock if clock.tzinfo else clock.replace(tzinfo=UTC)
        dated = clock.year != _UNIX.year  # MNE counts undated annotations from 1970
        if not dated and raw.first_time:
            raise row.error(
                "the onset has no date and the recording was cropped, so it may count from either "
                "start. Give a table with onsets in seconds from the first sample."
            )
        onset = (clock - ((dated and raw.info["meas_date"]) or _UNIX)).total_seconds()
    else:
        onset = row.number("onset") + raw.first_time
    duration, length = row.number("duration"), raw.n_times / raw.info["sfreq"]
    if duration < 0 or not -1e-3 <= onset - raw.first_time <= length:
        raise row.error(
            f"{row['duration']} s from {row['onset']} is no span of this recording, which lasts "
            f"{length:g} s. Onset and duration are seconds, from the first sample."
        )
    if row["description"] == EMPTY:
        raise row.error("the description is empty. Write one such as BAD_electrode.")
    return max(onset, raw.first_time), min(duration, raw.first_time + length - onset)
