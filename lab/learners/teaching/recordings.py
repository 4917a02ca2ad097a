"""The episodes that the student learns from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lab.games.action_masks import attach_action_mask, get_action_mask
from lab.games.interface import Game, Level
from lab.games.wrappers import TransformedGame


class Recording(NamedTuple):
    """The decisions of an episode in order. Those before the labels fill a network's memory."""

    level: Level
    observations: Sequence[bytes]
    actions: Sequence[Any]
    label_indices: Sequence[int]
    """The decisions to imitate."""


def transform_observation(game: Game, observation: bytes) -> bytes:
    """Return the raw `observation` as an environment of `game` would, with its action mask."""
    if not isinstance(game, TransformedGame):
        return observation
    transformed_observation = game.transform(transform_observation(game.game, observation))
    return attach_action_mask(transformed_observation, get_action_mask(observation))
