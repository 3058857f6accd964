"""Which missing samples are to be repaired, and why the others are not."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .runs import Runs
from .track import Reason


@dataclass
class Verdict:
    """The missing samples, as they are sorted into repaired and unrepaired."""

    max_error: float | None
    unrepaired: dict[Reason, Runs] = field(default_factory=dict)
    judged: list[tuple[Runs, np.ndarray]] = field(default_factory=list)

    def refuse(self, reason: Reason, runs: Runs) -> None:
        """Leave ``runs`` unrepaired, unless they already are for another reason."""
        runs -= Runs.union(*self.unrepaired.values())
        if runs:
            self.unrepaired[reason] = self.unrepaired.get(reason, Runs()) | runs

    def judge(self, runs: Runs, error: np.ndarray) -> None:
        """Accept each run whose expected error is within the limit."""
        good = error <= (np.inf if self.max_error is None else self.max_error)
        self.refuse(Reason.HIGH_ERROR, runs[~good])
        self.judged.append((runs[good], error[good]))

    def repaired(self) -> Runs:
        """Return the accepted samples."""
        return Runs.union(*(runs for runs, _ in self.judged))

    def errors(self, repaired: Runs) -> np.ndarray:
        """Return an error for each run; where judgements overlap, the worst."""
        result = np.zeros(len(repaired))
        for runs, error in self.judged:
            np.maximum.at(result, repaired.locate(runs.channel, runs.start), error)
        return result
