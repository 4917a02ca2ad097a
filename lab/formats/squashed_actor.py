"""An actor whose outputs pass through tanh and are scaled to the action bounds, as in SAC."""

from dataclasses import dataclass
from typing import Self

from lab.errors import LabError
from lab.formats.actor import Actor
from lab.formats.model import Model, ModelContents
from lab.games.action_outputs import has_finite_bounds
from lab.games.interface import Game


@dataclass(frozen=True, eq=False)
class SquashedActor(Model):
    """This does not subclass Actor, because the lab's learners cannot continue training it."""

    kinds = ("squashed",)

    actor: Actor
    """Computes the Gaussian distribution before tanh."""

    def to_contents(self) -> ModelContents:
        return self.actor.to_contents()

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        if not has_finite_bounds(game):
            raise LabError(
                f"{source_name} is squashed, but {game.name} has no finite action bounds."
            )
        return cls(game, Actor.from_contents(game, contents, source_name))
