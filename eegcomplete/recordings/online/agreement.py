"""Whether a stream is in the unit and the reference of its calibration."""

from __future__ import annotations

from dataclasses import replace

import mne
import numpy as np

from ...signals.runs import Runs
from ..finding import Survey
from ..model import Model, priors_of
from ..samples import Samples
from .parts import Part
from .report import FillReport

_WINDOW = 8  # hops, about 2 s, whose reference and scale are compared with the model's
# The least and the most that a channel's mean step between samples can be, over the model's step
# across 8 samples. A prefix of a thousand lies outside for any rate and filter.
_STEPS = (3e-3, 8.0)


class Agreement:
    """Compares each window with the model, until one agrees with it.

    Attributes
    ----------
    reached : bool
    conflict : str
        What is wrong with the last window, if anything.
    """

    def __init__(self, model: Model, info: mne.Info, parts: list[Part]) -> None:
        self._model, self._info, self._parts = model, info, parts
        self._recent = np.full((info["nchan"], _WINDOW * parts[0].fill.hop), np.nan)
        self._step = np.full(info["nchan"], np.nan)
        for part in parts:
            steps = np.sqrt(model.parts[part.kind].signal.reference.covariance.diagonal())
            rows = part.rows[: len(steps)]
            self._step[rows[rows >= 0]] = np.where(steps > 0, steps, np.nan)[rows >= 0]
        self.reached, self.conflict, self._n_compared = False, "", 0

    def add(self, samples: np.ndarray, report: FillReport, piece: slice, n_times: int) -> None:
        """Take the (times, channels) samples that end at ``n_times``, and flag their fills."""
        filled, length = report.filled[:, piece], self._recent.shape[1]
        stop = (n_times - 1) % length + 1
        self._recent[:, stop - len(samples) : stop] = np.where(filled, np.nan, samples.T)
        if self.conflict:
            report.unreliable[:, piece] |= filled
        elif n_times <= length and filled.any():
            report.unreliable[:, piece] |= filled & self._other_unit(stop)[-len(samples) :]
        if stop == length:
            self._compare()
            for part in self._parts:
                part.fill.trusted = not self.conflict

    def _other_unit(self, stop: int) -> np.ndarray:
        """Tell, at each time in the first window, whether the steps so far are out of scale."""
        steps = np.abs(np.diff(self._recent[:, :stop], prepend=np.nan)) / self._step[:, None]
        moved = steps > 0
        count = moved.cumsum(1)
        mean = np.where(moved, steps, 0).cumsum(1) / count.clip(1)
        outside = (count > 0) & ((mean < _STEPS[0]) | (mean > _STEPS[1]))
        return 2 * outside.sum(0) > np.count_nonzero(count, axis=0)

    def _compare(self) -> None:
        lost = np.isnan(self._recent)
        shown = lost.mean(1) < 0.5
        zero = shown & ~(np.abs(self._recent) > 0).any(1)
        groups = {
            part.kind: np.setdiff1d(part.rows[part.present], np.flatnonzero(zero))
            for part in self._parts
        }
        if not (groups := {kind: rows for kind, rows in groups.items() if shown[rows].sum() > 1}):
            return
        none = np.empty(0, np.int64)
        found = Survey(groups, [], none, none, missing=Runs.from_mask(lost))
        recent = Samples(mne.io.RawArray(self._recent, self._info, verbose="error"))
        try:
            priors_of(self._model, recent, replace(found, zero=np.flatnonzero(zero).tolist()), {})
        except ValueError as error:
            self.conflict = (
                f"{error} Meanwhile, no fault is replaced and every fill is flagged as unreliable."
            )
            self._n_compared = shown.sum()
            return
        # A sum of channels that showed another reference cannot be seen while one is lost.
        if shown.sum() >= self._n_compared:
            self.reached, self.conflict = True, ""
