"""Stable-Baselines3's PPO on the real game."""

import math
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import StickyAction
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from bench.peers.second_core import SecondCore
from bench.trainers import Race
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.games.catalogue import GAMES
from lab.gym import GymSettings, SkylineEnv
from lab.learners.interface import NetworkSettings
from lab.learners.ppo.config import PpoSettings
from lab.nn.network import LayerWeights
from lab.training.config import resolve_run_settings

GAME = GAMES["skyline"]
_ACTIVATIONS = {
    "tanh": torch.nn.Tanh,
    "relu": torch.nn.ReLU,
    "gelu": partial(torch.nn.GELU, approximate="tanh"),
}

torch.set_num_threads(1)
torch.distributions.Distribution.set_default_validate_args(False)
# PyTorch imports much of itself at the first optimiser step, which must not be timed.
torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()


class ScaledRewards(VecEnvWrapper):
    """Multiplies every reward by `scale`."""

    def __init__(self, envs: VecEnv, scale: float) -> None:
        super().__init__(envs)
        self._scale = scale

    def reset(self) -> np.ndarray:
        return self.venv.reset()

    def step_wait(self) -> tuple[Any, ...]:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards * self._scale, dones, infos


class SharedLayer(BaseFeaturesExtractor):
    """The first hidden layer, which the actor and the critic both read."""

    def __init__(self, space: Any, settings: PpoSettings) -> None:
        super().__init__(space, settings.hidden[0])
        self.linear = torch.nn.Linear(space.shape[0], self.features_dim)
        self.activation = _ACTIVATIONS[settings.activation]()

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.activation(self.linear(observations))


def make_game_envs(settings: PpoSettings, core: SecondCore | None = None) -> VecEnv:
    """Return the vector environment for `settings`, split across processes if `core` says so."""
    setting_names = {field.name for field in fields(GymSettings)} - {"pinned", "order", "sticky"}
    env_kwargs = {
        name: value for name, value in settings.to_dict().items() if name in setting_names
    }
    make_env, env_count = (
        partial(_make_game_env, env_kwargs, settings.sticky),
        settings.environments,
    )
    return core.make_envs(make_env, env_count) if core else DummyVecEnv([make_env] * env_count)


def _make_game_env(env_kwargs: dict[str, Any], sticky: float) -> Any:
    environment = SkylineEnv(**env_kwargs)
    return StickyAction(environment, sticky) if sticky else environment


def build_policy_kwargs(settings: NetworkSettings) -> dict[str, Any]:
    return {
        "net_arch": list(settings.hidden),
        "activation_fn": _ACTIVATIONS[settings.activation],
        "optimizer_kwargs": {
            "eps": settings.adam_epsilon,
            "betas": (settings.beta1, settings.beta2),
            "fused": True,
        },
    }


def build_ppo_kwargs(settings: PpoSettings) -> dict[str, Any]:
    learning_rate = settings.learning_rate
    return {
        "learning_rate": (lambda remaining: learning_rate * max(remaining, 0))
        if settings.anneal
        else learning_rate,
        "n_steps": settings.horizon,
        "batch_size": settings.minibatch,
        "n_epochs": settings.epochs,
        "gamma": settings.gamma,
        "gae_lambda": settings.gae_lambda,
        "clip_range": settings.clip,
        "ent_coef": settings.entropy_weight,
        "vf_coef": settings.value_weight,
        "max_grad_norm": settings.max_gradient_norm,
        "seed": settings.seed,
        "device": "cpu",
    }


def build_model(settings: PpoSettings, envs: VecEnv) -> PPO:
    """Return a PPO model with the hyperparameters and the initial gain of `settings`."""
    if settings.frames != 1 or settings.reward_weights or settings.action_bonus:
        raise NotImplementedError("This peer neither stacks frames nor shapes rewards.")
    envs, policy_kwargs = ScaledRewards(envs, settings.reward_scale), build_policy_kwargs(settings)
    if settings.shared_layer:
        policy_kwargs |= {
            "net_arch": list(settings.hidden[1:]),
            "features_extractor_class": SharedLayer,
            "features_extractor_kwargs": {"settings": settings},
        }
    model = PPO("MlpPolicy", envs, policy_kwargs=policy_kwargs, **build_ppo_kwargs(settings))
    model.set_logger(Logger(None, []))
    for layer in {layer for head in get_head_layers(model) for layer in head[:-1]}:
        layer.weight.data *= settings.initial_gain / math.sqrt(2)
    _set_input_rates(model, settings)
    if settings.edge_rate:
        for layer in {head[0] for head in get_head_layers(model)}:
            _add_edge_steps(model, layer.weight, settings)
    return model


def _set_input_rates(model: PPO, settings: PpoSettings) -> None:
    """Scale each update of the first layers by the preset's per-input learning rate multiplier."""
    layout = GAMES[settings.to_dict()["game"]].layout
    rate_scales = torch.tensor(settings.compute_input_rate_scales(layout), dtype=torch.float32)
    if (rate_scales == 1).all():
        return
    weights = [layer.weight.data for layer in {head[0] for head in get_head_layers(model)}]
    previous_weights = [torch.empty_like(weight) for weight in weights]

    def save_weights(*_: Any) -> None:
        for previous_weight, weight in zip(previous_weights, weights, strict=True):
            previous_weight.copy_(weight)

    def scale_update(*_: Any) -> None:
        for previous_weight, weight in zip(previous_weights, weights, strict=True):
            torch.lerp(previous_weight, weight, rate_scales, out=weight)

    model.policy.optimizer.register_step_pre_hook(save_weights)
    model.policy.optimizer.register_step_post_hook(scale_update)


