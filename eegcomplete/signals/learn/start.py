"""Where EM starts: a sample's outliers, found before any sources are known.

The outlier test needs a covariance, and the covariance must hold no outliers. So the two
alternate, as in iteratively reweighted least squares. Hidden windows enter as their predictions.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Block
from ..bridge import bridge
from ..model.gaussian import OFTEN, conditional_mean, leave_one_out, regressions
from ..model.reference import Reference
from ..model.signal import OutlierStatistics
from ..model.spatial import Spatial
from ..robust.edges import edge_filters, islands, ragged_edges
from ..robust.level import jumps
from ..robust.outliers import Outliers, outlier_samples
from ..robust.screen import Screen, clear_consistent, screen
from ..runs import Runs
from ..statistics import calm_median, detrended, diagonals, masked_median
from ..threads import each
from ..windows import Windows, energy_of
from .sample import Sample, damaged_batches
from .support import supported

_ROUNDS = 2  # after the first
_SETTLED = 0.002  # the share of the windows that change in a last round, unless many are lost
_MANY = 300  # windows, of which every second one is enough, as they overlap by half
_DEGREES = (4, 50)  # of freedom of the Student-t weights, before and after outliers are hidden
_FIRST_RESIDUAL = 0.1  # of a channel's variance, until its residual has been measured
_SPARE = 0.02  # the share of the samples that learning can spare in `islands`
_FAULTY = 2.5  # the ratio of the lost windows' residual energy from which they are no EEG


@dataclass(frozen=True, eq=False)
class Start:
    """A sample without its outliers, and what its windows showed.

    Attributes
    ----------
    sample : Sample
        With its outliers hidden, its jumps in level taken out, and only its `supported` windows.
    reference : Reference or None
    spatial : Spatial
        From the Student-t covariance of the windows.
    swing : ndarray, shape (channels,)
        As in `Level`.
    filters : ndarray, shape (channels, taps)
        As in `OutlierStatistics`.
    screen : Screen
    cosines : ndarray, shape (windows, channels, frequencies)
    weights : ndarray, shape (windows,)
        The weight of each window in the covariance.
    """

    sample: Sample
    reference: Reference | None
    spatial: Spatial
    swing: np.ndarray
    filters: np.ndarray
    screen: Screen
    cosines: np.ndarray
    weights: np.ndarray

    @property
    def outlier_power(self) -> np.ndarray:
        """As in `OutlierStatistics`."""
        measured = np.count_nonzero(~self.screen.lost, axis=0).clip(1)
        return self.screen.energy.sum(0, where=self.screen.outlier) / measured

    @cached_property
    def projector(self) -> np.ndarray:
        """The reference's ``P``, or the identity where the sample does not show it."""
        return self.reference.projector if self.reference else np.eye(len(self.swing))

    def referenced(self, windows: np.ndarray) -> np.ndarray:
        """Return ``P x`` for (channels, windows, times), whose fills need not satisfy it."""
        removes_nothing = self.projector.trace() > len(windows) - 0.5
        return windows if removes_nothing else np.tensordot(self.projector, windows, 1)

    def predict_long_losses(self, n_windows: int | None = None) -> None:
        """Replace the bridges over long losses by what the other channels predict at each instant.

        The sample is changed in place, in all of its windows or in the first ``n_windows``.
        """
        windows, missing = self.sample.data[:, :n_windows], self.sample.missing[:, :n_windows]
        n_channels, _, length = windows.shape
        precision = self.spatial.precision / np.outer(self.spatial.scale, self.spatial.scale)

        def one(batch: np.ndarray) -> None:
            runs = Runs.from_mask(missing.take(batch, 1).reshape(n_channels, -1))
            if long := runs[runs.length > length / 10]:
                data = windows.take(batch, 1)
                waves, flat = detrended(data).reshape(n_channels, -1), data.reshape(n_channels, -1)
                lost = long.to_mask(n_channels, 0, flat.shape[1])
                guess = conditional_mean(precision, waves.T, lost.T).T
                rest = flat - guess
                bridge(rest, runs, np.full(len(batch), length))
                flat[lost] = guess[lost] + rest[lost]
                windows[:, batch] = data

        each(one, damaged_batches(missing))

    def statistics(self, spatial: Spatial) -> OutlierStatistics:
        """Return the windows' statistics, calibrated for the fitted model's ``spatial``."""
        screened, inlier = self.screen, self.screen.inlier
        return OutlierStatistics(
            scale=spatial.scale,
            calibration=_calibration(spatial, self.cosines, screened.lost, ~inlier, self.weights),
            mean_power=screened.power.sum(0, where=inlier) / inlier.sum(0).clip(1),
            peak_power=np.max(screened.power, axis=0, where=inlier, initial=1),
            outlier_power=self.outlier_power,
            filters=self.filters,
        )


