"""`skyline protocol`, and the same results in the page's Compare."""

import json
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import pytest

from lab.apps.cli import main
from lab.apps.worker.seeds import build_seed_study
from lab.apps.worker.training import Training
from lab.evaluation.suites import EvaluationSettings, make_held_out_suite
from lab.experiments.protocol.design import select_runs, solve_campaign
from lab.experiments.stored_run import StoredRun
from lab.experiments.sweep.job import read_run
from lab.formats.demo import verify_demo, write_demo
from lab.games.skyline.solver import solve
from lab.training.config import resolve_run_settings
from tests.experiments.sweeps import list_run_directories


def run_in_process(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lab.apps.cli.sweep.resolve_worker_count", lambda _: 0)
        return main(["protocol", *map(str, arguments)])


@pytest.fixture(scope="module")
def post(tmp_path_factory, game):
    """An experiment whose one demo is on the first held-out level."""
    directory = tmp_path_factory.mktemp("protocol")
    level = make_held_out_suite(game, EvaluationSettings()).levels[0]
    demo = verify_demo(game, level, game.inputs_of(level, bytes(solve(level))), {})
    (directory / "demo.json").write_bytes(write_demo(demo))
    flags = "--demos", directory / "demo.json", "--decisions", 1024, "--out", directory / "post"
    assert run_in_process(*flags) == 0
    return directory / "post"


def test_table_matches_final_reports_without_level_of_demo(post):
    markdown = (post / "table.md").read_text("utf-8")
    assert markdown.startswith(
        "This is a trial with 1,024 decisions per run, not the specified 1,000,000."
    )
    assert "1 of 5 levels" in markdown
    [row] = [line for line in markdown.splitlines() if line.startswith("| Cloning + PPO | both")]
    reports = [
        json.loads((run / "report.json").read_text())
        for run in list_run_directories(post / "runs")[1::2]
    ]
    expected_cells = []
    for suite, episode_count in (("campaign", 48), ("held-out", 24)):
        seed_rows = [
            [
                item
                for item in report["rows"]
                if item["suite"] == suite and item["level"] != "held-out-0"
            ]
            for report in reports
        ]
        clears = [sum(item["clears"] for item in rows) for rows in seed_rows]
        progress = fmean(item["progress"] for rows in seed_rows for item in rows)
        expected_cells += [
            f"{fmean(clears):.1f} of {episode_count} {tuple(clears)}",
            f"{progress:.0%}",
        ]
    assert " | ".join(expected_cells) in row
    assert " & ".join(expected_cells).replace("%", r"\%") in (post / "table.tex").read_text("utf-8")
    assert "This is a trial" in "".join(ElementTree.parse(post / "figure.svg").getroot().itertext())


def test_runs_differ_from_classic_only_in_seed_and_budget(post):
    runs = list(map(read_run, list_run_directories(post / "runs")))
    classic = resolve_run_settings({"recipe": "classic", "decisions": 1024}).to_dict()
    assert [(run.record.settings, len(run.inputs.demos)) for run in runs] == [
        (classic | {"seed": seed}, demo_count) for seed in (1, 2, 3) for demo_count in (0, 1)
    ]


def test_second_command_trains_nothing(post, capsys):
    assert (
        run_in_process("--demos", post.parent / "demo.json", "--decisions", 1024, "--out", post)
        == 0
    )
    assert "Runs to train: 0 of 6." in capsys.readouterr().out


def test_compare_shows_same_files_only_for_complete_experiment(post):
    runs = list(map(read_run, list_run_directories(post / "runs")))
    files = build_seed_study([("run", run) for run in reversed(runs)])["protocol"]["files"]
    assert files == {name: (post / name).read_text("utf-8") for name in files}
    assert select_runs(runs[1:]) is None
    runs[0].record.settings["gamma"] = 0.9
    assert select_runs(runs) is None


def test_default_demos_clear_all_districts(game):
    demos = solve_campaign()
    assert [demo.level for demo in demos] == list(game.campaign())
    assert {(demo.completed, demo.deaths, demo.source) for demo in demos} == {(True, 0, "scripted")}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--demos none", "There are no demos at"),
        ("--decisions 0", "at least 1"),
        ("--decisions x", "whole number"),
    ],
)
def test_invalid_argument_is_rejected_before_training(skyline, flags, message):
    exit_code, output = skyline(f"protocol --out post {flags}")
    assert (exit_code, message in output, Path("post").exists()) == (1, True, False)


def test_page_plans_runs_that_compare_recognises():
    service, runs = Training(), []
    plan = {"overrides": {"decisions": "2048", "gamma": "0.5"}, "demos": [], "levels": []}
    for run_plan in service.make_protocol_plans(plan):
        service.prepare_run(run_plan)
        service.start_run()
        runs.append(StoredRun.from_checkpoint(service.export_file("checkpoint"), "run"))
    selected_runs = select_runs(runs)
    assert [len(run.inputs.demos) for _, run in selected_runs] == [0, 8] * 3
    assert {run.record.settings["decisions"] for run in runs} == {2048}
