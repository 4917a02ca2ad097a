"""A base class for minimal games, whose levels are seeds and which have no page or demos."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, Final

import numpy as np

from lab.errors import LabError
from lab.games.action_masks import MaskedObservation, choose_legal_action, get_action_mask
from lab.games.interface import (
    DEFAULT_MAX_ENVS,
    SPLITS,
    Action,
    Environment,
    Game,
    GameDefaults,
    Limits,
    Origin,
    SeedEffect,
    Split,
    compute_digest,
    encode_level_id,
    resolve_style,
)
from lab.layout import Layout
from lab.nn.distributions.gaussian import compute_action_scaling, replace_sentinel_bounds

SEED_LIMIT: Final = 2**32
"""The exclusive upper bound of a seed, which numpy's RandomState requires."""
_PROBED_EPISODES, _PROBED_DECISIONS = 24, 1000


class TaskObservation(MaskedObservation):
    """A compact observation that also holds the task's original one, for user functions."""

    _original: object

    @property
    def original(self) -> object:
        """A snapshot, because an environment may return its own state or reuse a buffer."""
        return self._original

    @original.setter
    def original(self, observation: object) -> None:
        self._original = copy_containers(observation)


def copy_containers(value: Any) -> Any:
    """Copy nested arrays, dicts, lists, tuples and sets. Other objects are shared."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        copied_dict = copy(value)
        for key, item in value.items():
            copied_dict[key] = copy_containers(item)
        return copied_dict
    if isinstance(value, list | tuple):
        items = map(copy_containers, value)
        return getattr(value, "_make", tuple if isinstance(value, tuple) else list)(items)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):  # such as a tensor
        return deepcopy(value)
    return copy(value) if isinstance(value, set | bytearray) else value


@dataclass(frozen=True)
class SeedLevel:
    """A level that consists only of an episode's seed, `number`."""

    game: str
    name: str
    number: int
    starts: int = 1
    columns = b""

    @property
    def origin(self) -> Origin:
        return Origin.from_id(self.number)

    @property
    def text(self) -> str:
        return f"seed {self.number}\n"

    @property
    def digest(self) -> str:
        return compute_digest(f"{self.game} {self.number}")


class Task(GameDefaults, ABC):
    """A Game whose subclass defines `name`, `layout`, `actions`, `limits` and `environment`."""

    name: str
    layout: Layout
    actions: tuple[str, ...]
    limits: Limits
    heuristic = None
    has_goal = False
    engine_version = 1
    generator_version = 1
    starts = 1
    copies: int = DEFAULT_MAX_ENVS
    reward_terms: tuple[str, ...] = ("reward",)
    styles: tuple[str, ...] = ()

    @abstractmethod
    def environment(self, limits: Limits) -> Environment: ...

    def campaign(self) -> tuple[SeedLevel, ...]:
        return ()

    def generate(self, split: Split, seed: int, difficulty: float, style: str) -> SeedLevel:
        level_id = encode_level_id(split, seed) % (SEED_LIMIT - SEED_LIMIT % len(SPLITS))
        return SeedLevel(self.name, f"{split}-{seed}", level_id, self.starts)

    def parse_level(self, text: str, name: str) -> SeedLevel:
        match = re.fullmatch(r"\ufeff?\s*seed\s+([0-9]{1,10})\s*", text)
        if not match:
            raise LabError(f"Level {name} must be one line such as 'seed 7', for {self.name}.")
        if int(match[1]) >= SEED_LIMIT:
            raise LabError(f"Level {name}'s seed must be below {SEED_LIMIT:,}.")
        return SeedLevel(self.name, name, int(match[1]), self.starts)

    def close(self) -> None:
        """Release the environments' resources. It is called when an API call on the task ends."""

    @cached_property
    def seed_effect(self) -> SeedEffect:
        """Measured by repeating the same actions on the same seeds, and then on other seeds."""
        reference_transitions = self._run_random_episodes(0)
        if reference_transitions != self._run_random_episodes(0):
            return "loose"
        return (
            "none"
            if reference_transitions == self._run_random_episodes(_PROBED_EPISODES)
            else "fixes"
        )

    def _run_random_episodes(self, first_seed: int) -> list[object]:
        """Return the transitions of fixed random actions on consecutive seeds from `first_seed`.

        Each call uses a new environment, so state that outlives an episode is the same each time.
        """
        environment, rng = self.environment(self.limits), Random(0)
        transitions: list[object] = []
        for seed in range(first_seed, first_seed + _PROBED_EPISODES):
            transitions.append(
                observation := environment.reset(self.generate("held-out", seed, 0, ""))
            )
            status = 0
            while not status and len(transitions) < _PROBED_DECISIONS:
                transitions.append(
                    transition := environment.step(sample_random_action(self, rng, observation))
                )
                observation, _, status = transition
        return transitions


def sample_random_action(game: Game, rng: Random, observation: bytes) -> Action:
    """Draw an action uniformly from those that are legal at `observation`."""
    if (action_mask := get_action_mask(observation)) is not None:
        return choose_legal_action(action_mask, rng.random())
    if bounds := game.bounds:
        centres, half_widths = compute_action_scaling(replace_sentinel_bounds(bounds))
        scaling_pairs = zip(centres.tolist(), half_widths.tolist(), strict=True)
        return [centre + half_width * rng.uniform(-1, 1) for centre, half_width in scaling_pairs]
    return rng.randrange(len(game.actions))


def sample_observations(game: Game, count: int) -> Iterator[bytes]:
    """Yield `count` observations from random play on the first training levels."""
    environment, rng, seed, status = game.environment(game.limits), Random(0), 0, 1
    for _ in range(count):
        if status:
            level = game.generate("training", seed, 0.5, resolve_style(game, ""))
            observation = environment.reset(level)
            seed, status = seed + 1, 0
        else:
            observation, _, status = environment.step(sample_random_action(game, rng, observation))
        yield observation
