"""Rough fills of a sample's (channels, windows, times), which are only learned from."""

from __future__ import annotations

import numpy as np

from .bridge import bridge
from .prior import Prior
from .runs import Runs
from .solver import Solver
from .spectra import detrended, diagonals
from .threads import each

_BATCH = 1 << 19
_RIDGE = 0.02
_ROUGH = 1e-2  # the solver's tolerance

Source = np.random.Generator | None  # of draws; without one, fills are means


def seed(windows: np.ndarray, missing: np.ndarray, least: float) -> None:
    """Start from a regression the channels that lose over ``least`` of their samples in long runs.

    Rounds alone would take too long to undo a straight bridge over most of a channel, or over the
    only blink of a short recording.
    """
    n_channels, count, length = windows.shape
    mask = missing.reshape(n_channels, -1)
    runs = Runs.from_mask(mask)
    long = runs[runs.length > length / 10].to_mask(n_channels, 0, count * length)
    rows = np.flatnonzero(long.mean(1) > least)
    if not len(rows):
        return
    centred = detrended(windows).reshape(mask.shape)
    whole = centred @ centred.T
    for row in rows:
        hidden = centred[:, long[row]]
        covariance = whole - hidden @ hidden.T
        sources = np.flatnonzero((long[:, long[row]].mean(1) < 0.3) & (diagonals(covariance) > 0))
        among = covariance[np.ix_(sources, sources)]
        diagonals(among)[:] *= 1 + _RIDGE
        guess = np.linalg.solve(among, covariance[sources, row]) @ centred[sources]
        rest = windows[row].reshape(1, -1) - guess
        bridge(rest, mask[[row]], np.full(count, length))
        np.copyto(windows[row], (guess + rest).reshape(count, length), where=missing[row])


def refill(prior: Prior, windows: np.ndarray, missing: np.ndarray, rng: Source) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    n_channels, _, length = windows.shape
    parts = round(len(damaged) * n_channels * length / _BATCH)
    batches = np.array_split(damaged, max(1, min(parts, len(damaged))))

    def one(job: tuple[np.ndarray, Source]) -> None:
        batch, own = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        solver = Solver(prior, mask, np.full(len(batch), length))
        solver.fill(data, _ROUGH, own)
        windows[:, batch] = data.reshape(n_channels, -1, length)

    if len(damaged):
        each(
            one,
            zip(batches, rng.spawn(len(batches)) if rng else [None] * len(batches), strict=True),
        )
