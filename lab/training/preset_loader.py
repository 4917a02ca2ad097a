"""Loads the presets that the `recipe` setting selects, from `presets/<learner>.toml`.

A preset file has three kinds of table, each of which maps setting names to values:

- `[presets.NAME]` defines a preset. The first is the default. `browser = false` hides it from the
  page's menu, and `skyline_only = true` rejects it for other games.
- `[overrides.SELECTOR.NAME]` changes the preset NAME, or every preset if NAME is "*", for the runs
  that match SELECTOR. `get_presets` lists the selectors.
- `[mixins.NAME]` holds shared values. Those of `common.toml` are available in every file.

Any table can inherit from presets and mixins with `extends = [NAME, ...]`. Later values win.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from lab.games.interface import Game
from lab.games.wrappers import unwrap_game
from lab.learners.catalogue import METHODS

type Preset = dict[str, Any]

_FAMILIES = {name: METHODS[name].settings for name in ("ppo", "dqn", "ga", "neat", "jerk")}
"""A learner whose settings class is or extends a built-in learner's uses that learner's presets."""


class PresetFile(NamedTuple):
    """The tables of one preset file, with `extends` resolved."""

    presets: dict[str, Preset]
    overrides: dict[str, dict[str, Preset]]
    skyline_only: set[str]
    hidden_in_browser: set[str]


@cache
def load_preset_file(family: str) -> PresetFile:
    """Return the parsed preset file of the built-in learner `family`."""
    document = _read_toml(family)
    bases = _read_toml("common")["mixins"] | document.get("mixins", {}) | document["presets"]

    def resolve_table(table: Preset) -> Preset:
        values: Preset = {}
        for base in table.get("extends", ()):
            values |= resolve_table(bases[base])
        return values | {name: value for name, value in table.items() if name != "extends"}

    presets = {name: resolve_table(table) for name, table in document["presets"].items()}
    return PresetFile(
        presets,
        {
            selector: {name: resolve_table(table) for name, table in tables.items()}
            for selector, tables in document["overrides"].items()
        },
        {name for name, preset in presets.items() if preset.pop("skyline_only", False)},
        {name for name, preset in presets.items() if not preset.pop("browser", True)},
    )


def get_presets(
    learner: str, game: str = "skyline", traits: Sequence[str] = ()
) -> dict[str, Preset]:
    """Return, by name, the presets of `learner` for `game`. The first is the default.

    Overrides apply in the order of their selectors: "not skyline", the prefix of a game that is
    named "prefix:name", each of `traits` (see `detect_traits`), and the game's name. "skyline
    tiles" selects Skyline Run with no traits, which is a dense network on the tiles.
    """
    if not (family := _find_family(learner)):
        is_task = game.startswith("gym:")
        return {"default": dict(_read_toml("common")["mixins"]["task_seeds"]) if is_task else {}}
    preset_file, is_skyline = load_preset_file(family), game == "skyline"
    presets = {
        name: dict(preset)
        for name, preset in preset_file.presets.items()
        if is_skyline or name not in preset_file.skyline_only
    }
    game_selector = "not skyline" if not is_skyline else "" if traits else "skyline tiles"
    selectors = [game_selector, game.partition(":")[0], *traits, game]
    for selector in dict.fromkeys(selectors):
        overrides = preset_file.overrides.get(selector, {})
        for name, preset in presets.items():
            preset.update(overrides.get("*", {}) | overrides.get(name, {}))
    # A default that a derived settings class redefines takes precedence in the default preset.
    base_defaults = {field.name: field.default for field in fields(_FAMILIES[family])}
    next(iter(presets.values())).update(
        (field.name, field.default)
        for field in fields(METHODS[learner].settings)
        if base_defaults.get(field.name, field.default) != field.default
    )
    return presets


def get_hidden_presets(learner: str) -> set[str]:
    """Return the names of the presets of `learner` that are too slow for the page's menu."""
    family = _find_family(learner)
    return load_preset_file(family).hidden_in_browser if family else set()


def detect_traits(game: Game, overrides: Mapping[str, object]) -> list[str]:
    """Return the selectors that describe the spaces of `game` and the network in `overrides`."""
    layout, network = game.layout, overrides.get("network")
    uses_pixels = bool(layout.make_pixel_layout) and overrides.get("observation") == "pixels"
    is_task = game.name.startswith("gym:") or bool(layout.image or game.bounds)
    traits = {
        "gym": is_task,
        "continuous": game.bounds,
        "one-hot": layout.binary_indices and not layout.image,
        "continuous one-hot": game.bounds and layout.binary_indices and not layout.image,
        "picture": layout.image,
        "memory": is_task and str(overrides.get("memory", 0)).strip() != "0",
        "convolved tiles": layout.planes and network == "cnn" and not uses_pixels,
        "pixels": uses_pixels,
        "own numbers": unwrap_game(game).layout.planes and not layout.grid,
    }
    return [trait for trait, applies in traits.items() if applies]


def _find_family(learner: str) -> str | None:
    settings_type = METHODS[learner].settings
    return next((name for name, base in _FAMILIES.items() if issubclass(settings_type, base)), None)


@cache
def _read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "presets" / f"{name}.toml").read_text("utf-8"))
