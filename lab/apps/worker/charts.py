"""The titles and descriptions of a run's charts, for the Train and Compare views."""

from collections.abc import Iterable, Sequence
from typing import Final, TypedDict

from lab.evaluation.aggregation import get_primary_sticky_values
from lab.evaluation.suites import HELD_OUT, HELD_OUT_LEVEL_COUNT
from lab.games.catalogue import GAMES
from lab.games.interface import Game
from lab.learners.interface import Metrics
from lab.training.config import RunSettings
from lab.training.evaluation_jobs import get_evaluation_settings
from lab.training.records import Score


class ChartSpec(TypedDict):
    metric: str
    title: str
    description: str
    is_fraction: bool


_FRACTION_CHARTS: Final = {
    HELD_OUT: ("Held-out levels cleared", "The last point is the final evaluation."),
    "validation": ("Validation levels cleared", "The actor with the best score here is saved."),
    "clear_rate": (
        "Clear rate in training",
        "The fraction of recent episodes that reached the goal from a level's start.",
    ),
    "progress": (
        "Progress in training",
        "The fraction of the distance to the goal that recent episodes covered.",
    ),
}
_SCALAR_CHARTS: Final = {
    "return": ("Return", "The sum of an episode's rewards, which the agent maximises."),
    "decisions_per_second": (
        "Decisions per second",
        "The training throughput, in environment steps.",
    ),
}
RETURN_CHARTS: Final = [
    ChartSpec(
        metric=f"{kind}_return",
        title=title,
        description=_FRACTION_CHARTS[kind][1],
        is_fraction=False,
    )
    for kind, title in ((HELD_OUT, "Return on test seeds"), ("validation", "Validation return"))
]
"""These replace the clear rate charts in a game without a goal."""
_CUSTOM_RETURN_CHARTS: Final = {
    "own_return": ("Your reward", "The sum of reward(step), which the agent maximises."),
    "return": (
        "The game's reward",
        "For the same episodes. If only your reward rises, the agent is exploiting it.",
    ),
}
_CONTAMINATED_LABELS: Final = ("Test levels cleared", "The last point is the final evaluation.")
_EXPOSURE_LABELS: Final = {
    "unseen": "unseen",
    "seen": "all seen in training",
    "partly seen": "some seen in training",
    "unknown": "possibly seen in training",
}


class CurveLabels:
    """Describes a run's curves. `has_start` means an initial model, demos or levels."""

    def __init__(self, settings: RunSettings, has_start: bool, scores: Sequence[Score]) -> None:
        self._settings = settings
        self._validation_episodes = next(
            (score["episodes"] for score in scores if score["kind"] == "validation"), 0
        )
        # Before the first evaluation, levels are known to be unseen only in a run from scratch.
        self.exposures = dict.fromkeys(
            (HELD_OUT, "validation"), "unknown" if has_start else "unseen"
        ) | {score["kind"]: score["exposure"] for score in scores}

    def describe_conditions(self, metric: str) -> str:
        """Describe the levels and sticky probability behind `metric`, or return an empty string."""
        settings = self._settings
        if settings.game not in GAMES:  # A Gymnasium task's levels are only seeds.
            return ""
        game = GAMES[settings.game]
        generator_text = _describe_generator(
            game, settings.style, settings.difficulty, settings.spread
        )
        if settings.order == "evolve":
            generator_text = " (edited)"
        if metric in ("clear_rate", "progress", "return"):
            generator_text = generator_text if settings.levels else ""
            return f"On its training levels{generator_text}, at sticky {settings.sticky:g}."
        if metric == HELD_OUT:
            protocol = get_evaluation_settings(settings, HELD_OUT).resolve_for_game(game)
            level_count = HELD_OUT_LEVEL_COUNT
            generator_text = _describe_generator(game, protocol.style, protocol.difficulty)
        elif metric == "validation":
            protocol = get_evaluation_settings(settings, "validation")
            level_count = self._validation_episodes or settings.validation_levels
        else:
            return ""
        sticky_text = " and ".join(
            f"{value:g}" for value in get_primary_sticky_values(game, protocol)
        )
        if metric == HELD_OUT:  # This chart is the first text on the page that uses the term.
            sticky_text += " (the probability of repeating the previous action)"
        return (
            f"On {level_count:,} level{'s' * (level_count > 1)}{generator_text}, "
            f"{_EXPOSURE_LABELS[self.exposures[metric]]}, "
            f"at sticky {sticky_text}{', with sampled actions' if protocol.sampled else ''}."
        )


def _describe_generator(game: Game, style: str, difficulty: float, spread: float = 0) -> str:
    prefix = f"{style}, " if game.styles else ""
    return f" ({prefix}difficulty {difficulty:g}{f' ± {spread:g}' if spread else ''})"


def build_outcome_charts(runs: Iterable[CurveLabels]) -> list[ChartSpec]:
    """Return the charts that all learners share.

    The test levels are labelled as held out only if they are unseen in all `runs`.
    """
    labels = _FRACTION_CHARTS | _SCALAR_CHARTS
    if any(run.exposures[HELD_OUT] != "unseen" for run in runs):
        labels[HELD_OUT] = _CONTAMINATED_LABELS
    return [
        ChartSpec(
            metric=metric,
            title=title,
            description=description,
            is_fraction=metric in _FRACTION_CHARTS,
        )
        for metric, (title, description) in labels.items()
    ]


def get_pinned_chart(has_goal: bool) -> ChartSpec:
    """Return the chart of the pinned level, whose episodes the other training metrics exclude."""
    metric, title = ("clear_rate", "Clear rate") if has_goal else ("return", "Return")
    return ChartSpec(
        metric=f"pinned_{metric}",
        title=f"{title} on the pinned level",
        description="Recent episodes on the level on screen. The other curves exclude them.",
        is_fraction=has_goal,
    )


def add_custom_return_charts(charts: list[ChartSpec]) -> list[ChartSpec]:
    """Return `charts` with the custom return and the game's return first, for a reward hook."""
    return_charts = [
        ChartSpec(metric=metric, title=title, description=description, is_fraction=False)
        for metric, (title, description) in _CUSTOM_RETURN_CHARTS.items()
    ]
    return return_charts + [
        chart for chart in charts if chart["metric"] not in _CUSTOM_RETURN_CHARTS
    ]


def score_to_metrics(score: Score) -> Metrics:
    """Return `score` as a metrics row: its return if it has one, or else its clear rate."""
    if "return" in score:
        return {"decisions": score["decisions"], f"{score['kind']}_return": score["return"]}
    return {"decisions": score["decisions"], score["kind"]: score["clears"] / score["episodes"]}
