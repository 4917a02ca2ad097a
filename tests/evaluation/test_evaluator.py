import csv
import json
import re

import numpy as np
import pytest

from lab.errors import LabError
from lab.evaluation.confidence_intervals import compute_rate_interval
from lab.evaluation.evaluator import Evaluator
from lab.evaluation.suites import EvaluationSettings, Suite, make_custom_suite, make_protocol_suites
from lab.evaluation.tables import format_report_csv, format_report_markdown
from lab.formats.actor import Actor
from lab.formats.model import write_model
from lab.formats.model_files import get_unfinished_warning, read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.interface import TERMINATED, Limits
from lab.games.seen_levels import LevelSeries, SeedSet, SeenLevels
from lab.games.task import Task
from lab.layout import Layout

SMALL_SETTINGS = EvaluationSettings(wide=10)
SINGLE_EPISODE = EvaluationSettings(sticky=0, episodes=1)


def make_hold_right(game, seen_levels=()):
    layers, seen_record = [(np.zeros((8, 443)), np.eye(8)[2] * 3)], SeenLevels()
    seen_record.add(*seen_levels or ())
    return write_model(
        Actor(game, layers, seen_levels=None if seen_levels is None else seen_record)
    )


def evaluate_model(model, settings, suites=None):
    return Evaluator(model, settings, suites).run_to_completion()


def test_progress_without_clears_counts_as_zero(game):
    report = Evaluator(make_hold_right(game), SMALL_SETTINGS).run_to_completion()
    assert report["verdict"] == (
        "0 of 30 unseen episodes cleared. On 5 held-out levels of style rooftops and difficulty "
        "0.5, it cleared 0 of 15 episodes normally and 0 of 15 with sticky actions (a 25% chance "
        "at each step that the previous action repeats). On 10 more unseen levels, it cleared 0% "
        "normally and 0% with sticky actions."
    )
    assert all(result["progress"] > 0 for result in report["results"])
    assert len(report["rows"]) == 2 * (8 + 5 + 10)
    assert "greedy" in " ".join(report["details"])
    assert "identical" in " ".join(report["details"])


def test_report_states_that_actions_were_sampled(game):
    report = evaluate_model(make_hold_right(game), EvaluationSettings(wide=0, sampled=True))
    assert "Actions were sampled." in report["details"]
    assert "identical" not in " ".join(report["details"])


def test_verdict_says_unseen_only_for_known_unseen_levels(game):
    levels = [
        game.parse_level(f"S{'.' * length}G\n##{'#' * length}", f"flat-{length}")
        for length in (1, 2)
    ]

    def evaluate_with_seen(seen_levels):
        report = evaluate_model(
            make_hold_right(game, seen_levels), SMALL_SETTINGS, [Suite("own", levels, 3)]
        )
        return report["verdict"], [row["exposure"] for row in report["rows"][:2]], report

    verdict, exposures, report = evaluate_with_seen(levels[:1])
    assert verdict.startswith("6 of 6 unseen episodes cleared.")
    assert verdict.endswith("The count excludes 1 level that the model has seen, or may have seen.")
    assert exposures == ["seen", "unseen"]
    assert report["results"][0]["interval"] == list(compute_rate_interval([1, 1])), (
        "2 levels, 6 episodes"
    )
    verdict, exposures, _ = evaluate_with_seen(None)
    assert "unseen" not in verdict
    assert exposures == ["unknown", "unknown"]
    assert "unseen" not in evaluate_with_seen(levels)[0]


def test_saved_report_repeats_exactly_and_requires_same_model(game, random_actor):
    model = write_model(random_actor())
    report = evaluate_model(model, EvaluationSettings(wide=3, seed=7, sampled=True, episodes=2))
    report_bytes = json.dumps(report).encode()
    assert Evaluator.from_report(model, report_bytes).run_to_completion() == report
    with pytest.raises(LabError, match="another model"):
        Evaluator.from_report(make_hold_right(game), report_bytes)
    with pytest.raises(LabError, match="an incomplete report"):
        Evaluator.from_report(model, json.dumps(report | {"suites": [3]}).encode())