def start(sample: Sample, sfreq: float, *, evoked: bool) -> Start:
    """Screen a sample. With ``evoked``, its windows are epochs, and their mean is no outlier."""
    data, mask, lengths = sample.flat
    missing, windows = Runs.from_mask(mask), Windows.over(lengths, sfreq)
    if evoked and len(lengths) >= 8:
        data = (sample.data - sample.response[:, None]).reshape(data.shape)
        bridge(data, missing, lengths)
    unit = np.sqrt(np.median(sample.median_power) or np.mean(data**2) or 1)
    means, cosines = windows.cosines(data, np.full(len(data), unit))
    lost = windows.lost(missing, len(data))
    power = calm_median(energy_of(cosines).T, (~lost | lost.all(0)).T)
    scale = np.sqrt(np.where(power > 1e-12 * np.median(power), power, np.median(power) or 1))
    cosines = cosines / scale[:, None].astype(np.float32)

    reference = Reference.of(sample.data, sample.missing)
    spatial = Spatial.of(np.eye(len(data)), unit * scale, reference)
    everything = np.ones(len(lengths), bool)
    spatial, screened, _ = _round(spatial, windows, cosines, lost, everything, None)
    if not (kept := supported(screened)).all():
        reference = Reference.of(sample.data[:, kept], sample.missing[:, kept])
        covariance = spatial.covariance * np.outer(spatial.scale, spatial.scale)
        spatial = Spatial.of(covariance, spatial.scale, reference, spatial.calibration)
    for _ in range(_ROUNDS):
        last = screened
        spatial, screened, weights = _round(spatial, windows, cosines, lost, kept, last)
        if np.mean(screened.outlier != last.outlier) + lost.mean() / 200 < _SETTLED:
            break
    screened = clear_consistent(spatial, screened, cosines)
    if reference and _null_space_returns_faults(spatial, screened, cosines):
        reference = reference.freed()

    faults = outlier_samples(screened, missing, lengths) | _untested(windows, missing, lengths)
    filters = edge_filters(data, missing | faults, lengths, spatial.scale)
    faults |= ragged_edges(filters, data, missing, lengths, sfreq)
    swing = _swing(screened, means, spatial.scale)
    outliers = Outliers(missing, faults - missing, screened, means)
    if (course := jumps(outliers, swing, mask, Block.of(lengths))) is not None:
        sample = replace(sample, data=sample.data - course.reshape(sample.data.shape))
    sample = sample.hiding(faults).only(kept)
    return Start(sample, reference, spatial, swing, filters, screened, cosines, weights)


def _round(
    spatial: Spatial,
    windows: Windows,
    cosines: np.ndarray,
    lost: np.ndarray,
    kept: np.ndarray,
    last: Screen | None,
) -> tuple[Spatial, Screen, np.ndarray]:
    """Return the covariance of the stretches ``kept``, the screen of all, and their weights."""
    used = kept.repeat(np.diff(windows.first, append=len(lost)))
    if last is None:
        hidden, filled = lost, np.where(lost[..., None], 0, cosines)
        weights, residual = _weights(filled, hidden, used, _DEGREES[0]), None
    else:
        hidden, filled = ~last.inlier, np.where(last.inlier[..., None], cosines, last.predicted)
        weights, residual = _weights(filled, hidden, used, _DEGREES[1]), spatial.residual_variance
    spatial = replace(spatial, covariance=_covariance(filled, hidden, weights, residual))
    spatial = replace(spatial, calibration=_calibration(spatial, cosines, lost, hidden, weights))
    return spatial, screen(spatial, windows, cosines, lost), weights


def _weights(filled: np.ndarray, hidden: np.ndarray, used: np.ndarray, degrees: int) -> np.ndarray:
    """Return the windows' Student-t weights, times their measured share; they sum to one."""
    load = np.einsum("wcf,wcf->w", filled, filled)
    weights = used * (1 - hidden.mean(1)) / (degrees + load / (np.median(load) or 1))
    if len(weights) > _MANY:
        weights[1::2] = 0
    return weights / (weights.sum() or 1)


