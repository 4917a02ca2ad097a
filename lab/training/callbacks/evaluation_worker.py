"""The callback that executes a run's evaluation requests on a second core, if there is one."""

import math
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress

from lab import plugins
from lab.distributed.channel import Channel
from lab.distributed.process import limit_to_one_thread
from lab.distributed.worker_process import WorkerProcess
from lab.learners.interface import Metrics
from lab.training.callbacks.evaluation import InlineEvaluation
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

_DECISIONS_PER_STEP = 8192


class EvaluationWorker(InlineEvaluation):
    """Evaluates in a worker process with `use_process`, and otherwise in the training process.

    If the worker dies, is stopped or raises an exception, the training process repeats its request
    and takes over the later ones. The results are the same, and an error recurs there.
    """

    def __init__(
        self, use_process: bool, is_interrupted: Callable[[], bool] = lambda: False
    ) -> None:
        super().__init__(_DECISIONS_PER_STEP)
        self._process = WorkerProcess(_serve_requests) if use_process else None
        self._is_busy, self._is_interrupted = False, is_interrupted

    def should_block_training(self, run: Trainer) -> bool:
        return not self._process and super().should_block_training(run)

    def on_step(self, run: Trainer, metrics: Metrics | None) -> None:
        """Advance the pending requests of `run`, and return soon, so that signals are handled."""
        if self._is_interrupted():
            return
        if not self._process:
            super().on_step(run, metrics)
            return
        try:
            self._exchange_messages(self._process, run)
        except OSError:
            self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def _exchange_messages(self, process: WorkerProcess, run: Trainer) -> None:
        if self._is_busy and (response := process.receive(0.1 if run.must_wait else 0)):
            self._is_busy = False
            run.record_result(pickle.loads(response))
        if not self._is_busy and (request := run.get_next_request()):
            process.send(pickle.dumps(request))
            self._is_busy = True


def _serve_requests(channel: Channel, active_plugins: Sequence[plugins.Plugin]) -> None:
    with suppress(Exception), plugins.use_plugins(active_plugins), limit_to_one_thread():
        while request := channel.receive(math.inf):
            channel.send(pickle.dumps(execute_request(pickle.loads(request))))
