"""A log in words: the summary, its notebook form, and the methods paragraph."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from ..signals.runs import Runs

if TYPE_CHECKING:
    from .log import RepairLog

_ALGORITHMS = {
    "tucker": "Tucker completion by conjugate gradients",
    "tt": "tensor-train completion by weighted optimisation",
}
_SUSPECTS = (
    '. Mark them, or repair with detect="all"',
    ". Look at them; they were left as they are",
)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names with commas, and count those beyond the first ``most``."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def counted(number: int, noun: str) -> str:
    """Return "1 channel" or "2 channels"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def headline(log: RepairLog) -> str:
    """Say in one line how much was repaired and how much stays bad."""
    faulty = f"{listing(log.suspects, 4)} look{'s' * (len(log.suspects) == 1)} faulty"
    if not log.causes:
        return f"nothing was marked, but {faulty}" if log.suspects else "nothing was missing"
    left = log.unfilled
    channels = counted(len(log.expected_error), "channel")
    said = f"repaired {_share(log, log.filled)} of the samples, in {channels}"
    return (said if log.filled else "nothing repaired") + (
        f"; {_share(log, left)} stay bad" if left else ""
    )


def summary(log: RepairLog) -> str:
    """Return the summary as plain text."""
    lines = [f"  {label + ':':16}{text}" for label, text in _facts(log)]
    return "\n".join([_title(log), *lines])


def html(log: RepairLog) -> str:
    """Return the summary as a table."""
    rows = "".join(
        f'<tr><th style="text-align:left;padding-right:1em;vertical-align:top">{label}</th>'
        f'<td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in _facts(log)
    )
    return f"<p><strong>{escape(_title(log))}</strong></p><table>{rows}</table>"


def methods(log: RepairLog) -> str:
    """Return the methods paragraph."""
    settings, left = log.settings, log.unfilled
    tool = f"eegcomplete {settings['version']}"
    if not log.causes:
        return f"The data were checked for missing samples with {tool}, and none were found."
    if not log.filled:
        return (
            f"The data were checked with {tool}. The missing samples ({_shares(log, log.causes)}) "
            "could not be estimated, and stayed marked as bad."
        )
    prior = ", with a prior learned from the observed samples" if settings["prior"] else ""
    draws = f"random draws from the model (seed {settings['random_state']})"
    value = draws if settings["fill"] == "draw" else "their expected values"
    sentences = [
        f"Missing samples ({_shares(log, log.causes)}) were estimated with {tool}, using "
        f"{_ALGORITHMS[settings['method']]} on the channel x time x segment tensor{prior} "
        f"(ranks: {_ranks(log)}).",
        f"In all, {_share(log, log.filled)} of the samples, in {len(log.expected_error)} of "
        f"{counted(len(log.rows), 'channel')}, were replaced by {value}; no other sample that is "
        "treated as good was changed.",
        f"The expected error, relative to a channel's RMS from 1 to 40 Hz, was {_errors(log)}.",
    ]
    if settings["model"]:
        sentences.append("A model of another recording of the sitting was also given.")
    if log.rebuilt:
        source = "that model or " if settings["model"] else ""
        sentences.append(
            "Channels without enough data of their own were rebuilt throughout by regression on "
            f"the others, with weights from {source}electrode positions: {', '.join(log.rebuilt)}."
        )
    limits = [
        f"gaps in over three quarters of the channels that lasted over {settings['max_gap']:g} s"
    ]
    if settings["max_error"] is not None:
        limits.append(f"fills with an expected error over {settings['max_error']:g}")
    sentences.append(f"We did not accept {' or '.join(limits)}.")
    if left:
        sentences.append(f"{_share(log, left)} of the samples stayed marked as bad.")
    if log.selection is not None:
        sentences.append(f"{len(log.selection)} of {log.layout.shape[0]} epochs were kept.")
    return " ".join(sentences)


def _title(log: RepairLog) -> str:
    layout = log.layout
    length = f"{layout.shape[-1] / layout.sfreq:.1f} s"
    length = f"{layout.shape[0]} x {length}" if layout.epoch else length
    return f"{layout.kind}, {counted(len(log.rows), 'channel')}, {length}: {headline(log)}"


def _facts(log: RepairLog) -> list[tuple[str, str]]:
    facts = {
        "Missing": _shares(log, log.causes),
        "Rebuilt": listing(log.rebuilt),
        "Expected error": _errors(log),
        "Unrepaired": _shares(log, log.left),
        "Bad channels": listing(log.bads),
        "Suspects": listing(log.suspects)
        + _SUSPECTS[log.settings["detect"] == ("all",)] * bool(log.suspects),
    }
    if log.selection is not None:
        facts["Epochs kept"] = f"{len(log.selection)} of {log.layout.shape[0]}"
        shares = log.share_by_condition()
        if log.filled and len(shares) > 1:
            facts["By condition"] = listing(f"{n} {_percent(s)}" for n, s in shares.items())
    if log.filled:
        facts["Model"] = f"{log.settings['method']}, rank {_ranks(log)}"
    facts["Data rank"] = ", ".join(f"{kind} {rank}" for kind, rank in log.data_rank.items())
    notes = [("Note", note) for note in log.notes]
    return [(label, text) for label, text in facts.items() if text] + notes


def _percent(share: float) -> str:
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"


def _share(log: RepairLog, runs: Runs) -> str:
    return _percent(runs.length.sum() / (len(log.rows) * log.layout.n_times))


def _shares(log: RepairLog, masks: dict[str, Runs]) -> str:
    return listing(f"{name} {_share(log, runs)}" for name, runs in masks.items())


def _ranks(log: RepairLog) -> str:
    return "; ".join(f"{kind} {' x '.join(map(str, n))}" for kind, n in log.rank.items() if n)


def _errors(log: RepairLog) -> str:
    errors = log.expected_error
    if not errors:
        return ""
    worst = max(errors, key=errors.__getitem__)
    median = np.median(list(errors.values()))
    usual = f"{median:.2f} for the median channel and at most " if len(errors) > 1 else ""
    said, absolute = f"{usual}{errors[worst]:.2f} ({worst})", log.expected_error_uv
    if log.rms is None:
        return said
    largest = max(absolute, key=absolute.__getitem__)
    usual = f"{np.median(list(absolute.values())):.3g} µV and at most " if len(errors) > 1 else ""
    return f"{said}, or {usual}{absolute[largest]:.3g} µV" + f" ({largest})" * (len(errors) > 1)
