"""The ``eegcomplete`` command: its arguments, messages and exit status."""

from __future__ import annotations

import argparse
import ast
import io
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import __version__
from ..signals.causes import DETECT, IN_SAMPLES
from ..signals.settings import FILLS, METHODS, Settings
from .live.arguments import add_arguments

# An option that was not typed stays out of the namespace, so its default has one home: the API.
_UNSET = argparse.SUPPRESS


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 0, 1 after an error, or 130 if interrupted."""
    options = vars(_parser().parse_args(argv))
    command, debug = options.pop("command"), options.pop("debug")
    if command in ("repair", "bids"):  # their pages show it
        options["command"] = shlex.join(["eegcomplete", *(sys.argv[1:] if argv is None else argv)])
    if "all" in options.get("detect", ()):
        options["detect"] = "all"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not stop a study
    # A scheduler's SIGTERM must remove unfinished files, as Ctrl-C does.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        import mne

        from . import commands

        with warnings.catch_warnings(), mne.use_log_level("WARNING"):
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return (options.pop("run", None) or getattr(commands, command))(**options)
    except KeyboardInterrupt:
        _say("interrupted; unfinished files were removed")
        return 130
    except Exception as error:
        if debug:
            raise
        _say(f"error: {str(error) or type(error).__name__}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, handler)


def _say(message: str) -> None:
    print(f"eegcomplete: {message}", file=sys.stderr)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _limit(text: str) -> float | None:
    return None if text.casefold() == "none" else float(text)


def _named_limit(text: str) -> tuple[str, float | None]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name.replace("-", "_"), _limit(value.removesuffix("%"))
    except ValueError:
        message = f"{text!r} must be NAME=VALUE, such as repaired_percent=12.5"
        raise argparse.ArgumentTypeError(message) from None


def _reader_option(text: str) -> tuple[str, object]:
    """Split NAME=VALUE. The value is a Python literal such as 2, True or ['a'], or else text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=VALUE, such as encoding=latin1")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="eegcomplete",
        description="Find and repair bad channels, electrode faults and dropouts in EEG.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_options in [
        ("demo", "find and repair the faults of simulated EEG, and draw the result", _demo),
        ("repair", "repair one recording", _repair),
        ("validate", "hide good samples of a recording, and score their repair", _validate),
        ("bids", "repair a BIDS study into a derivative data set", _bids),
        ("stream", "check an LSL stream's electrodes, and publish it repaired", add_arguments),
    ]:
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            argument_default=_UNSET,
        )
        add_options(command)
        command.add_argument(
            "--debug", action="store_true", default=False, help="show an error's traceback"
        )
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "picture",
        nargs="?",
        type=_path,
        default=None,
        metavar="PICTURE",
        help="where to save the picture (default: eegcomplete-demo.png, numbered if that exists)",
    )
    add("--overwrite", action="store_true", help="replace PICTURE if it exists")


def _repair(parser: argparse.ArgumentParser) -> None:
    _input(parser)
    add = parser.add_argument
    add(
        "target",
        type=_path,
        metavar="OUT",
        help="the repaired recording, in the format of its ending: FIF, or else BrainVision, EDF, "
        "BDF or EEGLAB if no bad mark would be lost",
    )
    add(
        "--report",
        nargs="?",
        const=True,
        type=_path,
        metavar="FILE.html",
        help="also write a report (default: beside OUT)",
    )
    add(
        "--faults",
        type=_path,
        metavar="TABLE",
        help="repair what this reviewed table lists, and search for nothing else",
    )
    add("--model", type=_path, metavar="FILE.h5", help="a saved model of the session or the cap")
    add("--overwrite", action="store_true", help="replace OUT, its log and its report")
    _settings(parser)


def _validate(parser: argparse.ArgumentParser) -> None:
    _input(parser)
    add = parser.add_argument
    add(
        "--kind",
        nargs="+",
        type=str.lower,
        help="hide 'scattered' samples, 'spans' of seconds, 'packets' in all channels, channels "
        "that are 'dead' throughout, or 'dying' ones, lost from midway on (default: the shapes of "
        "the recording's own damage)",
    )
    _seed(add)


