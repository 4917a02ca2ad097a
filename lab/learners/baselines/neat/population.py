"""A population that neat-python breeds and divides into species, in separate units of work."""

from contextlib import AbstractContextManager
from itertools import count
from typing import Any, Final, TypedDict

import numpy as np

from lab.evaluation.policies.neat import NeatPolicy
from lab.formats.neat import NeatNetwork
from lab.games.interface import Game
from lab.learners.baselines.evolution import rank_by_fitness
from lab.learners.baselines.neat.config import NeatSettings
from lab.learners.baselines.neat.genomes import (
    Genome,
    GenomeData,
    build_network,
    deserialise_genome,
    serialise_genome,
)
from lab.learners.baselines.neat.neat_python import (
    build_config,
    build_reproduction,
    import_neat,
    seed_global_rng,
)
from lab.learners.interface import Metrics
from lab.nn import Array
from lab.state import Count, require_valid, validate_saved_state

_COMPATIBILITY_THRESHOLD_FACTOR: Final = 1.1


class _SpeciesState(TypedDict):
    key: Count
    created: Count
    last_improved: Count
    fitness_history: list[float]
    members: list[Count]
    like: GenomeData


class _State(TypedDict):
    generation: Count
    counters: list[Count]
    innovations: Count
    bar: float
    members: list[GenomeData]
    species: list[_SpeciesState]


class GenomePopulation:
    breeding_steps = 2

    def __init__(self, game: Game, settings: NeatSettings, rng: np.random.Generator) -> None:
        self._game, self._settings, self._rng = game, settings, rng
        self.config = build_config(game, settings)
        self._reproduction, self._species = build_reproduction(settings)
        self._generation = 0
        self._policies: dict[int, NeatPolicy] = {}
        genome_config = self.config.genome_config
        genome_config.node_indexer = count(len(game.actions))
        with self._seed_library_rng():
            genomes = self._reproduction.create_new(
                self.config.genome_type, genome_config, settings.population
            )
            self.members: list[Genome] = list(genomes.values())
            self._add_connections(self.members, settings.first_links)
        self._assign_species()

    def act(self, members: list[int], observations: list[bytes]) -> Array:
        policies = self._policies
        for member in set(members) - policies.keys():
            policies[member] = NeatPolicy(build_network(self._game, self.members[member]))
        member_observations = zip(members, observations, strict=True)
        return np.array(
            [
                policies[member].select_greedy_action(observation)
                for member, observation in member_observations
            ]
        )

    def select_parents(self, fitness: Array) -> None:
        # Levels change with each generation, so only the gap to its best is comparable.
        for genome, relative_fitness in zip(
            self.members, (fitness - fitness.max()).tolist(), strict=True
        ):
            genome.fitness = relative_fitness
        self.members = [self.members[member] for member in rank_by_fitness(fitness)]
        self._policies.clear()

    def breed_offspring(self, remaining_steps: int) -> None:
        if remaining_steps == self.breeding_steps:
            self._breed_generation()
        else:
            self._assign_species()

    def _breed_generation(self) -> None:
        self._generation += 1
        genome_config = self.config.genome_config
        with self._seed_library_rng():
            # Only a new link can close a cycle, and the search for one at each gene is quadratic.
            genome_config.feed_forward = False
            genomes = self._reproduction.reproduce(
                self.config, self._species, self._settings.population, self._generation
            )
            genome_config.feed_forward = True
            children = [genome for genome in genomes.values() if genome.fitness is None]
            self._add_connections(children, self._settings.new_links)
        self.members = [genome for genome in self.members if genome.key in genomes] + children
        self._reproduction.ancestors.clear()
        for species in self._species.species.values():
            species.fitness_history = [max(species.fitness_history)]

    def _add_connections(self, genomes: list[Genome], connection_count: int) -> None:
        for genome in genomes:
            for _ in range(connection_count):
                genome.mutate_add_connection(self.config.genome_config)
            while len(genome.connections) > self._settings.most_links:
                genome.mutate_delete_connection()

    def _assign_species(self) -> None:
        genomes_by_key = {genome.key: genome for genome in self.members}
        self._species.speciate(self.config, genomes_by_key, self._generation)
        excess_species_count = len(self._species.species) - self._settings.species
        species_config = self._species.species_set_config
        if excess_species_count > 0:
            species_config.compatibility_threshold *= _COMPATIBILITY_THRESHOLD_FACTOR
        elif excess_species_count < 0:
            species_config.compatibility_threshold /= _COMPATIBILITY_THRESHOLD_FACTOR

    def _seed_library_rng(self) -> AbstractContextManager[None]:
        return seed_global_rng(int(self._rng.integers(2**63, dtype=np.int64)))

    def get_best_model(self) -> NeatNetwork:
        return build_network(self._game, self.members[0])

    def compute_metrics(self) -> Metrics:
        node_count, connection_count = self.members[0].size()
        hidden_node_count = node_count - len(self._game.actions)
        return {
            "species": len(self._species.species),
            "nodes": hidden_node_count,
            "links": connection_count,
        }

    def _list_counters(self) -> list[tuple[Any, str]]:
        return [
            (self._reproduction, "genome_indexer"),
            (self._species, "indexer"),
            (self.config.genome_config, "node_indexer"),
        ]

    def _set_counters(self, values: list[int]) -> None:
        for (owner, name), value in zip(self._list_counters(), values, strict=True):
            setattr(owner, name, count(value))

    def save(self) -> _State:
        counters = [next(getattr(owner, name)) for owner, name in self._list_counters()]
        self._set_counters(counters)  # Reading a counter advances it.
        return {
            "generation": self._generation,
            "counters": counters,
            "innovations": self._reproduction.innovation_tracker.global_counter,
            "bar": self._species.species_set_config.compatibility_threshold,
            "members": list(map(serialise_genome, self.members)),
            "species": [
                {
                    "key": species.key,
                    "created": species.created,
                    "last_improved": species.last_improved,
                    "fitness_history": species.fitness_history,
                    "members": list(species.members),
                    "like": serialise_genome(species.representative),
                }
                for species in self._species.species.values()
            ],
        }

    @validate_saved_state
    def restore(self, saved: _State) -> None:
        self._generation = saved["generation"]
        self._set_counters(saved["counters"])
        self._reproduction.innovation_tracker.global_counter = saved["innovations"]
        self._species.species_set_config.compatibility_threshold = saved["bar"]
        self._species.species = {}
        with seed_global_rng(0):  # A new gene draws random values, which are then replaced.
            self.members = [
                deserialise_genome(species_state, self.config) for species_state in saved["members"]
            ]
            genomes_by_key = {genome.key: genome for genome in self.members}
            for species_state in saved["species"]:
                species = import_neat().species.Species(
                    species_state["key"], species_state["created"]
                )
                species.last_improved = species_state["last_improved"]
                species.fitness_history = species_state["fitness_history"]
                members = {key: genomes_by_key[key] for key in species_state["members"]}
                species.update(deserialise_genome(species_state["like"], self.config), members)
                self._species.species[species.key] = species
        population_size = self._settings.population
        require_valid(
            len(genomes_by_key) == len(self.members) == population_size,
            "members",
            f"{population_size} unique keys",
        )
        require_valid(self._species.species, "species", "at least one species")
        require_valid(
            max(genomes_by_key) < saved["counters"][0],
            "counters",
            f"more than {max(genomes_by_key)}",
        )
        for genome in self.members:
            build_network(self._game, genome)
