"""The error to expect of a fill: its posterior variance, scaled to what the data show there."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..detect.residuals import Examined, Screen
from ..model.autoregression import toeplitz
from ..model.gaussian import conditional_variance
from ..model.noise import SensorNoise
from ..model.sources import Sources
from ..model.statistics import scored_band, scored_energy
from ..runs import Pieces, Runs
from ..track import mostly_lost
from .solver import LOOSE, Solver

_TRIAL = 1 << 17  # values in the simulation that measures crowding
_CALMEST = 0.8  # the least factor by which calm neighbours lower a variance


def posterior_variance(
    sources: Sources,
    examined: Examined,
    pieces: Pieces,
    carried: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each piece's variance per sample from 1 to 40 Hz, given all that is believed.

    A long loss learns little from its own channel, so it has ``diag(inv(P_mm))`` over the bands.
    A brief one has the variance of a single gap of its length, raised where such gaps crowd;
    in a fault it is part of a long loss, unless the fault is ``carried`` through it.
    """
    (channel, start, stop), found, unknown = pieces, examined.screen, examined.unknown
    brief, gaps = found.windows.brief, unknown - examined.faults
    length = np.where(
        carried, *(runs.length[runs.locate(channel, start)] for runs in (gaps, unknown))
    )
    variance, long = np.zeros(len(channel)), length > brief
    if long.any():
        hidden = found.windows.touched_by(unknown[unknown.length > brief], found.lost.shape[1])
        by_window = conditional_variance(sources.band_precision, hidden)
        variance = np.where(long, found.windows.mean_over(by_window, pieces), 0)
    if (short := stop - start <= brief).any():
        length = np.where(long, stop - start, length)[short]
        alone, worst = _in_time(sources, gaps, channel[short], start[short], length)
        close = crowded(gaps, brief)[gaps.locate(channel[short], start[short])]
        if close.any():
            # Crowding costs the briefest gaps most; none is worse than a gap in all channels.
            raised = alone * _crowding(sources, gaps, brief, rng)
            usual = np.average(raised[close], weights=length[close])
            alone = np.where(close, np.minimum(raised, np.maximum(worst, usual)), alone)
        variance[short] += alone
    total = sources.channel_variance[channel]
    share = np.minimum(variance / total, 1)
    # A learned weight can only mislead as far as it explains anything.
    return total * share * (1 + (sources.variance_inflation - 1) * (1 - share))


def local_inflation(noise: SensorNoise, found: Screen) -> np.ndarray:
    """Return, as (windows, channels), the residual energy around a channel over its usual size.

    What a lost channel has alone cannot be seen, but it grows with what its neighbours have.
    Their amplitudes are averaged, not their energies, as one loud neighbour says little.
    """
    believed = found.believed
    total = np.where(believed, np.sqrt(found.ratio), 0) @ noise.neighbours.T
    weight = believed @ noise.neighbours.T
    amplitude = np.divide(total, weight, out=np.ones_like(total), where=weight > 0)
    return np.maximum(amplitude**2, _CALMEST)


def _in_time(
    sources: Sources, unknown: Runs, channel: np.ndarray, start: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gap's variance if it stood alone in time, and if all channels shared it."""
    ladder = 2 ** np.arange(max(int(length.max() - 1).bit_length(), 1) + 1)
    table = np.log([_gap_variance(sources, rung) for rung in ladder.tolist()])
    rung = np.minimum(np.log2(length).astype(int), len(ladder) - 2)
    above = (np.log2(length) - rung)[:, None]
    own, shared = np.exp((1 - above) * table[rung, channel] + above * table[rung + 1, channel]).T
    together = mostly_lost(unknown, len(sources.filters)).locate(0, start + length // 2) >= 0
    return np.where(together, shared, own), shared


@lru_cache(maxsize=32)
def _gap_variance(sources: Sources, length: int) -> np.ndarray:
    """Return ``trace(inv(Q) B) / length`` for a gap in one channel and in all, as (channels, 2).

    ``Q`` is the penalty among the gap's samples, and ``B`` the ideal band-pass from 1 to 40 Hz.
    """
    low, high = 2 * np.array(scored_band(sources.sfreq)) / sources.sfreq
    distance = np.arange(length)
    passed = toeplitz(high * np.sinc(high * distance) - low * np.sinc(low * distance))

    def variance(lags: np.ndarray) -> np.ndarray:
        penalty = np.pad(lags, [(0, 0), (0, length)])[:, :length]
        penalty[:, 0] *= 1 + 1e-12
        return np.abs([np.trace(np.linalg.solve(toeplitz(row), passed)) for row in penalty])

    together = sources.loadings**2 @ variance(sources.lags)
    return np.column_stack([variance(sources.channel_lags), together]) / length


def crowded(runs: Runs, brief: int) -> np.ndarray:
    """Tell which runs are brief, and lie within that distance of another in their channel."""
    close = (np.diff(runs.channel) == 0) & (runs.start[1:] - runs.stop[:-1] < brief)
    return (np.r_[False, close] | np.r_[close, False]) & (runs.length <= brief)


def _crowding(sources: Sources, unknown: Runs, brief: int, rng: np.random.Generator) -> float:
    """Return by what factor crowded gaps are worse than single ones, from one simulated error."""
    n_channels, close = len(sources.filters), unknown[crowded(unknown, brief)]
    if len(close) < 0.3 * np.count_nonzero(unknown.length <= brief):
        return 1.0
    reach = max(_TRIAL // n_channels, 4 * sources.order) // 2
    centre = int(np.sort(close.start)[len(close) // 2])
    start, stop = max(centre - reach, 0), min(centre + reach, unknown.stop.max()) + sources.order
    missing, scored = (runs.to_mask(n_channels, start, stop) for runs in (unknown, close))
    error = np.zeros(missing.shape)
    error[missing] = Solver(sources, missing, np.array([stop - start])).draw_error(rng, LOOSE)
    gaps = Runs.from_mask(scored)
    alone = _in_time(sources, Runs.from_mask(missing), gaps.channel, gaps.start, gaps.length)[0]
    expected = np.bincount(gaps.channel, alone * gaps.length, n_channels)
    factors = scored_energy(error * scored, sources.sfreq)[expected > 0] / expected[expected > 0]
    return float(np.average(factors, weights=gaps.count(n_channels)[expected > 0]))
