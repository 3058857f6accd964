"""Following a recording as it changes, where a channel has been out for long.

Muscles tense and contacts worsen after an electrode has come off, so the weights learned while it
worked grow stale. They are fitted anew to the channels that remain, with the prior as a template.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .blocks import Block, plan
from .bridge import bridge
from .ledger import Ledger
from .prior import Prior
from .refill import refill
from .regression import Regression, mix_bands
from .runs import Runs
from .sample import draw_sample
from .spectra import band_covariances
from .threads import each
from .track import Settings, Track

_LASTING = 10.0  # seconds out, from which a run is followed
_BRIEFEST = 4.0  # seconds that a new fit needs
_PERIOD = 120.0  # seconds for which a fit is kept, unless that would take more than _MOST fits
_MOST = 16
_FADE = 0.25  # seconds


@dataclass(frozen=True, eq=False)
class Period:
    """A time in which the regression's targets are out."""

    start: int
    stop: int
    regression: Regression


def periods(track: Track, runs: Runs, prior: Prior) -> list[Period]:
    """Fit anew for each time in which the same lasting ones of ``runs`` are out."""
    lasting = runs[runs.length >= track.samples(_LASTING)]
    # An exact sum of other channels does not go stale.
    if not lasting or len(prior.null):
        return []
    times = lasting.shared()
    step = max(track.samples(_PERIOD), times.length.sum() // _MOST)
    cuts = np.unique(np.r_[lasting.start, lasting.stop, np.arange(0, track.n_times, step)])
    _, start, stop = times.cut(cuts)
    longest = np.argsort(start - stop, kind="stable")[: 2 * _MOST]
    longest = longest[(stop - start)[longest] >= track.samples(_BRIEFEST)]
    found = each(lambda i: _refit(track, prior, lasting, int(start[i]), int(stop[i])), longest)
    return [period for period in found if period]


def errors_over(found: list[Period], runs: Runs, error: np.ndarray) -> np.ndarray:
    """Raise each run's expected error by what its periods expect beyond it."""
    energy = error**2
    for period in found:
        run = runs.locate(period.regression.targets, period.start)
        share = (period.stop - period.start) / runs.length[run]
        energy[run] += share * (period.regression.error**2 - error[run] ** 2).clip(0)
    return np.sqrt(energy)


@dataclass(frozen=True, eq=False)
class Follower:
    """Refines the first fill of ``track``, whose channels are the ledger's ``rows``."""

    track: Track
    rows: np.ndarray
    prior: Prior
    settings: Settings
    ledger: Ledger

    def run(self, found: list[Period], gaps: Runs) -> None:
        """Apply each period's regression above 1 Hz."""
        if not found:
            return
        repaired = self.ledger.repaired.take(self.rows)
        unusable = self.track.unknown - repaired
        for period in found:
            blocks = plan(self.track, Runs.of(0, period.start, period.stop), gaps)
            self.ledger.expect(len(blocks))
            refine = partial(self._refine, period, repaired=repaired, unusable=unusable)
            # In two passes, as a block's margins are its neighbours' results.
            for late in (False, True):
                each(refine, [block for block in blocks if block.late == late])

    def _refine(self, period: Period, block: Block, repaired: Runs, unusable: Runs) -> None:
        regression, sfreq = period.regression, self.track.sfreq
        data = block.read(self.track)
        original = data[regression.targets]
        if unusable:
            bridge(data, block.mask(unusable, len(data)), block.lengths)
        change = regression.predict(data, block.lengths, sfreq) - data[regression.targets]
        if self.settings.fill == "draw":
            rng = np.random.default_rng([self.settings.random_state, block.spans[0, 1], 2])
            change += regression.draw(data.shape[1], self.prior, rng)
        # The first fill keeps the slowest band, which ties it to the channel's own level.
        versions = np.array([0 * change] + [change] * (len(regression.weights) - 1))
        depth = np.minimum(block.times - period.start, period.stop - 1 - block.times)
        change = mix_bands(versions, block.lengths, sfreq) * np.clip(depth / _FADE / sfreq, 0, 1)
        changed = block.mask(repaired, len(data))[regression.targets] & block.kept & (depth >= 0)
        original[changed] += change[changed]
        std = regression.std.repeat(changed.sum(1))
        self.ledger.store(block, self.rows[regression.targets], original, changed, std)


def _refit(track: Track, prior: Prior, lasting: Runs, start: int, stop: int) -> Period | None:
    out = lasting.locate(np.arange(track.n_channels), start) >= 0
    targets, sources = np.flatnonzero(out), np.flatnonzero(~out)
    elsewhere = Runs.of(0, [0, stop], [start, track.n_times])
    sample = draw_sample(replace(track, avoid=track.avoid | elsewhere), 60)
    if sample is None or len(sources) < 3:
        return None
    if sample.missing[sources].any():
        refill(prior, sample.data, sample.missing, None)
    both = np.r_[sources, targets]
    template = prior.covariance[:, both[:, None], both]
    observed = band_covariances(sample.data[sources], track.sfreq)
    fitted = Regression.fit(
        targets, sources, observed, track.positions, template, any_reference=False
    )
    return Period(start, stop, fitted)
