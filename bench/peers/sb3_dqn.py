"""Stable-Baselines3's DQN on the real game."""

import time
from fractions import Fraction
from typing import Any

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from bench.peers.sb3 import GAME, ScaledRewards, build_policy_kwargs, make_game_envs, to_arrays
from bench.trainers import run_evaluation
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.learners.dqn.config import DqnSettings
from lab.training.config import resolve_run_settings


def build_model(settings: DqnSettings) -> DQN:
    """Return a DQN model for `settings`, without per-input learning rates, which would slow it."""
    learning_rate = settings.learning_rate
    updates_per_step = Fraction(settings.environments * settings.reuse) / settings.minibatch
    decisions_per_update = settings.minibatch / settings.reuse
    model = DQN(
        "MlpPolicy",
        ScaledRewards(make_game_envs(settings), settings.reward_scale),
        learning_rate=(lambda remaining_fraction: learning_rate * max(remaining_fraction, 0))
        if settings.anneal
        else learning_rate,
        buffer_size=settings.replay,
        learning_starts=settings.learning_starts,
        batch_size=settings.minibatch,
        gamma=settings.gamma,
        train_freq=updates_per_step.denominator,
        gradient_steps=updates_per_step.numerator,
        target_update_interval=round(settings.target_every * decisions_per_update),
        exploration_fraction=settings.exploration,
        exploration_initial_eps=settings.epsilon_start,
        exploration_final_eps=settings.epsilon_end,
        max_grad_norm=settings.max_gradient_norm,
        policy_kwargs=build_policy_kwargs(settings),
        seed=settings.seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    return model


class EvaluationCallback(BaseCallback):
    """Runs the evaluations of `skyline train` on the same schedule."""

    def __init__(self, settings: DqnSettings) -> None:
        super().__init__()
        self._settings = settings

    def run_evaluation(self, kind: str) -> None:
        layers = to_arrays(self.model.q_net.q_net[::2])
        actor_bytes = write_model(Actor(GAME, layers, self._settings.activation))
        run_evaluation(kind, actor_bytes, self._settings.to_dict())

    def _on_step(self) -> bool:
        settings = self._settings
        if self.n_calls % (settings.horizon * settings.evaluate_every) == 0:
            self.run_evaluation("held-out")
        is_scheduled = self.num_timesteps % settings.validate_every < settings.environments
        if is_scheduled and self.num_timesteps < settings.decisions:
            self.run_evaluation("validation")
        return True


def run_benchmark(**overrides: Any) -> dict[str, float]:
    start_time, settings = time.perf_counter(), resolve_run_settings(overrides)
    callback = EvaluationCallback(settings)
    model = build_model(settings).learn(settings.decisions, callback, log_interval=None)
    callback.run_evaluation("validation")
    callback.run_evaluation("final")
    return {"rate": model.num_timesteps / (time.perf_counter() - start_time)}
