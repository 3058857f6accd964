"""A repair in two steps, for the commands that show what was found before it is replaced."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..signals import causes
from ..signals.faults.spans import Fault
from ..signals.settings import Settings
from . import options
from .faults import Faults
from .finding import Search, Survey
from .layout import Layout
from .tables import Row

SEARCH_OPTIONS = ("picks", "detect", "annotations")
_SCANNED = (causes.PADDING, causes.RAIL, causes.FLAT, causes.GLITCH)


def search_of(given: Mapping[str, Any]) -> Search:
    """Return what some of `repair`'s options say to look for."""
    return Search(**{name: given[name] for name in ("missing", *SEARCH_OPTIONS) if name in given})


def settings_of(given: Mapping[str, Any]) -> Settings:
    """Return what some of `repair`'s options say of the fill."""
    return options.checked(**{name: given[name] for name in options.OPTIONS if name in given})


def rows_found(layout: Layout, found: Survey) -> list[Row]:
    """Return what the samples showed, as a table's rows. NaN leaves nothing to decide."""
    faults = found.faults
    if faults is None:
        scanned = [
            Fault(row, start, stop, name, np.inf)
            for name in _SCANNED
            for runs in [found.caused_by(name)]
            for row, start, stop in np.transpose([runs.channel, runs.start, runs.stop]).tolist()
        ]
        faults = Faults.of(layout, found.rows, scanned)
    return faults[faults.table["kind"] != causes.NAN]._listed()
