"""The search for electrode faults through a whole track, block by block."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ..blocks import Block, plan
from ..bridge import bridge
from ..learn.sample import sample_of
from ..learn.start import start
from ..model.spatial import Spatial
from ..runs import Runs
from ..statistics import diagonals
from ..threads import each, own_threads
from ..track import Track
from .rules import Fault, faulty_channels, find, lasting

_SECONDS = 240.0  # the most that is learned from
_EYES = (np.array([0, 0.95, -0.3]), 0.55)  # their direction, and the cosine within which they show
_BRIDGED = 0.04  # the variance of a difference, over that between the usual nearest neighbours
_COMMON = 8.0  # the variance that all channels share, over the rest, which no sound reference has


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect` found.

    Attributes
    ----------
    faults : list of Fault
        Those of whole channels span the track.
    bridged : list of (int, int)
        Pairs of electrodes that record the same signal.
    bad_reference : bool
        Whether all channels share a signal far larger than the EEG.
    """

    faults: list[Fault] = field(default_factory=list)
    bridged: list[tuple[int, int]] = field(default_factory=list)
    bad_reference: bool = False


def inspect(track: Track, *, focal: bool) -> Inspection:
    """Learn what is usual from a sample, and find the faults in all that is not avoided.

    ``focal`` is as in `faults.find`; a contact that is loud throughout may then be a focus.
    """
    with own_threads():
        if not (learned := _learn(track)):
            return Inspection()
        rows, noise, level = learned
        whole = {
            rows[row]: what for row, what in faulty_channels(noise, track.positions[rows]).items()
        }
        whole = {row: what for row, what in whole.items() if not focal or what[0] == "silent"}
        faults = [Fault(row, 0, track.n_times, *what) for row, what in whole.items()]
        if whole:
            track = replace(track, missing=track.missing | Runs.of([*whole], 0, track.n_times))
            if not (learned := _learn(track)):
                return Inspection(faults)
            rows, noise, level = learned
        spans = spans_of(track.take(rows), noise, level, focal)
    faults += [fault._replace(channel=rows[fault.channel]) for fault in spans]
    covariance = noise.covariance * np.outer(noise.scale, noise.scale)
    bridged = [(int(rows[one]), int(rows[other])) for one, other in _bridged(covariance)]
    common, total = covariance.mean(), diagonals(covariance).mean()
    return Inspection(faults, bridged, bool(len(rows) > 3 and common > _COMMON * (total - common)))


def suspects(track: Track) -> np.ndarray:
    """Return the channels that look faulty in a sample of 30 s."""
    rows, sample = sample_of([track], 30.0)
    if sample is None:
        return rows[:0]
    (data, mask, lengths), evoked = sample.flat, sample.data.shape[2] == track.epoch
    data, spatial = data.copy(), start(sample, track.sfreq, evoked=evoked).spatial
    found = find(spatial, data, Runs.from_mask(mask), lengths, track.sfreq)
    share = np.zeros(len(rows))
    for fault in found:
        share[fault.channel] += (fault.kind != "movement") * (fault.stop - fault.start)
    return rows[[*{*np.flatnonzero(share > 0.02 * data.shape[1]), *faulty_channels(spatial)}]]


def _learn(track: Track) -> tuple[np.ndarray, Spatial, np.ndarray] | None:
    """Return the channels that a sample shows, their noise, and their level with any response."""
    rows, sample = sample_of([track], _SECONDS)
    if sample is None:
        return None
    evoked = sample.data.shape[2] == track.epoch and sample.data.shape[1] >= 8
    noise = start(sample, track.sfreq, evoked=evoked).spatial
    return rows, noise, sample.level[:, None] + (sample.response if evoked else 0)


def spans_of(track: Track, noise: Spatial, level: np.ndarray, focal: bool) -> list[Fault]:
    """Return the faults that begin or end somewhere; those that cross blocks are joined."""
    forward = track.positions @ _EYES[0] / np.linalg.norm(track.positions, axis=1)
    # Further electrodes near the eyes share a blink with the nearest two.
    frontal = ~(forward < max(_EYES[1], np.sort(np.nan_to_num(forward))[-2:][0]))

    def one(block: Block) -> list[Fault]:
        data, missing = block.read(track), block.mask(track.unknown, track.n_channels)
        data -= level.take(block.times % level.shape[1], axis=1) if level.shape[1] > 1 else level
        bridge(data, missing, block.lengths)
        lost = Runs.from_mask(missing)
        found = find(noise, data, lost, block.lengths, track.sfreq, frontal, focal=focal)
        faults = []
        for fault in found:
            stretch = block.offsets.searchsorted(fault.start, "right") - 1
            origin, first, last, _ = block.spans[stretch]
            ends = np.add(fault[1:3], origin - block.offsets[stretch]).clip(first, last).tolist()
            faults += [fault._replace(start=ends[0], stop=ends[1])] * (ends[0] < ends[1])
        return faults

    blocks = plan(track, Runs.of(0, 0, track.n_times) - track.avoid, track.avoid)
    pieces = sorted(fault for faults in each(one, blocks) for fault in faults)
    whole: list[Fault] = []
    for piece in pieces:
        last = whole[-1] if whole else None
        if (
            last
            and (last.channel, last.stop) == piece[:2]
            and ("movement" in last) == ("movement" in piece)
        ):
            longer = max(last, piece, key=lambda fault: fault.stop - fault.start)
            piece = longer._replace(start=whole.pop().start, stop=piece.stop)
        whole.append(piece)
    return [lasting(fault, track.sfreq) for fault in whole]


def _bridged(covariance: np.ndarray) -> np.ndarray:
    """Return the pairs whose electrical distance, ``var(x_i - x_j)``, is far below the usual."""
    distance = diagonals(covariance)[:, None] + diagonals(covariance) - 2 * covariance
    diagonals(distance)[:] = np.inf
    close = distance < _BRIDGED * np.median(distance.min(1))
    return np.argwhere(np.triu(close & (len(distance) > 3), 1))
