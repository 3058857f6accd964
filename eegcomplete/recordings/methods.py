"""The methods paragraph, of one repair or of a whole study's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..signals.causes import FLAT, GLITCH, NAN, RAIL, cause
from ..signals.fill import Estimator
from .wording import ALGORITHMS, counted, fitted_at_rank, joined, listing, rounded

if TYPE_CHECKING:
    from .log import RepairLog

_MODELS = {"tucker": "a Tucker model", "tt": "a tensor train"}
_TYPES = {"mag": "magnetometers", "grad": "gradiometers", "ecog": "ECoG", "seeg": "sEEG"}
_CONDITIONAL = (
    "conditioning on the measured samples, in a Gaussian model of spatial components and their "
    "spectra that was learned from the recording, with outliers left out (Fox, 1972)"
)
_REFERENCES = {
    "(Fox, 1972)": "Fox, A. J. (1972). Outliers in time series. Journal of the Royal Statistical "
    "Society B, 34(3), 350-363.",
    "(Gramfort et al., 2013)": "Gramfort, A., et al. (2013). MEG and EEG data analysis with "
    "MNE-Python. Frontiers in Neuroscience, 7, 267.",
    "(Wiener, 1949)": "Wiener, N. (1949). Extrapolation, Interpolation, and Smoothing of "
    "Stationary Time Series. MIT Press.",
    "(Tucker-NCG": "Tucker-NCG: Recovering Incomplete Data using Tucker Model for Tensor with "
    "Low-n-rank.",
    "(TT-WOPT": "TT-WOPT: Completion of High Order Tensor Data with Missing Entries via "
    "Tensor-train Decomposition.",
}


@dataclass(frozen=True)
class Account:
    """The figures of one log that a paragraph needs. Amounts are in seconds of single channels.

    Attributes
    ----------
    causes, ways : dict of str to float
        What was missing or faulty, by cause; and what was replaced, by the words for its estimator.
    errors : list of float
        Each repaired channel's expected error.
    trials : (int, int) or None
        Those that were kept, and all.
    """

    settings: dict[str, Any]
    n_channels: int
    seconds: float
    causes: dict[str, float]
    ways: dict[str, float]
    left: float
    errors: list[float]
    rebuilt: tuple[str, ...]
    suspects: tuple[str, ...]
    trials: tuple[int, int] | None

    @classmethod
    def of(cls, log: RepairLog) -> Account:
        """Sum up a log."""
        layout, sfreq = log._layout, log._layout.sfreq
        return cls(
            log.settings,
            len(log.rows),
            len(log.rows) * layout.n_times / sfreq,
            {name: runs.length.sum() / sfreq for name, runs in log.causes.items()},
            {_way(log, name): runs.length.sum() / sfreq for name, runs in log.estimators.items()},
            log._unfilled.length.sum() / sfreq,
            list(log.expected_error.values()),
            log.rebuilt,
            log.suspects,
            None if log.selection is None else (len(log.selection), layout.shape[0]),
        )


def paragraph(accounts: Sequence[Account], subjects: int = 0, more: Iterable[str] = ()) -> str:
    """Say what was done to one or more recordings, of so many ``subjects``, and add ``more``."""
    what = (
        "The data" if len(accounts) == 1 and not subjects else counted(len(accounts), "recording")
    )
    if subjects:
        what = f"The data, {what} of {counted(subjects, 'subject')},"
    versions = joined(dict.fromkeys(account.settings["version"] for account in accounts))
    done = "checked and repaired" if any(account.ways for account in accounts) else "checked"
    sentences = [
        f"{what} were {done} with eegcomplete {versions}, in MNE-Python (Gramfort et al., 2013).",
        *_where_true(accounts, _search),
        *_reviewed(accounts),
        *_found(accounts),
        *_replaced(accounts),
        *_remaining(accounts),
        *more,
    ]
    text = " ".join(sentences)
    cited = [reference for citation, reference in _REFERENCES.items() if citation in text]
    return f"{text}\n\nReferences: {' '.join(cited)}"


def _where_true(accounts: Sequence[Account], say: Callable[[Account], list[str]]) -> list[str]:
    """Return each sentence once, with the number of recordings if it is not true of all."""
    counts = Counter(sentence for account in accounts for sentence in say(account))
    return [
        f"{sentence}." if count == len(accounts) else f"{sentence} ({counted(count, 'recording')})."
        for sentence, count in counts.items()
    ]


def _search(account: Account) -> list[str]:
    """Say how the damage was found. ``settings["faults"]`` counts the rows of a table."""
    settings, said = account.settings, []
    detect, table = tuple(settings["detect"]), settings.get("faults")
    # A table stands in for the search that made it, unless a person typed all of it. Without a
    # table, only the search's own annotations give samples a kind of fault.
    listed = detect == (NAN,) and _n_found(table) if table else _has_kinds(account)
    if detect == ("all",) or listed:
        detect = (FLAT, RAIL, GLITCH)
        said.append(
            "Electrode faults were found automatically, by a neural network that compares each "
            "channel, in eight frequency bands, with what the other channels and its position "
            "predict, and that was trained on synthetic faults and brain events added to public "
            "recordings"
        )
    if scanned := [cause(name).words for name in detect if name != NAN]:
        said.insert(0, f"{joined(scanned).capitalize()} were detected from the recorded values")
    if settings.get("session"):
        said.append(
            "Whether a channel was faulty throughout was decided jointly for the runs of a session "
            "in which it was about as noisy"
        )
    if settings.get("inspected"):
        said.append("Channels that had been inspected and marked as good were not rebuilt")
    return said


def _has_kinds(account: Account) -> bool:
    return any(cause(name).is_fault and name != GLITCH for name in account.causes)


def _n_found(table: dict[str, int]) -> int:
    return table["listed"] + table["rejected"] - table["added"]


def _reviewed(accounts: Sequence[Account]) -> list[str]:
    """Say what a review changed. That an unchanged table was looked at is not known."""
    tables = [table for account in accounts if (table := account.settings.get("faults"))]
    if not tables:
        return []
    where = "" if len(tables) == len(accounts) else f" in {counted(len(tables), 'recording')}"
    total, found = _pooled(tables), sum(map(_n_found, tables))
    if not found:
        return (
            [f"{_were(int(total['added']), 'fault')} listed by hand{where}."]
            if total["added"]
            else []
        )
    edits = [
        f"{count:.0f} {'was' if count == 1 else 'were'} {edit}"
        for edit in ("rejected", "changed", "added")
        if (count := total.get(edit))
    ]
    outcome = joined(edits) or "the list was applied unchanged"
    return [f"For review, {_were(found, 'detected fault')} listed{where}; {outcome}."]


def _found(accounts: Sequence[Account]) -> list[str]:
    causes = _pooled(account.causes for account in accounts)
    if not causes:
        return ["No missing samples or faults were found."]
    parts = (f"{cause(name).words} ({_share(accounts, part)})" for name, part in causes.items())
    total = _share(accounts, sum(causes.values()))
    return [f"Of all samples, {total} were missing or faulty: {joined(parts)}."]


def _replaced(accounts: Sequence[Account]) -> list[str]:
    if not (ways := _pooled(account.ways for account in accounts)):
        return []
    total, errors = sum(ways.values()), [error for each in accounts for error in each.errors]
    if len(accounts) == 1:
        extent = f", in {len(errors)} of {counted(accounts[0].n_channels, 'channel')}"
    else:
        shares = [100 * sum(each.ways.values()) / each.seconds for each in accounts]
        extent = f" (by recording: {_range(shares, '%')})"
    sentences = [f"Estimates replaced {_share(accounts, total)} of all samples{extent}."]
    for number, (way, part) in enumerate(ways.items()):
        some = f"{'Another' if number else 'Of the estimates,'} {_percent(part / total)}"
        sentences.append(f"{'They' if len(ways) == 1 else some} came from {way}.")
    if any(counts := [len(account.rebuilt) for account in accounts]):
        which = listing(accounts[0].rebuilt, 20)
        if len(accounts) > 1:
            which = f"by recording: {_range(counts, '')}"
        sentences.append(f"In all, {_were(sum(counts), 'channel')} rebuilt throughout ({which}).")
    sentences.append(
        "The expected error of a repaired channel, relative to its RMS from 1 to 40 Hz, had a "
        f"median of {np.median(errors):.2f} and was at most {max(errors):.2f}."
    )
    return sentences + _where_true(accounts, _settings)


def _settings(account: Account) -> list[str]:
    settings, said, refused = account.settings, [], []
    if settings["model"] is True and account.ways:
        said.append("A model fitted to the runs of the session served as prior knowledge")
    if account.rebuilt and (settings["model"] == "study" or settings.get("study")):
        said.append("Rebuilding drew on the covariances of other people in the same cap")
    if settings["fill"] == "draw":
        said.append(
            f"A random draw of its error was added to each (seed {settings['random_state']})"
        )
    if settings["prior"] and np.isfinite(gap := settings["max_gap"]):
        refused.append(f"gaps of over {gap:g} s in over three quarters of the channels")
    if settings["max_error"] is not None:
        refused.append(f"samples with an expected error over {settings['max_error']:g}")
    return [*said, f"No estimate was accepted for {', or for '.join(refused)}"] if refused else said


def _remaining(accounts: Sequence[Account]) -> list[str]:
    sentences = []
    if left := sum(account.left for account in accounts):
        sentences.append(
            f"Of all samples, {_share(accounts, left)} could not be estimated, and stayed marked "
            "as bad."
        )
    if suspects := [name for account in accounts for name in account.suspects]:
        which = joined(suspects) if len(accounts) == 1 else counted(len(suspects), "channel")
        sentences.append(f"Signs of faults in {which} were left as recorded.")
    if trials := [account.trials for account in accounts if account.trials and account.causes]:
        kept, total = np.sum(trials, axis=0)
        sentences.append(f"After the repair, {kept} of {total} epochs were kept.")
    return sentences


def _way(log: RepairLog, name: str) -> str:
    """Say how an estimator works."""
    if name == Estimator.CONDITIONAL_MEAN:
        return _CONDITIONAL
    if name == Estimator.FIXED_SUM:
        return "fixed weighted sums of the other channels, for those with too little good data"
    if name == Estimator.BY_BAND:
        return (
            "Wiener filtering (Wiener, 1949) of the measured samples against an estimate from the "
            "other channels, so that only the frequency bands of a fault were replaced"
        )
    if name == Estimator.REWIRED:
        return "undoing the inversion, wrong gain or swap of a lead"
    if name not in (Estimator.LOW_RANK, Estimator.WITH_PRIOR):
        return f"the estimator '{name}'"
    method, kinds = log.settings["method"], [k for k in log.rank if fitted_at_rank(log, k, (name,))]
    ranks = [_rank(log.rank[kind]) for kind in kinds]
    if len(log.rank) > 1:
        ranks = [f"{r} for {_TYPES.get(k, k.upper())}" for r, k in zip(ranks, kinds, strict=True)]
    chosen = "chosen on held-out samples" if log.settings["rank"] == "auto" else "set beforehand"
    way = (
        f"fitting {_MODELS[method]} to the measured samples of the channel by time by segment "
        f"tensor ({ALGORITHMS[method]}; {joined(ranks)}, {chosen})"
    )
    if name == Estimator.WITH_PRIOR:
        way += f", guided by first estimates that came from {_CONDITIONAL}"
    if not all(log._fits[kind].converged for kind in kinds):
        way += "; the fit ended before it had converged"
    return way


def _rank(rank: tuple[int, ...]) -> str:
    if len(rank) == 3:
        return f"multilinear rank {rank}"
    return f"TT-ranks {rank[1:-1]}" + (" with the time axis folded" if len(rank) > 4 else "")


def _pooled(amounts: Iterable[dict[str, float]]) -> dict[str, float]:
    """Add up by key, the largest first."""
    total: Counter = Counter()
    for each in amounts:
        total.update(each)
    return dict(total.most_common())


def _share(accounts: Sequence[Account], seconds: float) -> str:
    return _percent(seconds / sum(account.seconds for account in accounts))


def _were(number: int, noun: str) -> str:
    return f"{counted(number, noun)} {'was' if number == 1 else 'were'}"


def _percent(share: float) -> str:
    if 0 < share < 1e-4:
        return "less than 0.01%"
    return rounded(100 * share, 2 if share < 0.99 else 4) + "%"


def _range(values: Sequence[float], unit: str) -> str:
    low, middle, high = (f"{rounded(x, 2)}{unit}" for x in np.percentile(values, [0, 50, 100]))
    return f"median {middle}, range {low} to {high}"
