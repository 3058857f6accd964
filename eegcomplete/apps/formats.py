"""Read and write recordings, losing neither measured samples nor bad marks."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
from mne.io.constants import FIFF

from ..recordings.layout import Recording
from .marks import lost_marks

_FIF = (".fif", ".fif.gz")
_EXPORTS = (".vhdr", ".edf", ".set")
_MOST_IN_MEMORY = 2**30  # bytes


def stem(target: Path) -> str:
    """Return an output's name without its extension, which must be one that can be written."""
    for extension in (*_FIF, *_EXPORTS):
        if target.name.endswith(extension):
            return target.name.removesuffix(extension)
    raise ValueError(f"The name {target.name} must end in {', '.join((*_FIF, *_EXPORTS))}.")


@contextmanager
def _any_name() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This filename .* does not conform to MNE naming")
        yield


def read(path: Path, preload: bool | Path = False) -> Recording:
    """Open a Raw, or load Epochs, just as they are stored."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with _any_name():
            return _read(path, preload)
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"{path} cannot be read as continuous EEG or epochs: {error}") from error


def _read(path: Path, preload: bool | Path) -> Recording:
    try:
        raw = mne.io.read_raw(path, preload=preload)
    except (ValueError, TypeError):
        if path.name.endswith(_FIF) and mne.what(path) == "epochs":
            return mne.read_epochs(path, proj=False)
        if path.suffix == ".set":
            return mne.read_epochs_eeglab(path)
        raise
    if path.suffix.lower() in (".edf", ".bdf"):
        # A label such as "ECG left" gives the type. MNE would also cut it from the name.
        with warnings.catch_warnings(action="ignore"):
            types = mne.io.read_raw(path, infer_types=True).get_channel_types()
        retyped = zip(raw.ch_names, raw.get_channel_types(), types, strict=True)
        raw.set_channel_types(
            {n: new for n, old, new in retyped if old == "eeg"}, on_unit_change="ignore"
        )
    return raw


@contextmanager
def loaded(path: Path, scratch: Path) -> Iterator[Recording]:
    """Yield a loaded recording. A large Raw lies in a memory map, in the folder ``scratch``."""
    inst = read(path)
    size = 0 if inst.preload else 8 * len(inst.ch_names) * int(inst.n_times)
    if size <= _MOST_IN_MEMORY:
        yield inst.load_data()
        return
    # A memory map that outgrows its disk kills the process, with no chance to clean up.
    if shutil.disk_usage(scratch).free < size:
        raise OSError(f"Working on {path} takes {size / 1e9:.1f} GB of free space in {scratch}.")
    with TemporaryDirectory(prefix=".eegcomplete-", dir=scratch, ignore_cleanup_errors=True) as tmp:
        yield read(path, Path(tmp, "samples"))


def write(inst: Recording, path: Path) -> None:
    """Write in the format of the extension, or refuse if the file would lack a bad mark."""
    if path.name.endswith(_FIF):
        with _any_name():
            inst.save(path, fmt=_exact_format(inst))
        return
    if isinstance(inst, mne.BaseEpochs):
        raise ValueError(f"A {path.suffix} file would not keep these epochs whole. Write .fif.")
    export(inst, path)
    with warnings.catch_warnings(action="ignore"):  # they would be about a file that is not read
        lost = lost_marks(inst, read(path))
    if lost:
        raise ValueError(
            f"A {path.suffix} file would lose {lost}, so that bad data would pass as good. "
            "Nothing was written; write .fif instead."
        )


def _exact_format(inst: Recording) -> str:
    """Return the smallest FIF number format that gives the measured samples back unchanged."""
    channels = inst.info["chs"]
    single = isinstance(inst, mne.io.Raw) and inst.orig_format in ("short", "single")
    if single and all(channel["range"] == 1 for channel in channels):
        return "single"
    # FIF rounds calibrations to single precision. Once loaded, only MEG needs them.
    for channel in channels:
        if channel["kind"] not in (FIFF.FIFFV_MEG_CH, FIFF.FIFFV_REF_MEG_CH):
            channel.update(cal=1.0, range=1.0)
    return "double"


def export(inst: Recording, path: Path) -> None:
    """Export with the finest steps that the format has. This may adjust ``inst`` to the format."""
    options = {"physical_range": "channelwise"} if path.suffix == ".edf" else {}
    if path.suffix == ".vhdr":
        _suit_brainvision(inst)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Encountered (data in|unsupported non-voltage units)")
        inst.export(path, **options)


def _suit_brainvision(raw: mne.io.BaseRaw) -> None:
    marks, sfreq = raw.annotations, raw.info["sfreq"]
    start = np.round((marks.onset - raw.first_time) * sfreq).clip(0, raw.n_times - 1)
    length = np.round(marks.duration * sfreq).clip(0, raw.n_times - start)
    # MNE rounds markers down, which can move them a sample early.
    marks.onset[:] = raw.first_time + (start + 0.01) / sfreq
    marks.duration[:] = (length + 0.01) / sfreq
    # A marker would be repeated for each of its channels, whose names no reader gets back.
    marks.ch_names.fill(())
    # A comma would end the marker's field, and MNE does not escape it.
    marks.rename({text: text.replace(",", r"\1") for text in marks.description})
    # Trigger codes would not survive scaling to microvolts.
    for pick in mne.pick_types(raw.info, stim=True, exclude=()):
        raw.info["chs"][pick]["unit"] = FIFF.FIFF_UNIT_NONE
