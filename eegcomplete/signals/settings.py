"""The options that say how to fill. Their defaults stand here and nowhere else."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

METHODS = ("tucker", "tt")
FILLS = ("mean", "draw")

Progress = Callable[[int, int], None]  # takes the blocks done, and their total


def no_progress(done: int, total: int) -> None:
    """Report nothing."""


@dataclass(frozen=True)
class Settings:
    """The options of the same names in :func:`eegcomplete.repair`.

    A ``rank`` of None leaves low rank out altogether, as a single trial must.
    """

    method: str = "tucker"
    rank: str | tuple[int, ...] | None = "auto"
    prior: bool = True
    max_gap: float = 0.1
    max_error: float | None = 0.9
    fill: str = "mean"
    uncertainty: bool = False
    random_state: int = 0
