"""A user's Python function as a policy."""

import inspect
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from random import Random
from typing import Any, cast

import numpy as np

from lab import plugins
from lab.errors import LabError
from lab.evaluation.policies.interface import ExternalModel, Policy
from lab.games.action_masks import get_action_mask
from lab.games.action_outputs import get_component_indicators
from lab.games.interface import Action, Game
from lab.games.user_spaces import from_user_action, to_user_observation
from lab.nn import Array
from lab.plugins import CodeError, Function


@dataclass
class FunctionEpisode:
    """The state that belongs to one episode of a function, since episodes are interleaved."""

    rng: Random
    is_start: bool = True
    action_mask: Array | None = None
    """The legal actions of the current step."""
    state: Any = None
    """The recurrent state that a Stable-Baselines3-style `predict` last returned."""
    model_env_indices: dict[object, int] = field(default_factory=dict)
    """For each model from `api.load` that the function has called, its environment index."""


CURRENT_EPISODES: ContextVar[Sequence[FunctionEpisode]] = ContextVar("episodes", default=())
"""The episodes for which a function is being called. A loaded model reads this to select its
recurrent state, so it is evaluated correctly however the user has wrapped it."""


@dataclass(frozen=True, eq=False)
class FunctionModel(ExternalModel):
    """A `function` that maps one observation to one action. It may have two attributes.

    `reset()` is called when an episode starts, and episodes then run one at a time.
    `batch(observations)` returns the actions of many episodes at once.

    A method uses its object's `reset()`. A function that takes `state` and `episode_start` follows
    Stable-Baselines3's `predict`, and returns the action and the next state. One that takes
    `action_masks` receives the environment's mask, in the format of sb3-contrib.
    """

    kinds = ("function",)

    function: Function

    @property
    def hash(self) -> str:
        return plugins.describe_function("policy", self.function)["hash"]

    def make_policy(self, sampled: bool) -> Policy:
        if sampled:
            raise LabError("A function chooses its own actions, so sampled does not apply.")
        return _FunctionPolicy(self.game, self.function)


def get_policy_function(model: Any) -> Function | None:
    """Return the `predict` of a Stable-Baselines3-style model, a callable itself, or None."""
    if _takes_recurrent_state(predict := getattr(model, "predict", None)):
        return predict
    return model if callable(model) else None


class _FunctionPolicy:
    deterministic = False

    def __init__(self, game: Game, function: Function) -> None:
        self._game, self._function = game, function
        self._reset, self._batch = _find_reset(function), getattr(function, "batch", None)
        self._takes_state = _takes_recurrent_state(function)
        self._takes_mask = "action_masks" in _get_parameters(function)
        self._keywords = _get_greedy_keywords(function) if self._takes_state else {}
        self._episodes: dict[int, FunctionEpisode] = {}
        self.copies = 1 if self._reset else game.copies

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._episodes[env_index] = FunctionEpisode(rng)
        if self._reset:
            _call_user_function(self._reset)

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[Action]:
        user_observations = [
            to_user_observation(self._game, observation) for observation in observations
        ]
        episodes = [self._episodes[env_index] for env_index in env_indices]
        for episode, observation in zip(episodes, observations, strict=True):
            episode.action_mask = get_action_mask(observation)
        if not self._batch:
            actions = list(map(self._predict_action, episodes, user_observations, strict=True))
        else:
            batch = (
                user_observations
                if isinstance(user_observations[0], dict | tuple)
                else np.array(user_observations)
            )
            with CURRENT_EPISODES.set(episodes):
                actions = _call_user_function(self._batch, batch)
            if not hasattr(actions, "__len__") or len(actions) != len(user_observations):
                raise CodeError(
                    "The policy's batch function must return one action for each observation."
                )
        return [from_user_action(self._game, action) for action in actions]

    @cached_property
    def _component_indicators(self) -> Array:
        return get_component_indicators(self._game)

    def _predict_action(self, episode: FunctionEpisode, observation: Any) -> Any:
        keywords: dict[str, Any] = dict(self._keywords)
        if self._takes_mask and episode.action_mask is not None:
            keywords["action_masks"] = self._component_indicators[episode.action_mask].any(0)
        if self._takes_state:
            keywords |= {"state": episode.state, "episode_start": np.array([episode.is_start])}
        with CURRENT_EPISODES.set([episode]):
            result = _call_user_function(self._function, observation, **keywords)
        if not self._takes_state:
            return result
        if not isinstance(result, tuple) or len(result) != 2:
            raise CodeError(
                f"The policy takes state and episode_start, and returned {result!r:.60}; "
                "expected (action, state)."
            )
        action, episode.state = result
        episode.is_start = False
        return action


def _find_reset(function: Any) -> Function | None:
    """Return the `reset` of `function`, of a function that it wraps, or of a method's object."""
    if reset := getattr(function, "reset", None):
        return cast(Function, reset)
    if inspect.ismethod(function):
        return getattr(function.__self__, "reset", None)
    if isinstance(function, partial):
        # partial(Agent.act, agent) is a bound method in another form.
        for agent in function.args[:1]:
            if getattr(type(agent), getattr(function.func, "__name__", ""), None) is function.func:
                return getattr(agent, "reset", None)
        return _find_reset(function.func)
    return _find_reset(function.__wrapped__) if hasattr(function, "__wrapped__") else None


def _get_parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except TypeError, ValueError:  # It is not callable, or is a built-in without a signature.
        return {}


def _takes_recurrent_state(function: Any) -> bool:
    return {"state", "episode_start"} <= _get_parameters(function).keys()


def _get_greedy_keywords(function: Function) -> dict[str, bool]:
    """Return `deterministic=True` as a keyword, if `function` takes it and it is not bound."""
    is_bound = isinstance(function, partial) and "deterministic" in function.keywords
    is_unbound = "deterministic" in _get_parameters(function) and not is_bound
    return {"deterministic": True} if is_unbound else {}


def _call_user_function(function: Function, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        raise plugins.make_code_error("The policy", error) from error
