"""Validates a run's inputs, and determines its stages: network growth, cloning and training."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lab.errors import LabError
from lab.formats.actor import Actor
from lab.formats.demonstrations import Demonstration, get_game_name
from lab.formats.model import Model
from lab.learners.catalogue import METHODS
from lab.learners.cloning.algorithm import BehaviourCloning
from lab.learners.growth import NetworkGrowth
from lab.learners.interface import Learner, NetworkSettings
from lab.learners.method import LearnerContext
from lab.training.config import RunSettings
from lab.training.normaliser import needs_normalisation
from lab.training.records import Stage
from lab.training.user_code import build_training_game

PRETRAINING_STAGES: dict[Stage, Callable[[LearnerContext], Learner]] = {
    "growing": NetworkGrowth,
    "cloning": BehaviourCloning,
}


def plan_stages(
    settings: RunSettings, demos: Sequence[Demonstration], parent: Model | None
) -> list[Stage]:
    """Return the run's stages. Raise LabError if the game, `demos` or `parent` is incompatible."""
    method, observed_game = METHODS[settings.learner], settings.get_observed_game()
    game = build_training_game(settings)
    if error_message := method.find_incompatibility(observed_game):
        raise LabError(error_message, "learner")
    if demos and method.demos == "refused":
        raise LabError(f"{method.title} does not learn from demos.")
    if parent and not isinstance(parent, method.starts_from):
        raise LabError(f"{method.title} cannot start from a model of the kind {parent.kind}.")
    input_games = [("A demo", get_game_name(demo)) for demo in demos]
    for source, game_name in input_games + ([("The model", parent.game.name)] if parent else []):
        if game_name != game.name:
            raise LabError(f"{source} is for {game_name}, and this run is for {game.name}.")
    if parent and parent.game.layout.dense_size != observed_game.layout.dense_size:
        raise LabError(
            "The initial model's observation differs from the output of this run's observe hook."
        )
    if isinstance(parent, Actor) and parent.image_size and needs_normalisation(settings, game):
        raise LabError(
            "normalise does not apply if the initial model's observation is pixels.", "normalise"
        )

    stages: list[Stage] = []
    if isinstance(parent, Actor) and isinstance(settings, NetworkSettings):
        architecture = settings.build_architecture(game.layout)
        if not architecture.can_load(replace(parent, game=game).architecture):
            stages.append("growing")
    if demos and method.demos == "cloned first" and not settings.starts_from_demos:
        stages.append("cloning")
    return [*stages, "training"]
