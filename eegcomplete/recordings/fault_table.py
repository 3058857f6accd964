"""Faults as a table that a person edits: by channel names and seconds, with a decision each."""

from __future__ import annotations

import os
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


def write(
    fname: str | os.PathLike,
    table: np.ndarray,
    layout: Layout | None,
    recording: str,
    overwrite: bool,
) -> None:
    """Write `Faults.table`. A fault that lasts throughout has no times."""

    def number(value: float, digits: int) -> str | None:
        return np.format_float_positional(value, digits, trim="-") if np.isfinite(value) else None

    has_epochs = layout.epoch if layout else (table["epoch"] >= 0).any()
    rows = (
        {
            "channel": as_text(str(fault["channel"])),
            "epoch": None if whole or fault["epoch"] < 0 else fault["epoch"],
            "onset": None if whole else number(fault["onset"], 6),
            "duration": None if whole else number(fault["duration"], 6),
            "kind": as_text(str(fault["kind"])),
            "decision": "repair",
            "score": number(fault["score"], 1),
            "probability": number(fault["probability"], 2),
            "recording": recording,
        }
        for fault, whole in zip(table, throughout(table, layout), strict=True)
    )
    with files.atomic(fname, overwrite) as draft:
        write_table(draft, rows, [name for name in COLUMNS if name != "epoch" or has_epochs])


def read(fname: str | os.PathLike) -> tuple[np.ndarray, str, int]:
    """Return the rows to repair, the recording that they are from, and how many are rejected."""
    path = Path(fname).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    rows = read_table(path, _NEEDED, set(COLUMNS) - set(_NEEDED), _OTHER_NAMES)
    recordings = {row.get("recording", EMPTY) for row in rows} - {EMPTY}
    if len(recordings) > 1:
        raise ValueError(f"{path} has rows of several recordings. Keep those of one.")
    faults = [_fault(row) for row in rows if _is_accepted(row)]
    text = f"U{max((len(fault[0] + fault[6]) for fault in faults), default=1)}"
    fields = {
        "channel": text,
        "epoch": int,
        "start": int,
        "stop": int,
        "onset": float,
        "duration": float,
    }
    fields |= {"kind": text, "score": float, "probability": float}
    return np.array(faults, list(fields.items())), "".join(recordings), len(rows) - len(faults)


def _is_accepted(row: Row) -> bool:
    decision = row.get("decision", EMPTY)
    if decision.casefold() not in _DECISIONS:
        raise row.error(f'the decision {decision!r} is not clear. Write "repair" or "reject".')
    return _DECISIONS[decision.casefold()]


def _fault(row: Row) -> tuple:
    """Return a row of `Faults.table`."""
    epoch, onset, duration, score, probability = (
        np.nan if row.get(column, EMPTY) == EMPTY else row.number(column)
        for column in ("epoch", "onset", "duration", "score", "probability")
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


def placed(table: np.ndarray, layout: Layout) -> tuple[list[Fault], np.ndarray]:
    """Return a table's faults on a recording's flat axis, and the channels that they may be in."""
    width, sfreq, zero = layout.shape[-1], layout.sfreq, 0 if layout.kind == "Raw" else layout.tmin
    sites = dict(zip(channels.sites(layout.ch_names), layout.ch_names, strict=True))
    kinds = np.isin(layout.ch_types, (*channels.ELECTRODES, *channels.AUXILIARY, *channels.MEG))
    rows_by_name = {EVERY_CHANNEL: np.flatnonzero(kinds)}
    for name in np.unique(table["channel"]).tolist():
        if name in layout.ch_names or name.casefold() != EVERY_CHANNEL:
            own = name if name in layout.ch_names else sites.get(channels.sites([name])[0], name)
            rows_by_name[name] = channels.rows_of([own], layout.ch_names, "The table of faults")
    faults = []
    for name, epoch, _, _, onset, duration, *rest in table.tolist():
        start, stop = 0, width if epoch >= 0 else layout.n_times
        if not np.isnan(onset):
            start = round((onset - zero) * sfreq)
            stop = max(round((onset + duration - zero) * sfreq), start + 1)
            # One row of a channel of Epochs that is faulty throughout runs through all of them.
            stop = stop if stop - start == layout.n_times else min(stop, width)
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
        rows = rows_by_name.get(name, rows_by_name[EVERY_CHANNEL]).tolist()
        faults += [Fault(row, origin + start, origin + stop, *rest) for row in rows]
    return faults, np.union1d(np.flatnonzero(kinds), [fault.channel for fault in faults]).astype(
        int
    )
