"""The callback that starts the worker processes for a run's shards."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final

from lab import plugins
from lab.distributed.channel import Channel
from lab.distributed.process import count_usable_cores, limit_to_one_thread
from lab.distributed.worker_process import WorkerProcess
from lab.learners.interface import Metrics
from lab.training.callbacks.base import TrainerCallback
from lab.training.shard_worker import (
    ShardWorker,
    build_init_message,
    choose_worker_count,
    count_usable_workers,
    estimate_message_size,
)
from lab.training.trainer import Trainer

_STARTUP_TIMEOUT_SECONDS: Final = 60
_SPIN_SECONDS: Final = 0.002
"""Waking a sleeping core takes about as long as a small minibatch does."""


class WorkerProcesses(TrainerCallback):
    def __init__(
        self, run: Trainer, workers: int | None, is_interrupted: Callable[[], bool] = lambda: False
    ) -> None:
        """`workers` includes this process. None chooses the count automatically.

        A wait for workers to start ends when `is_interrupted` returns True.
        """
        self._run, self._worker_count, self._is_interrupted = run, workers, is_interrupted
        self._core_count, self._first_decision = count_usable_cores(), run.decisions
        self._processes: list[WorkerProcess] = []

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        if not self._is_interrupted():
            self.start_if_needed()

    def start_if_needed(self) -> None:
        """Start the processes, unless they exist or the current stage has no work for them."""
        run, core_count = self._run, self._core_count
        # A single-instance task may keep state between episodes, which it would lose if its shard
        # moved to another worker. Its workers therefore start before the first decision.
        is_stateful = run.game.copies == 1
        if self._processes or (is_stateful and run.decisions > self._first_decision):
            return
        if self._worker_count:
            worker_count = min(self._worker_count, count_usable_workers(run))
        else:
            worker_count = min(core_count, choose_worker_count(run))
        if worker_count > 1 and (executor := run.executor):
            init_message = build_init_message(run)
            buffer_size = max(len(init_message), estimate_message_size(run))
            for _ in range(worker_count - 1):
                process = WorkerProcess(
                    _serve_shards, buffer_size, _SPIN_SECONDS * (worker_count <= core_count)
                )
                self._processes.append(process)
                executor.add_worker(process, init_message)
            deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS * is_stateful
            while time.monotonic() < deadline and not self._is_interrupted():
                executor.accept_workers(0.05)
                open_count = sum(not process.is_closed for process in self._processes)
                if executor.worker_count > open_count:
                    break

    def close(self) -> None:
        if executor := self._run.executor:
            executor.close_workers()


def _serve_shards(channel: Channel, active_plugins: Sequence[plugins.Plugin]) -> None:
    worker = ShardWorker()
    # After any failure, the parent takes over the shards. An error in a shard's code recurs there.
    with suppress(Exception), plugins.use_plugins(active_plugins), limit_to_one_thread():
        while True:
            worker.serve_requests(channel, 60)
