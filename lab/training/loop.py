"""Assembles the trainer's callbacks for training on this machine, in the terminal or in Python."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from lab.distributed.process import count_usable_cores, limit_to_one_thread, validate_worker_count
from lab.distributed.signals import defer_stop_signals
from lab.evaluation.formatting import format_return
from lab.formats.files import lock_directory
from lab.formats.output_paths import require_directory_name
from lab.learners.interface import Metrics
from lab.training.callbacks.base import TrainerCallback
from lab.training.callbacks.checkpointing import Checkpointer
from lab.training.callbacks.evaluation_worker import EvaluationWorker
from lab.training.callbacks.tensorboard_logger import TensorBoardLogger, require_tensorboard
from lab.training.callbacks.worker_processes import WorkerProcesses
from lab.training.trainer import Trainer

_SAMPLES_PER_STEP = 8192


def train_run(
    run: Trainer,
    output_directory: Path,
    callback: Callable[[Metrics | None], bool] = lambda _: True,
    use_evaluation_process: bool = False,
    tensorboard: bool = False,
    overwrite: bool = False,
    workers: int | None = 1,
) -> bool:
    """Train `run` and save it. A stop signal takes effect once the run is saved.

    A script that starts processes, for evaluations or for workers, needs a `__main__` guard.

    Args:
        run: The trainer. If it was stopped early, it is resumed.
        output_directory: The directory for the run's files.
        callback: Called several times a second with any new metrics. It returns False to stop.
        use_evaluation_process: Whether to evaluate in a separate process, given a second core.
        tensorboard: Whether to write TensorBoard events too.
        overwrite: Whether to replace a run in `output_directory`. See `Checkpointer`.
        workers: The number of training processes, or None to choose it automatically.

    Returns:
        Whether the run has its final report.
    """
    if workers is not None:
        validate_worker_count(workers)
    if tensorboard:
        require_tensorboard()
    require_directory_name(output_directory)
    run.resume()
    with (
        defer_stop_signals() as received_signals,
        lock_directory(output_directory, "training"),
        limit_to_one_thread(),
        ExitStack() as stack,
    ):
        checkpointer = Checkpointer(run, output_directory, overwrite)
        processes = WorkerProcesses(run, workers, lambda: bool(received_signals))
        stack.callback(processes.close)
        processes.start_if_needed()
        use_process = use_evaluation_process and count_usable_cores() > 1
        evaluation_worker = EvaluationWorker(use_process, lambda: bool(received_signals))
        stack.callback(evaluation_worker.close)
        callbacks: list[TrainerCallback] = [checkpointer, processes, evaluation_worker]
        if tensorboard:
            callbacks.append(stack.enter_context(closing(TensorBoardLogger(output_directory, run))))
        with checkpointer:
            if not received_signals:
                run.train(
                    _SAMPLES_PER_STEP, lambda row: callback(row) and not received_signals, callbacks
                )
    return run.is_complete


def format_status(row: Metrics, run: Trainer) -> str:
    """Return the score and the throughput in the metrics `row`, as text for a progress bar."""
    score_text = (
        f"training clear rate {row.get('clear_rate') or 0:.0%}"
        if run.game.has_goal
        else f"training return {format_return(row.get('return') or 0, min_decimals=1)}"
    )
    workers_text = f" on {run.worker_count} workers" if run.worker_count > 1 else ""
    return f"{score_text}, {row['decisions_per_second']:,.0f} decisions/s{workers_text}"
