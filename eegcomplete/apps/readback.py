"""Compare a recording with its copy, read back from the file that was written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import mne
import numpy as np
from numpy.typing import ArrayLike

from ..recordings.layout import Recording, start_time
from ..recordings.wording import listing
from .units import Unit

_SINGLE = 2 * float(np.finfo(np.float32).eps)  # relative error of a scaled 32-bit float
_RATE = 1e-6  # relative; a header's eight characters can state a rate this well
_BLOCK = 2**24  # values compared at a time


def changed_axes(inst: Recording, copy: Recording) -> list[str]:
    """Name a change of the channels or the rate, after which no samples can be compared."""
    if copy.ch_names != inst.ch_names:
        absent = [name for name in inst.ch_names if name not in copy.ch_names]
        return [f"the channel names {listing(absent or copy.ch_names)}"]
    if abs(copy.info["sfreq"] / inst.info["sfreq"] - 1) > _RATE:
        return [f"the sampling rate, to {copy.info['sfreq']:.10g} Hz"]
    return []


def changed_samples(
    inst: Recording, copy: Recording, errors: ArrayLike = 0, gains: ArrayLike = 1
) -> list[str]:
    """Name what differs in the channels, the rate and the samples.

    A sample may be off by its channel's entry in ``errors``, and by the rounding to a 32-bit float.
    A trigger code may not be off at all. Padding at the end does not count. ``gains`` bring the
    copy to the original's scale, where MNE scales a unit in one format and not in the other.
    """
    if changed := changed_axes(inst, copy):
        return changed
    stim = np.array(inst.get_channel_types()) == "stim"
    wrong = np.zeros(len(stim), bool)
    for ours, theirs in _blocks(inst, copy):
        if ours.shape != theirs.shape:
            return ["the number of samples"]
        theirs = theirs * np.reshape(gains, (-1, 1))
        close = np.isclose(theirs, ours, _SINGLE, np.asarray(errors)[..., None], equal_nan=True)
        # find_events cuts off what follows the point, so that 1.9999 is 1.
        close[stim] &= ~(np.abs(np.trunc(theirs[stim]) - np.trunc(ours[stim])) > 0)
        wrong |= ~close.all(axis=1)
    names = np.array(inst.ch_names)
    return _named("the trigger codes of", names[wrong & stim]) + _named(
        "the samples of", names[wrong & ~stim]
    )


def _blocks(inst: Recording, copy: Recording) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rows = np.arange(len(inst.ch_names))
    if isinstance(inst, mne.io.BaseRaw):
        width = _BLOCK // len(rows)
        for start in range(0, inst.n_times, width):
            stop = min(start + width, inst.n_times)
            yield inst.get_data(rows, start, stop), copy.get_data(rows, start, stop)
    elif isinstance(inst, mne.Evoked):
        yield inst.data, copy.data
    elif len(inst) != len(copy):
        yield inst.events, copy.events
    else:
        yield from zip(inst.get_data(copy=False), copy.get_data(copy=False), strict=True)


def changed_units(names: Sequence[str], ours: Sequence[Unit], theirs: Sequence[Unit]) -> list[str]:
    """Name the channels that had a unit, and have another."""
    pairs = zip(names, ours, theirs, strict=True)
    changed = [f"{name} ({a.text})" for name, a, b in pairs if a.text and a.ascii != b.ascii]
    return _named("the unit of", changed)


def changed_annotations(inst: Recording, copy: Recording) -> list[str]:
    """Name the annotations that the copy lacks, or has at other samples."""
    if not isinstance(inst, mne.io.BaseRaw):
        ours, theirs = (_texts(each) for each in (inst, copy))
        return _named("the text of", sorted(ours - theirs))
    found = {(text, round(start), round(stop)) for text, start, stop, _ in _spans(copy, inst)}
    texts = {text for text, *_ in found}
    absent: dict[str, None] = {}
    moved: dict[str, None] = {}
    for text, start, stop, description in _spans(inst, inst):
        # A time between two samples may go to either, and formats round durations on their own.
        starts = {round(start - 0.01), round(start + 0.01)}
        if found.isdisjoint(product([text], starts, range(round(stop) - 1, round(stop) + 2))):
            (moved if text in texts else absent)[description] = None
    return _named("the text of", list(absent)) + _named("the times of", list(moved))


def _texts(inst: Recording) -> set[str]:
    """Return the names of events and annotations, or an Evoked's comment."""
    if isinstance(inst, mne.Evoked):
        return set(filter(None, [inst.comment]))
    marks = inst.annotations.description if inst.annotations else ()
    return {*inst.event_id, *marks}


def _spans(raw: mne.io.BaseRaw, within: mne.io.BaseRaw) -> Iterator[tuple[str, float, float, str]]:
    """Yield each annotation's text without BrainVision's spelling, its samples, and its text."""
    marks = raw.annotations
    onset = marks.onset - raw.first_time
    ends = np.array([onset, onset + np.nan_to_num(marks.duration)]) * raw.info["sfreq"]
    for text, start, stop in zip(marks.description, *ends.clip(0, within.n_times - 1), strict=True):
        yield "".join(text.removeprefix("Comment/").split()), start, stop, str(text)


def not_held(inst: Recording, copy: Recording) -> list[str]:
    """Name what describes the recording and is absent from its copy, though no value changed."""
    types = zip(inst.ch_names, inst.get_channel_types(), copy.get_channel_types(), strict=True)
    absent = _named(
        "the type of", [f"{name} ({ours})" for name, ours, other in types if ours != other]
    )
    if (_placed(inst) & ~_placed(copy)).any():
        absent.append("the positions")
    if len(copy.info["projs"]) < len(inst.info["projs"]):
        absent.append("the projectors")
    if not isinstance(inst, mne.io.BaseRaw):
        return absent
    ours, theirs = start_time(inst), start_time(copy)
    # MNE reads no fraction of a second from EDF.
    if ours and not (theirs and abs((ours - theirs).total_seconds()) < 1):
        absent.append("the start time")
    if any(inst.annotations.ch_names) and not any(copy.annotations.ch_names):
        absent.append("the channels that annotations name")
    if any(inst.annotations.extras) and not any(copy.annotations.extras):
        absent.append("the extra columns of annotations")
    texts = set(copy.annotations.description)
    if any(f"Comment/{text}" in texts for text in set(inst.annotations.description) - texts):
        absent.append('the bare text of annotations, which gain "Comment/"')
    if (padding := copy.n_times - inst.n_times) > 0:
        absent.append(f"the length: {padding} samples were added under BAD_ACQ_SKIP")
    return absent


def _placed(inst: Recording) -> np.ndarray:
    return np.array([np.nan_to_num(channel["loc"][:3]).any() for channel in inst.info["chs"]])


def _named(what: str, names: Sequence[str] | np.ndarray) -> list[str]:
    return [f"{what} {listing(list(names))}"] if len(names) else []
