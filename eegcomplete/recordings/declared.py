"""Damage that the caller declares: the forms of ``missing``, and event-locked gaps."""

from __future__ import annotations

from typing import Any

import mne
import numpy as np

from ..signals.causes import GIVEN
from ..signals.runs import Runs
from .channels import rows_of
from .faults import Faults
from .layout import Layout, Recording
from .marks import Mark, Role, covered, epoch_onsets, place, read_marks
from .trials import checked_events


def given(inst: Recording, layout: Layout, missing: Any) -> dict[str, Runs]:
    """Return ``missing``, in any of its forms, as runs over all channels by their causes."""
    if isinstance(missing, Faults):
        return missing.of_layout(layout).by_kind
    if isinstance(missing, mne.Annotations):
        return _from_annotations(inst, layout, missing)
    return {GIVEN: _marked(layout, missing)}


def by_fault(marks: list[Mark], rows: np.ndarray) -> dict[str, Runs]:
    """Return the samples of the marks that `Faults.to_annotations` made, by their kinds."""
    kinds = dict.fromkeys(mark.fault for mark in marks if mark.fault)
    return {
        kind: covered([m for m in marks if m.fault == kind], Role.DAMAGE, rows) for kind in kinds
    }


def _marked(layout: Layout, missing: Any) -> Runs:
    if missing is None:
        return Runs()
    if _is_reject_log(missing):
        return _from_reject_log(layout, missing)
    if isinstance(missing, str):
        missing = [missing]
    if _is_names(missing):
        return layout.whole(rows_of(missing, layout.ch_names, "missing"))
    if isinstance(missing, list | tuple) and all(map(_is_names, missing)):
        return _from_lists(layout, missing)
    return _from_array(layout, np.asarray(missing))


def rejected(missing: Any) -> np.ndarray:
    """Return the epochs that a RejectLog gives up."""
    return np.flatnonzero(missing.bad_epochs if _is_reject_log(missing) else [])


def shared_entries(own: mne.Annotations, other: mne.Annotations) -> np.ndarray:
    """Tell which of the annotations ``own`` are in ``other`` too."""

    def entries(annotations: mne.Annotations) -> list[tuple]:
        columns = annotations.onset, annotations.duration, annotations.description
        return list(zip(*columns, map(tuple, annotations.ch_names), strict=True))

    known = set(entries(other))
    return np.array([entry in known for entry in entries(own)], bool)


def event_locked(
    inst: Recording, layout: Layout, events: Any, tmin: float | None, tmax: float | None
) -> Runs:
    """Return, on channel 0, the samples from ``tmin`` to ``tmax`` inclusive around each event."""
    if events is None and tmin is None and tmax is None:
        return Runs()
    if tmin is None or tmax is None or not -np.inf < tmin <= tmax < np.inf:
        raise ValueError(
            f"An event-locked gap needs tmin <= tmax, in seconds; got tmin={tmin}, tmax={tmax}."
        )
    first, last = round(tmin * layout.sfreq), round(tmax * layout.sfreq) + 1
    if layout.kind == "Raw":
        zero = _samples(events) - inst.first_samp
        gaps = Runs.of(0, *np.add.outer([first, last], zero).clip(0, layout.n_times))
    else:
        gaps = _around_epoch_events(inst, layout, events, first, last)
    if not gaps and (events is None or len(events)):
        raise ValueError(
            f"No sample lies from {tmin} to {tmax} s around an event. Times are in seconds, and "
            "event samples include raw.first_samp, as those of mne.find_events do."
        )
    return gaps


