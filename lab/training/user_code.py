"""Applies a run's user hooks, and records and verifies the user code that the run depends on."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from lab import plugins
from lab.envs.wrappers.custom_reward import CustomRewardGame
from lab.errors import LabError
from lab.games.catalogue import GAMES
from lab.games.interface import Game
from lab.games.user_spaces import ObservedGame
from lab.games.wrappers import TransformedGame, flatten_images
from lab.learners.catalogue import METHODS
from lab.learners.ppo.config import PpoSettings
from lab.plugins import CodeRecord, Function, MissingCode
from lab.training.config import RunSettings


def build_training_game(settings: RunSettings) -> Game:
    """Return the game with the hooks, before normalisation. Evaluation never uses this game."""
    game = observed_game = settings.get_observed_game()
    if hook := settings.get_hook("reward"):
        game = CustomRewardGame(GAMES[settings.game], hook.function)
        if isinstance(observed_game, ObservedGame):
            game = TransformedGame(game, observed_game.transform, observed_game.layout)
    return game if getattr(settings, "observation", "") == "pixels" else flatten_images(game)


def get_policy_loss(settings: RunSettings) -> Function | None:
    """Return the user's `policy_loss` hook, if any. Raise LabError if the learner is not PPO."""
    hook = settings.get_hook("policy_loss")
    if hook and not isinstance(settings, PpoSettings):
        title = METHODS[settings.learner].title
        raise LabError(
            f"{title} has no policy loss to replace. Remove policy_loss from hooks.", "hooks"
        )
    return hook.function if hook else None


def collect_code_records(settings: RunSettings) -> list[CodeRecord]:
    """Return the records of the hooks in use, and of every plugin, as any may affect the run."""
    used_hooks = set(settings.hooks.split(","))
    return [
        code
        for code in plugins.get_active_code()
        if code["is_plugin"] or used_hooks & set(code["hooks"])
    ]


def format_plugin_names(code: Sequence[CodeRecord]) -> str:
    return ",".join(f"{entry['name']}@{entry['hash']}" for entry in code if entry["is_plugin"])


def require_code(
    recorded: Sequence[CodeRecord], settings: RunSettings, source_name: str
) -> list[str]:
    """Raise MissingCode if `recorded` code is not loaded. Return a warning for each change."""
    active_code, warnings = {entry["name"]: entry for entry in plugins.get_active_code()}, []
    passed_hooks = {
        name for entry in active_code.values() if not entry["is_plugin"] for name in entry["hooks"]
    }
    for code in recorded:
        name, hooks = code["name"], set(code["hooks"]) & set(settings.hooks.split(","))
        if name in active_code:
            key: Literal["hash", "identity"] = "hash"
            if code["hash"] == active_code[name]["hash"] and "identity" in code:
                key = "identity"
            warnings += plugins.describe_change(name, code[key], active_code[name][key])
        elif (
            hooks
            and (hooks <= passed_hooks or not code["is_plugin"])
            and all(map(plugins.find_hook, hooks))
        ):
            warnings.append(f"Other code now replaces {name}.")
        elif hooks or not (name in sys.modules or Path(name).stem in sys.modules):
            raise MissingCode(
                f"{source_name} was made with {name:.80}. {plugins.format_import_hint(name)}"
            )
    return warnings
