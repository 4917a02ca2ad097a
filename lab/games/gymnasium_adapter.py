"""Adapts any Gymnasium environment to the Game interface."""

import math
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Final

import gymnasium
import numpy as np

from lab.errors import LabError, UnknownGame
from lab.games.gym_errors import add_error_location, make_registered, require_spaces
from lab.games.interface import (
    DEFAULT_MAX_ENVS,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Action,
    Limits,
    require_valid_episode,
)
from lab.games.isolated_env import IsolatedGlobalRng
from lab.games.spaces import ActionCodec, ObservationCodec, find_action_mask
from lab.games.stored_spaces import SpacesOnlyEnv, serialise_spaces
from lab.games.task import SeedLevel, Task, TaskObservation
from lab.nn import Array
from lab.state import Count, validate_type

Factory = Callable[[], gymnasium.Env[Any, Any]]

DEFAULT_MAX_EPISODE_STEPS: Final = 10_000
"""The time limit of an environment that declares none."""

_FACTORY_PREFIX: Final = "factory."


class GymTask(Task):
    """A game whose environments come from `factory`. `sample_env` is inspected and closed."""

    # A simulator may be expensive or keep state between episodes, so evaluation uses one instance.
    copies = 1
    observation_codec: ObservationCodec
    action_codec: ActionCodec

    def __init__(self, name: str, factory: Factory, sample_env: gymnasium.Env[Any, Any]) -> None:
        self.name, self._factory = f"gym:{name}", factory
        with sample_env:
            require_spaces(sample_env)
            self.observation_codec = ObservationCodec(self.name, sample_env.observation_space)
            self.action_codec = ActionCodec(self.name, sample_env.action_space)
            self.serialised_spaces = serialise_spaces(sample_env)
            max_steps = max(_iterate_time_limits(sample_env), default=DEFAULT_MAX_EPISODE_STEPS)
        self.layout, self.actions = self.observation_codec.layout, self.action_codec.names
        self.bounds = self.action_codec.bounds
        if ignored_names := ", ".join(self.observation_codec.ignored_names):
            self.warnings = (
                f"The Text spaces in {self.name}'s observation are ignored: {ignored_names}.",
            )
        self.limits = Limits(deaths=1, stalled=max_steps, decisions=max_steps)
        self._open_environments: weakref.WeakSet[GymEnvironment] = weakref.WeakSet()

    def environment(self, limits: Limits) -> GymEnvironment:
        # Gymnasium's own tasks never draw from a global generator, and isolation takes time.
        is_built_in = self.copies == DEFAULT_MAX_ENVS
        env = self._factory() if is_built_in else IsolatedGlobalRng(self._factory)
        environment = GymEnvironment(self, env, limits.decisions)
        self._open_environments.add(environment)
        return environment

    def get_info(self, environment: GymEnvironment) -> Any:
        return environment.info

    def reports_success(self, environment: GymEnvironment) -> bool:
        return environment.success is not None

    def close(self) -> None:
        for environment in self._open_environments:
            environment.close()


def make_registered_task(name: str) -> GymTask:
    """Return the task registered as `name`.

    The name may come from a file, so it is only looked up: "module:Env" imports nothing.
    """
    if name.startswith(_FACTORY_PREFIX):
        raise UnknownGame(
            f"gym:{name} was created by a factory function. Pass that function as `game` to "
            "lab.api."
        )
    if name not in gymnasium.registry:
        raise UnknownGame(
            f"Gymnasium has no task {name!r:.60}. Use an id with its version, such as "
            "CartPole-v1. For another package's task, pass --import and that package."
        )
    spec = gymnasium.registry[name]
    factory = partial(make_registered, spec)
    try:
        task = GymTask(name, factory, sample_env := factory())
    except (gymnasium.error.Error, ImportError) as error:
        raise UnknownGame(f"Gymnasium cannot make {name}: {error}") from None
    if str(spec.entry_point).startswith("gymnasium.envs.") and not spec.additional_wrappers:
        # Gymnasium's built-in tasks are cheap, and keep no state between episodes.
        task.copies = DEFAULT_MAX_ENVS
        task.serialised_spaces = ""
        if callable(compute_mask := getattr(sample_env.unwrapped, "action_mask", None)):
            task.compute_action_mask = compute_mask
    return task


def make_factory_task(factory: Factory) -> GymTask:
    """Return a task for `factory`, which must create a new environment at each call."""
    sample_env: object = factory()
    if not isinstance(sample_env, gymnasium.Env):
        raise LabError(f"The factory must return one gymnasium.Env, not {type(sample_env)}.")
    with factory() as second_env:
        if second_env.unwrapped is sample_env.unwrapped:
            raise LabError("The factory must return a new environment from each call.")
    return GymTask(_FACTORY_PREFIX + type(sample_env.unwrapped).__name__, factory, sample_env)


def make_task_from_spaces(name: str, text: str, source_name: str) -> GymTask:
    """Return a task that converts observations and actions, but cannot run episodes.

    `text` is the result of `serialise_spaces`, and `source_name` names its file in errors.
    """
    env = SpacesOnlyEnv(text, source_name)
    return GymTask(name.removeprefix("gym:"), lambda: env, env)


