"""Fitting the model to a damaged sample: the sensor noise, and then the sources by EM."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.fft import dct, idct

from ..fill.bridge import bridge
from ..fill.solver import Solver
from ..runs import Runs
from ..threads import each
from ..track import Track
from .components import Conditions, estimate
from .fit_noise import fit_noise
from .gaussian import OFTEN, regressions
from .level import Level
from .noise import SensorNoise
from .reference import projector, referenced
from .sample import Sample
from .sources import Sources
from .statistics import detrended, diagonals

_AVERAGED = 0.01  # the RMS of the channels' sum, over one channel's, which is rounding
_NEGLIGIBLE = 1e-4  # a lost share that straight bridges cover well enough
_LIGHT = 0.05  # a lost share for which early rounds are not worth most of the sample
_DRIFT = 4.0  # the variance of the epochs' levels over that within them, from which they drift
_BATCH = 1 << 19  # values in one solve of the E step
_ROUGH = 1e-2, 3e-3  # its tolerance for brief losses, and for long ones, which converge late


@dataclass(frozen=True, eq=False)
class SignalModel:
    """``sample = reference(sources) + level + sensor noise``, for the channels of a sample."""

    sources: Sources
    level: Level
    noise: SensorNoise

    @cached_property
    def rms(self) -> np.ndarray:
        """Each channel's RMS from 1 to 40 Hz, with the loud windows that the fit weighs down."""
        loud = self.noise.power / diagonals(self.noise.covariance)
        return np.sqrt(self.sources.channel_variance * loud.clip(1))


def fit(sample: Sample, track: Track, rng: np.random.Generator, *, evoked: bool) -> SignalModel:
    """Fit the whole model; ``evoked`` if the sample's windows are epochs.

    The sources come from stochastic EM: the E step fills the gaps under the last estimate, and
    adds a draw of what the fill cannot know, or the model would grow too sure of itself. Early
    rounds use the least damaged part of the sample alone, which is cheaper.
    """
    conditions, null = Conditions.of(sample.missing, track), sample.null
    sums = sample.empty_sums(_AVERAGED)
    noise, sample, spreads = fit_noise(sample, track.sfreq, evoked=evoked)
    reference = projector(sums, spread=spreads)

    def m_step(windows: np.ndarray, start: Sources | None = None) -> Sources:
        if reference.trace() < len(reference) - 0.5:
            windows = np.tensordot(reference, windows, 1)
        return estimate(windows, conditions, start)

    data, missing, lost = sample.data, sample.missing, sample.missing.mean(2)
    spread, response = np.sqrt(sample.usual_power), np.zeros(data.shape[::2])
    first, total = _first_stage(lost, data.shape[2] / track.sfreq), data.shape[1]
    _start(data[:, :first], missing[:, :first], 0.0 if conditions.shrinkage > 0.3 else OFTEN)
    sources = m_step(data[:, :first])
    share = lost[:, :first].mean()
    heavy = int(share > 0.15) + int(share > 0.35)
    # Windows, the most rounds, the change in entropy rate that ends them, and whether to draw.
    stages = [(first, 2 if heavy else 5, 0.05, False), (first, 3 * heavy, 0.005, True)] * int(
        share >= (_LIGHT if conditions.long and 2 * first > total else _NEGLIGIBLE)
    )
    final = [(total, 4 if heavy else 1, 0.001, True)] * int(lost.mean() >= _NEGLIGIBLE)
    for number, (count, most, settled, draw) in enumerate(stages + final):
        windows = data[:, :count]
        for _ in range(most):
            last = sources
            own, tol = rng if draw else None, _ROUGH[conditions.long]
            _e_step(referenced(last, reference), windows, missing[:, :count], own, tol)
            if evoked and number == len(stages):
                change = (
                    _shared_response(last, reference @ windows.mean(1), response, lost) - response
                )
                windows -= change[:, None]
                response += change
            sources = m_step(windows, last)
            if abs(last.entropy_rate - sources.entropy_rate) < settled:
                break
    mean = sample.level[:, None] + (response if response.any() else 0)
    drifts = np.median(sources.drift_variance / (spread**2).clip(1e-200)) > _DRIFT
    level = Level(mean, spread, bool(drifts or not track.epoch))
    sources = sources if null is None else replace(sources, null=null)
    return SignalModel(referenced(sources, reference), level, noise)


