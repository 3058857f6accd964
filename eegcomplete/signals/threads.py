"""Independent blocks of work on as many threads as the user allows BLAS."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST = 8  # each thread holds a block in memory
_workers: ContextVar[int] = ContextVar("workers", default=0)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Loan:
    """BLAS's threads, which stay lent to us from the first of overlapping calls to the last."""

    def __init__(self) -> None:
        self._lock, self._calls, self._threads, self._undo = Lock(), 0, 1, ExitStack()

    def __enter__(self) -> int:
        with self._lock:
            if not self._calls:
                self._threads = min((each["num_threads"] for each in _blas().info()), default=1)
                self._undo.enter_context(_blas().limit(limits=1))
            self._calls += 1
            return self._threads

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._undo.close()


_loan = _Loan()


@contextmanager
def own_threads() -> Iterator[int]:
    """Hand BLAS's threads to `each`: small matrices gain nothing from them, and results vary."""
    if _workers.get():
        yield _workers.get()
        return
    with _loan as threads:
        token = _workers.set(min(threads, _MOST))
        try:
            yield _workers.get()
        finally:
            _workers.reset(token)


def both(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Return the results of two unrelated calls, made side by side."""
    with own_threads() as workers:
        if workers < 2:
            return first(), second()
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(copy_context().run, second)
            return first(), other.result()


def each(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``[function(item) for item in items]``; an error or Ctrl-C cancels what is left."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        _workers.set(1)
        try:
            while job := _take(waiting):
                results[job[0]] = function(job[1])
        finally:
            waiting.clear()

    with own_threads() as workers:
        if (others := min(workers, len(waiting)) - 1) < 1:
            return [function(item) for _, item in waiting]
        # The caller works too, as it has memory at hand that a new thread must first ask for.
        with ThreadPoolExecutor(others) as pool:
            futures = [pool.submit(work) for _ in range(others)]
            copy_context().run(work)
        for future in futures:
            future.result()
    return [results[index] for index in range(len(results))]


def _take(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
