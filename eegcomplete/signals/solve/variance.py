"""The posterior variance of hidden samples, by formula.

Errors are stated from 1 to 40 Hz, as a mean over each piece of a gap. With the precision ``P(f)``
of the channels, and the penalty ``Q`` among a gap's samples:

    a long gap in the channels m      sum over bands of diag(inv(P_mm))
    a brief gap of n samples          trace(inv(Q) B) / n, for the band-pass B
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from ..model.autoregression import toeplitz
from ..model.gaussian import conditional_variance
from ..model.sources import Sources
from ..runs import Pieces, Runs, expand
from ..statistics import diagonals, scored_band, scored_energy
from ..track import mostly_lost
from ..windows import Windows
from .solver import LOOSE, Solver

_TRIAL = 1 << 17  # values in the simulation that measures crowding
_HORIZON = 10.0  # seconds from the last measured sample at which an error has stopped growing


def posterior_variance(
    sources: Sources,
    windows: Windows,
    hidden: Runs,
    gaps: Runs,
    pieces: Pieces,
    length: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each piece's variance per sample from 1 to 40 Hz.

    Parameters
    ----------
    hidden, gaps : Runs
        All samples that the fill could not use, and those of them that are no outliers.
    pieces : Pieces
        Parts of ``gaps``.
    length : ndarray
        The length of the loss that holds each piece. A long one learns little from its own
        channel. A brief one is raised above a single gap's variance where such gaps crowd.
    """
    (channel, start, stop), brief = pieces, windows.brief
    variance, long = np.zeros(len(channel)), length > brief
    if long.any():
        lost = windows.lost(hidden, len(sources.filters))
        by_window = conditional_variance(sources.band_precision, lost)
        variance = np.where(long, windows.mean_over(by_window, pieces), 0)
    if (short := stop - start <= brief).any():
        length = np.where(long, stop - start, length)[short]
        single, in_all = _of_single_gaps(sources, gaps, channel[short], start[short], length)
        close = crowded(gaps, brief)[gaps.locate(channel[short], start[short])]
        if close.any():
            # Crowding costs the briefest gaps most; none is worse than a gap in all channels.
            raised = single * _crowding(sources, gaps, brief, rng)
            mean = np.average(raised[close], weights=length[close])
            single = np.where(close, np.minimum(raised, np.maximum(in_all, mean)), single)
        variance[short] += single
    return with_estimation_error(sources, variance, channel)


def with_estimation_error(
    sources: Sources, variance: np.ndarray, channel: np.ndarray, factor: float = 1.0
) -> np.ndarray:
    """Raise variances by `Sources.variance_inflation` times ``factor``.

    A learned weight can only mislead as far as it explains anything, so the result never exceeds
    the channel's own variance.
    """
    total = sources.channel_variance[channel]
    share = np.minimum(variance / total, 1)
    return total * share * (1 + (factor * sources.variance_inflation - 1) * (1 - share))


def error_profile(
    sources: Sources, gaps: Runs, pieces: Pieces, borders: np.ndarray, brief: int
) -> np.ndarray:
    """Return each sample's variance over all frequencies, per unit of `posterior_variance`.

    Both are those of its gap if no other were near. In a brief gap that is ``diag(inv(Q))``. In
    a long one, forecasts from the two ends with the variances ``F`` combine as in a first-order
    process: ``1 / v = 1 / F(before) + 1 / F(after) - 1 / F(infinity)``.
    """
    run = gaps.locate(pieces.channel, pieces.start)
    stretch = borders.searchsorted(pieces.start, "right")
    first = np.maximum(gaps.start[run], borders[stretch - 1])
    last = np.minimum(gaps.stop[run], borders[stretch])
    together = _shared(gaps, len(sources.filters), first, last - first)
    owner = np.arange(len(run)).repeat(pieces.length)
    time, row, size = expand(pieces.start, pieces.length), pieces.channel[owner], last - first
    rung, profile = np.where(size > brief, -1, np.ceil(np.log2(size)))[owner], np.empty(len(time))
    for number in np.unique(rung[rung >= 0]).astype(int).tolist():
        in_band, diagonal = _gap_variances(sources, 2**number)
        some, gap = rung == number, owner[rung == number]
        place = ((time[some] - first[gap] + 0.5) / size[gap] * 2**number).astype(int)
        where = together[gap].astype(int), row[some]
        profile[some] = diagonal[(*where, place)] / in_band[where]
    if (long := rung < 0).any():
        forecast, gap, row = _forecast_variances(sources), owner[long], row[long]
        far = forecast.shape[1] - 1
        before = np.where(np.isin(first, borders)[gap], far, time[long] - first[gap])
        after = np.where(np.isin(last, borders)[gap], far, last[gap] - 1 - time[long])
        one, other = (forecast[row, steps.clip(max=far)] for steps in (before, after))
        in_band = np.sum(1 / diagonals(sources.band_precision), axis=0)[row]
        profile[long] = 1 / (1 / one + 1 / other - 1 / forecast[row, far]) / in_band
    return profile


