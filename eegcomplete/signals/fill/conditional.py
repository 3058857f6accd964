"""The fill of channels that the model knows: their mean given every sample that it believes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Block
from ..detect.residuals import Examined, examine
from ..model.fit import SignalModel
from ..model.level import Beside, jumps
from ..outcome import Estimator, Settings
from ..runs import Pieces, Runs, expand
from . import check, continuity
from .bridge import bridge, distances_to
from .posterior import Posterior
from .result import Fill
from .solver import TOLERANCE
from .variance import local_inflation, posterior_variance

_DRAWS = 32  # behind each sample's standard deviation
_ADRIFT = 10.0  # seconds after which a lost channel's level has wandered freely


@dataclass(frozen=True, eq=False)
class Believed:
    """A block as the solver wants it. The arrays are (channels, columns).

    Attributes
    ----------
    data : ndarray
        The samples less ``level``, with a straight bridge over all that is ``unknown``.
    unknown : ndarray of bool
        The samples that are missing or not believed.
    level : ndarray
    examined : Examined
    """

    data: np.ndarray
    unknown: np.ndarray
    level: np.ndarray
    examined: Examined


def believe(
    model: SignalModel,
    data: np.ndarray,
    missing: np.ndarray,
    block: Block,
    beside: Beside | None = None,
) -> Believed:
    """Hide the samples that the model cannot believe, and take out the level of the rest."""
    level = model.level.mean_at(block.times)
    data, runs = data - level, Runs.from_mask(missing)
    bridge(data, runs, block.lengths)
    examined = examine(model.noise, data, runs, block.lengths, model.sources.sfreq)
    unknown = examined.unknown.to_mask(len(data), 0, data.shape[1])
    if (course := jumps(examined, model.noise.swing, missing, block)) is not None:
        data, level, windows = data - course, level + course, examined.screen.windows
        means = examined.means - course[:, windows.starts + windows.length // 2].T
        examined = replace(examined, means=means)
    if model.level.per_stretch:
        offsets = model.level.offsets(model.noise, examined, data, missing, block, beside)
        data, level = (data, level) if offsets is None else (data - offsets, level + offsets)
    bridge(data, examined.unknown, block.lengths)
    return Believed(data, unknown, np.broadcast_to(level, data.shape), examined)


def fill(
    model: SignalModel,
    data: np.ndarray,
    missing: np.ndarray,
    block: Block,
    settings: Settings,
    *,
    wanted: np.ndarray | None = None,
    beside: Beside | None = None,
) -> Fill:
    """Estimate the missing samples of a block, and check each estimate. No argument is changed.

    The estimate is ``E[x_m | x_b]``, where ``b`` are the measured samples that pass
    `detect.residuals.examine`. It leans on exact sums of channels and on empty frequency bands,
    and so amplifies any fault that passed. Where it fails its `check`, it is made again by an
    estimator that amplifies nothing, and gets that one's error.

    Parameters
    ----------
    model : SignalModel
    data, missing : ndarray, shape (channels, columns)
        The block's samples, and the mask of those that may not be used.
    block : Block
        The stretches that lie end to end in the columns.
    settings : Settings
    wanted : ndarray of bool, optional
        The missing samples to return; by default, all.
    beside : callable, optional
        Gives the level of a channel that a stretch does not show.

    Returns
    -------
    fill : Fill
        On the time axis of the block's track.
    """
    sources, wanted = model.sources, missing if wanted is None else wanted
    pieces = Runs.from_mask(wanted).cut(block.offsets)
    if not len(pieces.channel):
        return Fill()
    rng = np.random.default_rng([settings.random_state, block.spans[0, 1]])
    believed = believe(model, data, missing, block, beside)
    mean, places, length = believed.data, pieces.places(data.shape[1]), pieces.length
    line, solver = mean.take(places), Posterior(sources, believed.unknown, block.lengths)
    history = solver.fill(mean)
    tamed = check.tame_packets(model, believed.examined, mean, block)

    found = believed.examined.screen
    inflation, long = local_inflation(model.noise, found), length > found.windows.brief
    examined, failed = check.solve_again(model, believed.examined, mean, block, inflation)
    within = continuity.inside_a_fault(examined, pieces, block)
    posterior = posterior_variance(sources, examined, pieces, within, rng.spawn(1)[0])
    # Only part of a brief gap's error is its channel's own.
    variance = posterior * found.windows.mean_over(inflation, pieces) ** np.where(long, 1, 0.5)
    regressed = found.windows.samples(failed) & Runs.of(*pieces.select(long))
    if regressed:
        unexplained = check.regress(model, examined, mean, block, regressed)
        variance += long * found.windows.mean_over(failed * unexplained * inflation, pieces)

    variance += long * found.windows.mean_over(check.unheard_of(model, found, mean), pieces)

    values = mean.take(places)
    if within.any():
        some, own = pieces.select(within), within.repeat(length)
        carried = continuity.carry(model, examined, data, believed.level, mean, block, some)
        line[own] = values[own] + carried.straight
        values[own] += carried.values
        variance[within] *= carried.roughness
    flat, bridged = check.overshoots(model, found, pieces, values - line)
    bridged = ~long & (bridged | (tamed.locate(pieces.channel, pieces.start) >= 0))
    values = np.where(bridged.repeat(length), line, values)
    variance = np.where(bridged, flat, variance)

    row, column = pieces.channel.repeat(length), expand(pieces.start, length)
    values += believed.level[row, column]
    gain, std = np.sqrt(variance / posterior).repeat(length), None
    if settings.fill == "draw":
        values += gain * solver.draw_error(rng.spawn(1)[0])[wanted[believed.unknown]]
    if settings.uncertainty:
        energy = solver.error_variance(rng, _DRAWS)[wanted[believed.unknown]]
        energy *= sources.variance_inflation
        # Draws miss that the level of a long loss is lost track of.
        away = distances_to(~missing).min(0)[row, column] / (_ADRIFT * sources.sfreq)
        std = np.sqrt(gain**2 * energy + 2 * sources.drift_variance[row] * away.clip(max=1))

    others = {
        Estimator.REGRESSION: block.in_track(regressed.cut(block.offsets)),
        Estimator.LINE: block.in_track(pieces.select(bridged)),
    }
    runs, variance = _by_run(block, pieces, variance)
    estimators = {Estimator.CONDITIONAL_MEAN: runs - Runs.union(*others.values()), **others}
    converged = bool(history[-1] <= TOLERANCE)
    return Fill(runs, values, variance, estimators, std, np.sqrt(history), converged)


def _by_run(block: Block, pieces: Pieces, variance: np.ndarray) -> tuple[Runs, np.ndarray]:
    """Return the pieces as runs of the track, where those of successive epochs join up."""
    runs = block.in_track(pieces)
    run = runs.locate(pieces.channel, block.times[pieces.start])
    return runs, np.bincount(run, variance * pieces.length) / runs.length
