"""Compares the members of `ga` and `neat` with reference implementations of their networks."""

import neat
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import LabError
from lab.evaluation.policies.neat import NeatPolicy
from lab.formats.model import write_model
from lab.formats.model_types import read_model
from lab.learners.baselines.ga.config import GaSettings
from lab.learners.baselines.ga.population import ActorPopulation
from lab.learners.baselines.neat.config import NeatSettings
from lab.learners.baselines.neat.genomes import build_network
from lab.learners.baselines.neat.neat_python import allocate_offspring
from lab.learners.baselines.neat.population import GenomePopulation
from lab.nn.inputs import dense_view


def breed_generation(population, fitness):
    population.select_parents(np.array(fitness, float))
    for remaining_step_count in range(population.breeding_steps, 0, -1):
        population.breed_offspring(remaining_step_count)


def test_batched_logits_match_exported_actors(game, observations):
    settings, observation_bytes = GaSettings(population=5, parents=2), b"".join(observations)
    member_indices = np.arange(len(observations)) % 5
    for member_index in range(5):
        population = ActorPopulation(game, settings, np.random.default_rng(0))
        batched_logits = population.compute_logits(member_indices, observation_bytes)
        population.select_parents(np.arange(5) == member_index)
        (w0, b0), (w1, b1) = read_model(write_model(population.get_best_model())).layers
        expected = np.tanh(dense_view(game.layout, observation_bytes) @ w0.T + b0) @ w1.T + b1
        assert batched_logits[member_indices == member_index] == pytest.approx(
            expected[member_indices == member_index], abs=1e-4
        )


def test_parents_survive_and_children_inherit_their_genes(game):
    settings = GaSettings(population=21, parents=2, crossover=1, mutation_share=0)
    population = ActorPopulation(game, settings, np.random.default_rng(0))
    parent_weights = population.save()["hidden"][[7, 3]]
    breed_generation(
        population, [2 * (member_index == 7) + (member_index == 3) for member_index in range(21)]
    )
    child_weights = population.save()["hidden"]
    assert (child_weights[:2] == parent_weights).all()
    first_parent_mask, second_parent_mask = (
        (child_weights == parent).all(2) for parent in parent_weights
    )
    assert (first_parent_mask | second_parent_mask).all()
    assert (first_parent_mask.any(1) & second_parent_mask.any(1)).any()


def test_genome_logits_match_neat_python(game, observations):
    settings = NeatSettings(population=8, new_node=1, new_links=30, most_links=150)
    rng = np.random.default_rng(0)
    genomes = GenomePopulation(game, settings, rng)
    for _ in range(25):
        breed_generation(genomes, rng.random(8))
    assert max(len(genome.connections) for genome in genomes.members) == 150
    hidden_link_count = 0
    for genome in genomes.members:
        hidden_link_count += sum(min(key) >= 8 for key in genome.connections)
        for output_index in range(8):
            genome.nodes[output_index].activation = "identity"
        reference_network = neat.nn.FeedForwardNetwork.create(genome, genomes.config)
        policy = NeatPolicy(read_model(write_model(build_network(game, genome))))
        for observation in observations[::10]:
            expected = reference_network.activate(dense_view(game.layout, observation)[0].tolist())
            assert policy.compute_logits(observation) == pytest.approx(expected, abs=1e-4)
    assert hidden_link_count


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20), st.integers(20, 200))
def test_offspring_allocation_is_proportional_and_complete(fitness, population_size):
    offspring_counts = allocate_offspring(fitness, [], population_size, 1)
    assert sum(offspring_counts) == population_size
    assert min(offspring_counts) >= 1
    if sum(fitness) > 0.1:
        expected = 1 + (population_size - len(fitness)) * np.array(fitness) / sum(fitness)
        assert offspring_counts == pytest.approx(expected, abs=1.1)


def test_population_without_children_is_rejected():
    with pytest.raises(LabError, match="parents must be fewer"):
        GaSettings(population=8, parents=8)
