"""One repair, from top to bottom.

    cap = fit_cap(track, ...)               learn the model, and fixed sums for dead channels
    fill = cap.estimate(track, settings)    gaps, then dead channels; each with what its faults
                                            leave of the EEG, and within rails and baselines
    fill = fill[cap.accepts(fill, ...)]     judge each run by its expected error
    write(track, fill)                      the only step that changes a sample

`repair`, `repair_runs`, `Repairer` and `validate` take these steps. `Stream` takes the first, and
then `online.streaming` estimates from the same `FittedCap`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from .blocks import Block, tiles
from .bridge import bridge_track
from .constraints import beyond_rails, zero_in_baseline
from .dead.fixed_sum import FixedSum
from .dead.moments import Moments
from .dead.priors import Note, Priors, fixed_sums
from .dead.rebuild import rebuild
from .faults.recovery import EDGES, recover
from .fill import Fill
from .learn.em import fit
from .learn.sample import Sample, join, known_channels, sample_of
from .lowrank.completion import fill_by_low_rank, improve_by_low_rank
from .model.mixture import typical
from .model.reference import Reference
from .model.signal import SignalModel
from .robust.conditional import fill_track
from .runs import Runs
from .settings import Progress, Settings, no_progress
from .statistics import BANDS, SCORED, band_covariances, diagonals
from .threads import each, own_threads
from .track import Track

_SECONDS = 240.0  # the most that a repair learns from; a model for later use takes twice that
_PER_64 = 120.0  # seconds that are learned from in any case, for each 64 channels
_CHEAP = 1 << 20  # values, likewise
_GLANCE = 30.0  # seconds that show the rank, where nothing is to be filled
_FOR_SUMS = 20.0  # seconds that are learned from in any case, for dead channels alone
_AMPLE = 60.0  # seconds; a shorter recording also learns from another run's model
_RIDGE = 0.01  # of a channel's variance, which keeps a null space from making a fill look exact


class Reason(StrEnum):
    """Why samples could not be repaired."""

    LONG_GAP = "long gap"  # over three quarters of the channels lost for longer than max_gap
    UNKNOWN_CHANNEL = "unknown channel"  # too little good data, no position and no model
    HIGH_ERROR = "high error"  # the expected error is over max_error
    UNOBSERVED_SLICE = "unobserved slice"  # prior=False: low rank has nothing to go by


@dataclass(frozen=True, eq=False)
class FittedCap:
    """All that was learned of one electrode type. It holds no samples.

    Attributes
    ----------
    known : ndarray of int
        The channels that have enough data of their own.
    known_rms : ndarray, shape (len(known),)
        Their RMS from 1 to 40 Hz.
    rank : int
        How many of them are independent.
    model : SignalModel or None
        Their model; None where no gap is to be filled from it.
    moments : Moments or None
        Their covariances; None where no dead channel is to be rebuilt either.
    sums : sequence of FixedSum
        How the other channels follow from those.
    notes : sequence of Note
        What the caller should be warned of.
    """

    n_channels: int
    known: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    known_rms: np.ndarray = field(default_factory=lambda: np.empty(0))
    rank: int = 0
    model: SignalModel | None = None
    moments: Moments | None = None
    sums: Sequence[FixedSum] = ()
    notes: Sequence[Note] = ()

    @classmethod
    def of(
        cls,
        learned: SignalModel | Moments,
        known: np.ndarray,
        track: Track,
        dead: np.ndarray,
        priors: Priors,
        settings: Settings,
    ) -> FittedCap:
        """Complete what was learned of a track's rows ``known`` with sums for the rows ``dead``."""
        model = learned if isinstance(learned, SignalModel) else None
        moments = learned if isinstance(learned, Moments) else Moments.of(learned)
        limit = min(settings.max_error or np.inf, Settings.max_error or np.inf)
        with own_threads():
            sums, notes = fixed_sums(track, known, dead, moments, priors, limit)
        return cls(track.n_channels, known, moments.rms, moments.rank, model, moments, sums, notes)

    @cached_property
    def rms(self) -> np.ndarray:
        """Each channel's RMS from 1 to 40 Hz; NaN for one that cannot be filled."""
        rms = np.full(self.n_channels, np.nan)
        rms[self.known] = self.known_rms
        for fixed in self.sums:
            rms[fixed.targets] = np.sqrt(fixed.variance)
        return rms

    @cached_property
    def level(self) -> np.ndarray:
        """Each channel's mean; zero for one that the model lacks."""
        level = np.zeros(self.n_channels)
        if self.model:
            level[self.known] = self.model.level.mean.mean(1)
        return level

    def estimate(self, track: Track, settings: Settings, progress: Progress = no_progress) -> Fill:
        """Estimate the missing samples of a track with this cap's channels. Nothing is changed."""
        live, model, moments = track.take(self.known), self.model, self.moments
        if not (len(self.known) and track.missing):
            return Fill()
        with own_threads():
            if moments is None:
                fill = fill_by_low_rank(live, self.known_rms, settings, progress)
                return _constrained(fill.on(self.known), track)
            long_gaps = live.long_gaps(settings.max_gap)
            wanted = track.missing - long_gaps.on(np.arange(track.n_channels))
            fill = Fill()
            if model:
                gaps = wanted.take(self.known)
                fill = fill_track(model, live, gaps, long_gaps, settings, progress)
            if settings.rank is not None:
                rms = moments.rms
                fill = improve_by_low_rank(fill, model, rms, live, long_gaps, settings, progress)
            fill = self._completed(fill.on(self.known), track)
            rebuilt = rebuild(self.sums, moments, model, self.known, track, wanted, fill, settings)
            return Fill.join([fill, self._completed(rebuilt, track)])

    def _completed(self, fill: Fill, track: Track) -> Fill:
        """Add what faulty samples still hold, and then what rails and baselines say."""
        return _constrained(
            recover(fill, track, self._error_spectra) if track.faults else fill, track
        )

    @cached_property
    def _error_spectra(self) -> np.ndarray:
        """Each channel's error variance in the bands of `recover`, where it alone is lost."""
        assert self.moments
        moments, variance = self.moments, np.ones((len(BANDS), self.n_channels))
        ridge = _RIDGE * typical(moments.covariance) * np.eye(len(self.known))
        variance[:, self.known] = 1 / diagonals(np.linalg.inv(moments.covariance + ridge))
        for fixed in self.sums:
            variance[:, fixed.targets] = diagonals(fixed.residual)
        # Within each of the model's bands, the error has the spectrum of the median channel.
        frequencies = (np.arange(round(5 * moments.sfreq)) + 0.5) / 10
        shape = np.interp(frequencies, frequencies[::10], moments.spectrum(frequencies[::10]))
        parts = np.bincount(EDGES.searchsorted(frequencies) - 1, shape, len(EDGES))
        band = BANDS.searchsorted(EDGES, "right") - 1
        return variance[band].T * parts / np.bincount(band, parts)[band].clip(1e-300)

    def errors(self, fill: Fill) -> np.ndarray:
        """Return each run's expected error, relative to its channel's RMS."""
        return np.sqrt(fill.variance) / self.rms[fill.runs.channel]

    def accepts(self, fill: Fill, max_error: float | None) -> np.ndarray:
        """Tell which runs have an expected error within ``max_error`` of their channel's RMS.

        Refusing a brief fill, or that of one epoch, would cost a whole trial. So it is judged
        against its surroundings if they are larger. It is also one of many that an analysis
        averages, and may have twice the variance where those of its channel pass on average.
        """
        if max_error is None:
            return ~np.isnan(fill.variance)
        row, among_many = fill.runs.channel, fill.surroundings > 0
        excess = fill.variance / np.maximum(self.rms[row] ** 2, fill.surroundings) / max_error**2
        weights = fill.runs.length * among_many
        mean = np.bincount(row, weights * excess.clip(max=2)) / np.bincount(row, weights).clip(1)
        return excess <= np.where(among_many & (mean[row] <= 1), 2, 1)


