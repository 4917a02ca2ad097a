"""Policies, which map observations to actions for many episodes at once."""

from collections.abc import Callable
from typing import Any

from lab.evaluation.policies.actor import ActorPolicy
from lab.evaluation.policies.interface import ExternalModel, Policy
from lab.evaluation.policies.neat import NeatPolicy
from lab.evaluation.policies.open_loop import (
    RandomPolicy,
    make_hold_right_policy,
    make_sequence_policy,
)
from lab.evaluation.policies.squashed import SquashedPolicy
from lab.formats.actor import Actor
from lab.formats.model import Model
from lab.formats.script import require_heuristic
from lab.formats.unavailable import UnavailableModel
from lab.games.interface import Game
from lab.plugins import MissingCode

__all__ = ["ActorPolicy", "Policy", "make_policy"]

_SCRIPT_FACTORIES: dict[str, Callable[[Game], Policy]] = {
    "random": RandomPolicy,
    "hold-right": make_hold_right_policy,
    "heuristic": lambda game: require_heuristic(game, "The model")(),
}
_POLICY_FACTORIES: dict[str, Callable[[Any, bool], Policy]] = {
    **dict.fromkeys(Actor.kinds, ActorPolicy),
    "squashed": SquashedPolicy,
    "neat": NeatPolicy,
    "sequence": lambda sequence, _: make_sequence_policy(sequence),
    "script": lambda script, _: _SCRIPT_FACTORIES[script.name](script.game),
}


def make_policy(model: Model, sampled: bool = False) -> Policy:
    """Return the policy of `model`. It is greedy unless `sampled` is true."""
    if isinstance(model, UnavailableModel):
        raise MissingCode(model.reason)
    if isinstance(model, ExternalModel):
        return model.make_policy(sampled)
    return _POLICY_FACTORIES[model.kind](model, sampled)
