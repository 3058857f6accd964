"""A log in words: the summary, its notebook form, and the methods paragraph."""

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

_ALGORITHMS = {"tucker": "Tucker-NCG", "tt": "TT-WOPT"}
_MODELS = {"tucker": "a Tucker model", "tt": "a tensor train"}
_CONDITIONAL = (
    "conditioning on the measured samples, in a Gaussian model of spatial components and their "
    "spectra that was learned from the recording"
)
_HARD = (Estimator.LOW_RANK, Estimator.WITH_PRIOR)
_SUSPECTS = (
    '. Mark them, or repair with detect="all" (--detect all)',
    ". Look at them; they were left as they are",
)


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
    settings, made = log.settings, estimators(log)
    sentences = [
        f"The data were checked for missing samples with eegcomplete {settings['version']}"
        + (", and none were found." if not log.causes else ".")
    ]
    if log.suspects:
        sentences.append(f"Signs of faults in {_joined(log.suspects)} were left as recorded.")
    if settings["detect"] == ("all",):
        sentences.append(
            "Faults were found automatically, from the residuals of a model that predicts each "
            "channel from the others."
            if log.causes
            else "That included an automatic search for faults in the residuals of a model."
        )
    if log.causes:
        causes = (f"{cause(n).words} ({_share(log, runs)})" for n, runs in log.causes.items())
        total = _share(log, Runs.union(*log.causes.values()))
        sentences.append(f"Of all samples, {total} were missing or faulty: {_joined(causes)}.")
    if log.filled:
        value = "estimates"
        if settings["fill"] == "draw":
            value += f" plus random draws of their errors (seed {settings['random_state']})"
        sentences += [
            f"In all, {_share(log, log.filled)} of the samples, in {len(log.expected_error)} of "
            f"{counted(len(log.rows), 'channel')}, were replaced by {value}; no other sample that "
            "is treated as good was changed.",
            *(_made_by(log, name, runs) for name, runs in made.items()),
            *_outside_model(log),
            f"The expected error, relative to a channel's RMS from 1 to 40 Hz, was {_errors(log)}.",
            *_limits(log),
        ]
    if log.unfilled:
        sentences.append(
            f"The remaining {_share(log, log.unfilled)} of the samples could not be estimated, and "
            "stayed marked as bad."
        )
    if log.causes and log.selection is not None:
        sentences.append(
            f"In the end, {len(log.selection)} of {log.layout.shape[0]} epochs were kept."
        )
    return " ".join(sentences)


def estimators(log: RepairLog) -> dict[str, Runs]:
    """Return the repaired samples by what made them, most first; for format 1, as set."""
    made, settings = log.estimators, log.settings
    if not made:
        rebuilt = log.filled[np.isin(np.array(log.ch_names)[log.filled.channel], log.rebuilt)]
        soft = (settings["method"], settings["rank"]) == ("tucker", "auto")
        main = Estimator.CONDITIONAL_MEAN if soft else Estimator.WITH_PRIOR
        main = main if settings["prior"] else Estimator.LOW_RANK
        made = {main: log.filled - rebuilt, Estimator.FIXED_SUM: rebuilt}
    return {n: runs for n, runs in sorted(made.items(), key=lambda m: -m[1].length.sum()) if runs}


def fitted_at_rank(log: RepairLog, kind: str, names: tuple[str, ...] = _HARD) -> bool:
    """Tell whether a model of a hard rank filled samples of a channel type."""
    made = Runs.union(*(runs for name, runs in estimators(log).items() if name in names))
    return bool(made.take(log.fits[kind].rows))


def rank_meaning(log: RepairLog, kind: str) -> str:
    """Return the words that follow a channel type's rank."""
    if fitted_at_rank(log, kind):
        return " as fitted"
    if log.settings["rank"] != "auto":
        return " as requested"
    return " above the noise" * bool(log.estimators)


def _rank_in_words(rank: tuple[int, ...]) -> str:
    """Name an n-rank or TT-ranks."""
    if len(rank) == 3:
        return f"multilinear rank {rank}"
    return f"TT-ranks {rank[1:-1]}" + " with the time axis folded" * (len(rank) > 4)


