"""What became of each recording of a study."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from ...recordings.log import RepairLog


@dataclass(frozen=True)
class RecordingResult:
    """One row of a study's summary table.

    Attributes
    ----------
    recording : str
        The source file, from the study's root.
    status : str
        ``"done"``, ``"failed"``, ``"found"`` if its faults await review, or ``"pending"`` if the
        filters have left it out so far. The figures of a failed one are its earlier result's.
    repaired_percent, unrepaired_percent : float or None
        The share of the electrodes' samples that was repaired, and that stays bad.
    median_error, largest_error : float or None
        The expected relative error over the repaired channels.
    rebuilt, still_bad : str
        The channels that were computed from others throughout, and those that stay bad.
    learned_from : str
        The other runs from which dead channels were learned.
    message : str
        The error, or the warnings.
    imbalance_percent : float or None
        The largest difference between two conditions' repaired shares, in percentage points.
    flagged : str
        The limits that the recording is past.
    suspects : str
        The channels that look faulty where they were not marked, and were left as they are.
    study_size : int
        The number of the study's people from whom dead channels were learned.
    trials, trials_lost : int or None
        The events, and those whose trial overlaps a bad mark.
    trials_lost_percent : float or None
    unequal_channels : int or None
        How many channels are replaced or bad in this run, and measured in another of its session.
    reasons : str
        Why it is flagged, in words, with channels and times.
    """

    recording: str
    status: str
    repaired_percent: float | None = None
    unrepaired_percent: float | None = None
    median_error: float | None = None
    largest_error: float | None = None
    rebuilt: str = ""
    still_bad: str = ""
    learned_from: str = ""
    message: str = ""
    imbalance_percent: float | None = None
    flagged: str = ""
    suspects: str = ""
    study_size: int = 0
    trials: int | None = None
    trials_lost: int | None = None
    trials_lost_percent: float | None = None
    unequal_channels: int | None = None
    reasons: str = ""

    @classmethod
    def of(
        cls, recording: str, log: RepairLog | None, others: list[str], before: mne.Info
    ) -> RecordingResult:
        """Sum up a repair; without a log, a recording that had nothing to repair."""
        examined = log._layout.names(log.rows) if log else ()
        meg = [before.ch_names[row] for row in mne.pick_types(before, meg=True, exclude=())]
        untreated = [name for name in meg if name in before["bads"] and name not in examined]
        if log is None:
            return cls(recording, "done", 0.0, 0.0, still_bad=", ".join(untreated))
        total, errors = len(log.rows) * log._layout.n_times, list(log.expected_error.values())
        repaired, unrepaired = (
            float(f"{100 * runs.length.sum() / total:.4g}") for runs in (log._filled, log._unfilled)
        )
        return cls(
            recording,
            "done",
            repaired,
            unrepaired,
            median_error=round(float(np.median(errors)), 3) if errors else None,
            largest_error=round(max(errors), 3) if errors else None,
            rebuilt=", ".join(log.rebuilt),
            still_bad=", ".join([*untreated, *log.bads]),
            learned_from=", ".join(others),
            suspects=", ".join(log.suspects),
        )

    def __str__(self) -> str:
        if self.status not in ("done", "found"):
            return f"{self.recording}: {self.status.upper()}. {self.message}"
        shares = f"{self.repaired_percent:.2f}% repaired, {self.unrepaired_percent:.2f}% stays bad"
        if self.status == "found":
            shares = f"found; would have {shares.replace('stays', 'left')}"
        if self.trials:
            shares += f", {self.trials_lost} of {self.trials} trials lost"
        flags = f"FLAGGED: {self.reasons} " if self.flagged else ""
        flags += f"Suspect: {self.suspects}. " if self.suspects else ""
        return f"{self.recording}: {shares}. {flags}{self.message}".rstrip()


@dataclass(frozen=True, repr=False)
class StudyResult:
    """What :func:`eegcomplete.repair_bids` did.

    Attributes
    ----------
    recordings : tuple of RecordingResult
        The selected recordings, ready for ``pandas.DataFrame(result.recordings)``.
    n_reused : int
        How many of them an earlier run had finished.
    summary : Path
        The summary table of the whole derivative.
    report : Path or None
        The study page, if reports were asked for.
    """

    recordings: tuple[RecordingResult, ...]
    n_reused: int
    summary: Path
    report: Path | None = None

    @property
    def failed(self) -> tuple[RecordingResult, ...]:
        """The recordings that have no result."""
        return tuple(result for result in self.recordings if result.status == "failed")

    @property
    def flagged(self) -> tuple[RecordingResult, ...]:
        """The recordings that are past a limit."""
        return tuple(result for result in self.recordings if result.flagged)

    def __str__(self) -> str:
        flagged = f", {len(self.flagged)} flagged" if self.flagged else ""
        count = Counter(result.status for result in self.recordings)
        made = f"{count['done']} done"
        if count["found"]:
            made = f"{count['found']} ready for review" + (f" and {made}" if count["done"] else "")
        trials = ""
        if total := sum(result.trials or 0 for result in self.recordings):
            lost = sum(result.trials_lost or 0 for result in self.recordings)
            trials = f"; {lost} of {total} trials lost"
        return (
            f"{made} ({self.n_reused} of them earlier), {count['failed']} failed{flagged}{trials}; "
            f"see {self.report or self.summary}"
        )

    def __repr__(self) -> str:
        return f"<StudyResult | {self}>"
