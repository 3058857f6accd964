"""What a (channels, channels) covariance of the EEG bands says of a cap as a whole."""

from __future__ import annotations

import numpy as np

from ..statistics import diagonals

MOST_FAULTY = 0.6  # the share of the channels beyond which there is no sound cap to judge them by
_RELATED = 0.2  # the correlation with some other channel, below which one holds no scalp EEG
_BRIDGED = 0.04  # the variance of a difference, over that between the usual nearest neighbours
_COMMON = 8.0  # the variance that all channels share, over the rest, which no sound reference has
_FEWEST = 4  # channels that show what is usual between neighbours, and what all of them share


def unrelated(covariance: np.ndarray) -> bool:
    """Tell whether most channels are like no other, which on a scalp they always are."""
    scale = np.sqrt(diagonals(covariance)).clip(1e-30)
    alike = np.abs(covariance / np.outer(scale, scale) - np.eye(len(scale)))
    return bool(np.quantile(alike.max(1), 0.75) < _RELATED)


def bridged_pairs(covariance: np.ndarray) -> np.ndarray:
    """Return the pairs whose electrical distance, ``var(x_i - x_j)``, is far below the usual."""
    if len(covariance) < _FEWEST:
        return np.empty((0, 2), int)
    distance = diagonals(covariance)[:, None] + diagonals(covariance) - 2 * covariance
    diagonals(distance)[:] = np.inf
    return np.argwhere(np.triu(distance < _BRIDGED * np.median(distance.min(1)), 1))


def has_bad_reference(covariance: np.ndarray) -> bool:
    """Tell whether all channels share a signal that is far larger than the rest of them."""
    common, total = covariance.mean(), diagonals(covariance).mean()
    return len(covariance) >= _FEWEST and bool(common > _COMMON * (total - common))
