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
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..runs import Runs
from ..threads import own_threads
from ..track import Track
from . import cap, excerpt
from .bands import EEG, SIZES
from .judge import Judge
from .network import KINDS
from .spans import IN_ALL, POSSIBLE, Fault, by_kind, find_spans, window_odds

_SECONDS, _GLANCE = 120.0, 30.0  # that the norms are learned from, for a search and for suspects
_LIKELY = 0.9  # the probability from which a channel is faulty throughout
_PLAIN = 0.8  # that which some window of a span must reach; among thousands, some come near
_COSTLY = 0.95  # the same for a fault of the whole cap, which costs a trial and is not repaired
_TOGETHER = 0.3  # the share of two faults' time that they must have in common to be one event
_OFTEN = 0.02  # the share of a channel's time in possible faults, from which it is a suspect
_UNLIKE = 2.5  # times a channel's excess power in the next run, from which it is in another state
_CERTAIN = 6.0  # log odds beyond which one run does not outvote the others further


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
        if everyone := _without_eeg(judge, lasting):
            return Inspection(suspects=everyone, no_eeg=True)
        spans = find_spans(judge, track, probability > _LIKELY)
    sure = plain(spans, track.n_times)
    possible = Runs.union(*(runs for kind, runs in by_kind(spans).items() if kind not in IN_ALL))
    time = (possible - Runs.union(*by_kind(sure).values())).count(track.n_channels)
    suspects = np.union1d(doubtful, np.flatnonzero(time > _OFTEN * track.n_times))
    sound, norms = probability <= _LIKELY, judge.norms
    covariance = np.tensordot(norms.unit[: len(SIZES)][EEG], norms.covariance[EEG], 1)
    covariance = covariance[np.ix_(sound, sound)]
    return Inspection(
        lasting + sure,
        np.setdiff1d(suspects, [fault.channel for fault in lasting]).tolist(),
        examined=1.0,
        bridged=[tuple(pair) for pair in judge.rows[sound][cap.bridged_pairs(covariance)].tolist()],
        bad_reference=cap.has_bad_reference(covariance),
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
    examined = judge.seconds * track.sfreq / excerpt.stretches(track).length.sum()
    if everyone := _without_eeg(judge, lasting):
        return Inspection([], everyone, examined, no_eeg=True, judge=judge)
    return Inspection(lasting, judge.rows[suspects].tolist(), examined, judge=judge)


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


def plain(spans: list[Fault], n_times: int) -> list[Fault]:
    """Return the spans that are likely enough to be repaired.

    Leads that are tugged fail together. So if a possible fault shares its time with a plain one,
    its odds are divided by the chance of that: the share of the ``n_times`` that plain ones take.
    It then lasts as long as that one.
    """
    in_all = np.array([span.kind in IN_ALL for span in spans], bool)
    probability = np.array([span.probability for span in spans])
    sure = probability > np.where(in_all, _COSTLY, _PLAIN)
    start, stop = np.array([span[1:3] for span in spans], int).reshape(-1, 2).T
    found = list(compress(spans, sure))
    if times := Runs.of(0, start[sure & ~in_all], stop[sure & ~in_all]):
        run = times.locate(0, (start + stop) // 2)
        first, last = np.minimum(start, times.start[run]), np.maximum(stop, times.stop[run])
        both = np.minimum(stop, times.stop[run]) - np.maximum(start, times.start[run])
        raised = expit(logit(probability) - np.log(times.length.sum() / n_times))
        joined = ~sure & ~in_all & (both > _TOGETHER * (last - first)) & (raised > _PLAIN)
        found += [
            spans[i]._replace(start=int(first[i]), stop=int(last[i]), probability=float(raised[i]))
            for i in np.flatnonzero(joined)
        ]
    return found


def _without_eeg(judge: Judge, lasting: list[Fault]) -> list[int]:
    """Return the suspects of a cap that has no sound channels to judge by; otherwise none."""
    if not judge.focal and cap.unrelated(judge.norms.covariance[EEG].mean(0)):
        return judge.rows.tolist()
    if len(lasting) > cap.MOST_FAULTY * len(judge.rows):
        return judge.rows[expit(judge.lasting[:, 0]) > POSSIBLE].tolist()
    return []
