"""An approximate inverse of the penalty among missing samples, as a sum of exact local solves.

Each shape of loss has its own: a gap in all channels splits by component, a long run in one
channel is a Toeplitz system, and the short runs of a channel form a banded one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.linalg import cho_solve_banded, cholesky_banded, solve_toeplitz

from ...tensor.quadratic import Operator
from ..model.sources import Sources
from ..runs import Runs, expand
from .overlap_save import Segments

_LONG = 32  # samples; past this, FFTs beat a band as wide as the run
_SIZES = np.outer(16 << np.arange(30), [2, 3]).ravel()
_CROWDED = 0.05  # the share of the samples in short runs, from which shorter filters pay
_FAR = np.iinfo(np.int32).max
_RIDGE = 1e-12  # keeps a factorisation definite against rounding

Part = tuple[np.ndarray, Operator]  # the unknowns that a solve takes and gives, and the solve


def preconditioner(
    sources: Sources,
    segments: Segments,
    runs: Runs,
    everywhere: np.ndarray,
    eliminated: np.ndarray,
    dtype: type,
) -> Operator:
    """Return the operator for the unknowns ``runs`` of the line.

    ``everywhere`` marks the times lost in all channels, but for those already ``eliminated``.
    """
    first, length, channel = np.cumsum(runs.length) - runs.length, runs.length, runs.channel
    partly = np.r_[0, np.cumsum(~(everywhere | eliminated))]
    own = partly[runs.stop] - partly[runs.start]
    long, short = own > _LONG, (own > 0) & (own <= _LONG)
    parts = list(_toeplitz_parts(sources, segments, runs[long], first[long], dtype))
    if short.any():
        rows, times = channel[short].repeat(length[short]), expand(runs.start[short], length[short])
        # Crowded gaps make the band as wide as the filters are long.
        near = (
            sources.rough
            if len(rows) > _CROWDED * segments.width * len(sources.filters)
            else sources
        )
        solve = _banded(near.channel_lags, lambda: near.channel_edge, segments, rows, times)
        parts.append((expand(first[short], length[short]), solve))
    if everywhere.any():
        times = np.flatnonzero(everywhere)
        run = runs.locate(np.arange(len(sources.filters))[:, None], times)
        parts.append((first[run] + times - runs.start[run], by_component(sources, segments, times)))

    def apply(residual: np.ndarray) -> np.ndarray:
        result = np.zeros_like(residual)
        for unknowns, solve in parts:
            result[unknowns] += solve(residual[unknowns])
        return result

    return apply


def by_component(sources: Sources, segments: Segments, times: np.ndarray) -> Operator:
    """Return the exact inverse of the penalty among all channels at ``times``."""
    rows = np.arange(len(sources.filters))
    every = rows.repeat(len(times)), np.tile(times, len(rows))
    solve = _banded(sources.lags, lambda: sources.edge, segments, *every)
    return lambda values: (
        sources.mixing @ solve((sources.mixing.T @ values).ravel()).reshape(values.shape)
    )


def _banded(
    lags: np.ndarray,
    edge: Callable[[], np.ndarray],
    segments: Segments,
    rows: np.ndarray,
    times: np.ndarray,
) -> Operator:
    """Factor each row's own penalty among ``times``, all rows in one banded matrix."""
    order = lags.shape[1] - 1
    keys = (rows * segments.width + times).astype(np.int32)
    width = _width(keys, order)
    ahead = sliding_window_view(np.pad(keys, (0, width - 1), constant_values=_FAR), width)
    distance, band = np.minimum(ahead - keys[:, None], order + 1), np.empty(ahead.shape)
    borders = np.searchsorted(rows, np.arange(len(lags) + 1))
    for table, own in zip(
        np.pad(lags, [(0, 0), (0, 1)]), map(slice, borders, borders[1:]), strict=True
    ):
        table.take(distance[own], out=band[own], mode="clip")
    band[:, 0] *= 1 + _RIDGE
    for depth, sign in zip(segments.depths(times), (1, -1), strict=True):
        near = np.flatnonzero(depth < order)
        other = depth[near, None] + sign * distance[near]
        i, j = np.nonzero((other >= 0) & (other < order) & (distance[near] <= order))
        if len(i):
            band[near[i], j] -= edge()[rows[near[i]], depth[near[i]], other[i, j]]
    factor = cholesky_banded(band.T, lower=True, overwrite_ab=True, check_finite=False)
    return lambda values: cho_solve_banded((factor, True), values, check_finite=False)


def _width(keys: np.ndarray, order: int) -> int:
    """Return the most keys that lie within ``order`` after one, itself included."""
    low, high = 1, min(order + 1, len(keys))
    while low < high:
        middle = (low + high + 1) // 2
        fits = (keys[middle - 1 :] - keys[: len(keys) - middle + 1]).min() <= order
        low, high = (middle, high) if fits else (low, middle - 1)
    return low


def _toeplitz_parts(
    sources: Sources, segments: Segments, runs: Runs, first: np.ndarray, dtype: type
) -> Iterator[Part]:
    """Group long runs by the size of their FFT."""
    closed = np.array([segments.depths(runs.start)[0], segments.depths(runs.stop - 1)[1]]) > 0
    wanted = np.minimum(runs.length, 8 * max(sources.order, _LONG))
    orders = _SIZES[np.searchsorted(_SIZES, wanted, "right") - 1]
    sizes = _SIZES[np.searchsorted(_SIZES, runs.length + orders)]
    for size in np.unique(sizes):
        group = sizes == size
        filters: np.ndarray = np.zeros((group.sum(), size), dtype)
        for row, channel, order in zip(filters, runs.channel[group], orders[group], strict=True):
            row[:order] = _inverse_filter(sources.channel_lags[channel].tobytes(), order)
        length = runs.length[group]
        yield expand(first[group], length), _toeplitz(filters, length, closed[:, group])


@lru_cache(maxsize=2048)
def _inverse_filter(lags: bytes, order: int) -> np.ndarray:
    known = np.frombuffer(lags)[:order]
    column = np.r_[known[0] * (1 + _RIDGE), known[1:], np.zeros(order - len(known))]
    solution = solve_toeplitz(column, np.eye(1, order)[0], check_finite=False)
    return solution / np.sqrt(solution[0])


def _toeplitz(filters: np.ndarray, length: np.ndarray, closed: np.ndarray) -> Operator:
    """Invert by Gohberg and Semencul: filter both ways, less what hangs over a measured end."""
    inside = np.arange(filters.shape[1]) < length[:, None]
    spectrum = rfft(filters)
    power = np.abs(spectrum) ** 2
    ends = [
        (way, way.conj(), ~inside & end[:, None])
        for way, end in zip((spectrum.conj(), spectrum), closed, strict=True)
        if end.any()
    ]

    def solve(values: np.ndarray) -> np.ndarray:
        padded = np.zeros(inside.shape, filters.dtype)
        padded[inside] = values
        coefficients = rfft(padded)
        result = power * coefficients
        for there, back, overhang in ends:
            result -= back * rfft(irfft(there * coefficients) * overhang)
        return irfft(result)[inside]

    return solve
