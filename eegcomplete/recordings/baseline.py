"""Whether the baseline that Epochs or an Evoked state is true of their samples."""

from __future__ import annotations

import numpy as np

from ..signals.runs import Runs
from .samples import Samples

_ZERO = 1e-4  # of a window's largest value: a mean below this is zero but for rounding


def true_baseline(samples: Samples, rows: np.ndarray, damaged: Runs) -> np.ndarray | None:
    """Return the baseline's window as a mask of times, if the intact epochs have zero mean in it.

    Filtering undoes a baseline, and forcing it then would only distort the fills.
    """
    inst, layout = samples.inst, samples.layout
    if getattr(inst, "baseline", None) is None:
        return None
    window = (inst.times >= inst.baseline[0]) & (inst.times <= inst.baseline[1])
    for row in rows if window.any() else ():
        data = samples.read(np.array([row]), 0, layout.n_times).reshape(-1, len(window))[:, window]
        intact = data[~layout.by_epoch(damaged, row)[:, window].any(axis=1)]
        if not (np.abs(intact.mean(axis=1)) <= _ZERO * np.abs(intact).max(axis=1)).all():
            return None
    return window if window.any() else None