def _covariance(
    filled: np.ndarray, hidden: np.ndarray, weights: np.ndarray, residual: np.ndarray | None
) -> np.ndarray:
    """Return the weighted covariance of (windows, channels, cosines) ``filled``.

    Predictions lack a channel's ``residual`` variance, which is added back. Few windows overstate
    every correlation, so the diagonal is raised for them.
    """
    (n_windows, n_channels, count), used = filled.shape, weights > 0
    roots = np.sqrt(weights[used], dtype=np.float32)[:, None]
    flat = np.multiply(filled[used].swapaxes(0, 1), roots, order="C").reshape(n_channels, -1)
    # Not in the first round: predictions from a donor that is noisy would learn its noise.
    if residual is not None and hidden[used].any() and hidden[used].mean(0).max() > OFTEN:
        gone = hidden[used].T.repeat(count, axis=1)
        for row, predicted in regressions(flat.astype(float), gone, OFTEN):
            flat[row, gone[row]] = predicted[gone[row]]
    covariance = (flat @ flat.T).astype(float)
    few = n_channels / (n_channels + n_windows * count / 4)
    lacking = (_FIRST_RESIDUAL if residual is None else residual) * (weights @ hidden)
    diagonals(covariance)[:] += lacking + few**2
    return covariance


def _calibration(
    spatial: Spatial, cosines: np.ndarray, lost: np.ndarray, hidden: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each channel's mean residual energy in its calm windows, over the model's variance."""
    used, precision = weights > 0, spatial.precision
    if not used.any():
        return np.ones(len(precision))
    scores = precision.astype(np.float32) @ cosines[used]
    residual, variance = leave_one_out(precision, scores, hidden[used])
    ratio, measured = (energy_of(residual) / variance).T, ~lost[used].T
    calm = measured & (ratio < 5 * calm_median(ratio, measured)[:, None])
    weights = calm * weights[used] / (variance.T * diagonals(precision)[:, None]) ** 2
    mean = np.sum(ratio * weights, axis=1) / weights.sum(1).clip(1e-30)
    return np.where(mean > 1e-6, mean, 1)


def _untested(windows: Windows, missing: Runs, lengths: np.ndarray) -> Runs:
    """Return the measured samples that no test reaches.

    Those are the pieces beside long losses that are too short to hold a window; and the islands
    between two gaps, unless the losses are so scattered that most samples lie in such islands.
    """
    between = islands(missing)
    if between.length.sum() > _SPARE * lengths.sum() * len(np.unique(missing.channel)):
        between = Runs()
    long = missing[missing.length > windows.brief]
    everything = Runs.of(np.unique(long.channel), 0, lengths.sum())
    row, first, last = (everything - long).cut(np.cumsum(lengths))
    following = np.r_[windows.starts, lengths.sum()][np.searchsorted(windows.starts, first)]
    short = following + windows.length > last
    return between | Runs.of(row[short], first[short], last[short])


def _swing(screened: Screen, means: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the robust deviation of the change in level from a stretch's start to its end."""
    first = screened.windows.first
    last = np.r_[first[1:], len(means)] - 1
    used = screened.inlier[first] & screened.inlier[last]
    return np.maximum(1.48 * masked_median(np.abs(means[last] - means[first]).T, used.T), scale / 2)


def _null_space_returns_faults(spatial: Spatial, screened: Screen, cosines: np.ndarray) -> bool:
    """Tell whether the lost windows that ``N'x = 0`` implies are mostly outliers.

    Then the marked faults are older than the null space, as when marks are made after ICA. A
    single window seldom shows this, but their median does.
    """
    hidden, nullity = ~screened.inlier, spatial.null.shape[1]
    some = screened.lost.any(1) & (hidden.sum(1) <= nullity)
    if not some.any():
        return False
    exact = leave_one_out(spatial.exact, spatial.exact @ cosines[some], hidden[some])[0]
    energy = energy_of(cosines[some] - exact - screened.predicted[some])
    ratio = energy / spatial.calibrated(screened.variance[some])
    return bool(np.median(ratio[screened.lost[some]]) > _FAULTY)
