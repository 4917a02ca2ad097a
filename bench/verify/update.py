"""Compares one complete PPO update with Stable-Baselines3's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from bench.figures import Figure
from bench.peers import sb3
from bench.plan import Plan
from lab.envs.vector_env import StepResult
from lab.gym import SkylineEnv
from lab.learners.method import LearnerContext
from lab.learners.ppo.learner import Ppo
from lab.learners.ppo.rollout_buffer import Batch
from lab.learners.ppo.shard import ACTOR_HEAD, CRITIC_HEAD
from lab.nn import Array
from lab.nn.inputs import dense_view
from lab.nn.network import LayerWeights
from lab.training.config import RunSettings, resolve_run_settings
from lab.training.trainer import Trainer

_WARM_UP_ITERATIONS = 10
_TOLERANCE = 1e-3


@dataclass
class Iteration:
    """The lab's weights, transitions, minibatch orders and metrics for one iteration."""

    before: list[LayerWeights]
    observations: list[Array]
    actions: list[Array] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    orders: dict[int, Array] = field(default_factory=dict)
    batch: Batch = field(init=False)
    metrics: dict[str, Any] = field(init=False)
    after: list[LayerWeights] = field(init=False)


def compare_with_sb3(plan: Plan) -> Iterator[Figure]:
    """Stable-Baselines3 gets the lab's weights, transitions and minibatch order for one iteration
    of classic that has both terminations and truncations, and computes everything else itself. The
    same is done for fast, which shows that the benchmark's peer has its settings, and activates the
    clipping. Each figure is the largest difference, divided by the largest value.
    """
    for recipe in ("classic", "fast"):
        settings = resolve_run_settings({"recipe": recipe, "anneal": False, "shards": 1})
        recorded = _find_iteration_with_truncations(settings)
        for quantity, (actual, expected) in _compare_updates(recorded, settings).items():
            relative_error = np.abs(np.subtract(actual, expected)).max() / (
                np.abs(expected).max() or 1
            )
            yield Figure(
                f"{recipe}: {quantity}", "", [float(relative_error)], max_target=_TOLERANCE
            )
    clipped_percent = 100 * recorded.metrics["clip_fraction"]
    yield Figure("Samples clipped in fast", "%", [clipped_percent], min_target=1)


def _find_iteration_with_truncations(settings: RunSettings) -> Iteration:
    """Return an iteration, after a warm-up, that has both terminations and truncations."""
    run = Trainer(settings)
    while run.iteration < _WARM_UP_ITERATIONS:
        run.advance(settings.decisions)
    weights = [run.learner.network.export_head(head) for head in (ACTOR_HEAD, CRITIC_HEAD)]
    while True:
        iteration = _record_iteration(Ppo(LearnerContext(run.envs, settings, run.rng)), weights)
        done_count = sum(len(step.done_indices) for step in iteration.steps)
        if 0 < sum(len(step.truncations) for step in iteration.steps) < done_count:
            return iteration


def _record_iteration(learner: Ppo, weights: list[LayerWeights]) -> Iteration:
    """Load `weights` into `learner`, and record its next iteration."""
    shard = learner.state.first_shard
    envs, original_step = shard.envs, shard.envs.step
    for head_index, layers in enumerate(weights):
        learner.network.load_head(head_index, layers)
    record = Iteration(weights, [_to_dense(*envs.observations)])

    def step(actions: Array) -> StepResult:
        record.actions.append(actions.copy())
        record.steps.append(original_step(actions))
        record.observations.append(_to_dense(*envs.observations))
        return record.steps[-1]

    previous_batch = None
    with patch.object(envs, "step", step):
        while not (metrics := learner.run_unit().metrics):
            if (batch := getattr(shard, "shuffled_batch", None)) is not previous_batch:
                record.batch, previous_batch = batch.select_samples(batch.indices.argsort()), batch
                record.orders[len(record.orders)] = batch.indices
    record.metrics = metrics
    record.after = [
        learner.network.export_head(head_index) for head_index in (ACTOR_HEAD, CRITIC_HEAD)
    ]
    return record


