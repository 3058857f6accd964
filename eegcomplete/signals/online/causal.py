"""Filling from the past and present alone: a Kalman filter, with a level and robust to outliers.

The filter holds the sources. This module adds the model's other two terms. A channel becomes an
outlier, and is hidden from the filter, when its innovation fails a gate or its last window fails
`robust.screen`. The level drifts with the inliers, and jumps to meet an outlier once that follows
the other channels again.

Time passes in hops of half a window. Every step is counted in samples from the start, so no
result depends on where a chunk ends.
"""

from __future__ import annotations

from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np

from ..model.signal import SignalModel
from .drift import Drift
from .errors import Errors
from .kalman import Kalman
from .predictor import Predictor
from .residuals import WindowTest, carried, hop_length, leave_one_out_matrix

_SUDDEN = 10.0  # standard deviations of a channel's innovation, given the other channels'
_LARGE = 1.0  # and times its RMS, without which an innovation does no harm
_FAR = 6.0  # times its spread, from which an innovation is no EEG even if many channels share it
_GLITCH, _GLITCH_SIZE = 3, 30.0  # the most samples, and the least size in spreads, as in `scan`
# Times a channel's RMS: the innovation with which a spike begins, and the height that it reaches.
_SPIKE_ONSET, _SPIKE_HEIGHT = 2.0, 8.0
_TAIL = 12  # hops, about 3 s, after which an outlier's slope is drift and no longer a pop's tail
_ROUGHER = 2.0  # the power of a channel's steps over the usual, from which it has hiss
_OTHER_OFFSETS = 3.0  # times its spread, by which the median channel misses a level of another run


class Estimate(NamedTuple):
    """What the filter makes of some samples. The arrays broadcast to (times, channels).

    Attributes
    ----------
    signal, level : ndarray
        Their sum is the sample, or its estimate where it is hidden.
    variance, level_variance : ndarray
        The expected squared errors of the two, where a sample is hidden.
    outlier : ndarray of bool
        The channels that are hidden for a fault.
    spared, gradual : ndarray
        As in `CausalFill`.
    glitch : ndarray of bool
        The measured samples that are corrupt.
    """

    signal: np.ndarray
    level: np.ndarray
    variance: np.ndarray
    level_variance: np.ndarray
    outlier: np.ndarray
    spared: np.ndarray
    gradual: np.ndarray
    glitch: np.ndarray


