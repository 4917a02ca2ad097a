"""A shard: an equal part of the environments, with the state that PPO keeps for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from lab.envs.episode_statistics import EpisodeStatisticsState
from lab.envs.vector_env import VectorEnv
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.games.interface import Game
from lab.games.seen_levels import SeenLevels
from lab.learners.ppo.config import PpoSettings
from lab.learners.ppo.reward_normaliser import RewardNormaliser
from lab.learners.ppo.rollout_buffer import Batch, RolloutBuffer
from lab.learners.ppo.schedule import Schedule
from lab.learners.warm_start import WarmStart
from lab.nn import Array
from lab.nn.distributions.categorical import Categorical
from lab.nn.distributions.gaussian import Gaussian
from lab.nn.gru import RecurrentInput
from lab.nn.minibatches import shuffle_indices
from lab.nn.network import Network
from lab.plugins import Function
from lab.state import Count, require_valid, restore_array, validate_saved_state

ACTOR_HEAD, CRITIC_HEAD = 0, 1


class ShardState(TypedDict):
    iteration: Count
    memory: Array
    returns: Array
    reward_statistics: Array


class ShardSyncMessage(NamedTuple):
    """What a shard other than the first returns to the run after each rollout."""

    state: bytes
    """Its state at the start of the next iteration, from which any worker can continue it."""
    episodes: EpisodeStatisticsState
    seen_levels: SeenLevels


class RolloutSummary(NamedTuple):
    values: Array
    returns: Array
    handover: ShardSyncMessage | None


def build_actor_critic(settings: PpoSettings, game: Game) -> Network:
    return Network(
        settings.build_architecture(game.layout),
        [settings.get_bounds(game) or len(game.actions), 1],
        has_shared_layer=settings.shared_layer,
    )


class ShardFactory:
    """Builds the shards of one process, which share a network and a teacher."""

    def __init__(
        self,
        settings: PpoSettings,
        network: Network,
        warm_start: WarmStart,
        custom_loss: Function | None,
        env_factories: Sequence[Callable[[], VectorEnv]],
    ) -> None:
        """`env_factories` build the environments of the shards after the first."""
        self.network, self.warm_start, self.custom_loss = network, warm_start, custom_loss
        self._env_factories, self.shard_count = env_factories, 1 + len(env_factories)
        self.settings = replace(
            settings,
            environments=settings.environments // self.shard_count,
            minibatch=math.ceil(settings.minibatch / self.shard_count),
        )

    def load_shard(self, index: int, state: bytes) -> Shard:
        """Build shard `index`, from 1. An empty `state` is that of a shard that has not run."""
        shard = Shard(self, index, self._env_factories[index - 1]())
        if state:
            saved = read_checkpoint(state, f"The state of shard {index}")
            shard.envs.restore(saved["rollout"])
            shard.restore(saved["shard"])
        return shard


class Shard:
    schedule: Schedule
    shuffled_batch: Batch
    """The current iteration's samples, in the current epoch's order."""

    def __init__(self, factory: ShardFactory, index: int, envs: VectorEnv) -> None:
        self.index, self.envs, self.iteration = index, envs, 0
        self.network, self._warm_start = factory.network, factory.warm_start
        self.settings = settings = factory.settings
        self.custom_loss = factory.custom_loss
        self.distribution = Gaussian if envs.game.bounds else Categorical
        self.reward_normaliser = RewardNormaliser(settings.environments, settings.gamma)
        self._recurrent_state: Array = np.zeros((2 * settings.memory, settings.environments), "f4")
        """The state of the actor's GRU above that of the critic's."""

    def begin_rollout(self, schedule: Schedule) -> RolloutBuffer:
        """Start the iteration of `schedule`, and return an empty buffer for it."""
        self.schedule, self.iteration, rng = schedule, schedule.iteration + 1, self.envs.rng
        if schedule.entropy_weight != self.settings.entropy_weight:  # a custom loss may read it
            self.settings = replace(self.settings, entropy_weight=schedule.entropy_weight)
        if self.index:
            # With one random stream per iteration, the handed-over state does not depend on the
            # shuffles that follow it.
            seed = [self.settings.seed, self.index, self.iteration]
            rng.bit_generator.state = np.random.PCG64(seed).state
        if self.envs.apply_pin():
            self._recurrent_state[:, 0] = self.reward_normaliser.statistics.step_counts[0] = 0
        shape = schedule.step_count, len(self.envs.game.actions), self.settings.environments
        return RolloutBuffer(self.distribution.sample_noise(rng, shape), self._recurrent_state)

    def end_rollout(self, buffer: RolloutBuffer, advantages: Array) -> RolloutSummary:
        """Make the batch from `buffer` and its `advantages`, which are [steps, environments]."""
        schedule = self.schedule
        self._buffer, self._recurrent_state = buffer, buffer.final_recurrent_state
        actions = self.distribution.encode_actions(
            np.array(buffer.actions), len(self.envs.game.actions)
        )
        values, action_masks = buffer.values.ravel(), buffer.action_masks
        self.network.freeze_shared_layers(schedule.is_critic_only)
        self._batch = Batch(
            inputs=self.network.encoder.concatenate(buffer.inputs),
            indices=np.arange(values.size),
            actions=actions,
            old_log_prob=self.distribution(np.hstack(buffer.logits)).compute_log_prob(actions),
            advantages=advantages.ravel(),
            returns=advantages.ravel() + values,
            values=values,
            action_masks=action_masks,
            teacher_probabilities=(
                self._warm_start.compute_teacher_probabilities(buffer.inputs, action_masks)
                if schedule.kickstart_weight
                else None
            ),
            memory_targets=(
                np.array(buffer.memory_targets, np.float32).T if buffer.memory_targets else None
            ),
        )
        self.shuffle_batch()
        return RolloutSummary(
            values, self._batch.returns, self._build_sync_message() if self.index else None
        )

    def shuffle_batch(self) -> None:
        sequences = self._buffer.split_sequences(self.schedule.sequence_length)
        permutation = shuffle_indices(
            self._batch.inputs, self.schedule.minibatch_size, self.envs.rng, sequences
        )
        self.shuffled_batch = self._batch.select_samples(permutation)

    def get_recurrent_input(self, block: Batch) -> RecurrentInput | None:
        sequence_length = self.schedule.sequence_length
        return self._buffer.get_sequence_recurrent_input(block.indices, sequence_length)

    def _build_sync_message(self) -> ShardSyncMessage:
        envs = self.envs
        episodes, seen_levels, envs.seen_levels = (
            envs.recent.drain_episodes(),
            envs.seen_levels,
            SeenLevels(),
        )
        state = write_checkpoint({"rollout": envs.save(), "shard": self.save()})
        return ShardSyncMessage(state, episodes, seen_levels)

    def save_envs(self) -> Any:
        """Return the environments' state without the record of seen levels, which can be large."""
        seen_levels, self.envs.seen_levels = self.envs.seen_levels, SeenLevels()
        state = self.envs.save()
        self.envs.seen_levels = seen_levels
        return state

    def save(self) -> ShardState:
        """Return the state between two rollouts, without that of the environments."""
        return {
            "iteration": self.iteration,
            "memory": self._recurrent_state[None],
            "returns": self.reward_normaliser.return_state,
            "reward_statistics": self.reward_normaliser.statistics.save(),
        }

    @validate_saved_state
    def restore(self, saved: ShardState) -> None:
        self.iteration = saved["iteration"]
        if self.settings.memory:
            restore_array(self._recurrent_state[None], saved["memory"], -2, 2, field="memory")
        if self.settings.normalise_rewards:
            returns = self.reward_normaliser.return_state
            restore_array(returns, saved["returns"], -1e300, 1e300, field="returns")
            require_valid(returns[0] >= 0, "returns[0]", "a count of at least 0", returns[0])
            self.reward_normaliser.statistics.restore(saved["reward_statistics"])
