"""Artefacts that nobody marked, which a fill would otherwise copy or even amplify."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .prior import Prior
from .runs import Runs, expand
from .spectra import diagonals, window_power

_WINDOW = 1.0  # seconds
_LOUD = 6.0  # times a channel's usual energy
_OWN = 0.5  # the share of that energy that the other channels must leave unexplained
_RIDGE = 0.01


class Outliers:
    """Finds windows in which a measured channel is loud, and the others do not explain it.

    A blink is loud too, but shared, so it stays and is filled in. ``usual`` is each channel's
    power in the median window.
    """

    def __init__(self, prior: Prior, usual: np.ndarray) -> None:
        covariance, self._usual = prior.covariance.sum(0), np.maximum(usual, 1e-200)
        # Through a sum that holds nothing, the others would explain any artefact.
        axes = prior.null_axes
        covariance += np.median(self._usual) * axes @ axes.T + np.diag(_RIDGE * self._usual)
        self._precision = np.linalg.inv(covariance)
        self._length = round(_WINDOW * prior.sfreq)

    def find(
        self, data: np.ndarray, missing: np.ndarray, lengths: np.ndarray, *, anywhere: bool
    ) -> Runs:
        """Return such windows in stretches laid end to end: ``anywhere``, or beside a loss."""
        length = min(self._length, lengths.min())
        if length < 8:
            return Runs()
        number = -(-lengths // length)
        starts = np.minimum(expand(0 * number, number) * length, (lengths - length).repeat(number))
        starts += (np.cumsum(lengths) - lengths).repeat(number)
        # A gap in all channels is filled from time, and leaves nothing to judge a channel by.
        partly = missing & ~np.all(missing, axis=0)
        out = np.any(sliding_window_view(partly, length, axis=1)[:, starts], axis=2)
        wanted = (np.any(out, axis=0) | anywhere) & (out.mean(0) < 0.75)
        starts, out = starts[wanted], out[:, wanted]
        windows = sliding_window_view(data, length, axis=1)[:, starts]
        power = window_power(windows)
        loud = (power > _LOUD * self._usual[:, None]) & ~out
        for index in np.flatnonzero(loud.any(0)):
            rows, lost = np.flatnonzero(loud[:, index]), np.flatnonzero(out[:, index])
            ties = self._precision[lost]
            weights = self._precision[rows] - ties[:, rows].T @ np.linalg.solve(ties[:, lost], ties)
            unexplained = weights @ windows[:, index] / diagonals(weights[:, rows])[:, None]
            loud[rows, index] = window_power(unexplained) > _OWN * power[rows, index]
        # Where many stand out, it is the recording that has changed.
        row, window = np.nonzero(loud & (loud.sum(0) <= (~out).sum(0) / 4))
        return Runs.of(row, starts[window], starts[window] + length)
