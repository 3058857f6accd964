"""Finding an LSL stream, and publishing others like it. Only this module uses mne-lsl."""

from __future__ import annotations

from importlib import import_module
from time import monotonic
from typing import Any

import numpy as np

from ...recordings.channels import ELECTRODES
from ...recordings.wording import listing
from .description import Description

_LISTEN = 1.0  # seconds in which streams answer a search
_OURS = "eegcomplete-"  # the start of the source id of what is published here


def _lsl() -> Any:
    try:
        return import_module("mne_lsl.lsl")
    except ImportError as error:
        raise ImportError(
            'Reading an LSL stream needs mne-lsl: pip install "eegcomplete[lsl]"'
        ) from error


def connect(name: str | None, wait: float) -> Any:
    """Return an open inlet on the stream of that name or source id, or else the only EEG one."""
    lsl, deadline = _lsl(), monotonic() + wait
    while True:
        streams = lsl.resolve_streams(timeout=min(_LISTEN, wait))
        found = [stream for stream in streams if _matches(stream, name)]
        if found or monotonic() > deadline:
            break
    if len(found) > 1:
        raise ValueError(
            f"Several streams fit: {_listed(found)}. Give the name or source id of one."
        )
    if not found:
        wanted = f"No LSL stream is named {name!r}" if name else "No EEG stream was found"
        others = f"There are {_listed(streams)}: name one." if streams else ""
        raise ValueError(
            f"{wanted} after {wait:g} s. {others or 'Start the amplifier and its LSL program.'}"
        )
    if found[0].dtype == "string" or not found[0].sfreq:
        raise ValueError(
            f"The stream {found[0].name!r} holds text or has no regular rate, as markers do. "
            "Name an EEG stream."
        )
    inlet = lsl.StreamInlet(found[0])
    inlet.open_stream(timeout=wait)
    return inlet


def _matches(stream: Any, name: str | None) -> bool:
    if name is not None:
        return name in (stream.name, stream.source_id)
    # mne-lsl's player gives no type to a recording with several.
    electrodes = stream.stype.casefold() in (*ELECTRODES, "exg", "") and stream.sfreq > 0
    return electrodes and not stream.source_id.startswith(_OURS)


def _listed(streams: list[Any]) -> str:
    return listing(sorted(f"{each.name!r} (source id {each.source_id!r})" for each in streams))


class Outlet:
    """Publishes samples with the channels of ``source``; as ``flags``, codes about them."""

    def __init__(
        self, name: str, source: Any, described: Description, *, flags: bool = False
    ) -> None:
        lsl, info = _lsl(), described.info
        kind, dtype = ("Flags", np.int8) if flags else (source.stype, source.dtype)
        stream = lsl.StreamInfo(name, kind, source.n_channels, source.sfreq, dtype, _OURS + name)
        if flags:
            stream.set_channel_names(info.ch_names)
        else:
            stream.set_channel_info(info)
            stream.set_channel_units(described.units)
        self._outlet = lsl.StreamOutlet(stream)

    def push(self, rows: np.ndarray, stamps: np.ndarray) -> None:
        """Publish (times, channels) samples."""
        if len(rows) == 1:
            self._outlet.push_sample(rows[0], timestamp=float(stamps[0]))
        else:
            self._outlet.push_chunk(rows, timestamp=stamps)
