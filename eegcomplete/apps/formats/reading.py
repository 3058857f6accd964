"""Open a recording in any format of the table, with what its labels and header say."""

from __future__ import annotations

import shutil
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import mne
from mne.io.constants import FIFF

from ...recordings.channels import AUXILIARY, ELECTRODES
from ...recordings.layout import Recording
from ..drafts import scratch_folder
from ..labels import type_of
from .header import Filters, Header, Options, Unit
from .table import Format, input_format

_MOST_IN_MEMORY = 2**30  # bytes
# MNE's words on the one pair of filters that it keeps. `_set_filters` chooses that pair anew.
_OF_FILTERS = "Channels contain different .*pass filters|Highpass cutoff frequency"


class Opened(NamedTuple):
    """A recording, and its file's header."""

    inst: Recording
    header: Header


def read(path: Path, preload: bool | Path = False, options: Options | None = None) -> Opened:
    """Open a Raw, or load Epochs or an Evoked, as stored. ``options`` go to MNE's reader.

    Only with ``preload`` does an EDF file of several rates show its flat stretches and rails.
    """
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    format = input_format(path, options or {})
    try:
        return _read(format, path, preload, options or {})
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        reason = str(error).rstrip(".") or type(error).__name__
        message = f"{path} cannot be read as {format.name}: {reason}. {format.hint}"
        raise ValueError(message.rstrip()) from error


def reread(path: Path, preload: bool | Path = False, options: Options | None = None) -> Opened:
    """Read a file whose warnings were shown before, or would concern nobody."""
    with warnings.catch_warnings(action="ignore"):
        return read(path, preload, options)


@contextmanager
def loaded(path: Path, beside: Path, options: Options | None = None) -> Iterator[Opened]:
    """Yield a loaded recording, which is of no use after the block.

    A large Raw lies in a memory map, in the scratch folder of the file ``beside``.
    """
    inst, header = read(path, False, options)
    if not isinstance(inst, mne.io.BaseRaw):
        yield Opened(inst, header)
        return
    size = 8 * len(inst.ch_names) * int(inst.n_times)
    del inst
    if size <= _MOST_IN_MEMORY:
        yield reread(path, True, options)
        return
    with scratch_folder(beside) as folder:
        # A memory map that outgrows its disk kills the process, with no chance to clean up.
        if shutil.disk_usage(folder).free < size:
            raise OSError(
                f"Working on {path} takes {size / 1e9:.1f} GB of free space in {folder.parent}."
            )
        opened = reread(path, folder / "samples", options)
        try:
            yield opened
        finally:
            # Windows removes no file that is mapped, and the caller still holds the Raw.
            # Cropping is MNE's one public way to make it let go of its array.
            opened.inst.set_annotations(None).crop(tmax=0)


def _read(format: Format, path: Path, preload: bool | Path, options: Options) -> Opened:
    if format.read is None:
        raise ValueError("MNE has no reader for that format. Convert it to FIF or BrainVision")
    with warnings.catch_warnings():
        if format.read_header:
            warnings.filterwarnings("ignore", _OF_FILTERS)
        inst = format.read(path, preload=preload, **options)
    _end_labels(inst)
    header = format.read_header(path, inst.info, options) if format.read_header else Header()
    if not format.native:
        _set_types(inst, header.units)
    _set_filters(inst, header.filters)
    if format.amend:
        header = format.amend(inst, header, options)
    return Opened(inst, header)


def _end_labels(inst: Recording) -> None:
    """End each label at its first zero byte, behind which amplifiers leave what was in memory."""
    if not any("\0" in name for name in inst.ch_names):
        return
    labels = [name.partition("\0")[0].strip() for name in inst.ch_names]
    counts, seen, names = Counter(labels), Counter[str](), {}
    for name, label in zip(inst.ch_names, labels, strict=True):
        # MNE numbers equal labels in the same way.
        names[name] = label if label and counts[label] == 1 else f"{label}-{seen[label]}"
        seen[label] += 1
    inst.rename_channels(names)


def _set_types(inst: Recording, units: Mapping[str, Unit]) -> None:
    """Type the channels that MNE takes for EEG by their labels and units."""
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


def _set_filters(inst: Recording, filters: Mapping[str, Filters]) -> None:
    """Give ``info`` the filters that every electrode has passed, and not those of a chin or ECG."""
    types = zip(inst.ch_names, inst.get_channel_types(), strict=True)
    stated = [filters[name] for name, kind in types if kind in ELECTRODES and name in filters]
    if not stated:
        return
    highpass = min(each.highpass for each in stated)
    lowpass = min(max(each.lowpass for each in stated), inst.info["sfreq"] / 2)
    if (highpass, lowpass) != (inst.info["highpass"], inst.info["lowpass"]):
        # An Info refuses to change its filters, but takes them when it is made.
        inst.info = mne.Info(dict(inst.info, highpass=highpass, lowpass=lowpass))
