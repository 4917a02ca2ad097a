"""Migrates stored settings that a later release removed or added."""

from collections.abc import Collection, Mapping
from typing import Any, Final

RETIRED_SETTINGS: Final[dict[str, object]] = {
    "clone_auditions": 0,
    "every_tick": False,
    "press_weight": 1,
    "drop_idle": False,
    "drop_before_death": 0,
}
"""The removed settings, each with the value at which it had no effect."""

_IMPLICIT_VALUES: Final = {"pin": True, "shards": 1, "infinite_bound": 1e6}
"""For each added setting, the value that reproduces earlier releases, if the default does not."""


def migrate_settings(
    stored_settings: Mapping[str, Any], names: Collection[str] = ()
) -> dict[str, Any]:
    """Return `stored_settings` without retired settings, and with the implicit values of missing
    `names`.
    """
    implicit_values = {name: value for name, value in _IMPLICIT_VALUES.items() if name in names}
    return implicit_values | {
        name: stored_settings[name] for name in stored_settings if name not in RETIRED_SETTINGS
    }
