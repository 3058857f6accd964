"""The fill of the channels that the model knows: their mean given every inlier.

hidden = missing, and the outliers among the other samples          `inliers`
x = E[x_hidden | y - level]                                         `solve`
up to twice, only where x is implausible:
    hide the samples that it leans on, and solve again; the last time with sensor noise
variance = posterior variance x local inflation + extrapolation     `_variance`
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count

import numpy as np

from ..blocks import Block, plan
from ..bridge import bridge, distances_to
from ..fill import Estimator, Fill
from ..model.signal import SignalModel
from ..model.sources import Sources
from ..runs import Pieces, Runs, expand
from ..settings import Progress, Settings
from ..solve.posterior import Posterior
from ..solve.solver import TOLERANCE, Solver
from ..solve.variance import error_profile, posterior_variance
from ..statistics import masked_median
from ..threads import each
from ..track import Track
from .continuity import fault_within, inside_a_fault
from .level import Beside, level_beside, level_shifts
from .outliers import Outliers, find_outliers, implausible, local_inflation, lost_windows

_SENSOR_NOISE = 1e-2  # of a channel's variance; with this much, a fill amplifies nothing
_ADRIFT = 10.0  # seconds after which a lost channel's level has wandered freely


def fill_track(
    model: SignalModel,
    track: Track,
    wanted: Runs,
    long_gaps: Runs,
    settings: Settings,
    progress: Progress,
) -> Fill:
    """Estimate the samples ``wanted`` block by block, across none of the times ``long_gaps``.

    Every second block of a long stretch comes after its neighbours, and takes their fills in
    its margins as given, so that there are no seams.
    """
    blocks, done = plan(track, wanted.shared(), long_gaps), count(1)
    beside = partial(level_beside, track)

    def one(block: Block, before: Fill) -> Fill:
        data, missing = block.read(track), block.mask(track.unknown, track.n_channels)
        if block.late:
            before.put(data, block)
            missing &= ~block.mask(before.runs, len(data))
        own = block.mask(wanted, len(data)) & block.kept
        fill = fill_block(model, data, missing, block, settings, own, beside, track.searched)
        progress(next(done), len(blocks))
        return fill

    early = Fill.join(each(lambda block: one(block, Fill()), [b for b in blocks if not b.late]))
    late = each(lambda block: one(block, early), [block for block in blocks if block.late])
    return Fill.join([early, *late])


@dataclass(frozen=True, eq=False)
class Inliers:
    """A block as the solver wants it.

    Attributes
    ----------
    data : ndarray, shape (channels, columns)
        The samples less ``level``, with a straight bridge over all that is hidden.
    level : ndarray, shape (channels, columns)
    outliers : Outliers
    """

    data: np.ndarray
    level: np.ndarray
    outliers: Outliers


def inliers(
    model: SignalModel, data: np.ndarray, missing: np.ndarray, block: Block, beside: Beside | None
) -> Inliers:
    """Hide a block's outliers, and take out the level of the rest."""
    level = model.level.mean_at(block.times)
    data, runs = data - level, Runs.from_mask(missing)
    bridge(data, runs, block.lengths)
    outliers = find_outliers(model, data, runs, block.lengths)
    if (shifts := level_shifts(model, outliers, data, missing, block, beside)) is not None:
        data -= shifts
        level = level + shifts
    bridge(data, outliers.hidden, block.lengths)
    return Inliers(data, np.broadcast_to(level, data.shape), outliers)


def fill_block(
    model: SignalModel,
    data: np.ndarray,
    missing: np.ndarray,
    block: Block,
    settings: Settings,
    wanted: np.ndarray,
    beside: Beside | None = None,
    searched: bool = False,
) -> Fill:
    """Estimate some of a block's missing samples. No argument is changed.

    Parameters
    ----------
    data, missing, wanted : ndarray, shape (channels, columns)
        The block's samples, the mask of those that may not be used, and of those to return.
    beside : callable, optional
        Gives the level of a channel that a stretch does not show.
    searched : bool
        As in `Track`.

    Returns
    -------
    fill : Fill
        On the time axis of the block's track.
    """
    pieces, width = Runs.from_mask(wanted).cut(block.offsets), data.shape[1]
    if not len(pieces.channel):
        return Fill()
    rng = np.random.default_rng([settings.random_state, block.spans[0, 1]])
    clean = inliers(model, data, missing, block, beside)
    mean, hidden = clean.data, clean.outliers.hidden.to_mask(len(data), 0, width)
    posterior = Posterior(model.sources, hidden, block.lengths)
    history = posterior.fill(mean)
    outliers, noisy = _solve_again(model, clean.outliers, mean, block)

    faulty = inside_a_fault(outliers, pieces, block.offsets)
    modelled, variance = _variance(model, outliers, mean, pieces, faulty, noisy, rng)
    row, column = pieces.channel.repeat(pieces.length), expand(pieces.start, pieces.length)
    values = mean[row, column] + clean.level[row, column]
    if faulty.any():
        measured, some = data - clean.level, pieces.select(faulty)
        fault, factor = fault_within(model, outliers, measured, mean, some, block.lengths, searched)
        values[faulty.repeat(pieces.length)] += fault
        variance[faulty] *= factor

    std, sources = None, model.sources
    if settings.fill == "draw":
        gain = np.sqrt(variance / modelled).repeat(pieces.length)
        values += gain * posterior.draw_error(rng)[wanted[hidden]]
    if settings.uncertainty:
        borders, brief = np.r_[block.offsets, width], outliers.screen.windows.brief
        profile = error_profile(sources, outliers.gaps, pieces, borders, brief)
        rows, index = np.unique(row, return_inverse=True)
        away = distances_to(~missing[rows]).min(0)[index, column] / (_ADRIFT * sources.sfreq)
        drift = 2 * sources.drift_variance[row] * away.clip(max=1)
        std = np.sqrt(variance.repeat(pieces.length) * profile + drift).astype(np.float32)

    around = _surroundings(model, outliers, pieces, block)
    fill = Fill.of_pieces(block, pieces, Estimator.CONDITIONAL_MEAN, values, variance, around, std)
    return replace(fill, history=np.sqrt(history), converged=bool(history[-1] <= TOLERANCE))


