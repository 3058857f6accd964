"""Learning the prior from damaged data, by filling and estimating in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.fft import dct, idct

from .estimate import Conditions, estimate
from .prior import Prior
from .reach import known_channels
from .regression import mix_bands
from .sample import Sample, draw_sample, window_length
from .solver import Solver
from .spectra import band_covariances, diagonals
from .threads import each, own_threads
from .track import Settings, Track

SECONDS = 240.0  # the most that is learned from
_BATCH = 1 << 19
_ROUGH = 1e-2  # the tolerance of a fill that is only learned from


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
    lost, null = missing.mean(2), sample.null_space()
    shared = np.zeros((len(data), data.shape[2]))
    conditions = Conditions.of(missing, track.sfreq, track.positions)
    spare = 2 * (conditions.leaning > 0)  # short data is cheap, and starts further off
    prior = None
    for count, rounds, drawn in _schedule(lost, data.shape[2] / track.sfreq):
        windows = data[:, :count]
        if prior is None:
            _seed(windows, missing[:, :count], track.sfreq)
            prior = estimate(windows, conditions)
        for left in range(rounds and rounds + spare, 0, -1):
            refill(prior, windows, missing[:, :count], rng if left <= drawn else None)
            if evoked and count == data.shape[1]:
                data += shared[:, None]
                shared = _shared_response(prior, data)
                data -= shared[:, None]
            prior = estimate(windows, conditions, prior)
    assert prior is not None
    return (prior if null is None else replace(prior, null=null)), shared


def _schedule(lost: np.ndarray, seconds: float) -> list[tuple[int, int, int]]:
    """Return for each stage the number of windows, of rounds, and of last rounds that draw."""
    n_channels, total = lost.shape
    if lost.mean() < 1e-4:
        return [(total, 0, 0)]
    seen = np.cumsum(1 - lost, axis=1)
    covered = (seen >= 0.15 * seen[:, -1:]).all(0).argmax() + 1
    first = min(total, max(total // 4, covered, int(max(15, n_channels / 2) / seconds)))
    share = lost[:, :first].mean()
    rounds = int(np.searchsorted([1e-4, 0.01, 0.03, 0.1, 0.2, 0.4, 0.5, 0.6], share))
    late = 1 + 2 * int(share > 0.15)
    return [(first, rounds, rounds // 2), (total, late, late)]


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


def refill(
    prior: Prior, windows: np.ndarray, missing: np.ndarray, rng: np.random.Generator | None
) -> None:
    """Fill the gaps of (channels, windows, times) roughly, in place; with ``rng``, by draws."""
    damaged = np.flatnonzero(missing.any((0, 2)))
    n_channels, _, length = windows.shape
    batches = np.array_split(damaged, max(1, round(len(damaged) * n_channels * length / _BATCH)))

    def one(job: tuple[np.ndarray, np.random.Generator | None]) -> None:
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


def _shared_response(prior: Prior, epochs: np.ndarray) -> np.ndarray:
    """Return the mean over epochs, shrunk by component and octave where it is only noise."""
    count, length = epochs.shape[1:]
    if count < 8:
        return np.zeros((len(epochs), length))
    mean = dct(prior.unmixing @ epochs.mean(1), norm="ortho")
    noise = prior.variances((np.arange(length) + 0.5) * prior.sfreq / length / 2) / count
    octave = np.log2(np.arange(length).clip(4)).astype(int) - 2
    member = octave[:, None] == np.unique(octave)
    excess = (mean**2 / noise) @ member / member.sum(0)
    return prior.mixing @ idct(mean * (1 - 2 / excess.clip(2))[:, octave], norm="ortho")
