"""One electrode type of a stream, from top to bottom.

holds       what is lost beside NaN: flat channels and rails
cap         an estimate of each sample, from the past and the other channels
correction  what takes the place of a faulty electrode's samples
monitor     the offline search, on the last seconds
renewal     new models, where there is no calibration
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .. import causes
from ..pipeline import FittedCap
from ..settings import Settings
from ..track import BRIEF
from .cap import CapFilter
from .causal import Estimate
from .correction import Correction
from .electrodes import Electrodes
from .holds import Held, Holds
from .monitor import Monitor
from .quality import FINE, FLAT, LOST, RAILED, State
from .renewal import Renewal
from .residuals import carried, hop_length

_OVERRULED = 4  # hops of an outlier that the search must have seen, to find it sound after all


class Written(NamedTuple):
    """Arrays of (times, channels).

    Attributes
    ----------
    values, filled : ndarray
        What to write, and where.
    error : ndarray
        Its expected error over the channel's RMS; zero elsewhere.
    unrepaired : ndarray of bool, or None
        What is bad whatever its error: fills in a long gap, and faults that stay as measured.
    """

    values: np.ndarray
    filled: np.ndarray
    error: np.ndarray
    unrepaired: np.ndarray | None


class StreamFill:
    """Fills the (times, channels) samples of a stream, one piece after another.

    Parameters
    ----------
    cap : FittedCap or None
        None to learn from the stream.
    electrodes : Electrodes
    unusable, zero : ndarray of bool, shape (channels,)
        The channels that are always lost, and those that are known to be the reference.
    detect : collection of str
        As in `repair`.
    focal : bool
        As in `Judge.of`.

    Attributes
    ----------
    hop : int
        No piece may cross a multiple of this many samples.
    reference : ndarray of bool, shape (channels,)
        The channels that are taken for the reference, and stay zero.
    trusted : bool
        Whether faults may be replaced. The caller clears it if the model does not fit the stream.
    """

    def __init__(
        self,
        cap: FittedCap | None,
        electrodes: Electrodes,
        settings: Settings,
        *,
        unusable: np.ndarray,
        zero: np.ndarray,
        detect: Collection[str],
        focal: bool,
    ) -> None:
        n_channels, sfreq = electrodes.n_channels, electrodes.sfreq
        self._faults, self._focal = "all" in detect, focal
        self.filter = CapFilter(cap or FittedCap(n_channels), faults=self._faults)
        self.hop = hop_length(sfreq)
        self._detect = {*causes.IN_SAMPLES} if self._faults else {*detect}
        self._holds = Holds(n_channels, sfreq)
        if self._faults:
            self._correction = Correction(n_channels, sfreq)
        self._monitor = Monitor(electrodes, focal=focal, always=self._faults)
        self._renewal = None if cap else Renewal(electrodes, settings, focal=focal)
        self._longest, self._brief = settings.max_gap * sfreq + 1e-6, BRIEF * sfreq
        self._n_usable = n_channels - np.count_nonzero(unusable)
        self._most = n_channels - self._n_usable / 4  # lost channels, beyond which most are
        self._known_zero, self.reference, self.trusted = zero, zero, True
        self._shown, self._alive = np.zeros(n_channels, bool), unusable.copy()
        self._window = np.full((2 * self.hop, n_channels), np.nan)  # as measured; then this hop
        self._faulty, self._sound = np.zeros((2, n_channels), bool)
        self._outlier_for, self._inlier_for = np.zeros((2, n_channels), int)  # in hops
        self._prompt = causes.GLITCH in self._detect  # any measured sample may be replaced
        self._at, self._gap, self._waiting = 0, 0, 0

    def run(self, samples: np.ndarray, bad: np.ndarray) -> Written | None:
        """Take samples with NaN where lost, and return what to write; None if nothing.

        The channels ``bad`` are given up, so their level does not matter.
        """
        held, reference = self._holds.run(samples), self._references(samples)
        filled, written = np.isnan(samples), None
        if self._prompt or held or reference is not None or np.count_nonzero(filled):
            self._catch_up()
            written = self._filtered(samples, filled, bad, held, reference)
        else:  # nothing will be written, and the filter is faster on many samples at once
            self._window[self.hop + self._at : self.hop + self._at + len(samples)] = samples
            self._waiting += len(samples)
        self._advance(len(samples))
        return written

    def states(self) -> list[State]:
        """Return each channel's present state."""
        states = [*self._monitor.latest().states]
        gone = np.isnan(self._window[: self.hop + self._at]).all(0)
        for row in range(len(states)):
            flat, railed = self._holds.state(row)
            if self.reference[row]:
                states[row] = State(FINE, "zero throughout: the reference, or else dead")
            elif railed:
                states[row] = State(RAILED, "at the limit of the amplifier")
            elif flat:
                states[row] = State(FLAT, "holds one value")
            elif self._holds.clips(row):
                states[row] = State(RAILED, "reaches the limit of the amplifier")
            elif gone[row] and self._holds.started:
                states[row] = State(LOST, "no samples, or marked as bad")
        return states

    def _catch_up(self) -> None:
        """Pass the samples that have waited through the filter."""
        if count := self._waiting:
            self._at, self._waiting = self._at - count, 0
            samples = self._window[self.hop + self._at : self.hop + self._at + count].copy()
            none = np.zeros(samples.shape, bool)
            self._filtered(samples, none, none[0], None, None)
            self._at += count

    def _filtered(
        self,
        samples: np.ndarray,
        filled: np.ndarray,
        bad: np.ndarray,
        held: Held | None,
        reference: np.ndarray | None,
    ) -> Written | None:
        usable = samples
        if held:
            usable = np.where(held.flat | held.rail | held.stale[:, None], np.nan, usable)
            filled |= self._detected(held, reference)
        if reference is not None:
            usable = np.where(reference, np.nan, usable)
        lost = filled if usable is samples else np.isnan(usable)
        found, written = self.filter.run(usable, lost), None
        recent = self._window[self.hop + self._at : self.hop + self._at + len(samples)]
        recent[:] = usable
        outliers = np.count_nonzero(found.outlier) or np.count_nonzero(found.glitch)
        if outliers:
            np.copyto(recent, np.nan, where=found.glitch)
        if outliers or np.count_nonzero(lost) or (self._faults and self._correction.busy):
            variance = found.variance
            if np.count_nonzero(found.level_variance):
                variance = variance + np.where(lost & ~bad, found.level_variance, 0)
            written = self._written(samples, lost, filled, found, variance, outliers=bool(outliers))
            if held:
                wrong = held.side * (written.values - samples) < 0
                np.copyto(written.values, samples, where=wrong & held.rail)
            if reference is not None:
                written.values[reference] = written.error[reference] = 0
        else:
            self._gap = 0
        return written

    def _references(self, samples: np.ndarray) -> np.ndarray | None:
        """Tell where a channel is the reference: zero so far, and alone in that or known as it."""
        if np.count_nonzero(self._alive) == len(self._alive):
            return None
        alive = np.logical_or.accumulate(np.abs(samples) > 0) | self._alive
        shown = np.logical_or.accumulate(~np.isnan(samples)) | self._shown
        zero = shown & ~alive
        alone = (zero.sum(1, keepdims=True) == 1) & (self._n_usable > 1)
        reference = ~alive & self._known_zero | zero & alone
        self._alive, self._shown, self.reference = alive[-1], shown[-1], reference[-1]
        return reference

    def _detected(self, held: Held, reference: np.ndarray | None) -> np.ndarray:
        """Return the held samples that are to be replaced."""
        found = np.zeros_like(held.flat)
        kinds = {causes.FLAT: held.flat, causes.RAIL: held.rail, causes.GLITCH: held.stale[:, None]}
        for name in self._detect & kinds.keys():
            found |= kinds[name]
        return found if reference is None else found & ~reference

    def _written(
        self,
        samples: np.ndarray,
        lost: np.ndarray,
        filled: np.ndarray,
        found: Estimate,
        variance: np.ndarray,
        *,
        outliers: bool,
    ) -> Written:
        values, hidden, kept = found.signal + found.level, lost, None
        stays = found.outlier
        if outliers:
            hidden = lost | found.outlier
            if causes.GLITCH in self._detect:
                filled = filled | found.glitch
        if self._faults and (outliers or self._correction.busy):
            replaced, impossible = self._correct(samples, lost, found, values, variance)
            filled, stays = filled | replaced, found.outlier & ~replaced
            if (offsets := self._correction.glide(len(lost))) is not None:
                np.copyto(values, samples, where=~filled)
                values += offsets
                variance = np.where(filled, variance, self._correction.variance)
                filled |= offsets != 0
            kept = impossible & ~filled
        if outliers and np.count_nonzero(lost):
            self._link(values, lost & stays, lost)
        error = np.where(filled, np.sqrt(variance) / self.filter.rms, 0)
        if (gap := self._long_gap(hidden)) is not None:
            kept = filled & gap if kept is None else kept | filled & gap
        return Written(values, filled, error, kept)

    def _correct(
        self,
        samples: np.ndarray,
        lost: np.ndarray,
        found: Estimate,
        values: np.ndarray,
        variance: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Put the replacements of faults into ``values``.

        Returns where they were put, and the faults that nothing can stand in for.
        """
        settled, correction = self.filter.settled, self._correction
        faulty = found.outlier & (self._faulty if self._focal else ~self._sound)
        few = 2 * found.outlier.sum(-1, keepdims=True) <= self._n_usable
        possible = faulty & (settled | self._faulty) & (variance < np.inf) & few & self.trusted
        residual = samples - values
        if np.count_nonzero(lost):
            measured = self._last_measured(np.arange(lost.shape[1]), len(lost))[0]
            residual = np.where(np.isnan(measured), 0, measured - values)
        residual = np.where(found.outlier & ~found.glitch, residual, 0)
        wanted = possible & ~(lost | found.glitch)
        added, active = correction.replace(residual, found, wanted, self._faulty, self.filter.rms)
        values += added
        return active, faulty & ~possible

    def _link(self, values: np.ndarray, lost_outliers: np.ndarray, lost: np.ndarray) -> None:
        """Let a fault that stays go on through lost packets and scattered samples, in place.

        Those are the link's doing. An electrode that fails and then drops out gets a clean fill.
        """
        if len(rows := np.flatnonzero(lost_outliers.any(0))):
            measured, age, count = self._last_measured(rows, len(lost))
            linked = (count > age) | (lost.sum(1, keepdims=True) > self._most)
            linked &= lost_outliers[:, rows] & (age <= self._brief) & ~np.isnan(measured)
            values[:, rows] = np.where(linked, measured, values[:, rows])

    def _last_measured(self, rows: np.ndarray, n_times: int) -> list[np.ndarray]:
        """Return, at the newest times, the last measured values, their age, and recent losses."""
        window = self._window[: self.hop + self._at + n_times, rows]
        parts = *carried(window, np.full(len(rows), np.nan)), np.isnan(window).cumsum(0)
        return [part[-n_times:] for part in parts]

    def _long_gap(self, hidden: np.ndarray) -> np.ndarray | None:
        """Return a column that tells when most channels have been hidden for too long, if ever."""
        if np.count_nonzero(hidden) <= self._most:
            self._gap = 0
            return None
        lengths = []
        for count in hidden.sum(1).tolist():
            self._gap = self._gap + 1 if count > self._most else 0
            lengths.append(self._gap)
        return np.array(lengths)[:, None] > self._longest if max(lengths) > self._longest else None

    def _advance(self, n_times: int) -> None:
        for job in (self._monitor.job, self._renewal and self._renewal.job):
            if job:
                job.advance(n_times)
        self._at += n_times
        if self._at == self.hop:
            self._catch_up()
            self._end_hop()

    def _end_hop(self) -> None:
        samples, self._at = self._window[self.hop :].copy(), 0
        self._window[: self.hop] = samples
        self._holds.end_hop()
        assessment = self._monitor.end_hop(samples)
        if self._faults and assessment:
            age = self._monitor.age
            # An outlier that has ended since then is not brought back.
            self._faulty = assessment.faulty & ~((self._inlier_for > 0) & (self._inlier_for <= age))
            self._sound = assessment.sound & (self._outlier_for >= age + _OVERRULED)
        before = self.filter.outlier
        self.filter.end_hop(self._faulty)
        if self._renewal:
            self.filter = self._renewal.end_hop(samples, self._faulty, self.filter)
        if self._faults:
            outlier = self.filter.outlier
            self._outlier_for = np.where(outlier, self._outlier_for + 1, 0)
            self._inlier_for = np.where(outlier, 0, self._inlier_for + 1)
            self._sound = self._sound & outlier
            self._correction.end_hop(before, outlier)
            ended = ~outlier | self._sound | (2 * np.count_nonzero(outlier) > self._n_usable)
            # A slow swing that the search clears has still carried the level away.
            calm = ~outlier | self._sound & (self.filter.gradual > 0.5)
            self._correction.release(ended | (not self.trusted), calm, self.filter.rms)
