"""What is done to the samples after the fill: originals kept, peaks unclipped, baselines true."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile

import numpy as np

from ..signals.baseline import has_baseline, keep_baseline
from ..signals.rails import Rail
from ..signals.runs import Runs
from .samples import Samples

_IN_MEMORY = 1 << 24  # bytes; the originals of dead channels can be too many to hold


@contextmanager
def set_aside(samples: Samples, runs: Runs) -> Iterator[Callable[[Runs], None]]:
    """Keep the values of some samples, and yield a function that puts some of them back.

    A noisy channel that could not be repaired is still a measurement, and must not be lost.
    """
    with SpooledTemporaryFile(_IN_MEMORY) as store:
        for _, _, values, mask in samples.blocks(runs):
            store.write(values[mask].data)

        def restore(wanted: Runs) -> None:
            if not wanted & runs:
                return
            store.seek(0)
            for rows, start, values, mask in samples.blocks(runs):
                old = values.copy()
                old[mask] = np.frombuffer(store.read(8 * int(mask.sum())))
                back = wanted.to_mask(samples.layout.n_channels, start, start + mask.shape[1])[rows]
                usable = back & mask & np.isfinite(old)
                for row in np.flatnonzero(usable.any(axis=1)):
                    values[row] = _bridged(np.where(back[row], old[row], values[row]))
                samples.write(rows, start, values)

        yield restore


def close_holes(samples: Samples, runs: Runs) -> None:
    """Bridge NaN with straight lines, in channels that no model describes."""
    for rows, start, values, _ in samples.blocks(runs):
        samples.write(rows, start, np.array([_bridged(row) for row in values]))


def _bridged(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    if not known.any():
        return np.zeros_like(values)
    values[~known] = np.interp(np.flatnonzero(~known), np.flatnonzero(known), values[known])
    return values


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

    def by_epoch(runs: Runs, row: int) -> np.ndarray:
        return runs.take([row]).to_mask(1, 0, layout.n_times).reshape(-1, len(window))

    def read(row: int) -> np.ndarray:
        return samples.read(np.array([row]), 0, layout.n_times).reshape(-1, len(window))

    if not all(has_baseline(read(row), by_epoch(missing, row), window) for row in rows):
        return True  # it was untrue already, and forcing it would only distort the fills
    kept = True
    for row in np.unique(filled.channel):
        data = read(row)
        kept &= keep_baseline(data, by_epoch(filled, row), window, layout.sfreq)
        samples.write(np.array([row]), 0, data.reshape(1, -1))
    return kept