def crowded(runs: Runs, brief: int) -> np.ndarray:
    """Tell which runs are brief, and lie within that distance of another in their channel."""
    close = (np.diff(runs.channel) == 0) & (runs.start[1:] - runs.stop[:-1] < brief)
    return (np.r_[False, close] | np.r_[close, False]) & (runs.length <= brief)


def _shared(gaps: Runs, n_channels: int, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Tell which gaps most channels share."""
    return mostly_lost(gaps, n_channels).locate(0, start + length // 2) >= 0


def _of_single_gaps(
    sources: Sources, gaps: Runs, channel: np.ndarray, start: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gap's variance if it stood alone in time, and if all channels shared it.

    They are interpolated between those of lengths that are powers of two.
    """
    ladder = 2 ** np.arange(max(int(length.max() - 1).bit_length(), 1) + 1)
    table = np.log([_gap_variances(sources, size)[0].T for size in ladder.tolist()])
    rung = np.minimum(np.log2(length).astype(int), len(ladder) - 2)
    above = (np.log2(length) - rung)[:, None]
    alone, in_all = np.exp((1 - above) * table[rung, channel] + above * table[rung + 1, channel]).T
    return np.where(_shared(gaps, len(sources.filters), start, length), in_all, alone), in_all


@lru_cache(maxsize=32)
def _gap_variances(sources: Sources, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``trace(inv(Q) B) / length`` and ``diag(inv(Q))`` for a gap.

    They are (2, channels) and (2, channels, length): for a gap in one channel, and in all.
    """
    low, high = 2 * np.array(scored_band(sources.sfreq)) / sources.sfreq
    distance = np.arange(length)
    passed = toeplitz(high * np.sinc(high * distance) - low * np.sinc(low * distance)) / length

    def variances(lags: np.ndarray) -> np.ndarray:
        penalty = np.pad(lags, [(0, 0), (0, length)])[:, :length]
        penalty[:, 0] *= 1 + 1e-12
        inverses = (np.linalg.inv(toeplitz(row)) for row in penalty)
        return np.abs([np.r_[np.vdot(inverse, passed), inverse.diagonal()] for inverse in inverses])

    both = np.array(
        [variances(sources.channel_lags), sources.loadings**2 @ variances(sources.lags)]
    )
    return both[..., 0], both[..., 1:]


@lru_cache(maxsize=2)
def _forecast_variances(sources: Sources) -> np.ndarray:
    """Return the variance of each channel 1, 2, ... samples into a gap, given all the others.

    It is the cumulative energy of the impulse response that the cepstrum of its residual's
    spectrum gives (Kolmogorov's factorisation).
    """
    half = next_fast_len(max(round(_HORIZON * sources.sfreq), sources.order + 1), real=True)
    cepstrum = irfft(-np.log(sources.unmixing.T**2 @ sources.precision(2 * half)))
    cepstrum[:, 0] /= 2
    cepstrum[:, half:] = 0
    return np.cumsum(irfft(np.exp(rfft(cepstrum)))[:, :half] ** 2, axis=1)


def _crowding(sources: Sources, gaps: Runs, brief: int, rng: np.random.Generator) -> float:
    """Return by what factor crowded gaps are worse than single ones, from one simulated error."""
    n_channels, close = len(sources.filters), gaps[crowded(gaps, brief)]
    if len(close) < 0.3 * np.count_nonzero(gaps.length <= brief):
        return 1.0
    reach = max(_TRIAL // n_channels, 4 * sources.order) // 2
    centre = int(np.sort(close.start)[len(close) // 2])
    start, stop = max(centre - reach, 0), min(centre + reach, gaps.stop.max()) + sources.order
    missing, scored = (runs.to_mask(n_channels, start, stop) for runs in (gaps, close))
    error = np.zeros(missing.shape)
    error[missing] = Solver(sources, missing, np.array([stop - start])).draw_error(rng, LOOSE)
    some, every = Runs.from_mask(scored), Runs.from_mask(missing)
    single = _of_single_gaps(sources, every, some.channel, some.start, some.length)[0]
    expected = np.bincount(some.channel, single * some.length, n_channels)
    factors = scored_energy(error * scored, sources.sfreq)[expected > 0] / expected[expected > 0]
    return float(np.average(factors, weights=some.count(n_channels)[expected > 0]))
