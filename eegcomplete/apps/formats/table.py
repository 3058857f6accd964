"""The file formats: how each is recognised, read and written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mne

from ...recordings.layout import Recording
from . import brainvision, edf, edf_writing, eeglab, fif, vendors
from .header import Header, Options, Unit, Written


@dataclass(frozen=True)
class Format:
    """One file format.

    Attributes
    ----------
    name : str
        Its name in messages.
    endings : tuple of str
        How the name of the file or folder to open ends, in lower case.
    read : callable or None
        ``read(path, preload=..., **options)``; None if MNE has no reader.
    recognise : callable or None
        Tells by its contents a recording whose name has no ending.
    parts : tuple of str
        The endings of a recording's other files, which cannot be opened on their own.
    own_option : str
        An option that only this format's reader has, and that so names it under any name.
    hint : str
        Advice on the reader's options, for when it fails.
    read_header : callable or None
        Returns what the file states and MNE does not pass on.
    amend : callable or None
        Corrects what MNE has read, once the channels have their types; returns the header.
    write : callable or None
        ``write(inst, path, header, units)``. A ValueError says what the format cannot hold.
    native : bool
        True for MNE's own format: it holds types, epochs and averages, and none holds more.
    bids : tuple of str
        The BIDS data types that may come in this format.
    """

    name: str
    endings: tuple[str, ...]
    read: Callable[..., Recording] | None = mne.io.read_raw
    recognise: Callable[[Path], bool] | None = None
    parts: tuple[str, ...] = ()
    own_option: str = ""
    hint: str = ""
    read_header: Callable[[Path, mne.Info, Options], Header] | None = None
    amend: Callable[[Any, Header, Options], Header] | None = None
    write: Callable[[Any, Path, Header, Sequence[Unit]], Written] | None = None
    native: bool = False
    bids: tuple[str, ...] = ()


_ELECTRODES, _MEG = ("eeg", "ieeg"), ("meg",)
FIF = Format(
    "FIF", (".fif", ".fif.gz"), fif.read, write=fif.write, native=True, bids=_ELECTRODES + _MEG
)
BRAINVISION = Format(
    "BrainVision",
    (brainvision.HEADER,),
    parts=(brainvision.DATA, brainvision.MARKERS),
    read_header=brainvision.read_header,
    write=brainvision.write,
    bids=_ELECTRODES,
)
EDF = Format(
    "EDF",
    (".edf",),
    edf.read,
    hint="If its annotations are not UTF-8, pass --reader encoding=latin1.",
    read_header=edf.read_header,
    amend=edf.amend,
    write=edf_writing.write_edf,
    bids=_ELECTRODES,
)
BDF = replace(EDF, name="BDF", endings=(".bdf",), write=edf_writing.write_bdf)
EEGLAB = Format(
    "EEGLAB",
    (".set",),
    eeglab.read,
    parts=(".fdt",),
    write=eeglab.write,
    bids=_ELECTRODES,
)
FORMATS = (
    FIF,
    BRAINVISION,
    EDF,
    BDF,
    EEGLAB,
    replace(BRAINVISION, endings=(".ahdr",), parts=(".eeg", ".amrk"), write=None, bids=()),
    Format("Blackrock", tuple(f".ns{number}" for number in range(1, 7)), mne.io.read_raw_nsx),
    Format("Curry", (".cdt", ".cdt.dpa", ".cdt.cef", ".cef", ".dap", ".rs3")),
    Format("Curry or BCI2000", (".dat",), vendors.read_dat),
    Format("EGI", (".mff",), vendors.read_mff),
    Format("EGI simple binary", (".raw",), mne.io.read_raw_egi),
    Format("eXimia", (".nxe",)),
    Format("GDF", (".gdf",)),
    Format("MEF", (".mefd",), bids=_ELECTRODES),
    Format("NEDF", (".nedf",)),
    Format("Neuralynx", (), mne.io.read_raw_neuralynx, vendors.is_neuralynx, parts=(".ncs",)),
    Format(
        "Neuroscan or ANT",
        (".cnt",),
        vendors.read_cnt,
        hint="If Neuroscan's header does not give the size of a sample, pass --reader "
        "data_format=int16, or int32.",
    ),
    Format("Nicolet", (".data",), vendors.read_nicolet, parts=(".head",)),
    Format("Nihon Kohden", (".eeg",)),
    Format("NWB", (".nwb",), None, bids=_ELECTRODES),
    Format("Persyst", (".lay",), parts=(".dat",)),
    Format("Artemis or FIL", (".bin",), vendors.read_bin),
    Format(
        "BTi", (".pdf",), vendors.read_bti, vendors.is_bti, own_option="config_fname", bids=_MEG
    ),
    Format("CTF", (".ds",), parts=(".meg4", ".res4"), bids=_MEG),
    Format("ITAB", (".raw",), None, bids=_MEG),
    Format("KIT", (".con", ".sqd"), bids=_MEG),
    Format("KRISS", (".kdf",), None, bids=_MEG),
)
# What a BIDS derivative is written in, by data type.
DERIVATIVE = {"eeg": BRAINVISION, "ieeg": BRAINVISION, "meg": replace(FIF, write=fif.write_bids)}


def input_format(path: Path, options: Options) -> Format:
    """Return the format of a file or folder that is to be read."""
    name = path.name.lower()
    for format in FORMATS:
        if name.endswith(format.parts):
            for whole in (*map(path.with_suffix, format.endings), path.absolute().parent):
                if whole.exists() and _is_of(whole, format):
                    raise ValueError(f"{path} is a part of a recording. Name {whole} instead.")
    for format in FORMATS:
        if _is_of(path, format) or format.own_option in options:
            return format
    endings = dict.fromkeys(e for format in FORMATS if format.read for e in format.endings)
    raise ValueError(
        f"{path} cannot be read: it is no folder of Neuralynx or BTi, and its name does not end in "
        f"{', '.join(endings)}. If it is BTi's data file, pass --reader config_fname=FILE. "
        "Otherwise convert it to one of those formats."
    )


def _is_of(path: Path, format: Format) -> bool:
    if path.name.lower().endswith(format.endings):
        return True
    return format.recognise is not None and format.recognise(path)


def output_format(path: Path) -> tuple[Format, str]:
    """Return the format of a file that is to be written, and its name without the ending."""
    writable = {ending: format for format in FORMATS if format.write for ending in format.endings}
    for ending, format in writable.items():
        if path.name.endswith(ending):
            return format, path.name.removesuffix(ending)
    raise ValueError(f"The name {path.name} must end in {', '.join(writable)}.")


def bids_endings(datatype: str) -> set[str]:
    """Return the endings that a recording of a BIDS study may have; "" is none."""
    formats = [format for format in FORMATS if datatype in format.bids]
    endings = {ending for format in formats for ending in format.endings}
    if any(format.recognise for format in formats):
        endings.add("")
    return endings