def simulated(sources: Sources) -> SignalModel:
    """Return the model of data that are drawn from these sources, with a level of zero."""
    n_channels, length = len(sources.filters), max(round(2 * sources.sfreq), 32)
    data = sources.simulate(60 * length, np.random.default_rng(0)).reshape(n_channels, -1, length)
    sample = Sample(data, np.zeros(data.shape, bool), np.zeros(n_channels))
    level = Level(sample.level[:, None], np.sqrt(sample.usual_power), True)
    return SignalModel(sources, level, fit_noise(sample, sources.sfreq, evoked=False)[0])


def _first_stage(lost: np.ndarray, seconds: float) -> int:
    """Return how many windows early rounds use: a quarter or half, if that shows every channel."""
    n_channels, total = lost.shape
    if lost.mean() < _NEGLIGIBLE:
        return total
    seen = np.cumsum(1 - lost, axis=1)
    covered = (seen >= 0.15 * seen[:, -1:]).all(0).argmax() + 1
    part = total // (2 if lost.mean() > 0.2 else 4)
    return int(min(total, max(part, covered, max(15, n_channels / 2) / seconds)))


def _start(windows: np.ndarray, missing: np.ndarray, least: float) -> None:
    """Replace the bridges over long losses by a regression, in channels that have many."""
    n_channels, count, length = windows.shape
    mask = missing.reshape(n_channels, -1)
    runs = Runs.from_mask(mask)
    long = runs[runs.length > length / 10].to_mask(n_channels, 0, count * length)
    if not (long.mean(1) > least).any():
        return
    for row, guess in regressions(detrended(windows).reshape(mask.shape), long, least):
        rest = windows[row].reshape(1, -1) - guess
        bridge(rest, mask[[row]], np.full(count, length))
        np.copyto(windows[row], (guess + rest).reshape(count, length), where=missing[row])


def _e_step(
    sources: Sources,
    windows: np.ndarray,
    missing: np.ndarray,
    rng: np.random.Generator | None,
    tol: float,
) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    n_channels, _, length = windows.shape
    parts = 2 * round(len(damaged) * n_channels * length / (2 * _BATCH) + 0.25)  # for two threads
    batches = np.array_split(damaged, max(1, min(parts, len(damaged))))

    def one(job: tuple[np.ndarray, np.random.Generator | None]) -> None:
        batch, own = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        Solver(sources, mask, np.full(len(batch), length)).fill(data, tol, own)
        windows[:, batch] = data.reshape(n_channels, -1, length)

    if len(damaged):
        seeds = [None] * len(batches) if rng is None else rng.spawn(len(batches))
        each(one, zip(batches, seeds, strict=True))


def _shared_response(
    sources: Sources, rest: np.ndarray, response: np.ndarray, lost: np.ndarray
) -> np.ndarray:
    """Return the mean over epochs, shrunk by component and octave where it is only noise.

    ``rest`` is the (channels, times) mean of the filled epochs less ``response``, the last
    estimate. ``lost`` is the lost share of each channel in each epoch.
    """
    count, length = lost.shape[1], rest.shape[1]
    if count < 8:
        return response
    unmixing = sources.unmixing
    noise = sources.variances((np.arange(length) + 0.5) * sources.sfreq / length / 2) / count
    # A fill lacks what its channel has alone, so that part is scaled up to all epochs.
    cosines, out = dct(rest, norm="ortho"), (lost > 0.9).mean(1, keepdims=True).clip(max=0.6)
    own = unmixing.T @ (unmixing @ cosines / noise) / (unmixing.T**2 @ (1 / noise))
    mean = unmixing @ (dct(response, norm="ortho") + cosines + own * out / (1 - out))
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return sources.mixing @ idct(mean * (1 - (2 / excess.clip(2)) ** 2)[:, octave], norm="ortho")
