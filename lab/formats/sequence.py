"""An open-loop sequence of actions, and the fallback behaviour that follows it."""

from dataclasses import dataclass
from typing import Final, NamedTuple, Self

import numpy as np

from lab.errors import LabError
from lab.formats.model import Model, ModelContents, parse_count
from lab.games.interface import Game
from lab.nn import Array

FALLBACK_MODES: Final = ("wait", "hold-right", "explore")
MOVEMENT_ACTIONS: Final = ("wait", "left", "right")


class MovementActions(NamedTuple):
    """Action indices by meaning. Each direction is a pair: (without a jump, with a jump)."""

    wait: int
    left: tuple[int, int]
    right: tuple[int, int]


def get_movement_actions(game: Game, caller_name: str) -> MovementActions:
    """Return the movement actions of `game`, or raise a LabError that names `caller_name`."""
    if missing_names := [name for name in MOVEMENT_ACTIONS if name not in game.actions]:
        raise LabError(
            f"{caller_name} needs actions that {game.name} lacks: {', '.join(missing_names)}."
        )

    def get_action_pair(name: str) -> tuple[int, int]:
        jump_name = f"{name} + jump"
        return game.actions.index(name), game.actions.index(
            jump_name if jump_name in game.actions else name
        )

    return MovementActions(
        game.actions.index("wait"), get_action_pair("left"), get_action_pair("right")
    )


@dataclass(frozen=True, eq=False)
class ActionSequence(Model):
    kinds = ("sequence",)

    actions: bytes
    fallback_mode: str
    jump_probability: float
    jump_steps: int

    def to_contents(self) -> ModelContents:
        tensors: dict[str, Array] = {
            "actions": np.frombuffer(self.actions, np.uint8),
            "jump_chance": np.array([self.jump_probability]),
        }
        return tensors, {"afterwards": self.fallback_mode, "jump_steps": str(self.jump_steps)}

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        tensors, metadata = contents
        get_movement_actions(game, source_name)
        if set(tensors) != {"actions", "jump_chance"}:
            raise LabError(f"{source_name} must hold actions and jump_chance and nothing else.")
        actions, probability = tensors["actions"], tensors["jump_chance"]
        if actions.dtype != np.uint8 or (actions >= len(game.actions)).any():
            raise LabError(f"{source_name}'s actions must be bytes below {len(game.actions)}.")
        fallback_mode, jump_steps = (
            metadata.get("afterwards"),
            parse_count(metadata.get("jump_steps", "")),
        )
        if fallback_mode not in FALLBACK_MODES:
            raise LabError(
                f"{source_name}'s field afterwards must be one of {', '.join(FALLBACK_MODES)}."
            )
        if probability.size != 1 or not 0 <= probability.item() <= 1 or not jump_steps:
            raise LabError(
                f"{source_name} needs a jump_chance from 0 to 1 and jump_steps of 1 or more."
            )
        return cls(game, actions.tobytes(), fallback_mode, probability.item(), jump_steps)
