"""The expected error, on the scalp and by channel."""

from __future__ import annotations

import mne
import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ..recordings import channels
from ..recordings.log import RepairLog
from ..recordings.wording import rounded
from .reading import check_log, unit
from .style import FAINT, MEASURED, UNREPAIRED, drawing, legend, literal, say

_BARS = 20
_NAMED = 32  # electrodes whose names fit on the head
_LABEL = "Expected error\n(over the channel's RMS, 1 to 40 Hz)"


def plot_error(
    log: RepairLog, info: mne.Info | None = None, *, fig: Figure | None = None, show: bool = True
) -> Figure:
    """Plot each repaired channel's expected error on the scalp, beside the largest as bars.

    Parameters
    ----------
    log : RepairLog
        The log of a repair.
    info : Info, optional
        The recording's ``info``, for the electrodes' positions. Without any, there are only bars.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        Each bar also gives its error in the channel's unit, such as microvolts.
        Electrodes are coloured one by one: an error has no value between them.
    """
    check_log(log)
    errors, points = log.expected_error, _flattened(log, info)
    worst = sorted(errors, key=errors.__getitem__, reverse=True)[:_BARS]
    top = next((top for top in (0.25, 0.5) if max(errors.values(), default=0) <= top), 1)
    scale = ScalarMappable(Normalize(0, top), colormaps["viridis_r"])
    with drawing(fig, 4.8 if points else 1.0 + 0.2 * len(worst), show) as fig:
        if not errors:
            return say(fig, "Nothing was repaired.")
        if points:
            head, bars = fig.subplots(1, 2, width_ratios=[6, 5])
            bars.set_box_aspect(0.1 + 0.04 * len(worst))
            legend(fig, _draw_head(head, points, errors, log.bads, scale))
            fig.colorbar(scale, ax=head, location="bottom", shrink=0.6, pad=0.01)
        else:
            bars = fig.subplots()
        values = np.array([errors[name] for name in worst])
        drawn = bars.barh(range(len(worst)), values, color=scale.to_rgba(values))
        sizes = [error_text(log, log.ch_names.index(name), errors[name]) for name in worst]
        bars.bar_label(drawn, sizes, padding=2, fontsize=8)
        bars.set_yticks(range(len(worst)), [*map(literal, worst)])
        bars.set(xlabel=_LABEL, xlim=(0, max(top, 1.4 * values[0])), ylim=(len(worst) - 0.4, -0.6))
        if len(errors) > len(worst):
            bars.set_title(f"The {len(worst)} largest of {len(errors)}")
    return fig


def error_text(log: RepairLog, row: int, error: float) -> str:
    """Return a relative error, and its size in the channel's unit if the log has that."""
    if log._rms is None or not np.isfinite(log._rms[row]):
        return f"{error:.2f}"
    name, factor = unit(log._layout, row)
    return f"{error:.2f} ({rounded(error * factor * log._rms[row], 2)} {name})"


def _flattened(log: RepairLog, info: mne.Info | None) -> dict[str, complex]:
    """Return the placed electrodes as seen from above, with the head's equator at radius 1."""
    if info is None:
        return {}
    if not isinstance(info, mne.Info):
        raise TypeError(f"info must be the recording's info; got {type(info).__name__}.")
    x, y, z = channels.positions(info).T
    points = np.arctan2(np.hypot(x, y), z) / (np.pi / 2) * np.exp(1j * np.arctan2(y, x))
    wanted = log._layout.names(log.rows)
    pairs = zip(info["ch_names"], points, strict=True)
    return {name: point for name, point in pairs if name in wanted and np.isfinite(point)}


def _draw_head(
    axes: Axes,
    points: dict[str, complex],
    errors: dict[str, float],
    bads: tuple[str, ...],
    scale: ScalarMappable,
) -> dict[str, Artist]:
    """Draw the electrodes on a head, and return what they need in the legend."""
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 181))
    ear = 1 + 0.07 * turn[:91].imag + 0.17j * turn[:91].real
    for line in (turn, np.array([-0.12 + 0.993j, 1.13j, 0.12 + 0.993j]), ear, -ear):
        axes.plot(line.real, line.imag, color=FAINT, zorder=0)
    size = min(200, 9000 / len(points))
    entries: dict[str, Artist] = {}
    if names := [name for name in points if name in errors]:
        at, values = (np.array([table[name] for name in names]) for table in (points, errors))
        axes.scatter(at.real, at.imag, size, scale.to_rgba(values), edgecolors=MEASURED, lw=0.4)
        entries["Repaired"] = axes.scatter([], [], 50, "white", edgecolors=MEASURED, lw=0.6)
    for label, names, marker, colour, area in (
        ("No repairs", [n for n in points if n not in errors and n not in bads], "o", FAINT, 8),
        ("Still bad", [name for name in points if name in bads], "x", UNREPAIRED, size / 2),
    ):
        if names:
            at = np.array([points[name] for name in names])
            entries[label] = axes.scatter(at.real, at.imag, area, colour, marker=marker)
    if len(points) <= _NAMED:
        below = (0, -np.sqrt(size) / 2 - 1)
        for name, point in points.items():
            where = point.real, point.imag
            text = axes.annotate(literal(name), where, below, textcoords="offset points")
            text.set(ha="center", va="top", fontsize=7)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    return entries
