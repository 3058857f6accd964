"""FIF, MNE's own format: continuous data, epochs or an average."""

from __future__ import annotations

import mmap
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mne
from mne.io.constants import FIFF

from ...recordings.layout import Recording
from ...recordings.wording import listing
from .header import Header, Unit, Written

_LARGEST = "2GB"  # the format's limit for one file
_SPLIT = re.compile(rb"(_desc-[^_]+)(_split-\d+)")
_MEG = (FIFF.FIFFV_MEG_CH, FIFF.FIFFV_REF_MEG_CH)


@contextmanager
def _any_name() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This filename .* does not conform to MNE naming")
        yield


@_any_name()
def read(path: Path, preload: bool | Path, **options: Any) -> Recording:
    """Open a Raw, or load Epochs or an Evoked, with no projector applied."""
    try:
        # The output keeps MaxShield's flag, so MNE still asks for Maxwell filtering.
        return mne.io.read_raw_fif(path, preload=preload, **{"allow_maxshield": "yes"} | options)
    except (ValueError, TypeError):
        kind, options = mne.what(path), {"proj": False} | options
        if kind == "epochs":
            return mne.read_epochs(path, **options)
        if kind != "evoked":
            raise
    evokeds = mne.read_evokeds(path, **{"allow_maxshield": "yes"} | options)
    if not evokeds:  # mne.what takes epochs that it cannot read for an empty list of Evoked
        return mne.read_epochs(path, **options)
    return one_condition(evokeds)


def one_condition(evokeds: mne.Evoked | list[mne.Evoked]) -> mne.Evoked:
    """Return the only average that a reader gave, or say how to choose one."""
    if not isinstance(evokeds, list):
        return evokeds
    if len(evokeds) > 1:
        raise ValueError(
            f"it holds the conditions {[evoked.comment for evoked in evokeds]}. Repair one at a "
            "time, with --reader condition=NAME or its number from 0"
        )
    return evokeds[0]


@_any_name()
def write(inst: Recording, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write in the smallest number format that gives the measured samples back unchanged."""
    _check_names(inst)
    if isinstance(inst, mne.Evoked):
        inst.save(path)
    elif _was_single(inst) and all(channel["range"] == 1 for channel in inst.info["chs"]):
        inst.save(path, fmt="single")
    else:
        # FIF rounds calibrations to single precision. Once loaded, only MEG needs them.
        for channel in inst.info["chs"]:
            if channel["kind"] not in _MEG:
                channel.update(cal=1.0, range=1.0)
        inst.save(path, fmt="double")
    return Written(path)


def write_bids(raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write no wider numbers than the source needs, and name the parts as BIDS does."""
    _check_names(raw)
    for channel in raw.info["chs"]:
        if channel["kind"] == FIFF.FIFFV_STIM_CH:  # calibrated, a code of 3 may round to 2.9999999
            channel.update(cal=1.0, range=1.0)
    fmt = "single" if raw.orig_format in ("short", "single") else "double"
    parts = raw.save(path, fmt=fmt, split_size=_LARGEST, split_naming="bids")
    renamed = [_split_before_desc(Path(part)) for part in parts]
    return Written(renamed[0])


def _split_before_desc(part: Path) -> Path:
    """Put split- where BIDS wants it: in a part's name, and in those of its neighbours inside."""
    if not _SPLIT.search(part.name.encode()):
        return part
    with part.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        links = [(link.span(), link.expand(rb"\2\1")) for link in _SPLIT.finditer(content)]
        for (start, stop), text in links:
            content[start:stop] = text
    return part.rename(part.with_name(_SPLIT.sub(rb"\2\1", part.name.encode()).decode()))


def _was_single(inst: Recording) -> bool:
    return isinstance(inst, mne.io.Raw) and inst.orig_format in ("short", "single")


def _check_names(inst: Recording) -> None:
    if foreign := [name for name in inst.ch_names if not name.isascii()]:
        raise ValueError(
            f"it takes only ASCII channel names, not {listing(foreign)}; BrainVision and EEGLAB "
            "take any"
        )
