"""Repairing one track: decide what can be filled and how well, then fill it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .blocks import largest, plan
from .bridge import bridge_track
from .expected import Expectation
from .fill import Filler
from .follow import Follower, Period, errors_over, periods
from .learn import SECONDS, Learned, learn
from .ledger import Ledger, Progress
from .loader import Loader
from .lowrank import LowRankFit, feasible, segment_length
from .prior import Prior
from .published import complete_track
from .reach import known_channels, long_gaps, shown_channels
from .rebuild import Model, Rebuilder, regressions
from .runs import Runs
from .sample import Sample, draw_sample, join
from .solver import TOLERANCE
from .spectra import SCORED
from .threads import own_threads
from .track import Outcome, Reason, Settings, Track
from .verdict import Verdict

_AMPLE = 60.0  # seconds; a shorter recording also learns from the model that it is given


def mend(
    track: Track, settings: Settings, model: Model | None = None, progress: Progress | None = None
) -> Outcome:
    """Fill the missing samples of ``track`` in place, as far as they can be known."""
    with own_threads():
        known, sample = _sampled(track, settings.max_gap)
        live = track.take(known)
        gaps = long_gaps(live, settings.max_gap) if len(known) else Runs()
        verdict = Verdict(settings.max_error)
        null = sample.null if sample else None
        rank = len(known) - (0 if null is None else len(null))
        none = np.empty(0)
        outcome = Outcome(Runs(), none, {}, None, (), rank, known[:0], none, none, True)
        if track.missing and not settings.prior:
            outcome = complete_track(track, settings, verdict, outcome, progress)
        elif track.missing and sample:
            verdict.refuse(Reason.LONG_GAP, track.missing & gaps.on(np.arange(track.n_channels)))
            job = _Job(track, replace(live, avoid=live.avoid | gaps), known, gaps, settings, model)
            outcome = job.run(sample, verdict, outcome, progress)
        left = track.missing - outcome.repaired
        verdict.refuse(Reason.UNKNOWN_CHANNEL, left)
        if left:
            bridge_track(track, left)
        std = none if settings.uncertainty and outcome.std is None else outcome.std
        errors = verdict.errors(outcome.repaired)
        return replace(outcome, error=errors, unrepaired=verdict.unrepaired, std=std)


def _sampled(track: Track, max_gap: float) -> tuple[np.ndarray, Sample | None]:
    """Return the channels that can be learned, and a sample as large as the damage calls for."""
    known = np.flatnonzero(known_channels(track))
    if not len(known):
        return known, None
    live = track.take(known)
    seconds = SECONDS if live.missing else SECONDS / 2 if track.missing else 30
    sample = draw_sample(replace(live, avoid=live.avoid | long_gaps(live, max_gap)), seconds)
    if sample is None:
        return known, None
    shown = shown_channels(sample, live)
    return known[shown], sample.take(shown)


@dataclass(frozen=True, eq=False)
class _Job:
    """A repair under the prior. ``live`` is the track of the channels ``known``."""

    track: Track
    live: Track
    known: np.ndarray
    gaps: Runs
    settings: Settings
    model: Model | None

    def run(
        self, sample: Sample, verdict: Verdict, outcome: Outcome, progress: Progress | None
    ) -> Outcome:
        rng = np.random.default_rng(self.settings.random_state)
        learned = self._learn(sample, rng)
        prior = learned.prior.released() if learned.wary else learned.prior
        level = sample.level[:, None] + (learned.shared if learned.shared.any() else 0)
        live, known, gaps, settings = self.live, self.known, self.gaps, self.settings
        loader = Loader(live, level, prior, sample.usual)
        fillable = self.track.missing - verdict.unrepaired.get(Reason.LONG_GAP, Runs())
        low_rank, lasting = self._judge_partial(fillable.take(known), loader, prior, verdict, rng)
        found = regressions(self.track, known, prior, self.model)
        for regression in found:
            runs = fillable[np.isin(fillable.channel, regression.targets)]
            by_row = np.bincount(regression.targets, regression.error)
            verdict.judge(runs, by_row[runs.channel])

        ledger = Ledger(self.track, verdict.repaired(), settings.uncertainty, progress)
        filler = Filler(loader, known, prior, low_rank, settings, ledger, learned.wary)
        blocks = filler.run(gaps)
        if released := Runs.union(*(block.released for block in blocks)) & filler.wanted:
            verdict.judged.append((released.put(known), filler.free.of(released, gaps, rng)))
        Follower(live, known, prior, settings, ledger).run(lasting, gaps)
        unusable = (live.unknown - filler.wanted).put(known)
        for regression in found:
            Rebuilder(regression, prior, unusable, settings, ledger).run(gaps)

        history = max((block.history for block in blocks), key=len, default=np.empty(0))
        power = np.linalg.eigvalsh(prior.covariance[SCORED].sum(0))[::-1].clip(0)
        return replace(
            outcome,
            repaired=ledger.repaired,
            std=ledger.std,
            rank=self._rank(prior, low_rank),
            data_rank=prior.rank[0],
            rebuilt=np.setdiff1d(ledger.repaired.channel, known),
            component_power=power / (power.sum() or 1),
            history=np.sqrt(history),
            converged=all(block.history[-1] <= TOLERANCE for block in blocks),
        )

    def _judge_partial(
        self, runs: Runs, loader: Loader, prior: Prior, verdict: Verdict, rng: np.random.Generator
    ) -> tuple[LowRankFit | None, list[Period]]:
        """Judge the runs of known channels; return the hard rank or the refits that they get."""
        live, settings = self.live, self.settings
        expectation = Expectation(live, prior)
        error, low_rank, lasting = expectation.of(runs, self.gaps, rng), None, []
        if runs and (settings.method, settings.rank) != ("tucker", "auto"):
            block = largest(plan(live, runs.shared(), self.gaps))
            low_rank = LowRankFit.tried_on(block, loader, prior, settings)
            error = np.sqrt(error**2 + (low_rank.added[1] / expectation.variance)[runs.channel])
        else:
            lasting = periods(live, runs, prior)
            error = errors_over(lasting, runs, error)
        verdict.judge(runs.put(self.known), error)
        return low_rank, lasting

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Learned:
        n_channels, count, length = sample.data.shape
        evoked = length == self.live.epoch
        lacking = self.live.samples(_AMPLE) // length - count
        if self.model and lacking > 0 and np.isin(self.known, self.model[1]).all():
            other, rows = self.model
            order = np.argsort(rows)[np.searchsorted(np.sort(rows), self.known)]
            data = other.simulate(lacking * length, rng)[order].reshape(n_channels, -1, length)
            sample = join([sample, Sample(data, np.zeros(data.shape, bool), sample.level)])
            evoked = False
        return learn(sample, self.live, rng, evoked=evoked)

    def _rank(self, prior: Prior, low_rank: LowRankFit | None) -> tuple[int, ...]:
        length = segment_length(self.track)
        shape = (self.track.n_channels, length, -(-self.track.n_times // length))
        components, cosines = prior.rank
        rank = (components, max(1, round(cosines * length / max(round(prior.sfreq), 2))), shape[2])
        method, given = self.settings.method, self.settings.rank
        if low_rank:
            return feasible(method, shape, low_rank.rank)
        soft = rank if method == "tucker" else rank[::2]
        return feasible(method, shape, soft if isinstance(given, str) else given)
