"""Fitting the model to a damaged sample, by stochastic EM.

`start` hides the sample's outliers. The E step then fills all that is hidden under the last
sources, and adds a draw of what the fill cannot know, or the model would grow too sure of itself.
The M step, `components.estimate`, fits new sources to the completed windows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct

from ..model.reference import Reference
from ..model.signal import Level, SignalModel, window_covariance
from ..model.sources import Sources
from ..model.spatial import Spatial
from ..solve.posterior import Posterior
from ..threads import each
from ..track import Track
from .components import Conditions, estimate, null_components
from .sample import Sample, damaged_batches
from .start import start

_NEGLIGIBLE = 1e-4  # a lost share that straight bridges cover well enough
_LIGHT = 0.05  # a lost share for which early rounds are not worth most of the sample
_FEW = 0.15  # the lost share of the worst channel, below which its fills need no draws
_HEAVY, _SEVERE = 0.15, 0.35  # lost shares from which EM needs more rounds, and more again
_SEAMS = 0.25  # the share of the windows with a partial loss that the first M step can do without
_DRIFT = 4.0  # the variance of the epochs' levels over that within them, from which they drift
_ROUGH = 1e-2, 3e-3  # the E step's tolerance for brief losses, and for long ones


def fit(sample: Sample, track: Track, rng: np.random.Generator, *, evoked: bool) -> SignalModel:
    """Fit the whole model; ``evoked`` if the sample's windows are epochs, which share a response.

    The sample's data are overwritten. Early rounds use its least damaged part alone, which is
    cheaper.
    """
    conditions = Conditions.of(sample.missing, track)
    begun = start(sample, track.sfreq, evoked=evoked)
    sample, reference, projector = begun.sample, begun.reference, begun.projector

    def m_step(windows: np.ndarray, last: Sources | None = None) -> Sources:
        return estimate(begun.referenced(windows), conditions, last)

    data, missing, lost = sample.data, sample.missing, sample.lost
    spread, response = np.sqrt(sample.median_power), np.zeros(data.shape[::2])
    first, stages = _schedule(sample, conditions)
    begun.predict_long_losses(first[-1] + 1)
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


def _e_step(
    sources: Sources,
    windows: np.ndarray,
    missing: np.ndarray,
    rng: np.random.Generator | None,
    tol: float,
) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    (n_channels, _, length), batches = windows.shape, damaged_batches(missing)

    def one(job: tuple[np.ndarray, np.random.Generator | None]) -> None:
        batch, draws = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        Posterior(sources, mask, np.full(len(batch), length)).fill(data, tol, draws)
        windows[:, batch] = data.reshape(n_channels, -1, length)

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
    residual = unmixing.T @ (unmixing @ cosines / noise) / (unmixing.T**2 @ (1 / noise))
    mean = unmixing @ (dct(response, norm="ortho") + cosines + residual * out / (1 - out))
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return sources.mixing @ idct(mean * (1 - (2 / excess.clip(2)) ** 2)[:, octave], norm="ortho")
