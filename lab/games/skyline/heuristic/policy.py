"""The policy's rules, in priority order. Each move is first simulated in a `WorldModel`."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Final

from lab.games.skyline.heuristic.world_model import Landing, WorldModel

WAIT, LEFT, RUN, JUMP, LEFT_JUMP, RUN_JUMP, DASH = range(7)

Move = tuple[int, ...]

_FULL_JUMP_DECISIONS: Final = 6
_DRONE_PERIOD_DECISIONS: Final = 32


def _make_leap(jump_decisions: int, length: int, *final_actions: int) -> Move:
    """Return a move to the right of `length` decisions, with jump held for `jump_decisions`."""
    jump_actions = [RUN_JUMP] * min(jump_decisions, length)
    return (*jump_actions, *[RUN] * (length - jump_decisions), *final_actions)


_JUMP_DURATIONS: Final = (0, _FULL_JUMP_DECISIONS, 4, 3, 2, 1)
_LEAP_MOVES: Final = (
    *(_make_leap(duration, duration, RUN) for duration in _JUMP_DURATIONS),
    *(
        _make_leap(duration, length, WAIT)
        for length in (9, 7, 6, 5, 4, 3, 2, 1)
        for duration in _JUMP_DURATIONS
    ),
    *(
        (*[RUN_JUMP] * length, *[JUMP] * (_FULL_JUMP_DECISIONS - length), WAIT)
        for length in (4, 3, 2)
    ),
    *(
        (*[JUMP] * rise, *_make_leap(_FULL_JUMP_DECISIONS - rise, 5, end))
        for rise in (2, 4)
        for end in (RUN, WAIT)
    ),
    *(
        _make_leap(duration, length, DASH, RUN, end)
        for duration, lengths in (
            (_FULL_JUMP_DECISIONS, (6, 8, 10, 4, 11)),
            (2, (2, 4)),
            (0, (0, 1, 3)),
        )
        for length in lengths
        for end in (RUN, WAIT)
    ),
)
"""The leaps, simplest first: running jumps, jumps that brake in the air, and jumps with a dash."""
_RUN_UP_MOVES: Final = tuple(
    (*[RUN] * steps, *leap) for steps in (1, 2, 3) for leap in _LEAP_MOVES if leap[0] == RUN_JUMP
)
_CLIMB_MOVES: Final = tuple(
    (*[JUMP] * rise, *[LEFT_JUMP] * (_FULL_JUMP_DECISIONS - rise), end)
    for rise in (_FULL_JUMP_DECISIONS, 4, 2, 0)
    for end in (WAIT, LEFT)
)
_RETREAT_MOVE: Final = (LEFT, LEFT, LEFT)
_BLIND_LEAP: Final = _make_leap(1, 8)
"""A leap for heights from which the ground becomes visible only during the fall."""
_ESCAPE_MOVES: Final = ((WAIT, WAIT), (LEFT, LEFT), (LEFT, WAIT), (RUN, WAIT), *_CLIMB_MOVES)


def _find_first_landing(
    world: WorldModel, moves: Iterable[Move], ahead: float = -99, up: float = -99
) -> Landing | None:
    """Return the first safe landing of `moves` that is at least `ahead` and `up` tiles away."""
    landings = filter(None, map(world.predict_landing, moves))
    return next(
        (landing for landing in landings if landing.ahead >= ahead and landing.up >= up), None
    )


def _plan_forward(world: WorldModel) -> list[int] | None:
    # Lost height is hard to regain, so prefer to climb when a wall is ahead.
    if world.has_wall and (landing := _find_first_landing(world, _LEAP_MOVES, ahead=0, up=1)):
        return landing.actions
    # Run while the path is clear, and jump slightly early to allow for sticky actions.
    if _find_first_landing(world, [(RUN, RUN, RUN)], ahead=0.9, up=0):
        return [RUN]
    if landing := _find_first_landing(world, _LEAP_MOVES, ahead=1.6, up=-1):
        return landing.actions
    if _find_first_landing(world, [(RUN,)], ahead=0.1, up=0):
        return [RUN]
    landing = (
        _find_first_landing(world, _LEAP_MOVES, ahead=1, up=0)
        or _find_first_landing(world, _LEAP_MOVES, ahead=0.5)
        or _find_first_landing(world, _RUN_UP_MOVES, ahead=1)
    )
    return landing.actions if landing else None


class _Planner:
    """The policy's state during one episode."""

    def __init__(self) -> None:
        self._remaining_actions: list[int] = []
        """The remaining actions of the current move."""
        self._expected_motion: tuple[int, ...] = ()
        self._dead_end_count = self._steps_back = self._wait_count = 0

    def choose_action(self, observation: bytes) -> int:
        world = WorldModel(observation)
        planned_actions = self._plan_move(world)
        if not planned_actions and world.has_drone:
            world.set_conservative(False)
            planned_actions = self._plan_move(world)
        action, *self._remaining_actions = planned_actions or self._remaining_actions or [RUN_JUMP]
        self._expected_motion = world.predict_motion(action)
        return action

    def _plan_move(self, world: WorldModel) -> list[int] | None:
        if self._remaining_actions:
            # The landing may be outside the window at the top of a jump, so continue a move whose
            # motion matches the prediction.
            is_as_predicted = world.predict_motion() == self._expected_motion
            is_safe = not world.has_drone or world.exits_window(self._remaining_actions)
            if (is_as_predicted and is_safe) or world.predict_landing(self._remaining_actions):
                return self._remaining_actions
        if world.can_jump:
            return self._plan_from_ground(world)
        landing = _find_first_landing(world, _LEAP_MOVES, ahead=0)
        landing = landing or _find_first_landing(world, _ESCAPE_MOVES)
        return landing.actions if landing else None

    def _plan_from_ground(self, world: WorldModel) -> list[int] | None:
        if not self._steps_back:
            if planned_actions := _plan_forward(world):
                self._wait_count = 0
                return planned_actions
            self._wait_count += 1
            if (
                world.has_drone
                and self._wait_count < _DRONE_PERIOD_DECISIONS
                and _find_first_landing(world, [(WAIT,)])
            ):
                return [WAIT]
            self._dead_end_count += 1
            if self._dead_end_count % 2 == 0 and not world.has_wall:
                return list(_BLIND_LEAP)
            self._steps_back = 2 ** (self._dead_end_count % 4)
        # The path is blocked. Climb if possible, or else retreat by a varying distance and retry.
        self._steps_back -= 1
        if landing := _find_first_landing(world, _CLIMB_MOVES, up=1):
            self._steps_back = 0
            return landing.actions
        retreat_landing = _find_first_landing(world, [_RETREAT_MOVE, *_CLIMB_MOVES], up=0)
        retreat_landing = retreat_landing or _find_first_landing(world, _ESCAPE_MOVES)
        return retreat_landing.actions if retreat_landing else None


class HeuristicPolicy:
    deterministic = True

    def __init__(self) -> None:
        self._planners: dict[int, _Planner] = {}

    def start_episode(self, env_index: int, rng: Random) -> None:
        self._planners[env_index] = _Planner()

    def act(self, env_indices: Sequence[int], observations: Sequence[bytes]) -> list[int]:
        planners = [self._planners[env_index] for env_index in env_indices]
        return list(map(_Planner.choose_action, planners, observations, strict=True))
