"""Measures a run's speed-up with more workers, and the fraction of its work that is serial."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any
from unittest.mock import patch

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import call_benchmark
from bench.trainers import iterate_training
from lab.distributed.process import count_usable_cores
from lab.learners.ppo.training_state import TrainingState
from lab.nn.optimisers.optimiser import Optimiser
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_RECIPE_BENCHMARKS = {"champion": (500_000, 1.7)}
_WORKER_COUNTS = (2, 4, 8)
_SERIAL_METHODS = (
    (Optimiser, "apply_gradient"),
    (TrainingState, "end_iteration"),
    (Trainer, "_end_iteration"),
)


def measure_workers(plan: Plan) -> Iterator[Figure]:
    """Set-up and training are timed in fresh processes, with no evaluations, and including worker
    start-up. The baseline is one worker with one shard. More workers, up to the number of cores,
    use the preset's shards, or one each if that is more. The serial share is the fraction s of one
    worker's time that goes to summing shard gradients, Adam and metrics. The prediction for n
    workers is Amdahl's law, rate / (s + (1 - s) / n), scaled by the efficiency measured with two.
    Two independent one-worker runs at the same time show the most that two cores can give.
    """
    for recipe, (full_decisions, target_speedup) in _RECIPE_BENCHMARKS.items():
        overrides = {"recipe": recipe, "decisions": plan.scale_size(full_decisions)}
        preset_shards = resolve_run_settings(overrides).to_dict()["shards"]
        results_by_case = {
            (1, 1): [],
            **{(1, max(worker_count, preset_shards)): [] for worker_count in _WORKER_COUNTS},
        }
        results_by_case |= {
            (worker_count, max(worker_count, preset_shards)): []
            for worker_count in _WORKER_COUNTS
            if worker_count <= count_usable_cores()
        }
        concurrent_rates = []
        for seed in plan.iterate_rounds():
            concurrent_rates.append(_measure_concurrent_rate(overrides | {"seed": seed}))
            for (worker_count, shard_count), results in results_by_case.items():
                # One round is enough for a case that only feeds a prediction.
                if worker_count > 1 or shard_count in (1, preset_shards) or not results:
                    case_arguments = {"workers": worker_count, "shards": shard_count, "seed": seed}
                    results.append(
                        call_benchmark(worker_count, __name__, **overrides, **case_arguments)
                    )
        rates = {case: [run["rate"] for run in runs] for case, runs in results_by_case.items()}
        baseline_rates = rates[1, 1]
        yield Figure(f"{recipe}: 1 worker, 1 shard", "decisions/s", baseline_rates)
        ratios = compute_ratios(concurrent_rates, baseline_rates)
        yield Figure(f"{recipe}: 2 independent runs", "×", ratios)
        ratios = compute_ratios(rates[1, preset_shards], baseline_rates)
        yield Figure(f"{recipe}: 1 worker, {preset_shards} shards", "×", ratios)
        serial_percents = [100 * run["serial"] for run in results_by_case[1, preset_shards]]
        yield Figure(f"{recipe}: its serial share", "%", serial_percents)

        ideal_speedups = {}
        for worker_count in _WORKER_COUNTS:
            runs = results_by_case[1, max(worker_count, preset_shards)]
            serial_fraction, rate = (median(run[key] for run in runs) for key in ("serial", "rate"))
            ideal_speedups[worker_count] = (
                rate
                / (serial_fraction + (1 - serial_fraction) / worker_count)
                / median(baseline_rates)
            )
        for worker_count in _WORKER_COUNTS:
            name = f"{recipe}: {worker_count} workers"
            if case_rates := rates.get((worker_count, max(worker_count, preset_shards))):
                yield Figure(
                    name,
                    "×",
                    compute_ratios(case_rates, baseline_rates),
                    target_speedup if worker_count == 2 else None,
                )
            elif two_worker_rates := rates.get((2, preset_shards)):
                efficiency = (
                    median(compute_ratios(two_worker_rates, baseline_rates)) / ideal_speedups[2]
                )
                yield Figure(f"{name}, predicted", "×", [ideal_speedups[worker_count] * efficiency])


def _measure_concurrent_rate(settings: dict[str, Any]) -> float:
    """Return the summed decisions per second of two simultaneous runs with one worker each."""
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(call_benchmark, 2, __name__, workers=1, shards=1, **settings)
            for _ in range(2)
        ]
    return sum(future.result()["rate"] for future in futures)


def run_benchmark(workers: int, **settings: Any) -> dict[str, float]:
    """Train on `workers` processes. Return the decisions per second and the serial fraction."""
    serial_seconds = 0.0

    def wrap_with_timer(method: Any) -> Any:
        def call_and_time(*arguments: Any) -> Any:
            nonlocal serial_seconds
            call_start_time = time.perf_counter()
            result = method(*arguments)
            serial_seconds += time.perf_counter() - call_start_time
            return result

        return call_and_time

    start_time = time.perf_counter()
    with ExitStack() as stack:
        for owner_class, method_name in _SERIAL_METHODS:
            stack.enter_context(
                patch.object(
                    owner_class, method_name, wrap_with_timer(getattr(owner_class, method_name))
                )
            )
        run = Trainer(resolve_run_settings(settings))
        for _ in iterate_training(run, workers):
            pass
    seconds = time.perf_counter() - start_time
    return {"rate": run.decisions / seconds, "serial": serial_seconds / seconds}
