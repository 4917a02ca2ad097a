import json
import re
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import numpy as np
import pytest

from lab.apps.cli import main
from lab.apps.cli.display import print_table
from lab.formats.actor import Actor, read_actor
from lab.formats.demo import write_demo
from lab.formats.model import write_model

SMALL_RUN_FLAGS = [
    "--environments",
    "16",
    "--horizon",
    "16",
    "--levels",
    "20",
    "--validation-levels",
    "2",
]


@pytest.fixture
def hold_right_model(game, tmp_path):
    """Write a model that always moves right, one level that it clears and one that it does not."""
    (tmp_path / "right").write_bytes(write_model(Actor(game, [(np.zeros((8, 443)), np.eye(8)[2])])))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/flat.txt").write_bytes(b"\xef\xbb\xbfS...G\r\n#####\r\n\r\n")
    (tmp_path / "mine/wall.txt").write_text("S.#.G\n#####\n")
    return "right"


def test_train_writes_run_files_and_never_overwrites_run(skyline, tmp_path):
    exit_code, output = skyline(
        "train --recipe classic --decisions 2048 --out run --validation-levels 2"
    )
    assert exit_code == 0
    assert "of 30 unseen episodes cleared" in output
    original_files = {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert read_actor(original_files["actor.safetensors"]).decisions == 2048
    assert [json.loads(row)["decisions"] for row in original_files["metrics.jsonl"].split()] == [
        1024,
        2048,
    ]
    for flag in ("--anneal", "--no-pin"):  # Each is the default recipe's value.
        assert "keeps its settings" in skyline("train --resume run", flag)[1]
    exit_code, output = skyline("train --out run")
    assert (exit_code, "already contains a run" in output) == (1, True)
    assert original_files == {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert skyline("train --resume run --no-anneal")[0] == 0


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.usefixtures("short_final_evaluation")
def test_stopped_run_saves_actor_and_resumes_exactly(skyline, tmp_path, stop_signal):
    flags = [*SMALL_RUN_FLAGS, "--decisions", "12800", "--evaluate-every", "25"]
    process = subprocess.Popen(
        [sys.executable, "-m", "lab.apps.cli", "train", "--out", "a", *flags]
    )
    metrics_path = tmp_path / "a/metrics.jsonl"
    while process.poll() is None and not (metrics_path.exists() and metrics_path.stat().st_size):
        time.sleep(0.005)
    process.send_signal(stop_signal)
    assert process.wait() == (143 if stop_signal == signal.SIGTERM else -stop_signal)
    decision_count = read_actor((tmp_path / "a/actor.safetensors").read_bytes()).decisions
    assert (stop_signal == signal.SIGTERM) <= decision_count < 12800

    assert "keeps its settings" in skyline("train --resume a --epochs 9")[1]
    assert skyline("train --resume a")[0] == skyline("train --out b --workers 1", *flags)[0] == 0
    for name in ("actor.safetensors", "best.safetensors", "report.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    rows = [json.loads(row) for row in metrics_path.read_text().splitlines()]
    assert [row["iteration"] for row in rows] == list(range(1, 51))


def test_eval_on_directory_is_reproducible_from_report(skyline, hold_right_model, tmp_path):
    exit_code, output = skyline("eval right --levels mine --json")
    results = json.loads(output)["results"]
    assert exit_code == 0
    assert [
        (row["suite"], row["sticky"], row["episodes"], row["clears"], row["flawless"])
        for row in results
    ] == [
        ("mine", 0, 6, 3, 3),
        ("mine", 0.25, 6, 3, 3),
    ]
    (tmp_path / "report.json").write_text(output)
    assert skyline("eval right --repeat report.json --json")[1] == output
    assert "unknown" in skyline("eval right --levels mine")[1]


def test_eval_ranks_several_models(skyline, hold_right_model):
    ranking = json.loads(skyline("eval right robust --wide 3 --json")[1])["ranking"]
    assert [(row["rank"], row["model"]) for row in ranking] == [(1, "robust"), (2, "right")]
    assert skyline("eval right robust --wide 3 --csv")[1].splitlines()[1].startswith("1,robust,")
    assert "unknown" in skyline("eval right robust --levels mine")[1]


def test_generated_levels_are_solved_and_added_to_library(skyline, game, tmp_path):
    assert skyline("levels generate --out made --count 2 --seed 1")[0] == 0
    assert (tmp_path / "made/training-2.txt").read_text() == game.generate(
        "training", 2, 0.5, "rooftops"
    ).text
    assert "nothing was written" in skyline("levels generate --out made --count 2")[1]
    assert not (tmp_path / "made/training-0.txt").exists()
    assert skyline("levels solve made --out demos")[1].count(": cleared.") == 2
    assert "not found within the budget" in skyline("levels solve district-01 --budget 3")[1]
    assert skyline("library add demos demos/training-1.json --data kept")[0] == 0
    items = json.loads(skyline("library list --data kept --json")[1])
    assert [item["facts"]["source"] for item in items] == ["scripted"] * 2
    assert "training-1" in skyline("library list --data kept")[1]


def test_levels_are_converted_and_drawn(skyline, tmp_path):
    (tmp_path / "a&b.txt").write_text("-----\n--E--\nXXXXX\n")
    assert skyline("levels convert a&b.txt --out own")[0] == 0
    assert (tmp_path / "own/a&b.txt").read_text() == ".....\nS.^.G\n#####\n"
    assert "S ^ G\n#####" in skyline("levels draw own")[1]
    assert skyline("levels draw own --out own")[0] == 0
    assert ElementTree.parse(tmp_path / "own/a&b.svg").getroot()[0].text == "a&b"


def test_record_writes_demos_that_replay(skyline, hold_right_model):
    assert "Wrote 1 demos" in skyline("record right --levels mine --out demos")[1]
    assert skyline("record right --levels mine --out demos")[0] == 0
    exit_code, output = skyline("replay demos/demo-00002.json --json")
    # 928 units to the goal's column, less the runner's half width: 8 ticks to reach speed, then 32.
    assert (exit_code, json.loads(output)["ticks"], json.loads(output)["deaths"]) == (0, 32, 0)
    assert json.loads(output)["source"] == "model"


@pytest.mark.usefixtures("short_final_evaluation")
def test_train_can_stop_after_cloning(skyline, solved_demos, tmp_path):
    (tmp_path / "demos").mkdir()
    for index, demo in enumerate(solved_demos):
        (tmp_path / f"demos/{index}.json").write_bytes(write_demo(demo))
    exit_code, output = skyline(
        "train --demos demos --decisions 0 --clone-updates 0 --out c", *SMALL_RUN_FLAGS
    )
    assert (exit_code, "Cloned 3 demos" in output) == (0, True)
    assert (
        len(read_actor((tmp_path / "c/actor.safetensors").read_bytes()).seen_levels.fingerprints)
        == 3
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --out x --gamma 2", "gamma must be between 0 and 1"),
        ("train --out x --recipe slow", "recipe must be one of"),
        ("train --out x --pinned held-out-1", "must be a training level"),
        ("train --out x --demos mine", "contains no .json file"),
        ("train --resume right", "not a checkpoint"),
        ("train", "--out"),
        ("eval nothing", "no model file"),
        ("eval mine/wall.txt", "expected a model"),
        ("eval right --levels nowhere", "No such file"),
        ("replay mine/wall.txt", "expected a demo"),
        ("record right --levels mine/wall.txt --out x", "completed none"),
        ("onnx right --out existing.onnx", "already exists"),
        ("fly", "no command 'fly'"),
    ],
)
def test_invalid_input_reports_cause_and_writes_nothing(
    skyline, hold_right_model, tmp_path, command, cause
):
    (tmp_path / "existing.onnx").touch()
    exit_code, output = skyline(command)
    assert exit_code
    assert cause in output
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("command", ["train", "eval", "report", "serve", "levels solve"])
def test_help_omits_python_types_and_empty_defaults(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    help_text = capsys.readouterr().out
    assert "PATH" in help_text
    assert not re.search(r"None|STR\b|default: (False|''|\))", help_text)


def test_unknown_command_suggests_closest_one(capsys):
    assert main(["evaluate"]) == 2
    assert "Did you mean eval?" in capsys.readouterr().err


def test_wide_table_is_split_and_repeats_key_columns(capsys):
    row = {"suite": "campaign", "first": "a" * 120, "second": "b" * 120}
    print_table(list(row), [row])
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "campaign" in line]
    assert lines == [["campaign", row["first"]], ["campaign", row["second"]]]
