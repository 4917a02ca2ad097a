"""Defines which settings differ between the seeds of one variant."""

from collections.abc import Mapping, Sequence
from typing import Final

from lab.games.catalogue import GAMES
from lab.games.interface import Level
from lab.training.config import RunSettings
from lab.training.preset_loader import get_presets

PER_SEED_SETTINGS: Final = ("seed", "first_level")

_LEVELS_PER_BLOCK = 50_000
"""The maximum number of generated levels in one run."""
_BLOCK_COUNT = 19_997
"""A prime, so that round seeds such as 1000 and 2000 map to different blocks."""


def get_seed_overrides(
    settings: RunSettings, custom_levels: Sequence[Level], seed: int, vary_levels: bool
) -> dict[str, int]:
    """Return the per-seed settings for `seed`.

    `vary_levels` is false if the user set `first_level`, which is then left unchanged.
    """
    is_varied = vary_levels and _can_vary_levels(settings, custom_levels)
    return {"seed": seed} | ({"first_level": compute_first_level(seed)} if is_varied else {})


def compute_first_level(seed: int) -> int:
    """Return the first level of the block of training levels for `seed`.

    Block 0 is reserved for demos and the shipped models.
    """
    return (1 + seed % _BLOCK_COUNT) * _LEVELS_PER_BLOCK


def list_varying_settings(all_settings: Sequence[Mapping[str, object]]) -> list[str]:
    """Return the names with several values in `all_settings`, except the per-seed settings."""
    setting_names = dict.fromkeys(name for settings in all_settings for name in settings)
    return [
        name
        for name in setting_names
        if name not in PER_SEED_SETTINGS
        and len({settings[name] for settings in all_settings if name in settings}) > 1
    ]


def _can_vary_levels(settings: RunSettings, custom_levels: Sequence[Level]) -> bool:
    """Return whether each seed may train on its own block of generated levels.

    It may not if the recipe fixes the levels, as `classic` does, or if `pinned` names a generated
    level.
    """
    recipe = get_presets(settings.learner, settings.game)[settings.to_dict()["recipe"]]
    fixed_names = [
        "",
        *(level.name for level in (*GAMES[settings.game].campaign(), *custom_levels)),
    ]
    return settings.levels > 0 and "first_level" not in recipe and settings.pinned in fixed_names
