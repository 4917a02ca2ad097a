"""Checks that a model is loaded with the `observe` hook that it was trained with."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from lab import plugins
from lab.games.interface import Game
from lab.games.task import Task
from lab.games.user_spaces import ObservedGame, make_observed_game

_allows_changed_hook = ContextVar("allows_changed_hook", default=False)
_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def get_observe_metadata(game: Game) -> dict[str, str]:
    """Return the metadata that names and identifies the game's hook, if it has one."""
    if not isinstance(game, ObservedGame):
        return {}
    hook = game.hook
    identity_fields = _PYTHON_VERSION, hook.digest.hash, hook.code["identity"], game.output_hash
    return {"observe": hook.code["name"], "observe_identity": ":".join(identity_fields)}


def apply_observe_hook(game: Game, metadata: Mapping[str, str], source_name: str) -> Game:
    """Return `game` as the model sees it. Raise MissingCode if its hook is absent or differs."""
    if not (name := metadata.get("observe")):
        return game
    if not (hook := plugins.find_hook("observe", name)):
        raise plugins.MissingCode(
            f"{source_name} was trained with the observe hook of {name:.80}. "
            + plugins.format_import_hint(name)
        )
    if not (_allows_changed_hook.get() or _is_same_hook(game, hook, metadata)):
        raise plugins.MissingCode(
            f"{source_name} was trained with a different observe hook: {name:.80} has changed "
            "since. Restore the hook and the values that it uses, or train a new model."
        )
    return make_observed_game(game, hook)


@contextmanager
def allow_changed_observe_hook() -> Iterator[None]:
    """Let models load with an edited hook, for a run that continues training with it."""
    token = _allows_changed_hook.set(True)
    try:
        yield
    finally:
        _allows_changed_hook.reset(token)


def _is_same_hook(game: Game, hook: plugins.Hook, metadata: Mapping[str, str]) -> bool:
    if "observe_identity" not in metadata:
        # Release 0.3.0 stored only the hash of a plugin's whole file.
        entries = (entry.partition("@") for entry in metadata.get("plugins", "").split(","))
        hashes = {name: file_hash for name, _, file_hash in entries}
        return hashes.get(hook.code["name"], hook.code["hash"]) == hook.code["hash"]
    identity_fields = f"{metadata['observe_identity']}:::".split(":")
    python_version, function_hash, identity, output_hash = identity_fields[:4]
    if function_hash == hook.digest.hash and hook.digest.is_complete:
        return True
    # The outputs on a sample of observations decide what the hashes leave open. Bytecode cannot be
    # compared between Python versions.
    may_be_same = (
        function_hash == hook.digest.hash
        or identity == hook.code["identity"]
        or python_version != _PYTHON_VERSION
    )
    return may_be_same and (
        make_observed_game(game, hook).output_hash == output_hash
        or (isinstance(game, Task) and game.seed_effect == "loose")  # The sample is not repeatable.
    )
