"""Fitting the model to a damaged sample, by stochastic EM.

`start` hides the sample's outliers. The E step then fills all that is hidden under the last
sources, and adds a draw of what the fill cannot know, or the model would grow too sure of itself.
The M step, `components.estimate`, fits new sources to the completed windows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from ..bridge import bridge
from ..model.gaussian import conditional_mean
from ..model.reference import Reference
from ..model.signal import Level, SignalModel, window_covariance
from ..model.sources import Sources
from ..model.spatial import Spatial
from ..runs import Runs
from ..solve.posterior import Posterior
from ..statistics import detrended
from ..threads import each
from ..track import Track
from .components import Conditions, estimate, null_components
from .sample import Sample
from .start import start

_NEGLIGIBLE = 1e-4  # a lost share that straight bridges cover well enough
_LIGHT = 0.05  # a lost share for which early rounds are not worth most of the sample
_FEW = 0.15  # the lost share of the worst channel, below which its fills need no draws
_HEAVY, _SEVERE = 0.15, 0.35  # lost shares from which EM needs more rounds, and more again
_SEAMS = 0.25  # the share of the windows with a partial loss that the first M step can do without
_DRIFT = 4.0  # the variance of the epochs' levels over that within them, from which they drift
_BATCH = 1 << 19  # values in one solve of the E step
_ROUGH = 1e-2, 3e-3  # its tolerance for brief losses, and for long ones, which converge late


def fit(
    sample: Sample, track: Track, rng: np.random.Generator, *, evoked: bool, rough: bool = False
) -> SignalModel:
    """Fit the whole model; ``evoked`` if the sample's windows are epochs, which share a response.

    The sample's data are overwritten. Early rounds use its least damaged part alone, which is
    cheaper. A ``rough`` model, as in `Conditions`, needs no rounds at all.
    """
    conditions = Conditions.of(sample.missing, track, rough=rough)
    begun = start(sample, track.sfreq, evoked=evoked)
    sample, reference, n_channels = begun.sample, begun.reference, len(sample.data)
    projector = reference.projector if reference else np.eye(n_channels)

    def m_step(windows: np.ndarray, last: Sources | None = None) -> Sources:
        if projector.trace() < n_channels - 0.5:
            windows = np.tensordot(projector, windows, 1)
        return estimate(windows, conditions, last)

    data, missing, lost = sample.data, sample.missing, sample.lost
    spread, response = np.sqrt(sample.median_power), np.zeros(data.shape[::2])
    first, stages = _schedule(sample, conditions)
    _predict_long_losses(data[:, : first[-1] + 1], missing[:, : first[-1] + 1], begun.spatial)
    sources = m_step(data if len(first) == data.shape[1] else data.take(first, 1))
    for stage in stages:
        windows, hidden = data[:, : stage.windows], missing[:, : stage.windows]
        for _ in range(stage.rounds):
            last, tol = sources, _ROUGH[conditions.long]
            _e_step(last.referenced(projector), windows, hidden, rng if stage.draws else None, tol)
            if evoked and stage is stages[-1]:
                shared = _shared_response(last, projector @ windows.mean(1), response, lost)
                windows -= (shared - response)[:, None]
                response = shared
            sources = m_step(windows, last)
            if abs(last.entropy_rate - sources.entropy_rate) < stage.settled:
                break

    if reference is None:
        reference = Reference.of_bands(sources.covariance, null_components(sources))
    sources = sources.referenced(projector)
    mean = sample.level[:, None] + (response if response.any() else 0)
    drifts = np.median(sources.drift_variance / (spread**2).clip(1e-200)) > _DRIFT
    level = Level(mean, spread, begun.swing, per_stretch=bool(drifts or not track.epoch))
    spatial = Spatial.of(window_covariance(sources), begun.spatial.scale, reference)
    return SignalModel(sources, reference, level, begun.statistics(spatial))


class _Stage(NamedTuple):
    """Up to ``rounds`` of EM on the first ``windows``; a smaller change in entropy rate ends it."""

    windows: int
    rounds: int
    settled: float
    draws: bool


def _schedule(sample: Sample, conditions: Conditions) -> tuple[np.ndarray, list[_Stage]]:
    """Return the windows of the first M step, and the stages of EM; the last has all windows."""
    lost, total, part = sample.lost, sample.data.shape[1], sample.first_part(conditions.sfreq)
    if lost.mean() < _NEGLIGIBLE or conditions.rough:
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


def _predict_long_losses(windows: np.ndarray, missing: np.ndarray, spatial: Spatial) -> None:
    """Replace the bridges over long losses by what the other channels predict at each instant."""
    n_channels, _, length = windows.shape
    precision = spatial.precision / np.outer(spatial.scale, spatial.scale)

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
        batch, draws = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        Posterior(sources, mask, np.full(len(batch), length)).fill(data, tol, draws)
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
    residual = unmixing.T @ (unmixing @ cosines / noise) / (unmixing.T**2 @ (1 / noise))
    mean = unmixing @ (dct(response, norm="ortho") + cosines + residual * out / (1 - out))
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return sources.mixing @ idct(mean * (1 - (2 / excess.clip(2)) ** 2)[:, octave], norm="ortho")
