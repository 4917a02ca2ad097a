"""NEAT's settings."""

from dataclasses import dataclass

from lab.learners.baselines.evolution import EvolutionSettings
from lab.settings import setting


@dataclass(frozen=True)
class NeatSettings(EvolutionSettings):
    """NEAT."""

    first_links: int = setting(
        16, "The number of random connections in each network of the first generation.", 0, 200
    )
    # NEAT's usual one link a generation is too few for 443 inputs.
    new_links: int = setting(8, "The number of random connections added to each child.", 0, 50)
    most_links: int = setting(
        250,
        "The maximum number of connections in a network. Any excess is deleted at random.",
        1,
        1000,
    )
    lose_link: float = setting(0.5, "The probability that a mutation deletes a connection.", 0, 1)
    new_node: float = setting(
        0.1, "The probability that a mutation splits a connection with a new node.", 0, 1
    )
    lose_node: float = setting(0.03, "The probability that a mutation deletes a node.", 0, 1)
    mutation_share: float = setting(
        0.2, "The probability that each weight of a child is mutated.", 0, 1
    )
    mutation_size: float = setting(0.5, "The standard deviation of weight mutations.", 0, 10)
    survivors: float = setting(0.2, "The fraction of each species that reproduces.", 0.01, 1)
    species: int = setting(
        3, "The target number of species. The compatibility threshold adapts to maintain it.", 1, 50
    )
    stagnation: int = setting(
        8,
        "A species is removed after this many generations without improving relative to the "
        "best member.",
        1,
        1000,
    )
