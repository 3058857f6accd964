"""The fill of dead channels: their fixed sums of the other channels, as those are returned."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..blocks import Block, plan, tiles
from ..bridge import bridge, distances_to
from ..fill import Estimator, Fill, allocate
from ..model.gaussian import by_count
from ..model.signal import SignalModel
from ..runs import Runs
from ..settings import Settings
from ..statistics import diagonals
from ..threads import each
from ..track import Track
from .fixed_sum import FixedSum
from .moments import Moments

_FADE = 0.25  # seconds over which a rebuilt channel forgets its last measured sample
_INSTANTS = 256  # at which the correlation of the donors' errors is measured


def rebuild(
    sums: Sequence[FixedSum],
    moments: Moments,
    model: SignalModel | None,
    known: np.ndarray,
    track: Track,
    wanted: Runs,
    donors: Fill,
    settings: Settings,
) -> Fill:
    """Estimate the targets' samples among ``wanted``.

    ``donors`` is the fill of the rows ``known`` under their ``model``, if they have gaps. With the
    weights ``w`` and the covariance ``E`` of that fill's errors, a sum's error variance is its own
    plus ``w' E w``.
    """
    targets = [row for fixed in sums for row in fixed.targets]
    if not (runs := wanted[np.isin(wanted.channel, targets)]):
        return Fill()
    rows = np.union1d(targets, np.concatenate([fixed.donors for fixed in sums]))
    gains = [_donor_gains(fixed, model, known, track, donors)[:, rows] for fixed in sums]
    sums = [fixed.among(rows) for fixed in sums]
    fill = _summed(
        sums, gains, moments, track.take(rows), runs.take(rows), donors.take(rows), settings
    )
    return fill.on(rows)


def _summed(
    sums: Sequence[FixedSum],
    gains: list[np.ndarray],
    moments: Moments,
    track: Track,
    runs: Runs,
    donors: Fill,
    settings: Settings,
) -> Fill:
    """Do as `rebuild` on a track that has no channels but the sums' own."""
    targets = np.sort([row for fixed in sums for row in fixed.targets])
    count = runs.length.sum()
    std = allocate(count, np.float32) if settings.uncertainty else None
    zeros = np.zeros(len(runs))
    fill = Fill(runs, allocate(count), zeros, zeros.copy(), {Estimator.FIXED_SUM: runs}, std)
    whole = Runs.of(targets, 0, track.n_times)
    unfilled, measured = track.missing - donors.runs - whole, whole - track.unknown
    offsets = [_offsets(fixed, track, measured.take(fixed.targets)) for fixed in sums]

    def one(block: Block) -> None:
        data = block.read(track)
        donors.put(data, block)
        unusable = _unusable(track, block, data, unfilled)
        variances = _variances(donors, block, len(data)) if std is not None else None
        for fixed, offset, gain in zip(sums, offsets, gains, strict=True):
            predicted = fixed.predict(data, unusable, block) + offset
            if settings.fill == "draw":
                rng = np.random.default_rng([settings.random_state, block.spans[0, 1], 1])
                predicted += fixed.draw(data.shape[1], moments, rng)
            if measured:
                seen = block.mask(measured, len(data))[fixed.targets]
                predicted = _meet(predicted, data[fixed.targets], seen, block, track.sfreq)
            fill.store(fill.values, predicted, block, fixed.targets)
            if std is not None:
                deviation = np.sqrt(fixed.std[:, None] ** 2 + gain @ variances)
                fill.store(std, deviation, block, fixed.targets)

    # Only bridges and draws need what lies on either side of a block.
    margins = unfilled or track.suspect or measured or settings.fill == "draw"
    each(one, plan(track, runs.shared(), Runs()) if margins else tiles(track, runs))
    for fixed, gain in zip(sums, gains, strict=True):
        for target, variance, row in zip(fixed.targets, fixed.error_variance, gain, strict=True):
            own = runs.channel == target
            added = _energy_within(
                runs[own], donors.runs, row[donors.runs.channel] * donors.variance
            )
            fill.variance[own] = variance + added / runs.length[own]
    return fill


