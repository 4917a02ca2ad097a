"""Describes a learning method to the trainer, the terminal and the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lab.envs.vector_env import VectorEnv
from lab.formats.demonstrations import Demonstration
from lab.formats.model import Model
from lab.games.interface import Game
from lab.learners.executor import SerialExecutor
from lab.learners.interface import Learner
from lab.settings import Settings


class LearnerContext(NamedTuple):
    """A learner's inputs. The run itself saves and restores `rollout` and `random`."""

    rollout: VectorEnv
    settings: Any
    """The run's settings, which include the method's."""
    random: np.random.Generator
    initial_model: Model | None = None
    demos: Sequence[Demonstration] = ()
    policy_loss: Callable[..., Any] | None = None
    """The user's custom loss function."""
    shard_env_factories: Sequence[Callable[[], VectorEnv]] = ()
    """For PPO, `rollout` belongs to the first shard. These build the other shards' environments."""
    make_executor: type[SerialExecutor] = SerialExecutor


class Chart(NamedTuple):
    metric: str
    title: str
    description: str


class Footprint(NamedTuple):
    """Bounds from which the size of a run's checkpoint is estimated."""

    state_bytes: int = 0
    """The maximum size of the learner's saved state."""
    decisions_per_iteration: int = 10_000
    """The minimum number of decisions per row of metrics."""


@dataclass(frozen=True)
class Method:
    title: str
    explanation: str
    settings: type[Settings]
    build: Callable[[LearnerContext], Learner]
    charts: tuple[Chart, ...]
    """This method's charts. Every run also charts its return, clears, progress and speed."""
    starts_from: tuple[type[Model], ...] = ()
    """The model types that it accepts as an initial model."""
    demos: Literal["cloned first", "its own way", "refused"] = "refused"
    needs_actions: tuple[str, ...] = ()
    needs_pin: bool = False
    """Whether the pinned level is part of the method itself."""
    footprint: Callable[[Any, Game], Footprint] = lambda _settings, _game: Footprint()
    packages: tuple[str, ...] = ()
    """What the page must load into the worker before it starts or resumes such a run."""
    continuous: bool = False
    """Whether it can take continuous actions."""

    def find_incompatibility(self, game: Game) -> str | None:
        """Return the reason why this method cannot learn `game`, or None if it can."""
        if game.bounds and not self.continuous:
            return (
                f"{self.title} needs discrete actions, and {game.name} has continuous (Box) "
                "actions. Use PPO."
            )
        missing_names = ", ".join(
            action for action in self.needs_actions if action not in game.actions
        )
        return (
            f"{self.title} needs actions that {game.name} lacks: {missing_names}."
            if missing_names
            else None
        )
