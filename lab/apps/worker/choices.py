"""Validates the models and levels that a user selects, before a view uses them."""

import math
import re
from typing import TypedDict

from lab.errors import LabError
from lab.evaluation.suites import EvaluationSettings
from lab.formats.identify import decode_level_text, identify_file
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.games.interface import Game, Level, Playable, is_playable, require_playable
from lab.games.level_names import LevelName, parse_level_name, resolve_level
from lab.library.capabilities import get_capabilities
from lab.library.items import Capability
from lab.settings import build_settings


class LevelText(TypedDict):
    name: str
    text: str


class EpisodeActions(TypedDict):
    game: str
    level: LevelText
    actions: bytes | list[list[float]]
    start: int


class LevelChoice(TypedDict, total=False):
    """A level selection as in a URL.

    A generated level is passed by name, because its text does not identify its split or seed.
    """

    level: str
    """Any level name: see `lab.games.level_names`."""
    file: LevelText
    """A level from the library. It takes precedence over `level`."""
    difficulty: str
    style: str


class ChosenLevel(TypedDict):
    choice: LevelChoice
    digest: str
    scene: str
    """The scene's id. Levels with the same digest can differ, as Flappy's do in length."""
    difficulty: float
    style: str
    lessons: list[tuple[str, str]]
    """The name and title of each of the game's built-in levels."""
    styles: tuple[str, ...]


class Choices:
    def get_model_game(
        self,
        file_bytes: bytes,
        source_name: str,
        expected_game: str | None = None,
        allow_tasks: bool = False,
    ) -> str:
        """Validate the model file `file_bytes`, and return the name of its game.

        Raises LabError if that is not `expected_game`, or is a Gymnasium task without
        `allow_tasks`.
        """
        game = read_model(file_bytes, source_name).game
        if not (allow_tasks or is_playable(game)):
            raise LabError(
                f"{source_name} plays {game.name}, which only Train and Evaluate can show."
            )
        if expected_game not in (None, game.name):
            raise LabError(
                f"{source_name} plays {game.name}; expected a model for {expected_game}."
            )
        return game.name

    def get_capabilities(self, file_bytes: bytes, file_name: str) -> list[Capability]:
        """Return the operations that support the model file `file_bytes`."""
        # This imports the trainer, which the other calls do not need.
        from lab.library.item_formats import ITEM_FORMATS

        return get_capabilities(ITEM_FORMATS["models"].validate(file_bytes, file_name).metadata)

    def read_level_file(self, file_bytes: bytes, source_name: str) -> LevelText:
        """Read the level file `file_bytes`, of any game. Raise LabError if it is not a valid
        level.
        """
        name, file_type = re.sub(r"(?i)\.txt$", "", source_name), identify_file(file_bytes)
        level: LevelText = {"name": name, "text": decode_level_text(file_bytes, source_name)}
        is_task_seed = file_type.kind == "level" and not file_type.game
        if not is_task_seed:
            # Text of no known format goes to Skyline's parser, whose error names the fault.
            read_level(GAMES[file_type.game or "skyline"], level)
        return level

    def describe_level(self, game_name: str, choice: LevelChoice) -> ChosenLevel:
        """Resolve `choice`, and return the level's identity and the options of its form."""
        game, choice = require_playable(GAMES[game_name]), _split_level_name(choice)
        level, settings = resolve_level_choice(game, choice), _build_settings(game, choice)
        return {
            "choice": choice,
            "digest": level.digest,
            "scene": game.scene(level)["id"],
            "difficulty": settings.difficulty,
            "style": settings.style,
            "lessons": [(lesson.name, lesson.title) for lesson in game.lessons()],
            "styles": game.styles,
        }


def read_level(game: Game, level: LevelText) -> Level:
    """Parse `level` for `game`. The error for another game's level names that game."""
    name = level["name"]
    return game.parse_level(decode_level_text(level["text"].encode(), name, game.name), name)


def resolve_level_choice(game: Playable, choice: LevelChoice) -> Level:
    if "file" in choice:
        return read_level(game, choice["file"])
    settings = _build_settings(game, choice)
    return resolve_level(game, choice["level"], settings.difficulty, settings.style)


def _split_level_name(choice: LevelChoice) -> LevelChoice:
    """Move a style or difficulty in the level's name into its own field, as the form shows it."""
    parsed_name = parse_level_name(choice.get("level", ""), math.nan)
    if "file" in choice or not parsed_name:
        return choice
    split_choice = choice.copy()
    split_choice["level"] = str(LevelName(parsed_name.split, parsed_name.seed))
    if parsed_name.style:
        split_choice["style"] = parsed_name.style
    if not math.isnan(parsed_name.difficulty):
        split_choice["difficulty"] = str(parsed_name.difficulty)
    return split_choice


def _build_settings(game: Game, choice: LevelChoice) -> EvaluationSettings:
    overrides = {key: text for key, text in choice.items() if key in ("difficulty", "style")}
    return build_settings(EvaluationSettings, overrides).resolve_for_game(game)
