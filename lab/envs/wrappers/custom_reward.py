"""Custom rewards: the argument of a user's `reward(step)`, and the wrapper that calls it."""

import math
from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from operator import sub
from typing import Any

from lab.games.interface import Action, Environment, Game, Level, Limits
from lab.games.task import copy_containers
from lab.games.user_spaces import to_user_action, to_user_observation
from lab.games.wrappers import TransformedGame, Wrapper
from lab.plugins import CodeError, Function, make_code_error
from lab.state import validate_type

_Snapshot = tuple[bytes, Any, Sequence[float], int]
"""The observation, the state, the totals of the reward terms and the death count."""


class RewardStep:
    """The transition of one decision. Each property is computed only if the hook reads it."""

    __slots__ = ("_action", "_after", "_before", "_status", "_wrapper", "reward")

    reward: float
    """The game's reward."""
    _action: Action
    _before: _Snapshot
    _after: _Snapshot
    _status: int
    _wrapper: CustomRewardWrapper

    @property
    def terms(self) -> Any:
        """The parts of `reward` by name, such as `terms.progress`."""
        term_names = self._wrapper.game.reward_terms
        return _make_named_tuple(term_names)._make(
            map(sub, self._after[2], self._before[2], strict=True)
        )

    @property
    def state(self) -> Any:
        """The game's state by name after the decision, such as `state.x`."""
        return self._wrapper.to_named_state(self._after[1])

    @property
    def before(self) -> Any:
        """The game's state before the decision."""
        return self._wrapper.to_named_state(self._before[1])

    @property
    def action(self) -> Any:
        """The action, as the game's Gymnasium environment takes it."""
        return to_user_action(self._wrapper.game, self._action)

    @property
    def action_name(self) -> str:
        """The action's name, such as "right + jump". It is empty for a continuous action."""
        return self._wrapper.game.actions[self._action] if isinstance(self._action, int) else ""

    @property
    def observation(self) -> Any:
        """The game's observation after the decision."""
        return to_user_observation(self._wrapper.game, self._after[0])

    @property
    def info(self) -> Any:
        """A copy of a Gymnasium task's `info`."""
        return copy_containers(self._wrapper.game.get_info(self._wrapper.environment))

    @property
    def died(self) -> bool:
        """Whether the agent died. If so, `state` is the state after the respawn."""
        return self._after[3] > self._before[3]

    @property
    def cleared(self) -> bool:
        """Whether the agent reached the goal."""
        return self._wrapper.environment.cleared

    @property
    def ended(self) -> bool:
        """Whether the episode ended."""
        return bool(self._status)


class CustomRewardWrapper(Wrapper):
    """Replaces the reward by the hook's result, and sums the game's reward in `game_return`."""

    _snapshot: _Snapshot

    def __init__(self, environment: Environment, game: Game, function: Function) -> None:
        super().__init__(environment)
        self.game, self._function, self.game_return = game, function, 0.0
        self._state_fields = game.state_fields

    def reset(self, level: Level, start: int = 0) -> bytes:
        self.game_return = 0.0
        return self._take_snapshot(self.environment.reset(level, start))

    def step(self, action: Action) -> tuple[bytes, float, int]:
        env: Any = self.environment
        observation, reward, status = env.step(action)
        self.game_return += reward
        step = RewardStep()
        step.reward, step._action, step._status = reward, action, status
        step._wrapper, step._before = self, self._snapshot
        state = self._state_fields and env.state
        step._after = self._snapshot = observation, state, env.reward_totals(), env.deaths
        try:
            custom_reward = self._function(step)
        except Exception as error:
            raise make_code_error("reward", error) from error
        if type(custom_reward) is not float or custom_reward - custom_reward:  # NaN unless finite
            custom_reward = _validate_reward(custom_reward)
        return observation, custom_reward, status

    def to_named_state(self, state: Sequence[int]) -> Any:
        if not self._state_fields:
            raise AttributeError(f"{self.game.name} has no named state. Read step.observation.")
        return tuple.__new__(_make_named_tuple(self._state_fields), state)

    def save(self) -> list[Any]:
        return [self.game_return, *self.environment.save()]

    def restore(self, level: Level, saved: Sequence[Any]) -> bytes:
        validate_type(saved[0], float)
        self.game_return = saved[0]
        return self._take_snapshot(self.environment.restore(level, saved[1:]))

    def _take_snapshot(self, observation: bytes) -> bytes:
        env: Any = self.environment
        state = self._state_fields and env.state
        self._snapshot = observation, state, env.reward_totals(), env.deaths
        return observation


class CustomRewardGame(TransformedGame):
    has_custom_reward = True

    def __init__(self, game: Game, function: Function) -> None:
        super().__init__(game, bytes)
        self._function = function

    def environment(self, limits: Limits) -> Environment:
        return CustomRewardWrapper(self.game.environment(limits), self.game, self._function)


@cache
def _make_named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("Named", fields, rename=True)


def _validate_reward(reward: Any) -> float:
    """Return `reward` as a float. Raise CodeError unless it is one finite number."""
    try:
        if not isinstance(reward, str) and math.isfinite(value := float(reward)):
            return value
    except TypeError, ValueError, OverflowError:
        pass
    raise CodeError(f"reward must return one finite number, not {reward!r:.60}.")
