"""The lab's side of the native comparisons, and the evaluation that both sides share."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lab.apps.cli import train
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite
from lab.formats.actor import read_actor
from lab.formats.files import read_levels
from lab.training.callbacks.worker_processes import WorkerProcesses
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

RACE_GOAL = 0.9
RACE_EVALUATION_INTERVAL = 50_000


def run_evaluation(kind: str, actor: bytes, settings: dict[str, Any]) -> dict[str, Any]:
    """Run a training run's evaluation of this `kind` on any trainer's serialised `actor`."""
    request = {"kind": kind, "iteration": 0, "decisions": 0, "actor": actor, "levels": []}
    return execute_request(request | {"settings": settings})


def measure_clear_percent(actor: bytes, directory: Path) -> float:
    """Return the percentage of the levels in `directory` that `actor` clears.

    The policy is greedy, with no sticky actions.
    """
    suite = Suite(directory.name, read_levels(read_actor(actor).game, directory), 1)
    evaluator = Evaluator(actor, EvaluationSettings(sticky=0), [suite])
    evaluator.run_to_completion()
    summary = evaluator.compute_summary()
    return 100 * summary["clears"] / summary["episodes"]


class Race:
    """Times training until an actor clears the validation levels, excluding evaluation time."""

    def __init__(self, max_seconds: float) -> None:
        self._max_seconds = max_seconds
        self._settings = resolve_run_settings({"recipe": "fast"}).to_dict()
        self._evaluation_count = 0
        self._start_time = time.perf_counter()
        self.result = {"seconds": 0.0, "reached": False}

    def should_continue(
        self, decisions: int, serialise_actor: Callable[[], bytes], is_last: bool
    ) -> bool:
        """Return whether to continue after an update. The actor is serialised only to evaluate."""
        pause_time = time.perf_counter()
        self.result["seconds"] = seconds = pause_time - self._start_time
        is_last = is_last or seconds > self._max_seconds
        if is_last or decisions // RACE_EVALUATION_INTERVAL > self._evaluation_count:
            self._evaluation_count = decisions // RACE_EVALUATION_INTERVAL
            validation = run_evaluation("validation", serialise_actor(), self._settings)
            self.result["reached"] = validation["clears"] >= RACE_GOAL * validation["episodes"]
            self._start_time += time.perf_counter() - pause_time
        return not (is_last or self.result["reached"])


def run_benchmark(levels: str | None = None, **flags: Any) -> dict[str, float]:
    """Run `skyline train`. Return its decisions per second, and its clear rate on `levels`."""
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    with TemporaryDirectory() as output_directory:
        start_time = time.perf_counter()
        train.main([*arguments, f"--out={output_directory}"])
        seconds = time.perf_counter() - start_time
        actor_bytes = Path(output_directory, "actor.safetensors").read_bytes()
    result = {"rate": read_actor(actor_bytes).decisions / seconds}
    return result | (
        {"cleared": measure_clear_percent(actor_bytes, Path(levels))} if levels else {}
    )


def train_to_completion(run: Trainer) -> Trainer:
    """Train `run` in this process with no evaluations or files, and return it."""
    while run.stage != "finished":
        run.advance(10**6)
    return run


def iterate_training(run: Trainer, workers: int | None = None) -> Iterator[None]:
    """Train `run` with no evaluations or files, and yield after each iteration."""
    with closing(WorkerProcesses(run, workers)) as processes:
        while run.stage != "finished":
            processes.start_if_needed()
            if run.advance(run.settings.decisions).metrics:
                run.pending.clear()
                yield


def run_race(max_seconds: float, seed: int) -> dict[str, Any]:
    """Train the fast preset until it reaches `RACE_GOAL`, and return `Race.result`."""
    race = Race(max_seconds)
    run = Trainer(resolve_run_settings({"recipe": "fast", "seed": seed}))
    for _ in iterate_training(run):
        if not race.should_continue(run.decisions, run.serialise_actor, run.stage == "finished"):
            break
    return race.result
