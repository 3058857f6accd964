"""Taking mains out of a short trace, for drawing only."""

from __future__ import annotations

import numpy as np
from scipy.signal import fftconvolve
from scipy.signal.windows import hann

_MAINS = (50.0, 60.0)  # Hz, where the recording does not say which
_HARMONICS = 5
_STEADY = 1.0  # seconds over which amplitude and phase hold
_OUTLIER = 5.0  # times the median step between samples; a sinusoid's largest is 1.4
_CYCLES = 5  # in fewer, mains cannot be told from the signal


def without_mains(values: np.ndarray, sfreq: float, line_freq: float | None) -> np.ndarray:
    """Subtract mains and its harmonics from a (times,) trace, by complex demodulation.

    With the steps ``d[t] = x[t] - x[t - 1]``, the line at angular frequency ``w`` has the amplitude
    ``a[t] = 2 mean(d exp(-i w t)) / (1 - exp(-i w))``, the mean being over a Hann window about t.
    Steps that are NaN or outliers are left out of it, so that, unlike under a notch filter,
    gaps do not grow and a glitch or a pop does not ring.
    """
    steps, time = np.diff(values, prepend=np.nan), np.arange(len(values))
    usable = np.isfinite(steps)
    if usable.sum() < max(_CYCLES * sfreq / (line_freq or _MAINS[0]), 1):
        return values
    usable &= np.abs(steps) <= _OUTLIER * np.median(np.abs(steps[usable]))
    taper = hann(2 * round(_STEADY * sfreq / 2) + 1)
    # Where few samples are usable, the estimate shrinks to zero.
    weight = fftconvolve(usable.astype(float), taper, "same")
    weight = weight.clip(weight.max() / 4)
    lines = np.unique(np.outer([line_freq] if line_freq else _MAINS, np.arange(1, _HARMONICS + 1)))
    for omega in 2 * np.pi * lines[lines < sfreq / 2 - 1 / _STEADY] / sfreq:
        wave = np.exp(1j * omega * time)
        mean = fftconvolve(np.where(usable, steps, 0) / wave, taper, "same") / weight
        values = values - (2 * mean / (1 - np.exp(-1j * omega)) * wave).real
    return values
