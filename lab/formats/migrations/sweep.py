"""Migrates `sweep.json` versions 1 to 3, which stored no settings, with the presets of the time."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final

LEGACY_VERSIONS: Final = (1, 2, 3)

_VERSION_2_PPO_DEFAULTS: Final = {
    "epochs": 3,
    "minibatch": 512,
    "learning_rate": 0.018,
    "gae_lambda": 0.8,
    "clip": 0.25,
    "evaluate_every": 10,
    "adam_epsilon": 1e-3,
}
"""The defaults in which versions 1 and 2 differ from version 3. They also had one shard."""


def migrate_manifest(document: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed `sweep.json` in version 4. A document of another version is unchanged."""
    if (version := document.get("format_version")) not in LEGACY_VERSIONS:
        return document
    added_fields = {"variants": {}, "presets": {}, "legacy_version": version}
    return document | added_fields | {"format_version": 4}


def get_legacy_values(
    family: str | None, game: str, recipe: str, traits: Sequence[str], format_version: int
) -> dict[str, Any] | None:
    """Return every setting of the preset `recipe` at `format_version`, or None if it is newer.

    `family` is the built-in learner whose settings class the learner has or extends, if any.
    """
    table = load_legacy_tables()[family or "ppo"]
    if not family:
        values: dict[str, Any] = {"levels": 50_000} if game.startswith("gym:") else {}
    elif recipe in table["recipes"]:
        values = dict(table["recipes"][recipe])
        selectors = ["not skyline"] if game != "skyline" else []
        for selector in dict.fromkeys([*selectors, game.partition(":")[0], *traits, game]):
            values |= table["by_game"].get(selector, {}).get(recipe, {})
    else:
        return None
    if family == "ppo" and format_version < 3:
        values = _VERSION_2_PPO_DEFAULTS | values | {"shards": 1}
    return {**table["defaults"], **values, "recipe": recipe}


@cache
def load_legacy_tables() -> dict[str, Any]:
    """Return each learner's `defaults`, `recipes` and `by_game` in 0.3.0. Never edit the file."""
    tables: dict[str, Any] = json.loads(Path(__file__).with_name("legacy_presets.json").read_text())
    return tables
