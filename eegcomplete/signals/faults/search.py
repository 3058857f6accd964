"""The search for electrode faults, from top to bottom.

    bands       the samples, in windows of 0.25 s and eight bands
    evidence    each window against what is usual, the other channels and the positions
    profile     the same for each channel as a whole
    network     the learned odds of a fault, and its kind
    spans       from the odds of windows to spans, whose `edges` are placed to the sample

A likely fault is repaired. Where one is only possible, the samples stay and the channel is a
suspect.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..statistics import diagonals
from ..threads import own_threads
from ..track import Track
from . import excerpt
from .bands import EEG, SIZES
from .judge import Judge
from .network import KINDS
from .spans import POSSIBLE, Fault, find_spans, window_odds

_SECONDS, _GLANCE = 120.0, 30.0  # that the norms are learned from, for a search and for suspects
_LIKELY = 0.75  # the probability from which a channel is faulty throughout
_PLAIN = 0.8  # that which some window of a span must reach; among thousands, some come near
_OFTEN = 0.02  # the share of a channel's time in possible faults, from which it is a suspect
_MOST = 0.6  # the share of faulty channels beyond which there is no sound cap to judge them by
_UNLIKE = 2.5  # times a channel's excess power in the next run, from which it is in another state
_CERTAIN = 6.0  # log odds beyond which one run does not outvote the others further
_BRIDGED = 0.04  # the variance of a difference, over that between the usual nearest neighbours
_COMMON = 8.0  # the variance that all channels share, over the rest, which no sound reference has


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect` or `glance` found.

    Attributes
    ----------
    faults : list of Fault
        Those of whole channels span the track.
    suspects : list of int
        Other channels that may be faulty.
    examined : float
        The share of the time that was examined; zero where there is too little to judge by.
    no_eeg : bool
        Whether most channels look faulty, so that all of those are only suspects.
    bridged : list of (int, int)
        Pairs of electrodes that record the same signal.
    bad_reference : bool
        Whether all channels share a signal far larger than the EEG.
    judge : Judge or None
    """

    faults: list[Fault] = field(default_factory=list)
    suspects: list[int] = field(default_factory=list)
    examined: float = 0.0
    no_eeg: bool = False
    bridged: list[tuple[int, int]] = field(default_factory=list)
    bad_reference: bool = False
    judge: Judge | None = None


class ChannelOdds(NamedTuple):
    """One channel's row of `Judge.lasting`, and its `Judge.lasting_excess`."""

    outputs: np.ndarray
    excess: float


def channel_odds(track: Track, *, focal: bool) -> dict[int, ChannelOdds]:
    """Return the evidence that each channel is faulty throughout, for a session's verdict."""
    with own_threads():
        if not (learned := Judge.of(track, _SECONDS, focal=focal)):
            return {}
    judge = learned[0]
    odds = map(ChannelOdds, judge.lasting, judge.lasting_excess().tolist())
    return dict(zip(judge.rows.tolist(), odds, strict=True))


def pooled(runs: Sequence[ChannelOdds]) -> list[ChannelOdds]:
    """Give one channel the same odds in all the runs in which it is about as noisy.

    The runs share an electrode and a head, so their errors do not cancel: the mean of their log
    odds is taken, and not the sum.
    """
    outputs, excess = (np.array(each) for each in zip(*runs, strict=True))
    outputs[:, 0] = outputs[:, 0].clip(-_CERTAIN, _CERTAIN)
    order, group = np.argsort(excess), np.empty(len(runs), int)
    group[order] = np.cumsum(np.r_[0, excess[order][1:] > _UNLIKE * excess[order][:-1]])
    return [
        run._replace(outputs=outputs[group == own].mean(0))
        for run, own in zip(runs, group, strict=True)
    ]


def inspect(track: Track, *, focal: bool, verdict: Mapping[int, ChannelOdds]) -> Inspection:
    """Find the faults in all that is not avoided.

    ``focal`` is as in `Judge.of`. A session's ``verdict`` stands in for some channels' own odds.
    """
    with own_threads():
        if not (learned := Judge.of(track, _SECONDS, focal=focal)):
            return Inspection()
        judge = learned[0]
        for index, row in enumerate(judge.rows.tolist()):
            if row in verdict:
                judge.lasting[index] = verdict[row].outputs
        probability = expit(judge.lasting[:, 0])
        doubtful, lasting = judge.rows[probability > POSSIBLE], lasting_faults(judge, track.n_times)
        if len(lasting) > _MOST * len(judge.rows):
            return Inspection(suspects=doubtful.tolist(), no_eeg=True)
        spans = find_spans(judge, track, probability > _LIKELY)
    time = np.zeros(track.n_channels)
    for span in spans:
        time[span.channel] += (span.stop - span.start) * (span.probability <= _PLAIN)
    suspects = np.union1d(doubtful, np.flatnonzero(time > _OFTEN * track.n_times))
    sound = probability <= _LIKELY
    norms = judge.norms
    covariance = np.tensordot(norms.unit[: len(SIZES)][EEG], norms.covariance[EEG], 1)[
        np.ix_(sound, sound)
    ]
    common, total = covariance.mean(), diagonals(covariance).mean()
    return Inspection(
        lasting + plain(spans),
        np.setdiff1d(suspects, [fault.channel for fault in lasting]).tolist(),
        examined=1.0,
        bridged=[tuple(pair) for pair in judge.rows[sound][_bridged(covariance)].tolist()],
        bad_reference=bool(sound.sum() > 3 and common > _COMMON * (total - common)),
        judge=judge,
    )


def glance(track: Track, *, focal: bool) -> Inspection:
    """Name the suspects in a short sample. Its ``faults`` are only the lasting ones."""
    with own_threads():
        if not (learned := Judge.of(track, _GLANCE, focal=focal)):
            return Inspection()
        judge, evidence = learned
        doubtful = expit(judge.lasting[:, 0]) > POSSIBLE
        probability, _, in_all = window_odds(judge, evidence, doubtful)
    suspects = doubtful | (np.mean((probability > _PLAIN) & ~in_all[:, None], axis=0) > _OFTEN)
    lasting = lasting_faults(judge, track.n_times)
    no_eeg = len(lasting) > _MOST * len(judge.rows)
    examined = judge.seconds * track.sfreq / excerpt.stretches(track).length.sum()
    return Inspection(
        [] if no_eeg else lasting, judge.rows[suspects].tolist(), examined, no_eeg, judge=judge
    )


def lasting_faults(judge: Judge, n_times: int) -> list[Fault]:
    """Return the channels that are likely to be faulty throughout."""
    probability, kind = expit(judge.lasting[:, 0]), judge.lasting[:, 1:].argmax(1)
    score = np.sqrt(judge.lasting_excess())
    return [
        Fault(
            int(judge.rows[i]), 0, n_times, KINDS[kind[i]], float(score[i]), float(probability[i])
        )
        for i in np.flatnonzero(probability > _LIKELY)
    ]


def plain(spans: list[Fault]) -> list[Fault]:
    """Return the spans that are likely enough to be repaired."""
    return [span for span in spans if span.probability > _PLAIN]


def _bridged(covariance: np.ndarray) -> np.ndarray:
    """Return the pairs whose electrical distance, ``var(x_i - x_j)``, is far below the usual."""
    distance = diagonals(covariance)[:, None] + diagonals(covariance) - 2 * covariance
    diagonals(distance)[:] = np.inf
    close = distance < _BRIDGED * np.median(distance.min(1))
    return np.argwhere(np.triu(close & (len(distance) > 3), 1))
