"""The damage map."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..recordings.layout import Layout
from ..recordings.log import RepairLog
from ..signals.runs import Runs
from .reading import check_log, kept
from .style import FAINT, REPAIRED, UNREPAIRED, drawing, legend, literal

_COLUMNS = 500  # fewer than the pixels, so that none is skipped
_PALEST = 0.3  # the shade of one lost sample, which must show in an hour
_LABELS = 128


def plot_damage(log: RepairLog, *, fig: Figure | None = None, show: bool = True) -> Figure:
    """Map what was repaired and what stays bad, by channel and time.

    Parameters
    ----------
    log : RepairLog
        The log of a repair.
    fig : Figure, optional
        An empty figure to draw in. It is resized, and never shown.
    show : bool
        Whether to show a new figure, if the backend has windows.

    Returns
    -------
    fig : Figure
        The map, in which a paler shade is an interval that was lost in part, and each channel's
        lost share.
    """
    check_log(log)
    layout, rows = log.layout, log.rows
    edges = np.unique(np.linspace(0, layout.n_times, _COLUMNS + 1).astype(int))
    image, before = np.ones((len(rows), len(edges) - 1, 3)), np.zeros(len(rows))
    layers, (label, extent) = _layers(log), _time_axis(layout)
    height = 1.3 + min(0.25 * len(rows), 2 + 0.085 * len(rows), 13)
    with drawing(fig, height, show) as fig:
        left, right = fig.subplots(1, 2, sharey=True, width_ratios=[7, 1])
        for runs, colour in layers.values():
            counts = runs.take(rows).count_in(len(rows), edges[:-1], edges[1:])
            shade = _PALEST + (1 - _PALEST) * counts / np.diff(edges)
            image[counts > 0] = 1 - np.outer(shade[counts > 0], 1 - np.array(to_rgb(colour)))
            share = 100 * counts.sum(1) / layout.n_times
            lost = np.flatnonzero(share)
            right.barh(lost, share[lost], left=before[lost], color=colour)
            before += share
        box = (*extent, len(rows) - 0.5, -0.5)
        left.imshow(image, aspect="auto", interpolation="nearest", extent=box)
        left.set_xlabel(label)
        left.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=bool(layout.epoch)))
        left.spines[:].set_visible(True)
        _name_rows(left, layout.names(rows))
        right.set(xlabel="Lost (%)", xlim=(0, before.max() or 1))
        right.tick_params(left=False)
        legend(fig, {name: Patch(color=colour) for name, (_, colour) in layers.items()})
    return fig


def _layers(log: RepairLog) -> dict[str, tuple[Runs, str]]:
    """Return sets of samples that do not overlap, with their colours; the last is drawn on top."""
    layout, left = log.layout, log.unfilled
    starts = np.arange(0, layout.n_times, layout.shape[-1])
    dropped = layout.epochs(0, np.flatnonzero(~kept(log, starts))).on(log.rows)
    layers = {"Repaired": (log.filled - dropped, REPAIRED)}
    if dropped:
        layers["Dropped epoch"] = dropped - left, FAINT
    return layers | {"Still bad": (left, UNREPAIRED)}


def _time_axis(layout: Layout) -> tuple[str, tuple[float, float]]:
    if layout.epoch:
        return "Epoch", (-0.5, layout.shape[0] - 0.5)
    seconds = layout.n_times / layout.sfreq
    if layout.kind == "Evoked":
        return "Time (s)", (layout.tmin, layout.tmin + seconds)
    unit, size = ("s", 1) if seconds <= 600 else ("min", 60) if seconds <= 10800 else ("h", 3600)
    return f"Time ({unit})", (0, seconds / size)


def _name_rows(axes: Axes, names: tuple[str, ...]) -> None:
    step = -(-len(names) // _LABELS)
    size = 9 if len(names) <= 32 else 7 if len(names) <= 64 else 6
    axes.set_yticks(range(0, len(names), step), [*map(literal, names[::step])], fontsize=size)
    axes.tick_params("y", length=2)
