import csv
from pathlib import Path

import pytest

from lab.apps.worker.code import UserCode
from lab.apps.worker.compare import Compare
from lab.apps.worker.evaluation import EvaluationJobs
from lab.apps.worker.training import Training
from lab.errors import LabError
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.model_files import read_model_bytes
from lab.library.item_formats import ITEM_FORMATS
from lab.training.checkpoints import read_record, save_run
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

SMALL_SETTINGS = {
    "environments": 4,
    "horizon": 16,
    "minibatch": 32,
    "decisions": 256,
    "hidden": "32,32",
}
SMALL_SETTINGS |= {"levels": 2, "validation_levels": 1, "game": "flappy"}
FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "0.1.0"


def compare_runs(*runs):
    compare_service = Compare()
    for run in runs:
        compare_service.add_run("Run", save_run(run))
    return compare_service, compare_service.compare_runs([run.id for run in runs])


def train_run(**overrides):
    run = Trainer(resolve_run_settings(SMALL_SETTINGS | overrides))
    while run.stage != "finished" or run.pending:
        if run.pending:
            run.record_result(execute_request(run.pending[0]))
        else:
            run.advance(10**6)
    return run


def play_snapshot(compare, run_id, decisions):
    request = compare.get_snapshot_request(run_id, decisions, 0)
    return EvaluationJobs().replay_report_episode(request["actor"], request["episode"])


def diff_settings(*runs):
    return {row["name"]: row["values"] for row in compare_runs(*runs)[1]["differences"]}


def test_final_evaluation_ends_curve_and_csv():
    settings = resolve_run_settings(SMALL_SETTINGS | {"evaluate_every": 3})
    finished_run, unfinished_run = Trainer(settings), Trainer(settings)
    for run, decision_count in ((finished_run, 256), (unfinished_run, 192)):
        while (
            run.decisions < decision_count
            or len(run.history.metrics.read_rows()) < decision_count // 64
        ):
            run.advance(64)
        while run.pending:
            run.record_result(execute_request(run.pending[0]))
    finished_run.history.checks[0]["clears"] = 7  # This distinguishes it from the final evaluation.
    clear_count, _, episode_count = finished_run.history.reports["final"]["verdict"].split()[:3]

    compare_service, comparison = compare_runs(finished_run, unfinished_run)
    held_out_chart = comparison["outcomes"][0]
    assert held_out_chart["curves"][0].decisions == [192, 256]
    assert held_out_chart["curves"][0].values[-1] == int(clear_count) / int(episode_count)
    assert held_out_chart["notes"][0].startswith(
        "On 5 levels (difficulty 0.5), unseen, at sticky 0"
    )
    assert held_out_chart["notes"][1].startswith("At 192 of 256 decisions.")
    assert comparison["runs"][1]["verdict"].startswith("Unfinished, at 192 of 256")
    rows = csv.DictReader(compare_service.export_csv([finished_run.id]).splitlines())
    (final_row,) = (row for row in rows if row["final"] == "True")
    assert (final_row["decisions"], final_row["exposure"]) == ("256", "unseen")
    assert float(final_row["held-out_clear_rate"]) == int(clear_count) / int(episode_count)


def test_initial_model_demos_and_levels_count_as_differences(solved_demos):
    flappy_settings, skyline_settings = (
        resolve_run_settings(SMALL_SETTINGS),
        resolve_run_settings(SMALL_SETTINGS | {"game": "skyline"}),
    )
    demo = solved_demos[0]
    assert diff_settings(Trainer(flappy_settings), Trainer(flappy_settings)) == {}
    assert [
        *diff_settings(
            Trainer(flappy_settings), Trainer(flappy_settings, parent=read_model_bytes("flappy"))
        )
    ] == ["started_from"]
    assert [
        *diff_settings(
            Trainer(skyline_settings), Trainer(skyline_settings, custom_levels=[demo.level])
        )
    ] == ["own_levels"]
    runs = (Trainer(skyline_settings, demos) for demos in ([], [demo], solved_demos[1:2]))
    no_demo_value, *other_values = diff_settings(*runs)["demos"]
    assert (no_demo_value, len(set(other_values))) == ("none", 2)


def test_game_is_first_difference():
    _, comparison = compare_runs(
        Trainer(resolve_run_settings(SMALL_SETTINGS)),
        Trainer(resolve_run_settings(SMALL_SETTINGS | {"game": "skyline"})),
    )
    assert comparison["differences"][0] == {"name": "game", "values": ["flappy", "skyline"]}
    assert [run["name"] for run in comparison["runs"]] == ["Run (flappy)", "Run (skyline)"]


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("*.checkpoint.*")), ids=lambda path: path.name
)
def test_released_checkpoint_is_compared_and_replayed(path):
    compare_service, record = Compare(), read_record(path.read_bytes())
    compare_service.add_run("Run", path.read_bytes())
    (run,) = compare_service.compare_runs([record.id])["runs"]
    assert compare_service.list_levels(record.id)[0].startswith("held-out-0 (")
    assert (
        0
        <= play_snapshot(compare_service, record.id, run["snapshots"][-1])["ending"]["progress"]
        <= 1
    )


@pytest.fixture(scope="module")
def variant_runs():
    """Two seeds at each of two learning rates."""
    return [
        train_run(learning_rate=learning_rate, seed=seed, first_level=100 * seed)
        for learning_rate in (0.014, 0.002)
        for seed in (1, 2)
    ]