def _solve_again(
    model: SignalModel, outliers: Outliers, mean: np.ndarray, block: Block
) -> tuple[Outliers, Runs]:
    """Redo, in place, the fills that are implausible.

    Returns what is hidden in the end, and the samples that were solved with sensor noise.
    """
    everyone = np.arange(len(mean))

    def solve(sources: Sources, runs: Runs) -> None:
        bridge(mean, runs, block.lengths)
        damaged = runs.shared().count_in(1, block.offsets, block.offsets + block.lengths)[0] > 0
        if damaged.any():
            columns = damaged.repeat(block.lengths)
            data, mask = mean.compress(columns, 1), runs.to_mask(len(mean), 0, len(columns))
            Solver(sources, mask.compress(columns, 1), block.lengths[damaged]).fill(data)
            mean[:, columns] = data

    wrong, wider = implausible(model, outliers, mean, block.lengths)
    if misleading := wrong - outliers.hidden:
        outliers, hidden = wider, wider.hidden
        near = hidden & misleading.shared().on(everyone)
        solve(model.sources, hidden[np.unique(hidden.locate(near.channel, near.start))])
        wrong = implausible(model, outliers, mean, block.lengths)[0]
    if wrong:
        reach = outliers.screen.windows.length
        around = Runs.of(wrong.channel, (wrong.start - reach).clip(0), wrong.stop + reach)
        wrong = outliers.hidden & around
        solve(_with_sensor_noise(model), wrong)
    return outliers, wrong


@lru_cache(maxsize=2)
def _with_sensor_noise(model: SignalModel) -> Sources:
    """Return sources that rely neither on the null space nor on an empty frequency band."""
    return model.sources.with_noise(_SENSOR_NOISE).referenced(model.reference.freed().projector)


def _variance(
    model: SignalModel,
    outliers: Outliers,
    mean: np.ndarray,
    pieces: Pieces,
    faulty: np.ndarray,
    noisy: Runs,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's posterior variance, and the error variance to expect of it.

    The second is the first times `local_inflation`, plus `_extrapolation`. Only part of a brief
    gap's error is its channel's own, so it takes the root of that factor. A piece that is
    ``faulty`` has the fault carried through it, and so is as brief as its own gap.
    """
    screened, gaps, hidden = outliers.screen, outliers.gaps, outliers.hidden
    windows, long = screened.windows, pieces.length > screened.windows.brief
    length = np.where(faulty, *(r.length[r.locate(*pieces[:2])] for r in (gaps, hidden)))
    modelled = variance = posterior_variance(
        model.sources, windows, hidden, gaps, pieces, length, rng
    )
    if noisy:
        share = noisy.overlap(pieces) / pieces.length
        sources = _with_sensor_noise(model)
        other = posterior_variance(sources, windows, hidden, gaps, pieces, length, rng)
        variance = (1 - share) * modelled + share * other
    inflation = windows.mean_over(local_inflation(model, screened), pieces)
    extra = windows.mean_over(_extrapolation(model, outliers, mean), pieces)
    return modelled, np.where(long, variance * inflation + extra, variance * np.sqrt(inflation))


def _extrapolation(model: SignalModel, outliers: Outliers, mean: np.ndarray) -> np.ndarray:
    """Return extra error variance for long fills, as (windows, channels): ``max(0, r - 2 m)**2``.

    ``r`` is the fill's RMS. ``m`` is the channel's highest RMS in the sample, or the median
    channel's at the time. Beyond twice that, a fill rests on a pattern that was never learned.
    """
    screened, statistics = outliers.screen, model.statistics
    extra, (window, row) = np.zeros(screened.lost.shape), np.nonzero(screened.lost)
    size = np.linalg.norm(lost_windows(model, screened, mean)[1], axis=1)
    seen = np.maximum(
        statistics.peak_power[row], masked_median(screened.power, screened.inlier)[window]
    )
    extra[window, row] = ((size - 2 * np.sqrt(seen)).clip(0) * statistics.scale[row]) ** 2
    return extra


def _surroundings(
    model: SignalModel, outliers: Outliers, pieces: Pieces, block: Block
) -> np.ndarray:
    """Return `Fill.surroundings`: a brief fill has its own channel's, a whole epoch the others'.

    Such fills are part of a trial that is as large with them as without, and refusing one would
    cost that trial.
    """
    screened, windows = outliers.screen, outliers.screen.windows
    others = masked_median(screened.power, ~screened.lost)[:, None]
    power = windows.mean_over(np.where(screened.lost, others, screened.power), pieces)
    whole = pieces.length == block.lengths[block.offsets.searchsorted(pieces.start, "right") - 1]
    judged = whole | (pieces.length <= windows.brief)
    return np.where(judged, power * model.statistics.scale[pieces.channel] ** 2, 0)
