"""Filling a page's template, so that users' text stays text."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from ...recordings import outcomes
from ...recordings.log import RepairLog
from ...recordings.wording import counted, rounded
from ...signals.causes import cause
from ..reading import unit
from ..style import REPAIRED, SUSPECT, UNREPAIRED


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """Return what renders this folder's templates, and those of others that build on them."""
    found = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(number=_number, cause=cause)
    found.globals.update(colours={"repaired": REPAIRED, "bad": UNREPAIRED, "suspect": SUSPECT})
    found.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return found


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None or not np.isfinite(value) else rounded(value, digits)


def outcome_table(found: outcomes.Outcomes, log: RepairLog) -> str:
    """Return the trials' figures as HTML; nothing if there are no trials."""
    if not found.conditions:
        return ""
    layout = log._layout
    name, factor = unit(layout, found.row)
    return (
        environment()
        .get_template("outcomes.html.jinja")
        .render(
            conditions=found.conditions,
            channels=counted(found.n_channels, "channel"),
            unit=name,
            factor=factor,
            limit=1e6 * outcomes.RANGE if layout.ch_types[found.row] == "eeg" else None,
            window=None if layout.epoch else outcomes.WINDOW,
            amplitude=outcomes.amplitude_window(layout),
            highest=outcomes.HIGHEST,
        )
    )
