"""Storage for one iteration of one shard: the rollout, and the batch that is made from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lab.envs.vector_env import StepResult
from lab.games.action_masks import MASKED_LOGIT
from lab.nn import Array
from lab.nn.gru import RecurrentInput
from lab.nn.inputs import EncodedBatch


class Batch(NamedTuple):
    """Training samples. The sample is the last axis of every array."""

    inputs: EncodedBatch
    indices: Array
    """Each sample's position in the rollout, which is `step * environments + env_index`."""
    actions: Array
    """One-hot if the actions are discrete."""
    old_log_prob: Array
    advantages: Array
    returns: Array
    values: Array
    action_masks: Array | None = None
    teacher_probabilities: Array | None = None
    memory_targets: Array | None = None

    def select_samples(self, indices: Array) -> Batch:
        arrays = (None if array is None else array.take(indices, -1) for array in self[1:])
        return Batch._make([self.inputs.take(indices), *arrays])

    def get_slice(self, span: slice) -> Batch:
        arrays = (None if array is None else array[..., span] for array in self[1:])
        return Batch._make([self.inputs.slice(span.start, span.stop), *arrays])


class RolloutBuffer:
    """The transitions of one rollout. Arrays have shape [steps, environments] unless stated.

    Args:
        noise: The random numbers that sample the actions, as [steps, actions, environments].
        recurrent_state: The GRUs' state before the first step, as [units, environments]. It has 0
            units if the network has no GRU.
    """

    def __init__(self, noise: Array, recurrent_state: Array) -> None:
        self.noise, shape = noise, (len(noise), noise.shape[-1])
        self.inputs: list[EncodedBatch] = []
        self.logits: list[Array] = []
        self.actions: list[Array] = []
        self.memory_targets: list[Sequence[float]] = []
        """The targets of the memory loss for each sample, if that loss is used."""
        self.values, self.rewards = np.zeros(shape, np.float32), np.zeros(shape, np.float64)
        self.dones = np.zeros(shape, np.uint8)
        self.truncations: list[tuple[int, int, bytes]] = []
        """The step, the environment index and the final observation of each truncated episode."""
        self._recurrent_states = np.zeros((len(noise) + 1, *recurrent_state.shape), np.float32)
        """Row t is the state that step t - 1 produced, even if that step ended an episode."""
        self._recurrent_states[0], self._is_recurrent = recurrent_state, bool(recurrent_state.size)

    def add_step(
        self,
        inputs: EncodedBatch,
        logits: Array,
        values: Array,
        recurrent_state: Array | None,
        actions: Array,
        result: StepResult,
    ) -> None:
        """Store the network's inputs and outputs at one step, the actions, and their result."""
        step = len(self.inputs)
        self.inputs.append(inputs)
        self.logits.append(logits)
        self.actions.append(actions)
        self.values[step], self.rewards[step] = values, result.rewards
        if recurrent_state is not None:
            self._recurrent_states[step + 1] = recurrent_state
        if result.done_indices:
            self.dones[step, result.done_indices] = 1
            self.truncations += [(step, *truncation) for truncation in result.truncations]

    @property
    def terminations(self) -> Array:
        """Whether each step ended its episode by termination and not by truncation."""
        terminations = self.dones.copy()
        for step, env_index, _ in self.truncations:
            terminations[step, env_index] = 0
        return terminations

    @property
    def action_masks(self) -> Array | None:
        """The masks under which the actions were sampled, as [actions, samples], if any."""
        action_masks: Array = np.hstack(self.logits) > MASKED_LOGIT / 2
        return None if action_masks.all() else action_masks

    @property
    def final_recurrent_state(self) -> Array:
        """The state with which the next rollout begins."""
        state: Array = self._recurrent_states[-1] * (1 - self.dones[-1])
        return state

    def get_recurrent_input(self, step: int) -> RecurrentInput | None:
        """Return the GRUs' input for all environments at `step`."""
        if not self._is_recurrent:
            return None
        return RecurrentInput(self._recurrent_states[step], self.dones[step - 1] if step else None)

    def get_bootstrap_recurrent_input(self) -> RecurrentInput | None:
        """Return the GRUs' input for the observations after the last step and in `truncations`."""
        if not self._is_recurrent:
            return None
        truncation_states = [
            self._recurrent_states[step + 1, :, env_index, None]
            for step, env_index, _ in self.truncations
        ]
        return RecurrentInput(np.hstack([self.final_recurrent_state, *truncation_states]))

    def get_sequence_recurrent_input(self, indices: Array, length: int) -> RecurrentInput | None:
        """Return the GRUs' input for `indices`, which form complete sequences of `length` steps."""
        if not self._is_recurrent:
            return None
        steps, env_indices = np.divmod(indices, self.dones.shape[1])
        episode_starts = self.dones[steps - 1, env_indices] * (steps > 0)
        first_states = self._recurrent_states[steps[::length], :, env_indices[::length]].T
        return RecurrentInput(first_states, episode_starts)

    def split_sequences(self, length: int) -> Array | None:
        """Return the sample indices of each sequence, as [sequences, length], if there is a GRU."""
        if not self._is_recurrent:
            return None
        return np.arange(self.dones.size).reshape(self.dones.shape).T.reshape(-1, length)
