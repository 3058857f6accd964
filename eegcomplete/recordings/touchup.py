"""What is done to the samples around the fill: fillers blanked, peaks unclipped, baselines true."""

from __future__ import annotations

import numpy as np

from ..signals.detect.rails import Rail
from ..signals.fill.baseline import has_baseline, keep_baseline
from ..signals.runs import Runs
from .samples import Samples


def blank(samples: Samples, runs: Runs) -> None:
    """Turn filler values into NaN, so that they are bridged if they cannot be repaired."""
    for rows, start, values, mask in samples.blocks(runs):
        samples.write(rows, start, np.where(mask, np.nan, values))


def unclip(samples: Samples, rails: list[Rail], clipped: Runs) -> None:
    """Hold the fill of each clipped peak at or beyond its rail, where the truth must lie."""
    for rail in rails:
        bound = np.maximum if rail.side > 0 else np.minimum
        for rows, start, values, mask in samples.blocks(rail.peaks & clipped):
            samples.write(rows, start, np.where(mask, bound(values, rail.level), values))


def rebaseline(samples: Samples, filled: Runs, missing: Runs, rows: np.ndarray) -> bool:
    """Make ``inst.baseline`` true of the repaired data; return False if that is not possible."""
    inst, layout = samples.inst, samples.layout
    if getattr(inst, "baseline", None) is None or not filled:
        return True
    start, stop = inst.baseline
    window = (inst.times >= start) & (inst.times <= stop)
    if not window.any():
        return True

    def read(row: int) -> np.ndarray:
        return samples.read(np.array([row]), 0, layout.n_times).reshape(-1, len(window))

    if not all(has_baseline(read(row), layout.by_epoch(missing, row), window) for row in rows):
        return True  # it was untrue already, and forcing it would only distort the fills
    kept = True
    for row in np.unique(filled.channel):
        data = read(row)
        kept &= keep_baseline(data, layout.by_epoch(filled, row), window, layout.sfreq)
        samples.write(np.array([row]), 0, data.reshape(1, -1))
    return kept
