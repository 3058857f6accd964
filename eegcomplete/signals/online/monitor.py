"""Keeping the `quality` of a stream's electrodes up to date."""

from __future__ import annotations

from collections import deque
from functools import partial

import numpy as np

from .deferred import Deferred
from .electrodes import Electrodes
from .quality import Assessment, assess
from .residuals import hop_length

_FIRST, _SPAN = 4.0, 8.0  # seconds that the first assessment sees, and that later ones do
_EVERY = 4  # hops between assessments while someone asks
_FOR_FILLS = (12, 16)  # and between those that fills rely on: up to `_DENSE` channels, and beyond
_DENSE = 40
_CHANNELS_A_HOP = 100  # for the hops until an assessment is taken up, which are at least two


class Monitor:
    """Assesses the last hops at fixed times while someone asks; with ``always``, at some anyway.

    Attributes
    ----------
    job : Deferred or None
    age : int
        The hops since the end of those that `latest` has seen.
    """

    def __init__(self, electrodes: Electrodes, *, focal: bool, always: bool) -> None:
        self._assess = partial(assess, electrodes=electrodes, focal=focal)
        self._sfreq = electrodes.sfreq
        self._hop, n_channels = hop_length(electrodes.sfreq), electrodes.n_channels
        self._hops: deque[np.ndarray] = deque(maxlen=round(_SPAN * self._sfreq / self._hop))
        self._period = _FOR_FILLS[n_channels > _DENSE] if always else 0
        self._delay = int(np.clip(np.ceil(n_channels / _CHANNELS_A_HOP), 2, _EVERY - 1))
        self._since = -int(np.ceil(_FIRST * self._sfreq / self._hop))
        self._latest = Assessment.blank(n_channels, f"the first {_FIRST:g} s are being measured")
        self.job: Deferred[Assessment] | None = None
        self.age, self._asked = _EVERY + self._delay, False

    def latest(self) -> Assessment:
        """Return the last assessment. If nobody has asked for a while, it is made now."""
        self._asked = True
        stale = self.age >= _EVERY + self._delay and self._since >= 0
        if stale and not (self.job and self._since < self._delay):
            self._latest, self.age = self._assess([*self._hops]), 0
        return self._latest

    def end_hop(self, samples: np.ndarray) -> Assessment | None:
        """Take a hop's samples, with NaN where lost. Return what fills rely on from now, if new."""
        self._hops.append(samples)
        self._since, self.age, found = self._since + 1, self.age + 1, None
        if self.job and self.job.due:
            self._latest, self.job, self.age = self.job.result(), None, self._delay
            if self._for_fills(self._since - self._delay):
                found = self._latest
        if self._since >= 0 and self._since % _EVERY == 0:
            if self._asked or self._for_fills(self._since):
                work = partial(self._assess, [*self._hops])
                self.job = Deferred(work, self._delay * self._hop, self._sfreq)
            self._asked = False
        return found

    def _for_fills(self, hops: int) -> bool:
        return self._period > 0 and hops % self._period == 0
