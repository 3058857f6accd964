"""Annotations: what they say of the damage, and what is left of them after a repair."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto

import mne
import numpy as np

from ..signals.runs import Runs, expand
from .channels import rows_of
from .layout import Layout, Recording

UNREPAIRED = "BAD_unrepaired"
FAULT = "eegcomplete_fault"  # the key of an annotation's extras that holds the kind of a fault
_LONG_AGO = -1e4  # seconds


class Role(Enum):
    """What an annotation means for a repair."""

    EVENT = auto()  # nothing
    JOIN = auto()  # two recordings meet here
    DROPOUT = auto()  # nothing was recorded
    DAMAGE = auto()  # these samples are to be replaced
    FLAT = auto()  # some channel is flat; it does not say which
    ARTEFACT = auto()  # leave it alone, and learn nothing from it


def key(description: str) -> str:
    """Return a description without its case, and without the prefix that BrainVision adds."""
    return str(description).lower().removeprefix("comment/")


def role(description: str, ch_names: tuple[str, ...], named: bool) -> Role:
    """Classify an annotation; ``named`` says that the caller asked for its repair."""
    name = key(description)
    if name in ("bad boundary", "boundary") or name.startswith(("edge", "new segment")):
        return Role.JOIN
    if name.startswith(("bad_acq_skip", "bad_nan")):
        return Role.DROPOUT
    if named or (len(ch_names) and name.startswith("bad")):
        return Role.DAMAGE
    if name == "bad_flat":
        return Role.FLAT
    return Role.ARTEFACT if name.startswith("bad") else Role.EVENT


def epoch_onsets(epochs: mne.BaseEpochs) -> np.ndarray:
    """Return the time of each epoch's event on the clock of annotations.

    Event samples keep their rate when epochs are resampled, and MNE does not tell that rate. It
    does tell how far an annotation lies from each event.
    """
    probe = copy(epochs).set_annotations(mne.Annotations([_LONG_AGO], [1e12], ["probe"]))
    return np.array([_LONG_AGO - found[0][0] for found in probe.get_annotations_per_epoch()])


def distinct_share(inst: Recording, layout: Layout) -> float:
    """Return the share of the samples that are no repeats of another epoch's."""
    if not layout.epoch or not timed(inst):
        return 1.0
    span = layout.epoch / layout.sfreq
    return float(np.diff(np.sort(epoch_onsets(inst)), append=np.inf).clip(max=span).mean() / span)


def timed(epochs: mne.BaseEpochs) -> bool:
    """Tell whether the events are times; those of Epochs made from an array are only numbers."""
    events = np.sort(epochs.events[:, 0])
    return bool(np.diff(events).max(initial=0) > 1 or events[-1] > len(events))