class CausalFill:
    """The state of a model's channels in a stream. Its size does not grow.

    Attributes
    ----------
    outlier : ndarray of bool
        The channels that are hidden for a fault.
    settled : ndarray of bool
        The channels that have been inliers at their present level, so that an outlier in them is
        a fault and not merely another offset.
    gradual : ndarray
        From 0 to 1, how far each outlier is a slow departure from its level.
    spared : ndarray
        The residual, in multiples of its RMS, below which an outlier does not begin to be
        replaced. It is infinite for one that is only slow, or that looks like EEG while the search
        has not found it faulty.
    """

    def __init__(self, model: SignalModel) -> None:
        predictor, n_channels = Predictor.of(model.sources), len(model.rms)
        self._model, self._hop = model, hop_length(model.sources.sfreq)
        self._kalman, self._drift = Kalman(predictor), Drift(model, self._hop)
        self._errors, self._test = Errors(model, predictor), WindowTest(model)
        self._mixing, self._unmixing = predictor.mixing, predictor.unmixing
        self._spread = np.maximum(model.level.spread, model.rms)
        self._least = _LARGE * model.rms
        self._roughest = np.maximum(model.rms**2, model.reference.covariance.diagonal())
        self._usual_steps = np.zeros(n_channels)  # each channel's roughness when last an inlier
        # The last window: the samples and their estimates less the level, and the innovations'
        # squares over their variances. The present hop is its second half.
        self._window = np.zeros((3, 2 * self._hop, n_channels))
        self._lost = np.ones((2 * self._hop, n_channels), bool)
        self._time, self._shared, self._started = 0, 0, False
        self.outlier, self.settled = np.zeros((2, n_channels), bool)
        self._jumped_at = -2 * self._hop
        self._none = np.zeros(n_channels, bool)
        self._outlier_at, self._glitch_until = np.zeros((2, n_channels), np.int64)
        self._unknown, self._level_variance, self.gradual, self.spared = np.zeros((4, n_channels))
        self._limit = np.full(n_channels, _SUDDEN**2)

    @property
    def level(self) -> np.ndarray:
        """Each channel's level at the start of this hop."""
        return self._drift.course[0]

    @property
    def unseen(self) -> np.ndarray:
        """The samples for which each channel has now been hidden."""
        return self._errors.hidden_for(self._time)

    def run(self, samples: np.ndarray, lost: np.ndarray) -> Estimate:
        """Take the next (times, channels) samples, within one hop. ``lost`` ones are ignored."""
        parts = []
        while len(samples):
            parts.append(self._until_gate(samples, lost))
            count = len(parts[-1].signal)
            samples, lost = samples[count:], lost[count:]
        if len(parts) == 1:
            return parts[0]
        whole = [np.broadcast_arrays(*part) for part in parts]
        return Estimate(*map(np.concatenate, zip(*whole, strict=True)))

    def end_hop(self, faulty: np.ndarray) -> None:
        """Test the last window and steer the level. The channels ``faulty`` are outliers anyway."""
        hop, (measured, signal, squares) = self._hop, self._window
        measured = np.where(self._lost, signal, measured)
        if np.count_nonzero(self.outlier) and np.count_nonzero(gaps := self._lost & self.outlier):
            # A fault goes on through its gaps; bare estimates there would look like spikes.
            last = carried(
                np.where(self._lost, np.nan, measured - signal), np.zeros(len(self.outlier))
            )
            measured += np.where(gaps, last[0], 0)
        window = self._test.run(measured, self._lost, self.outlier)
        if self._time >= 2 * hop:
            residual, failed = measured - signal, window.outlier | faulty
            late = failed & ~self.outlier
            if np.count_nonzero(self.outlier):
                self._readmit(window.calm & ~faulty, residual)
            if np.count_nonzero(late):
                self._hide_late(late)
            inlier = window.calm & ~self.outlier
            self.settled, self._unknown = self.settled | inlier, np.where(inlier, 0, self._unknown)
            np.copyto(self._usual_steps, _roughness(signal[:hop]), where=inlier)
            if np.count_nonzero(self.outlier):
                shape = self._test.describe(measured, self.outlier)
                self.gradual = shape.slowness
                self.spared = np.where(shape.only_slow | (shape.like_eeg & ~faulty), np.inf, 0)
                self._follow_slopes(shape.smooth, residual)
            self._errors.inflate(window.inflation)
        seen = ~(self.outlier | self._lost[hop:].all(0))
        mean = signal[hop:].sum(0) / hop
        self._drift.steer(mean, *self._test.given(~seen), seen)
        self._limit = _SUDDEN**2 * np.maximum(squares.sum(0) / (2 * hop), 1)
        self._level_variance = self._unknown
        if np.count_nonzero(unseen := self.unseen):
            self._level_variance = self._unknown + self._drift.variance(unseen + hop * (unseen > 0))
        self._window[:, :hop], self._lost[:hop] = self._window[:, hop:], self._lost[hop:]

    def typical_drift(self, unseen: float) -> float:
        """Return the variance of the median channel's level after some samples unseen."""
        return float(np.median(self._drift.variance(np.full(len(self._spread), unseen))))

    def frozen(self) -> CausalFill:
        """Return a copy that keeps what `inherit` reads as it is now."""
        frozen = copy(self)
        frozen._drift, frozen._errors = deepcopy(self._drift), copy(self._errors)
        return frozen

    def inherit(self, other: CausalFill, own: np.ndarray, theirs: np.ndarray) -> None:
        """Go on, in the rows ``own``, from what an earlier model's filter knew of ``theirs``."""
        self._drift.inherit(other._drift, own, theirs)
        self._errors.inherit(other._errors, own, theirs, other._time)
        self.outlier = self.outlier.copy()
        for name in ("outlier", "settled", "gradual", "spared", "_unknown", "_usual_steps"):
            getattr(self, name)[own] = getattr(other, name)[theirs]
        self._started = True

    def _until_gate(self, samples: np.ndarray, lost: np.ndarray) -> Estimate:
        """Take the samples before the first that fails the gate, or else that one alone."""
        if first := not self._started:
            self._start(samples[0], lost[0])
            samples, lost = samples[:1], lost[:1]
        at, before = self._time % self._hop, copy(self._kalman)
        level = self._drift.course[at : at + len(samples)]
        measured, hidden = samples - level, lost | self.outlier
        found = self._kalman.filter(np.where(hidden, 0, measured), hidden)
        squares = found.scores**2 / found.precision
        shared, self._shared = self._shared, 0
        if np.count_nonzero(over := squares > self._limit):
            over &= np.abs(found.scores) > self._least * found.precision
            if len(times := over.nonzero()[0]):
                self._kalman, count = before, max(times[0], 1)
                lost, hidden, measured = lost[:count], hidden[:count], measured[:count]
                if not times[0]:
                    hidden = self._gate(measured[0], hidden[0], shared)[None]
                level = self._drift.course[at : at + count]
                measured = samples[:count] - level
                found = self._kalman.filter(np.where(hidden, 0, measured), hidden)
                squares = found.scores**2 / found.precision
        place = slice(self._hop + at, self._hop + at + len(lost))
        self._window[0, place] = found.signal if self._shared else measured
        self._window[1, place], self._window[2, place] = found.signal, squares
        self._lost[place] = lost
        variance = self._errors.variance(hidden, found.variance, self._time)
        glitch = self._glitches(measured, found.signal, lost)
        self._time += len(lost)
        if first:
            self.settled = self.settled & ~self.outlier
        return Estimate(
            found.signal,
            level.copy(),
            variance,
            self._level_variance,
            self.outlier,
            self.spared,
            self.gradual,
            glitch,
        )

    def _start(self, sample: np.ndarray, lost: np.ndarray) -> None:
        """Keep the learned level, unless this run has other offsets."""
        if lost.all():
            return
        shift = np.where(lost, 0, sample - self._drift.course[0])
        size = np.abs(shift / self._spread)[~lost]
        if np.median(size) > _OTHER_OFFSETS or np.mean(size > _FAR) > 1 / 4:
            self._drift.restart(shift)
            self._lose_levels(lost, shift)
        else:
            self.settled = ~lost & (np.abs(shift) < _OTHER_OFFSETS * self._spread)
        self._started = True

    def _lose_levels(self, hidden: np.ndarray, shift: np.ndarray) -> None:
        """Expect the levels of the hidden channels to have moved as far as the others did."""
        self._unknown = np.where(hidden, self._unknown + np.mean(shift[~hidden] ** 2), 0)
        self._level_variance = self._level_variance + self._unknown
        self.settled = np.zeros_like(hidden)

    def _gate(self, measured: np.ndarray, hidden: np.ndarray, shared: int) -> np.ndarray:
        """Return the channels to hide from a sample whose innovation is too large.

        One in over a quarter of the channels is no electrode's fault. It is EEG, or it is so
        large that it is a corrupt sample or, if it lasts, a new level; and if another
        follows at once, the model does not fit. ``shared`` counts the samples of that kind that
        came just before.
        """
        innovation = np.where(hidden, 0, measured - self._kalman.predicted)
        most, variance = max(int(np.count_nonzero(~hidden)) // 4, 1), self._kalman.variance
        usual = _SUDDEN * np.sqrt(self._mixing**2 @ variance)
        far = np.abs(innovation) > np.maximum(_FAR * self._spread, usual)
        if np.count_nonzero(far) > most:
            if self._time - self._jumped_at < 2 * self._hop:  # so it was no level either
                self._flag(np.ones_like(hidden))
                return self.outlier
            if shared < _GLITCH:
                self._shared = shared + 1
                return np.ones_like(hidden)
            self._drift.jump(innovation)  # the channels that moved less have jumped too
            self._lose_levels(hidden, innovation)
            self._jumped_at = self._time
            return hidden
        precision = (self._unmixing.T / variance) @ self._unmixing
        # An event that spreads over several samples must not hide the channels a few at a time.
        recent = self.outlier & (self._time - self._outlier_at < 2 * self._hop)
        sudden = self._culprits(innovation, hidden, precision, max(most - int(recent.sum()), 0))
        sudden = far if sudden is None else sudden
        self._flag(sudden)
        # An innovation with no step in the samples comes from a level that lags behind a swing.
        step = measured - self._window[1, self._hop + self._time % self._hop - 1]
        lagging, size = 2 * np.abs(step) < np.abs(innovation), np.abs(innovation) / self._model.rms
        spared = np.where(size < _SPIKE_ONSET, _SPIKE_HEIGHT, 0)
        spared[lagging | self._test.spreads(innovation)] = np.inf
        self.gradual = np.where(sudden, 0, self.gradual)
        self.spared = np.where(sudden, spared, self.spared)
        corrupt = sudden & (np.abs(innovation) > _GLITCH_SIZE * self._spread)
        self._glitch_until[corrupt] = self._time + _GLITCH
        return hidden | sudden

    def _culprits(
        self, innovation: np.ndarray, hidden: np.ndarray, precision: np.ndarray, most: int
    ) -> np.ndarray | None:
        """Eliminate the worst channel until the rest agree; None if ``most`` are not enough."""
        out = hidden.copy()
        for _ in range(most + 1):
            weights, variance = leave_one_out_matrix(precision, out)
            size = np.abs(weights.dot(innovation))
            score = size**2 / variance
            odd = (score > self._limit) & (size > self._least) & ~out
            # A channel that stayed as it was is not at fault if the others fail to imply it.
            if not (odd := odd & (2 * np.abs(innovation) > size)).any():
                return out & ~hidden
            out[np.argmax(score * odd)] = True
        return None

    def _glitches(self, measured: np.ndarray, signal: np.ndarray, lost: np.ndarray) -> np.ndarray:
        if self._shared:
            return ~lost & self.settled.any()
        if not np.count_nonzero(self.outlier) or self._time >= self._glitch_until.max():
            return self._none
        early = self._time + np.arange(len(lost))[:, None] < self._glitch_until
        large = np.abs(measured - signal) > _GLITCH_SIZE / 2 * self._spread
        return early & large & self.settled & ~lost

    def _flag(self, channels: np.ndarray) -> None:
        new = channels & ~self.outlier
        self.outlier = self.outlier | new
        self._outlier_at[new] = self._time

    def _readmit(self, calm: np.ndarray, residual: np.ndarray) -> None:
        """Make inliers of the outliers whose last window was ``calm``, at the level they now have.

        ``residual`` is that window less its estimates.
        """
        hop, (measured, signal, _) = self._hop, self._window
        shown = np.count_nonzero(~self._lost[hop:], axis=0)
        offset = np.where(shown, residual[hop:].sum(0) / hop, 0)
        # An outlier that is then lost may come back at either level.
        self._unknown = np.where(self.outlier & (2 * shown > hop), offset**2, self._unknown)
        back = self.outlier & calm & (self._time - self._outlier_at >= 2 * hop)
        if not len(rows := back.nonzero()[0]):
            return
        # The test sees up to 40 Hz, but new hiss or mains would fail the gate again at once. The
        # usual mains leaves a rough residual too, once its estimate has fallen out of phase.
        small = _roughness(residual[hop:, rows]) < self._roughest[rows]
        usual = _roughness((residual + signal)[hop:, rows]) < _ROUGHER * self._usual_steps[rows]
        back[rows] = small | usual
        if not len(rows := back.nonzero()[0]):
            return
        self._drift.jump(jump := np.where(back, offset, 0))
        measured -= jump
        # The filter goes on from the samples, and no longer from their estimates.
        errors = np.where(self._lost, 0, jump - residual)[:, rows]
        self._kalman.retract(rows, errors)
        signal[:, rows] -= errors
        self.outlier = self.outlier & ~back

    def _hide_late(self, late: np.ndarray) -> None:
        """Hide channels whose gradual fault the filter and the level have begun to take in."""
        rows = late.nonzero()[0]
        errors = self._test.residuals(self._window[1], self.outlier | late)[:, rows]
        self._kalman.retract(rows, errors)
        self._drift.retract(rows)
        self._flag(late)
        if self._time == 2 * self._hop:  # the fault may be as old as the stream
            self.settled = self.settled & ~late

    def _follow_slopes(self, smooth: np.ndarray, residual: np.ndarray) -> None:
        """Learn the drift of lasting outliers that are ``smooth``, or they would never be calm."""
        hop = self._hop
        drifting = self.outlier & smooth & (self._time - self._outlier_at >= _TAIL * hop)
        if np.count_nonzero(drifting):
            slopes = (residual[hop:] - residual[:hop]).mean(0) / hop
            self._drift.tilt(np.where(drifting, slopes / 2, 0))  # each hop is in two windows


def _roughness(values: np.ndarray) -> np.ndarray:
    """Return the mean square of the steps between the rows of (times, channels) values."""
    steps = values[1:] - values[:-1]
    return np.einsum("tc,tc->c", steps, steps) / len(steps)
