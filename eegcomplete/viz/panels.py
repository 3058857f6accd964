"""Grids of short traces, each of its own channel and time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from ..recordings.layout import Layout
from .mains import without_mains
from .reading import Reader, unit
from .style import FAINT, drawing, legend, literal

_ACROSS, _PER_FIGURE = 2, 12
_HEIGHT = 1.6  # inches of a row


class Panel(NamedTuple):
    """A channel's window, and what its title says after the channel's name."""

    row: int
    window: tuple[int, int]
    note: str = ""


Draw = Callable[[Axes, Panel], dict[str, Artist]]  # returns the legend's entries


def time_zero(layout: Layout) -> float:
    """Return the first of ``inst.times``."""
    return 0.0 if layout.kind == "Raw" else layout.tmin


def times_of(layout: Layout, window: tuple[int, int]) -> np.ndarray:
    """Return the times of a window that lies within one epoch, as in ``inst.times``."""
    return np.arange(*window) % layout.shape[-1] / layout.sfreq + time_zero(layout)


def time_label(layout: Layout, window: tuple[int, int]) -> str:
    """Return the label of a window's time axis."""
    return f"Time in epoch {window[0] // layout.epoch} (s)" if layout.epoch else "Time (s)"


def tidy_trace(axes: Axes) -> None:
    """Give a trace few ticks, with their whole values."""
    axes.margins(x=0)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(useOffset=False, style="plain")


def grid_height(n_panels: int) -> float:
    """Return the inches that `draw_grid` needs."""
    return _HEIGHT * -(-n_panels // _ACROSS)


def draw_grid(
    fig: Figure | SubFigure, layout: Layout, panels: Sequence[Panel], draw: Draw
) -> dict[str, Artist]:
    """Draw and label each panel, and return the legend's entries."""
    entries: dict[str, Artist] = {}
    grid = fig.add_gridspec(-(-len(panels) // _ACROSS), min(len(panels), _ACROSS))
    for place, panel in enumerate(panels):
        axes = fig.add_subplot(grid[place])
        entries |= draw(axes, panel)
        title = ": ".join(filter(None, [literal(layout.ch_names[panel.row]), panel.note]))
        axes.set_title(title, fontsize=9)
        axes.set(xlabel=time_label(layout, panel.window), ylabel=unit(layout, panel.row)[0])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        tidy_trace(axes)
    return entries


def grid_figures(layout: Layout, panels: Sequence[Panel], draw: Draw) -> Iterator[Figure]:
    """Yield as many figures as the panels need."""
    for first in range(0, len(panels), _PER_FIGURE):
        some = panels[first : first + _PER_FIGURE]
        with drawing(Figure(), 0.4 + grid_height(len(some)), False) as fig:
            legend(fig, draw_grid(fig, layout, some, draw))
        yield fig


def draw_typical(
    axes: Axes, reader: Reader, panel: Panel, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, Artist]]:
    """Draw, for scale, the channel of ``rows`` with the median spread, at the panel's own level.

    Return the panel's times, its own values and the legend's entries. Both traces lack mains.
    """
    layout, types = reader.layout, np.array(reader.layout.ch_types)
    others = rows[(types[rows] == types[panel.row]) & (rows != panel.row)]
    data = reader.read(np.r_[panel.row, others], *panel.window)
    own, peers = data[0], data[1:][np.isfinite(data[1:]).all(1)]
    times, entries = times_of(layout, panel.window), dict[str, Artist]()
    own = without_mains(own, layout.sfreq, reader.line_freq)
    if len(peers) and np.isfinite(own).any():
        peer = peers[np.argsort(peers.std(1))[(len(peers) - 1) // 2]]
        peer = without_mains(peer, layout.sfreq, reader.line_freq)
        peer = peer - np.median(peer) + np.nanmedian(own)
        (entries["A typical channel"],) = axes.plot(times, peer, color=FAINT, lw=0.8)
    axes.set_xlim(times[0], times[0] + len(times) / layout.sfreq)
    return times, own, entries
