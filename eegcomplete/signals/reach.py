"""What a track's own samples can and cannot tell."""

from __future__ import annotations

import numpy as np

from .runs import Runs
from .sample import Sample
from .track import Track


def known_channels(track: Track) -> np.ndarray:
    """Return whether each channel has enough good data to learn its ties to the others."""
    return _enough(track.n_times - track.unlearnable.count(track.n_channels), track)


def shown_channels(sample: Sample, track: Track) -> np.ndarray:
    """Return the channels that a sample shows enough of; good data may lie outside its windows."""
    return np.flatnonzero(_enough(2 * np.count_nonzero(~sample.missing, axis=(1, 2)), track))


def _enough(seen: np.ndarray, track: Track) -> np.ndarray:
    wanted = track.samples(float(np.clip(0.15 * track.n_channels, 2, 10)))
    return seen >= max(min(wanted, 0.2 * seen.max()), 2)


def mostly_lost(runs: Runs, n_channels: int) -> Runs:
    """Return the times, on channel 0, when over three quarters of the channels are in ``runs``."""
    return runs.shared(3 * n_channels // 4 + 1)


def long_gaps(track: Track, max_gap: float) -> Runs:
    """Return the times, on channel 0, when the channels are `mostly_lost` for too long."""
    _, start, stop = mostly_lost(track.missing, track.n_channels).cut(track.breaks)
    long = stop - start > max_gap * track.sfreq + 1e-6
    return Runs.of(0, start[long], stop[long])
