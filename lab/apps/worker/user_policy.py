"""The policy that the sandbox's code defines. Calls refer to it with an empty model file."""

from lab import plugins
from lab.errors import LabError
from lab.evaluation.policies.function import FunctionModel
from lab.evaluation.policies.interface import ModelSource
from lab.games.interface import Game

_game: Game | None = None


def set_policy_game(game: Game) -> None:
    global _game
    _game = game


def get_user_policy() -> FunctionModel:
    if not (_game and (hook := plugins.find_hook("policy"))):
        raise LabError("The model's file is empty.")
    return FunctionModel(_game, hook.function)


def resolve_model_source(file_bytes: bytes) -> ModelSource:
    return file_bytes or get_user_policy()
