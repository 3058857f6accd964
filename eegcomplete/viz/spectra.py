"""Spectra of repaired and of measured stretches."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy.signal import periodogram

from ..recordings.layout import Layout, Recording
from ..recordings.log import RepairLog
from ..signals.statistics import detrended
from .reading import Reader, check_log, picked, unit, window_starts
from .style import FAINT, MEASURED, REPAIRED, drawing, legend, literal, say

_PANELS, _ACROSS = 6, 3
_WINDOWS = 60  # of a second each, in one spectrum
_HIGHEST = 100.0  # Hz
SHORTEST = 8  # samples
_STEPS = 8  # points in an octave, at most


def plot_spectra(
    after: Recording,
    log: RepairLog,
    *,
    picks: Any = None,
    fig: Figure | None = None,
    show: bool = True,
) -> Figure:
    """Compare the spectrum of a channel's repaired seconds with that of its measured ones.

    An expected value lacks the power that could not be predicted; ``fill="draw"`` restores it.

    Parameters
    ----------
    after : Raw, Epochs or Evoked
        The result of :func:`~eegcomplete.repair`.
    log : RepairLog
        Its log.
    picks : str or list of str, optional
        Channel names. By default, the six with the most repairs.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        A panel for each channel, from at most a minute of each kind. A channel with no whole
        measured second is shown beside the median of the others.
    """
    check_log(log)
    layout, reader = log._layout, Reader(after, log, "after")
    length = second(layout)
    starts = window_starts(log, length)
    filled, left = (
        runs.count_in(layout.n_channels, starts, starts + length)
        for runs in (log._filled, log._unfilled)
    )
    filled[left > 0] = -1
    counts = log._filled.count(layout.n_channels) * (filled > 0).any(1)
    most = np.argsort(-counts, kind="stable")[: min(_PANELS, np.count_nonzero(counts))]
    rows = most if picks is None else picked(log, picks)
    down = max(-(-len(rows) // _ACROSS), 1)
    across = -(-len(rows) // down)
    with drawing(fig, 0.7 + 2.1 * down, show) as fig:
        if len(rows) == 0 or length < SHORTEST:
            return say(fig, "No repaired stretch is long enough for a spectrum.")
        entries: dict[str, Artist] = {}
        for place, row in enumerate(rows):
            axes = fig.add_subplot(down, across, place + 1)
            for label, colour, some, times in _comparisons(log, row, starts, filled):
                frequencies, power = _spectrum(reader, some, times, length)
                (entries[label],) = axes.plot(frequencies, power, color=colour)
            axes.set_title(literal(layout.ch_names[row]))
            label_spectrum(axes, unit(layout, row)[0])
        legend(fig, entries)
    return fig


def second(layout: Layout) -> int:
    """Return the samples in a window of a spectrum: a second, if the data allow."""
    return min(max(round(layout.sfreq), SHORTEST), layout.shape[-1])


def power_of(window: np.ndarray, sfreq: float) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies, and the (channels, frequencies) density; NaN for a channel with NaN."""
    frequencies, power = periodogram(detrended(window), sfreq, "hann", detrend=False)
    shown = (frequencies > 0) & (frequencies <= min(_HIGHEST, 0.48 * sfreq))
    return frequencies[shown], power[:, shown]


def median(values: np.ndarray) -> np.ndarray:
    """Return the median along the first axis of what is not NaN, or else NaN."""
    if np.isfinite(values).all() and len(values):
        return np.median(values, axis=0)
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=0), np.nan)


def usual_power(windows: np.ndarray) -> np.ndarray:
    """Return a density from the median of periodograms, which blinks do not sway."""
    power = median(windows) / np.log(2)  # the median of an exponential variable, over its mean
    return np.where(power > 0, power, np.nan)


def label_spectrum(axes: Axes, unit_name: str) -> None:
    """Give a spectrum its logarithmic axes and their labels."""
    squared = f"({unit_name})" if "/" in unit_name else unit_name
    axes.set(xscale="log", yscale="log", xlabel="Frequency (Hz)")
    axes.set_ylabel(f"Power ({squared}\N{SUPERSCRIPT TWO}/Hz)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    # Minor ticks are most of the cost of drawing a logarithmic axis.
    axes.minorticks_off()
    axes.margins(x=0)


def _comparisons(
    log: RepairLog, row: int, starts: np.ndarray, filled: np.ndarray
) -> list[tuple[str, str, np.ndarray, np.ndarray]]:
    """Return the label, colour, channels and windows of each line in one channel's panel."""
    own, types = np.array([row]), np.array(log._layout.ch_types)
    repaired = starts[filled[row] >= max(filled[row].max() / 2, 1)]
    lines = [("Seconds without repairs", MEASURED, own, starts[filled[row] == 0])]
    if len(lines[0][-1]) == 0:
        usable = (filled[:, np.isin(starts, repaired)] >= 0).all(1) & (types == types[row])
        others = np.setdiff1d(log.rows[usable[log.rows]], own)
        lines = [("Median of the other channels", FAINT, others, repaired)]
    lines.append(("Seconds with the most repairs", REPAIRED, own, repaired))
    return [line for line in lines if len(line[2]) and len(line[3])]


def _spectrum(
    reader: Reader, rows: np.ndarray, starts: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the median over windows and channels, in steps of equal width on a log axis."""
    spectra = [
        power_of(reader.read(rows, start, start + length), reader.layout.sfreq)
        for start in starts[:: -(-len(starts) // _WINDOWS)]
    ]
    frequencies, power = spectra[0][0], median(usual_power(np.array([p for _, p in spectra])))
    _, step, sizes = np.unique(
        np.round(_STEPS * np.log2(frequencies)), return_inverse=True, return_counts=True
    )
    return np.bincount(step, frequencies) / sizes, np.bincount(step, power) / sizes