def _bids(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("root", type=_path, metavar="ROOT", help="the BIDS data set; it is only read")
    add("out", type=_path, metavar="OUT", help="the derivative, such as ROOT/derivatives/repaired")
    for entity in ("subject", "session", "task"):
        add(
            f"--{entity}s",
            f"--{entity}",
            nargs="+",
            action="extend",
            metavar="LABEL",
            help=f"only these {entity}s",
        )
    add("--montage", metavar="NAME|FILE", help="positions for recordings that have none")
    add("--model", type=_path, metavar="FILE.h5", help="a lab's own saved fit_study of the cap")
    add("--no-study", dest="study", action="store_false", help="learn nothing from other people")
    add(
        "--jobs",
        dest="n_jobs",
        type=int,
        metavar="N",
        help="repair N recordings at a time; -1 is one for each core (default: 1)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add(
        "--find-only",
        action="store_true",
        help="stop after finding the faults: write tables and pages for review, and no recordings",
    )
    add(
        "--reviewed",
        type=_path,
        metavar="FOLDER",
        help="take the reviewed tables that this folder holds, such as ~/Downloads",
    )
    add("--no-report", dest="report", action="store_false", help="write no HTML reports")
    add(
        "--limit",
        dest="limits",
        type=_named_limit,
        action="append",
        metavar="NAME=VALUE",
        help="flag recordings past this value, or 'none', of repaired_percent, unrepaired_percent, "
        "largest_error, imbalance_percent, trials_lost_percent or unequal_channels; repeat it for "
        "more",
    )
    add(
        "--keep-names",
        action="store_true",
        help="leave desc-repaired out of the names, as MNE-BIDS-Pipeline needs",
    )
    _reader(parser)
    add(
        "--overwrite",
        action="store_true",
        help="replace results that were made with other settings or from older source files",
    )
    _settings(parser)


def _seed(add: Callable[..., object]) -> None:
    add("--seed", dest="random_state", type=int, metavar="N", help="the random seed (default: 0)")


def _reader(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reader",
        type=_reader_option,
        action="append",
        metavar="NAME=VALUE",
        help="an option of MNE's reader, such as encoding=latin1; repeat it for more",
    )


def _input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source", type=_path, metavar="IN", help="Raw, Epochs or Evoked, in a format that MNE reads"
    )
    _reader(parser)
    add(
        "--bads",
        nargs="+",
        action="extend",
        metavar="CHANNEL",
        help="channels that are bad throughout, besides those marked in IN",
    )
    add(
        "--not-eeg",
        nargs="+",
        action="extend",
        metavar="CHANNEL",
        help="channels that IN wrongly types as EEG; they are neither repaired nor learned from",
    )
    add(
        "--montage",
        metavar="NAME|FILE",
        help="electrode positions, such as 10-20, biosemi64 or cap.locs",
    )
    add(
        "--annotations",
        dest="marks",
        type=_path,
        metavar="FILE",
        help="add annotations from a table, or from a file that MNE saved",
    )


def _settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings of the repair").add_argument
    add(
        "--picks",
        nargs="+",
        action="extend",
        metavar="TYPE",
        help="the channel types to repair, such as meg eeg (default: the electrodes, or else MEG)",
    )
    add("--method", type=str.lower, choices=METHODS, help=f"(default: {Settings.method})")
    add(
        "--detect",
        nargs="*",
        type=str.lower,
        choices=(*IN_SAMPLES, "all"),
        help=f"what to look for; 'all' adds electrode faults (default: {' '.join(DETECT)})",
    )
    add(
        "--repair-marked",
        dest="annotations",
        nargs="+",
        action="extend",
        metavar="DESCRIPTION",
        help="also repair the spans of these annotations",
    )
    add(
        "--max-gap",
        type=float,
        metavar="SECONDS",
        help=f"the longest loss of most channels to repair (default: {Settings.max_gap})",
    )
    add(
        "--max-error",
        type=_limit,
        metavar="ERROR",
        help="leave a fill bad over this expected error; 'none' keeps all "
        f"(default: {Settings.max_error})",
    )
    add(
        "--fill",
        type=str.lower,
        choices=FILLS,
        help=f"'draw' keeps the power right, for spectra (default: {Settings.fill})",
    )
    _seed(add)
