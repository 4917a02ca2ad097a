"""Runs an evaluation to its end, in several processes if it is large enough to gain from them."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Final

from lab.distributed.process import limit_to_one_thread, validate_worker_count
from lab.distributed.process_pool import ProgressCallback, filter_completions, run_in_processes
from lab.errors import LabError
from lab.evaluation.arena import Arena
from lab.evaluation.evaluator import EvaluationPart, Evaluator
from lab.games.catalogue import GAMES

_DECISIONS_PER_STEP: Final = 10_000
_MIN_EPISODES_PER_WORKER: Final = 1000
"""Fewer episodes do not repay the start of a process."""


def run_evaluation(
    job: Evaluator | Arena, max_workers: int, report_progress: Callable[[float], None]
) -> None:
    """Finish `job`, and pass its completed fraction to `report_progress` along the way.

    Only a model file of a built-in game is split among workers. The result is the same.
    """
    validate_worker_count(max_workers)
    if isinstance(job, Evaluator) and isinstance(job.source, bytes):
        worker_count = min(max_workers, job.episode_count // _MIN_EPISODES_PER_WORKER)
        if worker_count > 1 and job.model.game.name in list(GAMES):
            _run_parts(job, worker_count, report_progress)
    with limit_to_one_thread():
        while not job.finished:
            job.advance(_DECISIONS_PER_STEP)
            report_progress(job.fraction_done)


def _run_parts(job: Evaluator, part_count: int, report_progress: Callable[[float], None]) -> None:
    create_evaluator = partial(Evaluator, job.source, job.settings, job.suites)
    tasks = [partial(_run_part, create_evaluator, index, part_count) for index in range(part_count)]
    with closing(run_in_processes(tasks, part_count)) as events:
        for event in filter_completions(events, part_count, report_progress):
            if not event.result:
                raise LabError(f"A worker of the evaluation failed: {event.error_message}")
            job.import_part(event.result)
    job.select_part(job.episode_count, 1)  # No level remains.


def _run_part(
    create_evaluator: Callable[[], Evaluator], index: int, count: int, callback: ProgressCallback
) -> EvaluationPart:
    evaluator = create_evaluator()
    evaluator.select_part(index, count)
    with limit_to_one_thread():
        while not evaluator.finished and callback(evaluator.fraction_done):
            evaluator.advance(_DECISIONS_PER_STEP)
    return evaluator.export_part()
