"""Compare a recording with its copy, read back from the file that was written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import mne
import numpy as np
from numpy.typing import ArrayLike

from ...recordings.layout import Recording, start_time
from ...recordings.wording import listing
from ...signals.runs import Runs
from ..marks import is_bad
from .header import Filters, Header, Unit

_SINGLE = 2 * float(np.finfo(np.float32).eps)  # relative error of a scaled 32-bit float
_RATE = 1e-6  # relative; a header's eight characters can state a rate this well
_BLOCK = 2**20  # values compared at a time


def changed_axes(inst: Recording, copy: Recording) -> list[str]:
    """Name a change of the channels or the rate, after which no samples can be compared."""
    if copy.ch_names != inst.ch_names:
        absent = [name for name in inst.ch_names if name not in copy.ch_names]
        return [f"the channel names {listing(absent or copy.ch_names)}"]
    if abs(copy.info["sfreq"] / inst.info["sfreq"] - 1) > _RATE:
        return [f"the sampling rate, to {copy.info['sfreq']:.10g} Hz"]
    return []


def lost_marks(inst: Recording, written: Recording) -> str:
    """Name the bad marks of ``inst`` that its copy, read back from a file, does not have."""
    lost = []
    if channels := [name for name in inst.info["bads"] if name not in written.info["bads"]]:
        lost.append(f"the bad channels {listing(channels)}")
    if isinstance(inst, mne.io.BaseRaw):
        # A format may round an onset or a duration by a sample.
        spans = [a["description"] for a in inst.annotations if is_bad(a["description"])]
        if _bad_times(inst, 0) - _bad_times(written, 1):
            lost.append(f"the annotations {listing(dict.fromkeys(spans))}")
    return " and ".join(lost)


def _bad_times(raw: mne.io.BaseRaw, margin: int) -> Runs:
    marks = raw.annotations
    bad = np.array([is_bad(description) for description in marks.description], bool)
    onset = marks.onset[bad] - raw.first_time
    start, stop = np.round(np.array([onset, onset + marks.duration[bad]]) * raw.info["sfreq"])
    return Runs.of(0, (start - margin).clip(0), np.maximum(stop, start + 1) + margin)


def changed_samples(
    inst: Recording, copy: Recording, errors: ArrayLike, gains: ArrayLike
) -> list[str]:
    """Name the channels whose samples differ, in a copy that has the same channels and rate.

    A sample may be off by its channel's entry in ``errors``, and by the rounding to a 32-bit float.
    A trigger code may not be off at all. Padding at the end does not count.
    """
    errors, gains = (np.broadcast_to(each, len(inst.ch_names)) for each in (errors, gains))
    rows = np.flatnonzero(np.isfinite(errors))
    stim = np.array(inst.get_channel_types())[rows] == "stim"
    coded = stim & (not isinstance(inst, mne.Evoked))  # an average of triggers holds no codes
    wrong = np.zeros(len(rows), bool)
    for ours, theirs in _blocks(inst, copy, rows):
        if ours.shape != theirs.shape:
            return ["the number of samples"]
        theirs = theirs * gains[rows, None]
        # np.isclose takes no array of tolerances beside NaN before NumPy 2.
        with np.errstate(invalid="ignore"):
            close = np.abs(theirs - ours) <= errors[rows, None] + _SINGLE * np.abs(ours)
        close = (close & np.isfinite(ours)) | (theirs == ours) | (np.isnan(theirs) & np.isnan(ours))
        for row in np.flatnonzero(coded):
            close[row] &= _same_codes(ours[row], theirs[row])
        wrong |= ~close.all(axis=1)
    names = np.array(inst.ch_names)[rows]
    return _named("the trigger codes of", names[wrong & stim]) + _named(
        "the samples of", names[wrong & ~stim]
    )


def whole_codes(values: np.ndarray) -> np.ndarray:
    """Round the values that only a calibration keeps from being whole, such as 0.9999999995."""
    nearest = np.rint(values)
    return np.where(np.isclose(values, nearest, rtol=_SINGLE, atol=0), nearest, values)


def _same_codes(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Tell where ``find_events``, to which 1.9999 is 1, reads the code as it was or was meant."""
    read = np.trunc(theirs)
    return (read == np.trunc(ours)) | (read == whole_codes(ours)) | np.isnan(ours)


