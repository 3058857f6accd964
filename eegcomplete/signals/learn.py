"""Learning the prior from damaged data, by filling and estimating in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.fft import dct, idct

from .estimate import Conditions, estimate
from .outliers import Outliers
from .prior import Prior
from .reach import known_channels
from .regression import mix_bands
from .sample import Sample, draw_sample, window_length
from .solver import Solver
from .spectra import band_covariances, diagonals
from .threads import each, own_threads
from .track import Settings, Track

SECONDS = 240.0  # the most that is learned from
_NEGLIGIBLE = 1e-4  # a lost share that the first bridges cover well enough
_BATCH = 1 << 19
_ROUGH = 1e-2  # the tolerance of a fill that is only learned from

Source = np.random.Generator | None  # of draws; without one, fills are means


def fit(tracks: Sequence[Track], settings: Settings) -> tuple[Prior, np.ndarray]:
    """Learn one prior from runs of the same channels; also return the channels that it has."""
    rows = np.flatnonzero(np.any([known_channels(track) for track in tracks], axis=0))
    tracks = [track.take(rows) for track in tracks if len(rows) and window_length(track)]
    length = min((window_length(track) for track in tracks), default=0)
    drawn = [draw_sample(track, 2 * SECONDS / len(tracks), length) for track in tracks]
    samples = [sample for sample in drawn if sample is not None]
    if not samples:
        raise ValueError(
            "There is too little good data to learn a model from. Give a recording with "
            "measured samples outside its bad channels and BAD annotations."
        )
    rng = np.random.default_rng(settings.random_state)
    with own_threads():
        return learn(join(samples), tracks[0], rng, evoked=False)[0], rows


def join(samples: Sequence[Sample]) -> Sample:
    """Pool samples of one window length, least damaged windows first."""
    missing = np.concatenate([sample.missing for sample in samples], axis=1)
    data = np.concatenate([sample.data for sample in samples], axis=1)
    order = np.argsort(missing.sum((0, 2)), kind="stable")
    return replace(samples[0], data=data.take(order, 1), missing=missing.take(order, 1))


def learn(
    sample: Sample, track: Track, rng: np.random.Generator, *, evoked: bool
) -> tuple[Prior, np.ndarray]:
    """Return the prior, and the (channels, times) response that the windows share if ``evoked``.

    The sample's gaps are filled in place. Early rounds use its least damaged part alone, which
    is cheaper and leaves less to guess. Late rounds add a draw of what the fill cannot know, or
    the model would grow too sure of itself.
    """
    data, missing = sample.data, sample.missing
    lost, null, usual = missing.mean(2), sample.null_space(), sample.usual
    shared = np.zeros((len(data), data.shape[2]))
    conditions = Conditions.of(missing, track.sfreq, track.positions)
    first = _first_stage(lost, data.shape[2] / track.sfreq)
    if lost.mean() < _NEGLIGIBLE:
        first = data.shape[1]
    _seed(data[:, :first], missing[:, :first], track.sfreq)
    prior = estimate(data[:, :first], conditions)
    share, total = lost[:, :first].mean(), data.shape[1]
    heavy = int(share > 0.15) + int(share > 0.35)

    def improve(count: int, rounds: int, settled: float, source: Source) -> None:
        nonlocal prior
        for _ in range(rounds):
            refill(prior, data[:, :count], missing[:, :count], source)
            if evoked and source and count == total:
                change = _shared_response(prior, data.mean(1), shared, lost) - shared
                data[:] -= change[:, None]
                shared[:] += change
            last, prior = prior, estimate(data[:, :count], conditions, prior)
            if abs(last.surprise - prior.surprise) < settled:
                break

    if share >= _NEGLIGIBLE:
        improve(first, 2, 0.05, None)
        improve(first, 3 * heavy, 0.005, rng)
    if lost.mean() >= _NEGLIGIBLE:
        # Where channels sum to nothing, a hidden artifact would only be filled back in.
        if not len(prior.null if null is None else null):
            _hide_outliers(Outliers(prior, usual), data, missing)
        improve(total, 4 if heavy else 1, 0.001, rng)
    return (prior if null is None else replace(prior, null=null)), shared


def _first_stage(lost: np.ndarray, seconds: float) -> int:
    """Return how many windows the early rounds use: a quarter or half, if that shows every channel."""
    n_channels, total = lost.shape
    seen = np.cumsum(1 - lost, axis=1)
    covered = (seen >= 0.15 * seen[:, -1:]).all(0).argmax() + 1
    return int(
        min(
            total,
            max(
                total // (2 if lost.mean() > 0.2 else 4), covered, max(15, n_channels / 2) / seconds
            ),
        )
    )


def _hide_outliers(outliers: Outliers, windows: np.ndarray, missing: np.ndarray) -> None:
    """Count unmarked artifacts as missing, or they would pass for their channel's usual noise."""
    n_channels, count, length = windows.shape
    data, mask = windows.reshape(n_channels, -1), missing.reshape(n_channels, -1)
    odd = outliers.find(data, mask, np.full(count, length), anywhere=True)
    missing |= odd.to_mask(n_channels, 0, count * length).reshape(missing.shape)