def _made_by(log: RepairLog, name: str, runs: Runs) -> str:
    """Say how some of the estimates were made."""
    settings, part = log.settings, runs.length.sum() / log.filled.length.sum()
    some = "The estimates" if part == 1 else f"Of the estimates, {_percent(part)}"
    ways: dict[str, str] = {
        Estimator.CONDITIONAL_MEAN: _CONDITIONAL,
        Estimator.FIXED_SUM: "fixed weighted sums of the other channels, for channels with too "
        f"little data of their own ({_joined(log.rebuilt)})",
    }
    if name in _HARD:
        kinds = [kind for kind in log.fits if fitted_at_rank(log, kind, (name,))]
        ranks = (
            _rank_in_words(log.rank[kind]) + f" for {_type(kind)}" * (len(log.fits) > 1)
            for kind in kinds
        )
        chosen = "chosen on held-out samples" if settings["rank"] == "auto" else "set beforehand"
        ways[name] = (
            f"fitting {_MODELS[settings['method']]} to the measured samples of the channel by time "
            f"by segment tensor ({_ALGORITHMS[settings['method']]}; {_joined(ranks)}, {chosen})"
        )
        if name == Estimator.WITH_PRIOR:
            ways[name] += f", guided by first estimates that came from {_CONDITIONAL}"
        if not all(log.fits[kind].converged for kind in kinds):
            ways[name] += "; the fit ended before it had converged"
    return f"{some} came from {ways.get(name, f'a {name}')}."


def _outside_model(log: RepairLog) -> list[str]:
    if not (model := log.settings["model"]):
        return []
    source = "a study's recordings with the same cap" if model == "study" else "other data"
    return [f"A model fitted to {source} was supplied as prior knowledge."]


def _limits(log: RepairLog) -> list[str]:
    gap, error = log.settings["max_gap"], log.settings["max_error"]
    limits = [f"gaps of over {gap:g} s in over three quarters of the channels"]
    limits *= log.settings["prior"] and np.isfinite(gap).item()
    if error is not None:
        limits.append(f"samples with an expected error over {error:g}")
    return [f"No estimate was accepted for {', or for '.join(limits)}."] if limits else []


def _joined(words: Iterable[str]) -> str:
    *some, last = [*words] or [""]
    return f"{', '.join(some)} and {last}" if some else last


def _type(kind: str) -> str:
    names = {"mag": "magnetometers", "grad": "gradiometers", "ecog": "ECoG", "seeg": "sEEG"}
    return names.get(kind, kind.upper())


def _title(log: RepairLog) -> str:
    layout = log.layout
    length = f"{layout.shape[-1] / layout.sfreq:.1f} s"
    length = f"{layout.shape[0]} x {length}" if layout.epoch else length
    return f"{layout.kind}, {counted(len(log.rows), 'channel')}, {length}: {headline(log)}"


def _facts(log: RepairLog) -> list[tuple[str, str]]:
    facts = {
        "Missing": _shares(
            log, {n: runs for n, runs in log.causes.items() if not cause(n).is_fault}
        ),
        "Faults": _shares(log, {n: runs for n, runs in log.causes.items() if cause(n).is_fault}),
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
        facts["Filled by"] = listing(
            f"{name.replace('low rank', _ALGORITHMS[log.settings['method']])} {_share(log, runs)}"
            for name, runs in estimators(log).items()
        )
        facts["Tensor rank"] = "; ".join(
            f"{kind} {rank}{rank_meaning(log, kind)}" for kind, rank in log.rank.items() if rank
        )
    facts["Data rank"] = ", ".join(f"{kind} {rank}" for kind, rank in log.data_rank.items())
    notes = [("Note", note) for note in log.notes]
    return [(label, text) for label, text in facts.items() if text] + notes


def _percent(share: float) -> str:
    return rounded(100 * share) + "%"


def _share(log: RepairLog, runs: Runs) -> str:
    return _percent(runs.length.sum() / (len(log.rows) * log.layout.n_times))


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
