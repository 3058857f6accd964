"""The faults that begin or end somewhere: from the odds of windows to spans of samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from .. import causes
from ..blocks import Block
from ..runs import Pieces, Runs
from ..threads import each
from ..track import Track
from . import excerpt
from .bands import Bands
from .edges import residual_weights, sharpen
from .evidence import Evidence
from .judge import Judge
from .network import KINDS

POSSIBLE = 0.3  # the probability from which a window belongs to a span
_LULL = 0.25  # of the shorter of two spans: a lull that is shorter than that joins them
_AT_ONCE = 0.003  # seconds in which a pop rises
_FADE = 0.45  # seconds on each side in which a slow swing is too small to be seen
# What a span needs by itself, across a break from another one: excess power, and a probability.
_OWN_EXCESS, _OWN_PEAK = 6.0, 0.9
_LOOSE = 10.0  # seconds from which a burst is a loose electrode
IN_ALL = causes.MOVEMENT, causes.REFERENCE  # the kinds of the whole cap
_IN_ALL = np.isin(KINDS, IN_ALL)


class Fault(NamedTuple):
    """One channel's fault. ``score`` is its RMS over that of the error of a fill."""

    channel: int
    start: int
    stop: int
    kind: str
    score: float
    probability: float = 1.0


def by_kind(faults: list[Fault]) -> dict[str, Runs]:
    """Return the samples of each kind of fault."""
    kinds = dict.fromkeys(fault.kind for fault in faults)
    spans = {kind: [fault[:3] for fault in faults if fault.kind == kind] for kind in kinds}
    return {kind: Runs.of(*np.transpose(found)) for kind, found in spans.items()}


class _Parts(NamedTuple):
    """Spans as far as one block shows them.

    ``sums`` has the sums over their windows of one, of the excess power, and of each kind's
    probability. ``peak`` is the highest probability of a fault.
    """

    channel: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    in_all: np.ndarray
    peak: np.ndarray
    sums: np.ndarray


def find_spans(judge: Judge, track: Track, skip: np.ndarray) -> list[Fault]:
    """Return every span that may be faulty, but for the judge's channels that ``skip`` masks."""
    whole, track = track, track.take(judge.rows)
    found = each(lambda block: _in_block(judge, track, block, skip), excerpt.blocks(track))
    if not found:
        return []
    parts = _Parts(*map(np.concatenate, zip(*found, strict=True)))
    faults = []
    for in_all in (False, True):
        channel, start, stop, _, peak, sums = (part[parts.in_all == in_all] for part in parts)
        runs = (
            Runs.of(channel, start, stop)
            if in_all
            else _closed(Runs.of(channel, start, stop), track)
        )
        run, total, best = (
            runs.locate(channel, start),
            np.zeros((len(runs), sums.shape[1])),
            np.zeros(len(runs)),
        )
        np.add.at(total, run, sums)
        np.maximum.at(best, run, peak)
        kinds = np.where(in_all == _IN_ALL, total[:, 2:], -1).argmax(1)
        names = map(_name, kinds, runs.length / track.sfreq)
        columns = (
            judge.rows[runs.channel],
            runs.start,
            runs.stop,
            np.sqrt(total[:, 1] / total[:, 0]),
            best,
        )
        for row, first, last, score, probability, name in zip(
            *(c.tolist() for c in columns), names, strict=True
        ):
            faults.append(Fault(row, first, last, name, score, probability))
    if judge.focal:
        return [fault for fault in faults if fault.kind == causes.MAINS or _jumps(fault, whole)]
    return faults


def _jumps(span: Fault, track: Track) -> bool:
    """Tell whether a span covers half of its range at once, as no discharge in the brain does."""
    lag, row = max(track.samples(_AT_ONCE), 1), np.array([span.channel])
    values = track.read(max(span.start - 2 * lag, 0), span.stop, row)[0]
    values = values[np.isfinite(values)]
    return len(values) > lag and 2 * np.abs(values[lag:] - values[:-lag]).max() > np.ptp(values)