def _donor_gains(
    fixed: FixedSum, model: SignalModel | None, known: np.ndarray, track: Track, donors: Fill
) -> np.ndarray:
    """Return the (targets, channels) factors by which a donor's error variance enters a sum's.

    They are ``k w**2``. Neighbours that are lost together err together, so ``k`` is the mean of
    ``w' inv(P_mm) w`` over that of its diagonal terms, at instants spread over the donors' fills.
    """
    weights, lost = fixed.weights_over(track.n_channels), donors.runs
    if not (model and lost):
        return weights**2
    places = np.linspace(0, lost.length.sum() - 1, _INSTANTS).astype(int)
    times = places - lost.origins[np.cumsum(lost.length).searchsorted(places, "right")]
    hidden = lost.locate(known, times[:, None]) >= 0
    scaled, sums = weights[:, known] * model.spatial.scale, np.zeros((2, len(weights)))
    for _, rows in by_count(hidden):
        covariance = np.linalg.inv(model.spatial.precision[rows[..., None], rows[:, None]])
        some = scaled[:, rows].swapaxes(0, 1)
        sums[0] += np.sum(some @ covariance * some, axis=(0, 2)) / rows.shape[1]
        sums[1] += np.einsum("itm,im->t", some**2, diagonals(covariance)) / rows.shape[1]
    return weights**2 * (sums[0] / sums[1].clip(1e-300))[:, None]


def _energy_within(runs: Runs, others: Runs, power: np.ndarray) -> np.ndarray:
    """Return the energy within each run's time, where each of ``others`` adds a constant power."""
    times, changes = np.r_[0, others.start, others.stop], np.r_[0, power, -power]
    order = np.argsort(times, kind="stable")
    total = np.r_[0, np.cumsum(np.cumsum(changes[order])[:-1] * np.diff(times[order]))]
    start, stop = (np.interp(end, times[order], total) for end in (runs.start, runs.stop))
    return (stop - start).clip(0)


def _variances(donors: Fill, block: Block, n_channels: int) -> np.ndarray:
    """Return the variance of each of a block's samples; zero for a measured one."""
    std = np.zeros((n_channels, block.lengths.sum()))
    if donors.std is not None:
        donors.put(std, block, values=donors.std)
    return std**2


def _unusable(track: Track, block: Block, data: np.ndarray, unfilled: Runs) -> np.ndarray | None:
    """Return the mask of the donors' samples that hold no value, if there are any."""
    if not (unfilled or track.suspect):
        return None
    mask = block.mask(track.suspect, len(data))  # these stay as they are, even if they are NaN
    mask[mask] = ~np.isfinite(data[mask])
    mask |= block.mask(unfilled, len(data))
    return mask if mask.any() else None


def _offsets(fixed: FixedSum, track: Track, measured: Runs) -> np.ndarray:
    """Return how far each target's longest ``measured`` run lies from its prediction."""
    found = np.zeros((len(fixed.targets), 1))
    for row in np.unique(measured.channel):
        own = measured.take([row])
        start, stop = own.start[own.length.argmax()], own.stop[own.length.argmax()]
        block = Block(np.array([[start, start, stop, stop]]))
        data = block.read(track)
        predicted = fixed.predict(data, block.mask(track.unknown, len(data)), block)
        found[row] = np.median(data[fixed.targets[row]] - predicted[row])
    return found


def _meet(
    predicted: np.ndarray, data: np.ndarray, seen: np.ndarray, block: Block, sfreq: float
) -> np.ndarray:
    """Return predictions that run into the targets' few measured samples without a step."""
    misfit = np.where(seen, data, 0) - predicted
    bridge(misfit, ~seen, block.lengths)
    return predicted + misfit * np.exp(-distances_to(seen).min(0) / (_FADE * sfreq))
