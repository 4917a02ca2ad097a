"""The tick-by-tick simulation of a course, for human play, demos and the canvas."""

from lab.games.flappy.course import FIRST_PIPE_X, HEIGHT, PIPE_SPACING, PIPE_WIDTH, Course
from lab.games.flappy.physics import (
    BIRD_SIZE,
    FLAP,
    PASSED,
    SPAWN_STATE,
    SPEED,
    SURVIVAL_REWARD_PER_TICK,
    TICKS_PER_DECISION,
    TICKS_PER_SECOND,
    X,
    advance_state,
    encode_observation,
)
from lab.games.interface import Scene, Size, compute_digest


class FlappyPlaythrough:
    """A Playthrough in which a crash restarts the course.

    A held button flaps only once, so `inputs` contains only the ticks on which it was pressed.
    """

    pose_fields: tuple[str, ...] = ("x", "y", "vy", "passed", "flapped", "t", "deaths", "completed")

    def __init__(self, level: Course) -> None:
        self.level = level
        self.state = SPAWN_STATE
        self.deaths = 0
        self.completed = False
        self.inputs = bytearray()
        self.episode_return = 0.0
        self._held_buttons = 0
        self._ticks_since_spawn = 0

    @property
    def at_decision(self) -> bool:
        return self.completed or self._ticks_since_spawn % TICKS_PER_DECISION == 0

    @property
    def column(self) -> int:
        """The index of the next pipe."""
        return self.state[PASSED]

    @property
    def is_stable(self) -> bool:
        """Whether the bird is at least half a second from the next pipe."""
        pipe_distance = FIRST_PIPE_X + self.column * PIPE_SPACING - self.state[X] - BIRD_SIZE
        return pipe_distance >= SPEED * TICKS_PER_SECOND // 2

    def tick(self, nibble: int) -> None:
        pressed_buttons, self._held_buttons = nibble & FLAP & ~self._held_buttons, nibble
        self.inputs.append(pressed_buttons)
        previous_pipe_count = self.state[PASSED]
        self.state, has_crashed = advance_state(self.level, self.state, bool(pressed_buttons), 1)
        survival_reward = 0 if has_crashed else SURVIVAL_REWARD_PER_TICK
        self.episode_return += self.state[PASSED] - previous_pipe_count + survival_reward
        self._ticks_since_spawn += 1
        self.completed = self.state[PASSED] == self.level.pipe_count
        if has_crashed:
            self.deaths += 1
            self.state, self._held_buttons, self._ticks_since_spawn = SPAWN_STATE, 0, 0

    def observe(self) -> bytes:
        return encode_observation(self.level, self.state)

    def pose(self) -> tuple[int, ...]:
        has_flapped = int(any(self.inputs[-1:]))
        return (*self.state, has_flapped, len(self.inputs), self.deaths, int(self.completed))


class FlappyScene(Scene):
    height: int
    bird: Size
    pipeWidth: int
    gap: int
    pipes: list[list[int]]
    """The x of each pipe's left edge and the y of its gap's centre."""


def build_scene(course: Course) -> FlappyScene:
    return {
        "game": course.game,
        "id": compute_digest(course.text),
        "name": course.name,
        "height": HEIGHT,
        "bird": {"width": BIRD_SIZE, "height": BIRD_SIZE},
        "ticksPerSecond": TICKS_PER_SECOND,
        "pipeWidth": PIPE_WIDTH,
        "gap": course.gap,
        "pipes": [
            [FIRST_PIPE_X + index * PIPE_SPACING, centre_y]
            for index, centre_y in enumerate(course.gap_centres[: course.pipe_count])
        ],
    }