def load_with_default_names(runs):
    """Use the names of earlier releases, such as "PPO fast on flappy, seed 1 (2)"."""
    compare_service = Compare()
    for index, run in enumerate(runs, 1):
        name = ITEM_FORMATS["runs"].validate(save_run(run), "The run").name
        compare_service.add_run(f"{name} ({index})", save_run(run))
    return compare_service, [run.id for run in runs]


def test_runs_are_named_by_differing_settings(variant_runs):
    compare_service, run_ids = load_with_default_names(variant_runs)
    expected_names = [
        f"PPO fast on flappy, learning_rate {learning_rate}, seed {seed}"
        for learning_rate in (0.014, 0.002)
        for seed in (1, 2)
    ]
    comparison = compare_service.compare_runs(run_ids, 2)
    assert list(comparison["names"].values()) == expected_names
    assert [run["name"] for run in comparison["runs"]] == expected_names[:2]
    csv_names = {
        row["id"]: row["run"]
        for row in csv.DictReader(compare_service.export_csv(run_ids).splitlines())
    }
    assert csv_names == comparison["names"]


def test_excluded_runs_are_explained_and_change_no_variant(variant_runs):
    compare_service, run_ids = load_with_default_names(variant_runs)
    expected_study, expected_names = (
        compare_service.compare_seeds(run_ids),
        compare_service.compare_runs(run_ids)["names"],
    )
    variant_names = [variant["name"] for variant in expected_study["variants"]]
    assert variant_names == ["learning_rate 0.014", "learning_rate 0.002"]

    unfinished_run = Trainer(
        resolve_run_settings(SMALL_SETTINGS | {"gamma": 0.9}), parent=read_model_bytes("flappy")
    )
    other_game_run = train_run(game="gym:CartPole-v1")
    compare_service, run_ids = load_with_default_names(
        [other_game_run, unfinished_run, *variant_runs]
    )
    study, names = (
        compare_service.compare_seeds(run_ids),
        compare_service.compare_runs(run_ids)["names"],
    )
    assert study | {"notes": []} == expected_study | {"notes": []}
    assert expected_names.items() < names.items()
    assert study["notes"][-2:] == [
        f"{names[other_game_run.id]} is excluded: its game is gym:CartPole-v1, not flappy.",
        f"{names[unfinished_run.id]} is excluded: it is unfinished.",
    ]


@pytest.mark.parametrize("game", ["gym:CartPole-v1", "gym:Pendulum-v1"])
def test_task_without_goal_is_played_and_has_no_clear_rate(game):
    run = train_run(game=game)
    compare_service, comparison = compare_runs(run)
    metrics = [chart["metric"] for chart in (*comparison["outcomes"], *comparison["others"])]
    assert metrics[0] == "held-out_return"
    assert not {"clear_rate", "progress", "held-out", "validation"} & set(metrics)
    assert "clear_rate" not in compare_service.export_csv([run.id])

    assert compare_service.list_levels(run.id)[0] == "held-out-0 (unseen)"
    row = next(row for row in run.history.reports["final"]["rows"] if row["level"] == "held-out-0")
    episode = play_snapshot(compare_service, run.id, run.decisions)
    assert episode["scene"]["returns"][-1] == pytest.approx(row["return"], rel=1e-4)


def test_custom_task_needs_code_only_for_playback():
    source = (Path(__file__).parents[3] / "web/exercises/gridworld.solution.py").read_text()
    with UserCode() as user_code:
        run = Trainer(
            resolve_run_settings(
                SMALL_SETTINGS | {"game": user_code.load_code("grid.py", source, "", "")["game"]}
            )
        )
        checkpoint = save_run(run)
    with UserCode() as user_code:
        user_code.load_code(
            "empty.py", "", "", ""
        )  # The catalogue forgets a task at the next load.
        compare_service = Compare()
        compare_service.add_run("Run", checkpoint)
        required_code = compare_service.compare_runs([run.id])["runs"][0]["required_code"]
        assert required_code["text"] == source
        assert compare_service.list_levels(run.id)[0].startswith("held-out-0 (")
        request = compare_service.get_snapshot_request(run.id, 0, 0)

        state = read_checkpoint(checkpoint, "The run")
        state["code"][0]["text"] = ""
        compare_service.add_run("Run", write_checkpoint(state))
        with pytest.raises(LabError, match="does not include the source"):
            compare_service.get_snapshot_request(run.id, 0, 0)
    with UserCode() as user_code:
        user_code.load_code(*(required_code[key] for key in ("name", "text", "game", "settings")))
        episode = EvaluationJobs().replay_report_episode(request["actor"], request["episode"])
    assert episode["scene"]["render_mode"] == "pixels"


@pytest.mark.parametrize(
    ("game", "metric"), [("flappy", "pinned_clear_rate"), ("gym:CartPole-v1", "pinned_return")]
)
def test_pinned_metric_is_charted_and_exported_from_its_first_value(game, metric):
    overrides = SMALL_SETTINGS | {"game": game, "pin": True, "horizon": 4, "minibatch": 16}
    training = Training()
    opened_run = training.prepare_and_start(
        {name: str(value).lower() for name, value in overrides.items()} | {"game": game}
    )
    assert metric in [chart["metric"] for chart in opened_run["run_results"]["charts"]]
    while not training.advance_turbo()["done"]:
        pass
    compare_service = Compare()
    compare_service.add_run("Run", training.export_file("checkpoint"))
    values = [
        row[metric]
        for row in csv.DictReader(compare_service.export_csv([opened_run["id"]]).splitlines())
    ]
    assert not values[0]
    assert any(values)
