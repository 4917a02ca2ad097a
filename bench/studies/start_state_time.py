"""Writes start-state-time.csv: the fraction of training CPU time that start states take."""

import time
from collections.abc import Callable
from typing import Any

from bench.studies.__main__ import write_csv
from lab.distributed.process import limit_to_one_thread
from lab.evaluation.demos import record_demos
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_DECISIONS = 150_000


def measure_time(overrides: dict[str, str]) -> dict[str, object]:
    """Train with `overrides`, without evaluations, and time every call of the start states."""
    model = read_model(read_model_bytes("robust"))
    demos = record_demos(model, model.game.campaign()[3:4])
    settings = resolve_run_settings({"decisions": _DECISIONS, **overrides})
    run = Trainer(settings, list(demos) if settings.starts_from_demos else [])
    durations: list[float] = []

    def add_timer(method: Callable[..., Any]) -> Callable[..., Any]:
        def call_with_timer(*arguments: object) -> Any:
            start_time = time.process_time()
            result = method(*arguments)
            durations.append(time.process_time() - start_time)
            return result

        return call_with_timer

    for name in ("begin_episode", "end_episode", "advance", "save"):
        setattr(run.envs.start_states, name, add_timer(getattr(run.envs.start_states, name)))
    start_time = time.process_time()
    while run.stage != "finished":
        run.advance(10**6)
    total_seconds = time.process_time() - start_time
    return overrides | {
        "cpu_seconds": round(total_seconds, 2),
        "fraction": round(sum(durations) / total_seconds, 3),
        "longest_call_ms": round(1000 * max(durations), 1),
    }


if __name__ == "__main__":
    with limit_to_one_thread():
        rows = [
            measure_time({"start_states": mode, "order": order})
            for mode in ("failures", "solver", "demos")
            for order in ("round-robin", "evolve")
        ]
    write_csv("start-state-time", rows)
