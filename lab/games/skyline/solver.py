"""Searches for a sequence of agent actions that clears a level without a death.

The search merges similar states, so a failed search does not prove that a level is impossible.
"""

from heapq import heappop, heappush
from typing import Final

from lab.games.skyline.level import Level
from lab.games.skyline.physics import (
    COMPLETED,
    DIED,
    NIBBLES,
    TICKS_PER_DECISION,
    State,
    X,
    advance_state,
    make_spawn_state,
)

DEFAULT_BUDGET: Final = 200_000
SEARCHING: Final = "searching"
CLEARED: Final = "cleared"
NOT_FOUND: Final = "not found within the budget"

# The costs, in units of x, of each earlier expansion in a state's tile and of each elapsed tick.
_REVISIT_COST: Final = 96
_TICK_COST: Final = 4

_Path = tuple["_Path", int] | None
"""A linked list: the preceding path and the last action."""


class Search:
    """A best-first search toward the right, which expands at most `budget` states.

    A tile's cost grows with each expansion in it, so the search backs out of dead ends.
    """

    def __init__(self, level: Level, budget: int = DEFAULT_BUDGET, start: int = 0) -> None:
        self.level = level
        self.budget = budget
        self.expanded = 0
        self.status: str = SEARCHING
        self.actions: list[int] | None = None
        state = make_spawn_state(level, start)
        self.furthest_column = state[X] >> 8
        self._visited: set[tuple[int, ...]] = set()
        # Each tile has a heap of open states, and the frontier is a heap of the tiles with any.
        self._open_states: dict[tuple[int, int], list[tuple[int, int, State, _Path]]] = {}
        self._visit_counts: dict[tuple[int, int], int] = {}
        self._frontier: list[tuple[int, tuple[int, int]]] = []
        self._push_state(state, None)

    @property
    def is_finished(self) -> bool:
        return self.status != SEARCHING

    def advance(self, states: int) -> str:
        """Expand at most `states` more states, and return the status."""
        expansion_limit = self.expanded + states
        while self.status == SEARCHING:
            if not self._frontier or self.expanded >= self.budget:
                self.status = NOT_FOUND
            elif self.expanded >= expansion_limit:
                break
            else:
                self._expand_next()
        return self.status

    def _expand_next(self) -> None:
        _, tile = heappop(self._frontier)
        _, _, state, path = heappop(self._open_states[tile])
        self.expanded += 1
        self.furthest_column = max(self.furthest_column, tile[0])
        self._visit_counts[tile] = self._visit_counts.get(tile, 0) + 1
        if self._open_states[tile]:
            self._push_tile(tile)
        for action, nibble in enumerate(NIBBLES):
            successor, outcome, _ = advance_state(self.level, state, nibble, TICKS_PER_DECISION)
            if outcome == COMPLETED:
                self.status, self.actions = CLEARED, _reconstruct_actions((path, action))
                return
            if outcome != DIED:
                self._push_state(successor, (path, action))

    def _push_state(self, state: State, path: _Path) -> None:
        x, y, vx, vy, _, coyote_ticks, _, dash_ticks, cooldown, dash_charge, jump_held, t, _ = state
        tile = ((x + 96) >> 8, (y + 112) >> 8)
        drone_phase = (t & 127) >> 3 if self.level.drones_in_reach[tile[0]] else 0
        can_dash = dash_charge and cooldown <= 1
        state_key = (
            x >> 6,
            y >> 6,
            vx >> 4,
            vy >> 4,
            coyote_ticks > 0,
            dash_ticks,
            dash_charge,
            can_dash,
            jump_held,
            drone_phase,
        )
        if state_key in self._visited:
            return
        self._visited.add(state_key)
        heap = self._open_states.setdefault(tile, [])
        # Within a tile, the state with the most remaining mobility is expanded first.
        mobility_score = (
            512 * (coyote_ticks > 0) + 256 * dash_charge + (x & 255) - 2 * vy - 4 * cooldown
        )
        heappush(heap, (_TICK_COST * t - mobility_score, len(self._visited), state, path))
        if len(heap) == 1:
            self._push_tile(tile)

    def _push_tile(self, tile: tuple[int, int]) -> None:
        cost = _REVISIT_COST * self._visit_counts.get(tile, 0) - 256 * tile[0]
        heappush(self._frontier, (cost, tile))


def _reconstruct_actions(path: _Path) -> list[int]:
    actions = []
    while path:
        path, action = path
        actions.append(action)
    return actions[::-1]


def solve(level: Level, budget: int = DEFAULT_BUDGET, start: int = 0) -> list[int] | None:
    """Return one action per decision, or None if no solution is found within `budget`."""
    search = Search(level, budget, start)
    search.advance(budget)
    return search.actions
