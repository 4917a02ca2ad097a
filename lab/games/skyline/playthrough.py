"""The tick-by-tick simulation of a level, for human play, demos and the canvas."""

from typing import Final, Literal, TypedDict

from lab.games.interface import Scene, Size
from lab.games.replay import expand_decisions
from lab.games.skyline.environment import compute_reward_terms
from lab.games.skyline.level import DRONE_PERIOD, TILE, Level
from lab.games.skyline.observation import Observer
from lab.games.skyline.physics import (
    ALIVE,
    CHECKPOINTS,
    COMPLETED,
    COYOTE,
    DIED,
    RUNNER_HEIGHT,
    RUNNER_WIDTH,
    TICKS_PER_DECISION,
    TICKS_PER_SECOND,
    X,
    advance_state,
    make_spawn_state,
)

POSE_FIELDS: Final = (
    *("x", "y", "vx", "vy", "facing", "grounded", "dashing"),
    *("t", "checkpoints", "deaths", "completed"),
)


class Playthrough:
    pose_fields: tuple[str, ...] = POSE_FIELDS

    def __init__(self, level: Level, start: int = 0) -> None:
        self.level = level
        self.state = make_spawn_state(level, start)
        self.deaths = 0
        self.completed = False
        self.inputs = bytearray()
        self._ticks_to_decision = 0
        self._observer = Observer(level)
        self._spawn_state, self._max_x, self._decision_count = self.state, self.state[X], 0

    @property
    def at_decision(self) -> bool:
        """Whether an agent would decide before the next tick."""
        return self._ticks_to_decision == 0

    @property
    def column(self) -> int:
        return (self.state[X] + RUNNER_WIDTH // 2) // TILE

    @property
    def is_stable(self) -> bool:
        """Whether the runner stands on the ground."""
        return self.state[COYOTE] == 6

    @property
    def episode_return(self) -> float:
        x_gain = self._max_x - self._spawn_state[X]
        checkpoint_count = self.state[CHECKPOINTS] - self._spawn_state[CHECKPOINTS]
        event_counts = (checkpoint_count, self.completed, self.deaths)
        return sum(compute_reward_terms(self._decision_count, x_gain, *event_counts))

    def tick(self, nibble: int) -> int:
        """Simulate one tick with the buttons `nibble`, and return ALIVE, DIED or COMPLETED."""
        self.state, outcome, x = advance_state(self.level, self.state, nibble, 1)
        self.inputs.append(nibble)
        self.deaths += outcome == DIED
        self.completed = outcome == COMPLETED
        remaining_ticks = (self._ticks_to_decision - 1) % TICKS_PER_DECISION
        self._ticks_to_decision = remaining_ticks if outcome == ALIVE else 0
        if not self._ticks_to_decision:
            self._max_x, self._decision_count = max(self._max_x, x), self._decision_count + 1
        return outcome

    def observe(self) -> bytes:
        return self._observer.observe(self.state)

    def pose(self) -> tuple[int, ...]:
        """Return the values of POSE_FIELDS."""
        x, y, vx, vy, facing, coyote_ticks, _, dash_ticks, _, _, _, t, checkpoint_count = self.state
        is_grounded, is_dashing = int(coyote_ticks == 6), int(dash_ticks > 0)
        counts = (t, checkpoint_count, self.deaths, int(self.completed))
        return (x, y, vx, vy, facing, is_grounded, is_dashing, *counts)


def expand_nibbles(level: Level, nibbles: list[int], start: int = 0) -> bytes:
    """Expand `nibbles`, one per decision, to one nibble per tick."""
    return expand_decisions(Playthrough(level, start), nibbles)


class DronePath(TypedDict):
    kind: Literal["h", "v"]
    path: list[int]


class SkylineScene(Scene):
    rows: list[str]
    tile: int
    runner: Size
    checkpoints: list[list[int]]
    drones: list[DronePath]


def build_scene(level: Level) -> SkylineScene:
    return {
        "game": level.game,
        "id": level.digest,
        "name": level.name,
        "rows": level.text.split(),
        "tile": TILE,
        "runner": {"width": RUNNER_WIDTH, "height": RUNNER_HEIGHT},
        "ticksPerSecond": TICKS_PER_SECOND,
        "checkpoints": [list(tile) for tile in level.checkpoints],
        "drones": [
            {
                "kind": "h" if drone.horizontal else "v",
                "path": [
                    coordinate for t in range(DRONE_PERIOD) for coordinate in drone.get_centre(t)
                ],
            }
            for drone in level.drones
        ],
    }
