"""PPO on Gymnasium's tasks, against Stable-Baselines3's and the RL Zoo's published scores."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium  # noqa: F401 (imported here, so that neither trainer's time includes it)

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import call_benchmark
from bench.sections.native import SB3_CORE_MODES, choose_core_mode
from bench.trainers import iterate_training
from lab import api
from lab.training.config import resolve_run_settings
from lab.training.run_directory import RunDirectory
from lab.training.trainer import Trainer

_PEER_NAME = "Stable-Baselines3"
_TRAINER_MODULES = {"lab": __name__, _PEER_NAME: "bench.peers.sb3_tasks"}


def measure_tasks(plan: Plan) -> Iterator[Figure]:
    """Both sides train on Gymnasium's own environments with the settings and budget of the lab's
    recipe, in fresh processes on two cores. The peer has its best use of them and fused Adam,
    and neither side a monitor or Gymnasium's checker. The clocks cover set-up and training,
    and no evaluation. The return is the last actor's greedy mean over 100 new episodes.
    """
    for env_id in ("CartPole-v1", "Acrobot-v1"):
        decisions = plan.scale_size(resolve_run_settings({"game": f"gym:{env_id}"}).decisions)
        base_arguments = {"task": env_id, "decisions": decisions, "episodes": plan.scale_size(100)}
        trial_arguments = {
            "task": env_id,
            "seed": 1,
            "decisions": plan.scale_size(30_000),
            "episodes": 1,
        }
        core_mode, figures = choose_core_mode(
            f"{env_id}: {_PEER_NAME}",
            _TRAINER_MODULES[_PEER_NAME],
            SB3_CORE_MODES,
            **trial_arguments,
        )
        yield from figures
        results: dict[str, list[dict[str, float]]] = {trainer: [] for trainer in _TRAINER_MODULES}
        for seed in plan.iterate_rounds():
            for trainer, module in _TRAINER_MODULES.items():
                arguments = base_arguments | (
                    {"core_mode": core_mode} if trainer == _PEER_NAME else {}
                )
                results[trainer].append(call_benchmark(2, module, seed=seed, **arguments))
        rates = {
            trainer: [result["rate"] for result in results[trainer]] for trainer in _TRAINER_MODULES
        }
        for trainer in _TRAINER_MODULES:
            yield Figure(f"{env_id}: {trainer}", "decisions/s", rates[trainer])
            yield Figure(
                f"{env_id}: {trainer}", "return", [result["return"] for result in results[trainer]]
            )
        yield Figure(f"{env_id}: ratio", "×", compute_ratios(*rates.values()), min_target=2)


def run_benchmark(task: str, seed: int, decisions: int, episodes: int) -> dict[str, float]:
    """Train on `task`, and return the decisions per second and the mean return of `episodes`."""
    start_time = time.perf_counter()
    run = Trainer(
        resolve_run_settings({"game": f"gym:{task}", "seed": seed, "decisions": decisions})
    )
    for _ in iterate_training(run):
        pass
    throughput = run.decisions / (time.perf_counter() - start_time)
    with TemporaryDirectory() as run_directory:
        RunDirectory(Path(run_directory), run)
        report = api.evaluate(run_directory, sticky=0, wide=episodes)
    return {"rate": throughput, "return": report["results"][-1]["return"]}
