"""Fitting the sensor noise to a sample whose faults nobody has marked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..blocks import Block
from ..detect.faults import by_kind, locate, may_be_suspect
from ..detect.residuals import (
    Examined,
    Screen,
    Windows,
    distrusted,
    long_losses,
    ragged_edges,
    screen,
    unexamined,
    vouched,
)
from ..fill.bridge import bridge
from ..runs import Runs
from .components import WHITE
from .gaussian import OFTEN, leave_one_out, regressions
from .level import jumps
from .noise import SensorNoise
from .sample import Sample
from .statistics import diagonals, masked_median, orthonormal
from .support import supported

_ROUNDS = 3
_SETTLED = 0.002  # the share of the windows that change in a last round, unless many are lost
_MANY = 300  # windows, of which every second one is enough, as they overlap by half
_DEGREES = (4, 50)  # of freedom of the Student-t weights, before and after faults are hidden
_WILD = 25.0  # times a channel's usual energy, which keeps a stretch out of the first round
_QUIET = 0.2  # the quantile of a channel's windows that is sound even if it loosens early on
_ORDER = 12  # of the innovation filters
_VALUES = 1 << 20  # the most samples, over all channels, that they are fitted to
_STRETCHES = 300  # clear of gaps on the median channel, which are enough for them
_AVERAGED = 0.3  # the RMS of the channels' sum, over one channel's, in nearly averaged data
_SPREAD = 2.5  # times their usual energy, from which the lost windows' residuals are no EEG


def fit_noise(
    sample: Sample, sfreq: float, *, evoked: bool, wary: bool = False
) -> tuple[SensorNoise, Sample, bool]:
    """Learn what is usual of each electrode.

    Screening and estimating alternate, as in iteratively reweighted least squares. Windows that
    are lost or faulty enter the covariance as their predictions. With ``evoked``, the windows
    are epochs, and their mean is no fault. If ``wary``, the first round leaves out the stretches
    with a wild window: two electrodes that pop together would explain each other once learned.
    The caller then searches for the faults, and ``fault_share`` is left at zero.

    Returns
    -------
    noise : SensorNoise
    sample : Sample
        With its faults hidden, its jumps in level taken out, and only its `supported` windows.
    spread : bool
        Whether the empty sums of channels would bring marked faults back.
    """
    data, mask, lengths = sample.flat
    missing, windows = Runs.from_mask(mask), Windows.over(lengths, sfreq)
    if evoked and len(lengths) >= 8:
        data = (sample.data - sample.response[:, None]).reshape(data.shape)
        bridge(data, missing, lengths)
    unit = np.sqrt(np.median(sample.usual_power) or np.mean(data**2) or 1)
    means, cosines = windows.cosines(data, np.full(len(data), unit))
    lost = long_losses(windows, missing, len(data))
    power = np.einsum("wcf,wcf->cw", cosines, cosines).astype(float)
    scale = _calm(power, (~lost | lost.all(0)).T)
    scale = np.sqrt(np.where(scale > 1e-12 * np.median(scale), scale, np.median(scale) or 1))
    cosines = cosines / scale[:, None].astype(np.float32)
    none, faulty = np.zeros(len(data)), np.zeros_like(lost)
    noise = SensorNoise(unit * scale, none, *_sums(sample, scale), *[none] * 7)
    filled = np.where(lost[..., None], 0, cosines)
    peaks = np.maximum.reduceat((power.T / scale**2 * ~lost).max(1), windows.first)
    kept = peaks <= max(_WILD if wary else np.inf, np.median(peaks))
    for number in range(_ROUNDS):
        used = kept.repeat(np.diff(windows.first, append=len(lost)))
        noise = _covariance(noise, filled, lost | faulty, cosines, lost, used)
        found = screen(noise, windows, cosines, lost)
        if not number:
            kept = np.ones_like(kept) if wary else supported(found)
            if not kept.all():
                null, exact = _sums(sample.only(kept), scale)
                noise = replace(noise, null=null, exact=exact)
        changed, faulty = np.mean(found.faulty != faulty), found.faulty
        if number and changed + lost.mean() / 200 < _SETTLED:
            break
        filled = np.where(found.believed[..., None], cosines, found.predicted)
    measured = (~lost).sum(0).clip(1)
    excess = found.energy.sum(0, where=faulty) / measured
    doubtful = may_be_suspect(noise, faulty.sum(0) / measured, excess) & (not wary)
    some = replace(found, faulty=faulty & doubtful)
    located = [f for f in locate(noise, some, data, missing, lengths) if f.kind != "movement"]
    located_share = Runs.union(*by_kind(located).values()).count(len(data)) / (~mask).sum(1).clip(1)
    found = vouched(noise, found, cosines)
    hidden = distrusted(found, missing, lengths) | unexamined(found, missing, lengths)
    filters = _innovation_filters(data, missing | hidden, lengths, noise.scale)
    hidden |= ragged_edges(filters, data, missing, lengths, sfreq)
    noise = replace(
        noise,
        power=found.power.sum(0, where=~lost & ~faulty) / (~lost & ~faulty).sum(0).clip(1),
        loudest=np.max(found.power, axis=0, where=~lost & ~faulty, initial=1),
        fault_power=found.energy.sum(0, where=faulty) / measured,
        fault_share=located_share,
        swing=_swing(found, means, noise.scale),
        filters=filters,
    )
    hidden_mask = hidden.to_mask(len(data), 0, data.shape[1]).reshape(sample.missing.shape)
    examined = Examined(missing | hidden, hidden, found, means)
    if (course := jumps(examined, noise.swing, mask, Block.of(lengths))) is not None:
        sample = replace(sample, data=sample.data - course.reshape(sample.data.shape))
    return noise, sample.hiding(hidden_mask).only(kept), _spread(noise, found, cosines)


def _sums(sample: Sample, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `SensorNoise.null` and `SensorNoise.exact`."""
    exact = np.eye(len(scale))
    if sample.step_covariance is not None:
        steps = sample.step_covariance / np.outer(scale, scale)
        exact = np.linalg.inv(steps / (np.median(steps.diagonal()) or 1) + 1e-7 * exact)
    return orthonormal(sample.empty_sums(_AVERAGED) * scale), exact


