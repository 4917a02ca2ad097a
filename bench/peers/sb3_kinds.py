"""Stable-Baselines3 with the lab's networks for continuous actions, recurrence and images."""

import time
from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from bench.peers.sb3 import build_policy_kwargs, build_ppo_kwargs
from bench.sections.kinds import KINDS
from lab.api.user_code import activate_user_code
from lab.games.catalogue import GAMES
from lab.nn.architecture import Architecture
from lab.training.config import resolve_run_settings


class ConvolutionalExtractor(BaseFeaturesExtractor):
    def __init__(self, space: Any, spec: Architecture) -> None:
        super().__init__(space, spec.feature_count)
        self._channels_last = spec.feature_map_shapes[0].trailing_channels > 1
        layers = []
        for kernel, input_shape in zip(spec.kernels, spec.feature_map_shapes, strict=False):
            channels, height, width, stride = kernel
            convolution = torch.nn.Conv2d(input_shape.channels, channels, (height, width), stride)
            layers += [convolution, torch.nn.ReLU()]
        self.layers = torch.nn.Sequential(*layers, torch.nn.Flatten())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images.permute(0, 3, 1, 2) if self._channels_last else images)


def run_benchmark(name: str, seed: int, decisions: int) -> dict[str, float]:
    workload = KINDS[name]
    with activate_user_code(workload.make_env) as game:
        settings: Any = resolve_run_settings(workload.settings | {"game": game, "seed": seed})
        architecture = settings.build_architecture(GAMES[game].layout)
    start_time = time.perf_counter()
    envs = VecNormalize(
        DummyVecEnv([workload.make_env] * settings.environments),
        norm_obs=not architecture.kernels,
        norm_reward=settings.normalise_rewards,
    )
    policy_kwargs = build_policy_kwargs(settings)
    if architecture.kernels:
        policy_kwargs |= {
            "features_extractor_class": ConvolutionalExtractor,
            "features_extractor_kwargs": {"spec": architecture},
        }
    if architecture.memory:
        policy_kwargs["lstm_hidden_size"] = architecture.memory
    algorithm, policy_name = (
        (RecurrentPPO, "MlpLstmPolicy") if architecture.memory else (PPO, "MlpPolicy")
    )
    model = algorithm(policy_name, envs, policy_kwargs=policy_kwargs, **build_ppo_kwargs(settings))
    model.learn(decisions)
    return {"rate": model.num_timesteps / (time.perf_counter() - start_time)}
