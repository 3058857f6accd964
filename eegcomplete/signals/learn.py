"""Learning the prior from damaged data, by filling and estimating in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .estimate import Conditions, estimate
from .evoked import shared_response
from .outliers import Outliers
from .prior import Prior
from .reach import known_channels, shown_channels
from .refill import refill, seed
from .sample import Sample, draw_sample, join, window_length
from .threads import own_threads
from .track import Settings, Track

SECONDS = 240.0  # the most that is learned from
_NEGLIGIBLE = 1e-4  # a lost share that the first bridges cover well enough
_TRIED = 40  # damaged windows in which spread faults are looked for
_SUSPECT = 4.0  # times the expected energy, past which lost samples are no EEG


@dataclass(frozen=True, eq=False)
class Learned:
    """The prior, and what else the sample showed.

    Attributes
    ----------
    shared : ndarray, shape (channels, times)
        The response that the windows share; zero unless they are epochs.
    wary : bool
        Whether the lost samples are artefacts that the prior's null space would bring back.
    """

    prior: Prior
    shared: np.ndarray
    wary: bool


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
    sample = join(samples)
    shown = shown_channels(sample, tracks[0])
    rng = np.random.default_rng(settings.random_state)
    with own_threads():
        learned = learn(sample.take(shown), tracks[0].take(shown), rng, evoked=False)
    return learned.prior, rows[shown]


def learn(sample: Sample, track: Track, rng: np.random.Generator, *, evoked: bool) -> Learned:
    """Learn from a sample, whose gaps are filled in place; ``evoked`` if its windows are epochs.

    Early rounds use its least damaged part alone, which is cheaper and leaves less to guess. Late
    rounds add a draw of what the fill cannot know, or the model would grow too sure of itself.
    """
    rounds = _Rounds(sample, track, rng)
    first, total = rounds.first, sample.data.shape[1]
    share = rounds.lost[:, :first].mean()
    heavy = int(share > 0.15) + int(share > 0.35)
    if share >= _NEGLIGIBLE:
        rounds.improve(first, 2, settled=0.25, draw=False)
        rounds.improve(first, 3 * heavy, settled=0.005)
    if rounds.lost.mean() >= _NEGLIGIBLE:
        rounds.hide_outliers()
        rounds.improve(total, 4 if heavy else 1, settled=0.001, evoked=evoked)
    return Learned(rounds.prior, rounds.shared, rounds.wary)


class _Rounds:
    """The state of learning: the sample as filled so far, and the prior that explains it."""

    def __init__(self, sample: Sample, track: Track, rng: np.random.Generator) -> None:
        self.data, self.missing, self.rng = sample.data, sample.missing, rng
        self.null, self.usual, self.lost = sample.null, sample.usual, sample.missing.mean(2)
        self.conditions = Conditions.of(self.missing, track)
        self.shared = np.zeros(self.data.shape[::2])
        self.first = first = _first_stage(self.lost, self.data.shape[2] / track.sfreq)
        seed(self.data[:, :first], self.missing[:, :first], 0.0 if self.conditions.leaning else 0.3)
        self.prior = self._estimate(self.data[:, :first], None)
        self.wary = len(self.prior.null) > 0 and self._spreads_faults()

    def improve(
        self, count: int, most: int, *, settled: float, draw: bool = True, evoked: bool = False
    ) -> None:
        """Fill and estimate on the first ``count`` windows, until the prior has settled."""
        windows, missing = self.data[:, :count], self.missing[:, :count]
        for _ in range(most):
            last = self.prior
            refill(
                last.released() if self.wary else last, windows, missing, self.rng if draw else None
            )
            if evoked:
                change = (
                    shared_response(last, windows.mean(1), self.shared, self.lost) - self.shared
                )
                windows -= change[:, None]
                self.shared += change
            self.prior = self._estimate(windows, last)
            if abs(last.surprise - self.prior.surprise) < settled:
                break

    def hide_outliers(self) -> None:
        """Count unmarked artefacts as missing, or they would pass for their channel's noise."""
        if len(self.prior.null) and not self.wary:
            return  # the null space would fill them back in
        n_channels, count, length = self.data.shape
        data, mask = self.data.reshape(n_channels, -1), self.missing.reshape(n_channels, -1)
        outliers = Outliers(self.prior, self.usual)
        odd = outliers.find(data, mask, np.full(count, length), anywhere=True)
        self.missing |= odd.to_mask(n_channels, 0, count * length).reshape(self.missing.shape)

    def _estimate(self, windows: np.ndarray, start: Prior | None) -> Prior:
        prior = estimate(windows, self.conditions, start)
        return prior if self.null is None else replace(prior, null=self.null)

    def _spreads_faults(self) -> bool:
        """Return whether lost samples are mostly artefacts that a reference or ICA has spread.

        What a sum that holds nothing lacks is what its lost terms held. Where they are filled
        without its help, it should miss zero by no more than their expected error.
        """
        damaged = np.flatnonzero(np.any(self.missing & ~self.missing.all(0), axis=(0, 2)))
        tried = damaged[:: len(damaged) // _TRIED + 1]
        if not len(tried):
            return False
        free, least = self.prior.released(), self.missing[:, : self.first]
        if least.any():
            windows = self.data[:, : self.first].copy()
            refill(free, windows, least, None)
            free = self._estimate(windows, self.prior).released()
        missing, mean = self.missing.take(tried, 1), self.data.take(tried, 1)
        refill(free, mean, missing, None)
        drawn = mean.copy()
        refill(free, drawn, missing, self.rng.spawn(1)[0])
        found, expected = (
            np.sum(np.tensordot(free.null_axes.T, part, 1) ** 2, (0, 2), where=missing.any(0))
            for part in (mean, drawn - mean)
        )
        return bool(np.mean(found > _SUSPECT * expected) > 0.6)


def _first_stage(lost: np.ndarray, seconds: float) -> int:
    """Return how many windows early rounds use: a quarter or half, if that shows every channel."""
    n_channels, total = lost.shape
    if lost.mean() < _NEGLIGIBLE:
        return total
    seen = np.cumsum(1 - lost, axis=1)
    covered = (seen >= 0.15 * seen[:, -1:]).all(0).argmax() + 1
    part = total // (2 if lost.mean() > 0.2 else 4)
    return int(min(total, max(part, covered, max(15, n_channels / 2) / seconds)))
