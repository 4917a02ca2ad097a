"""Flappy's environment: decisions, rewards, termination and truncation."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from lab.games.flappy.course import HEIGHT, Course
from lab.games.flappy.physics import (
    BIRD_SIZE,
    MAX_FALL_SPEED,
    PASSED,
    SPAWN_STATE,
    SPEED,
    SURVIVAL_REWARD_PER_TICK,
    TICKS_PER_DECISION,
    State,
    X,
    advance_state,
    encode_observation,
)
from lab.games.interface import RUNNING, TERMINATED, TRUNCATED, Death, Limits, require_valid_episode

REWARD_TERMS: Final = ("pipe", "survival")


class Crash(NamedTuple):
    course: Course
    state: State

    def explain(self) -> Death:
        """Return the cause of the crash. The result's column is the index of the next pipe."""
        _, y, _, passed_count = self.state
        cause = "ceiling" if y < 0 else "ground" if y > HEIGHT - BIRD_SIZE else "pipe"
        return Death(cause, passed_count, 0, passed_count / self.course.pipe_count)


class FlappyEnvironment:
    """An Environment that ignores `limits.stalled`, because the bird always moves forward."""

    course: Course
    state: State
    cleared: bool
    deaths: int
    decisions: int
    fatalities: tuple[Crash, ...]
    _max_pipes_passed: int
    _total_pipes_passed: int
    _ticks_alive: int

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def reset(self, level: Course, start: int | State = 0) -> bytes:
        state = start if isinstance(start, tuple) else SPAWN_STATE
        return self.restore(level, [0, 0, state[PASSED], 0, 0, *state])

    def step(self, action: int) -> tuple[bytes, float, int]:
        course, previous_state = self.course, self.state
        state, has_crashed = advance_state(course, previous_state, action == 1, TICKS_PER_DECISION)
        self.decisions += 1
        new_pipe_count = state[PASSED] - previous_state[PASSED]
        ticks_alive = (state[X] - previous_state[X]) // SPEED - has_crashed
        self._ticks_alive += ticks_alive
        if new_pipe_count:
            self._total_pipes_passed += new_pipe_count
            self._max_pipes_passed = max(self._max_pipes_passed, state[PASSED])
            self.cleared = state[PASSED] == course.pipe_count

        status: int = RUNNING
        if has_crashed:
            self.deaths += 1
            self.fatalities += (Crash(course, state),)
            state = SPAWN_STATE
        if self.deaths >= self._limits.deaths:
            status = TERMINATED
        # The observation does not identify the last pipe, so a clear is a truncation.
        elif self.cleared or self.decisions >= self._limits.decisions:
            status = TRUNCATED
        self.state = state
        reward = new_pipe_count + ticks_alive * SURVIVAL_REWARD_PER_TICK
        return encode_observation(course, state), reward, status

    @property
    def progress(self) -> float:
        return self._max_pipes_passed / self.course.pipe_count

    def reward_totals(self) -> Sequence[float]:
        return self._total_pipes_passed, self._ticks_alive * SURVIVAL_REWARD_PER_TICK

    def save(self) -> list[int]:
        totals = self._max_pipes_passed, self._total_pipes_passed, self._ticks_alive
        return [self.deaths, self.decisions, *totals, *self.state]

    def restore(self, level: Course, saved: Sequence[int]) -> bytes:
        self.course, self.fatalities = level, ()
        self.deaths, self.decisions = saved[:2]
        self._max_pipes_passed, self._total_pipes_passed, self._ticks_alive = saved[2:5]
        x, y, vy, passed_count = saved[5:]
        is_in_range = abs(vy) <= MAX_FALL_SPEED and passed_count <= level.pipe_count
        require_valid_episode(saved, is_in_range and min(*saved[:5], x, y, passed_count) >= 0)
        self.state, self.cleared = (x, y, vy, passed_count), passed_count == level.pipe_count
        return encode_observation(level, self.state)
