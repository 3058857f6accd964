"""The bounded part of a recording on which the trials run."""

from __future__ import annotations

from dataclasses import replace

import mne
import numpy as np

from ...signals.learn.sample import known_channels
from ...signals.runs import Runs
from ...signals.track import Track
from ..marks import epoch_onsets, timed

_VALUES = 1 << 24  # the most in an excerpt, unless that would leave under _BRIEFEST seconds
_BRIEFEST = 10.0
_STRETCHES = 4  # of a long Raw


def apart(epochs: mne.BaseEpochs) -> np.ndarray:
    """Return as many epochs as possible that share no sample, so that none is hidden in vain."""
    if not timed(epochs):
        return np.arange(len(epochs))
    onsets = epoch_onsets(epochs)
    span = (len(epochs.times) - 0.5) / epochs.info["sfreq"]
    kept, free = [], -np.inf
    for index in np.argsort(onsets, kind="stable"):
        if onsets[index] >= free:
            kept.append(index)
            free = onsets[index] + span
    return np.sort(kept)


def beyond_repair(track: Track, max_gap: float) -> Runs:
    """Return the times, on channel 0, at which too much is lost for too long."""
    return track.take(np.flatnonzero(known_channels(track))).long_gaps(max_gap)


def excerpt(track: Track, seconds: float, epochs: np.ndarray | None) -> Track:
    """Return about ``seconds`` of a track in memory, as stretches or some of ``epochs``.

    They are spread evenly over the times that are not avoided.
    """
    room = max(_VALUES // track.n_channels, track.samples(_BRIEFEST))
    total = min(track.samples(seconds), room)
    if track.epoch and epochs is not None:
        length, starts = track.epoch, epochs * track.epoch
    else:
        length = track.n_times if track.n_times <= total else max(total // _STRETCHES, 1)
        starts = np.arange(0, track.n_times - length + 1, length)
    usable = length - track.avoid.count_in(1, starts, starts + length)[0]
    starts = starts[usable >= usable.max() / 2]
    number = min(len(starts), max(total // length, 2))
    starts = starts[((np.arange(number) + 0.5) * len(starts) / number).astype(int)]

    def gathered(runs: Runs, n_channels: int) -> Runs:
        masks = [runs.to_mask(n_channels, start, start + length) for start in starts]
        return Runs.from_mask(np.hstack(masks))

    joins = gathered(Runs.of(0, track.breaks, track.breaks + 1), 1).start
    part = replace(
        track,
        n_times=number * length,
        missing=gathered(track.missing, track.n_channels),
        suspect=gathered(track.suspect, track.n_channels),
        avoid=gathered(track.avoid, 1),
        breaks=np.union1d(joins, np.arange(number) * length)[1:],
    )
    return holding(part, np.hstack([track.read(start, start + length) for start in starts]))


def holding(track: Track, data: np.ndarray) -> Track:
    """Return the track with its samples in ``data``."""
    plain = Track.of_array(data, track.sfreq, track.missing)
    return replace(track, read=plain.read, write=plain.write, filler=Runs(), rails=())
