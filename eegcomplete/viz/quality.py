"""A recording's quality, whether or not it was repaired: sizes, spectra and suspects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ..recordings.layout import Recording
from ..recordings.log import RepairLog
from ..signals.runs import Runs
from ..signals.statistics import detrended, scored_band, scored_energy
from .panels import Panel, draw_typical, grid_figures
from .reading import Reader, around, check_log, unit
from .spectra import SHORTEST, label_spectrum, median, power_of, second, usual_power
from .style import (
    FAINT,
    MEASURED,
    PALETTE,
    REPAIRED,
    SUSPECT,
    UNREPAIRED,
    drawing,
    legend,
    literal,
    say,
)

_WINDOWS = 120  # of a second each, however long the recording
_AT_ONCE = 1 << 19  # values
_NAMED = 70  # channels whose names fit side by side
_FLOOR = 1e-3  # of the median channel's size: a flat channel is drawn there
_TRACES = 6  # suspects; the sizes name the rest
_GOOD = "Not suspect"
_STATES = {_GOOD: MEASURED, "Rebuilt": REPAIRED, "Suspect": SUSPECT, "Still bad": UNREPAIRED}


def plot_quality(
    before: Recording,
    after: Recording,
    log: RepairLog,
    *,
    fig: Figure | None = None,
    show: bool = True,
) -> Figure:
    """Plot each channel's size and spectrum, and name those that are suspect, bad or rebuilt.

    Parameters
    ----------
    before, after : Raw, Epochs or Evoked
        The input and the result of :func:`~eegcomplete.repair`.
    log : RepairLog
        Its log. Nothing need have been repaired.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        For each channel type, the RMS from 1 to 40 Hz of each channel's median and largest second,
        above the spectra. Both come from at most 120 seconds, spread evenly.
    """
    return Quality(before, after, log).plot(fig, show)


class _Measures(NamedTuple):
    sizes: np.ndarray  # (windows, channels)
    frequencies: np.ndarray
    power: np.ndarray  # (channels, frequencies)


class Quality:
    """What a bounded sample of seconds shows of the channels that took part in a repair."""

    def __init__(self, before: Recording, after: Recording, log: RepairLog) -> None:
        check_log(log)
        self.log, self.rows, self.length = log, log.rows, second(log._layout)
        old, self.reader = Reader(before, log, "before"), Reader(after, log, "after")
        self.starts, names = self._spread(), log._layout.names(self.rows)
        self.states = np.select(
            [np.isin(names, group) for group in (log.bads, log.suspects, log.rebuilt)],
            ["Still bad", "Suspect", "Rebuilt"],
            _GOOD,
        )
        self.measures: dict[str, _Measures] = {}
        if len(self.starts) and self.length >= SHORTEST:
            now = self._measure(self.reader, self.rows)
            if log._filled:  # the other channels are as they were
                changed = np.isin(self.rows, Runs.union(*log.causes.values()).channel)
                then = _Measures(now.sizes.copy(), now.frequencies, now.power.copy())
                then.sizes[:, changed], _, then.power[changed] = self._measure(
                    old, self.rows[changed]
                )
                self.measures["Before"] = then
            self.measures["After"] = now

    def plot(self, fig: Figure | None, show: bool = False) -> Figure:
        """Draw the figure of `plot_quality`."""
        types = np.array(self.log._layout.ch_types)[self.rows]
        kinds = list(dict.fromkeys(types))
        with drawing(fig, 0.4 + 5.2 * len(kinds), show) as fig:
            if not self.measures:
                return say(fig, "Too few samples are left for sizes and spectra.")
            entries: dict[str, Artist] = {}
            grid = fig.add_gridspec(2 * len(kinds), len(self.measures))
            for place, kind in enumerate(kinds):
                members = np.flatnonzero(types == kind)
                sizes = fig.add_subplot(grid[2 * place, :])
                entries |= self._draw_sizes(sizes, members)
                sizes.set_title(f"Size of the {kind.upper()} channels")
                axes = None
                for column, stage in enumerate(self.measures):
                    axes = fig.add_subplot(grid[2 * place + 1, column], sharey=axes)
                    self._draw_spectra(axes, members, stage)
            legend(fig, entries)
        return fig

    def state(self, member: int) -> str:
        """Say if one of `rows` is rebuilt, a suspect or still bad."""
        return str(self.states[member]).replace(_GOOD, "")

    def suspect_figures(self) -> Iterator[Figure]:
        """Yield a figure of the first `suspects`."""
        return grid_figures(self.log._layout, self.suspects()[:_TRACES], self._draw_suspect)

    def suspects(self) -> list[Panel]:
        """Return each suspect around the second in which it stands out most, the plainest first."""
        layout, found = self.log._layout, []
        types, suspect = np.array(layout.ch_types)[self.rows], self.states == "Suspect"
        for member in np.flatnonzero(suspect) if self.measures else ():
            sizes = np.nan_to_num(self.measures["After"].sizes)
            # A suspect's largest second may be a blink, which is as large in a good channel.
            good = sizes[:, (self.states == _GOOD) & (types == types[member])]
            excess = sizes[:, member] / good.max(1, initial=_FLOOR)
            start = self.starts[excess.argmax()]
            window = around(layout, start, start + self.length)
            found.append((excess.max(), Panel(self.rows[member], window)))
        return [panel for _, panel in sorted(found, reverse=True)]

    def _spread(self) -> np.ndarray:
        """Return the starts of windows that lie evenly over the epochs that were kept."""
        epochs, width = self.reader.epochs, self.log._layout.shape[-1]
        each = width // self.length
        count = len(epochs) * each
        epoch, place = np.divmod(np.linspace(0, count - 1, min(count, _WINDOWS)).astype(int), each)
        return epochs[epoch] * width + place * self.length

    def _measure(self, reader: Reader, rows: np.ndarray) -> _Measures:
        sfreq, length, sizes, spectra = self.log._layout.sfreq, self.length, [], []
        count = -(-len(self.starts) * len(rows) * length // _AT_ONCE)
        for starts in np.array_split(self.starts, min(count, len(self.starts))):
            adjoining = np.split(starts, np.flatnonzero(np.diff(starts) > length) + 1)
            data = np.hstack([reader.read(rows, some[0], some[-1] + length) for some in adjoining])
            windows = data.reshape(len(rows), -1, length).swapaxes(0, 1).reshape(-1, length)
            sizes.append(np.sqrt(scored_energy(detrended(windows), sfreq) / length))
            frequencies, power = power_of(windows, sfreq)
            spectra.append(power.reshape(len(starts), len(rows), -1))
        usual = usual_power(np.concatenate(spectra))
        return _Measures(np.concatenate(sizes).reshape(-1, len(rows)), frequencies, usual)

    def _draw_sizes(self, axes: Axes, members: np.ndarray) -> dict[str, Artist]:
        layout, states = self.log._layout, self.states[members]
        places, entries = np.arange(len(members)), dict[str, Artist]()
        floor = _FLOOR * np.fmax(median(self.measures["After"].sizes[:, members].ravel()), _FLOOR)
        repaired = self.log._filled.count(layout.n_channels)[self.rows[members]] > 0
        layers = [("Before", "Before the repair", FAINT, repaired, -0.3)]
        layers += [("After", name, colour, states == name, 0) for name, colour in _STATES.items()]
        for stage, label, colour, some, shift in layers:
            if some.any():
                sizes = self.measures[stage].sizes[:, members[some]].clip(floor)
                usual, at = median(sizes), places[some] + shift
                axes.vlines(at, usual, np.fmax.reduce(sizes), color=colour, lw=0.7)
                dot = 4 if len(members) <= _NAMED or label != _GOOD else 2
                (entries[label],) = axes.plot(at, usual, "o", color=colour, ms=dot)
        named = places if len(members) <= _NAMED else places[states != _GOOD][:_NAMED]
        names = map(literal, layout.names(self.rows[members[named]]))
        axes.set_xticks(named, [*names], rotation=90, fontsize=9 if len(members) <= 32 else 7)
        for text, state in zip(axes.get_xticklabels(), states[named], strict=True):
            text.set(color=_STATES[state], weight="normal" if state == _GOOD else "bold")
        (low, high), name = scored_band(layout.sfreq), unit(layout, self.rows[members[0]])[0]
        axes.set_ylabel(f"RMS, {low:g} to {high:g} Hz ({name})")
        axes.set(yscale="log", xlim=(-1, len(members)))
        bottom, top = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 300 * bottom else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        return entries

    def _draw_spectra(self, axes: Axes, members: np.ndarray, stage: str) -> None:
        layout, (_, frequencies, power) = self.log._layout, self.measures[stage]
        axes.plot(frequencies, power[members].T, color=FAINT, lw=0.4)
        lines = axes.plot(frequencies, median(power[members]), color=MEASURED)
        names = ["Median"]
        # Suspects come first, as the palette may not reach for all.
        odd = members[self.states[members] != _GOOD]
        odd = odd[np.argsort(self.states[odd] != "Suspect", kind="stable")]
        for member, colour in zip(odd, PALETTE, strict=False):
            lines += axes.plot(frequencies, power[member], color=colour, lw=1)
            names.append(literal(layout.ch_names[self.rows[member]]))
        axes.set_title(f"Spectra {stage.lower()} the repair" if self.log._filled else "Spectra")
        label_spectrum(axes, unit(layout, self.rows[members[0]])[0])
        if stage == "After":
            axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
            lowest = _FLOOR**2 * np.fmin.reduce(median(power[members]), initial=np.nan)
            axes.set_ylim(bottom=np.fmax(axes.get_ylim()[0], lowest))

    def _draw_suspect(self, axes: Axes, panel: Panel) -> dict[str, Artist]:
        times, values, entries = draw_typical(axes, self.reader, panel, self.rows)
        return {"Suspect": axes.plot(times, values, color=SUSPECT, lw=0.9)[0], **entries}
