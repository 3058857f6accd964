"""The error that the prior expects of each run, before anything is filled."""

from __future__ import annotations

import numpy as np

from .autoregression import toeplitz
from .blocks import largest, plan
from .prior import Prior
from .reach import mostly_lost
from .runs import Runs, expand
from .solver import Solver
from .spectra import diagonals, scored_band, scored_energy
from .track import Track

_SHORT = 0.1  # seconds; a longer run learns little from its own channel's neighbouring samples
_BANDS, _POINTS = 8, 6  # the scored range in log-spaced bands, and frequencies in each
_TRIAL = 1 << 18  # values in the simulation that measures crowding


class Expectation:
    """Relative errors within the scored band, for a track whose channels are the prior's."""

    def __init__(self, track: Track, prior: Prior) -> None:
        self.track, self.prior = track, prior
        self.band = scored_band(track.sfreq)
        edges = np.geomspace(*self.band, _BANDS * _POINTS + 1)
        power = prior.variances(np.sqrt(edges[1:] * edges[:-1])) * np.diff(edges) * 2 / track.sfreq
        self.power = power.reshape(len(power), _BANDS, _POINTS).sum(2)
        self.variance = prior.loadings**2 @ self.power.sum(1)

    def of(self, runs: Runs, gaps: Runs, rng: np.random.Generator) -> np.ndarray:
        """Return each run's expected error over its channel's RMS."""
        short = runs.length <= self.track.samples(_SHORT)
        energy = np.empty(len(runs))
        if short.any():
            brief = runs[short]
            alone, worst = self._in_time(brief, self.track.unknown)
            crowded = alone * self._crowding(brief, gaps, rng)[brief.channel]
            # Crowding costs the briefest runs most; none is worse than a gap in all channels.
            size = np.bincount(brief.channel, brief.length).clip(1)
            usual = np.bincount(brief.channel, crowded * brief.length) / size
            energy[short] = np.minimum(crowded, np.maximum(worst, usual[brief.channel]))
        if not short.all():
            energy[~short] = self._in_space(runs[~short])
        share = np.minimum(energy / self.variance[runs.channel], 1)
        # A learned weight can only mislead as far as it explains anything.
        return np.sqrt(share * (1 + (self.prior.excess - 1) * (1 - share)))

    def alone(self) -> np.ndarray:
        """Return each channel's error variance when it is the only one lost, and for long."""
        return (1 / (self.prior.unmixing.T**2 @ (1 / self.power))).sum(1)

    def _in_space(self, runs: Runs) -> np.ndarray:
        """Return the variance left by the channels that are measured at the same times."""
        step = self.track.samples(_SHORT)
        number = (-(-runs.length // (5 * step))).clip(max=16)
        run = np.arange(len(runs)).repeat(number)
        inside = (expand(0 * number, number) + 0.5) / number[run] * runs.length[run]
        start, stop = runs.start[run], runs.stop[run]
        times = np.clip((start + inside.astype(int)) // step * step + step // 2, start, stop - 1)
        times, moment = np.unique(times, return_inverse=True)
        unknown = self.track.unknown
        out = unknown[unknown.length > step] | runs
        lost = out.locate(np.arange(self.track.n_channels), times[:, None]) >= 0
        unmixing = self.prior.unmixing
        precision = (unmixing.T / self.power.T[:, None]) @ unmixing
        left, counts = np.zeros(lost.shape), lost.sum(1)
        for count in np.unique(counts):
            members = np.flatnonzero(counts == count)
            for some in np.array_split(
                members, min(len(members), -(-len(members) * count**2 // _TRIAL))
            ):
                rows = np.nonzero(lost[some])[1].reshape(-1, count)
                inverse = np.linalg.inv(precision[:, rows[:, :, None], rows[:, None]])
                left[some[:, None], rows] = diagonals(inverse).sum(0)
        return np.bincount(run, left[moment, runs.channel[run]]) / number

    def _in_time(self, runs: Runs, unknown: Runs) -> tuple[np.ndarray, np.ndarray]:
        """Return each run's variance if it stood alone in time, and if all channels shared it."""
        ladder = np.unique(np.geomspace(1, runs.length.max(), 7).round().astype(int))
        table = np.log(
            [
                [self._gap(self.prior.channel_lags, length) for length in ladder],
                [self.prior.loadings**2 @ self._gap(self.prior.lags, length) for length in ladder],
            ]
        )
        lengths = np.log(np.arange(1, ladder[-1] + 1))
        table = np.exp(
            np.apply_along_axis(lambda y: np.interp(lengths, np.log(ladder), y), 1, table)
        )
        most = mostly_lost(unknown, self.track.n_channels)
        together = most.locate(0, runs.start + runs.length // 2) >= 0
        own, shared = table[:, runs.length - 1, runs.channel]
        return np.where(together, shared, own), shared

    def _gap(self, lags: np.ndarray, length: int) -> np.ndarray:
        """Return the error per sample within the band that one gap leaves, for each row."""
        penalty = np.pad(lags, [(0, 0), (0, length)])[:, :length]
        penalty[:, 0] *= 1 + 1e-12
        low, high = 2 * np.array(self.band) / self.track.sfreq
        distance = np.arange(length)
        passed = toeplitz(high * np.sinc(high * distance) - low * np.sinc(low * distance))
        traces = [np.trace(np.linalg.solve(toeplitz(row), passed)) for row in penalty]
        return np.abs(traces) / length

    def _crowding(self, runs: Runs, gaps: Runs, rng: np.random.Generator) -> np.ndarray:
        """Return by what factor other losses nearby raise each channel's error, by simulation."""
        n_channels = self.track.n_channels
        close = np.diff(runs.channel) == 0
        close &= runs.start[1:] - runs.stop[:-1] < self.track.samples(_SHORT)
        if close.sum() < 0.3 * len(runs):
            return np.ones(n_channels)
        centre = int(np.sort(runs.start[1:][close])[close.sum() // 2])
        reach = max(_TRIAL // n_channels, 4 * self.prior.order) // 2
        near = runs.shared() & Runs.of(0, max(centre - reach, 0), centre + reach)
        block = largest(plan(self.track, near, gaps))
        missing, short = block.mask(self.track.unknown, n_channels), block.mask(runs, n_channels)
        error = np.zeros(missing.shape)
        error[missing] = Solver(self.prior, missing, block.lengths).draw_error(rng, 1e-3)
        found = scored_energy(error * short, self.track.sfreq)
        local = Runs.from_mask(short)
        local = local[local.length <= runs.length.max()]
        if not local:
            return np.ones(n_channels)
        energy = self._in_time(local, Runs.from_mask(missing))[0] * local.length
        alone, number = (np.bincount(local.channel, w, n_channels) for w in (energy, None))
        factor = found / np.where(number > 0, alone, 1)
        return (number * factor + 5 * np.median(factor[number > 0])) / (number + 5)
