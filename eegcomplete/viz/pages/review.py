"""The review page of one repair: every stretch, a decision on each, and the table to save."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...recordings import fault_table, wording
from ...recordings.layout import Recording
from ...recordings.log import RepairLog
from ...recordings.outcomes import Outcomes
from ...recordings.tables import EMPTY, Row, as_text
from ...signals.causes import cause
from ..errors import error_text
from ..mains import MAINS
from ..panels import time_zero
from ..quality import Quality
from ..reading import unit
from ..report import pictures
from ..spectra import median
from ..style import FAINT
from .excerpts import NO_VALUE, Excerpts, Window, windows_of
from .stretches import Stretch, stretches_of
from .templates import environment, outcome_table

MOST_EXCERPTS = 20_000
_POINTS = (100, 640)  # in a trace, at least and at most
_ALL_POINTS = 2_000_000  # over one trace of each excerpt; the page then has about 30 MB
_HUM = 0.2  # the power of mains over that from 1 to 40 Hz, from which it hides the EEG


@dataclass(frozen=True)
class Heading:
    """What a page says besides the repair.

    Attributes
    ----------
    title, command : str
        The recording's name, and what made the page.
    table, advice : str
        The name under which decisions are saved, and how to apply them.
    notice : str
        What a reader must know first.
    links : dict of str to str
        Other pages' addresses, by label.
    """

    title: str
    command: str
    table: str
    advice: str
    notice: str = ""
    links: Mapping[str, str] = field(default_factory=dict)


def write(
    path: Path,
    before: Recording,
    after: Recording,
    log: RepairLog,
    table: Sequence[Row],
    heading: Heading,
    outcomes: Outcomes,
    *,
    figures: bool = False,
) -> None:
    """Write the page. ``figures`` adds those of `add_to_report`, which are slow to draw."""
    layout, quality = log._layout, Quality(before, after, log)
    recording = fault_table.describe(layout)
    rows = [
        {name: cell if name in fault_table.NUMBERS else as_text(cell) for name, cell in row.items()}
        for row in table
    ]
    entries = [(s, windows_of(layout, s.start, s.stop)) for s in stretches_of(log, table)]
    judged = {s.channels[0] for s, _ in entries if s.stop - s.start == layout.n_times}
    for row, window, _ in quality.suspects():
        if row not in judged:  # accepting a suspect adds its row to the table
            suspect = Stretch("", [int(row)], 0, layout.n_times, [len(rows)])
            entries.append((suspect, [window, *windows_of(layout, 0, layout.n_times)]))
            name = as_text(layout.ch_names[row])
            rows.append({"channel": name, "decision": fault_table.REJECT, "recording": recording})
    data = {
        "name": heading.table,
        "columns": fault_table.columns_of(table, recording),
        "rows": rows,
        "listed": len(table),
        "channels": layout.names(log.rows),
        "sfreq": layout.sfreq,
        "samples": layout.n_times,
        "epoch": layout.epoch,
        "noValue": NO_VALUE,
        "stretches": _described(entries, Excerpts(before, after, log, _hums(quality)), rows),
        "spectra": [] if figures else _spectra(quality),
    }
    data["key"] = hashlib.sha256(json.dumps(data).encode()).hexdigest()
    text = (
        environment()
        .get_template("review.html.jinja")
        .render(
            **vars(heading),
            data=data,
            headline=wording.headline(log),
            facts=wording.facts(log),
            channels=_channels(quality),
            outcomes=outcome_table(outcomes, log),
            pictures=pictures(quality, before, after) if figures else [],
            methods=log.methods(),
        )
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _described(
    entries: list[tuple[Stretch, list[Window]]], excerpts: Excerpts, rows: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return what the page knows of each stretch. If there are too many, the longest are drawn."""
    log, layout = excerpts.log, excerpts.log._layout
    if sum(len(windows) for _, windows in entries) > MOST_EXCERPTS:
        longest = np.argsort(
            [stretch.start - stretch.stop for stretch, _ in entries], kind="stable"
        )
        drawn = set(longest[:MOST_EXCERPTS].tolist())
        entries = [(s, windows[:1] if i in drawn else []) for i, (s, windows) in enumerate(entries)]
    count = sum(len(windows) for _, windows in entries)
    points, described = int(np.clip(_ALL_POINTS / max(count, 1), *_POINTS)), []
    for stretch, windows in entries:
        row, kind = stretch.channels[0], cause(stretch.kind)
        cells = rows[stretch.lines[0]] if stretch.lines else {}
        epoch, first = divmod(stretch.start, layout.shape[-1])
        described.append(
            {
                "lines": stretch.lines,
                "channels": layout.names(stretch.channels),
                "kind": kind.label or "suspect",
                "colour": kind.colour if stretch.kind else FAINT,
                "span": [stretch.start, stretch.stop],
                "epoch": epoch if layout.epoch else None,
                "onset": first / layout.sfreq + time_zero(layout),
                **{c: cells.get(c, EMPTY).replace(EMPTY, "") for c in ("score", "probability")},
                "outcome": _outcome(log, stretch),
                "excerpts": [excerpts.excerpt(row, w, points) for w in windows],
            }
        )
    return described


