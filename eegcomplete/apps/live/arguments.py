"""The arguments of ``eegcomplete stream``. Nothing slow is imported until it runs."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ...signals.causes import DETECT, IN_SAMPLES
from ...signals.settings import Settings

WAIT = 30.0  # seconds without a stream, or without a sample, after which the command gives up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options, and the function that takes them as ``run``."""
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        default=None,
        metavar="NAME",
        help="the name or source id of the LSL stream (default: the only EEG stream)",
    )
    add("--publish", metavar="NAME", help="the repaired stream's name (default: NAME-repaired)")
    add(
        "--model",
        type=lambda text: Path(text).expanduser(),
        metavar="FILE.h5",
        help="a saved model of a calibration run (default: learn from the stream)",
    )
    add(
        "--unit",
        help="the electrodes' unit, such as uV, where the stream states none or a wrong one",
    )
    add("--montage", metavar="NAME|FILE", help="electrode positions, such as 10-20 or cap.locs")
    for name, purpose in {
        "--bads": "electrodes to fill throughout",
        "--not-eeg": "channels that the stream wrongly types as EEG; they are passed on",
    }.items():
        add(name, nargs="+", action="extend", metavar="CHANNEL", help=purpose)
    add(
        "--detect",
        nargs="*",
        type=str.lower,
        choices=(*IN_SAMPLES, "all"),
        help=f"what to replace; 'all' adds electrode faults (default: {' '.join(DETECT)})",
    )
    add(
        "--max-gap",
        type=float,
        metavar="SECONDS",
        help=f"flag a longer loss of most channels as unreliable (default: {Settings.max_gap})",
    )
    add(
        "--max-error",
        type=float,
        metavar="ERROR",
        help=f"flag a fill over this expected error as unreliable (default: {Settings.max_error})",
    )
    add(
        "--duration",
        type=seconds,
        metavar="SECONDS",
        help="stop after so much EEG (default: at Ctrl-C)",
    )
    add(
        "--wait",
        type=seconds,
        metavar="SECONDS",
        help=f"give up after so long without a stream or a sample (default: {WAIT:g})",
    )


def seconds(text: str) -> float:
    """Read a positive duration."""
    if not (value := float(text)) > 0:
        raise argparse.ArgumentTypeError(f"{text!r} must be a positive number of seconds")
    return value


def _run(**options: Any) -> int:
    from .relay import relay

    return relay(**options)