def _around_epoch_events(
    inst: Recording, layout: Layout, events: Any, first: int, last: int
) -> Runs:
    width = layout.shape[-1]
    window = (np.array([first, last]) - round(layout.tmin * layout.sfreq)).clip(0, width)
    epochs = np.arange(layout.n_times // width)
    if events is None or layout.kind == "Evoked":
        return Runs.of(0, *np.add.outer(window, epochs * width))
    wanted, own = _samples(events), inst.events[:, 0]
    gaps = Runs.of(0, *np.add.outer(window, epochs[np.isin(own, wanted)] * width))
    if not own.any() or np.diff(np.sort(own)).max(initial=2) == 1:
        return gaps  # made from an array: the events are numbers, not times
    seconds = wanted * epoch_onsets(inst)[own.argmax()] / own.max() + first / layout.sfreq
    lengths = np.full(len(wanted), (last - first) / layout.sfreq)
    return gaps | Runs.of(0, *place(inst, layout, seconds, lengths)[1:])


def _samples(events: Any) -> np.ndarray:
    return checked_events(events, "An event-locked gap needs")[:, 0].astype(np.int64)


def _is_reject_log(missing: Any) -> bool:
    return all(hasattr(missing, name) for name in ("labels", "bad_epochs", "ch_names"))


def _is_names(item: Any) -> bool:
    listed = isinstance(item, list | tuple | set) or np.ndim(item) == 1
    return listed and all(isinstance(name, str) for name in item)


def _from_annotations(inst: Recording, layout: Layout, missing: mne.Annotations) -> dict[str, Runs]:
    own, date = getattr(inst, "annotations", None), inst.info["meas_date"]
    shift = 0.0
    if missing.orig_time is not None:
        if date is None:
            raise ValueError(
                "The annotations in missing have an orig_time, but the recording has no meas_date. "
                "Make them with orig_time=None, or use set_meas_date."
            )
        shift = (missing.orig_time - date).total_seconds()
    elif layout.kind == "Raw" and not shared_entries(missing, own).all():
        shift = layout.tmin  # as in set_annotations; the Raw's own onsets include it already
    marks = read_marks(inst, layout, missing, np.ones(len(missing), bool), shift)
    everyone = np.arange(layout.n_channels)
    runs = covered(marks, Role.DAMAGE, everyone) | covered(marks, Role.DROPOUT, everyone)
    if len(missing) and not runs:
        raise ValueError(
            "The annotations in missing cover no sample. Check their onsets and durations, which "
            "are in seconds."
        )
    return by_fault(marks, everyone) | {GIVEN: runs}


def _from_reject_log(layout: Layout, log: Any) -> Runs:
    _check_epochs(layout, len(log.labels), "a RejectLog")
    epoch, column = np.nonzero(np.isin(log.labels, (1, 2)))
    used, column = np.unique(column, return_inverse=True)
    rows = rows_of([log.ch_names[index] for index in used], layout.ch_names, "The RejectLog")
    return layout.epochs(rows[column], epoch)


def _from_lists(layout: Layout, lists: Any) -> Runs:
    _check_epochs(layout, len(lists), "a list of channel lists")
    rows = [rows_of(names, layout.ch_names, "missing") for names in lists]
    epoch = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return layout.epochs(np.concatenate(rows), epoch)


def _check_epochs(layout: Layout, number: int, form: str) -> None:
    if not layout.epoch:
        raise ValueError(f"missing is {form}, which describes Epochs, not a {layout.kind}.")
    if number != layout.shape[0]:
        raise ValueError(
            f"missing is {form} for {number} epochs, but there are {layout.shape[0]} once loaded. "
            "Pass the Epochs from which it was made."
        )


def _from_array(layout: Layout, mask: np.ndarray) -> Runs:
    shapes = [layout.shape, *([layout.shape[:2]] if layout.epoch else [])]
    expected = f"shape {' or '.join(map(str, shapes))}, over all channels"
    if mask.dtype != bool:
        raise TypeError(
            f"missing must be a boolean array of {expected}, in which True means lost; channel "
            "names; a list of them for each epoch; Annotations; or a RejectLog. "
            f"Got values of type {mask.dtype}."
        )
    if mask.shape not in shapes:
        raise ValueError(f"missing has shape {mask.shape}; expected {expected}.")
    if mask.shape != layout.shape:
        return layout.epochs(*np.nonzero(mask.T))
    rows = (mask[..., row, :].reshape(1, -1) for row in range(layout.n_channels))
    return Runs.union(*(Runs.from_mask(flat).put([row]) for row, flat in enumerate(rows)))
