"""Readers for the public recordings that the tutorials and benchmarks use."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mne
import numpy as np

from .head import standard_montage

_VARIABLE = "EEGCOMPLETE_DATA"
Folder = str | os.PathLike[str] | None


def _root(folder: Folder) -> Path | None:
    named = folder or os.environ.get(_VARIABLE)
    return Path(named).expanduser() if named else None


def _find(folder: Folder, name: str) -> Path:
    root = _root(folder)
    if root is None or not (root / name).is_file():
        where = f"is not in {root}" if root else "needs a data folder"
        raise FileNotFoundError(
            f"{name} {where}. Name the folder with folder= or {_VARIABLE}; datasets/README.md "
            "in the source repository says how to get each file."
        )
    return root / name


def _from_microvolts(rows: np.ndarray, names: list[str], sfreq: float) -> mne.io.RawArray:
    return mne.io.RawArray(rows.T.astype(float) * 1e-6, mne.create_info(names, sfreq, "eeg"))


def _with_channel(raw: mne.io.BaseRaw, name: str, kind: str, values: np.ndarray) -> mne.io.BaseRaw:
    info = mne.create_info([name], raw.info["sfreq"], kind)
    return raw.add_channels([mne.io.RawArray(values[None], info)], force_update_info=True)


def _unpadded(raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    """Cut the constant samples with which some EDF files end."""
    moving = np.diff(raw.get_data("eeg")).any(0)
    if moving[-1]:
        return raw
    last = np.flatnonzero(moving[:-1] & moving[1:])[-1] + 1  # padding may hold a lone step
    return raw.crop(tmax=raw.times[last])


def _motor_imagery(folder: Folder, subject: int = 1, run: int = 4) -> mne.io.BaseRaw:
    (path,) = mne.datasets.eegbci.load_data(subject, [run], path=_root(folder), update_path=False)
    raw = mne.io.read_raw_edf(path, preload=True)
    mne.datasets.eegbci.standardize(raw)
    return _unpadded(raw).set_montage(standard_montage())


def _arithmetic(folder: Folder, subject: int = 0) -> mne.io.BaseRaw:
    path = _find(folder, f"eegmat/Subject{subject:02}_2.edf")
    raw = mne.io.read_raw_edf(path, preload=True, infer_types=True)
    raw.set_channel_types({"A2-A1": "misc"}, on_unit_change="ignore")
    return _unpadded(raw).set_montage(standard_montage())


def _attention(folder: Folder) -> mne.io.BaseRaw:
    raw = mne.io.read_raw_eeglab(_find(folder, "eeglab/eeglab_data.set"), preload=True)
    montage = mne.channels.read_custom_montage(_find(folder, "eeglab/eeglab_chan32.locs"))
    raw.rename_channels(dict(zip(raw.ch_names, montage.ch_names, strict=True)))
    return raw.set_montage(montage).set_channel_types({"EOG1": "eog", "EOG2": "eog"})


def _p300(folder: Folder) -> mne.io.BaseRaw:
    with np.load(_find(folder, "p300/subject_01_session_01.npz")) as file:
        rows, stim = file["data"][20 * 128 :], file["stim"][20 * 128 :]  # the amplifier settles
    names = "F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"
    raw = _from_microvolts(rows, names.split(), 128.0).drop_channels(["Fz"])  # the ground
    onsets = np.flatnonzero(stim)
    labels = np.where(stim[onsets] == 2, "target", "standard")
    raw.set_annotations(mne.Annotations(onsets / 128, 0, labels))
    return raw.set_montage(standard_montage())


def _canine(folder: Folder) -> mne.EpochsArray:
    with np.load(_find(folder, "canine/dog1_interictal.npz")) as file:
        clips = np.moveaxis(file["data"], 2, 0).astype(float) * 1e-6
    events = np.arange(len(clips))[:, None] * [clips.shape[2], 0, 0] + [0, 0, 1]
    return mne.EpochsArray(clips, mne.create_info(clips.shape[1], 400.0, "ecog"), events)


def _openbci(folder: Folder) -> mne.io.BaseRaw:
    path = _find(folder, "consumer/openbci_8ch.txt")
    rows = np.loadtxt(path, delimiter=",", skiprows=5, usecols=range(9))
    raw = _from_microvolts(rows[:, 1:], [f"EXG{index}" for index in range(8)], 250.0)
    return _with_channel(raw, "counter", "misc", rows[:, 0])


def _muse(folder: Folder) -> mne.io.BaseRaw:
    rows = np.loadtxt(_find(folder, "consumer/muse_railing.csv"), delimiter=",", skiprows=1)
    raw = _from_microvolts(rows[:, 1:5], ["TP9", "AF7", "AF8", "TP10"], 256.0)
    return _with_channel(raw, "timestamps", "misc", rows[:, 0] - rows[0, 0])


def _emotiv(folder: Folder) -> mne.io.BaseRaw:
    rows = np.loadtxt(_find(folder, "consumer/emotiv_glitches.csv"), delimiter=",", skiprows=1)
    names = "AF3 F7 F3 FC5 T7 P7 O1 O2 P8 T8 FC6 F4 F8 AF4"
    return _from_microvolts(rows[:, :14], names.split(), 128.0).set_montage(standard_montage())


def _biosemi(folder: Folder) -> mne.io.BaseRaw:
    raw = mne.io.read_raw_edf(_find(folder, "biosemi/biosemi128_test.edf"), preload=True)
    return raw.pick([*raw.ch_names[:128], "Status"])


_READERS: dict[str, Callable[..., Any]] = {
    "motor_imagery": _motor_imagery,
    "arithmetic": _arithmetic,
    "attention": _attention,
    "p300": _p300,
    "canine": _canine,
    "openbci": _openbci,
    "muse": _muse,
    "emotiv": _emotiv,
    "biosemi": _biosemi,
}
RECORDINGS = tuple(_READERS)


def load(name: str, *, folder: Folder = None, **which: int) -> mne.io.BaseRaw | mne.BaseEpochs:
    """Load a public recording, unfiltered and in volts.

    Parameters
    ----------
    name : str
        One of ``"motor_imagery"``, ``"arithmetic"``, ``"attention"``, ``"p300"``, ``"canine"``,
        ``"openbci"``, ``"muse"``, ``"emotiv"`` and ``"biosemi"``. The first is downloaded by MNE
        if it is not there; ``datasets/README.md`` gives each one's source and licence.
    folder : path-like or None
        The data folder. The default is the environment variable ``EEGCOMPLETE_DATA``.
    **which : int
        ``subject`` (1) and ``run`` (4) for motor imagery; ``subject`` (0) for arithmetic.

    Returns
    -------
    inst : Raw or Epochs
        The loaded recording: Epochs for ``"canine"``, else Raw.
    """
    if name not in _READERS:
        raise ValueError(f"name must be one of {', '.join(RECORDINGS)}; got {name!r}.")
    with mne.use_log_level("WARNING"):
        return _READERS[name](folder, **which)


def load_image(name: str, *, folder: Folder = None) -> np.ndarray:
    """Load a test picture for tensor completion.

    Parameters
    ----------
    name : str
        ``"astronaut"``, ``"chelsea"`` or ``"coffee"``.
    folder : path-like or None
        As in :func:`load`.

    Returns
    -------
    image : ndarray, shape (256, 256, 3)
        Red, green and blue from 0 to 1.
    """
    from matplotlib.image import imread

    return imread(_find(folder, f"images/{name}_256.png"))[..., :3].astype(float)
