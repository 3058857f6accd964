"""What is known of a stream's channels before any sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..runs import Runs
from ..sensors import Sensors
from ..statistics import masked_median
from ..track import Track

_PROBES = 32  # samples of each channel that show its usual size
_ABSURD = 1e5  # times that size


class Electrodes(NamedTuple):
    """The fields of the same names in `Track`."""

    sfreq: float
    positions: np.ndarray
    sensors: Callable[[], Sensors] | None = None

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return len(self.positions)

    def track(self, hops: Sequence[np.ndarray]) -> Track:
        """Return successive (times, channels) samples, with NaN where lost, as a track."""
        data = np.empty((self.n_channels, sum(map(len, hops))))
        np.concatenate(hops, out=data.T)
        # What no amplifier gives would overflow the single precision of the search.
        some = data[:, :: max(data.shape[1] // _PROBES, 1)]
        steps = np.abs(np.diff(some))
        if len(steps := steps[steps > 0]):
            middle, reach = (
                masked_median(some, ~np.isnan(some))[:, None],
                _ABSURD * np.median(steps),
            )
            middle = middle.clip(-_ABSURD * reach, _ABSURD * reach)
            data.clip(middle - reach, middle + reach, out=data)
        missing = Runs.from_mask(np.isnan(data))
        return Track.of_array(
            data, self.sfreq, missing, positions=self.positions, sensors=self.sensors
        )