def _outcome(log: RepairLog, stretch: Stretch) -> str:
    if not (stretch.repaired or stretch.left):
        return "left as recorded"
    said = []
    for share, words in ((stretch.repaired, "replaced"), (stretch.left, "stays bad")):
        if share:
            said.append(words if share == 1 else f"{wording.rounded(100 * share, 2)}% {words}")
    if np.isfinite(stretch.error):
        said.append(f"expected error {error_text(log, stretch.channels[0], stretch.error)}")
    return ", ".join(said)


def _hums(quality: Quality) -> bool:
    """Tell whether the median channel has so much mains that its EEG would not show."""
    if not quality.measures:
        return False
    _, frequencies, power = quality.measures["After"]
    usual = np.nan_to_num(median(power))
    near = (np.abs(np.subtract.outer(frequencies, MAINS)) < 1.5).any(1)
    return bool(usual[near].sum() > _HUM * usual[(frequencies >= 1) & (frequencies <= 40)].sum())


def _channels(quality: Quality) -> list[dict[str, Any]]:
    """Return each channel's row of the page's table."""
    log, layout = quality.log, quality.log._layout
    shares, errors = log.share_by_channel(), log.expected_error
    left = log._unfilled.count(layout.n_channels) / layout.n_times
    sizes = {stage: median(each.sizes) for stage, each in quality.measures.items()}
    after = sizes.get("After", np.full(len(log.rows), np.nan))
    return [
        {
            "name": name,
            "state": quality.state(index),
            "repaired": 100 * shares[name],
            "left": 100 * left[row],
            "error": errors.get(name),
            "before": sizes.get("Before", after)[index],
            "after": after[index],
            "unit": unit(layout, row)[0],
        }
        for index, (row, name) in enumerate(zip(log.rows, layout.names(log.rows), strict=True))
    ]


def _spectra(quality: Quality) -> list[dict[str, Any]]:
    """Return each type's spectra in decibels, before and after."""
    layout, found = quality.log._layout, []
    types = np.array(layout.ch_types)[quality.rows]
    for kind in dict.fromkeys(types.tolist()):
        members = np.flatnonzero(types == kind)
        for stage, (_, frequencies, power) in quality.measures.items():
            decibels = np.round(10 * np.log10(power[members]), 1)
            found.append(
                {
                    "kind": kind,
                    "title": f"{kind.upper()} {stage.lower()} the repair, dB of "
                    f"({unit(layout, quality.rows[members[0]])[0]})\N{SUPERSCRIPT TWO}/Hz",
                    "frequencies": frequencies.round(2).tolist(),
                    "names": layout.names(quality.rows[members]),
                    "states": [quality.state(member) for member in members.tolist()],
                    "power": np.ma.masked_invalid(decibels).tolist(),
                }
            )
    return found