def _blocks(
    inst: Recording, copy: Recording, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if isinstance(inst, mne.io.BaseRaw):
        width = _BLOCK // len(rows)
        for start in range(0, inst.n_times, width):
            stop = min(start + width, inst.n_times)
            yield inst.get_data(rows, start, stop), copy.get_data(rows, start, stop)
    elif isinstance(inst, mne.Evoked):
        yield inst.data[rows], copy.data[rows]
    elif len(inst) != len(copy):
        yield inst.events, copy.events
    else:
        for ours, theirs in zip(inst.get_data(copy=False), copy.get_data(copy=False), strict=True):
            yield ours[rows], theirs[rows]


def gains(ours: Sequence[Unit], theirs: Sequence[Unit]) -> list[float]:
    """Return the factors that undo MNE's scaling of a unit in one format and not in the other."""
    pairs = zip(ours, theirs, strict=True)
    return [a.scale / b.scale if a.ascii == b.ascii else 1.0 for a, b in pairs]


def changed_units(names: Sequence[str], ours: Sequence[Unit], theirs: Sequence[Unit]) -> list[str]:
    """Name the channels that had a unit, and have another. A voltage may change its prefix."""
    changed = [
        f"{name} ({a.text})"
        for name, a, b in zip(names, ours, theirs, strict=True)
        if a.text and a.ascii != b.ascii and not (a.gives_volts and b.gives_volts)
    ]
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


def not_held(inst: Recording, header: Header, copy: Recording, stated: Header) -> list[str]:
    """Name what describes the recording and is absent from its copy, whose header is ``stated``."""
    absent = _lost_filters(inst, header.filters_of(inst.info), stated.filters_of(copy.info))
    if len(copy.info["projs"]) < len(inst.info["projs"]):
        absent.append("the projectors")
    if not isinstance(inst, mne.io.BaseRaw):
        return absent
    ours, theirs = start_time(inst), start_time(copy)
    # MNE reads no fraction of a second from EDF.
    if ours and not (theirs and abs((ours - theirs).total_seconds()) < 1):
        absent.append("the start time")
    if set(header.dates) - set(stated.dates):
        absent.append("the dates of the segments after a pause")
    if (padding := copy.n_times - inst.n_times) > 0:
        absent.append(f"the length: {padding} samples were added under BAD_ACQ_SKIP")
    return absent


def not_held_without_sidecars(
    inst: Recording, header: Header, copy: Recording, stated: Header
) -> list[str]:
    """Name what else is absent from the copy, of the things that BIDS keeps in tables."""
    types = zip(inst.ch_names, inst.get_channel_types(), copy.get_channel_types(), strict=True)
    absent = _named(
        "the type of", [f"{name} ({ours})" for name, ours, other in types if ours != other]
    )
    resampled = [f"{n} ({rate:g} Hz)" for n, rate in header.rates.items() if n not in stated.rates]
    absent += _named("the own rate of", resampled)
    if (_placed(inst) & ~_placed(copy)).any():
        absent.append("the positions")
    if not isinstance(inst, mne.io.BaseRaw):
        return absent
    if any(inst.annotations.ch_names) and not any(copy.annotations.ch_names):
        absent.append("the channels that annotations name")
    if any(inst.annotations.extras) and not any(copy.annotations.extras):
        absent.append("the extra columns of annotations")
    texts = set(copy.annotations.description)
    if any(f"Comment/{text}" in texts for text in set(inst.annotations.description) - texts):
        absent.append('the bare text of annotations, which gain "Comment/"')
    return absent


def _lost_filters(inst: Recording, ours: Sequence[Filters], theirs: Sequence[Filters]) -> list[str]:
    """Name the channels that had filters, and have others. A trigger has passed none."""
    nyquist = inst.info["sfreq"] / 2
    before, after = (np.minimum(each, [np.inf, nyquist, np.inf]) for each in (ours, theirs))
    analogue = np.array(inst.get_channel_types()) != "stim"
    lost = (before != [0, nyquist, 0]) & ~np.isclose(after, before, 1e-5) & analogue[:, None]
    absent = _named("the filters of", np.array(inst.ch_names)[lost[:, :2].any(axis=1)])
    if lost[:, 2].any():
        absent.append("the frequency of the notch filter")
    return absent


def _placed(inst: Recording) -> np.ndarray:
    return np.array([np.nan_to_num(channel["loc"][:3]).any() for channel in inst.info["chs"]])


def _named(what: str, names: Sequence[str] | np.ndarray) -> list[str]:
    return [f"{what} {listing(list(names))}"] if len(names) else []
