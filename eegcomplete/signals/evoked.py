"""The response that epochs share, on which their fills stand."""

from __future__ import annotations

import numpy as np
from scipy.fft import dct, idct

from .prior import Prior


def shared_response(
    prior: Prior, rest: np.ndarray, shared: np.ndarray, lost: np.ndarray
) -> np.ndarray:
    """Return the mean over epochs, shrunk by component and octave where it is only noise.

    ``rest`` is the mean of the filled epochs less ``shared``, the last estimate.
    """
    count, length = lost.shape[1], rest.shape[1]
    if count < 8:
        return shared
    unmixing = prior.unmixing
    noise = prior.variances((np.arange(length) + 0.5) * prior.sfreq / length / 2) / count
    # A fill lacks what its channel has alone, so that part is scaled up to all epochs.
    cosines, out = dct(rest, norm="ortho"), (lost > 0.9).mean(1, keepdims=True).clip(max=0.6)
    own = unmixing.T @ (unmixing @ cosines / noise) / (unmixing.T**2 @ (1 / noise))
    mean = unmixing @ (dct(shared, norm="ortho") + cosines + own * out / (1 - out))
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return prior.mixing @ idct(mean * (1 - (2 / excess.clip(2)) ** 2)[:, octave], norm="ortho")
