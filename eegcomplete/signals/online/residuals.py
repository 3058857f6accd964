"""The outlier test of a stream's last window.

`robust.screen` decides. It is slow beside the rest of a hop, so it is called only if a channel's
leave-one-out residual comes near its limits, and the weights of those residuals are kept while the
same channels are hidden.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ..model.signal import SignalModel
from ..robust.outliers import inflation_around
from ..robust.screen import may_fail, screen
from ..windows import Windows, window_length

# An outlier is an inlier again once its residual energy is below either of: a multiple of what is
# expected, and a share of the median channel's variance.
_CALM = (4.0, 0.1)
_SILENT = 1e-4  # of the usual power; below it in most channels, the model does not fit
_SLOW = (0.7, 0.95)  # the shares of a residual's energy in a parabola, over which it becomes slow
_SPREADS = 0.2  # the share of an event that a channel's neighbours show, if it is the brain's
_ALIKE = 0.7  # and their correlation with it
_BRIEF = 0.2  # a residual's median square over its mean square, below which the event is over
# A rhythm has this share of its energy in so many adjacent cosines, of the lowest so many. The
# cosines of a window lie 1 Hz apart.
_RHYTHMIC, _RHYTHM_WIDTH, _RHYTHM_TOP = 0.7, 5, 19


def hop_length(sfreq: float) -> int:
    """Return the samples in a hop, which is half a window."""
    return window_length(sfreq) // 2


def carried(values: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (times, channels) values with each NaN holding the one before, and for how long.

    ``last`` comes before the first row.
    """
    times = np.arange(1, len(values) + 1)[:, None]
    source = np.maximum.accumulate(np.where(np.isnan(values), 0, times))
    return np.concatenate([last[None], values])[source, np.arange(len(last))], times - source


class Outcome(NamedTuple):
    """For each channel: whether it fails, whether it passes with ease, and `local_inflation`."""

    outlier: np.ndarray
    calm: np.ndarray
    inflation: np.ndarray


class Shape(NamedTuple):
    """What each channel's residual looks like in one window.

    Attributes
    ----------
    slowness : ndarray
        From 0 to 1, how far it is a parabola.
    smooth : ndarray of bool
        Apart from a parabola, it is as small as an inlier's.
    like_eeg : ndarray of bool
        It is a rhythm, or as brief as a spike, or the neighbours show a part of it. The brain
        makes all three, even if the calibration never saw their pattern.
    """

    slowness: np.ndarray
    smooth: np.ndarray
    like_eeg: np.ndarray

    @property
    def only_slow(self) -> np.ndarray:
        """The channels in which a fill would cost more above 1 Hz than the fault does."""
        return (self.slowness == 1) | ((self.slowness > 0) & self.smooth)


