"""Run a study's tasks here, in local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import joblib
import mne
import psutil
from joblib.externals.loky import ProcessPoolExecutor

from .job import Job
from .results import RecordingResult

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_DIED = "A worker died, perhaps for lack of memory. Rerun with fewer jobs."
# Warning filters, MNE's log level and Matplotlib belong to the process, which Dask may thread.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Task:
    """Some work on a job. The ``last`` of it gives the job's result."""

    job: Job
    work: Callable[[], Any]
    last: bool = False


# Yields the tasks of a stage, which may run at once, and is sent what they return.
Plan = Generator[list[Task], list[Any], None]


def run(task: Task) -> Any:
    """Do a task. An error becomes its result, so that the other recordings go on."""
    with _one_at_a_time, mne.use_log_level("WARNING"):
        try:
            return task.work()
        except Exception as error:
            return task.job.failure(error)


def results(
    plans: Iterable[Plan], n_jobs: int, scheduler: Any
) -> Generator[RecordingResult, None, None]:
    """Yield each job's result as it finishes."""
    if not scheduler and n_jobs < 2:
        for plan in plans:
            yield from _here(plan)
        return
    with _cluster(scheduler) if scheduler else _processes(n_jobs) as (executor, width):
        yield from _spread(iter(plans), executor, width)


def _here(plan: Plan) -> Iterator[RecordingResult]:
    returned: list[Any] | None = None
    while tasks := _advance(plan, returned):
        returned = []
        for task in tasks:
            returned.append(run(task))
            if task.last:
                yield returned[-1]


def _advance(plan: Plan, returned: Any) -> list[Task] | None:
    """Return a plan's next stage that has any task."""
    with suppress(StopIteration):
        return plan.send(returned) or _advance(plan, [])
    return None


def _spread(
    plans: Iterator[Plan], executor: Executor, width: Callable[[], int]
) -> Iterator[RecordingResult]:
    """Keep the workers busy, and begin no more plans than that takes."""
    running: dict[Future, tuple[Plan, Task]] = {}
    stages: dict[Plan, dict[Future, Any]] = {}

    def begin(plan: Plan, returned: list[Any] | None) -> None:
        for task in _advance(plan, returned) or ():
            try:
                future = executor.submit(run, task)
            except BrokenExecutor as error:
                (future := Future()).set_exception(error)
            running[future] = plan, task
            stages.setdefault(plan, {})[future] = None

    while True:
        while len(running) < 2 * width() and (waiting := next(plans, None)):
            begin(waiting, None)
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            plan, task = running.pop(future)
            error = future.exception()  # of the workers: a task returns its own errors
            died = _DIED if isinstance(error, BrokenExecutor) else error
            stages[plan][future] = task.job.failure(died) if died else future.result()
            if task.last:
                yield stages[plan][future]
            if running.keys().isdisjoint(stages[plan]):
                begin(plan, list(stages.pop(plan).values()))


@contextmanager
def _processes(n_jobs: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """Start processes that share the cores between their BLAS threads."""
    threads = dict.fromkeys(_THREADS, str(max(1, joblib.cpu_count() // n_jobs)))
    pool = ProcessPoolExecutor(n_jobs, initializer=_end_with, initargs=(os.getpid(),), env=threads)
    try:
        yield pool, lambda: n_jobs
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(pid: int) -> None:
    """Make a worker end when the command does, even if that is killed and can tell nobody."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            command = psutil.Process(pid)
            while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(scheduler: Any) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """Connect to a cluster, which may grow. Dask gives a lost worker's task to another."""
    from distributed import Client

    with nullcontext(scheduler) if isinstance(scheduler, Client) else Client(scheduler) as client:
        executor = client.get_executor(pure=False)
        try:
            yield executor, lambda: max(len(client.nthreads()), 1)
        finally:
            executor.shutdown(wait=False)
