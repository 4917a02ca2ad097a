"""The policy interface that the evaluator, the arena and the page use."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Protocol, Self

from lab.errors import LabError
from lab.formats.model import Model, ModelContents, hash_model
from lab.formats.model_types import read_model
from lab.games.interface import Game


class Policy(Protocol):
    deterministic: bool
    """True if the policy never draws from an episode's `rng`."""

    def start_episode(self, env_index: int, rng: Random) -> None:
        """Start an episode in environment `env_index`, with its own random generator."""

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Any]:
        """Return one action for each of `env_indices`, given their compact observations."""


@dataclass(frozen=True, eq=False)
class ExternalModel(Model):
    """A policy from outside the lab, which has no model file."""

    @property
    @abstractmethod
    def hash(self) -> str: ...

    @abstractmethod
    def make_policy(self, sampled: bool) -> Policy:
        """Return the policy. Its optional attribute `copies` limits its concurrent episodes."""

    def to_contents(self) -> ModelContents:
        raise LabError(f"A {self.kind} policy can be evaluated, but has no model file.")

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        raise LabError(f"{source_name} cannot hold a {cls.kinds[0]} policy.")


ModelSource = bytes | ExternalModel
"""A model that can be evaluated: the content of a model file, or an external model."""


def resolve_model(source: ModelSource, source_name: str = "The model") -> Model:
    """Return the model of `source`, which is parsed if it is a file's content."""
    return read_model(source, source_name) if isinstance(source, bytes) else source


def hash_model_source(source: ModelSource) -> str:
    return hash_model(source) if isinstance(source, bytes) else source.hash