def place(
    inst: Recording, layout: Layout, onset: np.ndarray, duration: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return index, start and stop on the flat axis of spans timed like ``inst.annotations``.

    A span appears once for each epoch that it touches, and not at all if it is outside the data.
    """
    index, width = np.arange(len(onset)), layout.shape[-1]
    epoch, end = np.zeros(len(onset), np.int64), onset + np.nan_to_num(duration)
    origin = np.array([layout.tmin])
    if layout.epoch and len(onset):
        origin = epoch_onsets(inst) + layout.tmin
        order = np.argsort(origin)
        first = np.searchsorted(origin[order], onset - width / layout.sfreq)
        number = np.searchsorted(origin[order], end, "right") - first
        index, epoch = np.repeat(index, number), order[expand(first, number)]
    start, stop = np.rint((np.array([onset, end])[:, index] - origin[epoch]) * layout.sfreq)
    inside = (start <= width) & (stop >= 0)
    start, stop = np.clip([start, stop], 0, width).astype(np.int64) + epoch * width
    return index[inside], start[inside], stop[inside]


@dataclass(frozen=True, eq=False)
class Mark:
    """One annotation on the flat axis. ``rows`` is None if it names no channel.

    ``fault`` is its kind, if the search found it and a review has left its description alone.
    """

    index: int
    role: Role
    start: int
    stop: int
    rows: np.ndarray | None
    fault: str = ""


def read_marks(
    inst: Recording,
    layout: Layout,
    annotations: mne.Annotations | None,
    named: np.ndarray,
    shift: float = 0.0,
) -> list[Mark]:
    """Place the annotations that bear on a repair; ``named`` is True for those asked for."""
    if not annotations:
        return []
    roles = list(map(role, annotations.description, annotations.ch_names, named))
    wanted = np.flatnonzero([kind is not Role.EVENT for kind in roles])
    # EEGLAB puts a join half way between its two samples, which must round to the later one.
    late = np.array([roles[index] is Role.JOIN for index in wanted]) / 4 / layout.sfreq
    onset = annotations.onset[wanted] + shift + late
    where = place(inst, layout, onset, annotations.duration[wanted])
    marks = []
    for index, start, stop in np.column_stack([wanted[where[0]], *where[1:]]).tolist():
        names = annotations.ch_names[index]
        if layout.epoch and annotations is inst.annotations and len(names):
            # Epochs keep the annotations of channels that they no longer have.
            names = [name for name in names if name in layout.ch_names]
            if not names:
                continue
        rows = rows_of(names, layout.ch_names, "An annotation") if len(names) else None
        fault = str(annotations.extras[index].get(FAULT, ""))
        fault = fault if annotations.description[index] == f"BAD_{fault}" else ""
        marks.append(Mark(index, roles[index], start, stop, rows, fault))
    return marks


def covered(marks: list[Mark], kind: Role, everyone: np.ndarray | list[int]) -> Runs:
    """Return the samples under the marks of a role; those without channels cover ``everyone``."""
    marks = [mark for mark in marks if mark.role is kind]
    if not marks:
        return Runs()
    rows = [everyone if mark.rows is None else mark.rows for mark in marks]
    ends = np.repeat([(mark.start, mark.stop) for mark in marks], list(map(len, rows)), axis=0)
    return Runs.of(np.concatenate(rows), *ends.T)


@dataclass(eq=False)
class Editor:
    """Brings a Raw's annotations in line with a repair.

    Attributes
    ----------
    layout : Layout
        The Raw's axes.
    treated : ndarray
        The channels that were repaired, or marked where they could not be.
    idle : ndarray
        Picked channels without a signal; their NaN is gone, and nothing else has changed.
    untreated : ndarray
        Other channels of brain signals, for which a mark on all channels still holds.
    unrepaired : Runs
        The samples to annotate as unrepaired.
    flat : Runs
        The times, on channel 0, at which some channel was found flat.
    """

    layout: Layout
    treated: np.ndarray
    idle: np.ndarray
    untreated: np.ndarray
    unrepaired: Runs
    flat: Runs
    _added: list[tuple] = field(default_factory=list)

    def apply(self, annotations: mne.Annotations, marks: list[Mark]) -> None:
        """Edit in place: ``set_annotations`` would shift the onsets of a cropped Raw."""
        gone = [mark.index for mark in marks if self._replace(annotations, mark)]
        self._add(self.unrepaired, UNREPAIRED)
        annotations.delete(gone)
        if self._added:
            start, stop, descriptions, names, extras = map(list, zip(*self._added, strict=True))
            onset, end = np.array([start, stop]) / self.layout.sfreq
            annotations.append(
                onset + self.layout.tmin, end - onset, descriptions, names, extras=extras
            )

    def _replace(self, annotations: mne.Annotations, mark: Mark) -> bool:
        """Queue what remains of a mark, and tell whether the original must go."""
        description = str(annotations.description[mark.index])
        label = description, annotations.extras[mark.index]
        if mark.role is Role.FLAT:
            span = Runs.of(0, mark.start, mark.stop)
            rest = span - self.flat
            if rest != span:
                pieces = zip(rest.start, rest.stop, strict=True)
                self._added += [(a, b, description, (), label[1]) for a, b in pieces]
            return rest != span
        dropout = mark.role is Role.DROPOUT
        if not dropout and (mark.role is not Role.DAMAGE or mark.start == mark.stop):
            return False
        rows = np.r_[self.treated, self.untreated] if mark.rows is None else mark.rows
        done = np.isin(rows, np.r_[self.treated, self.idle] if dropout else self.treated)
        if not done.any() or not key(description).startswith("bad"):
            return False
        if done.all() and (dropout or not self.unrepaired):
            return True
        span = Runs.of(rows[done], mark.start, mark.stop)
        rest = Runs.of(rows[~done], mark.start, mark.stop)
        if key(description).startswith("bad_acq_skip"):
            # Filters skip such a span in every channel, and FIF can store it as zeros.
            self._add(rest, UNREPAIRED)
        elif dropout or description == UNREPAIRED:
            self._add(rest, *label)
        elif (stays := span & self.unrepaired) == span:
            return False
        else:
            self._add(rest | stays, *label)
        return True

    def _add(self, runs: Runs, description: str, extras: dict | None = None) -> None:
        for (start, stop), names in self.layout.by_span(runs).items():
            self._added.append((start, stop, description, names, extras))
