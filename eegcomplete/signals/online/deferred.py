"""Slow work beside a stream, whose result is taken up at a fixed later sample.

The work runs in a thread, in the time between chunks. As the sample does not depend on when the
work ends, neither does any result. A stream that is fed faster than real time would reach that
sample too early and stall there, so it waits a little at each chunk instead.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import monotonic
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

_PACE = 0.5  # the seconds that the work is given, at least, for each second of the stream


class Deferred(Generic[Result]):
    """Calls ``work``, which must share nothing that changes. It is due in ``n_times`` samples."""

    def __init__(self, work: Callable[[], Result], n_times: int, sfreq: float) -> None:
        self._left, self._step, self._granted = n_times, _PACE / sfreq, monotonic()
        pool = ThreadPoolExecutor(1, "eegcomplete-stream")
        self._future = pool.submit(work)
        pool.shutdown(wait=False)

    @property
    def due(self) -> bool:
        """Whether the result is to be taken up now."""
        return self._left <= 0

    def advance(self, n_times: int) -> None:
        """Count samples of the stream."""
        self._left -= n_times
        self._granted += n_times * self._step
        if not self._future.done():
            wait([self._future], max(self._granted - monotonic(), 0))

    def result(self) -> Result:
        """Return what the work returned."""
        return self._future.result()

    def __getstate__(self) -> tuple[int, Any]:
        return self._left, self.result()

    def __setstate__(self, state: tuple[int, Any]) -> None:
        self._left, self._step, self._granted, self._future = state[0], 0.0, 0.0, Future()
        self._future.set_result(state[1])
