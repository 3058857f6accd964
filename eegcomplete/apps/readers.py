"""Open a recording in any format that MNE reads, with what its labels and header say."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mne
from mne.io.constants import FIFF

from ..recordings.channels import AUXILIARY, ELECTRODES
from ..recordings.layout import Recording
from . import edf
from .drafts import scratch_folder
from .labels import type_of
from .units import stated_units

FIF = (".fif", ".fif.gz")
_MOST_IN_MEMORY = 2**30  # bytes
# What MNE's message says, and the option that it asks for.
_REMEDIES = {
    "encoding='latin1'": "--reader encoding=latin1",
    "data_format": "--reader data_format=int16, or int32",
}


@contextmanager
def any_name() -> Iterator[None]:
    """Let a FIF file have any name."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This filename .* does not conform to MNE naming")
        yield


def read(
    path: Path, preload: bool | Path = False, options: Mapping[str, Any] | None = None
) -> Recording:
    """Open a Raw, or load Epochs or an Evoked, as stored. ``options`` go to MNE's reader.

    Only with ``preload`` does an EDF file of several rates show its flat stretches and rails.
    """
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with any_name():
            if path.name.lower().endswith(FIF):
                return _read_fif(path, preload, dict(options or {}))
            return _read_other(path, preload, dict(options or {}))
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        remedies = "".join(f" Pass {how}." for what, how in _REMEDIES.items() if what in str(error))
        raise ValueError(
            f"{path} cannot be read as EEG: {str(error).rstrip('.')}.{remedies}"
        ) from error


@contextmanager
def loaded(
    path: Path, scratch: Path, options: Mapping[str, Any] | None = None, job: str = ""
) -> Iterator[Recording]:
    """Yield a loaded recording. A large Raw lies in a memory map, in the folder ``scratch``.

    If the process is killed, the next draft of the file that ``job`` names removes the map.
    """
    inst = read(path, False, options)
    if not isinstance(inst, mne.io.BaseRaw):
        yield inst
        return
    size = 8 * len(inst.ch_names) * int(inst.n_times)
    del inst
    if size <= _MOST_IN_MEMORY:
        yield reread(path, True, options)
        return
    with scratch_folder(scratch, job or path.name) as folder:
        # A memory map that outgrows its disk kills the process, with no chance to clean up.
        if shutil.disk_usage(scratch).free < size:
            raise OSError(
                f"Working on {path} takes {size / 1e9:.1f} GB of free space in {scratch}."
            )
        yield reread(path, folder / "samples", options)


def reread(
    path: Path, preload: bool | Path = False, options: Mapping[str, Any] | None = None
) -> Recording:
    """Read a file whose warnings were shown before, or would concern nobody."""
    with warnings.catch_warnings(action="ignore"):
        return read(path, preload, options)


def _read_fif(path: Path, preload: bool | Path, options: dict[str, Any]) -> Recording:
    try:
        # The output keeps MaxShield's flag, so MNE still asks for Maxwell filtering.
        return mne.io.read_raw_fif(path, preload=preload, **{"allow_maxshield": "yes"} | options)
    except (ValueError, TypeError):
        kind, options = mne.what(path), {"proj": False} | options
        if kind == "epochs":
            return mne.read_epochs(path, **options)
        if kind != "evoked":
            raise
    found = mne.read_evokeds(path, **{"allow_maxshield": "yes"} | options)
    if not found:  # mne.what takes epochs that it cannot read for an empty list of Evoked
        return mne.read_epochs(path, **options)
    if isinstance(found, list) and len(found) > 1:
        raise ValueError(
            f"it holds the conditions {[evoked.comment for evoked in found]}. Repair one at a "
            "time, with --reader condition=NAME or its number from 0"
        )
    return found[0] if isinstance(found, list) else found


def _read_other(path: Path, preload: bool | Path, options: dict[str, Any]) -> Recording:
    suffix = path.suffix.lower()
    header = edf.Header.read(path) if suffix in edf.SUFFIXES else None
    with warnings.catch_warnings():
        if header and header.discontinuous:  # mark_pauses reads the annotations again
            warnings.filterwarnings("ignore", r"(Omitted|Limited) \d+ annotation")
        try:
            inst = _reader(path)(path, preload=preload, **options)
        except (ValueError, TypeError) as error:
            if suffix != ".set" or "trials" not in str(error):
                raise
            inst = mne.read_epochs_eeglab(path, **options)
    _set_types(inst, path)
    if header and header.discontinuous:
        edf.mark_pauses(inst, header, options.get("encoding", "utf-8"))
    if header and preload:
        edf.keep_holds(inst, header, options.get("units"))
    return inst


def _reader(path: Path) -> Callable[..., mne.io.BaseRaw]:
    """Choose the reader where ``read_raw`` knows none, or tries two and hides why both failed."""
    suffix = path.suffix.lower()
    if suffix not in (".cnt", ".dat"):
        return mne.io.read_raw_egi if suffix == ".raw" else mne.io.read_raw
    with path.open("rb") as file:
        start = file.read(16)
    if suffix == ".cnt":
        return mne.io.read_raw_ant if start.startswith((b"RIFF", b"RF64")) else mne.io.read_raw_cnt
    return (
        mne.io.read_raw if start.startswith((b"BCI2000", b"HeaderLen")) else mne.io.read_raw_curry
    )


def _set_types(inst: Recording, path: Path) -> None:
    """Type the channels that MNE takes for EEG by their labels and units."""
    units = stated_units(path, inst.info)
    # Where no electrode is in volts, a unit such as "counts" or "microV" says nothing of the type.
    has_volts = any(unit.is_voltage and type_of(name) in ELECTRODES for name, unit in units.items())
    for channel, kind in zip(inst.info["chs"], inst.get_channel_types(), strict=True):
        if kind != "eeg":
            continue
        name, measure = channel["ch_name"], channel["unit"]
        kind, unit = type_of(name), units.get(name)
        if unit and unit.text and not unit.is_voltage and (has_volts or kind not in ELECTRODES):
            kind, measure = "misc" if kind in ELECTRODES else kind, FIFF.FIFF_UNIT_NONE
        elif unit and not unit.text and kind not in ELECTRODES + AUXILIARY:
            measure = FIFF.FIFF_UNIT_NONE
        if kind == "stim" and unit and unit.is_voltage:
            kind = "misc"  # MNE scaled it to volts, so it holds no codes
        if kind != "eeg":
            inst.set_channel_types({name: kind}, on_unit_change="ignore")
            channel["unit"] = measure
