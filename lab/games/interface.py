"""The interface that a game provides to the learners, the evaluator and the page."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple, Protocol, TypedDict, TypeGuard

from lab.errors import LabError
from lab.layout import Layout

RUNNING: Final = 0
TERMINATED: Final = 1
"""The episode reached a terminal state."""
TRUNCATED: Final = 2
"""The episode timed out in a non-terminal state, so learners bootstrap from that state."""

Split = Literal["training", "validation", "held-out"]
SPLITS: Final[tuple[Split, ...]] = ("training", "validation", "held-out")

SeedEffect = Literal["fixes", "none", "loose"]
"""How an episode depends on its level, for a given sequence of actions.

"fixes": the level determines the episode. "none": all levels give the same episodes. "loose": one
level gives different episodes.
"""

DEFAULT_MAX_ENVS: Final = 128

Action = int | list[float]
"""The index of a discrete action, or one value per continuous dimension (see `bounds`)."""

GameState = tuple[int, ...]
"""The `state` of an environment or a playthrough. See `GameDefaults.has_start_states`."""


class Origin(NamedTuple):
    """The split and the seed from which a level was generated."""

    split: Split
    seed: int

    @classmethod
    def from_id(cls, level_id: int) -> Origin:
        """Return the origin for which `encode_level_id` gives `level_id`."""
        return cls(SPLITS[level_id % len(SPLITS)], level_id // len(SPLITS))


def encode_level_id(split: Split, seed: int) -> int:
    """Return an integer that is unique to the pair of `split` and `seed`."""
    if not 0 <= seed < 2**53:
        raise LabError(f"A level's seed must be from 0 to {2**53 - 1}, not {seed}.")
    return seed * len(SPLITS) + SPLITS.index(split)


def require_valid_episode(saved: Sequence[int], in_range: bool) -> None:
    """Raise ValueError unless `in_range` holds and `saved` contains only integers.

    `Environment.restore` uses this instead of `lab.state`, because Play must not import numpy.
    """
    if not (in_range and all(isinstance(value, int) for value in saved)):
        raise ValueError(f"Saved episode is {saved!r:.80}; expected integers within range.")


def compute_digest(content: str) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 hash of `content`."""
    return hashlib.sha256(content.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Limits:
    """The counts of deaths, decisions without progress and decisions that end an episode."""

    deaths: int
    stalled: int
    decisions: int


class Lesson(NamedTuple):
    """A level in Play's menu. Its `id` is that of its scene."""

    name: str
    id: str
    text: str
    title: str
    lesson: str


class Size(TypedDict):
    width: int
    height: int


class Scene(TypedDict):
    """The data from which the canvas draws a level. Each game adds its own fields."""

    game: str
    id: str
    """Scenes with equal ids are equal."""
    name: str
    ticksPerSecond: int


class Level(Protocol):
    @property
    def game(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def text(self) -> str:
        """The complete serialised level, which `Game.parse_level` accepts."""

    @property
    def digest(self) -> str:
        """A hash of the level's content."""

    @property
    def origin(self) -> Origin | None:
        """The generator's split and seed, or None if they are unknown."""

    @property
    def columns(self) -> bytes:
        """A fingerprint for near-duplicate detection, with one byte per column.

        Raising a column adds to its byte, modulo 255, and an empty column is 0. The fingerprint is
        empty in a game whose levels have no columns.
        """

    @property
    def starts(self) -> int:
        """The number of positions at which an episode can begin. Index 0 is the level's start."""


class Death(NamedTuple):
    cause: str
    column: int
    row: int
    progress: float


class DeathRecord(Protocol):
    """A cheap record of a death, whose cause is computed only when a report needs it."""

    def explain(self) -> Death: ...


class Environment(Protocol):
    """Runs one episode at a time, with compact observations. It never resets itself."""

    @property
    def cleared(self) -> bool: ...

    @property
    def deaths(self) -> int: ...

    @property
    def decisions(self) -> int: ...

    @property
    def progress(self) -> float: ...

    @property
    def fatalities(self) -> Sequence[DeathRecord]:
        """One record per death since the reset. It is empty if the game has no such records."""

    def reset(self, level: Any, start: Any = 0) -> bytes:
        """Begin an episode at position `start` of `level`, and return the observation.

        `start` is an index below `level.starts`, or a GameState if the game `has_start_states`.
        """

    def step(self, action: Any) -> tuple[bytes, float, int]:
        """Apply an Action. Return the observation, reward and RUNNING, TERMINATED or TRUNCATED."""

    def reward_totals(self) -> Sequence[float]:
        """Return a running total per reward term. Its change over a step is the term's reward."""

    def save(self) -> list[Any]:
        """Return the episode's state as a JSON-compatible list."""

    def restore(self, level: Any, saved: Sequence[Any]) -> bytes:
        """Continue the episode on `level` that `save` returned, and return the observation."""


class Playthrough(Protocol):
    """A tick-by-tick simulation of one level, for human play and for replays."""

    deaths: int
    completed: bool
    inputs: bytearray
    """The effective buttons of each tick. Between decisions, an agent repeats the last entry."""
    pose_fields: tuple[str, ...]

    @property
    def at_decision(self) -> bool:
        """Whether an agent would decide before the next tick."""

    @property
    def episode_return(self) -> float:
        """At a decision, the sum of the rewards that an Environment would have given so far."""

    @property
    def column(self) -> int:
        """The position along the level. A teacher is past an obstacle once this exceeds its own."""

    @property
    def is_stable(self) -> bool:
        """Whether control can safely pass between an agent and a teacher now."""

    def tick(self, nibble: int) -> object: ...

    def observe(self) -> bytes: ...

    def pose(self) -> tuple[int, ...]:
        """Return the values of `pose_fields`, from which the canvas draws the current tick."""


class GameDefaults(Protocol):
    """The optional members of `Game`, with their default values. Games inherit from this class."""

    bounds: tuple[tuple[float, float], ...] = ()
    """The (low, high) range of each continuous action dimension, to which environments clip.

    It is empty for discrete actions. Otherwise, `actions` names the dimensions.
    """
    observation_codec: Any = None
    """The `lab.games.spaces.ObservationCodec` of a Gymnasium task, or None."""
    action_codec: Any = None
    """The `lab.games.spaces.ActionCodec` of a Gymnasium task, or None."""
    compute_action_mask: Callable[[Any], Any] | None = None
    """Maps a Gymnasium observation to its mask, if the task is built in and has such a function."""
    serialised_spaces: str = ""
    """A Gymnasium task's spaces, for model files. It is empty if Gymnasium includes the task."""
    state_fields: tuple[str, ...] = ()
    """The names of the elements of `environment.state`, if the environments have that tuple."""
    warnings: tuple[str, ...] = ()
    """The messages that a training run shows to the user."""
    has_custom_reward: bool = False
    has_start_states: bool = False
    """Whether `Environment.reset` accepts a value of `environment.state` as its `start`.

    The first element of that tuple must be the position along the level.
    """
    memory_target_count: int = 0
    """The length of `environment.get_memory_targets()`, or 0 if environments lack that method."""

    def parse_level(self, text: str, name: str) -> Level: ...

    def parse_stored_level(self, text: str, name: str) -> Level:
        """Parse level text from a demo, a report or the library as it was parsed when stored.

        A game overrides this method if its import rules have changed since.
        """
        return self.parse_level(text, name)

    def get_info(self, environment: Any) -> Any:
        """Return the Gymnasium `info` of the last step of `environment`."""
        return {}

    def reports_success(self, environment: Any) -> bool:
        """Return whether the last step of `environment` reported `is_success`, true or false."""
        return False


class Game(GameDefaults, Hashable, Protocol):
    """The members that training and evaluation require."""

    name: str
    engine_version: int
    layout: Layout
    actions: tuple[str, ...]
    reward_terms: tuple[str, ...]
    limits: Limits
    """The limits of an evaluation episode."""
    has_goal: bool
    """Whether a level can be cleared. Otherwise, a model is evaluated by its return."""
    copies: int
    """The maximum number of open environments, in addition to those of a run's settings."""

    @property
    def seed_effect(self) -> SeedEffect:
        """How episodes depend on levels. A level counts as unseen only if this is "fixes"."""

    @property
    def generator_version(self) -> int: ...

    @property
    def styles(self) -> tuple[str, ...]:
        """The generator's styles. If there are none, `generate` ignores its `style`."""

    @property
    def heuristic(self) -> Callable[[], Any] | None:
        """A factory for the game's rule-based Policy, or None."""

    def environment(self, limits: Limits) -> Environment: ...

    def campaign(self) -> Sequence[Level]: ...

    def generate(self, split: Split, seed: int, difficulty: float, style: str) -> Level:
        """Return a generated level. Levels of different splits are never equal."""


class Playable(Game, Protocol):
    """The additional members that demos and the page require. See `require_playable`."""

    buttons: tuple[tuple[str, int], ...]
    """The name of each button and its bit mask within a nibble."""
    nibbles: tuple[int, ...]
    """The buttons that each action presses."""

    def playthrough(self, level: Any, start: int = 0) -> Playthrough: ...

    def inputs_of(self, level: Any, actions: bytes, start: int = 0) -> bytes:
        """Expand an episode's `actions` to one nibble per tick."""

    def intent(self, nibbles: bytes) -> int:
        """Return the action that best matches a player's `nibbles` during one decision."""

    def retrace(self, level: Any, inputs: bytes, start_tick: int = 0) -> Iterator[bytes]:
        """Search for actions that follow a player's `inputs` from `start_tick` on, with no death.

        The generator yields b"" between slices of work, and finally the actions, if it finds any.
        """

    def scene(self, level: Any) -> Scene: ...

    def lessons(self) -> Sequence[Lesson]: ...

    def practice(self, seed: int, difficulty: float, style: str) -> Level:
        """Return a generated level to record on. Demos may be cloned, so it is a training level."""


class Editable(Game, Protocol):
    """A game whose levels can evolve."""

    def edit_level(
        self, level: Any, count: int, rng: Callable[[], float], name: str, columns: int
    ) -> tuple[Level, list[str]] | None:
        """Crop `level` to at most `columns` columns and apply `count` random edits.

        Return the new level and the names of the edits, or None if the result is invalid.
        """

    def join_levels(self, levels: Sequence[Any], name: str) -> Level | None:
        """Return one level that passes through all of `levels`, or None if it would be invalid."""

    def load_edited_validation_levels(self) -> Sequence[Level]:
        """Return fixed levels, edited from the validation split, that the solver can clear."""


class Search(Protocol):
    """A deterministic search for actions that clear a level without a death."""

    expanded: int
    actions: list[int] | None

    @property
    def is_finished(self) -> bool: ...

    def advance(self, states: int) -> object:
        """Expand at most `states` more states."""


class Solvable(Game, Protocol):
    def make_search(self, level: Any, budget: int) -> Search:
        """Return a search of `level` that expands at most `budget` states."""


def is_solvable(game: Game) -> TypeGuard[Solvable]:
    return hasattr(game, "make_search")


def is_editable(game: Game) -> TypeGuard[Editable]:
    return hasattr(game, "edit_level")


def is_playable(game: Game) -> TypeGuard[Playable]:
    return hasattr(game, "playthrough")


def require_playable(game: Game) -> Playable:
    if not is_playable(game):
        raise LabError(
            f"{game.name} is not played tick by tick with buttons, so it has no demo files and no "
            "human play. To store a model's episodes of it, use `skyline dataset`."
        )
    return game


def resolve_style(game: Game, requested_style: str) -> str:
    """Return `requested_style`, or the game's first style if it is empty.

    Raise LabError for an unknown style, unless the game has no styles.
    """
    style = requested_style or next(iter(game.styles), "")
    if game.styles and style not in game.styles:
        raise LabError(f"style must be one of {', '.join(game.styles)}, not {style!r}.", "style")
    return style