def test_training_validation_and_test_levels_are_disjoint(game):
    training_levels = [
        *game.campaign(),
        *(game.generate("training", seed, 0.5, "rooftops") for seed in range(999)),
    ]
    training_texts = {level.text for level in training_levels}
    validation_texts = {
        game.generate("validation", seed, 0.5, "rooftops").text for seed in range(100)
    }
    suites = make_protocol_suites(game, EvaluationSettings())[1:]
    held_out_texts = {level.text for suite in suites for level in suite.levels}
    assert (
        len(training_texts | validation_texts | held_out_texts) == len(training_levels) + 100 + 205
    )


def test_level_name_is_escaped_in_markdown_and_csv(game):
    level = game.parse_level("S.G\n###", '=1+1|<b>,"x"')
    report = Evaluator(
        make_hold_right(game), SMALL_SETTINGS, [Suite("own", [level], 1)]
    ).run_to_completion()
    assert r"=1+1\|\<b\>" in format_report_markdown(report)
    assert next(csv.DictReader(format_report_csv(report).splitlines()))["level"] == f"'{level.name}"


def test_duplicate_levels_get_unique_names_and_count_once(game):
    flat_row, spiked_row = "S" + "." * 40 + "G", "S" + "...^" * 10 + "G"
    top_rows = [
        spiked_row,
        *(f"{flat_row[:column]}C{flat_row[column + 1 :]}" for column in range(1, 21)),
        *[flat_row] * 30,
    ]
    levels = [game.parse_level(f"{top_row}\n{'#' * 42}", "unnamed") for top_row in top_rows]
    report = Evaluator(
        make_hold_right(game), SINGLE_EPISODE, [make_custom_suite("own", levels, 1)]
    ).run_to_completion()
    assert len({row["level"] for row in report["rows"]}) == 51
    assert {row.get("copy_of") for row in report["rows"][2:]} == {"unnamed (2)"}
    [result] = report["results"]
    assert (result["levels"], result["clears"], result["episodes"]) == (2, 1, 2)
    assert result["interval"] == list(compute_rate_interval([0, 1]))
    assert report["verdict"] == "1 of 2 unseen episodes cleared."
    assert (
        Evaluator.from_report(
            make_hold_right(game), json.dumps(report).encode()
        ).run_to_completion()
        == report
    )


@pytest.mark.parametrize("name", ["held-out-wide", "held-out", "campaign"])
def test_custom_suite_cannot_use_protocol_suite_name(game, name):
    model, levels = make_hold_right(game), [game.parse_level("S.G\n###", "flat")]
    report = Evaluator(
        model, SINGLE_EPISODE, [make_custom_suite(name, levels, 3)]
    ).run_to_completion()
    assert report["verdict"] == "3 of 3 unseen episodes cleared."
    assert "held-out-wide" not in " ".join(report["details"])
    assert "| flat |" in format_report_markdown(report)
    old_report = json.dumps(report).replace(f"{name} (own)", name)
    assert Evaluator.from_report(model, old_report.encode()).run_to_completion() == report


def test_custom_suite_is_described_in_details(game):
    custom_suite = make_custom_suite("own", [game.parse_level("S.G\n###", "flat")], 3)
    report = Evaluator(
        make_hold_right(game),
        SMALL_SETTINGS,
        [custom_suite, *make_protocol_suites(game, SMALL_SETTINGS)],
    ).run_to_completion()
    assert report["verdict"].startswith("0 of 30 ")
    expected_detail = (
        "On 1 own level (unseen): 3 of 3 cleared at sticky 0 and 3 of 3 cleared at sticky 0.25."
    )
    assert expected_detail in report["details"]


def test_single_life_game_reports_sticky_results_separately():
    evaluator = Evaluator(read_model_bytes("flappy"), EvaluationSettings(wide=0, episodes=1))
    verdict = evaluator.run_to_completion()["verdict"]
    assert verdict.startswith("5 of 5 unseen episodes cleared. The test used 5 held-out levels")
    assert verdict.endswith("counted separately: it cleared 0 of 5.")
    summary = evaluator.compute_summary()
    assert (summary["clears"], summary["episodes"]) == (5, 5)


