"""Executes a run's requests in any worker, without using the run's random number generators."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from lab.envs.training_levels import make_level_series
from lab.evaluation.aggregation import get_primary_sticky_values
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import (
    CUSTOM,
    EvaluationSettings,
    Suite,
    make_custom_suite,
    make_held_out_suite,
    make_protocol_suites,
    make_unseen_suites,
)
from lab.formats.unavailable import resolve_stored_game
from lab.games.catalogue import GAMES
from lab.games.interface import Game, Level, is_editable
from lab.games.seen_levels import SeenLevels
from lab.training.config import RunSettings, load_stored_settings
from lab.training.history import make_final_score, make_score
from lab.training.records import (
    EvaluationKind,
    EvaluationRequest,
    LevelRequest,
    LevelResult,
    ReportResult,
    Request,
    Result,
    Score,
)

DEMO_SUITE = "recorded"


def get_evaluation_settings(settings: RunSettings, kind: EvaluationKind) -> EvaluationSettings:
    """Return the protocol for `kind`. Only validation uses the training distribution of levels."""
    game = resolve_stored_game(settings.game)
    protocol = EvaluationSettings(sampled=settings.sampled)
    if kind == "validation":
        protocol = replace(
            protocol, sticky=0, episodes=1, difficulty=settings.difficulty, style=settings.style
        )
    return (protocol if game.has_goal else replace(protocol, sticky=0)).resolve_for_game(game)


class EvaluationJob:
    """The evaluator for one request. Advance it until it finishes, then call `build_result`."""

    def __init__(self, request: EvaluationRequest) -> None:
        self._request = request
        settings, kind = load_stored_settings(request["settings"]), request["kind"]
        game, protocol = GAMES[settings.game], get_evaluation_settings(settings, kind)
        levels = [game.parse_level(text, name) for name, text in request["levels"]]
        if kind == "validation":
            suites = [Suite(kind, _get_validation_levels(game, settings), 1)]
        elif kind == "held-out":
            suites = [make_held_out_suite(game, protocol)]
        elif kind == "clone":
            suites = [
                Suite(DEMO_SUITE, levels, protocol.episodes),
                *make_unseen_suites(game, protocol),
            ]
        else:
            custom_suites = [make_custom_suite(CUSTOM, levels, protocol.episodes)] if levels else []
            suites = [*make_protocol_suites(game, protocol), *custom_suites]
        self.evaluator = Evaluator(
            request["actor"], protocol, suites, compare_sampling=kind == "final"
        )
        self._sticky_probabilities = get_primary_sticky_values(game, protocol)

    def build_result(self) -> Score | ReportResult:
        request, kind = self._request, self._request["kind"]
        if kind in ("held-out", "validation"):
            return make_score(kind, request, self.evaluator.compute_summary())
        report = self.evaluator.build_report()
        score = make_final_score(request, report, self._sticky_probabilities)
        return {"kind": kind, "report": report, "score": score}


def execute_request(request: Request) -> Result:
    """Execute `request` to completion, and return its result."""
    if request["kind"] == "levels":
        return generate_levels(request)
    job = EvaluationJob(request)
    job.evaluator.advance(float("inf"))
    return job.build_result()


def generate_levels(request: LevelRequest) -> LevelResult:
    """Generate the training levels with the seeds in `request`."""
    settings = load_stored_settings(request["settings"])
    game = GAMES[settings.game]
    series = make_level_series(game, settings, "training")
    levels = ((seed, series.generate_level(game, seed)) for seed in request["seeds"])
    return {"kind": "levels", "levels": [(seed, level.name, level.text) for seed, level in levels]}


def get_validation_seen_levels(settings: RunSettings) -> SeenLevels:
    """Return the validation levels, which count as seen by the best actor that they select."""
    game, seen_levels = GAMES[settings.game], SeenLevels()
    if settings.order == "evolve":
        seen_levels.add(*_get_validation_levels(game, settings))
    else:
        series = make_level_series(game, settings, "validation")
        seen_levels.add_generated(series, range(settings.validation_levels))
    return seen_levels


@lru_cache(maxsize=1)
def _get_validation_levels(game: Game, settings: RunSettings) -> Sequence[Level]:
    if settings.order == "evolve" and is_editable(game):
        return game.load_edited_validation_levels()[: settings.validation_levels]
    series = make_level_series(game, settings, "validation")
    return [series.generate_level(game, seed) for seed in range(settings.validation_levels)]