def _calm(energy: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return each row's median, among the windows that are not far above its quiet ones."""
    quiet = masked_median(energy, used, _QUIET)
    return masked_median(energy, used & (energy <= 4 * quiet[:, None]))


def _covariance(
    noise: SensorNoise,
    filled: np.ndarray,
    hidden: np.ndarray,
    cosines: np.ndarray,
    lost: np.ndarray,
    used: np.ndarray,
) -> SensorNoise:
    """Return ``noise`` with the Student-t covariance of (windows, channels, cosines) ``filled``."""
    n_windows, n_channels, count = filled.shape
    if n_windows > _MANY:
        filled, hidden, cosines, lost, used = (
            x[::2] for x in (filled, hidden, cosines, lost, used)
        )
    load = np.einsum("wcf,wcf->w", filled, filled)
    degrees = _DEGREES[int(noise.usual.any())]
    weights = (
        (degrees + 1) / (degrees + load / (np.median(load) or 1)) * (1 - hidden.mean(1)) * used
    )
    weights /= weights.sum() or 1
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    flat = np.multiply(filled.swapaxes(0, 1), roots, order="C").reshape(n_channels, -1)
    # Not at first: predictions from a donor that is noisy would vouch for its noise.
    if noise.usual.any() and hidden.mean(0).max() > OFTEN:
        gone = hidden.T.repeat(count, axis=1)
        for row, predicted in regressions(flat.astype(float), gone, OFTEN):
            flat[row, gone[row]] = predicted[gone[row]]
    covariance = (flat @ flat.T).astype(float)
    # Predictions lack the channel's own noise, and few windows overstate every tie.
    own = noise.own if noise.usual.any() else np.full(n_channels, 0.1)
    few = n_channels / (n_channels + n_windows * count / 4)
    diagonals(covariance)[:] += own * (weights @ hidden) + few**2
    noise = replace(noise, covariance=covariance)
    scores = noise.precision.astype(np.float32) @ cosines
    residual, variance = leave_one_out(noise.precision, scores, hidden)
    ratio = np.einsum("wcf,wcf->cw", residual, residual) / variance.T
    calm = ~lost.T & (ratio < 5 * _calm(ratio, ~lost.T)[:, None])
    weights = calm * weights / (variance.T * diagonals(noise.precision)[:, None]) ** 2
    usual = np.sum(ratio * weights, axis=1) / weights.sum(1).clip(1e-30)
    return replace(noise, usual=np.where(usual > 1e-6, usual, 1))


def _innovation_filters(
    data: np.ndarray, unknown: Runs, lengths: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Fit each channel's autoregression on stretches clear of gaps, trimming what it misses."""
    size, n_channels = min(_ORDER, lengths.min() // 4) + 1, len(data)
    count = min(_VALUES // (n_channels * size), 2000, data.shape[1])
    starts = np.linspace(0, data.shape[1] - size, count).astype(int)
    starts = starts[starts % lengths[0] + size <= lengths[0]]
    used = unknown.count_in(n_channels, (starts - 1).clip(0), starts + size + 1) == 0
    step = max(int(np.median(used.sum(1))) // _STRETCHES, 1)
    starts, used = starts[::step], used[:, ::step]
    lagged = data.take(np.arange(size)[:, None] + starts, axis=1)
    # Only differences count, so that a filter is blind to its channel's level.
    lagged -= lagged.mean(1, keepdims=True)
    lagged *= (used / scale[:, None])[:, None]
    enough, kept = used.sum(1) > 10 * size, used
    filters, rows, some = np.empty((n_channels, size)), np.arange(n_channels), lagged
    for _ in range(3):
        covariance = some @ some.swapaxes(1, 2) / kept[rows].sum(1).clip(1)[:, None, None]
        covariance += WHITE * np.eye(size) + 1
        found = np.linalg.solve(covariance, np.eye(size, 1)[None])[..., 0]
        found -= found.mean(1, keepdims=True)
        filters[rows] = found / np.sqrt(found[:, :1].clip(1e-30))
        squares = (filters[:, None] @ lagged)[:, 0] ** 2
        last, kept = kept, used & (squares < 50 * masked_median(squares, used)[:, None] + 1)
        rows = np.flatnonzero((kept != last).any(1))
        some = lagged[rows] * kept[rows, None]
    return np.where(enough[:, None], filters / scale[:, None], 0)


def _swing(found: Screen, means: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the robust deviation of the change in level from a stretch's start to its end."""
    first = found.windows.first
    last = np.r_[first[1:], len(means)] - 1
    used = found.believed[first] & found.believed[last]
    return np.maximum(1.48 * masked_median(np.abs(means[last] - means[first]).T, used.T), scale / 2)


def _spread(noise: SensorNoise, found: Screen, cosines: np.ndarray) -> bool:
    """Tell whether the empty sums imply lost windows that are mostly faults.

    Then the faults are older than those sums, as when marks are made after ICA. A single window
    seldom shows this, but their median does.
    """
    hidden = ~found.believed
    some = found.lost.any(1) & (hidden.sum(1) <= noise.null.shape[1])
    if not some.any() or 2 * noise.null.shape[1] > len(noise.null):
        return False
    exact = leave_one_out(noise.exact, noise.exact @ cosines[some], hidden[some])[0]
    energy = np.sum((cosines[some] - exact - found.predicted[some]) ** 2, axis=2)
    ratio = energy / noise.expected(found.variance[some])
    return bool(np.median(ratio[found.lost[some]]) > _SPREAD)
