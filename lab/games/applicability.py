"""The settings that cannot affect a game. An explicit value for one is rejected, never ignored."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from lab.errors import InapplicableSetting
from lab.games.interface import Game
from lab.games.task import Task
from lab.games.wrappers import unwrap_game
from lab.settings import Settings, Value


class Restriction(NamedTuple):
    """Why a setting has no effect."""

    reason: str
    effective_value: Value | None = None
    """The value that describes what happens anyway, such as 0 districts. It is accepted."""


def restrict_settings(
    condition: object, reason: str, **effective_values: Value | None
) -> dict[str, Restriction]:
    """Return a restriction for each named setting if `condition` is true, and otherwise none."""
    if not condition:
        return {}
    return {name: Restriction(reason, value) for name, value in effective_values.items()}


def get_game_restrictions(game: Game) -> dict[str, Restriction]:
    """Return, by name, the level and episode settings that cannot affect `game`."""
    game = unwrap_game(game)
    name = game.name
    is_gymnasium = name.startswith("gym:")
    has_seed_levels = isinstance(game, Task) and type(game).generate is Task.generate
    has_one_start = (isinstance(game, Task) and game.starts == 1) or name == "flappy"
    return {
        **restrict_settings(not game.campaign(), f"{name} has no campaign", districts=0),
        **restrict_settings(not game.styles, f"{name} has no level styles", style=""),
        **restrict_settings(
            has_seed_levels, f"a level of {name} is only a seed", difficulty=None, spread=0
        ),
        **restrict_settings(has_one_start, f"{name} has no checkpoints", checkpoint_starts=False),
        **restrict_settings(is_gymnasium, f"{name} ends its own episodes", lives=1, patience=None),
        **restrict_settings(name == "flappy", "an episode of flappy cannot stall", patience=None),
    }


def reject_inapplicable(
    settings: Settings, explicit_names: Collection[str], restrictions: Mapping[str, Restriction]
) -> None:
    """Raise LabError for the first of `explicit_names` whose value in `settings` has no effect."""
    setting_values = settings.to_dict()
    for name in explicit_names:
        if (restriction := restrictions.get(name)) and setting_values[
            name
        ] != restriction.effective_value:
            raise InapplicableSetting(
                f"The setting {name} has no effect, because {restriction.reason}. Remove it.", name
            )
