"""Converts a player's route to agent actions, which change only at decision boundaries."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count

from lab.games.skyline.intent import infer_action
from lab.games.skyline.level import Level
from lab.games.skyline.physics import (
    ALIVE,
    CHARGE,
    COMPLETED,
    COOLDOWN,
    COYOTE,
    JUMP_HELD,
    NIBBLES,
    TICKS_PER_DECISION,
    VY,
    State,
    X,
    Y,
    advance_state,
)
from lab.games.skyline.playthrough import Playthrough

_SEGMENT_LENGTH = 128
"""The search expands a limited number of states in each segment of this width, left to right."""
_STATES_PER_SEGMENT = 100
_SEGMENTS_PER_YIELD = 2


def retrace_route(level: Level, inputs: bytes, start_tick: int = 0) -> Iterator[bytes]:
    """Search for actions that stay close to `inputs` from `start_tick` on, without a death.

    They clear `level` if `inputs` do. Otherwise they land in the last column of `inputs` or later.

    The generator yields b"" between slices of work, and finally the actions, if it finds any.
    """
    playthrough = Playthrough(level)
    for nibble in inputs[:start_tick]:
        playthrough.tick(nibble)
    start_state = playthrough.state
    route = _extract_route(playthrough, inputs[start_tick:])
    tie_breaker = count()
    queue: list[tuple[int, float, int, State, bytes]] = [
        (0, 0.0, next(tie_breaker), start_state, b"")
    ]
    visited_by_segment: dict[int, set[State]] = {}
    while queue:
        segment_index, cost, _, state, actions = heappop(queue)
        if (
            segment_index not in visited_by_segment
            and len(visited_by_segment) % _SEGMENTS_PER_YIELD == 0
        ):
            yield b""
        visited_keys, state_key = (
            visited_by_segment.setdefault(segment_index, set()),
            _discretise_state(state),
        )
        if len(visited_keys) == _STATES_PER_SEGMENT or state_key in visited_keys:
            continue
        visited_keys.add(state_key)
        _, player_action = route.get(state[X] >> 5, (0, -1))
        for action, nibble in enumerate(NIBBLES):
            successor, outcome, x = advance_state(level, state, nibble, TICKS_PER_DECISION)
            next_actions = actions + bytes([action])
            has_landed = successor[COYOTE] == 6 and (x + 96) >> 8 >= playthrough.column
            if outcome == COMPLETED or (
                has_landed and outcome == ALIVE and not playthrough.completed
            ):
                yield next_actions
                return
            if outcome == ALIVE:
                player_y, _ = route.get(x >> 5, (successor[Y], -1))
                step_cost = abs(successor[Y] - player_y) / 128 + (action != player_action) + 0.3
                priority = x // _SEGMENT_LENGTH, cost + step_cost, next(tie_breaker)
                heappush(queue, (*priority, successor, next_actions))


def _discretise_state(state: State) -> State:
    """Return a coarse key, so that a segment's budget is spent on distinct routes."""
    return state[Y] >> 6, state[VY] >> 5, state[CHARGE], state[COOLDOWN] > 1, state[JUMP_HELD]


def _extract_route(playthrough: Playthrough, inputs: bytes) -> dict[int, tuple[int, int]]:
    """Play `inputs`, and map x // 32 to the y and the inferred action of the last pass."""
    route = {}
    for tick, nibble in enumerate(inputs):
        state = playthrough.state
        waypoint = (state[Y], infer_action(inputs[tick : tick + TICKS_PER_DECISION - 1]))
        _, _, x = advance_state(playthrough.level, state, nibble, 1)
        for bucket in range(state[X] >> 5, max(x, state[X]) // 32 + 1):
            route[bucket] = waypoint
        playthrough.tick(nibble)
    return route