def _add_edge_steps(model: PPO, weight: torch.Tensor, settings: PpoSettings) -> None:
    """After each update, step `weight` along the terrain's edges with a second Adam."""
    scales = torch.tensor(settings.edge_rate * settings.compute_proximity(GAME.layout)).float()
    edges = torch.zeros(len(weight), *scales.shape)
    adam = torch.optim.Adam([edges], **build_policy_kwargs(settings)["optimizer_kwargs"])
    zero_column, tile_count = edges[..., :1].clone(), scales.numel()

    def step_edges(optimiser: torch.optim.Optimizer, *_: Any) -> None:
        edges.zero_().grad = weight.grad[:, :tile_count].view_as(edges).diff(prepend=zero_column)
        adam.param_groups[0]["lr"] = optimiser.param_groups[0]["lr"]
        adam.step()
        weight.data[:, :tile_count] -= (edges * scales).diff(append=zero_column).flatten(1)

    model.policy.optimizer.register_step_post_hook(step_edges)


def get_head_layers(model: PPO) -> list[list[torch.nn.Linear]]:
    """Return the linear layers of the actor and those of the critic."""
    policy, extractor = model.policy, model.policy.mlp_extractor
    features = policy.features_extractor
    shared_layers = [features.linear] if isinstance(features, SharedLayer) else []
    return [
        [*shared_layers, *extractor.policy_net[::2], policy.action_net],
        [*shared_layers, *extractor.value_net[::2], policy.value_net],
    ]


def to_arrays(modules: list[torch.nn.Linear]) -> LayerWeights:
    """Return each module's weight [outputs, inputs] and bias [outputs] as numpy arrays."""
    return [
        (layer.weight.numpy(force=True).copy(), layer.bias.numpy(force=True)) for layer in modules
    ]


class AveragedActor:
    """The actor of `model`, with the lab's weight averaging."""

    def __init__(self, model: PPO, settings: PpoSettings) -> None:
        self._model, self._settings = model, settings
        self._layers = deepcopy(get_head_layers(model)[0])

    def iterate_updates(self) -> Iterator[int]:
        """Run `iterate_updates`, and update the average before each yield."""
        model, batch_size = self._model, self._settings.environments * self._settings.horizon
        for iteration in iterate_updates(model, self._settings.decisions):
            averaging_weight = batch_size / max(
                self._settings.averaging * model.num_timesteps, batch_size
            )
            for average, layer in zip(self._layers, get_head_layers(model)[0], strict=True):
                average.weight.data.lerp_(layer.weight.data, averaging_weight)
                average.bias.data.lerp_(layer.bias.data, averaging_weight)
            yield iteration

    def serialise(self) -> bytes:
        layers, decisions = to_arrays(self._layers), self._model.num_timesteps
        return write_model(Actor(GAME, layers, self._settings.activation, decisions=decisions))


def iterate_updates(model: PPO, decisions: int) -> Iterator[int]:
    """Run the loop of `PPO.learn`, and yield the iteration number after each update."""
    _, callback = model._setup_learn(decisions)
    iteration = 0
    while model.num_timesteps < decisions:
        # As in the lab, an iteration uses the learning rate from its start.
        model._update_current_progress_remaining(model.num_timesteps, decisions)
        model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
        model.train()
        iteration += 1
        yield iteration


def run_benchmark(core_mode: str = "one thread", **overrides: Any) -> dict[str, float]:
    core = SecondCore(core_mode)
    start_time, settings = time.perf_counter(), resolve_run_settings(overrides)
    model = build_model(settings, make_game_envs(settings, core))
    actor = AveragedActor(model, settings)
    train_with_evaluations(model, actor.iterate_updates(), actor.serialise, settings, core)
    return {"rate": model.num_timesteps / (time.perf_counter() - start_time)}


def train_with_evaluations(
    model: Any,
    iterations: Iterator[int],
    serialise: Callable[[], bytes],
    settings: Any,
    core: SecondCore,
) -> None:
    """Consume `iterations`, and run the evaluations of `skyline train` on the same schedule."""
    validation_count = 0
    for iteration in iterations:
        decisions = model.num_timesteps
        if iteration % settings.evaluate_every == 0:
            core.submit_evaluation("held-out", serialise(), settings.to_dict())
        if (
            decisions // settings.validate_every > validation_count
            or decisions >= settings.decisions
        ):
            validation_count = decisions // settings.validate_every
            core.submit_evaluation("validation", serialise(), settings.to_dict())
    core.submit_evaluation("final", serialise(), settings.to_dict())
    core.wait_for_evaluations()


def run_race(max_seconds: float, seed: int, core_mode: str) -> dict[str, Any]:
    core = SecondCore(core_mode)
    race, settings = Race(max_seconds), resolve_run_settings({"recipe": "fast", "seed": seed})
    model, budget = build_model(settings, make_game_envs(settings, core)), settings.decisions
    actor = AveragedActor(model, settings)
    for _ in actor.iterate_updates():
        decisions = model.num_timesteps
        if not race.should_continue(decisions, actor.serialise, decisions >= budget):
            break
    return race.result