class _ReplayEnv(DummyVecEnv):
    """A vector environment that replays the transitions of a recorded iteration."""

    def __init__(self, iteration: Iteration) -> None:
        super().__init__([SkylineEnv] * len(iteration.actions[0]))
        self._observations, self._steps = iter(iteration.observations), iter(iteration.steps)

    def reset(self) -> Array:
        return next(self._observations)

    def step_wait(self) -> tuple[Any, ...]:
        step = next(self._steps)
        infos: list[dict[str, Any]] = [{} for _ in step.rewards]
        for env_index, final_observation in step.truncations:
            infos[env_index] = {
                "TimeLimit.truncated": True,
                "terminal_observation": _to_dense(final_observation)[0],
            }
        dones = np.isin(np.arange(self.num_envs), step.done_indices)
        return next(self._observations), np.array(step.rewards, np.float32), dones, infos


def _compare_updates(recorded: Iteration, settings: RunSettings) -> dict[str, tuple[Any, Any]]:
    """Return the lab's value and Stable-Baselines3's value of each quantity, by name."""
    model = sb3.build_model(settings, _ReplayEnv(recorded))
    for head, layers in zip(sb3.get_head_layers(model), recorded.before, strict=True):
        for linear, (weight, bias) in zip(head, layers, strict=True):
            linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    approx_kl = _replay_update(model, recorded)

    buffer, logged_metrics = model.rollout_buffer, model.logger.name_to_value
    buffer_shape = buffer.n_envs, buffer.buffer_size
    weights_before = _flatten_layers(recorded.before)
    weights_after = _flatten_layers(list(map(sb3.to_arrays, sb3.get_head_layers(model))))
    metrics = {
        "policy_loss": logged_metrics["train/policy_gradient_loss"],
        "value_loss": logged_metrics["train/value_loss"],
        "entropy": -logged_metrics["train/entropy_loss"] / math.log(model.action_space.n),
        "approx_kl": approx_kl,
        "clip_fraction": logged_metrics["train/clip_fraction"],
        "explained_variance": logged_metrics["train/explained_variance"],
    }
    return {
        "advantages": (
            recorded.batch.advantages,
            buffer.advantages.reshape(buffer_shape).T.ravel(),
        ),
        "returns": (recorded.batch.returns, buffer.returns.reshape(buffer_shape).T.ravel()),
        "change of the weights": (
            _flatten_layers(recorded.after) - weights_before,
            weights_after - weights_before,
        ),
        **{name: (recorded.metrics[name], value) for name, value in metrics.items()},
    }


def _replay_update(model: PPO, recorded: Iteration) -> float:
    """Update `model` on the `recorded` actions and minibatch orders, and return the approximate KL.

    The KL is mean(r - 1 - log r) over all epochs. Stable-Baselines3 logs only the last epoch's.
    """
    policy, evaluate_actions = model.policy, model.policy.evaluate_actions
    actions, log_probabilities = map(torch.tensor, recorded.actions), []
    # The lab's samples are step-major, and Stable-Baselines3's are environment-major.
    sb3_indices = np.arange(model.n_envs * model.n_steps).reshape(model.n_envs, -1).T.ravel()
    permutations = [sb3_indices[order] for order in recorded.orders.values()]

    def replay_actions(observations: torch.Tensor) -> tuple[torch.Tensor, ...]:
        step_actions = next(actions)
        return step_actions, *evaluate_actions(observations, step_actions)[:2]

    def evaluate_and_record(*samples: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = evaluate_actions(*samples)
        log_probabilities.append(result[1].numpy(force=True))
        return result

    with (
        patch.multiple(policy, forward=replay_actions, evaluate_actions=evaluate_and_record),
        patch("numpy.random.permutation", side_effect=permutations),
    ):
        model.learn(len(sb3_indices))
    old_log_probabilities = model.rollout_buffer.log_probs.ravel()[np.concatenate(permutations)]
    log_ratio = np.concatenate(log_probabilities).astype(np.float64) - old_log_probabilities
    return float(np.mean(np.exp(log_ratio) - 1 - log_ratio))


def _to_dense(*observations: bytes) -> Array:
    return dense_view(sb3.GAME.layout, b"".join(observations))


def _flatten_layers(heads: list[LayerWeights]) -> Array:
    return np.concatenate([array.ravel() for head in heads for layer in head for array in layer])