@dataclass(frozen=True, eq=False)
class Repair:
    """A track's repair, judged and ready to be written.

    Attributes
    ----------
    cap : FittedCap
    fill : Fill
        The estimates that were accepted.
    unrepaired : dict of Reason to Runs
        The other missing samples. No value is empty.
    """

    cap: FittedCap
    fill: Fill
    unrepaired: dict[Reason, Runs]


def plan_repair(
    track: Track, settings: Settings, priors: Priors | None = None, progress: Progress = no_progress
) -> Repair:
    """Learn from a track, estimate its missing samples and judge them. Nothing is changed."""
    cap = fit_cap(track, settings, priors or Priors())
    fill = cap.estimate(track, settings, progress)
    accepted = cap.accepts(fill, settings.max_error)
    left, rows = track.missing - fill.runs, np.arange(track.n_channels)
    unrepaired = {Reason.HIGH_ERROR: fill.runs[~accepted], Reason.UNOBSERVED_SLICE: left}
    if settings.prior:
        too_long = left & track.take(cap.known).long_gaps(settings.max_gap).on(rows)
        unrepaired = {
            Reason.LONG_GAP: too_long,
            Reason.HIGH_ERROR: fill.runs[~accepted],
            Reason.UNKNOWN_CHANNEL: left - too_long,
        }
    return Repair(cap, fill[accepted], {why: runs for why, runs in unrepaired.items() if runs})


