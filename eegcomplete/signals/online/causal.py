"""Filling from the past and present alone: a Kalman filter, with a level and robust to faults.

The filter holds the sources. This module adds the model's other two terms. Sensor noise has heavy
tails, so a channel is doubted, and hidden from the filter, when its innovation is sudden or when
`robust.screen` finds its last window faulty. The level drifts with what is
believed, and jumps to meet a doubted channel once that behaves again.

Every step is counted in samples from the start, so no result depends on where a chunk ends.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..model.gaussian import conditional_mean, conditional_variance, leave_one_out
from ..model.signal import SignalModel
from ..robust.outliers import local_inflation
from ..robust.screen import screen
from ..runs import Runs
from ..solve.variance import with_estimation_error
from ..windows import Windows, window_length
from .drift import Drift
from .kalman import Gain, Kalman
from .predictor import Predictor

_HOPS = 2  # screens in the length of a window
_SUDDEN = 10.0  # standard deviations of a channel's innovation, given the other channels'
_LARGE = 1.0  # and times its RMS, without which a surprise does no harm
_FAR = 6.0  # times its spread, from which a surprise is no EEG even if many channels share it
_GLITCH = 3  # samples; such a shared surprise that lasts longer is a jump of the level
# A doubted channel is believed again once its residual energy is below either of: a multiple of
# its usual size, and a share of a typical channel's variance.
_CALM = (4.0, 0.1)
_REPLACE = 4.0  # times the fill's error variance, from which a doubted sample is the worse one
_RECENT = 0.05  # seconds over which that residual's energy is averaged
_CAUSAL = 1.25  # the error variance of a fill without the future, over that of one with it
_ABSURD = 1e6  # times a channel's spread: the most that enters the screen's single precision


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the filter makes of some samples. The arrays are (times, channels).

    Attributes
    ----------
    signal : ndarray
        The samples less their level, with estimates for those that are lost or not believed.
    values : ndarray
        What to write where a sample is lost or ``faulty``.
    variance : ndarray
        The expected squared error of ``signal``; zero where the sample is believed.
    faulty : ndarray of bool
        The measured samples that are expected to be further from the truth than the estimate.
    """

    signal: np.ndarray
    values: np.ndarray
    variance: np.ndarray
    faulty: np.ndarray


