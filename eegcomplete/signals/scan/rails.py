"""Samples at the limit of an amplifier or converter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..runs import Runs, edges
from ..track import Rail
from .summary import Scan, Source

_EVIDENCE = np.log(1e7)  # odds against chance; a recording has some hundred extremes to test
_RIM = 0.05  # of a channel's range: a converter that wraps can stick just inside its extremes
_BRIEF = 0.5  # seconds; a longer stay is a loose electrode and not the top of a wave


class _Stays(NamedTuple):
    """A channel's stays at one level, with the two values before and the two after each."""

    start: np.ndarray
    stop: np.ndarray
    flanks: np.ndarray


def find_rails(source: Source, seen: Scan, row: int, spoilt: np.ndarray) -> list[Rail]:
    """Return a channel's rails. ``spoilt`` marks the cells whose extremes may not be signal."""
    low, high = seen.low[row], seen.high[row]
    bottom, top = np.fmin.reduce(low), np.fmax.reduce(high)
    if not bottom < top:
        return []
    sides = {bottom: -1, top: 1}
    if (high > low)[~spoilt].any():
        sides = {np.fmin.reduce(low[~spoilt]): -1, np.fmax.reduce(high[~spoilt]): 1} | sides
    stuck = {}
    for level in _recurring(seen, row):
        if level != 0 and min(level - bottom, top - level) < _RIM * (top - bottom):
            stuck[level] = 1 if top - level < level - bottom else -1
    if not stuck and all(_is_pointed(seen, row, level) for level in sides):
        return []
    stays = {level: _stays(source, seen, row, level) for level in sides | stuck}
    sample = source.sample[row]
    cut = [level for level in stays if level in stuck or _is_cut(sample, level, stays[level])]
    # A limit that mirrors a proven one needs no proof of its own.
    cut += [level for level in stays if -level in cut and level not in cut]
    return [_rail(source, seen, row, level, (sides | stuck)[level], stays[level]) for level in cut]


def _is_pointed(seen: Scan, row: int, level: float) -> bool:
    """Tell, without reading a sample, that a level is only touched once."""
    cells = (seen.low[row] <= level) & (level <= seen.high[row])
    return np.count_nonzero(cells) == 1 and level in seen.pointed[row]


def _rail(source: Source, seen: Scan, row: int, level: float, side: int, stays: _Stays) -> Rail:
    start, stop = stays.start, stays.stop
    unbroken = Runs.of(0, start, stop) | seen.nonfinite.take([row])  # a lost packet ends no stay
    brief = unbroken.length[unbroken.locate(0, start)] <= _BRIEF * source.sfreq
    peak = brief & _is_approached(source.sample[row], level, stays.flanks)
    steps = np.abs(stays.flanks[peak][:, [0, 3]] - stays.flanks[peak][:, [1, 2]])
    slope = np.median(steps[np.isfinite(steps)]) if np.isfinite(steps).any() else 0
    peaks = Runs.of(row, start[peak], stop[peak])
    return Rail(level, side, Runs.of(row, start, stop), peaks, float(slope))


def _recurring(seen: Scan, row: int) -> list[float]:
    """Return the values that a channel holds on several separate occasions."""
    if not (own := seen.held[0] == row).any():
        return []
    levels, which = np.unique(seen.levels[own], return_inverse=True)
    occasions = Runs.of(which, *seen.held[1:, own])
    return levels[np.bincount(occasions.channel, minlength=len(levels)) > 2].tolist()


def _stays(source: Source, seen: Scan, row: int, level: float) -> _Stays:
    parts = [np.empty((0, 6))]
    for start, stop in seen.stretches((seen.low[row] <= level) & (level <= seen.high[row])):
        start = max(start - 2, 0)
        values = source.block(start, stop + 2, np.array([row]))[0]
        ends, padded = edges(values == level), np.full(len(values) + 4, np.nan)
        np.copyto(padded[2:-2], values, where=np.isfinite(values))
        flanks = padded[ends.repeat(2, axis=1) + np.arange(4)]
        parts.append(np.concatenate([ends + start, flanks], axis=1))
    table = np.concatenate(parts)
    return _Stays(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2:])


def _is_cut(sample: np.ndarray, level: float, stays: _Stays) -> bool:
    """Tell a clipped peak from a round one in coarse steps, by the slope that leads into it."""
    lengths = stays.stop - stays.start
    if not (lengths > 2).any():
        return False
    steps = np.abs(np.diff(np.where(sample == level, np.nan, sample)))
    steps = steps[np.isfinite(steps)]
    if not steps.any():
        return False
    drops = np.abs(stays.flanks - level) / [2, 1, 1, 2]
    slopes = np.fmin(np.fmax(drops[:, 0], drops[:, 1]), np.fmax(drops[:, 2], drops[:, 3]))
    with np.errstate(divide="ignore"):
        by_rounding = 1.5 * steps[steps > 0].min() / slopes
    by_habit = (np.count_nonzero(steps == 0) + 1) / len(steps)
    tie = np.fmin(np.maximum(by_rounding, by_habit), 1)
    by_chance = ((lengths - 1) * np.log(tie)).sum()
    # Separate peaks seldom end at the very same height, unless the signal has few values.
    by_chance += (len(lengths) - 1) * np.log(np.median(tie))
    return bool(-by_chance > _EVIDENCE)


def _is_approached(sample: np.ndarray, level: float, flanks: np.ndarray) -> np.ndarray:
    """Tell for each stay whether the signal ran into the level, rather than jumped to it."""
    sample = np.where(sample == level, np.nan, sample)
    steps = np.abs(np.diff(sample))
    if not np.isfinite(steps).any():
        return np.zeros(len(flanks), bool)
    usual = max(10 * np.nanmedian(steps), abs(level - np.nanmedian(sample)) / 2)
    inner, outer = flanks[:, [1, 2]], flanks[:, [0, 3]]
    return ~(np.abs(inner - level) > np.fmax(usual, 4 * np.abs(inner - outer))).any(axis=1)
