"""Electrode faults, added to a recording without a mark."""

from __future__ import annotations

import numpy as np
from scipy.signal import lfilter

from ..recordings.samples import Samples
from ..signals.damage import draw_damage
from ..signals.runs import Runs
from ..signals.statistics import scored_energy

# For each fault: the kind of loss whose shape it has, its usual share, and its range of sizes
# in units of the median channel's RMS from 1 to 40 Hz.
FAULTS = {
    "noisy": ("dead", 0.06, (2, 4)),
    "floating": ("dead", 0.06, (0.5, 1.5)),
    "loose": ("dying", 0.06, (2, 4)),
    "bursts": ("spans", 0.03, (3, 8)),
    "pops": ("spans", 0.01, (8, 30)),
}
_CORNER = 4.0  # Hz, above which the noise falls off
_MAINS = 50.0  # Hz
_DECAYS = 5.0  # time constants in a pop's span
_GAUGE = 30.0  # seconds in which the EEG's size is measured


def add_faults(
    samples: Samples, rows: np.ndarray, kind: str, share: float | None, rng: np.random.Generator
) -> Runs:
    """Add one kind of fault to some of the channels ``rows``, and return where."""
    (shape, usual, sizes), layout = FAULTS[kind], samples.layout
    share, sfreq = usual if share is None else share, layout.sfreq
    spans = draw_damage(
        shape, (len(rows), layout.n_times), sfreq, rng, share=share, epoch=layout.epoch
    )
    gauge = np.nan_to_num(samples.read(rows, 0, min(layout.n_times, round(_GAUGE * sfreq))))
    rms = np.sqrt(scored_energy(gauge, sfreq) / gauge.shape[1])
    types = np.array(layout.ch_types)[rows]
    for row, start, stop in zip(
        *spans.cut(np.arange(0, layout.n_times, layout.shape[-1])), strict=True
    ):
        values, times = samples.read(rows[[row]], start, stop), np.arange(stop - start)
        size = np.median(rms[types == types[row]]) * rng.uniform(*sizes)
        if kind == "pops":
            fault = rng.choice([-1, 1]) * np.exp(-_DECAYS * times / len(times))
        else:
            pole = np.exp(-2 * np.pi * _CORNER / sfreq)
            fault = lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(len(times)))
            fault += (kind in ("noisy", "loose")) * np.sin(2 * np.pi * _MAINS * times / sfreq)
        base = np.median(values) if kind == "floating" else values
        samples.write(rows[[row]], start, np.atleast_2d(base + size * fault))
    return spans.put(rows)