def _seed(windows: np.ndarray, missing: np.ndarray, sfreq: float) -> None:
    """Start a channel that is often out from a regression: rounds alone would take too long."""
    lost = missing.mean(2)
    scarce = ((lost > 0.9).mean(1) > 0.3) & (lost < 0.2).any(1)
    for row in np.flatnonzero(scarce):
        sources, seen = np.flatnonzero(~scarce), windows[:, lost[row] < 0.2]
        if len(sources):
            covariance = band_covariances(seen, sfreq)
            among = covariance[:, sources[:, None], sources]
            diagonals(among)[:] *= 1 + 0.01 * len(sources) / seen.shape[1]
            weights = np.linalg.pinv(among, hermitian=True) @ covariance[:, sources, row, None]
            out = np.flatnonzero(lost[row] > 0.9)
            versions = weights.swapaxes(1, 2) @ windows[sources[:, None], out].reshape(
                len(sources), -1
            )
            guess = mix_bands(versions, np.full(len(out), windows.shape[2]), sfreq)
            windows[row, out] = np.where(
                missing[row, out], guess.reshape(len(out), -1), windows[row, out]
            )
        scarce[row] = False


def refill(prior: Prior, windows: np.ndarray, missing: np.ndarray, rng: Source) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    n_channels, _, length = windows.shape
    batches = np.array_split(damaged, max(1, round(len(damaged) * n_channels * length / _BATCH)))

    def one(job: tuple[np.ndarray, Source]) -> None:
        batch, own = job
        mask = missing.take(batch, 1).reshape(n_channels, -1)
        data = windows.take(batch, 1).reshape(n_channels, -1)
        solver = Solver(prior, mask, np.full(len(batch), length))
        solver.fill(data, _ROUGH, own)
        windows[:, batch] = data.reshape(n_channels, -1, length)

    if len(damaged):
        each(
            one,
            zip(batches, rng.spawn(len(batches)) if rng else [None] * len(batches), strict=True),
        )


def _shared_response(
    prior: Prior, rest: np.ndarray, shared: np.ndarray, lost: np.ndarray
) -> np.ndarray:
    """Return the mean over epochs, shrunk by component and octave where it is only noise.

    ``rest`` is the mean of the filled epochs less ``shared``, the last estimate.
    """
    count, length = lost.shape[1], rest.shape[1]
    if count < 8:
        return shared
    unmixing = prior.unmixing
    noise = prior.variances((np.arange(length) + 0.5) * prior.sfreq / length / 2) / count
    # A fill lacks what its channel has alone, so that part is scaled up to all epochs.
    cosines, out = dct(rest, norm="ortho"), (lost > 0.9).mean(1, keepdims=True).clip(max=0.6)
    own = unmixing.T @ (unmixing @ cosines / noise) / (unmixing.T**2 @ (1 / noise))
    mean = unmixing @ (dct(shared, norm="ortho") + cosines + own * out / (1 - out))
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return prior.mixing @ idct(mean * (1 - (2 / excess.clip(2)) ** 2)[:, octave], norm="ortho")
