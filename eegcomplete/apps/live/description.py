"""What an LSL stream says of its channels: their names, types, units and positions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from ...recordings.channels import ELECTRODES
from ...recordings.wording import listing
from ..channels import Names, set_montage
from ..labels import type_of

# Powers of ten of a volt. mne-lsl writes the power itself, and takes what it does not know for V.
_POWERS = {
    name: power
    for power, prefixes in {
        0: [""],
        -3: ["m", "milli"],
        -6: ["u", "μ", "micro"],
        -9: ["n", "nano"],
    }.items()
    for name in [
        str(power),
        *(prefix + volt for prefix in prefixes for volt in ("v", "volt", "volts")),
    ]
}
_OTHER_TYPES = {
    "exg": "eeg",
    "ekg": "ecg",
    "marker": "stim",
    "markers": "stim",
    "trigger": "stim",
    "trg": "stim",
}


@dataclass(frozen=True, eq=False)
class Description:
    """A stream's channels.

    Attributes
    ----------
    info : mne.Info
    volts : ndarray, shape (channels,)
        The volts in one unit of each electrode. One for other channels, and for an unknown unit.
    units : list of str
        As they are to be published.
    unitless : list of str
        The electrodes whose unit is unknown.
    """

    info: mne.Info
    volts: np.ndarray
    units: list[str]
    unitless: list[str]


def describe(
    stream: Any,
    *,
    unit: str | None = None,
    montage: str | None = None,
    bads: Sequence[str] = (),
    not_eeg: Sequence[str] = (),
) -> Description:
    """Read mne-lsl's full ``StreamInfo``, with the corrections that the command's options give."""
    if unit is not None and _key(unit) not in _POWERS:
        raise ValueError(f"--unit takes V, mV, uV or nV; not {unit!r}.")
    labels, stated, units = (
        _each(stream, values)
        for values in (
            stream.get_channel_names(),
            stream.get_channel_types(),
            stream.get_channel_units(),
        )
    )
    labels = [label or str(number) for number, label in enumerate(labels, 1)]
    types = [_type(label, kind or stream.stype) for label, kind in zip(labels, stated, strict=True)]
    info = mne.create_info(labels, stream.sfreq, types)
    if not stream.desc.child("channels").child("channel").child("loc").empty():
        for own, theirs in zip(info["chs"], stream.get_channel_info()["chs"], strict=True):
            own["loc"][:] = theirs["loc"]
    raw, names = mne.io.RawArray(np.zeros((len(labels), 1)), info), Names(info.ch_names)
    raw.set_channel_types(dict.fromkeys(names.several(not_eeg), "misc"), on_unit_change="ignore")
    raw.info["bads"] = names.several(bads)
    if not len(rows := np.flatnonzero(np.isin(raw.get_channel_types(), ELECTRODES))):
        raise ValueError(
            f"The stream {stream.name!r} has no electrodes: its type is {stream.stype!r}, and its "
            f"channels are {listing(labels)}. Name an EEG stream."
        )
    if montage:
        set_montage(raw, montage)
    volts, unitless = np.ones(len(labels)), []
    for row in rows:
        units[row] = unit or units[row]
        volts[row] = 10.0 ** _POWERS.get(_key(units[row]), 0)
        if _key(units[row]) not in _POWERS:
            unitless.append(raw.ch_names[row])
    if 0 < len(unitless) < len(rows):
        raise ValueError(
            f"The stream states no voltage unit for {listing(unitless)}, but does for the other "
            "electrodes. Give --unit, or name them in --not-eeg."
        )
    return Description(raw.info, volts, [text or "none" for text in units], unitless)


def _each(stream: Any, values: list[str | None] | None) -> list[str]:
    """Return one text for each channel, which is empty where the stream gives none."""
    if values is not None and len(values) != stream.n_channels:
        warnings.warn(
            f"The stream describes {len(values)} channels but has {stream.n_channels}, so the "
            "description is not used.",
            RuntimeWarning,
            stacklevel=2,
        )
        values = None
    return [(value or "").strip() for value in values or [""] * stream.n_channels]


def _key(text: str) -> str:
    return text.strip().casefold()  # which also turns the micro sign into mu


def _type(label: str, stated: str) -> str:
    """Return MNE's type. Many programs call every channel EEG, so there the label decides."""
    kind = _OTHER_TYPES.get(_key(stated), _key(stated) or "eeg")
    if kind == "eeg":
        return type_of(label)
    return kind if kind in mne.io.get_channel_type_constants() else "misc"
