"""Continuous data as a channel x time x segment tensor, and back."""

from __future__ import annotations

import numpy as np


def fold(data: np.ndarray, length: int, padding: float | bool = np.nan) -> np.ndarray:
    """Cut (channels, times) into a new (channels, length, segments) array, padding the last."""
    padded = np.pad(data, [(0, 0), (0, -data.shape[1] % length)], constant_values=padding)
    return padded.reshape(len(data), -1, length).swapaxes(1, 2)


def unfold(tensor: np.ndarray, n_times: int) -> np.ndarray:
    """Undo `fold`: lay the segments end to end and keep the first ``n_times`` samples."""
    return tensor.swapaxes(1, 2).reshape(len(tensor), -1)[:, :n_times]
