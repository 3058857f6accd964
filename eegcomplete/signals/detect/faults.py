"""Electrode faults that nobody has marked."""

from __future__ import annotations

import numpy as np

from ..model.noise import SensorNoise

_OFTEN = 0.1  # the share of faulty windows from which a channel is suspect


def suspects(noise: SensorNoise) -> np.ndarray:
    """Return the channels that look faulty in a sample."""
    return np.flatnonzero(noise.fault_share > _OFTEN)
