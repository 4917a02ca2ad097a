"""A scripted baseline. Its file stores only the name of a built-in script."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Self

from lab.errors import LabError
from lab.formats.model import Model, ModelContents
from lab.formats.sequence import get_movement_actions
from lab.games.interface import Game

SCRIPTS: Final = ("random", "hold-right", "heuristic")


@dataclass(frozen=True, eq=False)
class ScriptedModel(Model):
    kinds = ("script",)

    name: str

    def to_contents(self) -> ModelContents:
        return {}, {"script": self.name}

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        name = contents[1].get("script", "")
        if name not in SCRIPTS:
            raise LabError(
                f"{source_name}'s script is {name!r:.40}, not one of {', '.join(SCRIPTS)}."
            )
        if name == "hold-right":
            get_movement_actions(game, source_name)
        if name == "heuristic":
            require_heuristic(game, source_name)
        return cls(game, name)


def require_heuristic(game: Game, source_name: str) -> Callable[[], Any]:
    if not game.heuristic:
        raise LabError(f"{source_name} is the heuristic, which cannot play {game.name}.")
    return game.heuristic
