"""A model from a stream's own last samples, as a calibration would give it.

It is fitted to what was measured, never to what the stream wrote, and without all that the offline
search finds in those samples: glitches, rails, faulty electrodes, and times with the cap off.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..dead.priors import Priors
from ..faults.search import inspect
from ..faults.spans import by_kind
from ..learn.sample import known_channels
from ..pipeline import FittedCap, fit_model
from ..runs import Runs
from ..scan.findings import detect
from ..scan.summary import Source
from ..settings import Settings
from ..threads import own_threads
from ..track import Track
from .electrodes import Electrodes
from .quality import FLOATING, bridged, cap_state

FIRST = 4.0  # seconds from which a first model is learned, and in which the cap is seen to be on
_GROWTH, _LONGEST = 1.4, 45.0  # the wait for the next model: times the samples so far, and at most
_MEMORY = (40.0, 90.0)  # seconds that are learned from: at 1 kHz, and up to 250 Hz
# For the seconds that learning is given, which are over twice what it needs on one slow core.
_CHANNELS_A_SECOND, _VALUES, _SPEED, _SOONEST = 16.0, 1e6, 8.0, 1.5


def memory(sfreq: float) -> float:
    """Return the seconds of the past that a model is learned from."""
    return float(np.interp(sfreq, [250, 1000], _MEMORY[::-1]))


def interval(seconds: float) -> float:
    """Return the seconds to the next model, after one that had so many to learn from."""
    return min(_GROWTH * seconds, _LONGEST)


def allowance(seconds: float, n_channels: int, sfreq: float) -> float:
    """Return the seconds of the stream after which a model of so many ``seconds`` is due."""
    size = max(n_channels * sfreq * seconds / _VALUES, 1) ** (1 / 3)
    return max(size * n_channels / _CHANNELS_A_SECOND, seconds / _SPEED, _SOONEST)


def learn(
    hops: Sequence[np.ndarray],
    electrodes: Electrodes,
    earlier: FittedCap | None,
    settings: Settings,
    *,
    focal: bool,
) -> tuple[FittedCap | None, float]:
    """Return the cap, or None where there is too little EEG; and the seconds that it rests on.

    A channel that is now lost or faulty throughout follows from the others as it did ``earlier``.
    """
    with own_threads():
        track = _without_faults(electrodes.track(hops), focal=focal)
        seen = track.n_times - track.unlearnable.count(track.n_channels)
        if (seconds := seen.max() / track.sfreq) < FIRST / 2:
            return None, 0.0
        try:
            model, known = fit_model([track], settings)
        except ValueError:  # the good samples lie too scattered to hold a window
            return None, 0.0
        priors = Priors(earlier.model, earlier.known) if earlier else Priors()
        dead = np.setdiff1d(np.arange(track.n_channels), known)
        return FittedCap.of(model, known, track, dead, priors, settings), seconds


def _without_faults(track: Track, *, focal: bool) -> Track:
    every, length = np.arange(track.n_channels), track.samples(FIRST)
    live = np.flatnonzero(known_channels(track))
    source = Source(
        lambda rows, start, stop: track.read(start, min(stop, track.n_times), rows),
        track.n_channels,
        track.n_times,
        track.sfreq,
        track.missing,
    )
    found = detect(source)
    idle = Runs.of(np.r_[found.zero, found.stepped], 0, track.n_times)
    missing = Runs.union(track.missing, idle, found.flat, found.rail, found.glitch, found.transient)
    avoid = track.long_gaps(Settings.max_gap)
    for stop in () if focal else range(track.n_times, 0, -length):
        start = max(stop - length, 0)
        if cap_state(bridged(track, live, start, start + length), track.sfreq) == FLOATING:
            # The cap went on or came off somewhere in the pieces beside it.
            avoid |= Runs.of(0, max(start - length, 0), min(stop + length, track.n_times))
    track = replace(track, missing=missing, avoid=avoid)
    inspection = inspect(track, focal=focal, verdict={})
    if inspection.no_eeg:
        return replace(track, missing=Runs.of(every, 0, track.n_times))
    return replace(track, missing=Runs.union(missing, *by_kind(inspection.faults).values()))
