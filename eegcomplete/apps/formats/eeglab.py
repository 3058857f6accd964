"""EEGLAB's format: continuous data or epochs, with every number taken for microvolts."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mne

from ...recordings.layout import Recording
from .header import Header, Unit, Written


def read(path: Path, preload: bool | Path, **options: Any) -> Recording:
    """Open a Raw, or load Epochs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Data will be preloaded")
        try:
            return mne.io.read_raw_eeglab(path, preload=preload, **options)
        except TypeError:  # it has several trials
            return mne.read_epochs_eeglab(path, **options)


def write(raw: mne.io.BaseRaw, path: Path, header: Header, units: Sequence[Unit]) -> Written:
    """Write a Raw with its trigger channel, which MNE drops from one that came from a file."""
    detached = mne.io.RawArray(raw.get_data(), raw.info, raw.first_samp, verbose="warning")
    marks = raw.annotations
    detached.annotations.append(marks.onset, marks.duration, marks.description)
    detached.export(path)
    return Written(path)