def _iterate_time_limits(environment: gymnasium.Env[Any, Any]) -> Iterator[int]:
    """Yield the limits of the spec and of each TimeLimit, which may be missing from the spec."""
    if environment.spec and environment.spec.max_episode_steps:
        yield environment.spec.max_episode_steps
    while isinstance(environment, gymnasium.Wrapper):
        if isinstance(environment, gymnasium.wrappers.TimeLimit):
            yield environment._max_episode_steps
        environment = environment.env


class GymEnvironment:
    """An Environment that is saved as its actions, and restored by replaying them from the seed."""

    deaths, fatalities = 0, ()

    def __init__(self, task: GymTask, gym_env: gymnasium.Env[Any, Any], max_steps: int) -> None:
        self._task, self.gym_env, self._max_steps = task, gym_env, max_steps
        self._get_action_mask: Callable[[], object] | None = None
        if gym_env.has_wrapper_attr("action_masks"):
            mask_source = gym_env.get_wrapper_attr("action_masks")
            self._get_action_mask = (
                mask_source
                if callable(mask_source)
                else partial(gym_env.get_wrapper_attr, "action_masks")
            )
        self.close = weakref.finalize(self, gym_env.close)

    @add_error_location
    def reset(self, level: SeedLevel, start: int = 0) -> bytes:
        """Begin an episode. `start` is nonzero only in 0.1.0 checkpoints, as part of the seed."""
        self.decisions, self._episode_return = 0, 0.0
        self._action_history: list[Action] = [start]
        result = self.gym_env.reset(seed=start << 32 | level.number)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise LabError(f"{self._task.name}'s reset must return two values: observation, info.")
        self.info: Any = {}
        return self._encode_observation(result[0], result[1], RUNNING)

    @property
    def success(self) -> bool | None:
        """The `is_success` entry of the last step's `info`, or None if it had none."""
        is_success = self.info.get("is_success") if isinstance(self.info, Mapping) else None
        return None if is_success is None else bool(is_success)

    @property
    def cleared(self) -> bool:
        return bool(self.success)

    @property
    def progress(self) -> float:
        return float(self.cleared)

    @add_error_location
    def step(self, action: Action) -> tuple[bytes, float, int]:
        result = self.gym_env.step(self._task.action_codec.to_gym_action(action))
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise LabError(
                f"{self._task.name}'s step must return five values: "
                "observation, reward, terminated, truncated, info."
            )
        observation, raw_reward, terminated, truncated, self.info = result
        reward = _parse_reward(raw_reward)
        if not math.isfinite(reward):
            raise LabError(
                f"{self._task.name} returned the reward {raw_reward!r:.60}; expected a finite "
                "number."
            )
        self._action_history.append(action)
        self._episode_return += reward
        self.decisions += 1
        if self.decisions >= self._max_steps and not (terminated or truncated):
            truncated = True
            warnings.warn(
                f"{self._task.name}'s episodes are truncated at {self._max_steps:,} steps. "
                "For another limit, wrap it in gymnasium.wrappers.TimeLimit.",
                stacklevel=1,
            )
        status = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
        return self._encode_observation(observation, self.info, status), reward, status

    def _encode_observation(self, observation: object, info: object, status: int) -> bytes:
        compact = TaskObservation(self._task.observation_codec.encode(observation))
        compact.original = observation
        if status != TERMINATED:
            compact.action_mask = self._read_action_mask(observation, info, status)
        return compact

    def _read_action_mask(self, observation: object, info: object, status: int) -> Array | None:
        raw_mask = (
            self._get_action_mask()
            if self._get_action_mask
            else find_action_mask(info, observation)
        )
        action_mask = self._task.action_codec.read_mask(raw_mask)
        if action_mask is None or action_mask.any():
            return action_mask
        if status == RUNNING:
            raise LabError(
                f"{self._task.name}'s action mask allows no action, but the episode has not ended."
            )
        return None

    def reward_totals(self) -> Sequence[float]:
        return (self._episode_return,)

    def save(self) -> list[Action]:
        return list(self._action_history)

    def restore(self, level: SeedLevel, saved: Sequence[Any]) -> bytes:
        (start, *actions), action_count = saved, len(self._task.actions)
        validate_type(actions, list[list[float]] if self._task.bounds else list[Count])
        is_valid = all(
            len(action) == action_count if self._task.bounds else action < action_count
            for action in actions
        )
        require_valid_episode([start], is_valid and start >= 0)
        observation = self.reset(level, start)
        for action in actions:
            observation, _, status = self.step(action)
            # The seed does not determine this task's episodes, so the replay has diverged.
            if status and self.decisions < len(actions):
                return self.reset(level, start)
        return observation


def _parse_reward(value: Any) -> float:
    """Return `value` as a float, or NaN if it is not a single number."""
    try:
        return float(value if isinstance(value, float) else np.asarray(value, float).item())
    except TypeError, ValueError:
        return math.nan
