"""Runs independent tasks on the allowed cores, each with one BLAS thread."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from bidsapp.progress import track

Task = TypeVar("Task")
Result = TypeVar("Result")


def worker_count(n_cpus: int | None) -> int:
    return n_cpus or joblib.cpu_count()


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_cpus: int | None, description: str
) -> Iterator[Result]:
    """Yield `function(task)` in the order of the tasks, showing progress."""
    if not tasks:
        return iter(())
    workers = worker_count(n_cpus) if len(tasks) > 1 else 1
    results = joblib.Parallel(n_jobs=workers, return_as="generator")(
        joblib.delayed(_on_one_thread)(function, task) for task in tasks
    )
    return track(results, len(tasks), description)


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    # Also without workers: threads change the order of sums, and so the last digits.
    with _thread_pools().limit(limits=1):
        return function(task)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