def write(track: Track, fill: Fill, level: np.ndarray | None = None) -> None:
    """Store a fill, and bridge those of the other missing samples that hold no value.

    A channel with nothing to bridge from rests at its ``level``, or else at zero.
    """

    def one(block: Block) -> None:
        ((start, stop, _),) = block.reads()
        rows = np.unique(fill.runs.within(track.n_channels, start, stop)[1])
        data = block.read(track, rows)
        fill.put(data, block, rows)
        track.write(rows, start, data)

    each(one, tiles(track, fill.runs, len(np.unique(fill.runs.channel))))
    if left := track.missing - fill.runs:
        bridge_track(track, left, level)


def fit_cap(track: Track, settings: Settings, priors: Priors) -> FittedCap:
    """Learn as much of a track as the repair of its own damage calls for."""
    with own_threads():
        live = track.take(np.flatnonzero(known_channels(track)))
        seconds = _SECONDS if live.missing else _SECONDS / 2 if track.missing else _GLANCE
        avoid = track.avoid | live.long_gaps(settings.max_gap)
        known, sample = sample_of([replace(track, avoid=avoid)], seconds, _worth_learning(live))
        if sample is None:
            return FittedCap(track.n_channels)
        if not (track.missing and settings.prior):
            return _without_model(track, known, sample)
        rng = np.random.default_rng(settings.random_state)
        simulated = _from_other_run(sample, track, known, priors, rng)
        evoked = simulated is None and sample.data.shape[2] == track.epoch
        sample = sample if simulated is None else join([sample, simulated])
        learned: SignalModel | Moments
        if live.missing:
            learned = fit(sample, track.take(known), rng, evoked=evoked)
        else:
            learned = Moments.measure(sample, track, evoked=evoked)
        dead = np.setdiff1d(track.missing.channel, known)
        return FittedCap.of(learned, known, track, dead, priors, settings)


def fit_model(tracks: Sequence[Track], settings: Settings) -> tuple[SignalModel, np.ndarray]:
    """Learn a model for later data from runs of one cap; also return the channels that it has.

    The mean response of epochs is not learned, as later trials need not share it.
    """
    with own_threads():
        known, sample = sample_of(tracks, 2 * _SECONDS)
        if sample is None:
            raise ValueError(
                "There is too little good data to learn a model from. Give a recording with "
                "measured samples outside its bad channels and BAD annotations."
            )
        rng = np.random.default_rng(settings.random_state)
        return fit(sample, tracks[0].take(known), rng, evoked=False), known


def _constrained(fill: Fill, track: Track) -> Fill:
    return zero_in_baseline(beyond_rails(fill, track), track)


def _worth_learning(track: Track) -> float:
    """Return the seconds beyond which learning costs more than filling, to gain 1% in error."""
    if not track.missing:  # a fixed sum has few weights, however many channels there are
        return max(_FOR_SUMS, 3 * _CHEAP / max(track.n_channels, 1) / track.sfreq)
    ample = _PER_64 * max(track.n_channels / 64, 1)
    return max(ample, max(track.n_times / 3, _CHEAP / max(track.n_channels, 1)) / track.sfreq)


def _without_model(track: Track, known: np.ndarray, sample: Sample) -> FittedCap:
    """Return a cap that knows only its rank and, if anything is missing, its channels' sizes."""
    reference, rms = Reference.of(sample.data, sample.missing), np.full(len(known), np.nan)
    if track.missing:
        rms = np.sqrt(diagonals(band_covariances(sample.data, track.sfreq)[SCORED]).sum(0))
    return FittedCap(track.n_channels, known, rms, reference.rank if reference else len(known))


def _from_other_run(
    sample: Sample, track: Track, known: np.ndarray, priors: Priors, rng: np.random.Generator
) -> Sample | None:
    """Return the windows that a short sample lacks, simulated from another run's model."""
    n_channels, count, length = sample.data.shape
    lacking, rows = track.samples(_AMPLE) // length - count, priors.run_rows
    if priors.run is None or rows is None or lacking <= 0 or not np.isin(known, rows).all():
        return None
    order = np.argsort(rows)[np.searchsorted(np.sort(rows), known)]
    data = priors.run.sources.simulate(lacking * length, rng)[order].reshape(n_channels, -1, length)
    return Sample(data, np.zeros(data.shape, bool), sample.level)
