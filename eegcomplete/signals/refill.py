"""Rough fills of a sample's (channels, windows, times), which are only learned from."""

from __future__ import annotations

import numpy as np

from .prior import Prior
from .regression import mix_bands
from .solver import Solver
from .spectra import band_covariances, diagonals
from .threads import each

_BATCH = 1 << 19
_ROUGH = 1e-2  # the solver's tolerance

Source = np.random.Generator | None  # of draws; without one, fills are means


def seed(windows: np.ndarray, missing: np.ndarray, sfreq: float) -> None:
    """Start a channel that is often out from a regression: rounds alone would take too long."""
    lost = missing.mean(2)
    scarce = ((lost > 0.9).mean(1) > 0.3) & (lost < 0.2).any(1)
    for row in np.flatnonzero(scarce):
        sources, seen = np.flatnonzero(~scarce), windows[:, lost[row] < 0.2]
        if len(sources):
            covariance = band_covariances(seen, sfreq)
            among = covariance[:, sources[:, None], sources]
            diagonals(among)[:] *= 1 + 0.01 * len(sources) / seen.shape[1]
            weights = np.linalg.pinv(among, hermitian=True) @ covariance[:, sources, row, None]
            out = np.flatnonzero(lost[row] > 0.9)
            versions = weights.swapaxes(1, 2) @ windows[sources[:, None], out].reshape(
                len(sources), -1
            )
            guess = mix_bands(versions, np.full(len(out), windows.shape[2]), sfreq)
            windows[row, out] = np.where(
                missing[row, out], guess.reshape(len(out), -1), windows[row, out]
            )
        scarce[row] = False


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
