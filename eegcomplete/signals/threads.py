"""Independent blocks of work on as many threads as the user allows BLAS."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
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


@contextmanager
def own_threads() -> Iterator[int]:
    """Hand BLAS's threads to `each`: small matrices gain nothing from them, and results vary."""
    if _workers.get():
        yield _workers.get()
        return
    allowed = min((library["num_threads"] for library in _blas().info()), default=1)
    token = _workers.set(min(allowed, _MOST))
    try:
        with _blas().limit(limits=1):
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
