import json
import shutil
from pathlib import Path

import pytest

from lab import api
from lab.errors import LabError
from lab.formats.checkpoint import write_checkpoint
from lab.training.checkpoints import read_record, save_run
from lab.training.loop import train_run
from lab.training.run_directory import read_checkpoint_file
from tests.fixtures.make import make_started_run

RELEASE_DIRECTORY = Path(__file__).parents[1] / "fixtures/0.1.0"
OUTPUT_FILE_NAMES = [
    "report.md",
    "report.csv",
    "report.json",
    "run.json",
    "metrics.jsonl",
    "best.safetensors",
]


def request_stop(_):
    return False


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name[0] != "."}


@pytest.mark.parametrize("name", OUTPUT_FILE_NAMES)
@pytest.mark.parametrize(
    "checkpoint_name", [None, "checkpoint.safetensors", "downloaded.safetensors"]
)
def test_user_file_is_not_overwritten(tmp_path, name, checkpoint_name):
    run = make_started_run("ppo")
    (tmp_path / name).write_text("mine")
    if checkpoint_name:
        (tmp_path / checkpoint_name).write_bytes(save_run(run))
    original_files = read_files(tmp_path)
    with pytest.raises(LabError, match=name):
        api.resume(tmp_path / checkpoint_name) if checkpoint_name else train_run(run, tmp_path)
    assert read_files(tmp_path) == original_files


def test_files_of_different_run_are_not_overwritten(tmp_path):
    train_run(make_started_run("dqn"), tmp_path, request_stop)
    (tmp_path / "checkpoint.safetensors").write_bytes(save_run(make_started_run("ppo")))
    with pytest.raises(LabError, match=r"actor\.safetensors"):
        api.resume(tmp_path)


def test_user_file_in_run_directory_is_not_overwritten(tmp_path):
    train_run(make_started_run("ppo"), tmp_path, request_stop)
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(LabError, match=r"report\.md"):
        api.resume(tmp_path)


@pytest.mark.parametrize("name", ["stopped-run", "finished-run"])
def test_released_directory_resumes_to_final_score(tmp_path, name):
    directory = shutil.copytree(RELEASE_DIRECTORY / name, tmp_path / "run")
    report = api.resume(directory)
    (directory / "report.md").write_text("annotated")
    assert api.resume(directory) == report
    assert (directory / "report.md").read_text() == "annotated"
    summary = json.loads((directory / "run.json").read_text())
    [final_score] = [
        score
        for score in summary["checks"]
        if score["decisions"] == summary["decisions"] and score["kind"] == "held-out"
    ]
    assert (
        f"Mean return {final_score['return']:.2f}"
        in summary["final"]["verdict"]
        == report["verdict"]
    )


@pytest.mark.usefixtures("short_final_evaluation")
def test_custom_levels_appear_in_report_and_provenance(tmp_path):
    (tmp_path / "flat.txt").write_text("S...G\n#####\n")
    settings = {"learner": "neat", "population": 4, "decisions": 300, "validation_levels": 1}
    report = api.train("skyline", tmp_path / "run", own_levels=tmp_path / "flat.txt", **settings)
    assert [level["name"] for level in report["suites"][-1]["levels"]] == ["flat"]
    record = read_record(read_checkpoint_file(tmp_path / "run"))
    [score] = [score for score in record.history.checks if score["kind"] == "held-out"]
    assert report["verdict"].startswith(f"{score['clears']} of {score['episodes']} unseen")
    assert record.started_from["own_levels"].startswith("1 level (")
    assert (
        json.loads((tmp_path / "run/run.json").read_text())["started_from"] == record.started_from
    )


def test_oversized_checkpoint_is_not_written(monkeypatch):
    monkeypatch.setattr("lab.formats.checkpoint.MAX_CHECKPOINT_BYTES", 10_000)
    for state in ({"large": bytes(10_000)}, {"many": [0] * 200}):
        with pytest.raises(LabError, match="exceeds the limit"):
            write_checkpoint(state)
