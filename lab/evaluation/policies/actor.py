"""Policies that select actions with a neural network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from lab.formats.actor import Actor
from lab.games.action_masks import mask_logits, stack_action_masks
from lab.games.interface import Game
from lab.layout import push_frame
from lab.nn import Array
from lab.nn.distributions.categorical import Categorical
from lab.nn.distributions.gaussian import Gaussian
from lab.nn.gru import RecurrentInput
from lab.nn.network import Network


class NetworkPolicy(ABC):
    """Stores each episode's frame stack and recurrent state, and selects actions from outputs."""

    def __init__(self, game: Game, frames: int, memory: int, sampled: bool) -> None:
        self.deterministic = not sampled
        self._frames, self._memory_size, self._bounds = frames, memory, game.bounds
        self._frame_stacks: dict[int, bytes] = {}
        self._states: dict[int, Array] = {}
        self._rngs: dict[int, Random] = {}

    @abstractmethod
    def forward(
        self, observations: bytes, states: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Return the outputs [outputs, batch] and the next recurrent states, if any.

        `observations` is the concatenated frame stacks, and states have shape [units, batch].
        """

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._frame_stacks.pop(env_index, None)
        self._states[env_index] = np.zeros(self._memory_size)
        self._rngs[env_index] = rng

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Any]:
        action_masks = stack_action_masks(observations)
        if self._frames > 1:
            observations = list(map(self._push_frame, env_indices, observations, strict=True))
        states = np.array([self._states[i] for i in env_indices]).T if self._memory_size else None
        logits, states = self.forward(b"".join(observations), states)
        if states is not None:
            self._states.update(zip(env_indices, states.T.copy(), strict=True))
        if self._bounds:
            return list(Gaussian.sample(logits, self._sample_noise(env_indices)).tolist())
        logits = mask_logits(logits, action_masks)
        if self.deterministic:
            return list(logits.argmax(0).tolist())
        uniform_samples = [self._rngs[env_index].random() for env_index in env_indices]
        return Categorical.sample_by_inverse_cdf(logits, uniform_samples)

    def _sample_noise(self, env_indices: Sequence[int]) -> Array:
        if self.deterministic:
            return np.zeros((len(self._bounds), len(env_indices)))
        return np.array([[self._rngs[i].gauss() for _ in self._bounds] for i in env_indices]).T

    def _push_frame(self, env_index: int, observation: bytes) -> bytes:
        frame_stack = self._frame_stacks[env_index] = push_frame(
            self._frame_stacks.get(env_index), observation, self._frames
        )
        return frame_stack


class ActorPolicy(NetworkPolicy):
    def __init__(self, actor: Actor, sampled: bool = False) -> None:
        super().__init__(actor.game, actor.frames, actor.architecture.memory, sampled)
        # In double precision, rounding that differs by batch or platform cannot decide an action.
        self._network = Network(actor.architecture, [actor.output_size], np.float64)
        self._network.load_head(0, actor.layers)

    def compute_logits(self, observations: bytes) -> Array:
        """Return the logits [actions, batch] of an actor that is not recurrent."""
        return self.forward(observations)[0]

    def forward(
        self, observations: bytes, states: Array | None = None
    ) -> tuple[Array, Array | None]:
        inputs = self._network.encoder.encode(observations)
        [outputs] = self._network.forward(
            inputs, None if states is None else RecurrentInput(states)
        )
        return outputs, self._network.recurrent_state
