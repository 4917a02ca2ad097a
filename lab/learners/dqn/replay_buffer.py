"""The replay buffer: a ring of single observations, linked to their neighbours in the episode.

An entry with no transition (an episode's newest observation, or its last before a truncation) links
to itself, with a reward of 0 and a discount of 1. An n-step return that reaches such an entry
therefore bootstraps from it, and no link leaves an episode.
"""

import zlib
from typing import Annotated, NamedTuple, NotRequired, TypedDict

import numpy as np
from msgspec import Meta

from lab.errors import LabError
from lab.layout import Layout
from lab.learners.dqn.config import DqnSettings
from lab.learners.dqn.sum_tree import SumTree
from lab.nn import Array
from lab.state import Count, restore_array

MAX_BYTES = 220_000_000
"""This fits in a checkpoint, even if the observations do not compress."""

_COLUMN_DTYPES = {
    "previous": np.int32,
    "following": np.int32,
    "action": np.int32,
    "reward": np.float32,
    "discount": np.float32,
}
TRANSITION_OVERHEAD_BYTES = 4 * (len(_COLUMN_DTYPES) + 1)
_UNIT_PRIORITY, _MAX_PRIORITY = 1024, 2**30


class Transitions(NamedTuple):
    observations: bytes
    actions: Array
    returns: Array
    """The sum of the discounted rewards of up to n steps."""
    discounts: Array
    """The weight of the next observation's value. It is 0 after a termination."""
    next_observations: bytes
    has_outcome: Array
    """False for a demo's decision whose outcome is not known."""
    next_action_masks: Array | None = None
    """The legal actions at the next observations, as [actions, samples]."""


class ReplayBufferState(TypedDict):
    added: Count
    highest: Annotated[int, Meta(ge=1, le=_MAX_PRIORITY)]
    observations: bytes
    priorities: Array
    previous: Array
    following: Array
    action: Array
    reward: Array
    discount: Array
    illegal_actions: NotRequired[Array | None]


