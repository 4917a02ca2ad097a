"""Activates the game, plugins and hooks of an API call for its duration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab import plugins
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import Game
from lab.training.game_identity import (
    GameIdentity,
    RecordingFactory,
    identify_game_object,
    use_game_identity,
)

AnyGame = str | Game | Callable[[], Any]
"""A game's name, a game object, or a function that creates a Gymnasium environment."""
Imports = str | Path | Sequence[str | Path]
"""Plugins, as `skyline --import` takes them."""
AnyHook = plugins.Function | None


@contextmanager
def activate_user_code(game: AnyGame, imports: Imports = (), **hooks: AnyHook) -> Iterator[str]:
    """Load `imports`, activate `hooks`, register `game`, and yield the game's name."""
    plugin_names = [imports] if isinstance(imports, str | Path) else imports
    with plugins.use_plugins(
        [*plugins.get_active_plugins(), *map(plugins.find_plugin, map(str, plugin_names))], **hooks
    ):
        for plugin in plugins.get_active_plugins():
            plugins.require_usable(plugin)
        if isinstance(game, str):
            yield game
            return
        if callable(game):
            from lab.games.gymnasium_adapter import make_factory_task

            factory = RecordingFactory(game)
            game = make_factory_task(factory)
            identity: GameIdentity | None = factory.compute_identity()
        else:
            identity = identify_game_object(game)
        with GAMES.register_temporarily(game), use_game_identity(game.name, identity):
            yield game.name


def require_importable(game: AnyGame, *hooks: AnyHook) -> None:
    """Raise LabError if `game` or a hook is an object, which another process cannot import."""
    if any(hooks) or not isinstance(game, str):
        raise LabError(
            "A function or an object cannot be sent to worker processes. Define your game and "
            "hooks in a file and pass it as imports=, or use one worker, which gives the same "
            "result."
        )
