"""Runs each task in a separate process, so that a crash fails only that task."""

import math
import os
import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from lab import plugins
from lab.distributed.channel import Channel
from lab.distributed.worker_process import WorkerProcess
from lab.errors import LabError

ProgressCallback = Callable[[float], bool]
"""Receives the completed fraction, and returns False to stop the task."""

_POLL_SECONDS = 0.02
_SHUTDOWN_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class TaskEvent[T]:
    """The progress of the task `task_index`, or its result or error if `is_done` is true."""

    task_index: int
    fraction_done: float = 1.0
    is_done: bool = False
    error_message: str | None = None
    result: T | None = None


class ProgressTracker(Protocol):
    """Displays the progress of `stream`, yields its completion events, and then closes it."""

    def __call__[T](
        self, stream: Generator[TaskEvent[T]], count: int, description: str, /
    ) -> AbstractContextManager[Iterator[TaskEvent[T]]]: ...


def filter_completions[T](
    stream: Iterator[TaskEvent[T]], count: int, on_progress: Callable[[float], None]
) -> Iterator[TaskEvent[T]]:
    """Yield the completion events, and pass the mean progress of `count` tasks to `on_progress`."""
    fractions = [0.0] * count
    for event in stream:
        fractions[event.task_index] = event.fraction_done
        on_progress(sum(fractions) / count)
        if event.is_done:
            yield event


def format_error(error: BaseException) -> str:
    return str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"


def run_serially[T](tasks: Iterable[Callable[[ProgressCallback], T]]) -> Generator[TaskEvent[T]]:
    """Run `tasks` in this process, for notebooks and for scripts without a `__main__` guard."""
    for index, task in enumerate(tasks):
        try:
            event = TaskEvent(index, is_done=True, result=task(lambda _: True))
        except Exception as error:
            event = TaskEvent(index, is_done=True, error_message=format_error(error))
        yield event


def run_tasks[T](
    tasks: Iterable[Callable[[ProgressCallback], T]], processes: int
) -> Generator[TaskEvent[T]]:
    """Run `tasks` in up to `processes` processes, or in this process if that is 0."""
    return run_in_processes(tasks, processes) if processes else run_serially(tasks)


def run_in_processes[T](
    tasks: Iterable[Callable[[ProgressCallback], T]], workers: int
) -> Generator[TaskEvent[T]]:
    """Run up to `workers` tasks at once. Closing the generator stops them and lets them save.

    A task is taken from `tasks` only when a process is free.
    """
    # threadpoolctl cannot reach macOS's Accelerate, which reads this as a process starts.
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    pending_tasks = enumerate(tasks)
    running_processes: dict[int, WorkerProcess] = {}
    try:
        while True:
            for index, task in islice(pending_tasks, workers - len(running_processes)):
                running_processes[index] = WorkerProcess(partial(_run_task, index))
                with suppress(OSError):  # The next receive reports the failure.
                    running_processes[index].send(pickle.dumps(task))
            if not running_processes:
                return
            time.sleep(_POLL_SECONDS)
            for index, process in list(running_processes.items()):
                if event := _receive_latest(index, process):
                    if event.is_done:
                        _shut_down([process])
                        del running_processes[index]
                    yield event
    finally:
        _shut_down(list(running_processes.values()))


def _receive_latest(task_index: int, process: WorkerProcess) -> TaskEvent[Any] | None:
    """Return the newest event that task `task_index` has sent since the last call, or None."""
    event = None
    try:
        while not (event and event.is_done) and (message := process.receive(0)):
            event = pickle.loads(message)
    except OSError:
        return TaskEvent(task_index, is_done=True, error_message=process.describe_failure())
    return event


def _shut_down(processes: Sequence[WorkerProcess]) -> None:
    """Disconnect the processes, and kill those that have not exited by the timeout."""
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
    with ExitStack() as stack:
        for process in processes:
            stack.callback(process.close)
            process.disconnect()
        for process in processes:
            process.wait_for_exit(deadline)


def _run_task(task_index: int, channel: Channel, active_plugins: Sequence[plugins.Plugin]) -> None:
    """The task stops when the channel is disconnected: after Ctrl-C, or the parent's death."""

    def send_event(event: TaskEvent[object]) -> bool:
        try:
            channel.send(pickle.dumps(event))
        except OSError:
            return False
        return True

    try:
        pickled_task = channel.receive(math.inf) or b""
        with plugins.use_plugins(active_plugins):  # The task may contain a plugin's levels.
            result = pickle.loads(pickled_task)(
                lambda fraction: send_event(TaskEvent(task_index, fraction))
            )
    except Exception as error:
        send_event(TaskEvent(task_index, is_done=True, error_message=format_error(error)))
    else:
        send_event(TaskEvent(task_index, is_done=True, result=result))
