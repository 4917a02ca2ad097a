"""Compares continuous, recurrent and convolutional training with Stable-Baselines3's."""

import resource
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import call_benchmark
from bench.studies.published import make_masked_cart_pole
from lab.api.user_code import activate_user_code
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer


class NoiseEnv(gymnasium.Env):
    """Returns four precomputed stacked frames, so that only the trainer is timed."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)
    _IMAGES = np.random.default_rng(0).integers(0, 256, (50, 4, 84, 84), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._steps = 0
        return self._IMAGES[0], {}

    def step(self, action: int) -> Any:
        self._steps += 1
        return self._IMAGES[self._steps], float(action == 0), self._steps == 49, False, {}


def _make_breakout() -> gymnasium.Env:
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)


class Workload(NamedTuple):
    make_env: Any
    decisions: int
    target: float
    settings: dict[str, Any] = {}  # noqa: RUF012 (never changed)


KINDS = {
    "Continuous: Pendulum": Workload(
        lambda: gymnasium.make("Pendulum-v1", disable_env_checker=True), 40_960, 2
    ),
    "Memory: CartPole without speeds": Workload(make_masked_cart_pole, 10_240, 2, {"memory": 64}),
    "Convolution: MinAtar Breakout": Workload(_make_breakout, 32_768, 2),
    "Convolution: 4 × 84 × 84": Workload(NoiseEnv, 4096, 1),
}
_TRAINER_MODULES = {"lab": __name__, "Stable-Baselines3": "bench.peers.sb3_kinds"}


def measure_network_kinds(plan: Plan) -> Iterator[Figure]:
    """Both sides train the default recipe's network with its settings, in fresh processes pinned
    to one core. The peer's memory is sb3-contrib's LSTM of as many units, as it has no GRU. The
    clocks cover set-up and training, and no evaluation. Memory is the lab's process at its largest.
    """
    for name, workload in KINDS.items():
        results: dict[str, list[dict[str, float]]] = {trainer: [] for trainer in _TRAINER_MODULES}
        for seed in plan.iterate_rounds():
            for trainer, module in _TRAINER_MODULES.items():
                decision_count = plan.scale_size(workload.decisions)
                results[trainer].append(
                    call_benchmark(1, module, name=name, seed=seed, decisions=decision_count)
                )
        rates = {
            trainer: [result["rate"] for result in results[trainer]] for trainer in _TRAINER_MODULES
        }
        yield from (
            Figure(f"{name}: {trainer}", "decisions/s", rates[trainer])
            for trainer in _TRAINER_MODULES
        )
        yield Figure(
            f"{name}: ratio", "×", compute_ratios(*rates.values()), min_target=workload.target
        )
        yield Figure(
            f"{name}: memory",
            "MB",
            [result["memory"] for result in results["lab"]],
            max_target=2048,
        )


def run_benchmark(name: str, seed: int, decisions: int) -> dict[str, float]:
    """Train on `KINDS[name]`, and return the decisions per second and the peak memory in MB."""
    KINDS[name].make_env().close()  # Neither trainer's time includes its imports.
    start_time = time.perf_counter()
    with activate_user_code(KINDS[name].make_env) as game:
        overrides = {"game": game, "seed": seed, "decisions": decisions}
        run = Trainer(resolve_run_settings(KINDS[name].settings | overrides))
        while run.stage != "finished":
            run.advance(decisions)
    throughput = run.decisions / (time.perf_counter() - start_time)
    return {"rate": throughput, "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
