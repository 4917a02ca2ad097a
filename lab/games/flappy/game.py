"""Flappy's implementation of the Playable interface."""

from collections.abc import Iterator
from typing import Final

from lab.errors import LabError
from lab.games.flappy.course import Course, parse_course
from lab.games.flappy.environment import REWARD_TERMS, FlappyEnvironment
from lab.games.flappy.physics import ACTIONS, ENGINE_VERSION, FLAP, LAYOUT
from lab.games.flappy.playthrough import FlappyPlaythrough, build_scene
from lab.games.interface import (
    DEFAULT_MAX_ENVS,
    GameDefaults,
    Lesson,
    Limits,
    Scene,
    SeedEffect,
    Split,
    compute_digest,
    encode_level_id,
)
from lab.games.level_names import PRACTICE, LevelName
from lab.games.replay import expand_decisions

PIPES_TO_CLEAR: Final = 100
PIPES_TO_PRACTISE: Final = 10

# The lessons have the ids of training courses, because their demos may be cloned.
_LESSONS: Final = {
    Course(0, 150, 5, "flight-01"): ("Fledgling", "Tap to flap, and pass 5 wide pipes."),
    Course(3, 125, 10, "flight-02"): ("Commuter", "Flap low in each gap, and pass 10 pipes."),
    Course(6, 100, 10, "flight-03"): (
        "Needle",
        "Pass 10 pipes with the narrow gaps that models train on.",
    ),
}


class Flappy(GameDefaults):
    name = "flappy"
    engine_version: int = ENGINE_VERSION
    generator_version = 1
    layout = LAYOUT
    actions = tuple(ACTIONS)
    nibbles = tuple(ACTIONS.values())
    buttons: tuple[tuple[str, int], ...] = (("flap", FLAP),)
    reward_terms: tuple[str, ...] = REWARD_TERMS
    limits = Limits(deaths=1, stalled=4500, decisions=4500)
    styles: tuple[str, ...] = ()
    heuristic = None
    has_goal = True
    has_start_states = True
    state_fields: tuple[str, ...] = ("x", "y", "vy", "passed")
    copies = DEFAULT_MAX_ENVS
    seed_effect: SeedEffect = "fixes"

    def environment(self, limits: Limits) -> FlappyEnvironment:
        return FlappyEnvironment(limits)

    def parse_level(self, text: str, name: str) -> Course:
        return parse_course(text, name)

    def campaign(self) -> tuple[Course, ...]:
        return ()

    def generate(self, split: Split, seed: int, difficulty: float, style: str) -> Course:
        return _generate_course(split, seed, difficulty, PIPES_TO_CLEAR)

    def playthrough(self, level: Course, start: int = 0) -> FlappyPlaythrough:
        return FlappyPlaythrough(level)

    def inputs_of(self, level: Course, actions: bytes, start: int = 0) -> bytes:
        nibbles = [self.nibbles[action] for action in actions]
        return expand_decisions(FlappyPlaythrough(level), nibbles)

    def intent(self, nibbles: bytes) -> int:
        return int(FLAP in nibbles)

    def retrace(self, level: Course, inputs: bytes, start_tick: int = 0) -> Iterator[bytes]:
        return iter(())

    def scene(self, level: Course) -> Scene:
        return build_scene(level)

    def lessons(self) -> list[Lesson]:
        return [
            Lesson(course.name, compute_digest(course.text), course.text, *captions)
            for course, captions in _LESSONS.items()
        ]

    def practice(self, seed: int, difficulty: float, style: str) -> Course:
        return _generate_course("training", seed, difficulty, PIPES_TO_PRACTISE)


def _generate_course(split: Split, seed: int, difficulty: float, pipe_count: int) -> Course:
    if not 0 <= difficulty <= 1:
        raise LabError(f"The difficulty must be between 0 and 1, not {difficulty}.")
    name = LevelName(split if pipe_count == PIPES_TO_CLEAR else PRACTICE, seed, difficulty)
    return Course(encode_level_id(split, seed), round(125 - 50 * difficulty), pipe_count, str(name))
