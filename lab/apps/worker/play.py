"""The Play view's calls, for playing and replaying levels.

The page cannot respond to input until this module is imported, so the generator, the file formats
and numpy are imported lazily.
"""

from typing import TYPE_CHECKING, NotRequired, TypedDict, final

from lab.apps.worker.attempt import Attempt, PlayFrame
from lab.apps.worker.episodes import Playback, replay_inputs
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import Level, Playable, Scene, require_playable
from lab.games.level_names import DEFAULT_DIFFICULTY, find_level

if TYPE_CHECKING:
    from lab.formats.model import Model


class District(TypedDict):
    name: str
    id: str
    title: str
    lesson: str


class _GameField(TypedDict):
    game: NotRequired[str]


@final
class DistrictChoice(_GameField):
    district: str
    """Any level name."""
    difficulty: NotRequired[str]
    style: NotRequired[str]
    """URL parameters, for a generated level's name that omits them."""


@final
class GeneratedChoice(_GameField):
    seed: int
    difficulty: float
    style: str


@final
class TextChoice(_GameField):
    text: str
    name: str


PlayChoice = DistrictChoice | GeneratedChoice | TextChoice


class DemoPlayback(Playback):
    inputs: bytes
    source: str


class PlayOpening(TypedDict):
    scene: Scene
    frame: PlayFrame


class Play:
    def __init__(self) -> None:
        self._model: Model | None = None
        self._current_attempt: Attempt | None = None
        self._cleared_attempt: Attempt | None = None

    def list_districts(self, game: str = "skyline") -> list[District]:
        return [
            {"name": name, "id": scene_id, "title": title, "lesson": lesson}
            for name, scene_id, _, title, lesson in require_playable(GAMES[game]).lessons()
        ]

    def list_styles(self, game: str = "skyline") -> tuple[str, ...]:
        return GAMES[game].styles

    def open_level(self, choice: PlayChoice) -> PlayOpening:
        game = require_playable(GAMES[choice.get("game", "skyline")])
        level = _resolve_level(game, choice)
        self._current_attempt = Attempt(game, level, self._model)
        return {"scene": game.scene(level), "frame": self.advance(b"")}

    def restart_level(self) -> PlayFrame:
        self._current_attempt = Attempt(self._attempt.game, self._attempt.level, self._model)
        return self.advance(b"")

    def advance(
        self, nibbles: bytes, is_model_controlled: bool = False, ghost: bool = False
    ) -> PlayFrame:
        """Play one tick for each of `nibbles`. See `Attempt.advance`."""
        attempt = self._attempt
        was_completed = attempt.playthrough.completed
        frame = attempt.advance(nibbles, is_model_controlled, ghost)
        if attempt.playthrough.completed and not was_completed:
            self._cleared_attempt = attempt
            frame["cleared"] = attempt.source
        return frame

    def read_level(self, file_bytes: bytes, name: str, game: str) -> TextChoice | None:
        """Return the level in the file `file_bytes`, or None for a demo. `game` is the default
        game.
        """
        from lab.formats.identify import decode_level_text, require_kind

        file_type = require_kind(file_bytes, name, "level", "demo")
        if file_type.kind == "demo" or (file_type.kind == "unknown" and name.endswith(".json")):
            return None
        return {
            "game": file_type.game or game,
            "text": decode_level_text(file_bytes, name),
            "name": name,
        }

    def get_model_game(self, file_bytes: bytes) -> str:
        """Return the name of the model's game. This imports numpy."""
        from lab.formats.model_types import read_model

        return read_model(file_bytes).game.name

    def set_model(self, file_bytes: bytes, source_name: str = "The model") -> None:
        """Set the model for takeover and the ghost, without a restart. This imports numpy."""
        from lab.formats.model_types import read_model

        model, attempt = read_model(file_bytes, source_name), self._current_attempt
        if attempt and model.game is not attempt.game:
            raise LabError(
                f"{source_name} is for {model.game.name}, and this level is for "
                f"{attempt.game.name}."
            )
        self._model = model
        if attempt:
            attempt.set_model(model)

    def export_demo(self) -> bytes:
        """Return the demo file of the latest cleared attempt, even if another has begun."""
        from lab.formats.demo import verify_demo, write_demo

        if self._cleared_attempt is None:
            raise LabError("No attempt has reached the goal yet.")
        attempt = self._cleared_attempt
        inputs = bytes(attempt.playthrough.inputs)
        metadata: dict[str, object] = {"source": attempt.source}
        teacher_ticks = tuple(attempt.player_ticks) if attempt.source == "assisted" else ()
        return write_demo(
            verify_demo(attempt.game, attempt.level, inputs, metadata, "It", teacher_ticks)
        )

    def replay_demo(self, file_bytes: bytes, source_name: str = "The demo") -> DemoPlayback:
        from lab.formats.demo import read_demo

        demo = read_demo(file_bytes, source_name)
        playback = replay_inputs(demo.level, demo.inputs)
        return {**playback, "inputs": demo.inputs, "source": demo.source}

    @property
    def _attempt(self) -> Attempt:
        if not self._current_attempt:
            raise LabError("No level is open.")
        return self._current_attempt


def _resolve_level(game: Playable, choice: PlayChoice) -> Level:
    if "text" in choice:
        return game.parse_level(choice["text"], choice["name"])
    if "seed" in choice:
        if not isinstance(choice["seed"], int):
            raise LabError("A level's seed must be a whole number.")
        if not isinstance(choice["difficulty"], int | float):
            raise LabError("The difficulty must be a number between 0 and 1.")
        return game.practice(choice["seed"], choice["difficulty"], choice["style"])
    try:
        difficulty = float(choice.get("difficulty", DEFAULT_DIFFICULTY))
    except ValueError:
        raise LabError("The difficulty must be a number between 0 and 1.") from None
    name = choice["district"]
    if level := find_level(game, name, difficulty, choice.get("style", "")):
        return level
    raise LabError(f"There is no district {name!r:.60}, and no generated level of that name.")
