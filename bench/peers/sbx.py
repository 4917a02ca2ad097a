"""SBX's PPO, which is Stable-Baselines3's on JAX, on the real game."""

import time
from typing import Any

import jax.numpy as jnp
import numpy as np
from sbx import PPO
from stable_baselines3.common.logger import Logger

from bench.peers import sb3
from bench.peers.second_core import SecondCore
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.training.config import resolve_run_settings


def run_benchmark(core_mode: str, **overrides: Any) -> dict[str, float]:
    """Return the decisions per second, excluding set-up and the first iteration (compilation)."""
    core, settings = SecondCore(core_mode), resolve_run_settings(overrides)
    assert settings.activation == "tanh"
    adam_kwargs = {"eps": settings.adam_epsilon, "b1": settings.beta1, "b2": settings.beta2}
    network_kwargs = {
        "net_arch": list(settings.hidden),
        "activation_fn": jnp.tanh,
        "ortho_init": True,
    }
    model = PPO(
        "MlpPolicy",
        sb3.ScaledRewards(sb3.make_game_envs(settings, core), settings.reward_scale),
        policy_kwargs=network_kwargs | {"optimizer_kwargs": adam_kwargs},
        **sb3.build_ppo_kwargs(settings),
    )
    model.set_logger(Logger(None, []))

    def serialise_actor() -> bytes:
        parameters = model.policy.actor_state.params["params"].values()
        layers = [(np.array(layer["kernel"]).T, np.array(layer["bias"])) for layer in parameters]
        return write_model(Actor(sb3.GAME, layers, decisions=model.num_timesteps))

    iterations = sb3.iterate_updates(model, settings.decisions)
    next(iterations)
    start_time, warm_up_decisions = time.perf_counter(), model.num_timesteps
    sb3.train_with_evaluations(model, iterations, serialise_actor, settings, core)
    return {"rate": (model.num_timesteps - warm_up_decisions) / (time.perf_counter() - start_time)}
