"""The odds of a fault in each channel and window of a track."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import causes
from ..track import Track
from . import excerpt, network
from .bands import EEG, SIZES, Bands
from .evidence import Evidence, Norms
from .profile import Profile, profile_of

FEWEST_CHANNELS = 3  # among two, neither can be blamed
MOST_CHANNELS = 272  # about the densest cap in training
FEWEST_SECONDS = 3.0  # that a channel was measured for, in the sample
# Noise dominates a channel if its residual has this share of the median channel's whole variance,
# and this many times the median residual's, both in all and in the gamma band.
_DOMINANT, _APART = 0.7, 10.0
_REFERENCED = 1.6  # times what it does not share, which that variance is taken to be at the least
_AT_LIMIT, _STEEPNESS = 2.2, 4.0  # the log odds there, and what an e-fold larger residual adds


@dataclass(frozen=True, eq=False)
class Judge:
    """What a sample of a track says of its channels. It holds no samples but a mean response.

    Attributes
    ----------
    rows : ndarray
        The channels that the sample shows. All other arrays are of these.
    norms : Norms
    profile : Profile
    response : ndarray, shape (channels, times of an epoch), or None
        The epochs' mean.
    lasting : ndarray, shape (channels, 1 + len(network.KINDS))
        The log odds that a channel is faulty throughout, and the logits of that fault's kind.
    seconds : float
        The length of the sample.
    focal : bool
        As in `of`.
    """

    rows: np.ndarray
    norms: Norms
    profile: Profile
    response: np.ndarray | None
    lasting: np.ndarray
    seconds: float
    focal: bool

    @classmethod
    def of(cls, track: Track, seconds: float, *, focal: bool) -> tuple[Judge, Evidence] | None:
        """Learn from about that many seconds, and also return the evidence on them.

        Returns None where there is too little to judge by. With ``focal``, as under the skull,
        the brain's own events stand alone in a channel, and only what no brain makes is a fault.
        """
        block = excerpt.sample(track, seconds)
        lost = track.unknown.count_in(track.n_channels, *block.spans[:, [0, 3]].T)
        rows = np.flatnonzero((block.lengths - lost).sum(1) >= FEWEST_SECONDS * track.sfreq)
        if len(rows) < FEWEST_CHANNELS:
            return None
        track = track.take(rows)
        response = excerpt.response_of(track, block)
        bands = excerpt.bands_of(track, block, response)
        norms, evidence = Norms.learn(bands, track.positions)
        profile = profile_of(norms, evidence, track.positions, focal=focal)
        lasting = network.judge_channels(network.weights(), *profile)
        if not focal:
            _raise_where_noise_dominates(lasting, norms)
        seconds = block.lengths.sum() / track.sfreq
        return cls(rows, norms, profile, response, lasting, seconds, focal), evidence

    def windows(self, evidence: Evidence) -> np.ndarray:
        """Return the same as `lasting` for faults that begin or end, with windows first."""
        return network.judge_windows(network.weights(), evidence.features, *self.profile)

    def excess(self, bands: Bands, evidence: Evidence) -> np.ndarray:
        """Return the (windows, channels) power of the residual and of mains, over the usual one."""
        usual, unit, count = self.norms.usual, self.norms.unit, len(SIZES)
        ratios = self.norms.ratios(evidence).residual[..., 1:]
        residual = usual.residual[:, 1:] * unit[1:count]
        above = (bands.power[..., :2] - (usual.own * unit)[:, count:-1]).clip(0).sum(2)
        return (np.einsum("wcb,cb->wc", ratios, residual) + above) / residual.sum(1)

    def lasting_excess(self) -> np.ndarray:
        """Return each channel's residual or misfit power, over the median channel's."""
        usual, unit, count = self.norms.usual, self.norms.unit, len(SIZES)
        residual, misfit = usual.residual[:, 1:] @ unit[1:count], usual.misfit.sum(1)
        above = (usual.own[:, count:-1] - 1).clip(0) @ unit[count:-1]
        return np.maximum((residual + above) / np.median(residual), misfit / np.median(misfit))


def _raise_where_noise_dominates(lasting: np.ndarray, norms: Norms) -> None:
    """Give a floor to the odds of channels with about as much noise as the others have EEG.

    The network cannot be trusted with these: its training recordings hold some, and no label says
    so. No rhythm of the brain is that large under one electrode and reaches into the gamma band.
    """
    unit, count = norms.unit[: len(SIZES)][EEG], len(SIZES)
    residual, own = norms.usual.residual[:, EEG], norms.usual.own[:, :count][:, EEG]
    total, gamma = residual @ unit, residual[:, -1]
    margins = [
        total / max(np.median(own @ unit), _REFERENCED * unit.sum()) / _DOMINANT,
        total / np.median(total) / _APART,
        gamma / np.median(gamma) / _APART,
    ]
    floor = _AT_LIMIT + _STEEPNESS * np.log(np.min(margins, axis=0))
    raised = floor > lasting[:, 0].clip(_AT_LIMIT)
    lasting[raised, 0] = floor[raised]
    lasting[raised, 1:] = 10 * (np.array(network.KINDS) == causes.NOISY)
