"""Where fills go: into the track, with their uncertainty and the count of work done."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock

import numpy as np

from .blocks import Block
from .runs import Runs
from .track import Track

Progress = Callable[[int, int], None]


class Ledger:
    """Writes the samples ``repaired`` of a track, and no others."""

    def __init__(
        self, track: Track, repaired: Runs, uncertainty: bool, progress: Progress | None
    ) -> None:
        self.track, self.repaired = track, repaired
        self.std = np.zeros(repaired.length.sum(), np.float32) if uncertainty else None
        self._origins = np.cumsum(repaired.length) - repaired.stop
        self._progress, self._lock = progress, Lock()
        self._done = self._total = 0

    def expect(self, blocks: int) -> None:
        """Announce more work."""
        self._total += blocks

    def store(
        self,
        block: Block,
        rows: np.ndarray,
        data: np.ndarray,
        changed: np.ndarray,
        std: np.ndarray | None,
    ) -> None:
        """Write a block's channels ``rows``; ``std`` has a value for each ``changed`` sample.

        A sample that is written twice keeps the larger one.
        """
        block.write(self.track, data, changed, rows)
        if self.std is not None and std is not None:
            row, column = np.nonzero(changed)
            times = block.times[column]
            places = self._origins[self.repaired.locate(rows[row], times)] + times
            self.std[places] = np.maximum(self.std[places], std)
        with self._lock:
            self._done += 1
            if self._progress:
                self._progress(self._done, self._total)
