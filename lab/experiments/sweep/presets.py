"""Provides a sweep's complete presets: current ones, and those of `sweep.json` versions 1 to 3.

A complete preset has a value for every setting, so that it depends on no default. It leaves out
the settings that a plugin's learner declares or redefines, because those belong to the plugin.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lab.formats.migrations.sweep import get_legacy_values, load_legacy_tables
from lab.learners.catalogue import METHODS
from lab.settings import describe_settings
from lab.training.config import get_settings_class
from lab.training.preset_loader import get_presets

type Preset = dict[str, Any]


class PresetKey(NamedTuple):
    """The values that select a preset."""

    learner: str
    game: str
    recipe: str
    traits: Sequence[str]

    def __str__(self) -> str:
        return ", ".join([self.learner, self.game, self.recipe, *self.traits])


def get_current_preset(key: PresetKey) -> Preset:
    """Return the current defaults with the current recipe applied."""
    values = _get_current_values(key)
    plugin_names = _get_plugin_setting_names(key.learner)
    return {name: value for name, value in values.items() if name not in plugin_names}


def get_plugin_preset(key: PresetKey) -> Preset:
    """Return the values that a complete preset leaves out. A built-in learner has none."""
    values = _get_current_values(key)
    return {name: values[name] for name in _get_plugin_setting_names(key.learner)}


def get_legacy_preset(key: PresetKey, format_version: int) -> Preset:
    """Return the preset as it was when `sweep.json` had `format_version` 1, 2 or 3."""
    preset, family = get_current_preset(key), _get_family(key.learner)
    values = get_legacy_values(family, key.game, key.recipe, key.traits, format_version)
    return preset if values is None else {name: values[name] for name in preset if name in values}


def _get_family(learner: str) -> str | None:
    """Return the built-in learner whose settings class `learner` has or extends."""
    settings_class = METHODS[learner].settings
    families = (
        name for name in load_legacy_tables() if issubclass(settings_class, METHODS[name].settings)
    )
    return next(families, None)


def _get_current_values(key: PresetKey) -> Preset:
    recipe = get_presets(key.learner, key.game, key.traits)[key.recipe]
    return _get_defaults(key.learner) | recipe | {"recipe": key.recipe}


def _get_defaults(learner: str) -> Preset:
    return {
        field["name"]: field["default"] for field in describe_settings(get_settings_class(learner))
    }


def _get_plugin_setting_names(learner: str) -> set[str]:
    built_in_defaults = _get_defaults(_get_family(learner) or "ppo")
    return {
        name
        for name, value in _get_defaults(learner).items()
        if built_in_defaults.get(name) != value
    }
