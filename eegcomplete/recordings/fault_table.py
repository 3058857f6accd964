"""Faults as a table that a person edits: by channel names and seconds, with a decision each."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ..signals.causes import CAUSES, GIVEN
from ..signals.faults.spans import Fault
from . import channels, files
from .layout import Layout
from .tables import EMPTY, Row, as_text, from_text, read_table, write_table

COLUMNS = (
    "channel",
    "epoch",
    "onset",
    "duration",
    "kind",
    "decision",
    "score",
    "probability",
    "recording",
)
EVERY_CHANNEL = "all"
REPAIR, REJECT = "repair", "reject"
NUMBERS = ("epoch", "onset", "duration", "score", "probability")
_ABSENT = {EMPTY, "na", "nan"}  # as R and pandas write it too
_NEEDED = ("channel", "onset", "duration")
_OTHER_NAMES = {"status": "decision", "electrode": "channel", "ch_name": "channel"}
_DECISIONS = {
    **dict.fromkeys((EMPTY, "repair", "accept", "accepted", "yes", "y", "true", "1"), True),
    **dict.fromkeys(("reject", "rejected", "no", "n", "false", "0"), False),
}


def describe(layout: Layout) -> str:
    """Say what a recording must share with another, for the times of its faults to hold there."""
    count = f"{layout.shape[0]} x {layout.epoch}" if layout.epoch else layout.n_times
    start = round(layout.tmin, 4) + 0  # and never minus zero
    return f"{layout.kind} of {count} samples at {layout.sfreq:.6g} Hz from {start:.10g} s"


def throughout(table: np.ndarray, layout: Layout | None) -> np.ndarray:
    """Tell which rows are of a whole channel."""
    if layout is None:
        return np.isnan(table["onset"]) & (table["epoch"] < 0)
    return table["stop"] - table["start"] == layout.n_times


def rows_of(table: np.ndarray, layout: Layout | None, recording: str) -> list[Row]:
    """Return `Faults.table` as the rows of a file. A fault that lasts throughout has no times."""
    return [
        Row(
            channel=str(as_text(str(fault["channel"]))),
            epoch=EMPTY
            if whole or fault["epoch"] < 0 or _has_no_epochs(recording)
            else str(fault["epoch"]),
            onset=EMPTY if whole else _number(fault["onset"]),
            duration=EMPTY if whole else _number(fault["duration"]),
            kind=str(as_text(str(fault["kind"]))),
            decision=REPAIR,
            score=_number(fault["score"], 1),
            probability=_number(fault["probability"], 2),
            recording=recording or EMPTY,
        )
        for fault, whole in zip(table, throughout(table, layout), strict=True)
    ]


def _has_no_epochs(recording: str) -> bool:
    return recording.startswith(("Raw", "Evoked"))


def _number(value: float, digits: int = 6) -> str:
    return np.format_float_positional(value, digits, trim="-") if np.isfinite(value) else EMPTY


def columns_of(rows: Sequence[Row], recording: str) -> list[str]:
    """Return the columns of a file, with those that a person added last."""
    own = [name for name in COLUMNS if name != "epoch" or not _has_no_epochs(recording)]
    return own + list(dict.fromkeys(name for row in rows for name in row if name not in COLUMNS))


def write(fname: str | os.PathLike, rows: Sequence[Row], recording: str, overwrite: bool) -> None:
    """Write rows, whole or not at all."""
    with files.atomic(fname, overwrite) as draft:
        write_table(draft, rows, columns_of(rows, recording))


def read(fname: str | os.PathLike) -> list[Row]:
    """Return all of a file's rows, with decisions and numbers spelled as `rows_of` spells them."""
    path = Path(fname).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    rows = read_table(path, _NEEDED, set(COLUMNS) - set(_NEEDED), _OTHER_NAMES)
    first = ""
    for row in rows:
        if (own := " ".join(row.get("recording", EMPTY).split())) != EMPTY:
            row["recording"], first = own, first or own
            if own != first:
                raise row.error(
                    f"its recording, {own!r}, is not {first!r} as above. Keep the rows of one."
                )
        row["decision"] = REPAIR if _is_accepted(row) else REJECT
        for column in filter(row.__contains__, NUMBERS):
            absent = _ABSENT | ({"inf"} if column == "score" else set())
            row[column] = EMPTY if row[column].casefold() in absent else _number(row.number(column))
        row.decimal_marks = Row.decimal_marks
    return rows


