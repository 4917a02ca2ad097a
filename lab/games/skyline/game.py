"""Skyline Run's implementation of the Playable, Editable and Solvable interfaces.

Play's boot waits for this module, so slow imports such as the generator are deferred.
"""

from collections.abc import Callable, Iterator, Sequence

from lab.games.interface import (
    DEFAULT_MAX_ENVS,
    GameDefaults,
    Lesson,
    Limits,
    Scene,
    Search,
    SeedEffect,
    Split,
)
from lab.games.skyline.campaign import campaign, load_lessons
from lab.games.skyline.environment import (
    EVALUATION_LIMITS,
    MEMORY_TARGET_COUNT,
    REWARD_TERMS,
    SkylineEnvironment,
)
from lab.games.skyline.importer import choose_outermost_endpoints
from lab.games.skyline.intent import infer_action
from lab.games.skyline.level import Level, parse_level
from lab.games.skyline.observation import LAYOUT
from lab.games.skyline.physics import (
    ACTIONS,
    DASH,
    ENGINE_VERSION,
    JUMP,
    LEFT,
    NIBBLES,
    RIGHT,
    STATE_FIELDS,
)
from lab.games.skyline.playthrough import Playthrough, build_scene, expand_nibbles


class Skyline(GameDefaults):
    name = "skyline"
    engine_version: int = ENGINE_VERSION
    layout = LAYOUT
    actions = tuple(ACTIONS)
    nibbles = NIBBLES
    buttons = tuple({"left": LEFT, "right": RIGHT, "jump": JUMP, "dash": DASH}.items())
    reward_terms: tuple[str, ...] = REWARD_TERMS
    limits = EVALUATION_LIMITS
    has_goal = True
    has_start_states = True
    memory_target_count: int = MEMORY_TARGET_COUNT
    state_fields: tuple[str, ...] = STATE_FIELDS
    copies = DEFAULT_MAX_ENVS
    seed_effect: SeedEffect = "fixes"

    @property
    def generator_version(self) -> int:
        from lab.games.skyline.generator import GENERATOR_VERSION

        return GENERATOR_VERSION

    @property
    def styles(self) -> tuple[str, ...]:
        from lab.games.skyline.generator import STYLES

        return STYLES

    def heuristic(self) -> object:
        from lab.games.skyline.heuristic.policy import HeuristicPolicy

        return HeuristicPolicy()

    def environment(self, limits: Limits) -> SkylineEnvironment:
        return SkylineEnvironment(limits)

    def parse_level(self, text: str, name: str) -> Level:
        return parse_level(text, name)

    def parse_stored_level(self, text: str, name: str) -> Level:
        return parse_level(text, name, choose_outermost_endpoints)

    def campaign(self) -> tuple[Level, ...]:
        return campaign()

    def generate(self, split: Split, seed: int, difficulty: float, style: str) -> Level:
        from lab.games.skyline.generator import generate

        return generate(split, seed, difficulty, style)

    def playthrough(self, level: Level, start: int = 0) -> Playthrough:
        return Playthrough(level, start)

    def inputs_of(self, level: Level, actions: bytes, start: int = 0) -> bytes:
        return expand_nibbles(level, [NIBBLES[action] for action in actions], start)

    def retrace(self, level: Level, inputs: bytes, start_tick: int = 0) -> Iterator[bytes]:
        from lab.games.skyline.retrace import retrace_route

        return retrace_route(level, inputs, start_tick)

    def make_search(self, level: Level, budget: int) -> Search:
        from lab.games.skyline import solver

        return solver.Search(level, budget)

    def edit_level(
        self, level: Level, count: int, rng: Callable[[], float], name: str, columns: int
    ) -> tuple[Level, list[str]] | None:
        from lab.games.skyline.edits import edit_level

        return edit_level(level, count, rng, name, columns)

    def join_levels(self, levels: Sequence[Level], name: str) -> Level | None:
        from lab.games.skyline.edits import join_levels

        return join_levels(levels, name)

    def load_edited_validation_levels(self) -> list[Level]:
        from lab.games.skyline.edits import load_validation_levels

        return load_validation_levels()

    def intent(self, nibbles: bytes) -> int:
        return infer_action(nibbles)

    def scene(self, level: Level) -> Scene:
        return build_scene(level)

    def lessons(self) -> tuple[Lesson, ...]:
        return load_lessons()

    def practice(self, seed: int, difficulty: float, style: str) -> Level:
        return self.generate("training", seed, difficulty, style)
