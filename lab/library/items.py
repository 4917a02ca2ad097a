"""The library's item metadata and users. This module imports without numpy."""

import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Final, Literal, NotRequired, TypedDict

from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import require_playable

MAX_NAME_LENGTH: Final = 255
MAX_NICKNAME_LENGTH: Final = 40
MAX_SEARCH_LENGTH: Final = 200

Kind = Literal["demos", "models", "runs", "levels"]
Collection = Literal[Kind, "bin"]
Capability = Literal["evaluate", "play", "train", "onnx"]
"""`play` covers Play, Inspect, the Arena and the Editor. `train` is initialising a new run."""


class BestValidation(TypedDict):
    clears: int
    episodes: int


class ItemMetadata(TypedDict, total=False):
    """The properties that validation derives from a file. They are stored under `facts`."""

    game: str
    digest: str
    """The digest of a level, or of a run's checkpoint."""
    level_title: str
    """The level's title in Play, if it is a built-in level."""
    # Demos
    level: str
    level_digest: str
    ticks: int
    deaths: int
    source: str
    # Models, and in part runs
    kind: str
    hidden: list[int]
    parameters: int
    decisions: int | None
    needs_code: bool
    """Present if the model needs user code to play."""
    has_spaces: bool
    """Present if it needs code to play, but its file declares its task's spaces."""
    published: bool
    """Present if `skyline export --model` added the model to a static site."""
    capabilities: list[Capability]
    """Derived on every read, and never stored."""
    # Runs
    code: str
    """The name of the run's first source file, if it has any."""
    learner: str
    recipe: str
    seed: int
    stage: str
    budget: int
    best: BestValidation | None
    inputs: dict[str, str]
    """The settings and initial data, for naming later runs. Missing if stored before 0.4.0."""
    # Levels
    width: int
    height: int
    importer: int
    """2, or missing if stored before the rule for a corpus level's start position changed."""


class Item(TypedDict):
    """A library item. `author` is a guest's nickname or empty, and `saved` is a Unix time."""

    kind: Kind
    id: str
    name: str
    author: str
    saved: float
    size: int
    facts: ItemMetadata


class AddResult(Item):
    outcome: Literal["added", "updated", "restored", "held", "duplicate"]
    """An existing file is "held" if the same user added it, and otherwise a "duplicate"."""


ACTIVE, BINNED, ERASED = range(3)


class StoredItem(TypedDict):
    item: Item
    deleted: int
    """ACTIVE, BINNED or ERASED. An erased item retains only its kind and id."""
    author_key: NotRequired[str]


@dataclass(frozen=True)
class ValidatedFile:
    """A file that has passed validation, with its id, default name and metadata."""

    kind: Kind
    id: str
    name: str
    metadata: ItemMetadata
    data: bytes


@dataclass(frozen=True)
class User:
    key: str
    """Identifies a guest independently of the nickname. The owner's key is empty."""
    nickname: str = ""

    @property
    def author(self) -> str:
        return self.nickname or (self.key and f"Guest {self.key[:4]}")


OWNER: Final = User("")


def get_singular_name(kind: Kind) -> str:
    return kind.removesuffix("s")


def clean_name(text: str, limit: int = MAX_NAME_LENGTH) -> str:
    """Return `text` on one line, without control characters.

    Raises LabError if the result is empty, or if `text` has more than `limit` characters.
    """
    if len(text) > limit:
        raise LabError(f"The name has {len(text):,} characters, and the limit is {limit}.")
    characters = (" " if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)
    name = " ".join("".join(characters).split())
    if not name:
        raise LabError("The name is empty.")
    return name


def add_level_title(metadata: ItemMetadata) -> ItemMetadata:
    """Return `metadata`, with `level_title` if its level is a built-in level."""
    title = _load_level_titles().get(metadata.get("level_digest") or metadata.get("digest", ""))
    return {**metadata, "level_title": title} if title else metadata


def convert_level_text(item: Item, file_bytes: bytes) -> str:
    """Return the stored level `file_bytes` in the native format, with its original start
    position.
    """
    game, text = GAMES[item["facts"]["game"]], file_bytes.decode("utf-8-sig", errors="replace")
    if "importer" in item["facts"]:
        return game.parse_level(text, item["name"]).text
    return game.parse_stored_level(text, item["name"]).text


def build_search_text(item: Item) -> str:
    """Return the normalised text that search words are matched against."""
    field_values = [
        item["facts"].get(name, "") for name in ("game", "level", "level_title", "learner")
    ]
    return normalise_search_text(" ".join(map(str, (item["name"], item["author"], *field_values))))


def normalise_search_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@cache
def _load_level_titles() -> dict[str, str]:
    return {
        GAMES[name].parse_level(lesson.text, lesson.name).digest: lesson.title
        for name in GAMES
        for lesson in require_playable(GAMES[name]).lessons()
    }