def window_odds(
    judge: Judge, evidence: Evidence, skip: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the probability of a fault and of each kind, and the windows of the whole cap's.

    What most channels have, as a movement or a pop of the reference, all of them are given.
    """
    outputs, measured = judge.windows(evidence), (evidence.lost <= 0.5) & ~skip
    probability = expit(outputs[..., 0]) * measured
    some, kinds = probability > POSSIBLE, np.zeros((*measured.shape, len(KINDS)), np.float32)
    kinds[some] = softmax(outputs[some][:, 1:], axis=1) * probability[some][:, None]
    shared = kinds[..., _IN_ALL].sum((1, 2)) / measured.sum(1).clip(1)
    in_all = shared > POSSIBLE
    probability[in_all] = shared[in_all, None] * ~skip
    kinds[in_all] = kinds[in_all].mean(1, keepdims=True)
    return probability, kinds, in_all


def _in_block(judge: Judge, track: Track, block: Block, skip: np.ndarray) -> _Parts:
    data, lost = excerpt.read(track, block, judge.response)
    bands = Bands.of(data, lost, block.lengths, track.sfreq)
    evidence = judge.norms.evidence(bands)
    probability, kinds, in_all = window_odds(judge, evidence, skip)
    flagged = probability > POSSIBLE

    borders = np.union1d(
        bands.start.searchsorted(block.offsets), np.flatnonzero(np.diff(in_all)) + 1
    )
    row, first, last = spans = Runs.from_mask(flagged.T).cut(borders)
    excess = judge.excess(bands, evidence).T[flagged.T]
    figures = np.column_stack([np.ones_like(excess), excess, kinds.swapaxes(0, 1)[flagged.T]])
    offsets = np.cumsum(spans.length) - spans.length
    sums, peak = (
        np.add.reduceat(figures, offsets),
        np.maximum.reduceat(probability.T[flagged.T], offsets),
    )

    start, stop = bands.start[first], bands.stop[last - 1]
    # A step is replaced by a ramp, which needs room on both sides. A swing has no sudden edge.
    kind = np.array(KINDS)[sums[:, 2:].argmax(1)]
    sharp = ~in_all[first] & ~np.isin(kind, (causes.STEP, causes.DRIFT))
    hidden = flagged | (bands.lost > 0.5) | skip
    start[sharp], stop[sharp] = _edges(
        judge, data, block, bands, spans.select(sharp), hidden, track.sfreq
    )
    stretch = block.offsets.searchsorted(start, "right") - 1
    origin, low, high, end = block.spans[stretch].T
    fade = round(_FADE * track.sfreq) * (kind == causes.DRIFT)
    start, stop = start - fade, stop + fade
    start, stop = (np.clip(at + origin - block.offsets[stretch], low, high) for at in (start, stop))
    # The network sees unrelated stretches as one, so a fault shows a little in the next one.
    padded = np.pad(probability, [(1, 1), (0, 0)])
    across = np.maximum(
        padded[first, row] * (start == origin), padded[last + 1, row] * (stop == end)
    )
    faint = (sums[:, 1] < _OWN_EXCESS * sums[:, 0]) & (stop - start < end - origin)
    spill = (across > POSSIBLE) & faint | (across > _OWN_PEAK) & (peak < _OWN_PEAK)
    if track.epoch:
        # The rest of such an epoch may lie at the fault's level, which no high-pass will remove.
        whole = (2 * (stop - start) > end - origin) | (kind == causes.STEP)
        start, stop = np.where(whole, low, start), np.where(whole, high, stop)
    return _Parts(
        *(part[(start < stop) & ~spill] for part in (row, start, stop, in_all[first], peak, sums))
    )


def _edges(
    judge: Judge,
    data: np.ndarray,
    block: Block,
    bands: Bands,
    spans: Pieces,
    hidden: np.ndarray,
    sfreq: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first column of each span of windows, and the one after its last."""
    row, first, last = spans
    start, stop = bands.start[first], bands.stop[last - 1]
    stretch = block.offsets.searchsorted(start, "right") - 1
    low, high = block.offsets[stretch], (block.offsets + block.lengths)[stretch]
    beside = np.r_[first, last - 1][:, None] + [-1, 0, 1]
    out = hidden[beside.clip(0, len(hidden) - 1)].any(1)
    weights = residual_weights(judge.norms.geometry.precision, np.r_[row, row], out)
    edge, outer = np.r_[start, stop], np.r_[low, high]
    early, late = np.split(
        np.where(
            edge == outer, edge, sharpen(data, weights, edge, outer, np.r_[stop, start], sfreq)
        ),
        2,
    )
    return np.where(early < late, early, start), np.where(early < late, late, stop)


def _closed(faults: Runs, track: Track) -> Runs:
    """Extend faults across lulls that are short beside them and the next fault or loss."""
    runs = faults | track.missing
    lull, channel = runs.start[1:] - runs.stop[:-1], runs.channel[1:]
    short = (np.diff(runs.channel) == 0) & (lull < _LOOSE * track.sfreq)
    short &= lull < _LULL * np.minimum(runs.length[1:], runs.length[:-1])
    short &= np.any(faults.locate(channel, [runs.stop[:-1] - 1, runs.start[1:]]) >= 0, axis=0)
    return faults | Runs.of(channel[short], runs.stop[:-1][short], runs.start[1:][short])


def _name(kind: int, seconds: float) -> str:
    """Return the cause for a kind of fault that does not last throughout."""
    names = {
        causes.NOISY: causes.LOOSE if seconds > _LOOSE else causes.BURST,
        causes.SILENT: causes.DROPOUT,
    }
    return names.get(KINDS[kind], KINDS[kind])
