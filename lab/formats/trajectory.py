"""An episode of a dataset, in the form that a run learns from and stores in its checkpoints."""

import zlib
from typing import Any, Final, Literal

import msgspec

from lab.errors import LabError
from lab.games.interface import Action, Game
from lab.games.task import TaskObservation
from lab.games.wrappers import get_observation_transform, unwrap_game
from lab.nn.inputs import dense_view

MAX_OBSERVATION_BYTES: Final = 96 << 20
"""The maximum size of the compact observations that a run takes from one dataset."""
FILE_PREFIX: Final = b'{"kind":"trajectory"'


class Trajectory(msgspec.Struct, frozen=True, tag_field="kind", tag="trajectory"):
    """Unlike a `Demo`, it contains its observations, so it needs neither a level nor a clear.

    The field names are the keys of the stored JSON.
    """

    format_version: Literal[1]
    game: str
    level: tuple[str, str] | None
    """The level's name and text, or None if the level is unknown."""
    observations: bytes
    """The concatenated compact observations, one more than `actions`, compressed by zlib."""
    actions: list[Action]
    rewards: list[float]
    terminated: bool

    @property
    def teacher_tick_count(self) -> int:
        """A lower bound, as a decision takes at least one tick."""
        return len(self.actions)

    def decode_observations(self, game: Game) -> list[bytes]:
        """Return the observations as `game`, which may transform them, presents them to a learner.

        Raise LabError if the observations or the actions do not fit `game`.
        """
        transform, game = get_observation_transform(game), unwrap_game(game)
        try:
            observation_bytes = zlib.decompressobj().decompress(
                self.observations, MAX_OBSERVATION_BYTES
            )
        except zlib.error:
            observation_bytes = b""
        size, action_count = game.layout.compact_size, len(game.actions)
        has_valid_actions = all(
            isinstance(action, list) and len(action) == action_count
            if game.bounds
            else action in range(action_count)
            for action in self.actions
        )
        has_valid_lengths = (
            len(observation_bytes) / size - 1 == len(self.actions) == len(self.rewards) > 0
        )
        if not (has_valid_actions and has_valid_lengths):
            raise LabError(f"A dataset's episode does not fit the spaces of {game.name}.")
        observations = [
            observation_bytes[offset : offset + size]
            for offset in range(0, len(observation_bytes), size)
        ]
        if game.observation_codec:
            observations = [_StoredObservation.create(game, compact) for compact in observations]
        return list(map(transform, observations))


class _StoredObservation(TaskObservation):
    """Reconstructs the Gymnasium observation only if an `observe` hook reads it."""

    _game: Game

    @classmethod
    def create(cls, game: Game, compact: bytes) -> bytes:
        observation = cls(compact)
        observation._game = game
        return observation

    @property
    def _original(self) -> Any:  # type: ignore[override]
        return self._game.observation_codec.decode(dense_view(self._game.layout, self)[0])
