"""Faults that were found, for review before a repair."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..recordings.faults import Faults
from ..recordings.layout import Recording
from ..signals.causes import cause
from ..signals.runs import Runs
from .damage import Layers, by_cause, draw_map, map_height
from .panels import Panel, draw_grid, draw_typical, grid_height
from .reading import Reader, around
from .style import MEASURED, drawing, legend, say

_TRACES = 6


def plot_faults(
    faults: Faults, inst: Recording, *, fig: Figure | None = None, show: bool = True
) -> Figure:
    """Map faults by channel, time and kind, above the traces of those that score highest.

    Parameters
    ----------
    faults : Faults
        What :func:`~eegcomplete.find_faults` returned. To see other traces, pass a part of it,
        such as ``faults[faults.table["score"] < 3]``.
    inst : Raw, Epochs or Evoked
        The recording in which they were found.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        The map, and up to six traces: the highest score of each kind, and then of other
        channels. Each is drawn without mains, beside a typical channel.
    """
    if not isinstance(faults, Faults):
        raise TypeError(
            f"faults must come from eegcomplete.find_faults; got {type(faults).__name__}."
        )
    reader, panels = Reader(inst, faults, "inst"), _highest(faults)
    kinds, seen = {}, Runs()
    for kind, runs in faults.by_kind.items():
        kinds[kind], seen = runs - seen, seen | runs
    coloured = by_cause(kinds)
    heights = map_height(faults.rows, coloured), grid_height(len(panels))
    with drawing(fig, sum(heights), show) as fig:
        if not panels:
            return say(fig, "No fault was found.")
        top, bottom = np.asarray(fig.subfigures(2, height_ratios=heights), object)
        entries = draw_map(top, faults.layout, faults.rows, coloured, "Faulty (%)")
        draw = partial(_draw, reader, faults.rows, coloured)
        legend(fig, entries | draw_grid(bottom, faults.layout, panels, draw))
    return fig


def _highest(faults: Faults) -> list[Panel]:
    """Choose the traces. Scores alone would give one glitch, or one channel, six times."""
    layout, table = faults.layout, faults.table
    table = table[np.lexsort((-table["duration"], -table["score"]))]
    of_kind, of_channel = (
        np.sort(np.unique(table[field], return_index=True)[1]) for field in ("kind", "channel")
    )
    more = of_channel[~np.isin(table["channel"][of_channel], table["channel"][of_kind])]
    panels = []
    for fault in table[np.sort(np.r_[of_kind, more][:_TRACES])]:
        zero, score = fault["epoch"] * layout.shape[-1], fault["score"]
        note = cause(str(fault["kind"])).label + (
            f", score {score:.1f}" if np.isfinite(score) else ""
        )
        window = around(layout, zero + fault["start"], zero + fault["stop"])
        panels.append(Panel(layout.ch_names.index(fault["channel"]), window, note))
    return panels


def _draw(
    reader: Reader, rows: np.ndarray, layers: Layers, axes: Axes, panel: Panel
) -> dict[str, Artist]:
    times, values, entries = draw_typical(axes, reader, panel, rows)
    axes.plot(times, values, color=MEASURED, lw=0.8)
    for runs, colour in layers.values():
        faulty = runs.take([panel.row]).to_mask(1, *panel.window)[0]
        if faulty.any():
            joined = np.convolve(faulty, np.ones(3))[1:-1] > 0
            axes.plot(times, np.where(joined, values, np.nan), color=colour, lw=1)
            whole = axes.get_xaxis_transform()
            axes.fill_between(
                times, 0, 1, where=joined.tolist(), transform=whole, color=colour, alpha=0.1, lw=0
            )
    return entries
