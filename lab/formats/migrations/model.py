"""Migrates the best actors of release 0.1.0, whose files omit the levels that selected them."""

from collections.abc import Mapping
from typing import Any

from lab.formats.model import add_seen_levels
from lab.games.seen_levels import LevelSeries, SeenLevels


def add_validation_levels(best_actor: bytes, settings: Mapping[str, Any]) -> bytes:
    """Return the model file `best_actor` with its run's validation levels marked as seen."""
    style, difficulty, spread = (settings[key] for key in ("style", "difficulty", "spread"))
    seen_levels, series = SeenLevels(), LevelSeries("validation", style, difficulty, spread, 1)
    seen_levels.add_generated(series, range(settings["validation_levels"]))
    return add_seen_levels(best_actor, seen_levels)


def migrate_best_actor(best_actor: bytes, settings: Any) -> bytes:
    """Return `best_actor`, migrated if the unvalidated `settings` of its run are from 0.1.0."""
    match settings:
        case {
            "style": str(),
            "difficulty": float(),
            "spread": float(),
            "validation_levels": int(),
        } if "first_level" not in settings:
            return add_validation_levels(best_actor, settings)
    return best_actor
