"""Measures the overhead of user hooks."""

import time
from collections.abc import Iterator

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import call_benchmark
from bench.trainers import train_to_completion
from lab import plugins
from lab.examples.unclipped import policy_loss
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

_HOOKS = {
    "reward": lambda step: step.reward - step.died,
    "observe": lambda observation: observation,
    "policy_loss": policy_loss,
}


def measure_hooks(plan: Plan) -> Iterator[Figure]:
    """`fast` with one simple hook and with none, in fresh processes pinned to one core. The clocks
    cover set-up and training, and no evaluation.
    """
    rates: dict[str, list[float]] = {name: [] for name in ("", *_HOOKS)}
    decisions = plan.scale_size(300_000)
    for _ in plan.iterate_rounds():
        for name, hook_rates in rates.items():
            hook_rates.append(call_benchmark(1, __name__, name=name, decisions=decisions))
    yield Figure("No hook", "decisions/s", rates[""])
    for name in _HOOKS:
        target_ratio = 0.75 if name == "reward" else None
        ratios = compute_ratios(rates[name], rates[""])
        yield Figure(f"With {name}, of that", "×", ratios, min_target=target_ratio)


def run_benchmark(name: str, decisions: int) -> float:
    """Return the decisions per second with the hook `name`, or with no hook if it is empty."""
    with plugins.use_plugins([], **({name: _HOOKS[name]} if name else {})):
        start_time = time.perf_counter()
        run = train_to_completion(Trainer(resolve_run_settings({"decisions": decisions})))
    return run.decisions / (time.perf_counter() - start_time)
