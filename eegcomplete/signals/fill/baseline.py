"""Keep a baseline correction true by moving only the samples that were filled."""

from __future__ import annotations

import numpy as np

from .bridge import distances_to

_RAMP = 0.05  # seconds over which a shift fades in from a measured neighbour


def keep_baseline(data: np.ndarray, filled: np.ndarray, window: np.ndarray, sfreq: float) -> bool:
    """Shift one channel's fills, in place, so that each epoch's mean over ``window`` is zero.

    ``data`` and ``filled`` are (epochs, times). Returns False if some epoch was left as it is
    because it needed an implausible shift: the damage then went into its baseline correction, and
    the measured samples carry the offset.
    """
    touched = np.flatnonzero(filled[:, window].any(axis=1))
    values, filled = data[touched], filled[touched]
    times, (back, ahead) = np.arange(data.shape[1]), distances_to(~filled)
    first, last = np.flatnonzero(window)[[0, -1]]
    weights = (np.minimum(back, ahead) / (_RAMP * sfreq)).clip(max=1)
    weights[(times - back >= last) | (times + ahead <= first)] = 0  # fills outside the window
    excess = values[:, window].sum(axis=1)
    small = np.abs(excess) / filled[:, window].sum(axis=1) <= 2 * values.std(axis=1)
    plausible = small | filled.all(axis=1)
    shifted = values - weights * (excess / weights[:, window].sum(axis=1))[:, None]
    data[touched] = np.where(filled & plausible[:, None], shifted, values)
    return bool(plausible.all())


def has_baseline(data: np.ndarray, damaged: np.ndarray, window: np.ndarray) -> bool:
    """Tell whether the undamaged rows have zero mean in the window; filtering undoes that."""
    intact = data[~damaged[:, window].any(axis=1)][:, window]
    return bool((np.abs(intact.mean(axis=1)) <= 1e-4 * np.abs(intact).max(axis=1)).all())
