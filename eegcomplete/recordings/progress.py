"""A progress bar in MNE's manner, shown only once the work proves long."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from time import monotonic

from mne.utils import ProgressBar

_PATIENCE = 2.0  # seconds


@contextmanager
def progress(message: str) -> Iterator[Callable[[int, int], None]]:
    """Yield ``report(done, total)``, which any thread may call."""
    due, lock = monotonic() + _PATIENCE, Lock()
    bars: list[ProgressBar] = []
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            with lock:
                if not bars and done < total and monotonic() > due:
                    bars.append(ProgressBar(100, mesg=message))
                    stack.callback(bars[0].update, 100)
                if bars:
                    bars[0].update(100 * done // total)

        yield report
