"""The genetic algorithm's settings."""

from dataclasses import dataclass

from lab.errors import LabError
from lab.learners.baselines.evolution import EvolutionSettings
from lab.settings import setting


@dataclass(frozen=True)
class GaSettings(EvolutionSettings):
    """Genetic algorithm."""

    hidden_units: int = setting(48, "The size of the actor's hidden layer.", 1, 128, main=True)
    parents: int = setting(
        8, "The number of fittest members that survive and produce the next generation.", 1, 511
    )
    crossover: float = setting(
        0.5, "The probability that a child is a uniform crossover of two parents.", 0, 1
    )
    mutation_share: float = setting(
        0.15, "The fraction of inputs whose weights are mutated in each child.", 0, 1
    )
    mutation_size: float = setting(
        0.1, "The standard deviation of mutations to the weights on tile inputs.", 0, 10
    )
    number_mutation: float = setting(
        0.5, "The standard deviation of mutations to all weights except those on tiles.", 0, 10
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parents >= self.population:
            raise LabError("parents must be fewer than the population.", "parents")
