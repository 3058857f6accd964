"""``events.tsv``: its rows as annotations beside the data file's own, and back after a repair."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ...recordings.layout import Layout
from ...recordings.marks import key
from ...recordings.tables import EMPTY, Row, read_table
from ...recordings.trials import Trials, is_mark, marked_time
from ...signals.runs import Runs
from ..channels import Names
from ..marks import is_bad, row_channels
from .sidecars import delimiters, spell_numbers, starting_with

_TIMES = ("onset", "duration")
LABELS = ("trial_type", "stim_type", "value")  # the first that holds anything names the events
# The columns in which converters put a join or a bad mark.
_KINDS = (*LABELS, "type", "event_type", "description")
_UNNAMED = "event"
_ROW = "events_tsv_row"  # the key in an annotation's extras that leads back to its row
_DELIMITERS = "|;,"  # between channels; the comma last, as MNE-BIDS reads "3,10" as a decimal
_OVERRUN = 1.0  # seconds past the end at which a mark may start: EDF pads its last record
_SLACK = 1.5  # samples by which a file's mark may differ from its row: formats round onsets


def read_events(path: Path | None) -> list[Row]:
    """Read the table, if there is one."""
    if path is None:
        return []
    rows = read_table(path, _TIMES, (*_KINDS, "sample", "channel", "stim_file", "response_time"))
    spell_numbers(rows, _TIMES, ("response_time",))
    for row in rows:
        if span(row)[1] < 0:
            raise row.error(f"the duration {row['duration']} is negative. Give seconds, or n/a.")
    return rows


def span(row: Row) -> tuple[float, float]:
    """Return an event's onset, which is infinite if unknown, and its duration, in seconds."""
    return float(row["onset"].replace(EMPTY, "inf")), float(row["duration"].replace(EMPTY, "0"))


def labels(rows: list[Row]) -> list[str]:
    """Return each event's name, from the column that MNE-BIDS takes it from."""
    column = next((c for c in LABELS if any(row.get(c, EMPTY) != EMPTY for row in rows)), "")
    return [row.get(column, EMPTY) for row in rows]


def trials_of(rows: list[Row], layout: Layout) -> tuple[Trials, np.ndarray]:
    """Return the trials that lie in a recording, and their onsets as the table has them."""
    names = labels(rows)
    if all(name == EMPTY or is_mark(name) for name in names):
        names = [name.replace(EMPTY, _UNNAMED) for name in names]
    onset, duration = np.reshape([span(row) for row in rows], (-1, 2)).T
    every = Trials.at(layout, names, onset, duration)
    kept = np.array([name != EMPTY and not is_mark(name) for name in names], bool)
    kept &= every.stop > every.start
    return Trials(every.names[kept], every.start[kept], every.stop[kept]), onset[kept]


def bad_marks(rows: list[Row], layout: Layout) -> dict[str, Runs]:
    """Return, on channel 0, the times of each bad mark of a derivative's table."""
    spans = defaultdict(list)
    for row, name in zip(rows, labels(rows), strict=True):
        if is_bad(name):
            spans[name].append(span(row))
    return {name: marked_time(layout, *np.transpose(some)) for name, some in spans.items()}


def _description(row: Row, label: str) -> str:
    """Prefer a mark in another column, unless it may be a stimulus such as "edge" or "badge"."""
    if not is_mark(label):
        for cell in (row[column] for column in _KINDS if column in row):
            if is_mark(cell) and cell.endswith("boundary"):
                return cell
            if cell.startswith(("BAD_", "New Segment")):
                return cell
    return label


def _plain(description: str) -> str:
    """Drop the prefix that BrainVision adds, behind which MNE would not see a mark."""
    return description.removeprefix("Comment/") if is_mark(description) else description


def apply_events(
    raw: mne.io.BaseRaw, rows: list[Row], metadata: Mapping[str, Any], repaired: Collection[str]
) -> None:
    """Add the rows to the data file's annotations. Of a mark that both have, the row counts.

    The "channel" column limits bad marks, and the events that are to be ``repaired``.
    ``metadata`` is what ``events.json`` says of the columns.
    """
    names, length = Names(raw.ch_names), raw.n_times / raw.info["sfreq"]
    asked, entries = {key(text) for text in repaired}, []
    for number, (row, label) in enumerate(zip(rows, labels(rows), strict=True)):
        (onset, duration), description = span(row), _plain(_description(row, label))
        if is_bad(description) and row["onset"] == EMPTY:
            raise row.error(f"{description} has no onset. Give it in seconds.")
        if is_bad(description) and onset > length + _OVERRUN:
            raise row.error(
                f"{description} starts after the recording's end at {length:g} s. Give onsets in "
                "seconds, or remove the row."
            )
        if description != EMPTY and onset <= length and onset + duration >= 0:
            limited = is_bad(description) or key(description) in asked
            channels = row_channels(row, names, delimiters(metadata)) if limited else []
            start, stop = max(onset, 0), min(onset + duration, length)
            entry = start + raw.first_time, stop - start, description, channels, {_ROW: number}
            entries.append(entry)

    own, listed = raw.annotations, defaultdict(list)
    own.rename({text: _plain(text) for text in set(own.description)})
    for onset, _, description, *_ in entries:
        listed[key(description)].append(onset)
    twice = [
        index
        for index, (onset, text) in enumerate(zip(own.onset, own.description, strict=True))
        if is_mark(text)
        and np.any(np.abs(np.subtract(listed[key(text)], onset)) < _SLACK / raw.info["sfreq"])
    ]
    own.delete(twice)
    if entries:  # appending takes onsets as stored, where set_annotations would shift them
        *columns, extras = map(list, zip(*entries, strict=True))
        own.append(*columns, extras=extras)


