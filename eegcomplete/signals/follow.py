"""Following a recording as it changes, where a channel has been out for long.

Muscles tense and contacts worsen after an electrode has come off, so the weights learned while it
worked grow stale. They are fitted anew to the channels that remain, with the prior as a template.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .blocks import Block, plan
from .bridge import bridge
from .ledger import Ledger
from .prior import Prior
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


def follow(
    track: Track, rows: np.ndarray, prior: Prior, gaps: Runs, settings: Settings, ledger: Ledger
) -> None:
    """Refine the lasting runs of a filled ``track``, whose channels are the ledger's ``rows``."""
    repaired = ledger.repaired.take(rows)
    lasting = repaired[repaired.length >= track.samples(_LASTING)]
    # An exact sum of other channels does not go stale.
    if not lasting or len(prior.null):
        return
    unusable = track.unknown - repaired
    filled = replace(track, missing=unusable, suspect=Runs())
    for start, stop in _periods(lasting, track):
        out = lasting.locate(np.arange(track.n_channels), start) >= 0
        regression = _refit(filled, prior, out, Runs.of(0, start, stop))
        if regression is None:
            continue

        def refine(block: Block, regression: Regression = regression, ends=(start, stop)) -> None:
            data = block.read(track)
            if unusable:
                bridge(data, block.mask(unusable, len(data)), block.lengths)
            own = data[regression.targets]
            change = regression.predict(data, block.lengths, track.sfreq) - own
            if settings.fill == "draw":
                rng = np.random.default_rng([settings.random_state, block.spans[0, 1], 2])
                change += regression.draw(own.shape[1], prior, rng)
            # The first fill keeps the slowest band, which ties it to the channel's own level.
            versions = np.array([0 * change] + [change] * (len(regression.weights) - 1))
            depth = np.minimum(block.times - ends[0], ends[1] - 1 - block.times)
            changed = np.broadcast_to(block.kept & (depth >= 0), own.shape)
            fade = np.clip(depth / track.samples(_FADE), 0, 1)
            refined = own + fade * mix_bands(versions, block.lengths, track.sfreq)
            result = np.where(changed, refined, block.read(track)[regression.targets])
            ledger.store(block, rows[regression.targets], result, changed, None)

        blocks = plan(track, Runs.of(0, start, stop), gaps)
        ledger.expect(len(blocks))
        for late in (False, True):
            each(refine, [block for block in blocks if block.late == late])


def _periods(lasting: Runs, track: Track) -> list[tuple[int, int]]:
    """Return the longest intervals in which the same channels are out."""
    times = lasting.shared()
    step = max(track.samples(_PERIOD), times.length.sum() // _MOST)
    cuts = np.unique(np.r_[lasting.start, lasting.stop, np.arange(0, track.n_times, step)])
    _, start, stop = times.cut(cuts)
    longest = np.argsort(start - stop, kind="stable")[: 2 * _MOST]
    longest = longest[(stop - start)[longest] >= track.samples(_BRIEFEST)]
    return list(zip(start[longest].tolist(), stop[longest].tolist(), strict=True))


def _refit(track: Track, prior: Prior, out: np.ndarray, period: Runs) -> Regression | None:
    targets, sources = np.flatnonzero(out), np.flatnonzero(~out)
    if len(sources) < 3:
        return None
    elsewhere = Runs.of(0, 0, track.n_times) - period
    sample = draw_sample(replace(track.take(sources), avoid=track.avoid | elsewhere), 60)
    if sample is None:
        return None
    both = np.r_[sources, targets]
    template = prior.covariance[:, both[:, None], both]
    observed = band_covariances(sample.data, track.sfreq)
    return Regression.fit(
        targets, sources, observed, track.positions, template, any_reference=False
    )
