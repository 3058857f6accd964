"""Run a study's jobs here, in local processes, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Generator
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from typing import Any

import joblib

from .job import Job, run
from .results import RecordingResult


def locally(jobs: list[Job], n_jobs: int) -> Generator[RecordingResult, None, None]:
    """Yield results as they finish. The processes share the cores between their BLAS threads."""
    n_jobs = min(joblib.effective_n_jobs(n_jobs), len(jobs))
    if n_jobs < 2:
        yield from map(run, jobs)
        return
    waiting = {job.name: job for job in jobs}
    with joblib.parallel_config("loky", inner_max_num_threads=max(1, joblib.cpu_count() // n_jobs)):
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            for result in parallel(joblib.delayed(run)(job) for job in jobs):
                del waiting[result.recording]
                yield result
        except BrokenExecutor:
            for job in waiting.values():
                yield job.failure(
                    "A worker died, perhaps for lack of memory. Rerun with fewer jobs."
                )


def on_cluster(jobs: list[Job], scheduler: Any) -> Generator[RecordingResult, None, None]:
    """Yield results as they finish. Dask gives a lost worker's job to another."""
    from distributed import Client, as_completed

    with nullcontext(scheduler) if isinstance(scheduler, Client) else Client(scheduler) as client:
        futures = {client.submit(run, job, pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # raised by the cluster: run itself returns its errors
                yield futures[future].failure(error)