class ReplayBuffer:
    def __init__(
        self, layout: Layout, settings: DqnSettings, capacity: int, action_count: int
    ) -> None:
        self._settings, self._observation_size = settings, layout.compact_size
        # Sampling stops this far ahead of the write position, before older frames are overwritten.
        self._guard_size = (settings.frames - 1) * (2 * settings.environments + 1)
        self._capacity = capacity + self._guard_size
        max_capacity = (
            MAX_BYTES // (self._observation_size + TRANSITION_OVERHEAD_BYTES) - self._guard_size
        )
        if capacity > max_capacity:
            raise LabError(
                f"The replay buffer holds at most {max_capacity:,} of this game's decisions.",
                "replay",
            )
        self._observations = np.zeros((self._capacity, self._observation_size), np.uint8)
        self._columns: dict[str, Array] = {
            name: np.zeros(self._capacity, dtype) for name, dtype in _COLUMN_DTYPES.items()
        }
        self._priorities = SumTree(self._capacity)
        self._max_priority = _UNIT_PRIORITY
        self._action_count = action_count
        self._illegal_actions: Array | None = None
        """One bit for each action of each entry. It is allocated when the first mask arrives."""
        self.added_count = 0

    def add_observations(
        self, frame_stacks: bytes, previous_indices: Array, action_masks: Array | None = None
    ) -> Array:
        """Store the newest frame of each stack, and return the new indices.

        A previous index of -1 begins an episode. `action_masks` has shape [actions, stacks].
        """
        stack_count, columns = len(previous_indices), self._columns
        indices = np.arange(stack_count) + self.added_count % self._capacity
        self._priorities.set((indices + self._guard_size) % self._capacity, 0)
        indices %= self._capacity
        self.added_count += stack_count
        frames = np.frombuffer(frame_stacks, np.uint8).reshape(stack_count, -1)
        self._observations[indices] = frames[:, -self._observation_size :]
        columns["previous"][indices] = np.where(previous_indices < 0, indices, previous_indices)
        self.set_outcomes(indices, 0, 1, indices)
        if action_masks is not None:
            self._allocate_masks()[indices] = np.packbits(~action_masks.T, 1)
        elif self._illegal_actions is not None:
            self._illegal_actions[indices] = 0
        return indices

    def _allocate_masks(self) -> Array:
        if self._illegal_actions is None:
            self._illegal_actions = np.zeros(
                (self._capacity, -(-self._action_count // 8)), np.uint8
            )
        return self._illegal_actions

    def _get_action_masks(self, indices: Array) -> Array | None:
        if self._illegal_actions is None:
            return None
        bits = np.unpackbits(self._illegal_actions.take(indices, 0), 1, self._action_count)
        action_masks: Array = bits.T == 0
        return action_masks

    def add_episode(self, observations: bytes) -> Array:
        """Store one episode's concatenated `observations`, and return their indices in order."""
        previous_indices = (
            np.arange(len(observations) // self._observation_size) + self.added_count - 1
        ) % self._capacity
        previous_indices[0] = -1
        return self.add_observations(observations, previous_indices)

    def set_outcomes(
        self, indices: Array, rewards: Array | float, discounts: Array | float, next_indices: Array
    ) -> None:
        """Store the transitions from `indices`. A termination links to itself, with discount 0."""
        columns = self._columns
        columns["reward"][indices], columns["discount"][indices] = rewards, discounts
        columns["following"][indices] = next_indices

    def enable_sampling(self, indices: Array, actions: Array) -> None:
        """Store `actions`, and give `indices` the highest priority so far."""
        self._columns["action"][indices] = actions
        self._priorities.set(indices, self._max_priority)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return `count` indices by stratified sampling, and importance weights with mean 1.

        A weight is proportional to priority ** -importance. Both arrays have shape [count].
        """
        indices = self._priorities.find_indices((np.arange(count) + rng.random(count)) / count)
        weights = self._priorities.values.take(indices).astype(np.float32)
        weights **= -self._settings.importance
        return indices, weights * (count / weights.sum())

    def update_priorities(self, indices: Array, td_errors: Array) -> None:
        """Set each priority in proportion to td_error ** prioritised, if that setting is on."""
        if exponent := self._settings.prioritised:
            scaled_errors = np.minimum(td_errors**exponent * _UNIT_PRIORITY, _MAX_PRIORITY)
            priorities = scaled_errors.astype(np.int32)
            self._priorities.set(indices, priorities + 1)
            self._max_priority = max(self._max_priority, int(priorities.max()))

    def get_transitions(self, indices: Array, reward_offset: float = 0.0) -> Transitions:
        """Return the n-step transitions from `indices`, less `reward_offset` in each reward."""
        _, next_column, action_column, reward_column, discount_column = self._columns.values()

        def has_outcome(indices: Array) -> Array:
            return np.asarray(
                (next_column.take(indices) != indices) | (discount_column.take(indices) == 0)
            )

        def get_rewards(indices: Array) -> Array:
            rewards: Array = reward_column.take(indices)
            if reward_offset:
                rewards -= reward_offset * has_outcome(indices)
            return rewards

        returns, discounts = get_rewards(indices), discount_column.take(indices)
        next_indices = next_column.take(indices)
        for _ in range(self._settings.n_step - 1):
            returns += discounts * get_rewards(next_indices)
            discounts *= discount_column.take(next_indices)
            next_indices = next_column.take(next_indices)
        return Transitions(
            self._get_frame_stacks(indices),
            action_column.take(indices),
            returns,
            discounts,
            self._get_frame_stacks(next_indices),
            has_outcome(indices),
            self._get_action_masks(next_indices),
        )

    def _get_frame_stacks(self, indices: Array) -> bytes:
        frame_indices = np.empty((len(indices), self._settings.frames), np.intp)
        frame_indices[:, -1] = indices
        for frame in reversed(range(self._settings.frames - 1)):
            frame_indices[:, frame] = self._columns["previous"].take(frame_indices[:, frame + 1])
        return self._observations.take(frame_indices, 0).tobytes()

    @property
    def can_sample(self) -> bool:
        return bool(self._priorities.values.any())

    def has_indices(self, indices: Array) -> bool:
        return indices.dtype.kind == "i" and bool(
            ((indices >= 0) & (indices < self._capacity)).all()
        )

    def _get_columns(self, entry_count: int) -> list[Array]:
        return [column[:entry_count] for column in self._columns.values()]

    def save(self, with_observations: bool = True) -> ReplayBufferState:
        entry_count = min(self.added_count, self._capacity)
        previous_indices, next_indices, actions, rewards, discounts = self._get_columns(entry_count)
        return {
            "added": self.added_count,
            "highest": self._max_priority,
            "observations": zlib.compress(self._observations[:entry_count].data, 1)
            if with_observations
            else b"",
            "priorities": self._priorities.values[:entry_count],
            "previous": previous_indices,
            "following": next_indices,
            "action": actions,
            "reward": rewards,
            "discount": discounts,
            "illegal_actions": None
            if self._illegal_actions is None
            else self._illegal_actions[:entry_count],
        }

    def restore(self, saved: ReplayBufferState, with_observations: bool = True) -> None:
        self.added_count, self._max_priority = saved["added"], saved["highest"]
        entry_count = min(self.added_count, self._capacity)
        if with_observations:
            observation_bytes = zlib.decompressobj().decompress(
                saved["observations"], self._observations.nbytes
            )
            shape = (entry_count, self._observation_size)
            self._observations[:entry_count] = np.frombuffer(observation_bytes, np.uint8).reshape(
                shape
            )
        priorities = np.zeros(entry_count, np.int32)
        restore_array(priorities, saved["priorities"], 0, _MAX_PRIORITY + 1, field="priorities")
        self._priorities.set(np.arange(entry_count), priorities)
        previous_indices, next_indices, actions, rewards, discounts = self._get_columns(entry_count)
        restore_array(previous_indices, saved["previous"], 0, entry_count - 1, field="previous")
        restore_array(next_indices, saved["following"], 0, entry_count - 1, field="following")
        restore_array(actions, saved["action"], 0, self._action_count - 1, field="action")
        restore_array(rewards, saved["reward"], field="reward")
        restore_array(discounts, saved["discount"], 0, 1, field="discount")
        if (illegal_actions := saved.get("illegal_actions")) is not None:
            restore_array(
                self._allocate_masks()[:entry_count], illegal_actions, field="illegal_actions"
            )
