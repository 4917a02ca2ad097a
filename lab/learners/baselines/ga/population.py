"""A population of actors, stored in two arrays so that all members act in one batch.

A member's terrain weights are stored as their summed-area table (see `lab.nn.inputs`). The actor is
the same, but each gene then responds to one corner of the terrain, such as the edge of a pit two
tiles ahead. A mutation therefore changes behaviour only in that situation.
"""

from typing import Final, TypedDict

import numpy as np

from lab.formats.actor import Actor
from lab.games.action_masks import mask_logits, stack_action_masks
from lab.games.interface import Game
from lab.learners.baselines.evolution import rank_by_fitness
from lab.learners.baselines.ga.config import GaSettings
from lab.learners.interface import Metrics
from lab.nn import Array
from lab.nn.inputs import EncodedBatch, ObservationEncoder
from lab.settings import require_at_most
from lab.state import restore_array, validate_saved_state

MAX_POPULATION_WEIGHTS: Final = 30_000_000
_OFFSPRING_PER_UNIT: Final = 8
"""The number of children that one unit of work breeds."""


class _State(TypedDict):
    hidden: Array
    output: Array


class ActorPopulation:
    def __init__(self, game: Game, settings: GaSettings, rng: np.random.Generator) -> None:
        self._game, self._settings, self._rng = game, settings, rng
        layout, member_count, unit_count = game.layout, settings.population, settings.hidden_units
        weight_count = member_count * layout.dense_size * unit_count
        require_at_most(
            MAX_POPULATION_WEIGHTS, weight_count, "population × hidden_units × inputs", "population"
        )
        self.breeding_steps = len(range(settings.parents, member_count, _OFFSPRING_PER_UNIT))
        self._encoder = ObservationEncoder(layout)
        self._tile_input_count = len(layout.planes) * layout.cell_count

        # The encoder selects rows of the table +S, -S, the other planes, and a zero row.
        row_indices = np.arange(self._encoder.zero_row + 1)
        self._gene_by_row = np.where(
            row_indices < layout.cell_count, row_indices, row_indices - layout.cell_count
        )
        self._sign_by_row = np.ones(len(row_indices), np.float32)
        self._sign_by_row[layout.cell_count : 2 * layout.cell_count] = -1
        self._sign_by_row[-1] = 0

        # In both layers a gene is the row of weights on one input, and the last is the bias.
        self._hidden_mutation_scales = np.full(
            (layout.dense_size + 1, 1), settings.number_mutation, "f4"
        )
        self._hidden_mutation_scales[: self._tile_input_count] = settings.mutation_size
        self._output_mutation_scales = np.full((unit_count + 1, 1), settings.number_mutation, "f4")
        self._hidden_weights = (
            self._sample_noise(member_count, layout.dense_size + 1, unit_count)
            * self._hidden_mutation_scales
        )
        self._output_weights = (
            self._sample_noise(member_count, unit_count + 1, len(game.actions))
            * self._output_mutation_scales
        )

    def act(self, members: list[int], observations: list[bytes]) -> Array:
        logits = self.compute_logits(np.array(members), b"".join(observations)).T
        actions: Array = mask_logits(logits, stack_action_masks(observations)).argmax(0)
        return actions

    def compute_logits(self, members: Array, observations: bytes) -> Array:
        """Return the logits of `members[i]` for observation i, with shape [samples, actions]."""
        inputs = self._encoder.encode(observations)
        float_term = (
            inputs.floats[:, None] @ self._hidden_weights[members, self._tile_input_count :]
        )
        hidden = np.tanh(self._sum_tile_weights(members, inputs) + float_term)
        output_weights = self._output_weights.take(members, 0)
        logits: Array = (hidden @ output_weights[:, :-1])[:, 0] + output_weights[:, -1]
        return logits

    def _sum_tile_weights(self, members: Array, inputs: EncodedBatch) -> Array:
        """Return the tiles' contribution to the hidden layer, with shape [samples, 1, units]."""
        _, gene_count, unit_count = self._hidden_weights.shape
        gene_indices = self._gene_by_row.take(inputs.rows) + members[:, None] * gene_count
        gene_weights = self._hidden_weights.reshape(-1, unit_count).take(gene_indices, 0)
        weight_sums: Array = self._sign_by_row.take(inputs.rows)[:, None] @ gene_weights
        return weight_sums

    def select_parents(self, fitness: Array) -> None:
        parent_indices = rank_by_fitness(fitness)[: self._settings.parents]
        for layer in (self._hidden_weights, self._output_weights):
            layer[: len(parent_indices)] = layer[parent_indices]

    def breed_offspring(self, remaining_steps: int) -> None:
        """Breed one group of children by uniform crossover and Gaussian mutation."""
        settings, rng = self._settings, self._rng
        first_child_index = settings.parents + (remaining_steps - 1) * _OFFSPRING_PER_UNIT
        for child_index in range(
            first_child_index, min(first_child_index + _OFFSPRING_PER_UNIT, settings.population)
        ):
            first_parent, second_parent = rng.integers(settings.parents, size=2, dtype=np.int32)
            uses_crossover = rng.random() < settings.crossover
            for layer, scales in (
                (self._hidden_weights, self._hidden_mutation_scales),
                (self._output_weights, self._output_mutation_scales),
            ):
                genes = layer[child_index]
                genes[:] = layer[first_parent]
                if uses_crossover:
                    crossover_mask = rng.random(len(genes)) < 0.5
                    genes[crossover_mask] = layer[second_parent, crossover_mask]
                mutated_indices = np.flatnonzero(rng.random(len(genes)) < settings.mutation_share)
                genes[mutated_indices] += (
                    self._sample_noise(len(mutated_indices), genes.shape[1])
                    * scales[mutated_indices]
                )

    def get_best_model(self) -> Actor:
        hidden_weights, output_weights = self._hidden_weights[0], self._output_weights[0]
        weight = hidden_weights[:-1].copy()
        if self._tile_input_count:
            # A tile's dense weight is the layer's output for an observation with only that tile.
            one_hot_inputs = self._encoder.encode(self._make_one_hot_observations())
            weight[: self._tile_input_count] = self._sum_tile_weights(
                np.zeros(self._tile_input_count, int), one_hot_inputs
            )[:, 0]
        layers = [
            (weight.T, hidden_weights[-1].copy()),
            (output_weights[:-1].T.copy(), output_weights[-1].copy()),
        ]
        return Actor(self._game, layers)

    def _make_one_hot_observations(self) -> bytes:
        layout = self._game.layout
        plane, row, column = np.indices((len(layout.planes), layout.rows, layout.columns))
        observations = np.zeros((self._tile_input_count, layout.compact_size), np.uint8)
        observations[np.arange(self._tile_input_count), (column * layout.rows + row).ravel()] = (
            1 << plane.ravel()
        )
        return observations.tobytes()

    def compute_metrics(self) -> Metrics:
        return {"diversity": self._hidden_weights[: self._settings.parents].std(0).mean().item()}

    def _sample_noise(self, *shape: int) -> Array:
        return self._rng.standard_normal(shape, np.float32)

    def save(self) -> _State:
        return {"hidden": self._hidden_weights, "output": self._output_weights}

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        restore_array(self._hidden_weights, saved["hidden"], field="hidden")
        restore_array(self._output_weights, saved["output"], field="output")