class WindowTest:
    """Tests windows of two hops, as (times, channels) less the level."""

    def __init__(self, model: SignalModel) -> None:
        sfreq, length = model.sources.sfreq, 2 * hop_length(model.sources.sfreq)
        self._spatial, self._windows = model.spatial, Windows.over(np.array([length]), sfreq)
        self._basis = self._windows.transform(np.eye(length))[:, 1:]
        self._brief = self._windows.brief
        above = np.arange(self._basis.shape[1])[:, None] - np.arange(
            _RHYTHM_TOP - _RHYTHM_WIDTH + 1
        )
        self._bands = ((above >= 0) & (above < _RHYTHM_WIDTH)).astype(float)  # (cosines, bands)
        self._parabolas = np.linalg.qr(np.vander(np.linspace(-1, 1, length), 3))[0]
        near = model.spatial.neighbours**2 * (1 - np.eye(len(model.rms)))
        self._near = near / near.sum(1, keepdims=True).clip(1e-300)
        self._kept: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def run(self, window: np.ndarray, lost: np.ndarray, outlier: np.ndarray) -> Outcome:
        """Test a window with estimates for its ``lost`` samples, given the known outliers."""
        spatial, long = self._spatial, self._long(lost)
        cosines = window.T.dot(self._basis) / spatial.scale[:, None]
        # Where many channels failed together, none is known to be the cause.
        many = 4 * np.count_nonzero(outlier) > len(outlier)
        hidden, failed = long if many else long | outlier, np.zeros_like(long)
        weights, variance = self.given(hidden)
        residual = weights.dot(cosines)
        energy = np.einsum("cf,cf->c", residual, residual)
        ratio = energy / spatial.calibrated(variance)
        if many or np.count_nonzero(may_fail(spatial, energy, ratio) & ~hidden):
            single = cosines.clip(-1e6, 1e6).astype(np.float32)
            found = screen(spatial, self._windows, single[None], hidden[None])
            failed, energy, ratio = found.outlier[0], found.energy[0], found.ratio[0]
        silent = (np.einsum("cf,cf->c", cosines[:, 2:], cosines[:, 2:]) < _SILENT) & ~long
        if 4 * np.count_nonzero(silent) > 3 * len(silent):
            failed = ~long
        inlier = ~(hidden | failed)
        usual = np.sort(ratio[inlier])
        common = max(usual[len(usual) // 2], 1) if len(usual) else 1
        calm = (ratio < _CALM[0] * common) | (energy < _CALM[1] * spatial.median_variance)
        return Outcome(failed, calm & ~(long | failed), inflation_around(spatial, ratio, inlier))

    def residuals(self, window: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return each channel less its prediction from those that are not ``hidden``."""
        scale = self._spatial.scale
        return (window / scale).dot(self.given(hidden)[0].T) * scale

    def spreads(self, event: np.ndarray) -> np.ndarray:
        """Tell in which channels one sample's ``event`` is shared by the neighbours."""
        return self._near.dot(event) * event > _SPREADS * event**2

    def describe(self, window: np.ndarray, hidden: np.ndarray) -> Shape:
        """Describe the residuals of the ``hidden`` channels. For the others, all is zero."""
        rows, n_channels = hidden.nonzero()[0], len(hidden)
        residual = self.residuals(window, hidden)[:, rows]
        fast, around = self._fast(residual), self._fast(window.dot(self._near[rows].T))
        energy = _products(fast, fast)
        expected = self._spatial.calibrated(self.given(hidden)[1]) * self._spatial.scale**2
        least = np.maximum(_SPREADS * energy, _ALIKE * np.sqrt(energy * _products(around, around)))
        shared = _products(fast, around) > least
        slow_share = 1 - energy / (_products(residual, residual) + 1e-300)

        shape = Shape(np.zeros(n_channels), *np.zeros((2, n_channels), bool))
        shape.slowness[rows] = np.interp(slow_share, _SLOW, [0, 1])
        shape.smooth[rows] = energy < _CALM[0] * len(window) * expected[rows]
        shape.like_eeg[rows] = shared | _is_brief(residual) | self._is_rhythm(fast, energy)
        return shape

    def _fast(self, values: np.ndarray) -> np.ndarray:
        """Return each column of a window less its best parabola."""
        return values - self._parabolas.dot(self._parabolas.T.dot(values))

    def _is_rhythm(self, values: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Tell which columns of a window have most of their ``energy`` in one narrow band."""
        bands = (values.T.dot(self._basis) ** 2).dot(self._bands)
        return len(values) * bands.max(1) > _RHYTHMIC * energy

    def _long(self, lost: np.ndarray) -> np.ndarray:
        """Tell which channels lost too much, in too few gaps, for estimates to stand in."""
        if not np.count_nonzero(lost):
            return np.zeros(lost.shape[1], bool)
        count, gaps = lost.sum(0), (lost[1:] > lost[:-1]).sum(0) + lost[0]
        return (count > self._brief) & (2 * count > self._brief * gaps)

    def given(self, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `leave_one_out_matrix`, in units of `Spatial.scale`."""
        if (key := hidden.tobytes()) in self._kept:
            return self._kept[key]
        if len(self._kept) > 1:  # a hop asks for up to two masks
            del self._kept[next(iter(self._kept))]
        self._kept[key] = leave_one_out_matrix(self._spatial.precision, hidden)
        return self._kept[key]


def leave_one_out_matrix(
    precision: np.ndarray, hidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `leave_one_out` for one set of ``hidden`` channels as a matrix, and its variances."""
    schur, information, rows = precision, precision.diagonal(), hidden.nonzero()[0]
    if len(rows):
        cross = precision.take(rows, 0)
        inverse = dposv(cross.take(rows, 1), np.eye(len(rows)))[1]
        own, variance = inverse.dot(cross), inverse.diagonal()
        schur = precision - cross.T.dot(own)
        information = schur.diagonal().copy()
        schur[rows], information[rows] = own / variance[:, None], 1 / variance
    return schur / information[:, None], 1 / information


def _products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the inner product of each column with its counterpart."""
    return np.einsum("tc,tc->c", one, other)


def _is_brief(values: np.ndarray) -> np.ndarray:
    """Tell which columns lie near their median for most of the time."""
    middle = len(values) // 2
    squares = (values - np.sort(values, axis=0)[middle]) ** 2
    return len(values) * np.sort(squares, axis=0)[middle] < _BRIEF * squares.sum(0)