def recording_of(rows: Sequence[Row]) -> str:
    """Return what rows say of the recording that they are from, if anything."""
    return "".join({row.get("recording", EMPTY) for row in rows} - {EMPTY})


def accepted(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that are to be repaired."""
    return [row for row in rows if row["decision"] == REPAIR]


def table_of(rows: Sequence[Row]) -> np.ndarray:
    """Return rows as `Faults.table`, not yet placed in a recording."""
    faults = [_fault(row) for row in rows]
    text = f"U{max((len(fault[0] + fault[6]) for fault in faults), default=1)}"
    fields = {"channel": text, "epoch": int, "start": int, "stop": int, "onset": float}
    fields |= {"duration": float, "kind": text, "score": float, "probability": float}
    return np.array(faults, list(fields.items()))


def _is_accepted(row: Row) -> bool:
    decision = row.get("decision", EMPTY)
    if decision.casefold() not in _DECISIONS:
        raise row.error(f'the decision {decision!r} is not clear. Write "repair" or "reject".')
    return _DECISIONS[decision.casefold()]


def _fault(row: Row) -> tuple:
    """Return a row of `Faults.table`."""
    epoch, onset, duration, score, probability = (
        np.nan if row.get(column, EMPTY) == EMPTY else row.number(column) for column in NUMBERS
    )
    if row["channel"] == EMPTY:
        raise row.error(f'the channel is empty. Name one, or write "{EVERY_CHANNEL}".')
    if np.isnan(onset) != np.isnan(duration) or duration <= 0:
        raise row.error("give an onset and a duration over 0, or neither for the whole channel.")
    if epoch < 0 or epoch % 1 > 0:
        raise row.error(f"the epoch {row['epoch']!r} is none of 0, 1, 2 and so on.")
    kind = from_text(row.get("kind", EMPTY))
    plain = kind.casefold().removeprefix("bad_")
    kind = GIVEN if kind == EMPTY else plain if plain in CAUSES else kind
    # What the values alone show has no score. A row that a person added has no probability.
    score = np.inf if np.isnan(score) and probability == 1 else score
    epoch = -1 if np.isnan(epoch) else int(epoch)
    return from_text(row["channel"]), epoch, -1, -1, onset, duration, kind, score, probability


def repairable(layout: Layout) -> np.ndarray:
    """Return the channels that a row of `EVERY_CHANNEL` stands for."""
    kinds = (*channels.ELECTRODES, *channels.AUXILIARY, *channels.MEG)
    return np.flatnonzero(np.isin(layout.ch_types, kinds))


def placer(layout: Layout) -> Callable[[tuple], list[Fault]]:
    """Return what puts a row of `table_of` on a recording's flat axis, once for each channel."""
    width, sfreq, zero = layout.shape[-1], layout.sfreq, 0 if layout.kind == "Raw" else layout.tmin
    sites = dict(zip(channels.sites(layout.ch_names), layout.ch_names, strict=True))

    @cache
    def named(name: str) -> list[int]:
        if name not in layout.ch_names:
            if name.casefold() == EVERY_CHANNEL:
                return repairable(layout).tolist()
            name = sites.get(channels.sites([name])[0], name)
        return channels.rows_of([name], layout.ch_names, "The table of faults").tolist()

    def place(fault: tuple) -> list[Fault]:
        name, epoch, _, _, onset, duration, *rest = fault
        rows, start, stop = named(name), 0, width if epoch >= 0 else layout.n_times
        if not np.isnan(onset):
            start = round((onset - zero) * sfreq)
            stop = max(round((onset + duration - zero) * sfreq), start + 1)
            # One row of a channel of Epochs that is faulty throughout runs through all of them.
            stop = stop if (start, stop) == (0, layout.n_times) else min(stop, width)
            if layout.epoch and epoch < 0:
                raise ValueError(
                    f"The fault of {name} at {onset:g} s needs the number of its epoch."
                )
        if not (0 <= start < width and epoch * width < layout.n_times):
            raise ValueError(
                f"The fault of {name} at {onset:g} s{f' of epoch {epoch}' if epoch > 0 else ''} "
                f"lies outside the recording ({describe(layout)}). Onsets are seconds as in "
                "inst.times, and epochs count from 0."
            )
        origin = max(epoch, 0) * width
        return [Fault(row, origin + start, origin + stop, *rest) for row in rows]

    return place
