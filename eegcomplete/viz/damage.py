"""The damage map."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..recordings.layout import Layout
from ..recordings.log import RepairLog
from ..recordings.wording import counted
from ..signals.causes import cause
from ..signals.runs import Runs
from .reading import check_log, kept
from .style import FAINT, MEASURED, UNREPAIRED, drawing, legend, literal

_COLUMNS = 500  # fewer than the pixels, so that none is skipped
_PALEST = 0.45  # the shade of one lost sample, which must show in an hour
_NAMED = 12  # causes in a legend
_LABELS = 128
_ALL = 64  # channels up to which the intact ones get a row too

Layers = dict[str, tuple[Runs, str]]  # samples that do not overlap, and their colour, by label


def plot_damage(log: RepairLog, *, fig: Figure | None = None, show: bool = True) -> Figure:
    """Map what was repaired and why, and what stays bad, by channel and time.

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
        The map, with a colour for each cause, and each channel's lost share. A paler shade is an
        interval that was lost in part. Of over 64 channels, only the damaged ones are shown.
    """
    check_log(log)
    layers = _layers(log)
    with drawing(fig, map_height(log.rows, layers), show) as fig:
        legend(fig, draw_map(fig, log._layout, log.rows, layers, "Lost (%)"))
    return fig


def map_height(rows: np.ndarray, layers: Layers) -> float:
    """Return the inches in which the channels' names stay apart."""
    n_channels = len(_shown(rows, layers))
    return 1.5 + min(0.25 * n_channels, 2 + 0.085 * n_channels, 13)


def by_cause(causes: dict[str, Runs], label: str = "{}") -> Layers:
    """Return each cause's samples in its colour, commonest first. The rarest share a layer."""
    found = sorted((c for c in causes.items() if c[1]), key=lambda c: -c[1].length.sum())
    named, rest = found[:_NAMED], Runs.union(*(runs for _, runs in found[_NAMED:]))
    layers = {label.format(cause(name).label): (runs, cause(name).colour) for name, runs in named}
    return layers | ({label.format("other"): (rest, MEASURED)} if rest else {})


def draw_map(
    fig: Figure | SubFigure, layout: Layout, rows: np.ndarray, layers: Layers, share_label: str
) -> dict[str, Artist]:
    """Draw layers, the last on top, beside each channel's share; return the legend's entries."""
    n_channels, rows = len(rows), _shown(rows, layers)
    edges = np.unique(np.linspace(0, layout.n_times, _COLUMNS + 1).astype(int))
    image, before = np.ones((len(rows), len(edges) - 1, 3)), np.zeros(len(rows))
    label, extent = _time_axis(layout)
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
    if len(rows) < n_channels:
        left.set_title(f"Not shown: {counted(n_channels - len(rows), 'intact channel')}")
    right.set(xlabel=share_label, xlim=(0, before.max() or 1))
    right.tick_params(left=False)
    return {name: Patch(color=colour) for name, (_, colour) in layers.items()}


def _shown(rows: np.ndarray, layers: Layers) -> np.ndarray:
    damaged = np.intersect1d(rows, Runs.union(*(runs for runs, _ in layers.values())).channel)
    return damaged if len(rows) > _ALL and len(damaged) else rows


def _layers(log: RepairLog) -> Layers:
    layout, left = log._layout, log._unfilled
    starts = np.arange(0, layout.n_times, layout.shape[-1])
    dropped = layout.epochs(0, np.flatnonzero(~kept(log, starts))).on(log.rows)
    filled = log._filled - dropped
    layers = by_cause({name: runs & filled for name, runs in log.causes.items()}, "{}, repaired")
    if dropped:
        layers["dropped epoch"] = dropped - left, FAINT
    return layers | ({"still bad": (left, UNREPAIRED)} if left else {})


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
