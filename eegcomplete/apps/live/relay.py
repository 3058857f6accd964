"""The loop of ``eegcomplete stream``: pull, insert lost rows, repair, publish, show."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from ...recordings.model import read_model
from ...recordings.online.inputs import in_type
from ...recordings.online.stream import Stream
from ...recordings.wording import counted
from ...signals.online.timeline import Rows, Timeline
from .arguments import WAIT
from .connection import Outlet, connect
from .description import Description, describe
from .display import Display

_PULL = 0.02  # seconds for which samples are gathered
_REDRAW = 0.5  # seconds of EEG between two displays
_SILENT = 1.0  # seconds without a sample, from which the states are out of date


class Relay:
    """Repairs a stream's rows, and publishes them in their own unit and type."""

    def __init__(self, stream: Stream, source: Any, described: Description, name: str) -> None:
        self._stream, self._volts, self._sfreq = stream, described.volts, source.sfreq
        self._samples = Outlet(name, source, described)
        self._flags = Outlet(f"{name}-flags", source, described, flags=True)
        self._last = np.zeros(source.n_channels, source.dtype)
        self._inserted = self._filled = self._unreliable = 0

    def push(self, rows: Rows, offset: float) -> None:
        """Take some rows, whose stamps need ``offset`` to be on this computer's clock."""
        if not len(rows.stamps):
            return
        # A channel that is not repaired, such as a trigger, holds its value through a lost row.
        values = np.vstack([self._last, rows.values])[np.cumsum(rows.measured)]
        self._last, chunk = values[-1], values * self._volts
        chunk[~rows.measured] = np.nan
        repaired, report = self._stream.repair(chunk.T).T, self._stream.report
        filled, unreliable = report.filled.T, report.unreliable.T
        values = values.copy()
        values[filled] = in_type((repaired / self._volts)[filled], values.dtype)
        flags = np.where(unreliable, 2, filled | ~rows.measured[:, None]).astype(np.int8)
        self._samples.push(values, rows.stamps + offset)
        self._flags.push(flags, rows.stamps + offset)
        self._inserted += int(np.count_nonzero(~rows.measured))
        self._filled += int(np.count_nonzero(filled))
        self._unreliable += int(np.count_nonzero(unreliable))

    @property
    def seconds(self) -> float:
        """The EEG so far."""
        return self._stream.n_times / self._sfreq

    def summary(self) -> str:
        """Say what was done so far."""
        total = max(self._stream.n_times * len(self._last), 1)
        return (
            f"{self.seconds:.1f} s, {counted(self._inserted, 'row')} inserted, "
            f"{self._filled / total:.1%} filled, {self._unreliable / total:.1%} unreliable"
        )


def relay(
    source: str | None,
    *,
    publish: str | None = None,
    model: Path | None = None,
    unit: str | None = None,
    montage: str | None = None,
    bads: Sequence[str] = (),
    not_eeg: Sequence[str] = (),
    duration: float = np.inf,
    wait: float = WAIT,
    **settings: Any,
) -> int:
    """Run until ``duration`` or Ctrl-C, and return the exit status."""
    learned, display = read_model(model) if model else None, Display(sys.stdout)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: display.note(f"warning: {message}")
        inlet = connect(source, wait)
        lsl = inlet.get_sinfo(timeout=wait)
        described = describe(lsl, unit=unit, montage=montage, bads=bads, not_eeg=not_eeg)
        if learned and described.unitless:
            raise ValueError(
                f"The stream {lsl.name!r} states no voltage unit, and a model needs one. Give "
                "--unit; --unit V takes the numbers as they are."
            )
        if (name := publish or f"{lsl.name}-repaired") == lsl.name:
            raise ValueError(f"--publish {name!r} is the stream that is read. Give another name.")
        stream = Stream(learned, described.info, **settings)
        passing, timeline = Relay(stream, lsl, described, name), Timeline(lsl.sfreq)
        display.note(
            f"Reading {lsl.name!r}: {counted(lsl.n_channels, 'channel')} at {lsl.sfreq:g} Hz. "
            f"Publishing {name!r} and {name + '-flags'!r}. Stop with Ctrl-C."
        )
        heard, drawn, offset = monotonic(), -np.inf, inlet.time_correction(timeout=wait)
        with suppress(KeyboardInterrupt):
            while passing.seconds < duration:
                values, stamps = inlet.pull_chunk(timeout=_PULL)
                if len(stamps):
                    heard, offset = monotonic(), inlet.time_correction(timeout=wait)
                    passing.push(timeline.add(values, stamps), offset)
                    if passing.seconds >= drawn + _REDRAW:
                        drawn = passing.seconds
                        display.show(passing.summary(), stream.quality)
                elif (silence := monotonic() - heard) > min(_SILENT, wait) and drawn > -np.inf:
                    passing.push(timeline.flush(), offset)
                    display.note(f"{passing.summary()} | no samples are arriving")
                    display.forget()
                    drawn = -np.inf
                elif silence > wait:
                    raise TimeoutError(
                        f"The stream {lsl.name!r} has sent nothing for {wait:g} s. Check the "
                        "amplifier, or give a longer --wait."
                    )
        passing.push(timeline.flush(), offset)
        display.keep()
        display.note(f"Stopped after {passing.summary()}.")
    return 0
