"""A separate replay buffer for demos, which is never overwritten (DQfD, Hester et al., 2018)."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict

import numpy as np

from lab.envs.wrappers.reward_shaping import RewardShaper
from lab.errors import LabError
from lab.formats.demo import Demo
from lab.formats.demonstrations import Demonstration
from lab.formats.trajectory import Trajectory
from lab.games.interface import TERMINATED, Game, Limits, require_playable
from lab.games.wrappers import get_observation_transform
from lab.learners.cloning.labels import LabelledDemo
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.imitation import label_decisions
from lab.learners.dqn.replay_buffer import ReplayBuffer, ReplayBufferState
from lab.state import Count, require_valid

MAX_DEMO_DECISIONS = 150_000


class DemoBufferState(TypedDict):
    unread: Count
    replay: ReplayBufferState


class DemoBuffer:
    def __init__(self, game: Game, demos: Sequence[Demonstration], settings: DqnSettings) -> None:
        self._game, self._demos, self._settings = game, demos, settings
        self.pending_count = len(demos)
        # A decision takes at least one tick.
        tick_count = sum(
            len(demo.inputs if isinstance(demo, Demo) else demo.actions) for demo in demos
        )
        trajectory_count = sum(isinstance(demo, Trajectory) for demo in demos)
        self._saves_observations = not trajectory_count
        """A checkpoint already contains the observations of trajectories."""
        if tick_count > MAX_DEMO_DECISIONS and any(
            decision_count > MAX_DEMO_DECISIONS
            for decision_count in accumulate(map(_count_decisions, demos))
        ):
            raise LabError(f"DQN takes demos of at most {MAX_DEMO_DECISIONS:,} decisions in total.")
        # A trajectory also stores the observation after its last decision.
        capacity = min(tick_count, MAX_DEMO_DECISIONS) + trajectory_count + 1
        self.replay_buffer = ReplayBuffer(game.layout, settings, capacity, len(game.actions))

    def load_next_demo(self) -> None:
        """Add one demo. A decision that is not imitated is never sampled, but counts in returns."""
        demo, settings = self._demos[-self.pending_count], self._settings
        game = self._game
        if isinstance(demo, Trajectory):
            observations, actions = demo.decode_observations(game), demo.actions
            is_imitated = [True] * len(actions)
            # The dataset's rewards are the game's, so with shaping only the margin loss applies.
            is_shaped = game.has_custom_reward or settings.reward_weights or settings.action_bonus
            rewards, terminated = [] if is_shaped else demo.rewards, demo.terminated
        else:
            labelled_demo, is_imitated = label_decisions(demo, get_observation_transform(game))
            observations, actions = labelled_demo.observations, labelled_demo.actions
            rewards, terminated = _replay_rewards(game, demo, labelled_demo, settings)
        indices = self.replay_buffer.add_episode(b"".join(observations))
        self.replay_buffer.enable_sampling(
            indices[: len(actions)][is_imitated], np.array(actions)[is_imitated]
        )
        step_indices = np.arange(len(rewards))
        nonterminal_mask = step_indices < len(rewards) - terminated
        scaled_rewards = np.array(rewards) * settings.reward_scale
        self.replay_buffer.set_outcomes(
            indices[step_indices],
            scaled_rewards,
            nonterminal_mask * settings.gamma,
            indices[step_indices + nonterminal_mask],
        )
        self.pending_count -= 1

    def save(self) -> DemoBufferState:
        replay_state = self.replay_buffer.save(self._saves_observations)
        return {"unread": self.pending_count, "replay": replay_state}

    def restore(self, saved: DemoBufferState) -> None:
        demo_count, pending_count = len(self._demos), saved["unread"]
        require_valid(pending_count <= demo_count, "unread", f"at most {demo_count}", pending_count)
        while self.pending_count > pending_count and not self._saves_observations:
            self.load_next_demo()
        self.pending_count = pending_count
        self.replay_buffer.restore(saved["replay"], self._saves_observations)


def _count_decisions(demo: Demonstration) -> int:
    if isinstance(demo, Trajectory):
        return len(demo.actions)
    playthrough, decision_count = require_playable(demo.game).playthrough(demo.level), 0
    for nibble in demo.inputs:
        decision_count += playthrough.at_decision
        playthrough.tick(nibble)
    return decision_count


def _replay_rewards(
    game: Game, demo: Demo, labelled_demo: LabelledDemo, settings: DqnSettings
) -> tuple[list[float], bool]:
    """Return the rewards while the actions reproduce the demo, and whether it terminated.

    A player can change buttons between two decisions and an agent cannot, so the two may diverge.
    """
    unreachable_limit = len(demo.inputs) + 1
    environment = game.environment(Limits(settings.lives, unreachable_limit, unreachable_limit))
    environment.reset(demo.level)
    shaper = RewardShaper(game, settings.reward_weights, settings.action_bonus, env_count=1)
    shaper.reset_env(0, environment)
    rewards: list[float] = []
    next_observations = [*labelled_demo.observations[1:], None]
    for action, next_observation in zip(labelled_demo.actions, next_observations, strict=True):
        observation, reward, status = environment.step(action)
        terminated = status == TERMINATED
        if observation != next_observation and not (terminated and next_observation is None):
            break
        rewards.append(reward + shaper.compute_bonus([environment], [0], np.array([action])).item())
        if status:
            return rewards, terminated
    return rewards, False
