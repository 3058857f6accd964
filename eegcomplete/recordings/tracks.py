"""Channels of an MNE object as the signal layer wants them."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..signals.runs import Runs
from ..signals.track import Track
from . import channels
from .marks import distinct_share
from .samples import Samples
from .sensors import sensors_of


def track_of(
    samples: Samples,
    rows: np.ndarray,
    missing: Runs,
    suspect: Runs,
    avoid: Runs,
    breaks: np.ndarray,
) -> Track:
    """Return the track of some channels; the masks count all channels."""
    layout = samples.layout
    return Track(
        read=lambda start, stop: samples.read(rows, start, stop),
        write=lambda some, start, values: samples.write(rows[some], start, values),
        n_times=layout.n_times,
        sfreq=layout.sfreq,
        positions=channels.positions(samples.inst.info)[rows],
        missing=missing.take(rows),
        suspect=suspect.take(rows),
        avoid=avoid,
        breaks=breaks,
        epoch=layout.epoch,
        distinct=distinct_share(samples.inst, layout),
        sensors=partial(sensors_of, samples.inst.info, rows),
    )
