"""A stretch beside its neighbours, before and after, as compact numbers for a page to draw."""

from __future__ import annotations

from base64 import b64encode
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...recordings.channels import locations
from ...recordings.layout import Layout, Recording
from ...recordings.log import RepairLog
from ...signals.statistics import masked_median
from ..mains import without_mains
from ..panels import time_zero
from ..reading import Reader, around, unit, window_starts

Window = tuple[int, int]

NO_VALUE = -(2**15)  # among the 16-bit steps of a trace
_NEIGHBOURS = 4
_EXCERPTS = 6  # of a stretch that is longer than a window
_SAMPLED = 20  # seconds from which the channels' correlations come


def windows_of(layout: Layout, start: int, stop: int) -> list[Window]:
    """Return a window around a stretch; for a long one, several from its start to its end."""
    first = around(layout, start, stop)
    length = first[1] - first[0]
    if stop <= first[1]:
        return [first]
    middles = np.linspace(start, stop - 1, min(-(-(stop - start) // length) + 1, _EXCERPTS))
    width, found = layout.shape[-1], [first]
    for middle in middles[1:].astype(int).tolist():
        zero = middle // width * width
        begin = min(max(middle - length // 2, zero), zero + width - length)
        found.append((begin, begin + length))
    return list(dict.fromkeys(found))


class Excerpts:
    """Reads windows of a repair. With ``notch``, the mains that was not replaced is taken out."""

    def __init__(self, before: Recording, after: Recording, log: RepairLog, notch: bool) -> None:
        self.old, self.new = Reader(before, log, "before"), Reader(after, log, "after")
        self.log, self.notch, self.points = log, notch, locations(after.info)
        self.unusable = [*before.info["bads"], *log.bads, *log.rebuilt]
        self.neighbours = cache(self._neighbours)

    def excerpt(self, row: int, window: Window, most: int) -> dict[str, Any]:
        """Return a channel before and after, the difference, and its neighbours as recorded.

        A trace has at most ``most`` points, each a 16-bit number of its own step.
        """
        layout, others = self.log._layout, self.neighbours(row)
        old = self.old.read(np.r_[row, others], *window)
        data = np.vstack([old[:1], self.new.read(np.array([row]), *window), old[1:]])
        same = data[0] == data[1]
        if self.notch:
            hum = data[1:] - without_mains(data[1:], layout.sfreq, self.old.line_freq)
            data[1:] -= hum
            data[0] = _less(data[0], np.nan_to_num(hum[0]), same)
        # Before and after are centred on the samples that they share, so that a step shows.
        measured = np.isfinite(data)
        measured[:2] &= same if same.any() else True
        data -= masked_median(data, measured)[:, None]
        spread = np.sqrt(np.nansum(data**2, 1) / np.isfinite(data).sum(1).clip(1))
        data = _envelope(np.insert(data, 2, data[0] - data[1], axis=0), most)
        steps = np.nan_to_num(np.abs(data)).max(1).clip(1e-30) / (-NO_VALUE - 1)
        whole = np.nan_to_num(np.rint(data / steps[:, None]), nan=NO_VALUE).astype("<i2")
        epoch, first = divmod(window[0], layout.shape[-1])
        return {
            "window": list(map(int, window)),
            "start": first / layout.sfreq + time_zero(layout),
            "epoch": int(epoch) if layout.epoch else None,
            "unit": unit(layout, row)[0],
            "notched": self.notch,
            "neighbours": layout.names(others),
            "spread": float(f"{np.median(spread[1:]):.3g}"),
            "steps": [float(f"{step:.5g}") for step in steps],
            "data": b64encode(whole.tobytes()).decode(),
        }

    def _neighbours(self, row: int) -> np.ndarray:
        """Return the nearest good channels of a type; without positions, the best correlated."""
        layout, rows = self.log._layout, self.log.rows
        alike = (np.array(layout.ch_types)[rows] == layout.ch_types[row]) & (rows != row)
        alike &= ~np.isin(layout.names(rows), self.unusable)
        distance = np.linalg.norm(self.points[rows] - self.points[row], axis=1)
        if np.isnan(distance[alike]).all():
            distance = -self._correlation[np.searchsorted(rows, row)]
        return rows[alike][np.argsort(distance[alike], kind="stable")[:_NEIGHBOURS]]

    @cached_property
    def _correlation(self) -> np.ndarray:
        layout = self.log._layout
        length = min(round(layout.sfreq), layout.shape[-1])
        products = np.eye(len(self.log.rows)) * 1e-30
        for start in window_starts(self.log, length, _SAMPLED):
            slopes = np.nan_to_num(np.diff(self.new.read(self.log.rows, start, start + length)))
            products += slopes @ slopes.T
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


def _less(before: np.ndarray, hum: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Subtract the result's mains, unless the replaced samples lack it, as flat ones do."""
    both = before - hum, before
    has, lacks = (np.nansum(np.diff(each)[~same[1:] & ~same[:-1]] ** 2) for each in both)
    return np.where(same | (has <= lacks), *both)


def _envelope(data: np.ndarray, most: int) -> np.ndarray:
    """Keep the lowest and highest of each few samples, so that no glitch is skipped."""
    if data.shape[1] <= most:
        return data
    edges = np.linspace(0, data.shape[1], most // 2, endpoint=False).astype(int)
    low, high = np.fmin.reduceat(data, edges, 1), np.fmax.reduceat(data, edges, 1)
    rising = data[:, np.r_[edges[1:] - 1, -1]] >= data[:, edges]
    pairs = np.where(rising, low, high), np.where(rising, high, low)
    return np.stack(pairs, 2).reshape(len(data), -1)
