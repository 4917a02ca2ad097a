"""Skyline Run's environment: decisions, rewards, termination and truncation."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import add
from typing import Final

from lab.games.interface import RUNNING, TERMINATED, TRUNCATED, Limits, require_valid_episode
from lab.games.skyline.death import FatalDecision
from lab.games.skyline.level import TILE, Level
from lab.games.skyline.observation import Observer
from lab.games.skyline.physics import (
    CHECKPOINTS,
    COMPLETED,
    DIED,
    NIBBLES,
    TICKS_PER_DECISION,
    State,
    X,
    advance_state,
    is_valid_state,
    make_spawn_state,
)

EVALUATION_LIMITS: Final = Limits(deaths=3, stalled=150, decisions=4500)
REWARD_TERMS: Final = ("time", "progress", "checkpoint", "goal", "death")
MEMORY_TARGET_COUNT: Final = 5
_STALL_SCALE: Final = 20
_DISTANCE_SCALE: Final = 160 * TILE


def compute_reward_terms(
    decisions: int, x_gain: int, checkpoints: int, goals: int, deaths: int
) -> tuple[float, ...]:
    """Return the reward terms in the order of REWARD_TERMS, for the given event counts.

    `x_gain` is the increase of the episode's maximum x, in engine units.
    """
    return -0.01 * decisions, x_gain / TILE, 2 * checkpoints, 20 * goals, -2 * deaths


@cache
def _compute_step_reward(x_gain: int, checkpoint_count: int, outcome: int) -> float:
    """Return the reward of one decision. `sum` would round differently across Python versions."""
    return reduce(
        add,
        compute_reward_terms(1, x_gain, checkpoint_count, outcome == COMPLETED, outcome == DIED),
    )


class SkylineEnvironment:
    level: Level
    state: State
    cleared: bool
    deaths: int
    decisions: int
    fatalities: tuple[FatalDecision, ...]
    _max_x: int
    _max_x_since_spawn: int
    _stall_deadline: int
    _observe: Callable[[State], bytes]

    def __init__(self, limits: Limits = EVALUATION_LIMITS) -> None:
        self._limits = limits

    def reset(self, level: Level, start: int | State = 0) -> bytes:
        state = start if isinstance(start, tuple) else make_spawn_state(level, start)
        x = state[X]
        return self._load_state(level, [0, 0, 0, x, x, self._limits.stalled, *state])

    def step(self, action: int) -> tuple[bytes, float, int]:
        previous_state = self.state
        state, outcome, x = advance_state(
            self.level, previous_state, NIBBLES[action], TICKS_PER_DECISION
        )
        self.state = state
        self.decisions = decision_count = self.decisions + 1

        x_gain = 0
        if x > self._max_x_since_spawn:
            self._max_x_since_spawn = x
            self._stall_deadline = decision_count + self._limits.stalled
        if x > self._max_x:
            x_gain, self._max_x = x - self._max_x, x
        reward = _compute_step_reward(
            x_gain, state[CHECKPOINTS] - previous_state[CHECKPOINTS], outcome
        )

        status: int = RUNNING
        if outcome == DIED:
            self.deaths += 1
            self.fatalities += (FatalDecision(self.level, previous_state, NIBBLES[action]),)
            self._max_x_since_spawn = state[X]
            self._stall_deadline = decision_count + self._limits.stalled
            if self.deaths >= self._limits.deaths:
                status = TERMINATED
        elif outcome:
            self.cleared = True
            status = TERMINATED
        if (
            decision_count >= self._stall_deadline or decision_count >= self._limits.decisions
        ) and not status:
            status = TRUNCATED
        return self._observe(state), reward, status

    @property
    def progress(self) -> float:
        if self.cleared:
            return 1.0
        start_x = make_spawn_state(self.level)[X]
        return min((self._max_x - start_x) / (self.level.goal[0] * TILE - start_x), 1.0)

    def get_memory_targets(self) -> tuple[float, ...]:
        """Return MEMORY_TARGET_COUNT facts of the episode that no observation shows, in [0, 1].

        They are: at least one death, at least two, the decisions without progress, the distance
        from the spawn, and the distance to the furthest position. After a death, the furthest
        position is usually where the runner died.
        """
        x, deaths = self.state[X], self.deaths
        stalled_decisions = self.decisions + self._limits.stalled - self._stall_deadline
        spawn_x = self.level.spawns[self.state[CHECKPOINTS]][0] * TILE
        return (
            deaths > 0,
            deaths > 1,
            stalled_decisions / (stalled_decisions + _STALL_SCALE),
            min(abs(x - spawn_x) / _DISTANCE_SCALE, 1),
            min(max(self._max_x - x, 0) / _DISTANCE_SCALE, 1),
        )

    def reward_totals(self) -> Sequence[float]:
        checkpoint_count = self.state[CHECKPOINTS]
        return compute_reward_terms(
            self.decisions, self._max_x, checkpoint_count, self.cleared, self.deaths
        )

    def save(self) -> list[int]:
        counts = [self.cleared, self.deaths, self.decisions]
        return [*counts, self._max_x, self._max_x_since_spawn, self._stall_deadline, *self.state]

    def restore(self, level: Level, saved: Sequence[int]) -> bytes:
        require_valid_episode(
            saved, min(saved[:6]) >= 0 and is_valid_state(level, tuple(saved[6:]))
        )
        return self._load_state(level, saved)

    def _load_state(self, level: Level, saved: Sequence[int]) -> bytes:
        self.level = level
        self.fatalities = ()
        self.cleared = bool(saved[0])
        self.deaths, self.decisions = saved[1:3]
        self._max_x, self._max_x_since_spawn, self._stall_deadline = saved[3:6]
        self.state = tuple(saved[6:])
        self._observe = Observer(level).observe
        return self._observe(self.state)
