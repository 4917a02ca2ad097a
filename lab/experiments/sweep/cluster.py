"""Trains jobs on a Dask cluster. Files are sent both ways, so workers need no shared disk."""

import multiprocessing
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any

from lab import __version__, plugins
from lab.distributed.process_pool import ProgressCallback, TaskEvent, format_error
from lab.errors import LabError
from lab.experiments.sweep.job import SweepJob
from lab.experiments.sweep.sweep_directory import COMPLETION_FILE, JobAssignment
from lab.formats.files import write_file
from lab.training.run_directory import CHECKPOINT_FILE, read_checkpoint_file, register_existing_run

_CONNECT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.2
_SAVE_TIMEOUT_SECONDS = 20
_TRAINING_LOCK = threading.Lock()
"""A worker's threads share Python's global RNG, which NEAT seeds, and numpy's thread limit."""


def run_on_cluster(
    assignments: Sequence[JobAssignment], scheduler: str, log: Callable[[str], None]
) -> Generator[TaskEvent[None]]:
    """Train `assignments` on the cluster at `scheduler`, and yield an event as each one ends.

    Closing the generator stops the active runs and downloads their checkpoints.
    """
    tasks = (
        partial(_train_remotely, job, _read_existing_checkpoint(directory))
        for job, directory in assignments
    )
    return run_cluster_tasks(
        tasks,
        len(assignments),
        scheduler,
        log,
        lambda job_index, files: _write_run_files(assignments[job_index][1], files),
    )


def run_cluster_tasks[T, R](
    tasks: Iterator[Callable[[ProgressCallback], T]],
    task_count: int,
    scheduler: str,
    log: Callable[[str], None],
    receive_result: Callable[[int, T], R],
) -> Generator[TaskEvent[R]]:
    """Run `task_count` tasks on the cluster at `scheduler`, and yield an event as each one ends.

    A task is taken from `tasks` only when a worker is free. `receive_result` maps a task's index
    and return value to its event's result. It is also called for the tasks that are stopped by
    closing the generator.
    """
    try:
        import distributed
    except ImportError:
        raise LabError("--scheduler needs Dask: pip install distributed") from None
    dask: Any = distributed  # Dask has few type annotations.
    try:
        client = dask.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LabError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    active_plugins = plugins.pin_identities()

    def collect(future: Any, index: int, timeout: float | None = None) -> TaskEvent[R]:
        try:
            result = receive_result(index, future.result(timeout))
        except Exception as error:
            return TaskEvent(index, is_done=True, error_message=format_error(error))
        return TaskEvent(index, is_done=True, result=result)

    with client:
        stop_event = dask.Event(client=client)
        # When a worker dies, Dask counts a failure for every task assigned to it, started or not.
        # Each worker therefore gets one task at a time. A pending task is represented by a
        # placeholder that no worker can run, which makes an adaptive cluster scale up.
        placeholders = deque(
            (index, client.submit(_run_on_worker, pure=False, resources={"skyline-waiting": 1}))
            for index in range(task_count)
        )
        running_tasks, worker_count = dict[Any, int](), None
        try:
            while placeholders or running_tasks:
                previous_count, worker_count = worker_count, len(client.nthreads())
                if worker_count == 0 != previous_count:
                    log(f"The cluster at {scheduler} has no workers. Waiting for one.")
                while placeholders and len(running_tasks) < worker_count:
                    index, placeholder = placeholders.popleft()
                    arguments = next(tasks), active_plugins, __version__, stop_event.name
                    running_tasks[client.submit(_run_on_worker, *arguments, pure=False)] = index
                    placeholder.cancel()
                sleep(_POLL_SECONDS)
                for future in [future for future in running_tasks if future.done()]:
                    yield collect(future, running_tasks.pop(future))
        finally:
            if running_tasks and worker_count and client.status == "running":
                stop_event.set()
                deadline = monotonic() + _SAVE_TIMEOUT_SECONDS
                for future, index in running_tasks.items():
                    collect(future, index, max(deadline - monotonic(), 1))


def _write_run_files(directory: Path, files: Mapping[str, bytes]) -> None:
    directory.mkdir(exist_ok=True)
    register_existing_run(directory)
    for name in sorted(files, key=lambda name: (name != CHECKPOINT_FILE, name == COMPLETION_FILE)):
        target_directory = directory / "demos" if name.startswith("demos/") else directory
        target_directory.mkdir(exist_ok=True)
        write_file(target_directory / Path(name).name, files[name])


def _read_existing_checkpoint(directory: Path) -> bytes | None:
    return read_checkpoint_file(directory) if (directory / CHECKPOINT_FILE).exists() else None


def _train_remotely(
    job: SweepJob, checkpoint: bytes | None, callback: ProgressCallback
) -> dict[str, bytes]:
    """Train `job`, from `checkpoint` if given, and return the run's files by relative path."""
    with TemporaryDirectory() as temp_path:
        directory = Path(temp_path)
        if checkpoint:
            write_file(directory / CHECKPOINT_FILE, checkpoint)
        job.train(directory, callback)
        paths = (*directory.glob("[!.]*.*"), *directory.glob("demos/*.json"))
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def _run_on_worker[T](
    task: Callable[[ProgressCallback], T],
    active_plugins: Sequence[plugins.Plugin],
    version: str,
    stop_event_name: str,
) -> T:
    import distributed

    if version != __version__:
        raise LabError(f"The worker has lab version {__version__}; expected {version}.")
    # Dask's nanny starts a worker as a daemon, in which an environment cannot start a process.
    multiprocessing.current_process().daemon = False
    dask: Any = distributed
    stop_event, last_poll_time = dask.Event(stop_event_name), monotonic()

    def should_continue(_: float) -> bool:
        nonlocal last_poll_time
        if monotonic() - last_poll_time < 1:
            return True
        last_poll_time = monotonic()
        return not stop_event.is_set()

    with _TRAINING_LOCK, plugins.use_plugins(active_plugins):
        return task(should_continue)
