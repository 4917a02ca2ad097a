import json
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from lab import api
from lab.apps.cli import main
from lab.learners.catalogue import METHODS
from tests.examples import make_example_game, read_examples, run_example

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(METHODS):
        yield


def test_ppo_learns_example_game():
    report = run_example(read_examples("extending.md")[0], "__main__")["report"]
    assert report["results"][-1]["return"] > 0.9


def test_example_learner_runs_on_flappy_and_learns_example_game():
    report = run_example(read_examples("extending.md")[1], "__main__")["report"]
    assert report["versions"]["game"] == "flappy"
    report = api.train(make_example_game(), "catch", learner="strategy", decisions=60_000)
    assert report["results"][-1]["return"] > 0.5  # Standing still catches 1 ball in 13.


def test_manual_api_example_learns():
    (code,) = read_examples("games.md")
    namespace = run_example(code)
    assert namespace["report"]["results"][-1]["return"] > 150  # A random policy scores about 22.
    assert namespace["again"]["verdict"].startswith("Mean return")


def test_starter_notebook_displays_progress_and_small_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(DOCS_DIRECTORY.parent))
    command = [sys.executable, "-c", "from nbclient.cli import main; main()", "--output=done"]
    notebook = (DOCS_DIRECTORY / "starter.ipynb").read_text(encoding="utf-8")
    (tmp_path / "starter.ipynb").write_text(notebook.replace("150_000", "10_000"), encoding="utf-8")
    subprocess.run([*command, "starter.ipynb"], check=True)
    cells = json.loads((tmp_path / "done.ipynb").read_bytes())["cells"]
    outputs = [
        "".join(output["data"]["text/html"]) for cell in cells for output in cell.get("outputs", ())
    ]
    assert [html[:9] for html in outputs[::2]] == ["<progress"] * 3
    assert all("<table>" in html and len(html) < 3000 for html in outputs[1::2])
    assert "jumper" in outputs[-1]


def test_user_code_api_examples_train_and_evaluate():
    _, training_example, policy_example, _ = read_examples("own-code.md")
    assert "episodes cleared" in run_example(training_example)["report"]["verdict"]
    assert "Mean return" in run_example(policy_example)["report"]["verdict"]


def test_policy_plugin_example_is_ranked(capsys):
    Path("my_policy.py").write_text(read_examples("own-code.md")[-1])
    arguments = ["--import", "my_policy.py", "eval", "my_policy.py", "champion", "--wide", "2"]
    assert main(arguments) == 0
    assert "my_policy.py" in capsys.readouterr().out


def test_code_view_example_trains_on_custom_reward():
    Path("example.py").write_text(read_examples("code.md")[0])
    api.train(out="run", imports="example.py", decisions=2000, validation_levels=2)
    assert "own_return" in Path("run/metrics.jsonl").read_text()


@pytest.mark.usefixtures("skip_figure_files")
def test_study_example_reports_all_variants():
    [code] = read_examples("studies.md")
    study = run_example(code.replace("20_000", "1000").replace("wide=50", "wide=5"))["study"]
    assert len({row["variant"] for row in study["summary"]}) == 2


def test_tutorial_output_has_current_wording(capsys):
    def mask_numbers(text):
        return " ".join(re.sub(r"\d+", "N", text).split())

    for models in (["robust"], ["robust", "random"]):
        assert main(["eval", *models, "--wide", "5"]) == 0
    output = mask_numbers(capsys.readouterr().out)
    tutorial = (DOCS_DIRECTORY / "first-experiment.md").read_text(encoding="utf-8")
    excerpts = re.findall(r"```text\n(.*?)```", tutorial, re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        is_table = excerpt.startswith(" ")
        assert mask_numbers(excerpt.splitlines()[0] if is_table else excerpt) in output
