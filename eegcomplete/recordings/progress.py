"""What a call prints: MNE's log level, and a progress bar once the work proves long."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from threading import Lock
from time import monotonic

from mne import use_log_level
from mne.utils import ProgressBar

_PATIENCE = 2.0  # seconds


def log_level(verbose: bool | str | int | None) -> AbstractContextManager:
    """Set MNE's level for a call. None leaves it alone, where MNE 1.10 would reset it."""
    return nullcontext() if verbose is None else use_log_level(verbose)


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
