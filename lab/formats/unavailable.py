"""A model whose game or observe hook is not loaded. It can be listed, but not played."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Self

from lab.errors import UnknownGame
from lab.formats.identify import identify_file
from lab.formats.model import Model, ModelContents, parse_count
from lab.formats.safetensors import read_tensors
from lab.games.catalogue import GAMES
from lab.games.interface import Environment, Game, Limits
from lab.games.seen_levels import SeenLevels
from lab.games.task import Task
from lab.layout import Layout
from lab.plugins import MissingCode


@dataclass(frozen=True, eq=False)
class UnavailableModel(Model):
    stored_contents: ModelContents
    reason: str
    """An error message that tells the user how to load the missing code."""

    @property
    def kind(self) -> str:
        return self.stored_contents[1].get("kind", "mlp")

    def to_contents(self) -> ModelContents:
        return self.stored_contents

    @classmethod
    def from_contents(cls, game: Game, contents: ModelContents, source_name: str) -> Self:
        raise MissingCode(f"{source_name} needs code that is not loaded.")


class UnavailableTask(Task):
    """A placeholder for a task that is not loaded. Its levels are seeds, as for any task."""

    layout, limits, seed_effect = Layout(()), Limits(1, 1, 1), "fixes"
    actions: tuple[str, ...] = ()

    def __init__(self, name: str, reason: str) -> None:
        self.name, self._reason = name, reason

    def environment(self, limits: Limits) -> Environment:
        raise UnknownGame(self._reason)


def resolve_stored_game(name: str) -> Game:
    """Return the game `name`, or an UnavailableTask if it is not loaded."""
    try:
        return GAMES[name]
    except UnknownGame as error:
        return _get_unavailable_task(name, str(error))


@contextmanager
def register_stub_task(file_bytes: bytes, source_name: str) -> Iterator[None]:
    """Temporarily register a stub for a model's unavailable task, from its stored spaces.

    The model can then predict, or be converted, without the task's code.
    """
    metadata = (
        read_tensors(file_bytes, source_name)[1]
        if identify_file(file_bytes).kind == "model"
        else {}
    )
    name, spaces = metadata.get("game", ""), metadata.get("spaces")
    is_gym_task = name.startswith("gym:") and find_spec("gymnasium")
    has_spaces = is_gym_task and spaces and "observe" not in metadata
    with ExitStack() as stack:
        if has_spaces and isinstance(resolve_stored_game(name), UnavailableTask):
            from lab.games.gymnasium_adapter import make_task_from_spaces

            task = make_task_from_spaces(name, spaces or "", source_name)
            stack.enter_context(GAMES.register_temporarily(task))
        yield


def read_unavailable_model(file_bytes: bytes, source_name: str, reason: str) -> UnavailableModel:
    """Read the model file `file_bytes` without its game. `reason` says why it cannot be played."""
    _, metadata = contents = read_tensors(file_bytes, source_name)
    return UnavailableModel(
        resolve_stored_game(metadata.get("game", "")),
        contents,
        reason,
        seen_levels=SeenLevels.from_text(metadata.get("trained_on", "unknown")),
        decisions=parse_count(metadata.get("decisions", "")),
        plugins=metadata.get("plugins", ""),
    )


_get_unavailable_task = cache(UnavailableTask)
