"""Why a recording is flagged, in words, and where to look."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...recordings.log import RepairLog
from ...recordings.marks import UNREPAIRED
from ...recordings.trials import Trials
from ...recordings.wording import joined, listing, rounded
from ...signals.causes import cause
from ...signals.runs import Runs

_NAMED = 3  # channels in a reason


class Reason(NamedTuple):
    """A sentence, and the channel and the seconds that show it best."""

    text: str
    channel: str = ""
    time: float = 0.0


@dataclass(frozen=True)
class Reasons:
    """Has a method for each limit, which explains a value that is past it.

    ``shares`` has each condition's repaired percentage, and ``marks`` each bad mark's times.
    """

    log: RepairLog
    trials: Trials
    shares: dict[str, float]
    marks: dict[str, Runs]

    def repaired_percent(self, value: float) -> Reason:
        """Name the channels with the most repairs."""
        return self._where(f"{rounded(value)}% of the samples were repaired", self.log._filled)

    def unrepaired_percent(self, value: float) -> Reason:
        """Name the channels with the most that stays bad."""
        return self._where(f"{rounded(value)}% of the samples stay bad", self.log._unfilled)

    def largest_error(self, value: float) -> Reason:
        """Name the channel whose fills are the least certain."""
        errors = self.log.expected_error
        row = self.log.ch_names.index(max(errors, key=errors.__getitem__))
        runs = self.log._filled[self.log._filled.channel == row]
        return self._where(f"Fills have an expected error of {value:.2f}", runs)

    def imbalance_percent(self, value: float) -> Reason:
        """Name the conditions that differ most, and the repairs in the more repaired one."""
        low, *_, high = sorted(self.shares, key=self.shares.__getitem__)
        own = self.trials.names == high
        times = Runs.of(0, self.trials.start[own], self.trials.stop[own])
        said = (
            f'"{high}" trials have {rounded(self.shares[high])}% repaired and "{low}" trials '
            f"{rounded(self.shares[low])}%"
        )
        return self._where(said, self.log._filled & times.on(self.log.rows))

    def trials_lost_percent(self, value: float) -> Reason:
        """Name the marks that cost trials, and the channels that could not be repaired."""
        lost = {name: ~self.trials.clear_of(runs) for name, runs in self.marks.items()}
        names = sorted((name for name in lost if lost[name].any()), key=lambda n: -lost[n].sum())
        marks = listing((f"{name} ({lost[name].sum()})" for name in names), _NAMED)
        said = f"{rounded(value)}% of the trials are lost to {marks}"
        left = self.log._unfilled
        left = left[~np.isin(self.log.ch_names, self.log.bads)[left.channel]]
        if UNREPAIRED in names and left:
            return self._where(said, left)
        first = self.trials.start[lost[names[0]]].min() / self.log._layout.sfreq
        return Reason(f"{said}, first at {first:.1f} s.", time=first)

    def _where(self, said: str, runs: Runs) -> Reason:
        """End a sentence with the channels that hold most of some samples."""
        counts = runs.count(self.log._layout.n_channels)
        rows = np.argsort(-counts, kind="stable")[: min(_NAMED, np.count_nonzero(counts))]
        parts = [self._channel(runs[runs.channel == row]) for row in rows]
        most = "most " if np.count_nonzero(counts) > _NAMED else ""
        return parts[0]._replace(text=f"{said}, {most}in {joined(part.text for part in parts)}.")

    def _channel(self, runs: Runs) -> Reason:
        layout, causes = self.log._layout, self.log.causes
        kind = cause(max(causes, key=lambda name: (causes[name] & runs).length.sum())).label
        name, total = layout.ch_names[runs.channel[0]], runs.length.sum()
        start = runs.start[runs.length.argmax()] / layout.sfreq
        when = f"{rounded(total / layout.sfreq)} s"
        if total == layout.n_times:
            when = "throughout"
        elif len(runs) == 1:
            when += f" from {start:.1f} s"
        else:
            when += f" in {len(runs)} stretches, the longest from {start:.1f} s"
        return Reason(f"{name} ({kind}, {when})", name, float(start))


def unequal(name: str, is_bad: bool, recording: str, others: list[str]) -> Reason:
    """Say that a channel is measured in ``others`` only, which are named by how they differ."""
    own = Path(recording).stem.split("_")
    parts = ([part for part in Path(other).stem.split("_") if part not in own] for other in others)
    where = listing(" ".join(some) or "another file" for some in parts)
    effect = "" if is_bad else ", which can pass for an effect of the run"
    return Reason(
        f"{name} is {'bad' if is_bad else 'replaced'} here but measured in {where}{effect}.", name
    )
