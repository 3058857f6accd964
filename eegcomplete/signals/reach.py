"""What a track's own samples can and cannot tell."""

from __future__ import annotations

import numpy as np

from .runs import Runs
from .track import Track


def known_channels(track: Track) -> np.ndarray:
    """Return whether each channel has enough good data to learn its ties to the others."""
    seen = track.n_times - (track.unknown | track.avoid.on(np.arange(track.n_channels))).count(
        track.n_channels
    )
    enough = track.samples(float(np.clip(0.15 * track.n_channels, 2, 10)))
    return seen >= max(min(enough, 0.2 * seen.max()), 2)


def long_gaps(track: Track, max_gap: float) -> Runs:
    """Return the times, on channel 0, when over three quarters of the channels are out too long."""
    _, start, stop = track.missing.shared(3 * track.n_channels // 4 + 1).cut(track.breaks)
    long = stop - start > max_gap * track.sfreq + 1e-6
    return Runs.of(0, start[long], stop[long])
