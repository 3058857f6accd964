"""The evidence on each channel as a whole, from the sample that the norms were learned from.

A fault that lasts is part of the norms, so no window shows it. It shows in how the channel's
spectrum, size and sign compare with the other channels', and with what its position predicts.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..statistics import diagonals, without_common
from .bands import EEG, SIZES, WINDOW
from .evidence import FLOOR, Evidence, Norms, quantiles
from .geometry import Geometry


class Profile(NamedTuple):
    """``features`` are (channels, features).

    ``links`` is (2, channels, channels). A row of the first has the weights of a channel's
    neighbours, and a row of the second picks the channel that explains most of it.
    """

    features: np.ndarray
    links: np.ndarray


def profile_of(norms: Norms, evidence: Evidence, positions: np.ndarray, *, focal: bool) -> Profile:
    """Describe each channel. With ``focal``, the brain's events show in single channels."""
    geometry, n_channels = norms.geometry, len(positions)
    pooled = norms.covariance[EEG].mean(0)
    partner, by_partner = _partner(pooled, geometry)
    usual = np.log(np.concatenate(norms.usual, axis=1)) / 3
    spectrum = np.log(norms.unit / norms.unit[: len(SIZES)][EEG].sum()) / 3
    over_time = quantiles(evidence.features, evidence.lost, 8, (0.1, 0.5, 0.9))
    direction = np.nan_to_num(positions / np.linalg.norm(positions, axis=1, keepdims=True))
    direction *= (geometry.expected > 0)[:, None]
    seconds = WINDOW * (1 - evidence.lost).sum(0)
    of_cap = [*spectrum, np.log(n_channels / 24), focal]
    features = np.column_stack(
        [
            usual,
            usual - geometry.near @ usual,
            *over_time,
            _by_band(norms, len(evidence.lost)),
            by_partner,
            _by_position(pooled, geometry),
            np.abs(direction[:, 0]),
            direction[:, 1:],
            np.linalg.norm(direction - geometry.near @ direction, axis=1) * 2,
            np.log(seconds.clip(1) / 30),
            np.tile(of_cap, (n_channels, 1)),
        ]
    )
    links = np.array([geometry.near, np.eye(n_channels)[partner]])
    return Profile(features.astype(np.float32).clip(-6, 6), links.astype(np.float32))


def _by_band(norms: Norms, n_windows: int) -> np.ndarray:
    """Return each band's power, and how well the data and the positions predict it."""
    geometry, covariance = norms.geometry, norms.covariance[1:]
    n_channels = covariance.shape[1]
    local = without_common(covariance, geometry.common)
    variance = diagonals(local) + FLOOR
    # A band has few samples for many channels, so it leans on the precision of all bands.
    lean = n_channels / (n_windows * SIZES[1:, None, None])
    pooled = np.linalg.inv(geometry.precision.astype(float))
    precision = np.linalg.inv(covariance + (0.1 + 3 * lean) * pooled)
    weights = precision / diagonals(precision)[..., None]
    left = np.einsum("bij,bij->bi", weights @ covariance, weights).clip(0) + FLOOR
    cross = geometry.by_position @ local
    predicted = np.einsum("bij,ij->bi", cross, geometry.by_position).clip(0) + FLOOR
    alike = diagonals(cross) / np.sqrt(variance * predicted)
    size = np.log(variance / predicted) / 3 * (geometry.expected > 0)
    return np.vstack([np.log(variance) / 3, np.log(left / variance) / 2, alike, size]).T


def _partner(covariance: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the channel that explains most of each, and how far it is all that does.

    Two electrodes with one artefact explain each other, and no third channel takes over.
    """
    precision, rows = geometry.precision.astype(float), np.arange(len(covariance))
    root = np.sqrt(diagonals(precision))
    partial = -precision / np.outer(root, root)
    diagonals(partial)[:] = 0
    order = np.argsort(-np.abs(partial), axis=1)
    partner, local = order[:, 0], without_common(covariance, geometry.common)
    variance = diagonals(local) + FLOOR
    features = [
        partial[rows, partner],
        local[rows, partner] / np.sqrt(variance * variance[partner]),
    ]
    features += [
        np.log(variance / variance[partner]) / 3,
        geometry.near[rows, partner] / geometry.near.max(1),
    ]
    for count in (0, 1, 2, 3):
        hidden = np.column_stack([rows, order[:, : min(count, len(rows) - 2)]])
        left = np.linalg.inv(precision[hidden[:, :, None], hidden[:, None]])[:, 0, 0]
        features.append(np.log(left / variance) / 2)
    return partner, np.column_stack(features)


def _by_position(covariance: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Return how well a channel fits its position: as it is, at its best gain, and elsewhere."""
    weights, placed = geometry.by_position.astype(float), geometry.expected > 0
    if not placed.any():
        return np.zeros((len(placed), 10))
    cross = covariance @ weights.T  # of channel i with the prediction for j's position
    own, predicted = diagonals(covariance) + FLOOR, np.sum(weights * cross.T, axis=1) + FLOOR
    expected = geometry.expected + FLOOR
    misfit = np.log((own[:, None] + predicted - 2 * cross).clip(FLOOR) / expected) / 2
    here, alike = diagonals(misfit).copy(), diagonals(cross) / np.sqrt(own * predicted)
    # Where a channel makes much of a prediction, it would fit there whatever it holds.
    elsewhere = np.where((np.abs(weights.T) < 0.15) & placed, misfit, 3)
    diagonals(elsewhere)[:] = 3
    swap = elsewhere + elsewhere.T - here[:, None] - here
    other, rows = swap.argmin(1), np.arange(len(own))
    features = [
        placed,
        np.log(expected / predicted) / 3,
        here,
        alike,
        np.log(own / predicted) / 3,
        np.log((predicted * (1 - alike**2)).clip(FLOOR) / expected) / 2,
        elsewhere.min(1),
        swap[rows, other] / 2,
        elsewhere[rows, other],
        here[other],
    ]
    return np.column_stack(features) * placed[:, None]
