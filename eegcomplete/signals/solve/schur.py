"""Times lost in all channels, eliminated from the solver's system by a Schur complement.

Such a gap splits into one banded solve for each component. Left in the system, a few lost
samples would make every iteration transform all channels of their segment.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..model.sources import Sources
from ..runs import Runs, expand
from .overlap_save import Segments
from .preconditioner import by_component


class SharedGaps:
    """The all-channel gaps at ``times`` of the line, and their ties to the other unknowns.

    ``index`` numbers those unknowns on the line, and is -1 elsewhere. ``near`` says which
    channels have any within the penalty's reach of each time.
    """

    def __init__(
        self,
        sources: Sources,
        segments: Segments,
        times: np.ndarray,
        near: np.ndarray,
        index: np.ndarray,
    ) -> None:
        self.solve = by_component(sources, segments, times)
        self._unmixing, self._times = sources.unmixing, times
        self._time, channel = np.nonzero(near.T)
        self._tied, self._first = np.unique(self._time, return_index=True)
        reach = sliding_window_view(index, 2 * sources.order + 1, axis=1)
        self._unknowns = reach[channel, times[self._time] - sources.order].astype(np.intp)
        self._columns = sources.unmixing.T[channel]
        self._kernel = np.hstack([sources.lags[:, :0:-1], sources.lags])

    def gradient_of(self, line: np.ndarray) -> np.ndarray:
        """Return the (channels, times) gradient on the gaps, for all samples on the line."""
        order = self._kernel.shape[1] // 2
        near = Runs.of(0, self._times - order, self._times + order + 1)
        columns = expand(near.start, near.length)
        windows = sliding_window_view(self._unmixing @ line.take(columns, 1), 2 * order + 1, axis=1)
        first = np.searchsorted(columns, self._times - order)
        filtered = [row[first] @ taps for row, taps in zip(windows, self._kernel, strict=True)]
        return self._unmixing.T @ filtered

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """Return the (channels, times) gradient on the gaps that the other unknowns cause."""
        components = np.zeros((len(self._times), len(self._kernel)))
        parts = np.append(values, 0)[self._unknowns] @ self._kernel.T * self._columns
        components[self._tied] = np.add.reduceat(parts, self._first)
        return (components @ self._unmixing).T

    def spread(self, gaps: np.ndarray, size: int) -> np.ndarray:
        """Return the gradient on the ``size`` other unknowns that values in the gaps cause."""
        parts = ((self._unmixing @ gaps).T[self._time] * self._columns) @ self._kernel
        return np.bincount(self._unknowns.ravel() + 1, parts.ravel(), size + 1)[1:]


def worth_eliminating(segments: Segments, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and ``near`` of `SharedGaps`; none if the ties outnumber the samples."""
    times = np.flatnonzero(missing.all(0))
    times = times[np.minimum(*segments.depths(times)) >= segments.order]
    if not len(times):
        return times, missing[:, :0]
    rest = Runs.from_mask(missing) - Runs.of(0, times, times + 1).on(np.arange(len(missing)))
    near = rest.count_in(len(missing), times - segments.order, times + segments.order + 1) > 0
    cheap = near.sum() * segments.order < missing.size
    return (times, near) if cheap else (times[:0], near[:, :0])
