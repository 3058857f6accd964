"""When a stream with no calibration learns, and how a new model takes over.

A model is learned beside the stream. Its filter then catches up, also beside the stream, on the
hops that have passed meanwhile, in rounds that grow shorter until one hop is left.
"""

from __future__ import annotations

from collections import deque
from functools import partial

import numpy as np

from ..pipeline import FittedCap
from ..settings import Settings
from . import learning
from .cap import CapFilter
from .deferred import Deferred
from .electrodes import Electrodes
from .residuals import hop_length

_CATCHING_UP = 4  # times as fast as the stream
_MISFIT = 10.0  # seconds in which the model fits no more, after which all before them is forgotten

Successor = tuple[CapFilter | None, float]  # with the seconds that it was learned from


class Renewal:
    """Keeps the last hops of one electrode type, and makes new filters of them."""

    def __init__(self, electrodes: Electrodes, settings: Settings, *, focal: bool) -> None:
        self._electrodes, self._settings, self._focal = electrodes, settings, focal
        self._hop = hop_length(electrodes.sfreq)
        self._hops: deque[np.ndarray] = deque(maxlen=self._count(learning.memory(electrodes.sfreq)))
        self._backlog: list[tuple[np.ndarray, np.ndarray]] = []
        self._wait, self._fullest = self._count(learning.FIRST), FittedCap(electrodes.n_channels)
        self._misfit = 0  # hops in which most channels have been outliers
        self.job: Deferred[Successor] | None = None

    def end_hop(self, samples: np.ndarray, faulty: np.ndarray, present: CapFilter) -> CapFilter:
        """Take a hop, as in `CapFilter.catch_up`, and return the filter for the next one."""
        self._hops.append(samples)
        self._wait -= 1
        most = 4 * np.count_nonzero(present.outlier) > 3 * self._electrodes.n_channels
        self._misfit = self._misfit + 1 if most else 0
        if self._misfit == self._count(_MISFIT):
            self._hops, self._wait = deque([*self._hops][-self._misfit :], self._hops.maxlen), 0
        sfreq = self._electrodes.sfreq
        if self.job is None:
            if self._wait <= 0:
                seconds = len(self._hops) * self._hop / sfreq
                allowed = self._count(
                    learning.allowance(seconds, self._electrodes.n_channels, sfreq)
                )
                work = partial(self._learn, [*self._hops], present.frozen(), self._fullest)
                self.job, self._wait = Deferred(work, allowed * self._hop, sfreq), 0
            return present
        self._backlog.append((samples, faulty))
        if not self.job.due:
            return present
        (successor, seconds), backlog = self.job.result(), self._backlog
        self.job, self._backlog = None, []
        if successor and len(backlog) > 1:
            work = partial(_caught_up, successor, backlog, seconds)
            self.job = Deferred(work, max(len(backlog) // _CATCHING_UP, 1) * self._hop, sfreq)
            return present
        self._wait += self._count(max(learning.interval(seconds), learning.FIRST))
        if not successor:
            return present
        if len(successor.cap.known) >= len(self._fullest.known):
            self._fullest = successor.cap
        return successor.catch_up(backlog)

    def _learn(self, hops: list[np.ndarray], present: CapFilter, fullest: FittedCap) -> Successor:
        earlier = fullest if fullest.model else None
        cap, seconds = learning.learn(
            hops, self._electrodes, earlier, self._settings, focal=self._focal
        )
        if cap is None:
            return None, seconds
        successor = CapFilter(cap, faults=present.faults)
        successor.inherit(present)
        return successor, seconds

    def _count(self, seconds: float) -> int:
        """Return the hops that cover some seconds."""
        return int(np.ceil(seconds * self._electrodes.sfreq / self._hop))


def _caught_up(
    successor: CapFilter, backlog: list[tuple[np.ndarray, np.ndarray]], seconds: float
) -> Successor:
    return successor.catch_up(backlog), seconds
