"""Configures neat-python, which is imported only when a run needs it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any

from lab.errors import LabError
from lab.games.interface import Game
from lab.learners.baselines.neat.config import NeatSettings

PACKAGE = "neat-python"


def import_neat() -> Any:
    try:
        return import_module("neat")
    except ModuleNotFoundError:
        raise LabError(f"NEAT needs the package {PACKAGE}, which is not loaded.") from None


@contextmanager
def seed_global_rng(seed: int) -> Iterator[None]:
    """Seed Python's global generator, which the library uses, and restore its state on exit."""
    previous_state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(previous_state)


def build_config(game: Game, settings: NeatSettings) -> SimpleNamespace:
    """Return the attributes that the library reads from its config, which it builds from files."""
    genome_options = {
        **{"num_inputs": game.layout.dense_size, "num_outputs": len(game.actions)},
        **{"num_hidden": 0, "feed_forward": "true", "initial_connection": "unconnected"},
        **{"compatibility_disjoint_coefficient": 1.0, "compatibility_weight_coefficient": 0.5},
        # The library adds one link at most, too few for hundreds of inputs: see `new_links`.
        **{"conn_add_prob": 0.0, "conn_delete_prob": settings.lose_link},
        **{"node_add_prob": settings.new_node, "node_delete_prob": settings.lose_node},
        **{"enabled_default": "true", "enabled_mutate_rate": 0.01},
        **_make_float_gene_config("weight", 0, 1, settings.mutation_share, settings.mutation_size),
        **_make_float_gene_config(
            "bias", 0, 0.3, settings.mutation_share, settings.mutation_size / 2
        ),
        **_make_float_gene_config("response", 1, 0, 0, 0),
        **_make_fixed_gene_config("activation", "clamped"),
        **_make_fixed_gene_config("aggregation", "sum"),
    }
    genome_class = import_neat().DefaultGenome
    return SimpleNamespace(
        genome_type=genome_class, genome_config=genome_class.parse_config(genome_options)
    )


def build_reproduction(settings: NeatSettings) -> tuple[Any, Any]:
    """Return the library's reproduction object and an empty species set."""
    neat = import_neat()

    def build_component(component_class: Any, values: dict[str, Any], *arguments: Any) -> Any:
        return component_class(
            component_class.parse_config(values), neat.reporting.ReporterSet(), *arguments
        )

    stagnation = build_component(
        neat.DefaultStagnation,
        {
            "species_fitness_func": "max",
            "max_stagnation": settings.stagnation,
            "species_elitism": 1,
        },
    )
    reproduction = build_component(
        neat.DefaultReproduction,
        {"elitism": 1, "survival_threshold": settings.survivors},
        stagnation,
    )
    reproduction.compute_spawn = allocate_offspring
    return reproduction, build_component(neat.DefaultSpeciesSet, {"compatibility_threshold": 3.0})


def allocate_offspring(
    fitness: list[float], _sizes: list[int], population: int, min_species_size: int
) -> list[int]:
    """Return each species' offspring count. The library's rounding can miss the total and raise."""
    cumulative_fitness = list(accumulate((fraction + 1e-6 for fraction in fitness), initial=0.0))
    extra_count = population - min_species_size * len(fitness)
    boundaries = [
        round(extra_count * partial_sum / cumulative_fitness[-1])
        for partial_sum in cumulative_fitness
    ]
    return [min_species_size + stop - start for start, stop in pairwise(boundaries)]


def _make_float_gene_config(
    name: str, mean: float, std: float, mutation_rate: float, mutation_power: float
) -> dict[str, float]:
    values = {
        "init_mean": mean,
        "init_stdev": std,
        "mutate_rate": mutation_rate,
        "mutate_power": mutation_power,
    }
    values |= {"replace_rate": 0, "min_value": -30, "max_value": 30}
    return {f"{name}_{key}": value for key, value in values.items()}


def _make_fixed_gene_config(name: str, choice: str) -> dict[str, Any]:
    return {f"{name}_default": choice, f"{name}_options": choice, f"{name}_mutate_rate": 0}
