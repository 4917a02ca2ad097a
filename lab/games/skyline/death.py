"""Computes the cause and the position of a death on demand, for reports."""

from copy import copy
from typing import NamedTuple

from lab.games.interface import Death
from lab.games.skyline.level import TILE, Level
from lab.games.skyline.physics import DIED, RUNNER_HEIGHT, RUNNER_WIDTH, State, Y, advance_state


class FatalDecision(NamedTuple):
    level: Level
    before: State
    nibble: int

    def explain(self) -> Death:
        """Replay the decision tick by tick from the state `before`, and classify the death."""
        level, state, nibble = self
        next_state, outcome, x = advance_state(level, state, nibble, 1)
        while outcome != DIED:
            state = next_state
            next_state, outcome, x = advance_state(level, state, nibble, 1)
        # The engine respawns immediately, so the row comes from the previous tick.
        column, row = (x + RUNNER_WIDTH // 2) // TILE, (state[Y] + RUNNER_HEIGHT // 2) // TILE
        level_without_drones = copy(level)
        level_without_drones.drones_in_reach = [()] * level.width
        if advance_state(level_without_drones, state, nibble, 1)[1] != DIED:
            cause = "drone"
        else:
            cause = "fall" if row >= level.height else "spikes"
        start_column = level.spawns[0][0]
        return Death(
            cause,
            column,
            row,
            min(max((column - start_column) / (level.goal[0] - start_column), 0), 1),
        )