class CausalFill:
    """The state of one electrode type in a stream. Its size does not grow."""

    def __init__(self, model: SignalModel) -> None:
        sources, spatial = model.sources, model.spatial
        sfreq, n_channels = sources.sfreq, len(spatial.scale)
        self._model, self._sources, predictor = model, sources, Predictor.of(sources)
        self._windows = Windows.over(np.array([window_length(sfreq)]), sfreq)
        length, brief = self._windows.length, self._windows.brief
        self._kalman, self._hop = Kalman(predictor, brief), max(length // _HOPS, 1)
        self._forecast = predictor.forecast_variance(length) @ sources.loadings.T**2
        self._spread = np.maximum(model.level.spread, model.rms)
        self._level = Drift(model.level.mean.mean(1), spatial, sfreq)
        self._forgetting = min(1 / (_RECENT * sfreq), 1)
        # The last window, as rings: the samples and their estimates less the level, and the
        # innovations in standard deviations.
        self._seen, self._believed, self._surprise = np.zeros((3, length, n_channels))
        self._lost = np.ones((length, n_channels), bool)
        self._time, self._upset, self._started = 0, 0, False
        self._doubted, self._hidden = np.zeros((2, n_channels), bool)
        self._doubted_at, self._hidden_at, self._lost_for = np.zeros((3, n_channels), np.int64)
        self._residual, self._energy, self._across = np.zeros((3, n_channels))
        self._loudness, self._inflation = np.ones((2, n_channels))
        self._plan(self._hidden)

    def run(self, samples: np.ndarray, lost: np.ndarray) -> Estimate:
        """Take the next (times, channels) samples. Those that are ``lost`` may hold anything."""
        lost = lost | ~(np.abs(samples) < _ABSURD**3 * self._spread)
        samples, kalman, length = np.where(lost, 0, samples), self._kalman, len(self._lost)
        blank = np.zeros((3, *lost.shape))
        found = Estimate(blank[0], blank[1], blank[2], np.zeros(lost.shape, bool))
        level = self._level.value
        changes = (lost != np.vstack([self._lost[(self._time - 1) % length], lost[:-1]])).any(1)
        for index, (sample, gone, changed) in enumerate(zip(samples, lost, changes, strict=True)):
            if not self._started and not gone.all():
                self._start(sample, gone)
            if changed or not kalman.due:
                self._plan(gone | self._doubted)
            slot, signal = self._time % length, found.signal[index]
            np.subtract(sample, level, out=signal)
            scores = self._gain.precision @ (signal - kalman.predicted)
            if np.count_nonzero(np.abs(scores) > self._bound):
                scores = self._gate(signal, scores)
            else:
                self._upset = 0
            self._seen[slot], self._lost[slot] = signal, gone
            np.multiply(scores, self._deviation, out=self._surprise[slot])
            kalman.advance(self._gain, signal, scores)
            self._believed[slot] = signal
            if len(self._gain.hidden):
                np.add(signal, level, out=found.values[index])
                found.variance[index] = self._variance
                if self._wary:
                    self._compare(slot, found.values[index], found.faulty[index])
            level += self._level.step
            if self._upset:
                self._seen[slot], kalman.due = signal, 0
            self._time += 1
            if self._time % self._hop == 0 and self._time >= length:
                self._screen()
        return found

    def _start(self, sample: np.ndarray, lost: np.ndarray) -> None:
        """Keep the learned level, unless this run has other offsets."""
        if (np.abs(sample - self._level.value) > _FAR * self._spread)[~lost].any():
            self._level.restart(np.where(lost, 0, sample - self._level.value))
        self._started = True

    def _plan(self, hidden: np.ndarray) -> None:
        """Renew the gain, and what depends on it."""
        self._gain: Gain = self._kalman.plan(hidden)
        if not np.array_equal(hidden, self._hidden):
            self._hidden_at[hidden & ~self._hidden] = self._time
            self._hidden, self._across = hidden, self._variance_across(hidden)
        self._deviation = 1 / np.sqrt(self._gain.precision.diagonal() + hidden)
        # Each of two bounds on the error is close where the other is not: a forecast's from the
        # channel's past, and a regression's on the other channels.
        ahead = (self._time + self._kalman.due - 1 - self._hidden_at).clip(0, len(self._lost) - 1)
        self._along = self._forecast[ahead, np.arange(len(hidden))]
        self._rescale()

    def _variance_across(self, hidden: np.ndarray) -> np.ndarray:
        """Return the variance of the hidden channels from 1 to 40 Hz, given the others."""
        total = self._sources.channel_variance
        if hidden.all():
            return total
        variance = conditional_variance(self._sources.band_precision, hidden[None])[0]
        return with_estimation_error(self._sources, variance, np.arange(len(total)), _CAUSAL)

    def _rescale(self) -> None:
        """Bring the gate and the expected error up to date with how loud the stream is."""
        # Only part of a forecast's error is its channel's own.
        self._variance = np.minimum(
            self._across * self._inflation, self._along * self._inflation**0.5
        )
        least = np.maximum(_SUDDEN * self._loudness * self._deviation, _LARGE * self._model.rms)
        self._bound = least / self._deviation**2
        self._wary = bool(self._doubted.any())

    def _gate(self, signal: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Hide the channels that explain a surprise, and return the scores without them.

        A surprise in over a quarter of the channels is no electrode's fault. It is EEG and is
        believed, or it is so large that it is a corrupt sample or, if it lasts, a new level.
        """
        hidden, innovation = self._hidden, signal - self._kalman.predicted
        most = max(int(np.count_nonzero(~hidden)) // 4, 1)
        usual = np.maximum(_FAR * self._spread, _SUDDEN * np.sqrt(self._gain.prior))
        far = ~hidden & (np.abs(innovation) > usual)
        self._upset = self._upset + 1 if np.count_nonzero(far) > most else 0
        if self._upset > _GLITCH:
            # The channels that moved less have jumped too.
            self._level.jump(np.where(hidden, 0, innovation))
            signal[:] = self._kalman.predicted
            self._upset = 0
        elif self._upset:
            self._plan(np.ones_like(hidden))
            self._wary = True
        else:
            sudden = self._culprits(innovation, scores, most)
            if not (sudden := far if sudden is None else sudden).any():
                return scores
            self._doubt(sudden)
            self._plan(hidden | sudden)
        return self._gain.precision @ (signal - self._kalman.predicted)

    def _culprits(self, innovation: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray | None:
        """Eliminate the worst channel until the rest agree; None if ``most`` are not enough."""
        rows, found = np.flatnonzero(~self._hidden), np.zeros_like(self._hidden)
        precision, out = self._gain.precision[rows][:, rows], np.zeros((1, len(rows)), bool)
        for _ in range(most + 1):
            residual, variance = leave_one_out(precision, scores[None, rows, None], out)
            size = np.abs(residual.ravel())
            score = size / np.sqrt(variance[0])
            odd = (score > _SUDDEN * self._loudness[rows]) & (size > _LARGE * self._model.rms[rows])
            # A channel that stayed as it was is not at fault if the others fail to imply it.
            odd &= 2 * np.abs(innovation[rows]) > size
            if not (odd := odd & ~out[0]).any():
                found[rows] = out[0]
                return found
            out[0, np.argmax(score * odd)] = True
        return None

    def _doubt(self, channels: np.ndarray) -> None:
        new = channels & ~self._doubted
        self._doubted = self._doubted | new
        self._doubted_at[new] = self._time
        self._residual[new] = self._energy[new] = self._lost_for[new] = 0

    def _compare(self, slot: int, values: np.ndarray, faulty: np.ndarray) -> None:
        """Judge the measured samples that are hidden by their residuals, in place."""
        lost, residual = self._lost[slot], self._seen[slot] - self._believed[slot]
        if self._upset:
            faulty[:] = ~lost
            return
        judged = self._doubted & ~lost
        np.copyto(self._residual, residual, where=judged)
        self._energy += self._forgetting * judged * (self._residual**2 - self._energy)
        faulty[:] = judged & (self._energy > _REPLACE * self._variance)
        # An electrode that fails and then drops out gets a clean fill. But lost packets and
        # scattered samples are the link's doing, so the fault goes on through them.
        self._lost_for = (self._lost_for + 1) * lost
        linked = self._lost.sum(0) > self._lost_for
        linked |= 4 * np.count_nonzero(lost) > 3 * len(lost)
        linked &= self._doubted & lost & (self._lost_for <= self._windows.brief)
        values += self._residual * linked

    def _screen(self) -> None:
        """Doubt the channels whose last window is faulty, and believe those that are calm again."""
        spatial, windows, length = self._model.spatial, self._windows, len(self._lost)
        order = (self._time + np.arange(length)) % length
        lost, believed = self._lost[order], self._believed[order]
        measured = np.where(lost, believed, self._seen[order])
        reach = _ABSURD * self._spread
        cosines = windows.cosines(measured.clip(-reach, reach).T, spatial.scale)[1]
        long = windows.lost(Runs.from_mask(lost.T), len(reach))
        found = screen(spatial, windows, cosines, long)
        calm = found.inlier[0] & (self._time - self._doubted_at >= length)
        common = max(np.median(found.ratio[found.inlier]), 1) if found.inlier.any() else 1
        calm &= (found.ratio[0] < _CALM[0] * common) | (
            found.energy[0] < _CALM[1] * spatial.median_variance
        )
        before = self._doubted
        if (back := calm & before).any():
            recent = slice(-max(self._hop, windows.brief + 1), None)
            jump = back * (measured - believed)[recent].sum(0) / (~lost)[recent].sum(0).clip(1)
            self._level.jump(jump)
            self._seen -= jump
            self._doubted = before & ~back
        if len(late := np.flatnonzero(found.outlier[0] & ~before)):
            # The screen finds a gradual fault only after the filter and the level have taken it in.
            hidden = np.broadcast_to(found.outlier, believed.shape)
            implied = conditional_mean(spatial.precision, believed / spatial.scale, hidden)
            errors, level = (believed - implied * spatial.scale)[:, late], self._level.value[late]
            self._kalman.retract(late, errors)
            self._level.retract(late)
            self._doubt(found.outlier[0])
            self._residual[late] = errors[-1] + level - self._level.value[late]
        if not np.array_equal(before, self._doubted):
            self._kalman.due = 0
        self._level.steer(believed[-self._hop :], ~(lost[-self._hop :] | self._doubted))
        self._inflation = local_inflation(self._model, found)[0]
        self._loudness = np.sqrt(np.mean(self._surprise**2, axis=0)).clip(1)
        self._rescale()
