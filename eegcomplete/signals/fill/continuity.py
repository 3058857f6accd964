"""Joining a fill to a fault that stays beside it, since unmarked samples never change.

The conditional mean estimates the EEG under the fault. Written as it is, it would cut a notch
into a pop at every lost packet, and leave steps in drifting data beside every burst of noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Block
from ..detect.residuals import Examined
from ..model.fit import SignalModel
from ..runs import Pieces, Runs, expand
from ..track import mostly_lost
from .bridge import bridge
from .solver import Solver
from .variance import crowded

_SWING = 1.5  # seconds in which a level wanders by `SensorNoise.swing`


@dataclass(frozen=True, eq=False)
class Carried:
    """What to add to some pieces: ``values``, or ``straight`` if those overshoot.

    ``roughness`` is the factor by which the fault raises each piece's error variance.
    """

    values: np.ndarray
    straight: np.ndarray
    roughness: np.ndarray


def inside_a_fault(examined: Examined, pieces: Pieces, block: Block) -> np.ndarray:
    """Tell which pieces adjoin a fault of their own channel that may go on through them.

    A brief mark on a few channels alone is no such piece: it is the fault's own mark, too short.
    """
    (channel, start, stop), brief = pieces, examined.screen.windows.brief
    gaps, n_channels = examined.unknown - examined.faults, examined.means.shape[1]
    unrelated = mostly_lost(gaps, n_channels).locate(0, start) >= 0
    unrelated |= crowded(gaps, brief)[gaps.locate(channel, start)]
    beside = examined.faults.locate(channel, [start - 1, stop]) >= 0
    adjoins = np.any(beside & ~np.isin([start, stop], block.offsets), axis=0)
    return adjoins & (unrelated | (pieces.length > brief))


def carry(
    model: SignalModel,
    examined: Examined,
    data: np.ndarray,
    level: np.ndarray,
    mean: np.ndarray,
    block: Block,
    pieces: Pieces,
) -> Carried:
    """Continue the fault, ``data - level - mean``, through pieces that adjoin it.

    Through a brief gap it is interpolated, with the spectrum of the strongest component. Through
    a long one only its level goes, and only where the channel's usual drift can explain it.
    """
    sources, noise, brief = model.sources, model.noise, examined.screen.windows.brief
    (rows, row), width = np.unique(pieces.channel, return_inverse=True), data.shape[1]
    own, length = Pieces(row, pieces.start, pieces.stop), pieces.length
    doubted, mean = examined.faults.take(rows).to_mask(len(rows), 0, width), mean[rows]
    fault = np.where(doubted, data[rows] - level[rows] - mean, 0)
    sides = np.array(
        [own.start[:, None] - 1 - np.arange(brief + 2), own.stop[:, None] + np.arange(brief + 2)]
    )
    beside = row[:, None], sides.clip(0, width - 1)
    rough, usual = (np.median(np.diff(part[beside], 2) ** 2, axis=(0, 2)) for part in (fault, mean))

    long, ends = length > brief, fault[beside].mean(2)
    hidden_for = examined.unknown.length[examined.unknown.locate(*pieces[:2])] / sources.sfreq
    drift = (noise.swing - 2 * noise.scale)[pieces.channel] * np.sqrt(hidden_for / _SWING).clip(1)
    ends *= long & (np.abs(ends) < 2 * drift)
    before, after = ends.repeat(length, axis=1)
    tilt = before + (after - before) * (expand(0 * length, length) + 0.5) / length.repeat(length)

    gaps = Runs.of(*own.select(~long)).to_mask(len(rows), 0, width)
    bridge(fault, gaps, block.lengths)
    straight = fault.take(own.places(width))
    if gaps.any():
        sizes = np.linalg.norm(sources.loadings, axis=0)
        strongest = np.argmax(sizes**2 * sources.band_power.sum(1))
        filters, unmixing = sources.filters[[strongest] * len(rows)], np.eye(len(rows))
        alone = replace(sources, unmixing=unmixing / sizes[strongest], filters=filters)
        Solver(alone, gaps, block.lengths).fill(fault)
    roughness = 1 + np.divide(rough, usual, out=0 * rough, where=~long & (usual > 0))
    return Carried(fault.take(own.places(width)) + tilt, straight + tilt, roughness)
