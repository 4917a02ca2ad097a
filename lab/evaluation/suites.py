"""The settings of the evaluation protocol, and its suites of levels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Final, Self

from lab.evaluation.columns import WIDE as WIDE
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.near_duplicates import find_original_indices
from lab.formats.model import Model
from lab.games.applicability import get_game_restrictions, reject_inapplicable
from lab.games.interface import Game, Level, resolve_style
from lab.settings import Settings, build_settings, setting

CAMPAIGN: Final = "campaign"
HELD_OUT: Final = "held-out"
PROTOCOL_SUITES: Final = (CAMPAIGN, HELD_OUT, WIDE)
CUSTOM: Final = "own"
HELD_OUT_LEVEL_COUNT: Final = 5


@dataclass(frozen=True)
class EvaluationSettings(Settings):
    """Evaluation."""

    seed: int = setting(0, "The seed of sticky actions and of action sampling.", 0, 2**32 - 1)
    episodes: int = setting(3, "The number of episodes per level and sticky probability.", 1, 100)
    sticky: float = setting(
        0.25,
        "Sticky actions: the probability that the previous action replaces the chosen one. Each "
        "level is evaluated both at 0 and at this probability.",
        0,
        0.9,
    )
    sampled: bool = setting(False, "Sample each action instead of taking the most probable one.")
    wide: int = setting(
        200,
        "The number of levels in the large held-out suite (held-out-wide). Each is played once "
        "per sticky probability. More levels give a narrower confidence interval.",
        0,
        5000,
    )
    difficulty: float = setting(
        0.5, "The difficulty of the held-out levels, from 0 (easiest) to 1 (hardest).", 0, 1
    )
    style: str = setting(
        "", "The style of the held-out levels. The default is the game's first style."
    )
    blindfold: str = setting(
        "none",
        "An ablation that tests whether the policy uses the terrain tiles in its observation: "
        "replace them with empty tiles (blank), or with another level's (other-level).",
        choices=("none", "blank", "other-level"),
    )

    @property
    def sticky_probabilities(self) -> list[float]:
        return sorted({0.0, self.sticky})

    def resolve_for_game(self, game: Game) -> Self:
        return replace(self, style=resolve_style(game, self.style))


def build_evaluation_settings(game: Game, overrides: Mapping[str, object]) -> EvaluationSettings:
    """Apply `overrides`. For a task, `sticky` defaults to 0, as in its usual benchmark."""
    settings = build_settings(
        EvaluationSettings, {**({} if game.has_goal else {"sticky": 0}), **overrides}
    )
    reject_inapplicable(settings, overrides, get_game_restrictions(game))
    return settings


@dataclass(frozen=True)
class Suite:
    name: str
    levels: Sequence[Level]
    episodes: int

    @cached_property
    def level_names(self) -> list[str]:
        """The levels' names, with a number appended where several are equal."""
        unique_names: dict[str, None] = {}
        repeat_counts = Counter[str]()
        for level in self.levels:
            name = level.name
            while name in unique_names:
                repeat_counts[level.name] += 1
                name = f"{level.name} ({repeat_counts[level.name] + 1})"
            unique_names[name] = None
        return list(unique_names)

    @cached_property
    def original_indices(self) -> list[int]:
        return find_original_indices(self.levels)


def make_custom_suite(name: str, levels: Sequence[Level], episodes: int) -> Suite:
    """Return a suite of a user's levels. A `name` that the protocol reserves gets a suffix."""
    return Suite(f"{name} ({CUSTOM})" if name in PROTOCOL_SUITES else name, levels, episodes)


def exclude_seen_levels(suite: Suite, models: Iterable[Model]) -> Suite:
    """Return `suite` without duplicates and levels that any model has seen. It may be empty."""
    levels = [suite.levels[index] for index in sorted(set(suite.original_indices))]
    for model in models:
        levels = [level for level in levels if classify_exposure(model, level) != "seen"]
    return replace(suite, levels=levels)


@lru_cache(maxsize=4)
def _generate_held_out_levels(
    game: Game, seeds: range, difficulty: float, style: str
) -> list[Level]:
    style = resolve_style(game, style)
    return [game.generate("held-out", seed, difficulty, style) for seed in seeds]


def make_held_out_suite(game: Game, settings: EvaluationSettings) -> Suite:
    """Return the first HELD_OUT_LEVEL_COUNT held-out levels, with `settings.episodes` each."""
    levels = _generate_held_out_levels(
        game, range(HELD_OUT_LEVEL_COUNT), settings.difficulty, settings.style
    )
    return Suite(HELD_OUT, levels, settings.episodes)


def make_unseen_suites(game: Game, settings: EvaluationSettings) -> list[Suite]:
    """Return the held-out suite, and any `settings.wide` more levels with one episode each."""
    seeds = range(HELD_OUT_LEVEL_COUNT, HELD_OUT_LEVEL_COUNT + settings.wide)
    wide_levels = _generate_held_out_levels(game, seeds, settings.difficulty, settings.style)
    return [
        make_held_out_suite(game, settings),
        *([Suite(WIDE, wide_levels, 1)] if wide_levels else []),
    ]


def make_protocol_suites(game: Game, settings: EvaluationSettings) -> list[Suite]:
    """Return the campaign, followed by the suites of `make_unseen_suites`."""
    return [
        Suite(CAMPAIGN, game.campaign(), settings.episodes),
        *make_unseen_suites(game, settings),
    ]
