"""The registry of games by name. Each game is imported on first use."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, get_protocol_members

from lab.errors import LabError, UnknownGame
from lab.games.interface import Game, GameDefaults

_BUILT_IN_GAMES = {"skyline": "Skyline", "flappy": "Flappy"}
"""The name of the class in each lab/games/<name>/game.py."""


_OPTIONAL_MEMBERS = get_protocol_members(GameDefaults)


class _GameWithDefaults(GameDefaults):
    """A proxy that adds the optional members to a game that does not inherit `GameDefaults`."""

    def __init__(self, game: Game) -> None:
        self._game = game
        vars(self).update({name: getattr(game, name) for name in _OPTIONAL_MEMBERS & {*dir(game)}})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._game, name)


_make_proxy: Callable[[Game], Game] = cache(_GameWithDefaults)


def _add_defaults(game: Game) -> Game:
    return game if all(hasattr(game, name) for name in _OPTIONAL_MEMBERS) else _make_proxy(game)


class Catalogue:
    def __init__(self) -> None:
        self._loaded: dict[str, Game] = {}

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the built-in games."""
        return iter(_BUILT_IN_GAMES)

    def __getitem__(self, name: str) -> Game:
        if name in _BUILT_IN_GAMES and name not in self._loaded:
            module = import_module(f"lab.games.{name}.game")
            self._loaded[name] = getattr(module, _BUILT_IN_GAMES[name])()
        if name in self._loaded:
            return _add_defaults(self._loaded[name])
        # The page's first boot does not import lab.plugins.
        return _load_gym_task(name, getattr(sys.modules.get("lab.plugins"), "load_count", 0))

    def add(self, game: Game) -> None:
        """Register a plugin's `game`, so that every command can use it."""
        if game.name in _BUILT_IN_GAMES:
            raise LabError(f"There is already a game called {game.name}.")
        self._loaded[game.name] = game

    @contextmanager
    def register_temporarily(self, game: Game) -> Iterator[None]:
        """Register `game` within the context, so that runs and files can refer to it by name."""
        from lab.games.task import Task

        if self._loaded.get(game.name) is game:
            yield
            return
        if game.name in _BUILT_IN_GAMES or game.name in self._loaded:
            raise LabError(f"There is already a game called {game.name}.")
        self._loaded[game.name] = game
        try:
            yield
        finally:
            del self._loaded[game.name]
            if isinstance(game, Task):
                game.close()


@cache
def _load_gym_task(name: str, _plugin_loads: int) -> Game:
    """Return the task "gym:ID". `_plugin_loads` is a cache key, as a plugin may redefine the ID."""
    prefix, _, env_id = name.partition(":")
    if prefix != "gym":
        built_in_names = ", ".join(_BUILT_IN_GAMES)
        raise UnknownGame(
            f"There is no game {name!r:.40}. The available games are {built_in_names}, gym:NAME."
        )
    if not find_spec("gymnasium"):
        raise UnknownGame("Gymnasium's tasks need Gymnasium: pip install gymnasium.")
    from lab.games.gymnasium_adapter import make_registered_task

    return make_registered_task(env_id)


GAMES = Catalogue()


def resolve_file_game(source_name: str, name: object, engine_version: object) -> Game:
    """Return the game `name` for the file `source_name`, if its `engine_version` matches."""
    try:
        game = GAMES[str(name)]
    except LabError as error:
        raise type(error)(f"{source_name} is for the game {name!r:.40}. {error}") from None
    if str(engine_version).removesuffix(".0") != str(game.engine_version):
        raise LabError(
            f"{source_name} is of engine version {engine_version!s:.20}, "
            f"and this lab has engine version {game.engine_version}."
        )
    return game
