"""What became of each recording of a study."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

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
        ``"done"``, ``"failed"``, or ``"pending"`` if the filters have left it out so far.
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

    @classmethod
    def of(cls, recording: str, log: RepairLog, others: list[Path]) -> RecordingResult:
        """Sum up a repair."""
        total, errors = len(log.rows) * log.layout.n_times, list(log.expected_error.values())
        repaired, unrepaired = (
            float(f"{100 * runs.length.sum() / total:.4g}") for runs in (log.filled, log.unfilled)
        )
        return cls(
            recording,
            "done",
            repaired,
            unrepaired,
            median_error=round(float(np.median(errors)), 3) if errors else None,
            largest_error=round(max(errors), 3) if errors else None,
            rebuilt=", ".join(log.rebuilt),
            still_bad=", ".join(log.bads),
            learned_from=", ".join(path.name for path in others),
        )

    def __str__(self) -> str:
        if self.status != "done":
            return f"{self.recording}: {self.status.upper()}. {self.message}"
        shares = f"{self.repaired_percent:.2f}% repaired, {self.unrepaired_percent:.2f}% stays bad"
        return f"{self.recording}: {shares}. {self.message}".rstrip()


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
    """

    recordings: tuple[RecordingResult, ...]
    n_reused: int
    summary: Path

    @property
    def failed(self) -> tuple[RecordingResult, ...]:
        """The recordings that have no result."""
        return tuple(result for result in self.recordings if result.status == "failed")

    def __str__(self) -> str:
        count = Counter(result.status for result in self.recordings)
        return (
            f"{count['done']} done ({self.n_reused} of them earlier), {count['failed']} failed; "
            f"see {self.summary}"
        )

    def __repr__(self) -> str:
        return f"<StudyResult | {self}>"
