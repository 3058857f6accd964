"""A log in words: the summary, and its notebook form."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from ..signals.causes import cause
from ..signals.fill import Estimator
from ..signals.runs import Runs

if TYPE_CHECKING:
    from .log import RepairLog

ALGORITHMS = {"tucker": "Tucker-NCG", "tt": "TT-WOPT"}
_HARD = (Estimator.LOW_RANK, Estimator.WITH_PRIOR)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names with commas, and count those beyond the first ``most``."""
    words = [str(name) for name in names]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def counted(number: int, noun: str) -> str:
    """Return "1 channel" or "2 channels"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def rounded(value: float, digits: int = 3) -> str:
    """Write a number to some significant digits, with no exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def filled_in(notes: Iterable[tuple[str, np.ndarray]], names: tuple[str, ...]) -> list[str]:
    """Put into each note of the signal layer the names of its rows."""
    return [note.replace("{}", listing(names[row] for row in rows)) for note, rows in notes]


def headline(log: RepairLog) -> str:
    """Say in one line how much was repaired and how much stays bad."""
    faulty = f"{listing(log.suspects, 4)} {'looks' if len(log.suspects) == 1 else 'look'} faulty"
    if not log.causes:
        return f"nothing was marked, but {faulty}" if log.suspects else "nothing was missing"
    left = log._unfilled
    channels = counted(len(log.expected_error), "channel")
    said = f"repaired {_share(log, log._filled)} of the samples, in {channels}"
    return (said if log._filled else "nothing repaired") + (
        f"; {_share(log, left)} stay bad" if left else ""
    )


def summary(log: RepairLog) -> str:
    """Return the summary as plain text."""
    lines = [f"  {label + ':':16}{text}" for label, text in facts(log)]
    return "\n".join([_title(log), *lines])


def html(log: RepairLog) -> str:
    """Return the summary as a table."""
    rows = "".join(
        f'<tr><th style="text-align:left;padding-right:1em;vertical-align:top">{label}</th>'
        f'<td style="text-align:left">{escape(text)}</td></tr>'
        for label, text in facts(log)
    )
    return f"<p><strong>{escape(_title(log))}</strong></p><table>{rows}</table>"


def fitted_at_rank(log: RepairLog, kind: str, names: tuple[str, ...] = _HARD) -> bool:
    """Tell whether a model of a hard rank filled samples of a channel type."""
    made = Runs.union(*(runs for name, runs in log.estimators.items() if name in names))
    return bool(made.take(log._fits[kind].rows))


def rank_meaning(log: RepairLog, kind: str) -> str:
    """Return the words that follow a channel type's rank."""
    if fitted_at_rank(log, kind):
        return " as fitted"
    if log.settings["rank"] != "auto":
        return " as requested"
    return "" if log._rms is None else " above the noise"


def joined(words: Iterable[str]) -> str:
    """Return "a, b and c"."""
    *some, last = [*words] or [""]
    return f"{', '.join(some)} and {last}" if some else last


def _title(log: RepairLog) -> str:
    layout = log._layout
    length = f"{layout.shape[-1] / layout.sfreq:.1f} s"
    length = f"{layout.shape[0]} x {length}" if layout.epoch else length
    return f"{layout.kind}, {counted(len(log.rows), 'channel')}, {length}: {headline(log)}"


def facts(log: RepairLog) -> list[tuple[str, str]]:
    """Return the lines of the summary, each with its label."""
    said = {
        "Missing": _shares(
            log, {n: runs for n, runs in log.causes.items() if not cause(n).is_fault}
        ),
        "Faults": _shares(log, {n: runs for n, runs in log.causes.items() if cause(n).is_fault}),
        "Rebuilt": listing(log.rebuilt),
        "Expected error": _errors(log),
        "Unrepaired": _shares(log, log.left),
        "Bad channels": listing(log.bads),
        "Suspects": _suspects(log),
        "Examined": _examined(log),
    }
    if log.selection is not None:
        kept, total = len(log.selection), log._layout.shape[0]
        lost = f"; {total - kept} lost ({_percent(1 - kept / total)})" if kept < total else ""
        said["Epochs kept"] = f"{kept} of {total}{lost}"
        shares = log.share_by_condition()
        if log._filled and len(shares) > 1:
            said["By condition"] = listing(f"{n} {_percent(s)}" for n, s in shares.items())
    if log._layout.kind == "Raw":
        said["Trials lost"] = _trials_lost(log)
    if log._filled:
        said["Filled by"] = listing(
            f"{name.replace('low rank', ALGORITHMS[log.settings['method']])} {_share(log, runs)}"
            for name, runs in sorted(log.estimators.items(), key=lambda made: -made[1].length.sum())
        )
        said["Tensor rank"] = "; ".join(
            f"{kind} {rank}{rank_meaning(log, kind)}" for kind, rank in log.rank.items() if rank
        )
    said["Data rank"] = ", ".join(f"{kind} {rank}" for kind, rank in log.data_rank.items())
    notes = [("Note", note) for note in log.notes]
    return [(label, text) for label, text in said.items() if text] + notes


def _trials_lost(log: RepairLog) -> str:
    """Say what the spans that stay bad would cost, if trials followed each other."""
    layout = log._layout
    spans = log._unfilled[~np.isin(layout.ch_names, log.bads)[log._unfilled.channel]]
    if not spans:
        return ""
    length = max(round(layout.sfreq), 1)
    lost = Runs.of(0, spans.start // length, -(-spans.stop // length)).length.sum()
    total = -(-layout.n_times // length)
    return (
        f"{lost} of {total} consecutive trials of 1 s would overlap what stays "
        f"bad ({_percent(lost / total)})"
    )


def _suspects(log: RepairLog) -> str:
    if not log.suspects:
        return ""
    if log.settings["detect"] == ("all",):
        return f"{listing(log.suspects)}. Look at them; they were left as they are"
    return f'{listing(log.suspects)}. Mark them, or repair with detect="all" (--detect all)'


def _examined(log: RepairLog) -> str:
    if log.examined == 0:
        return "not for electrode faults, as there is too little sound data to judge by"
    if log.examined is None or log.examined > 0.99:
        return ""
    share = rounded(100 * log.examined, 2)
    return f'{share}% of the time, for electrode faults; detect="all" examines all'


def _percent(share: float) -> str:
    return rounded(100 * share) + "%"


def _share(log: RepairLog, runs: Runs) -> str:
    return _percent(runs.length.sum() / (len(log.rows) * log._layout.n_times))


def _shares(log: RepairLog, masks: dict[str, Runs]) -> str:
    return listing((f"{cause(n).label} {_share(log, r)}" for n, r in masks.items()), len(masks))


def _errors(log: RepairLog) -> str:
    errors = log.expected_error
    if not errors:
        return ""
    worst = max(errors, key=errors.__getitem__)
    median = np.median(list(errors.values()))
    usual = f"{median:.2f} for the median channel and at most " if len(errors) > 1 else ""
    said = f"{usual}{errors[worst]:.2f} ({worst})"
    absolute = {name: uv for name, uv in log.expected_error_uv.items() if np.isfinite(uv)}
    if not absolute:
        return said
    largest = max(absolute, key=absolute.__getitem__)
    median_uv, most = map(rounded, (np.median(list(absolute.values())), absolute[largest]))
    if len(errors) == 1:
        return f"{said}, or {most} µV"
    return f"{said}, or {median_uv} µV and at most {most} µV ({largest})"
