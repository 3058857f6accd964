"""The reference ``P``: the null space that referencing or ICA leaves, and what it means for a fill.

An electrode fails before the data are referenced. Its fault then has the pattern ``P e_i``, which
lies outside the null space, and a fill that relied on that space would return the very fault that
was marked. So a fill leaves free whatever ``P`` removes.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..statistics import orthonormal

_LAG = 8  # samples between the two ends of a difference
_STEPS = 40  # differences for each channel that are enough; with under two, nothing is known
_MOST_STEPS = 4096  # in all, so that a dense cap makes do with four for each channel
_ROUNDING = 1e-3  # of a channel's variance: a sum below this is zero but for rounding
_FAINT = 1e-5  # of a channel's variance: the most that a removed component keeps
_AVERAGED = 0.01  # the size of the channels' sum, over one channel's, under an average reference


@dataclass(frozen=True, eq=False)
class Reference:
    """What the channels show of their reference.

    Attributes
    ----------
    covariance : ndarray, shape (channels, channels)
        Of the differences ``y[t + 8] - y[t]``, which shed the drift that would dwarf weak
        components. Large differences are scaled down, so that no artefact decides.
    null : ndarray, shape (sums, channels)
        The null space: rows ``n`` with ``n'y = 0``.
    sum_size : float
        The size of the sum over all channels, relative to one channel, in the calmest quarter of
        the differences. Faults that are added to averaged data hide the average from ``null``,
        but not from this.
    whole_null_space : bool
        Whether the faults are older than all of the null space, as where marks are made after
        ICA. Otherwise only an average or a linked pair counts as ``P``.
    """

    covariance: np.ndarray
    null: np.ndarray
    sum_size: float
    whole_null_space: bool = False

    @classmethod
    def of(cls, windows: np.ndarray, missing: np.ndarray) -> Reference | None:
        """Estimate it from (channels, windows, times); None if too few times show every channel."""
        n_channels, _, length = windows.shape
        lag, complete = min(_LAG, max(length // 8, 1)), ~np.any(missing, axis=0)
        places = np.argwhere(complete[:, lag:] & complete[:, :-lag])
        wanted = max(min(_STEPS * n_channels, _MOST_STEPS), 4 * n_channels)
        window, time = places[:: max(1, len(places) // wanted)].T
        columns, flat = window * length + time, windows.reshape(n_channels, -1)
        steps = flat.take(columns + lag, 1) - flat.take(columns, 1)
        norms = np.linalg.norm(steps, axis=0)
        if np.count_nonzero(norms) < 2 * n_channels:
            return None
        steps, norms = steps[:, norms > 0], norms[norms > 0]
        # The lower quartile of the size of a standard normal is 0.32.
        sum_size = np.quantile(np.abs(steps.sum(0)) / norms, 0.25) / 0.32 * np.sqrt(n_channels)
        steps /= np.maximum(norms / (2 * np.median(norms)), 1)
        covariance = steps @ steps.T / len(norms)
        return cls(covariance, _null_space(covariance), float(sum_size))

    @classmethod
    def of_bands(cls, covariances: np.ndarray, null: np.ndarray | None = None) -> Reference:
        """Take it from band covariances, where the samples themselves do not show it.

        A model may give the ``null`` space.
        """
        covariance = covariances[1:].sum(0)
        sum_size = np.sqrt(max(covariance.sum(), 0) / (covariance.diagonal().mean() or 1))
        return cls(covariance, _null_space(covariance) if null is None else null, float(sum_size))

    @property
    def rank(self) -> int:
        """The number of independent channels."""
        return len(self.covariance) - len(self.null)

    @cached_property
    def anchors(self) -> list[np.ndarray]:
        """The sets of channels that sum to zero: each linked pair, and then all if averaged."""
        if (n_channels := len(self.covariance)) < 3:
            return []
        pairs = list(np.argwhere(np.triu(self.opposite)))
        return [*pairs, np.arange(n_channels)] if self.sum_size < _AVERAGED else pairs

    @property
    def opposite(self) -> np.ndarray:
        """The (channels, channels) mask of the pairs in which one is minus the other."""
        both = self.covariance.diagonal()[:, None] + self.covariance.diagonal()
        return both + 2 * self.covariance < _ROUNDING * both

    @cached_property
    def projector(self) -> np.ndarray:
        """``P``: ``I - 1 r'`` for a reference with the weights ``r``, or ``I - N N'``."""
        identity = np.eye(len(self.covariance))
        if self.whole_null_space:
            axes = orthonormal(self.null_within(_AVERAGED))
            return identity - axes @ axes.T
        return identity - identity[self.anchors[-1]].mean(0) if self.anchors else identity

    def null_within(self, tolerance: float) -> np.ndarray:
        """Return `null`, with the sum over all channels if `sum_size` is below ``tolerance``."""
        n_channels = len(self.covariance)
        if self.sum_size < tolerance and n_channels > 2:
            return np.vstack([self.null, np.ones(n_channels)])
        return self.null

    def freed(self) -> Reference:
        """Return the reference whose ``P`` removes the whole null space, if that leaves enough."""
        return replace(self, whole_null_space=len(self.null) <= self.rank)


def _null_space(covariance: np.ndarray) -> np.ndarray:
    scale = np.sqrt(covariance.diagonal()).clip(1e-30)
    correlation = covariance / np.outer(scale, scale)
    # If no eigenvalue is faint, a Cholesky factor shows that at a tenth of the cost.
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(correlation - _FAINT * np.eye(len(scale)))
        return np.empty((0, len(scale)))
    power, axes = np.linalg.eigh(correlation)
    # Rounding in a file leaves a removed component a little power, far below the next.
    removed = (power < 1e-9) | ((power < _FAINT) & (power < 1e-3 * np.roll(power, -1)))
    return axes.T[: np.flatnonzero(removed).max(initial=-1) + 1] / scale
