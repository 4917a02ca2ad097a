"""A NEAT network as a policy. It has few edges, so plain Python is faster than numpy."""

import struct
from collections.abc import Sequence
from random import Random

import numpy as np

from lab.formats.neat import NeatNetwork
from lab.games.action_masks import MASKED_LOGIT, attach_action_mask, get_action_mask
from lab.games.wrappers import flatten_images
from lab.nn.distributions.categorical import Categorical
from lab.nn.inputs import dense_view


class NeatPolicy:
    def __init__(self, network: NeatNetwork, sampled: bool = False) -> None:
        self.deterministic = not sampled
        self._rngs: dict[int, Random] = {}
        self._input_layout = network.game.layout
        layout = flatten_images(network.game).layout
        self._action_count = len(network.game.actions)
        self._biases: list[float] = network.biases.tolist()
        self._float_struct = struct.Struct(f"<{layout.cell_count}x{len(layout.floats)}f")
        self._cell_edges: list[tuple[int, int, int, float]] = []
        self._float_edges: list[tuple[int, int, float]] = []
        self._node_edges: list[tuple[int, int, float]] = []

        float_offset, node_offset = len(layout.planes) * layout.cell_count, layout.dense_size
        edge_fields = (network.targets.tolist(), network.sources.tolist(), network.weights.tolist())
        # With edges sorted by target, each node's sum is complete before an edge reads it.
        for target, source, weight in sorted(zip(*edge_fields, strict=True)):
            if source >= node_offset:
                self._node_edges.append((source - node_offset, target, weight))
            elif source >= float_offset:
                self._float_edges.append((source - float_offset, target, weight))
            else:
                plane, cell = divmod(source, layout.cell_count)
                row, column = divmod(cell, layout.columns)
                self._cell_edges.append((column * layout.rows + row, 1 << plane, target, weight))

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._rngs[env_index] = rng

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        if self._input_layout.image:
            observations = [
                attach_action_mask(
                    dense_view(self._input_layout, observation).tobytes(),
                    get_action_mask(observation),
                )
                for observation in observations
            ]
        if self.deterministic:
            return list(map(self.select_greedy_action, observations))
        logits = np.array(list(map(self.compute_logits, observations))).T
        return Categorical.sample_by_inverse_cdf(
            logits, [self._rngs[i].random() for i in env_indices]
        )

    def select_greedy_action(self, observation: bytes) -> int:
        logits = self.compute_logits(observation)
        return logits.index(max(logits))

    def compute_logits(self, observation: bytes) -> list[float]:
        """Return the logits [actions] for a compact observation, with illegal actions masked."""
        preactivations = self._biases.copy()
        for cell_index, plane_mask, target, weight in self._cell_edges:
            if observation[cell_index] & plane_mask:
                preactivations[target] += weight
        features = self._float_struct.unpack(observation)
        for source, target, weight in self._float_edges:
            preactivations[target] += weight * features[source]
        for source, target, weight in self._node_edges:
            source_sum = preactivations[source]
            preactivations[target] += (
                weight if source_sum > 1 else -weight if source_sum < -1 else weight * source_sum
            )
        logits = preactivations[-self._action_count :]
        if (action_mask := get_action_mask(observation)) is None:
            return logits
        logit_mask_pairs = zip(logits, action_mask, strict=True)
        return [logit if is_legal else MASKED_LOGIT for logit, is_legal in logit_mask_pairs]
