import json

import pytest

from lab.apps.worker.editor import Editor
from lab.apps.worker.evaluation import EvaluationJobs
from lab.errors import LabError
from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.skyline.level import parse_level
from lab.games.skyline.physics import ALIVE
from lab.games.skyline.playthrough import Playthrough
from lab.games.skyline.solver import solve


def run_to_completion(response, resume):
    while not response["done"]:
        response = resume()
    return response


def evaluate_model(name, level):
    model, episode = read_model(read_model_bytes(name)), EpisodeSpec(level)
    runner = EpisodeRunner(model.game, make_policy(model), [episode], 0)
    runner.advance(float("inf"))
    return runner.get_result(episode)


@pytest.mark.parametrize(
    ("row", "tile"), [("S.S.G", (2, 0)), ("G...S", (0, 0)), ("S.G.C", (4, 0)), ("S....", None)]
)
def test_validation_error_reports_tile(row, tile):
    assert Editor().start_analysis([row, "#####"], None)["fault"]["tile"] == tile


def test_reads_native_corpus_and_invalid_levels():
    read_level = Editor().read_level
    assert read_level(b"\xef\xbb\xbf--E--\r\nXXXXX\r\n", "corpus") == ["S.^.G", "#####"]
    assert read_level("S éG\n####".encode(), "stray") == ["S??G", "####"]
    with pytest.raises(LabError, match="not a rectangle"):
        read_level(b"S.G\n##", "ragged")


def test_missing_ground_produces_warning():
    warnings = Editor().start_analysis(["S.C.C..", "#.=.#.G"], None)["warnings"]
    assert [warning["tile"] for warning in warnings] == [(2, 0), (6, 1)]


@pytest.mark.parametrize("drone", "hv")
def test_drone_warning_matches_death_of_idle_runner(drone):
    for column, row in ((x, y) for x in range(9) for y in range(5) if (x, y) != (4, 4)):
        grid = [list(text) for text in ["." * 10] * 4 + ["....S....G", "#" * 10]]
        grid[row][column] = drone
        rows = ["".join(tiles) for tiles in grid]
        playthrough = Playthrough(parse_level("\n".join(rows)))
        has_died = any(playthrough.tick(0) != ALIVE for _ in range(128))
        assert bool(Editor().start_analysis(rows, None)["warnings"]) == has_died


def test_attempt_trajectory_matches_evaluator(game):
    editor, level = Editor(), parse_level("........\n" * 3 + "S..^...G\n########")
    first_response = editor.start_analysis(level.text.split(), read_model_bytes("hold-right"))
    analysis = run_to_completion(first_response, editor.continue_analysis)
    playthrough = Playthrough(level)
    expected_poses = [*playthrough.pose()]
    for nibble in game.inputs_of(level, evaluate_model("hold-right", level).actions):
        playthrough.tick(nibble)
        expected_poses += playthrough.pose()
    assert list(analysis["attempt"]["trajectory"]["values"]) == expected_poses
    assert [death["cause"] for death in analysis["attempt"]["ending"]["deaths"]] == ["spikes"] * 3
    assert analysis["route"]


@pytest.mark.parametrize(
    ("model", "seed", "is_valid"),
    [("hold-right", 1, False), ("champion", 1, True), ("robust", 2, True)],
)
def test_search_finds_solvable_level_that_model_fails(model, seed, is_valid):
    editor, jobs, model_bytes = Editor(), EvaluationJobs(), read_model_bytes(model)
    rows = [*["." * 24] * 5, f".S{'.' * 20}G.", "#" * 24] if is_valid else ["..."]
    level = run_to_completion(editor.start_search(rows, model_bytes, seed), editor.continue_search)[
        "found"
    ]
    text = "\n".join(level["rows"])
    job_id = jobs.evaluate(model_bytes, model, {}, [{"name": "found", "text": text}])
    while not (report_json := jobs.advance_job(job_id)["result"]):
        pass
    outcomes = [
        (row["sticky"], row["episodes"], row["clears"]) for row in json.loads(report_json)["rows"]
    ]
    assert outcomes == [(0, 3, 0), (0.25, 3, 0)]
    assert solve(parse_level(text)) and (level["is_user_level"], level["episodes"]) == (is_valid, 6)


@pytest.mark.parametrize(
    ("file_bytes", "kind"),
    [
        (read_model_bytes("random"), "a model"),
        (b"\x89PNG", "a PNG"),
        (b"course 1\n", "a Flappy course"),
    ],
    ids=["model", "picture", "course"],
)
def test_non_level_file_error_names_its_kind(file_bytes, kind):
    with pytest.raises(LabError, match=f"^it is {kind}"):
        Editor().read_level(file_bytes, "it")
