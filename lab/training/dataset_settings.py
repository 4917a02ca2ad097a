"""The settings of `skyline dataset`. This module imports without Minari."""

from dataclasses import dataclass

from lab.settings import Settings, setting


@dataclass(frozen=True)
class DatasetSettings(Settings):
    """Episodes."""

    episodes: int = setting(100, "The number of episodes to write, failures included.", 1, 10**6)
    seed: int = setting(
        0, "The seed of the first generated level, of sampling and of sticky actions.", 0, 2**32 - 1
    )
    sampled: bool = setting(False, "Sample each action instead of taking the most probable one.")
    sticky: float = setting(
        0.0,
        "Sticky actions: the probability that the previous action replaces the chosen one.",
        0,
        0.9,
    )
    difficulty: float = setting(0.5, "The difficulty of the generated levels.", 0, 1)
    style: str = setting(
        "", "The style of the generated levels. The default is the game's first style."
    )
