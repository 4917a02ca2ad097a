"""The worker count and the thread limit of a training process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import loky
from threadpoolctl import threadpool_limits

from lab.errors import LabError

MAX_WORKERS = 256


def validate_worker_count(workers: int) -> int:
    """Return `workers`. Raise LabError unless it is an integer from 1 to MAX_WORKERS."""
    if not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
        raise LabError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}.")
    return workers


def count_usable_cores() -> int:
    """Return the CPU count, limited by PYTHON_CPU_COUNT, the affinity mask and a cgroup quota."""
    return int(loky.cpu_count())


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS to one thread, which is faster for small matrices and fixes the order of sums."""
    # threadpoolctl cannot reach Apple's Accelerate, which reads this when it is first used.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    with threadpool_limits(1):
        yield