def take_events(
    raw: mne.io.BaseRaw, rows: list[Row], metadata: dict[str, Any], before: mne.Annotations
) -> tuple[list[Row], dict[str, Any]]:
    """Return the table of a repaired recording with its metadata, and undo :func:`apply_events`.

    The source's events stay as they are, and its bad marks follow the repair. The recording is
    left with the data file's own events, and with all joins and bad marks.
    """
    marks, names = raw.annotations, labels(rows)
    then, now = (_by_row(annotations) for annotations in (before, marks))
    declared = delimiters(metadata).get("channel")
    free = (text for text in _DELIMITERS if not any(text in name for name in raw.ch_names))
    between = declared or next(free, _DELIMITERS[0])
    kept, added = [], []
    for number, (row, label) in enumerate(zip(rows, names, strict=True)):
        old, new = then[number], now[number]
        seen = not old or not is_bad(old[0]["description"]) or is_bad(label)
        if list(map(_identity, old)) == list(map(_identity, new)):
            if not declared and "channel" in row and new and _is_list(new[0]):
                row = Row(row, channel=between.join(new[0]["ch_names"]))
            kept.append((row, label))
            added += [] if seen else [_row(mark, raw, {}, between) for mark in new]
        else:
            added += [_row(mark, raw, row, between) for mark in new]
    # MNE-BIDS would append the value to a name whose rows differ in it.
    values = {label: {"value": row["value"]} for row, label in kept if "value" in row}
    for mark in now[None]:
        if not rows or is_mark(mark["description"]):
            added.append(_row(mark, raw, values.get(mark["description"], {}), between))

    table = [row for row, _ in kept]
    if added and all(row.get("trial_type", EMPTY) == EMPTY for row in rows):
        # MNE-BIDS drops the events without a trial_type once some have one.
        unnamed = set(names) == {EMPTY}
        table = [Row(row, trial_type=_UNNAMED if unnamed else label) for row, label in kept]
    if not declared and any(map(_is_list, marks)):  # else BIDS takes the list for one name
        column = {"Description": "The channels that the event is about"}
        column |= metadata.get("channel", {}) | {"Delimiter": between}
        metadata = metadata | {"channel": column}
    listed = [extras.pop(_ROW, None) is not None for extras in marks.extras]
    marks.delete([i for i in np.flatnonzero(listed) if not is_mark(marks.description[i])])
    ordered = sorted(table + added, key=lambda row: span(row)[0])
    return [starting_with(_TIMES, row) for row in ordered], metadata


def _is_list(mark: dict[str, Any]) -> bool:
    return len(mark.get("ch_names", ())) > 1


def _by_row(annotations: mne.Annotations) -> dict[Any, list[dict[str, Any]]]:
    found = defaultdict(list)
    for mark, extras in zip(annotations, annotations.extras, strict=True):
        found[extras.get(_ROW)].append(mark)
    return found


def _identity(mark: dict[str, Any]) -> tuple[object, ...]:
    return mark["onset"], mark["duration"], mark["description"], tuple(mark.get("ch_names", ()))


def _row(mark: dict[str, Any], raw: mne.io.BaseRaw, cells: dict[str, str], between: str) -> Row:
    """Write an annotation over the ``cells`` of the row that it came from."""
    onset = mark["onset"] - raw.first_time
    row = Row(cells, onset=f"{onset:.6f}", duration=f"{mark['duration']:.6f}")
    row["trial_type"] = str(mark["description"])
    if row.get("sample", EMPTY).isdecimal():  # it may count from 0 or from 1
        moved = round((onset - float(cells["onset"])) * raw.info["sfreq"])
        row["sample"] = str(int(row["sample"]) + moved)
    if mark.get("ch_names"):
        row["channel"] = between.join(mark["ch_names"])
    return row
