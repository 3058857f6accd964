"""Traces before and after a repair."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..recordings.layout import Recording
from ..recordings.log import RepairLog
from .mains import without_mains
from .panels import tidy_trace, time_label, time_zero, times_of
from .reading import Reader, check_log, picked, unit, window_starts
from .style import FAINT, MEASURED, REPAIRED, UNREPAIRED, drawing, legend, literal, say

_CHANNELS = 6
_BRIEF, _AROUND_BRIEF, _AROUND_LONG = 0.1, 1.5, 6.0  # seconds: a gap, and the windows shown
_REACH = 2.0  # how far from the middle the damage still sets the scale, in the signal's range
_NINETY = 1.645  # standard deviations to each side of a 90% interval


def plot_traces(
    before: Recording,
    after: Recording,
    log: RepairLog,
    *,
    picks: Any = None,
    start: float | None = None,
    duration: float | None = None,
    epoch: int | None = None,
    label: str = "Before",
    notch: bool = False,
    fig: Figure | None = None,
    show: bool = True,
) -> Figure:
    """Plot a few channels before and after a repair, with the 90% interval if the log has it.

    Parameters
    ----------
    before : Raw, Epochs or Evoked
        The input of :func:`~eegcomplete.repair`, or the truth if the damage was simulated.
    after : Raw, Epochs or Evoked
        Its result.
    log : RepairLog
        Its log. The interval needs ``repair(..., uncertainty=True)``.
    picks : str or list of str, optional
        Channel names. By default, up to six with the most repairs in the window.
    start, duration : float, optional
        The window in seconds, as in ``inst.times``. By default, one with many repairs.
    epoch : int, optional
        For Epochs, an index into the input. By default, an epoch with many repairs.
    label : str
        What the legend calls ``before``, such as "Truth".
    notch : bool
        Whether to draw the traces without mains: ``info["line_freq"]``, or else 50 and 60 Hz.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        A row for each channel.
    """
    check_log(log)
    layout = log._layout
    old, new = Reader(before, log, "before"), Reader(after, log, "after")
    rows = log.rows if picks is None else picked(log, picks)
    window = best_window(log, rows, start, duration, epoch)
    if window is None:
        with drawing(fig, 1, show) as fig:
            return say(fig, "No epoch was kept.")
    if picks is None:
        interest = _interest(log, rows, *window)[:, 0]
        most = min(np.count_nonzero(interest) or _CHANNELS, _CHANNELS)
        rows = np.sort(rows[np.argsort(-interest)[:most]])
    with drawing(fig, 0.9 + 0.85 * len(rows), show) as fig:
        entries: dict[str, Artist] = {}
        panels = fig.subplots(len(rows), sharex=True, squeeze=False)[:, 0]
        for axes, row in zip(panels, rows, strict=True):
            entries |= draw_repair(axes, old, new, log, row, window, label, notch)
            name = f"{literal(layout.ch_names[row])}\n({unit(layout, row)[0]})"
            axes.set_ylabel(name, rotation=0, ha="right", y=0.3)
        panels[-1].set_xlabel(time_label(layout, window))
        fig.align_ylabels()
        legend(fig, entries)
    return fig


def draw_repair(
    axes: Axes,
    before: Reader,
    after: Reader,
    log: RepairLog,
    row: int,
    window: tuple[int, int],
    label: str,
    notch: bool,
) -> dict[str, Artist]:
    """Draw one channel before and after, and return what it needs in the legend."""
    layout, own = log._layout, np.array([row])
    old, new = (reader.read(own, *window)[0] for reader in (before, after))
    if notch:
        old, new = (without_mains(x, layout.sfreq, after.line_freq) for x in (old, new))
    filled, left = (runs.take(own).to_mask(1, *window)[0] for runs in (log._filled, log._unfilled))
    std = np.zeros(len(new)) if log._deviations is None else log.std_between(*window)[row]
    times, factor = times_of(layout, window), unit(layout, row)[1]
    return _draw(axes, times, literal(label), old, new, factor * std, filled, left)


def best_window(
    log: RepairLog,
    rows: np.ndarray,
    start: float | None = None,
    duration: float | None = None,
    epoch: int | None = None,
) -> tuple[int, int] | None:
    """Return the first and last sample to show, which lie within one epoch."""
    layout, width = log._layout, log._layout.shape[-1]
    if duration is None:
        brief = not (log._filled.take(rows).length > _BRIEF * layout.sfreq).any()
        duration = _AROUND_BRIEF if brief and log._filled else _AROUND_LONG
    if not 0 < duration < np.inf:
        raise ValueError(f"duration must be a positive number of seconds; got {duration}.")
    length = min(max(round(duration * layout.sfreq), 2), width)
    starts = window_starts(log, length)
    if epoch is not None:
        if not layout.epoch or epoch not in range(layout.shape[0]):
            count = layout.shape[0] if layout.epoch else 0
            raise ValueError(f"epoch must index the input's {count} epochs; got {epoch}.")
        starts = np.r_[starts[starts // width == epoch], epoch * width]
    if start is not None:
        zero = time_zero(layout)
        offset = np.round((start - zero) * layout.sfreq)
        if not 0 <= offset < width - 1:
            span = f"{zero:g} and {zero + (width - 1) / layout.sfreq:g}"
            raise ValueError(f"start must lie between {span} s; got {start}.")
        starts, length = starts // width * width + int(offset), min(length, width - int(offset))
    if len(starts) == 0:
        return None
    interest = np.sort(_interest(log, rows, starts, starts + length), axis=0)[-_CHANNELS:]
    best = int(starts[interest.sum(0).argmax()])
    return best, best + length


def _interest(log: RepairLog, rows: np.ndarray, start: Any, stop: Any) -> np.ndarray:
    """Rate (channels, windows). A repair beside measured samples tells the most."""
    start, stop = np.atleast_1d(start, stop)
    filled, left = (
        runs.take(rows).count_in(len(rows), start, stop) / (stop - start)
        for runs in (log._filled, log._unfilled)
    )
    return (filled > 0) + filled * (1 - filled) + 0.1 * (left > 0) * (1 - left)


def _draw(
    axes: Axes,
    times: np.ndarray,
    label: str,
    old: np.ndarray,
    new: np.ndarray,
    std: np.ndarray,
    filled: np.ndarray,
    left: np.ndarray,
) -> dict[str, Artist]:
    """Draw one channel, and return what it needs in the legend."""
    entries: dict[str, Artist] = {}
    joined = filled | np.r_[filled[1:], False] | np.r_[False, filled[:-1]]
    measured = np.where(filled | left, np.nan, np.where(np.isnan(new), old, new))
    (line,) = axes.plot(times, measured, color=MEASURED, lw=0.8, zorder=3)
    if np.isfinite(measured).any():
        entries["Measured"] = line
    if filled.any():
        fill = np.where(joined & ~left, new, np.nan)
        (entries["Repaired"],) = axes.plot(times, fill, color=REPAIRED, lw=1, zorder=4)
        if std[filled].any():
            low, high = fill - _NINETY * std, fill + _NINETY * std
            band = axes.fill_between(times, low, high, color=REPAIRED, alpha=0.25, lw=0)
            entries["90% interval"] = band
    if np.isfinite(old[filled | left]).any():
        damage = np.where(joined | left, old, np.nan)
        bottom, top = axes.get_ylim()
        reach = np.nanmax(np.abs(damage - (bottom + top) / 2)) / (top - bottom)
        if reach > _REACH and not left.all():
            axes.set_ylim(bottom, top)  # an artefact would flatten the signal
        (entries[label],) = axes.plot(times, damage, color=FAINT, lw=0.8, zorder=2)
    if left.any():
        full = axes.get_xaxis_transform()
        entries["Still bad"] = axes.fill_between(
            times, 0, 1, where=left.tolist(), transform=full, color=UNREPAIRED, alpha=0.2
        )
    tidy_trace(axes)
    return entries
