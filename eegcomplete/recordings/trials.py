"""A recording's trials: where they lie, and which of them a bad mark costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import mne
import numpy as np
from numpy.typing import ArrayLike

from ..signals.runs import Runs
from .layout import Layout, Recording
from .marks import Role, role

TRIAL_SECONDS = 1.0  # the trial of an event without a duration: most evoked responses end by then
FEWEST_TRIALS = 5  # of a condition; a rarer event is a note such as "start"


def is_mark(description: str) -> bool:
    """Tell a join or a bad mark from an event of the experiment."""
    return role(description, (), False) is not Role.EVENT


def checked_events(events: ArrayLike, needs: str) -> np.ndarray:
    """Return MNE's array of events, or raise an error that starts with who ``needs`` them."""
    array = np.asarray(events)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
        raise ValueError(
            f"{needs} events, an integer array of shape (n_events, 3) as from mne.find_events; "
            f"got shape {array.shape} and type {array.dtype}."
        )
    return array


def spans_of(layout: Layout, onset: ArrayLike, duration: ArrayLike) -> np.ndarray:
    """Return the (2, spans) start and stop in a Raw, of seconds from its first sample."""
    ends = np.array([onset, np.add(onset, duration)], float).reshape(2, -1) * layout.sfreq
    return np.rint(ends).clip(0, layout.n_times).astype(np.int64)


def marked_time(layout: Layout, onset: ArrayLike, duration: ArrayLike) -> Runs:
    """Return bad marks on channel 0. One without a duration, such as a join, has a sample."""
    start, stop = spans_of(layout, onset, duration)
    return Runs.of(0, start, np.maximum(stop, start + 1))


def bad_time(inst: Recording) -> Runs:
    """Return the times at which ``mne.Epochs`` drops a trial, whatever the marks' channels."""
    if not isinstance(inst, mne.io.BaseRaw):
        return Runs()
    marks = inst.annotations
    bad = np.array([text.lower().startswith("bad") for text in marks.description], bool)
    return marked_time(Layout.of(inst), marks.onset[bad] - inst.first_time, marks.duration[bad])


@dataclass(frozen=True, eq=False)
class Trials:
    """Each trial's condition, and its first and next sample on the flat time axis."""

    names: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def at(
        cls, layout: Layout, names: Sequence[str], onset: ArrayLike, duration: ArrayLike
    ) -> Trials:
        """Place the events of a Raw. Those outside it come out empty."""
        # A marker of a sample or so has no duration that a trial could have.
        lasts = np.multiply(duration, layout.sfreq) > 1.5
        spans = spans_of(layout, onset, np.where(lasts, duration, TRIAL_SECONDS))
        return cls(np.array(names, str), *spans)

    @classmethod
    def of(cls, inst: Recording) -> Trials:
        """Return the epochs; or a Raw's annotations, or else the codes of its trigger channel."""
        layout = Layout.of(inst)
        if not isinstance(inst, mne.io.BaseRaw):
            start = np.arange(len(layout.conditions)) * layout.shape[-1]
            return cls(np.array(layout.conditions, str), start, start + layout.shape[-1])
        marks = inst.annotations
        marks = marks[np.flatnonzero([not is_mark(text) for text in marks.description])]
        if len(marks) or "stim" not in layout.ch_types:
            names = list(map(str, marks.description))
            return cls.at(layout, names, marks.onset - inst.first_time, marks.duration)
        trigger = layout.ch_names[layout.ch_types.index("stim")]
        sample, _, code = mne.find_events(inst, trigger, shortest_event=1, verbose="error").T
        return cls.at(layout, code.astype(str), (sample - inst.first_samp) / layout.sfreq, 0)

    def conditions(self) -> list[str]:
        """Return the names that have enough trials, the commonest first."""
        names, counts = np.unique(self.names, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return names[order[counts[order] >= FEWEST_TRIALS]].tolist()

    def as_one(self) -> Trials:
        """Return the same trials as one condition."""
        return Trials(np.full(len(self), "all events"), self.start, self.stop)

    def clear_of(self, bad: Runs) -> np.ndarray:
        """Tell which trials overlap none of some times on channel 0."""
        return bad.count_in(1, self.start, self.stop)[0] == 0

    def __len__(self) -> int:
        return len(self.names)
