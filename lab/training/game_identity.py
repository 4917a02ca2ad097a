"""Identifies a user's game: a factory, a game object or a registered Gymnasium environment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypedDict

from lab import plugins
from lab.code_identity.bytecode import find_name_usage
from lab.code_identity.hashing import (
    Digest,
    get_instance_attributes,
    hash_object,
    hash_text,
    is_user_code,
)
from lab.errors import LabError

type Snapshot = dict[tuple[int, str], Digest]
"""The attributes of a new environment, by the depth of the wrapper and the attribute's name."""


class GameIdentity(TypedDict):
    identity: str
    """Equal only for games that are known to be the same."""
    resume_keys: list[str]
    """A run can resume with a game that shares one of these. If it is empty, any game does."""


_passed_games: dict[str, GameIdentity] = {}


class RecordingFactory:
    """Wraps a user's factory, and takes snapshots of the first two environments that it builds."""

    def __init__(self, factory: Callable[[], Any]) -> None:
        self._factory = factory
        self._digests = hash_object(factory), hash_object(factory, ignore_state=True)
        self._snapshots: list[Snapshot] = []
        self._state_names: set[str] = set()

    def __call__(self) -> Any:
        environment = self._factory()
        if len(self._snapshots) < 2:
            layers = _list_layers(environment)
            self._snapshots.append(_take_snapshot(layers))
            self._state_names = _find_state_names(layers)
        return environment

    def compute_identity(self) -> GameIdentity:
        """Identify the factory by its code and values, and by the environments that it made."""
        first_snapshot, last_snapshot = self._snapshots[0], self._snapshots[-1]
        stable_attributes = {
            key: digest
            for key, digest in first_snapshot.items()
            if last_snapshot.get(key) == digest
        }
        exact_digest, stateless_digest = self._digests
        parameters = [
            item for item in stable_attributes.items() if item[0][1] not in self._state_names
        ]
        identity = Digest(hash_text(exact_digest.hash, parameters), exact_digest.is_complete)
        resume_keys = [
            stateless_digest.hash
            if stateless_digest.is_complete
            else hash_text(stateless_digest, parameters)
        ]
        if stable_attributes == first_snapshot and all(
            digest.is_complete for digest in stable_attributes.values()
        ):
            # This key survives a correction of the environment's methods.
            resume_keys.append(hash_text(stable_attributes))
        return {"identity": plugins.get_identity(identity), "resume_keys": resume_keys}


def identify_game_object(game: object) -> GameIdentity | None:
    """Return the identity of an instance of a user's `Game` class, or None for the lab's own."""
    if not is_user_code(type(game)):
        return None
    factory = RecordingFactory(lambda: game)
    factory()
    return factory.compute_identity()


@contextmanager
def use_game_identity(name: str, identity: GameIdentity | None) -> Iterator[None]:
    """Make `identity` that of the game `name`, for the duration of an API call."""
    previous_identities = dict(_passed_games)
    if identity:
        _passed_games[name] = identity
    try:
        yield
    finally:
        _passed_games.clear()
        _passed_games.update(previous_identities)


def get_game_identity(name: str) -> GameIdentity | None:
    """Return the identity of the game `name`, or None if no user code defines it."""
    if name in _passed_games:
        return _passed_games[name]
    gymnasium = sys.modules.get("gymnasium")
    spec = gymnasium and gymnasium.registry.get(name.removeprefix("gym:"))
    if not spec:
        return None
    creator = spec.entry_point
    if isinstance(creator, str):
        creator = sys.modules["gymnasium.envs.registration"].load_env_creator(creator)
    if not is_user_code(getattr(creator, "func", creator)):
        return None
    # A plugin's identity covers its code already, and in a form that every Python version shares.
    directories = [plugin.directory for plugin in plugins.get_active_plugins()]
    digest = hash_object(
        (creator, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers),
        bytecode="none" if directories else "all",
        ignore_state=True,
        root_directory=next(iter(directories), ""),
    )
    return {"identity": digest.hash, "resume_keys": []}


def require_same_game(recorded: GameIdentity | None, name: str, source_name: str) -> list[str]:
    """Raise LabError if a run is resumed with another game. Return a warning for an edited one."""
    current_identity = get_game_identity(name)
    if not (recorded and current_identity):
        return []
    resume_key_lists = recorded["resume_keys"], current_identity["resume_keys"]
    if all(resume_key_lists) and set(resume_key_lists[0]).isdisjoint(resume_key_lists[1]):
        raise LabError(
            f"{source_name} was trained with a different factory or game object for {name}. "
            "Pass the original one as game, or start a new run from this model with init=."
        )
    return plugins.describe_change(name, recorded["identity"], current_identity["identity"])


def _list_layers(environment: object) -> list[object]:
    """Return the wrappers from the outside in, and then the environment itself."""
    inner_env = getattr(environment, "__dict__", {}).get("env")
    is_wrapper = inner_env is not None and hasattr(type(environment), "wrapper_spec")
    return [environment, *(_list_layers(inner_env) if is_wrapper else ())]


def _take_snapshot(layers: list[object]) -> Snapshot:
    snapshot: Snapshot = {}
    for depth, layer in enumerate(layers):
        attributes = get_instance_attributes(layer, getattr(layer, "__dict__", {}))
        if layer is not layers[-1]:
            del attributes["env"]
        for name, value in sorted((attributes | {"__class__": type(layer)}).items()):
            snapshot[depth, name] = hash_object(value, bytecode="except_methods", ignore_state=True)
    return snapshot


def _find_state_names(layers: list[object]) -> set[str]:
    """Return the attributes that methods other than the constructor modify."""
    return {
        written_name.removeprefix(".")
        for layer in layers
        for cls in filter(is_user_code, type(layer).__mro__)
        for name, method in vars(cls).items()
        if name != "__init__" and isinstance(method, FunctionType)
        for written_name in find_name_usage(method.__code__).written_names
    }
