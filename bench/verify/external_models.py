"""Real Stable-Baselines3 and PyTorch exports, compared with their frameworks' own actions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from gymnasium import spaces

from bench.figures import Figure
from bench.plan import Plan, log_progress
from lab import api
from tests.games.tasks import Echo
from tests.learners.test_action_masks import make_masked_environment

OBSERVATION_COUNT = 200
VECTOR = spaces.Box(-1, 1, (5,))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
TORQUES = spaces.Box(np.array([-2, 1], "f4"), np.array([2, 9], "f4"))
CHOICE = spaces.Discrete(4)

Predict = Callable[[Any], Any]


def compare_exports(_: Plan) -> Iterator[Figure]:
    """Each export must choose its framework's action on 200 random observations. The weights are
    random, and a case scores 0 if its actions do not vary. ONNX files use PyTorch's default export,
    with external data, and are opened from another directory.
    """
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    with TemporaryDirectory() as directory:
        yield from _compare_stable_baselines3(Path(directory))
        yield from _compare_pytorch(Path(directory))
    yield _compare_recurrent_returns()
    yield _count_illegal_actions()


def _compare_stable_baselines3(directory: Path) -> Iterator[Figure]:
    from stable_baselines3 import DQN, PPO, SAC, TD3

    def get_ppo_layers(policy: Any) -> list[Any]:
        return [policy.mlp_extractor.policy_net, policy.action_net]

    cases = {
        "PPO, Box actions": (PPO, VECTOR, TORQUES, get_ppo_layers),
        "PPO, Discrete observations": (PPO, spaces.Discrete(16), CHOICE, get_ppo_layers),
        "PPO, MultiDiscrete observations": (PPO, spaces.MultiDiscrete([3, 4]), CHOICE, None),
        "PPO, MultiDiscrete actions": (PPO, VECTOR, spaces.MultiDiscrete([3, 4]), get_ppo_layers),
        "PPO, MultiBinary actions": (PPO, VECTOR, spaces.MultiBinary(3), get_ppo_layers),
        "PPO, images": (PPO, IMAGE, TORQUES, None),
        "PPO, Dict observations": (PPO, spaces.Dict(goal=VECTOR, image=IMAGE), TORQUES, None),
        "DQN": (DQN, VECTOR, CHOICE, lambda policy: policy.q_net.q_net),
        "SAC": (SAC, VECTOR, TORQUES, lambda policy: [policy.actor.latent_pi, policy.actor.mu]),
        "TD3": (TD3, VECTOR, TORQUES, lambda policy: policy.actor.mu),
    }
    for name, (algorithm, observation_space, action_space, get_layers) in cases.items():
        log_progress(name)
        env_factory = _make_factory(observation_space, action_space)
        policy_name = "CnnPolicy" if observation_space is IMAGE else "MlpPolicy"
        if isinstance(observation_space, spaces.Dict):
            policy_name = "MultiInputPolicy"
        algorithm_kwargs = {} if algorithm is PPO else {"buffer_size": 1}
        model = algorithm(policy_name, env_factory(), seed=0, device="cpu", **algorithm_kwargs)
        _randomise_weights(model.policy)
        action_format = "squashed" if algorithm in (SAC, TD3) else ""

        def predict(observation: Any, model: Any = model) -> Any:
            return model.predict(observation, deterministic=True)[0]

        example_input, _ = model.policy.obs_to_tensor(observation_space.sample())
        path = _export_onnx(_wrap_policy(model.policy), example_input, directory)
        loaded_model = api.load(path, env_factory, action_format=action_format)
        yield _compare_actions(f"{name}, as ONNX", loaded_model, predict, observation_space)
        if get_layers:
            path = directory / "actor.safetensors"
            api.save_actor(get_layers(model.policy), path, env_factory, action_format=action_format)
            yield _compare_actions(f"{name}, as layers", api.load(path), predict, observation_space)


def _compare_pytorch(directory: Path) -> Iterator[Figure]:
    import torch
    from torch import nn

    network = nn.Sequential(nn.Linear(5, 64), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    _randomise_weights(network)
    env_factory = _make_factory(VECTOR, spaces.Discrete(4, start=-1))

    def predict(observation: Any) -> int:
        return int(network(torch.from_numpy(observation)).argmax()) - 1

    paths = {
        "ONNX": _export_onnx(network, torch.zeros(1, 5), directory),
        "layers": api.save_actor(network, directory / "actor.safetensors", env_factory),
    }
    yield Figure("External data files", "", [len(list(directory.glob("*.data")))], min_target=1)
    for export_format, path in paths.items():
        name = f"PyTorch, consecutive Linear modules, as {export_format}"
        yield _compare_actions(name, api.load(path, env_factory), predict, VECTOR)


def _compare_recurrent_returns() -> Figure:
    import gymnasium
    from sb3_contrib import RecurrentPPO

    environment = gymnasium.make("Pendulum-v1")
    model = RecurrentPPO("MlpLstmPolicy", environment, seed=0, device="cpu")
    _randomise_weights(model.policy)
    report = api.evaluate(model.predict, "gym:Pendulum-v1", wide=0, episodes=1)
    return_errors = []
    for level, row in zip(report["suites"][-1]["levels"], report["rows"], strict=True):
        observation, _ = environment.reset(seed=int(level["text"].split()[1]))
        state, episode_return, done = None, 0.0, False
        while not done:
            action, state = model.predict(observation, state, deterministic=True)
            observation, reward, terminated, truncated, _ = environment.step(action)
            episode_return, done = episode_return + float(reward), terminated or truncated
        return_errors.append(abs(episode_return - row["return"]))
    return Figure(
        "RecurrentPPO.predict, largest error in a return", "", [max(return_errors)], max_target=1e-3
    )


def _count_illegal_actions() -> Figure:
    from sb3_contrib import MaskablePPO

    illegal_actions: list[int] = []
    env_factory = make_masked_environment("method", illegal_actions)
    model = MaskablePPO("MultiInputPolicy", env_factory(), seed=0, device="cpu")
    api.evaluate(model, env_factory, wide=10)
    return Figure("MaskablePPO, illegal actions", "", [len(illegal_actions)], max_target=0)


def _make_factory(observation_space: Any, action_space: Any) -> Callable[[], Echo]:
    return lambda: Echo(deepcopy(observation_space), action_space)


def _randomise_weights(module: Any) -> None:
    """Reinitialise `module`, because default outputs near 0 would hide scaling errors."""
    from torch import nn

    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.kaiming_normal_(parameter)


def _wrap_policy(policy: Any) -> Any:
    from torch import nn

    class GreedyPolicy(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.policy = policy

        def forward(self, observation: Any) -> Any:
            return self.policy(observation, deterministic=True)

    return GreedyPolicy()


def _export_onnx(module: Any, example_input: Any, directory: Path) -> Path:
    import torch

    path = directory / "policy.onnx"
    with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
        torch.onnx.export(module.eval(), (example_input, {}), path)  # the last dict holds keywords
    return path


def _compare_actions(
    name: str, predict_actual: Predict, predict_expected: Predict, space: Any
) -> Figure:
    space.seed(0)
    observations = [space.sample() for _ in range(OBSERVATION_COUNT)]
    actual_actions, expected_actions = (
        np.array([np.ravel(predict(observation)) for observation in observations], float)
        for predict in (predict_actual, predict_expected)
    )
    match_mask = np.isclose(actual_actions, expected_actions, rtol=0, atol=1e-3).all(1)
    has_varied_actions = np.ptp(expected_actions, axis=0).max() > 0.01
    return Figure(name, "% equal", [100 * match_mask.mean() * has_varied_actions], min_target=100)
