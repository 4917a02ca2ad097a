"""Tests of failure causes, observation ablation and the arena."""

import numpy as np
import pytest

from lab.errors import LabError
from lab.evaluation.arena import Arena
from lab.evaluation.episodes import EpisodeResult
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.failures import describe_failure
from lab.evaluation.suites import EvaluationSettings, Suite, make_unseen_suites
from lab.evaluation.tables import format_report_markdown
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.games.seen_levels import SeenLevels

SINGLE_EPISODE = {"sticky": 0, "episodes": 1}


def make_constant_model(game, action=2, **fields):
    return write_model(Actor(game, [(np.zeros((8, 443)), np.eye(8)[action])], **fields))


def evaluate_on_levels(model, levels, **settings):
    evaluator = Evaluator(
        model, EvaluationSettings(**SINGLE_EPISODE, **settings), [Suite("own", levels, 1)]
    )
    return evaluator.run_to_completion()


@pytest.mark.parametrize(
    ("level_text", "cause", "positions"),
    [
        ("S...^..G ########", "spikes", [(4, 0)] * 3),
        ("S..#...G ########", "stalled", []),
        ("S.........G ##.#...####", "fall", None),
        ("S.......h......G ################", "drone", None),
        ("S.........G ##......... ##^^^^^^^^^", "spikes", None),
    ],
)
def test_failure_reports_cause_and_death_positions(game, level_text, cause, positions):
    report = evaluate_on_levels(
        make_constant_model(game), [game.parse_level(level_text.replace(" ", "\n"), "one")]
    )
    [episode], death_count = report["mishaps"], 0 if cause == "stalled" else 3
    assert episode["cause"] == cause
    assert report["causes"] == [
        {"suite": "own", "sticky": 0, "cause": cause, "failures": 1, "deaths": death_count}
    ]
    assert f"| {cause} | 1 | {death_count} |" in format_report_markdown(report)
    if positions is not None:
        assert [(death["column"], death["row"]) for death in episode["deaths"]] == positions


def test_truncation_at_decision_limit_is_out_of_time(game):
    result = EpisodeResult(False, 0, 0.5, bytes(game.limits.decisions), truncated=True)
    assert describe_failure(result, game.limits)["cause"] == "out of time"


@pytest.mark.parametrize("blindfold", ["blank", "other-level"])
def test_ablation_affects_only_policy_that_reads_tiles(game, blindfold):
    levels = make_unseen_suites(game, EvaluationSettings(wide=0))[0].levels
    robust_model = read_model_bytes("robust")
    ablated_report = evaluate_on_levels(robust_model, levels, blindfold=blindfold)
    assert ablated_report["verdict"].startswith("Blindfolded")
    assert "transfer" not in ablated_report["verdict"]
    assert (
        ablated_report["results"][0]["clears"]
        <= 1
        < evaluate_on_levels(robust_model, levels)["results"][0]["clears"]
    )
    assert (
        evaluate_on_levels(robust_model, levels[::-1], blindfold=blindfold)["rows"]
        == ablated_report["rows"][::-1]
    )

    weights = np.zeros((8, 443))
    weights[:, 432:] = np.random.default_rng(0).normal(size=(8, 11))
    feature_model = write_model(Actor(game, [(weights, 2 * np.eye(8)[5])]))
    assert (
        evaluate_on_levels(feature_model, levels, blindfold=blindfold)["rows"]
        == evaluate_on_levels(feature_model, levels)["rows"]
    )


def test_arena_ranks_on_levels_unseen_by_all_models(game):
    levels = [
        game.parse_level(f"S{'.' * length}G\n##{'#' * length}", f"flat-{length}")
        for length in (1, 2, 3)
    ]
    seen_levels = SeenLevels(fingerprints={levels[0].digest: b""})
    models = [
        ("idle", make_constant_model(game, 0, seen_levels=SeenLevels(), decisions=5)),
        ("knows one", make_constant_model(game, seen_levels=seen_levels, decisions=7)),
        ("stranger", make_constant_model(game)),
    ]
    arena = Arena(models, EvaluationSettings(**SINGLE_EPISODE), Suite("own", levels, 1))
    while not arena.finished:
        arena.advance(10)
    column_names = ("rank", "model", "clears", "exposure", "decisions")
    assert [tuple(map(row.get, column_names)) for row in arena.build_report()["ranking"]] == [
        (1, "knows one", 2, "unseen", 7),
        (1, "stranger", 2, "unknown", None),
        (3, "idle", 0, "unseen", 5),
    ]
    sticky_arena = Arena(models[-1:], EvaluationSettings(episodes=1), Suite("own", levels, 1))
    sticky_arena.advance(1e9)
    assert sticky_arena.build_report()["ranking"][0]["levels"] == len(levels)
    with pytest.raises(LabError, match="seen in training by at least one"):
        Arena(models, EvaluationSettings(), Suite("own", levels[:1], 1))


def run_arena(models, settings, suite=None):
    arena = Arena(models, settings, suite)
    while not arena.finished:
        arena.advance(1e9)
    return arena.build_report()


def test_arena_excludes_duplicate_levels(game):
    flat_levels = [
        game.parse_level(f"S{'.' * length}G\n##{'#' * length}", "unnamed") for length in (2, 4)
    ]
    spike_level = game.parse_level("S...^...G\n#########", "unnamed")
    models = [("walker", make_constant_model(game)), ("heuristic", read_model_bytes("heuristic"))]
    report = run_arena(
        models,
        EvaluationSettings(**SINGLE_EPISODE),
        Suite("own", [spike_level, *flat_levels * 25], 1),
    )
    assert [(entry["clears"], entry["levels"]) for entry in report["ranking"]] == [(3, 3), (2, 3)]
    assert "Levels excluded as duplicates or near duplicates of others: 48." in report["details"]


def test_arena_describes_levels_and_separates_sticky_results():
    settings = EvaluationSettings(wide=2, style="stairs", difficulty=0.25)
    report = run_arena([("right", read_model_bytes("hold-right"))], settings)
    assert "2 levels of style stairs and difficulty 0.25" in report["details"][0]
    models = [("flappy", read_model_bytes("flappy"))]
    [flappy_entry] = run_arena(models, EvaluationSettings(wide=2))["ranking"]
    assert flappy_entry["share"] == 1
    assert [(entry["sticky"], entry["clears"]) for entry in flappy_entry["results"]] == [
        (0, 2),
        (0.25, 0),
    ]
