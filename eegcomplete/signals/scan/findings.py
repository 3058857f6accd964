"""Damage that the samples themselves show: NaN, holds, rails, glitches, idle channels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runs import Runs
from ..statistics import masked_median
from ..track import Rail
from .rails import find_rails
from .summary import Scan, Source, scan

# Sizes in units of a channel's usual range over a second, which is about six standard deviations.
_GLITCH = 5
_ABSURD = 30

_LEVELS = 8  # a channel with no more distinct values is a trigger or an idle input
_SILENT = 32  # repeated zeros, over all channels, that are no chance
_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class Findings:
    """What `detect` found. The masks may overlap.

    Attributes
    ----------
    nonfinite, flat, rail : Runs
        NaN and inf; holds of one value, and zeros in all channels; samples at a rail.
    padding : Runs
        A hold in all channels at the very end, as where a writer fills its last block.
    glitch : Runs
        Up to three samples that lie far from those on both sides.
    transient : Runs
        Longer excursions that no brain makes, such as an amplifier's start.
    rails : list of Rail
        The rails' levels.
    zero, stepped : ndarray
        The channels that are zero, or move in steps, throughout. They have no damage but NaN.
    """

    nonfinite: Runs
    padding: Runs
    flat: Runs
    rail: Runs
    glitch: Runs
    transient: Runs
    rails: list[Rail]
    zero: np.ndarray
    stepped: np.ndarray


def detect(source: Source) -> Findings:
    """Examine the channels of one electrode type."""
    seen = scan(source)
    # Clean data in coarse steps has zeros too, but not many at once, in many channels.
    silent = seen.silent[(seen.silent.length - 1) * source.n_channels >= _SILENT]
    silent = silent.on(np.arange(source.n_channels)) if source.n_channels > 3 else Runs()
    zero = _zero_channels(source, seen)
    stepped = _stepped_channels(source.hiding(silent))
    rows = np.setdiff1d(np.arange(source.n_channels), np.r_[zero, stepped])
    counted = np.isin(seen.held[0], rows)
    silent = silent.take(rows).put(rows)
    flat = Runs.of(*seen.held[:, counted]) | silent
    glitch, transient = _outliers(source.hiding(flat), seen, rows)
    spoilt = seen.cells(flat | glitch | transient)
    rails = [rail for row in rows for rail in find_rails(source, seen, row, spoilt[row])]
    # Zero is the extreme of any channel with an offset, but a stay there is a dropout.
    dropouts = Runs.of(*seen.held[:, counted & (seen.levels == 0)]) | silent
    at_rail = Runs.union(*(rail.runs for rail in rails)) - dropouts
    shared = flat.shared(max(len(rows), 2))
    padding = shared[(shared.stop == source.n_times) & (shared.start > 0)].on(rows)
    return Findings(seen.nonfinite, padding, flat, at_rail, glitch, transient, rails, zero, stepped)


def _zero_channels(source: Source, seen: Scan) -> np.ndarray:
    """Return the channels that are zero, but for the offset of a file's integer scale."""
    low, high = np.fmin.reduce(seen.low, axis=1), np.fmax.reduce(seen.high, axis=1)
    steps = np.abs(np.diff(source.sample))
    least = steps.min(axis=(1, 2), where=steps > 0, initial=np.inf)
    rounding = 0.51 * np.median(least[least < np.inf]) if (least < np.inf).any() else 0
    return np.flatnonzero((low == high) & (np.abs(high) <= rounding))


def _stepped_channels(source: Source) -> np.ndarray:
    steps = np.diff(source.sample)
    tied = (steps == 0).sum(axis=(1, 2)) > 0.2 * np.isfinite(steps).sum(axis=(1, 2))
    return np.array([row for row in np.flatnonzero(tied) if _moves_in_steps(source, int(row))], int)


def _moves_in_steps(source: Source, row: int) -> bool:
    """Tell whether a channel changes, but takes few values or never changes as often as EEG."""
    levels, lively, n_changes, n_samples = np.empty(0), False, 0, 0
    for start in range(0, source.n_times, _CHUNK):
        times, values = source.trace(row, start - 1, start + _CHUNK)
        changes = np.flatnonzero((np.diff(values) != 0) & source.joined(times))
        lively |= bool((changes[8:] - changes[:-8] <= max(16, source.sfreq / 4)).any())
        levels = np.union1d(levels, values[changes])[: _LEVELS + 1]
        if lively and len(levels) > _LEVELS:
            return False
        n_changes, n_samples = n_changes + len(changes), n_samples + len(values)
    return n_changes > 0 and n_samples >= 8 * _LEVELS


def _outliers(source: Source, seen: Scan, rows: np.ndarray) -> tuple[Runs, Runs]:
    """Return glitches and transients, looking only into cells of an unusual range."""
    glitches, transients = [Runs()], [Runs()]
    every = seen.high - seen.low
    medians = masked_median(every, every > 0)
    for row in rows[(every > _GLITCH * medians[:, None]).any(1)[rows]]:
        ranges, usual = every[row], medians[row]
        calm = np.flatnonzero((ranges > 0) & (ranges <= _GLITCH * usual))
        middles = (seen.high[row, calm] + seen.low[row, calm]) / 2
        for start, stop in seen.stretches(ranges > _GLITCH * usual):
            times, values = source.trace(row, start - 16, stop + 16)
            jumps = _glitches(values, _GLITCH * usual)
            after = np.searchsorted(calm, start // seen.cell)
            far = _transient(values[~jumps], middles[max(after - 1, 0) : after + 1], usual)
            if jumps.any():
                glitches.append(Runs.of(row, times[jumps], times[jumps] + 1))
            if far.any():
                # The margin bridges the instants at which an oscillation crosses the baseline.
                wide = np.add.outer([-2, 3], times[~jumps][far]).clip(0, source.n_times)
                transients.append(Runs.of(row, *wide))
    glitch = Runs.union(*glitches)
    # A corrupt packet spoils every channel, some of them too little to show.
    return glitch | glitch.shared(max(2, len(rows) // 2)).on(rows), Runs.union(*transients)


def _glitches(values: np.ndarray, size: float) -> np.ndarray:
    """Mark samples far from their running median, where the steps around them are small."""
    steps = np.abs(np.diff(values))
    found = np.zeros(len(values), bool)
    if len(values) > 16 and steps.max() > size:
        median = np.median(sliding_window_view(np.pad(values, 3, "reflect"), 7), axis=1)
        excess = np.abs(values - median)
        far = np.flatnonzero(excess > size)
        around = sliding_window_view(np.pad(steps, 16, "reflect"), 32)[far]
        found[far] = excess[far] > 20 * np.median(around, axis=1)
    return found


def _transient(values: np.ndarray, baselines: np.ndarray, usual: float) -> np.ndarray:
    """Mark an absurd excursion from both the earlier and the later level; a step is not one."""
    distance = np.abs(values - baselines[:, None]).min(axis=0) / usual
    return (distance > 2) & (distance.max(initial=0) > _ABSURD)
