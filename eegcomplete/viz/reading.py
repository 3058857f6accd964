"""Reading short windows of a recording on its log's time axis, on which dropped epochs remain."""

from __future__ import annotations

from typing import Any

import mne
import numpy as np

from ..recordings import channels
from ..recordings.faults import Faults
from ..recordings.layout import Layout, Recording
from ..recordings.log import RepairLog
from ..recordings.samples import Samples, loaded

_MAGNETIC = {"mag": ("fT", 1e15), "grad": ("fT/cm", 1e13)}
_SHORTEST, _LONGEST = 1.5, 6.0  # seconds shown around a span: single samples, and waves, both show


def unit(layout: Layout, row: int) -> tuple[str, float]:
    """Return the unit in which a channel is drawn, and the factor from SI units to it."""
    return _MAGNETIC.get(layout.ch_types[row], ("\N{MICRO SIGN}V", 1e6))


def check_log(log: object) -> None:
    """Refuse what is not a log."""
    if not isinstance(log, RepairLog):
        raise TypeError(
            f"log must come from eegcomplete.repair or read_log; got {type(log).__name__}."
        )


def kept(log: RepairLog, starts: np.ndarray) -> np.ndarray:
    """Tell which samples lie in the repaired recording, and not in a dropped epoch."""
    if log.selection is None:
        return np.ones(len(starts), bool)
    return np.isin(starts // log._layout.shape[-1], log.selection)


def window_starts(log: RepairLog, length: int, most: int = 1000) -> np.ndarray:
    """Return the starts of a bounded number of windows, spread evenly and over the repairs."""
    width = log._layout.shape[-1]
    length, runs = min(length, width), log._filled
    some = np.unique(np.linspace(0, len(runs) - 1, min(most, len(runs))).astype(int))
    even = np.arange(0, log._layout.n_times, max(length, log._layout.n_times // most))
    middles = np.r_[even + length // 2, (runs.start[some] + runs.stop[some]) // 2]
    epoch, time = np.divmod(middles.clip(max=log._layout.n_times - 1), width)
    step = max(length // 4, 1)
    first = (np.round((time - length / 2) / step).astype(int) * step).clip(0, width - length)
    starts = np.unique(epoch * width + first)
    return starts[kept(log, starts)]


def around(layout: Layout, start: int, stop: int) -> tuple[int, int]:
    """Return a window within one epoch that holds a span, or the onset of a long one."""
    width = layout.shape[-1]
    seconds = np.clip(2 * (stop - start) / layout.sfreq, _SHORTEST, _LONGEST)
    length = min(max(round(seconds * layout.sfreq), 2), width)
    first = start - max((length - (stop - start)) // 2, length // 6)
    zero = start // width * width
    first = int(np.clip(first, zero, zero + width - length))
    return first, first + length


def picked(log: RepairLog, picks: Any) -> np.ndarray:
    """Return the rows of one channel name or several."""
    names = [picks] if isinstance(picks, str) else list(picks)
    if not names:
        raise ValueError("picks names no channel. Leave it out to see the most repaired ones.")
    return channels.rows_of(names, log._layout.ch_names, "picks")


class Reader:
    """A recording that is checked against a log or its faults. A Raw is read only where needed."""

    def __init__(self, inst: Recording, log: RepairLog | Faults, role: str) -> None:
        self.samples = Samples(inst if isinstance(inst, mne.io.BaseRaw) else loaded(inst))
        own = self.samples.layout
        logged = log._layout if isinstance(log, RepairLog) else log.layout
        self.layout, self.line_freq = logged, inst.info["line_freq"]
        self.factors = np.array([unit(logged, row)[1] for row in range(logged.n_channels)])
        self.width = logged.shape[-1]
        self.epochs = np.arange(logged.n_times // self.width)
        selection = log.selection if isinstance(log, RepairLog) else None
        if selection is not None and own.n_times != logged.n_times:
            self.epochs = selection
        shape = (len(self.epochs), *logged.shape[1:]) if logged.epoch else logged.shape
        if (own.kind, own.shape, own.ch_names) != (logged.kind, shape, logged.ch_names):
            raise ValueError(
                f"{role} ({own.kind} of shape {own.shape}) does not have the channels and samples "
                f"that were examined ({logged.kind} of shape {shape}). Plot before cropping, "
                "picking, renaming, resampling or dropping epochs."
            )

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Return (len(rows), stop - start) values in their `unit`; NaN in a dropped epoch."""
        values = np.full((len(rows), stop - start), np.nan)
        first, last = np.searchsorted(self.epochs, [start // self.width, -(-stop // self.width)])
        for own in range(first, last):
            zero = self.epochs[own] * self.width
            low, high = max(start, zero), min(stop, zero + self.width)
            shift = own * self.width - zero
            values[:, low - start : high - start] = self.samples.read(
                rows, low + shift, high + shift
            )
        return np.where(np.isfinite(values), self.factors[rows, None] * values, np.nan)
