"""The order of a repair: sample, fit, fill, judge by the final error, and write once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from .blocks import Block, plan
from .detect.faults import suspects
from .fill.bridge import bridge_track
from .fill.conditional import fill
from .fill.lowrank import LowRankFill
from .fill.rebuild import Rebuild
from .fill.regression import Prior
from .fill.result import Fill
from .model.fit import SignalModel, fit
from .model.fit_noise import fit_noise
from .model.level import level_beside
from .model.sample import Sample, join, known_channels, sample_of
from .model.statistics import SCORED, band_covariances, diagonals
from .outcome import Estimator, Outcome, Progress, Reason, Settings
from .rank import estimate_rank, feasible, units
from .runs import Runs
from .segments import shape_of
from .threads import both, each, own_threads
from .track import Track

SECONDS = 240.0  # the most that is learned from
_PER_64 = 120.0  # seconds that are learned from in any case, for each 64 channels
_CHEAP = 1 << 20  # values, likewise
_GLANCE = 30.0  # seconds that show the rank and the suspects, where nothing is to be filled
_AMPLE = 60.0  # seconds; a shorter recording also learns from the model that it is given


def repair_track(
    track: Track, settings: Settings, prior: Prior | None = None, progress: Progress | None = None
) -> Outcome:
    """Fill the missing samples of ``track`` in place, as far as they can be known."""
    with own_threads():
        job = _Job.of(track, settings, progress or (lambda done, total: None))
        if track.missing and not settings.prior:
            outcome, reason = job.by_low_rank_alone(), Reason.UNOBSERVED_SLICE
        else:
            outcome, reason = job.by_the_model(prior), Reason.UNKNOWN_CHANNEL
        left = track.missing - outcome.repaired
        reasons = {**outcome.unrepaired, reason: left - Runs.union(*outcome.unrepaired.values())}
        if left:
            bridge_track(track, left)
    return replace(
        outcome,
        unrepaired={why: runs for why, runs in reasons.items() if runs},
        std=np.empty(0) if settings.uncertainty and outcome.std is None else outcome.std,
    )


def learn(tracks: Sequence[Track], settings: Settings) -> tuple[SignalModel, np.ndarray]:
    """Fit one model to runs of the same channels; also return the channels that it has."""
    with own_threads():
        rows, sample = sample_of(tracks, 2 * SECONDS)
        if sample is None:
            raise ValueError(
                "There is too little good data to learn a model from. Give a recording with "
                "measured samples outside its bad channels and BAD annotations."
            )
        rng = np.random.default_rng(settings.random_state)
        return fit(sample, tracks[0].take(rows), rng, evoked=False), rows


def _worth_learning(track: Track) -> float:
    """Return the seconds beyond which learning costs more than filling, to gain 1% in error."""
    ample = _PER_64 * max(track.n_channels / 64, 1)
    return max(ample, max(track.n_times / 3, _CHEAP / max(track.n_channels, 1)) / track.sfreq)


def fill_track(
    model: SignalModel,
    track: Track,
    wanted: Runs,
    gaps: Runs,
    settings: Settings,
    progress: Progress,
) -> Fill:
    """Estimate the samples ``wanted`` block by block, across none of the times ``gaps``.

    Every second block of a long stretch comes after its neighbours, and takes their fills in
    its margins as given, so that there are no seams.
    """
    blocks, done = plan(track, wanted.shared(), gaps), count(1)
    beside = partial(level_beside, track)

    def one(block: Block, before: Fill) -> Fill:
        data, missing = block.read(track), block.mask(track.unknown, track.n_channels)
        if block.late:
            missing.put(before.put(data, block), False)
        own = block.mask(wanted, len(data)) & block.kept
        found = fill(model, data, missing, block, settings, wanted=own, beside=beside)
        progress(next(done), len(blocks))
        return found

    early = Fill.join(each(lambda b: one(b, Fill()), [b for b in blocks if not b.late]))
    late = each(lambda block: one(block, early), [block for block in blocks if block.late])
    return Fill.join([early, *late]) if late else early


@dataclass(eq=False)
class _Job:
    """One repair. ``live`` is the track of the channels ``known``, which ``sample`` shows.

    The sample is let go once the model is learned, to make room for the blocks.
    """

    track: Track
    settings: Settings
    progress: Progress
    known: np.ndarray
    live: Track
    gaps: Runs
    sample: Sample | None

    @classmethod
    def of(cls, track: Track, settings: Settings, progress: Progress) -> _Job:
        """Draw a sample as large as the damage calls for."""
        live = track.take(np.flatnonzero(known_channels(track)))
        seconds = SECONDS if live.missing else SECONDS / 2 if track.missing else _GLANCE
        avoid = track.avoid | live.long_gaps(settings.max_gap)
        known, sample = sample_of([replace(track, avoid=avoid)], seconds, _worth_learning(live))
        live = track.take(known)
        return cls(track, settings, progress, known, live, live.long_gaps(settings.max_gap), sample)

    def by_low_rank_alone(self) -> Outcome:
        """Run the published algorithm."""
        track, rms = self.track, np.full(self.track.n_channels, np.nan)
        if not (self.sample and self.live.missing):
            return self._keep(Fill(), rms, Rebuild(track))
        rms[self.known] = np.sqrt(
            diagonals(band_covariances(self.sample.data, track.sfreq)[SCORED]).sum(0)
        )
        unit = units(self.live, rms[self.known])
        low_rank = LowRankFill(self.live, self.live.missing, self.settings, unit)
        found, rank = low_rank.run(Runs(), self.progress)
        outcome = self._keep(found.on(self.known), rms, Rebuild(track))
        return replace(outcome, rank=self._rank(rank) if found.runs else ())

    def by_the_model(self, prior: Prior | None) -> Outcome:
        """Fill what the model knows by the conditional mean, and other channels by fixed sums."""
        track, known, settings = self.track, self.known, self.settings
        rms = np.full(track.n_channels, np.nan)
        if not (self.sample and track.missing):
            return self._keep(Fill(), rms, Rebuild(track))
        model, self.sample = self._fit(self.sample, prior), None
        rms[known] = model.rms
        too_long = track.missing & self.gaps.on(np.arange(track.n_channels))
        wanted = (track.missing - too_long).take(known)
        found = fill_track(model, self.live, wanted, self.gaps, settings, self.progress)
        unit = units(self.live, model.rms)
        estimated, rebuild = both(
            partial(estimate_rank, self.live, found, model.rms, unit, self.gaps),
            partial(Rebuild.of, track, known, model, prior),
        )
        rank, low = estimated
        rank = rank if settings.method == "tucker" else rank[::2]
        # A Tucker rank with room for all that stands above the noise asks nothing more of the fill.
        given = rank if isinstance(settings.rank, str) else settings.rank
        hard = settings.method == "tt" or bool(np.less(given, rank).any())
        if wanted and (low or hard):
            low_rank = LowRankFill(self.live, wanted, settings, unit, model, found)
            found, fitted = low_rank.run(self.gaps, self.progress, low=low, hard=hard)
            rank = fitted or rank
        outcome = self._keep(found.on(known), rms, rebuild)
        power = np.linalg.eigvalsh(model.sources.covariance[SCORED].sum(0))[::-1].clip(0)
        return replace(
            outcome,
            unrepaired={Reason.LONG_GAP: too_long, **outcome.unrepaired},
            rank=self._rank(rank),
            data_rank=model.sources.rank[0],
            component_power=power / (power.sum() or 1),
        )

    def _fit(self, sample: Sample, prior: Prior | None) -> SignalModel:
        rng = np.random.default_rng(self.settings.random_state)
        n_channels, number, length = sample.data.shape
        evoked, lacking = length == self.live.epoch, self.live.samples(_AMPLE) // length - number
        if prior and lacking > 0 and np.isin(self.known, prior[1]).all():
            other, rows = prior
            order = np.argsort(rows)[np.searchsorted(np.sort(rows), self.known)]
            data = other.simulate(lacking * length, rng)[order].reshape(n_channels, -1, length)
            sample = join([sample, Sample(data, np.zeros(data.shape, bool), sample.level)])
            evoked = False
        return fit(sample, self.live, rng, evoked=evoked)

    def _keep(self, found: Fill, rms: np.ndarray, rebuild: Rebuild) -> Outcome:
        """Judge every estimate by its final error, and write those that pass."""
        track, limit, sample = self.track, self.settings.max_error, self.sample
        sizes, variance, std = rebuild.figures
        rms = np.where(np.isnan(sizes), rms, sizes)
        allowed = (limit * rms) ** 2 if limit else np.full(len(rms), np.inf)
        kept = found[found.variance <= allowed[found.runs.channel]]
        fillable = track.missing - self.gaps.on(np.arange(track.n_channels))
        summed = fillable[np.isfinite(variance[fillable.channel])]
        rebuilt = summed[(variance <= allowed)[summed.channel]]
        repaired = kept.runs | rebuilt
        noise = rebuild.model.noise if rebuild.model else None
        if sample and not noise:
            noise = fit_noise(sample, track.sfreq, evoked=sample.data.shape[2] == track.epoch)[0]
        self._write(kept, repaired, rebuild)

        whole = np.isin(repaired.channel, rebuilt.channel)
        squares, deviations = variance[repaired.channel], None
        squares[~whole] = kept.variance
        if self.settings.uncertainty:
            deviations = std[repaired.channel].astype(np.float32).repeat(repaired.length)
            deviations[~whole.repeat(repaired.length)] = 0 if kept.std is None else kept.std
        made, null = (
            {**kept.estimators, Estimator.FIXED_SUM: rebuilt},
            sample.null if sample else None,
        )
        return Outcome(
            repaired=repaired,
            error=np.sqrt(squares) / rms[repaired.channel],
            rms=rms,
            estimators={name: runs for name, runs in made.items() if runs},
            unrepaired={Reason.HIGH_ERROR: (found.runs | summed) - repaired, **rebuild.refused},
            std=deviations,
            rank=(),
            data_rank=len(self.known) - (0 if null is None else len(null)),
            rebuilt=np.unique(rebuilt.channel),
            suspects=self.known[suspects(noise)] if noise else self.known[:0],
            notes=rebuild.notes,
            component_power=np.empty(0),
            history=found.history,
            converged=found.converged,
        )

    def _write(self, kept: Fill, repaired: Runs, rebuild: Rebuild) -> None:
        """Store the fills, and the fixed sums of the channels as they are then returned."""
        track, put_sums = self.track, rebuild.writer(kept.runs, self.settings)

        def one(block: Block) -> None:
            data, changed = block.read(track), block.mask(repaired, track.n_channels)
            kept.put(data, block)
            put_sums(block, data, changed)
            block.write(track, data, changed)

        each(one, plan(track, repaired.shared(), self.gaps if self.settings.prior else Runs()))

    def _rank(self, found: tuple[int, ...]) -> tuple[int, ...]:
        """Return the rank that was given, or else the one found, as far as the track allows."""
        rank = found if isinstance(self.settings.rank, str) else self.settings.rank
        return feasible(self.settings.method, shape_of(self.track), rank)
