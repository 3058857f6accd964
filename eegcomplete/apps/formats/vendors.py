"""Formats that are only read, where ``mne.io.read_raw`` needs help or takes the wrong reader."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import mne

from ...recordings.layout import Recording
from ...recordings.wording import listing
from .fif import one_condition

_BTI_DATA = ("c,rf*", "hc,rf*", "e,rf*", "0")  # how 4D's software names a run's data file


def _starts_with(path: Path, *signatures: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(16).startswith(signatures)


def read_cnt(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Read ANT's or Neuroscan's file. ``read_raw`` tries both, and hides why they failed."""
    if _starts_with(path, b"RIFF", b"RF64"):
        return mne.io.read_raw_ant(path, **options)
    return mne.io.read_raw_cnt(path, **options)


def read_dat(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Read BCI2000's or Curry's file."""
    if _starts_with(path, b"BCI2000", b"HeaderLen"):
        return mne.io.read_raw(path, **options)  # only newer versions of MNE have its reader
    return mne.io.read_raw_curry(path, **options)


def read_bin(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Read Artemis 123, which has its header in a text file, or the FIL's OPM data."""
    if path.with_suffix(".txt").exists():
        return mne.io.read_raw_artemis123(path, **options)
    return mne.io.read_raw_fil(path, **options)


def read_nicolet(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Read a file that stores no types. As in EDF, a channel is EEG unless its label says no."""
    return mne.io.read_raw_nicolet(path, **{"ch_type": "eeg"} | options)


def read_mff(path: Path, preload: bool | Path, **options: Any) -> Recording:
    """Read continuous data, or one average. ``read_raw`` would lay the segments end to end."""
    if not (path / "categories.xml").exists():
        with suppress(ImportError):  # MNE 1.10 uses this module without importing it
            import_module("defusedxml.ElementTree")
        return mne.io.read_raw_egi(path, preload=preload, **options)
    import mffpy

    categories = mffpy.Reader(str(path)).categories.categories
    if several := [name for name, segments in categories.items() if len(segments) > 1]:
        raise ValueError(
            f"it has several segments of {listing(several)}, which MNE does not read as epochs. "
            "Repair the continuous recording, and segment it afterwards"
        )
    return one_condition(mne.read_evokeds_mff(path, **options))


def is_neuralynx(path: Path) -> bool:
    """Tell a folder that has a file for each channel."""
    return path.is_dir() and any(path.glob("*.ncs"))


def is_bti(path: Path) -> bool:
    """Tell a run's folder, or a data file in it, by the system's configuration beside the data."""
    if path.is_dir():
        return (path / "config").is_file() and bool(_bti_data(path))
    return path.with_name("config").is_file() and path in _bti_data(path.parent)


def _bti_data(folder: Path) -> list[Path]:
    return sorted(file for pattern in _BTI_DATA for file in folder.glob(pattern))


def read_bti(path: Path, **options: Any) -> mne.io.BaseRaw:
    """Read a run with the files beside it. MNE would prefer those of the working directory."""
    if path.is_dir():
        files = _bti_data(path)
        if len(files) != 1:
            names = listing([file.name for file in files]) or "none"
            raise ValueError(f"it must hold one data file such as c,rfDC, and has {names}")
        path = files[0]
    config, head_shape = (path.absolute().with_name(name) for name in ("config", "hs_file"))
    beside = {
        "config_fname": config,
        "head_shape_fname": head_shape if head_shape.exists() else None,
    }
    return mne.io.read_raw_bti(path, **beside | options)
