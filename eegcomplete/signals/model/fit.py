"""Fitting the model to a damaged sample: the sensor noise, and then the sources by EM."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from ..fill.bridge import bridge
from ..fill.posterior import Posterior
from ..runs import Runs
from ..threads import each
from ..track import Track
from .components import Conditions, estimate
from .fit_noise import fit_noise
from .gaussian import conditional_mean
from .level import Level
from .noise import SensorNoise
from .reference import projector, referenced
from .sample import Sample
from .sources import Sources
from .statistics import detrended, diagonals

_AVERAGED = 0.01  # the RMS of the channels' sum, over one channel's, which is rounding
_NEGLIGIBLE = 1e-4  # a lost share that straight bridges cover well enough
_LIGHT = 0.05  # a lost share for which early rounds are not worth most of the sample
_FEW = 0.15  # the lost share of the worst channel, below which its fills need no draws
_HEAVY, _SEVERE = 0.15, 0.35  # lost shares from which EM needs more rounds, and more again
_SEAMS = 0.25  # the share of the windows with a partial loss that the first M step can do without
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

    data, missing, lost = sample.data, sample.missing, sample.lost
    spread, response = np.sqrt(sample.usual_power), np.zeros(data.shape[::2])
    first, stages = _schedule(sample, conditions)
    _start(data[:, : first[-1] + 1], missing[:, : first[-1] + 1], noise)
    sources = m_step(data if len(first) == data.shape[1] else data.take(first, 1))
    for stage in stages:
        windows = data[:, : stage.windows]
        for _ in range(stage.rounds):
            last = sources
            own, tol = rng if stage.draws else None, _ROUGH[conditions.long]
            _e_step(referenced(last, reference), windows, missing[:, : stage.windows], own, tol)
            if evoked and stage is stages[-1]:
                shared = _shared_response(last, reference @ windows.mean(1), response, lost)
                windows -= (shared - response)[:, None]
                response = shared
            sources = m_step(windows, last)
            if abs(last.entropy_rate - sources.entropy_rate) < stage.settled:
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


class _Stage(NamedTuple):
    """Up to ``rounds`` of EM on the first ``windows``; a smaller change in entropy rate ends it."""

    windows: int
    rounds: int
    settled: float
    draws: bool


def _schedule(sample: Sample, conditions: Conditions) -> tuple[np.ndarray, list[_Stage]]:
    """Return the windows of the first M step, and the stages of EM; the last has all windows."""
    lost, total, part = sample.lost, sample.data.shape[1], sample.first_part(conditions.sfreq)
    if lost.mean() < _NEGLIGIBLE:
        return np.arange(total), []
    first, share = np.arange(part), lost[:, :part].mean()
    seams = np.any(lost[:, :part] % 1, axis=0)
    if share > _HEAVY:
        drawn = _Stage(part, 6 if share > _SEVERE else 3, 0.005, True)
        return first, [_Stage(part, 2, 0.05, False), drawn, _Stage(total, 4, 0.001, True)]
    if conditions.epochs and seams.mean() < _SEAMS:
        # A channel that is lost for a whole epoch starts near its mean, and needs no early rounds.
        return first[~seams], [_Stage(total, 4, 0.1, True)]
    if share >= (_LIGHT if conditions.long and 2 * part > total else _NEGLIGIBLE):
        return first, [_Stage(part, 5, 0.05, False), _Stage(total, 1, 0, True)]
    # So few fills can make do with rough sources, and cannot make the model too sure of itself.
    few = lost.mean(1).max() < _FEW
    return first[: max(total // 4, 1) if few else None], [_Stage(total, 1, 0, not few)]


def _start(windows: np.ndarray, missing: np.ndarray, noise: SensorNoise) -> None:
    """Replace the bridges over long losses by what the other channels predict at each instant."""
    n_channels, _, length = windows.shape
    precision = noise.precision / np.outer(noise.scale, noise.scale)

    def one(batch: np.ndarray) -> None:
        data, runs = (
            windows.take(batch, 1),
            Runs.from_mask(missing.take(batch, 1).reshape(n_channels, -1)),
        )
        if long := runs[runs.length > length / 10]:
            waves, flat = detrended(data).reshape(n_channels, -1), data.reshape(n_channels, -1)
            lost = long.to_mask(n_channels, 0, flat.shape[1])
            guess = conditional_mean(precision, waves.T, lost.T).T
            rest = flat - guess
            bridge(rest, runs, np.full(len(batch), length))
            flat[lost] = guess[lost] + rest[lost]
            windows[:, batch] = data

    each(one, _batches(missing))


def _e_step(
    sources: Sources,
    windows: np.ndarray,
    missing: np.ndarray,
    rng: np.random.Generator | None,
    tol: float,
) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    (n_channels, _, length), batches = windows.shape, _batches(missing)

    def one(job: tuple[np.ndarray, np.random.Generator | None]) -> None:
        batch, own = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        Posterior(sources, mask, np.full(len(batch), length)).fill(data, tol, own)
        windows[:, batch] = data.reshape(n_channels, -1, length)

    seeds = [None] * len(batches) if rng is None else rng.spawn(len(batches))
    each(one, zip(batches, seeds, strict=True))


def _batches(missing: np.ndarray) -> list[np.ndarray]:
    """Return the damaged windows in batches: one, or an even number for two threads."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    parts = 2 * round(len(damaged) * missing[:, 0].size / (2 * _BATCH) + 0.25)
    return [batch for batch in np.array_split(damaged, max(parts, 1)) if len(batch)]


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