def test_unknown_style_is_rejected(game):
    with pytest.raises(LabError, match="style must be one of rooftops"):
        Evaluator(make_hold_right(game), EvaluationSettings(style="gothic"))


def test_unfinished_run_produces_warning(tmp_path):
    for stage, expected in [("training", "unfinished, at 2,000 of 9,000"), ("finished", "None")]:
        summary = {"stage": stage, "decisions": 2000, "settings": {"decisions": 9000}}
        (tmp_path / "run.json").write_text(json.dumps(summary))
        assert expected in str(get_unfinished_warning(str(tmp_path)))
        assert expected in str(get_unfinished_warning(str(tmp_path / "best.safetensors")))
    assert get_unfinished_warning("champion") is None


class DiceTask(Task):
    """A task of one step, whose reward is the last digit of the seed."""

    name, layout, actions = "dice", Layout(floats=("nothing",)), ("a", "b")
    limits, copies, env_count = Limits(1, 1, 1), 2, 0

    def environment(self, limits):
        self.env_count += 1
        return DiceEnvironment()


class DiceEnvironment:
    cleared, deaths, progress, fatalities = False, 0, 0.0, ()

    def reset(self, level, start=0):
        self.reward = level.number % 10
        return bytes(4)

    def step(self, action):
        return bytes(4), float(self.reward), TERMINATED


@pytest.mark.parametrize(
    ("seed_effect", "wide", "exposure", "pattern"),
    [
        ("fixes", 200, "unseen", r"4\.50 \(95% interval .*\) on 200 seeds that it has not trained"),
        ("fixes", 8, "unseen", "on 8 seeds that it has not trained on. No interval: .*30 levels"),
        ("none", 200, "seen", "over 200 episodes. The task ignores its seed"),
        ("loose", 200, "unknown", "over 200 episodes. The task is not deterministic"),
    ],
)
def test_task_evaluation_follows_seed_effect_and_env_limit(seed_effect, wide, exposure, pattern):
    dice_task = DiceTask()
    dice_task.seed_effect = seed_effect
    seen_record = SeenLevels({LevelSeries("training", "", 0.5, 0, 1): SeedSet([0, 10**7])})
    model = write_model(
        Actor(dice_task, [(np.zeros((2, 1)), np.zeros(2))], seen_levels=seen_record)
    )
    with GAMES.register_temporarily(dice_task):
        report = Evaluator(model, EvaluationSettings(wide=wide)).run_to_completion()
    assert re.search(pattern, report["verdict"])
    assert {row["exposure"] for row in report["rows"]} == {exposure}
    assert dice_task.env_count == dice_task.copies


def test_zero_transfer_verdict_requires_clears_on_seen_levels(game):
    def get_verdict(seen_level):
        suites = [
            Suite("own", [seen_level], 1),
            make_protocol_suites(game, SINGLE_EPISODE.resolve_for_game(game))[1],
        ]
        return evaluate_model(make_hold_right(game, [seen_level]), SINGLE_EPISODE, suites)[
            "verdict"
        ]

    flat_level, hard_level = game.parse_level("S...G\n#####", "own"), game.campaign()[-1]
    assert get_verdict(flat_level).startswith("0 of 5 unseen episodes cleared: no transfer ")
    assert get_verdict(hard_level).startswith(
        "0 of 5 unseen episodes cleared. It cleared only 0 of 1 episodes on levels that it has seen"
    )


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_verdict_sums_several_suites_by_sticky_probability(game, sticky):
    levels = game.campaign()
    suites = [make_custom_suite("a", levels[:1], 2), make_custom_suite("b", levels[1:3], 2)]
    report = evaluate_model(make_hold_right(game), EvaluationSettings(sticky=sticky), suites)
    expected = "On 3 levels, it cleared 0 of 6 episodes normally and 0 of 6 with sticky actions"
    assert (expected in report["verdict"]) == ("normally" in report["verdict"]) == bool(sticky)
