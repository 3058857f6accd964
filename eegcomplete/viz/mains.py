"""Taking mains out of a short trace, for drawing only."""

from __future__ import annotations

import numpy as np
from scipy.signal import fftconvolve
from scipy.signal.windows import hann

from ..signals.statistics import masked_median

MAINS = (50.0, 60.0)  # Hz, where the recording does not say which
_HARMONICS = 5
_STEADY = 1.0  # seconds over which amplitude and phase hold
_OUTLIER = 5.0  # times the median step between samples; a sinusoid's largest is 1.4
_CYCLES = 5  # in fewer, mains cannot be told from the signal


def without_mains(values: np.ndarray, sfreq: float, line_freq: float | None) -> np.ndarray:
    """Subtract mains and its harmonics from (..., times) traces, by complex demodulation.

    With the steps ``d[t] = x[t] - x[t - 1]``, the line at angular frequency ``w`` has the amplitude
    ``a[t] = 2 mean(d exp(-i w t)) / (1 - exp(-i w))``, the mean being over a Hann window about t.
    Steps that are NaN or outliers are left out of it, so that, unlike under a notch filter,
    gaps do not grow and a glitch or a pop does not ring.
    """
    steps, time = np.diff(values, prepend=np.nan), np.arange(values.shape[-1])
    usable = np.isfinite(steps)
    usable &= usable.sum(-1, keepdims=True) >= max(_CYCLES * sfreq / (line_freq or MAINS[0]), 1)
    if not usable.any():
        return values
    typical = masked_median(np.abs(np.atleast_2d(steps)), np.atleast_2d(usable))
    usable &= np.abs(steps) <= _OUTLIER * typical.reshape(*values.shape[:-1], 1)
    taper = np.array(hann(2 * round(_STEADY * sfreq / 2) + 1), ndmin=values.ndim)
    # Where few samples are usable, the estimate shrinks to zero.
    weight = fftconvolve(usable.astype(float), taper, "same", -1)
    weight = weight.clip(weight.max() / 4)
    lines = np.unique(np.outer([line_freq] if line_freq else MAINS, np.arange(1, _HARMONICS + 1)))
    for omega in 2 * np.pi * lines[lines < sfreq / 2 - 1 / _STEADY] / sfreq:
        wave = np.exp(1j * omega * time)
        mean = fftconvolve(np.where(usable, steps, 0) / wave, taper, "same", -1) / weight
        values = values - (2 * mean / (1 - np.exp(-1j * omega)) * wave).real
    return values
