"""Stable-Baselines3's PPO on Gymnasium's tasks."""

import time
from functools import partial
from typing import Any

import gymnasium
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from bench.peers.sb3 import build_model
from bench.peers.second_core import SecondCore
from lab.training.config import resolve_run_settings


def run_benchmark(
    task: str, seed: int, decisions: int, episodes: int, core_mode: str
) -> dict[str, float]:
    """Train with the lab's preset and fused Adam, and return the rate and the mean return.

    Like the lab, it runs no monitor and no environment checker.
    """
    settings: Any = resolve_run_settings({"game": f"gym:{task}", "seed": seed})
    make_env = partial(gymnasium.make, task, disable_env_checker=True)
    core = SecondCore(core_mode)
    start_time = time.perf_counter()
    envs: Any = core.make_envs(make_env, settings.environments)
    if settings.normalise:
        envs = VecNormalize(envs, norm_reward=False)
    model = build_model(settings, envs).learn(decisions)
    throughput = model.num_timesteps / (time.perf_counter() - start_time)
    envs.training = False
    mean_return = evaluate_policy(model, envs, episodes, warn=False)[0]
    return {"rate": throughput, "return": float(mean_return)}
