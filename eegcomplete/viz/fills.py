"""The fills that a reader should see first: the worst spans, and each rebuilt channel."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ..recordings.layout import Recording
from ..recordings.log import RepairLog
from ..signals.causes import cause
from .errors import error_text
from .panels import Panel, grid_figures
from .reading import Reader, around, kept
from .traces import best_window, draw_repair

_WORST = 6


def worst_fills(before: Recording, after: Recording, log: RepairLog) -> Iterator[Figure]:
    """Yield a figure of the spans with the largest expected error, one for each channel."""
    layout = log._layout
    row, epoch, first, last = layout.pieces(log._filled)
    start, stop = epoch * layout.shape[-1] + np.array([first, last])
    errors = log._errors[log._filled.locate(row, start)]
    rebuilt = np.isin(layout.ch_names, log.rebuilt)
    order = np.lexsort((start - stop, -errors))
    order = order[(kept(log, start) & ~rebuilt[row])[order]]
    panels = []
    for i in order[np.sort(np.unique(row[order], return_index=True)[1])[:_WORST]]:
        name = next(n for n, runs in log.causes.items() if runs.locate(row[i], start[i]) >= 0)
        note = f"{cause(name).label}, expected error {error_text(log, row[i], errors[i])}"
        panels.append(Panel(row[i], around(layout, start[i], stop[i]), note))
    return _figures(before, after, log, panels)


def rebuilt_figures(before: Recording, after: Recording, log: RepairLog) -> Iterator[Figure]:
    """Yield figures with a few seconds of each rebuilt channel."""
    panels, errors = [], log.expected_error
    for name in filter(errors.__contains__, log.rebuilt):
        row = log.ch_names.index(name)
        if window := best_window(log, np.array([row])):
            note = f"expected error {error_text(log, row, errors[name])}"
            panels.append(Panel(row, window, note))
    return _figures(before, after, log, panels)


def _figures(
    before: Recording, after: Recording, log: RepairLog, panels: list[Panel]
) -> Iterator[Figure]:
    old, new = Reader(before, log, "before"), Reader(after, log, "after")
    return grid_figures(
        log._layout,
        panels,
        lambda axes, panel: draw_repair(
            axes, old, new, log, panel.row, panel.window, "Before", notch=True
        ),
    )
