"""`skyline eval --repeat` compares the saved report with a new measurement."""

import io
import json
import sys
from pathlib import Path

import pytest

from lab import api
from lab.apps.cli import main
from lab.evaluation.comparison import find_differences
from lab.formats.model_files import read_model_bytes

SMALL_EVALUATION = {"wide": 2, "episodes": 1, "sticky": 0}


@pytest.fixture(scope="module")
def report_text():
    return json.dumps(api.evaluate("hold-right", **SMALL_EVALUATION))


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("edit_report", "expected"),
    [
        (lambda report: report["rows"][9].update(clears=1), "held-out-1 at sticky 0: clears saved"),
        (lambda report: report["rows"][0].update(exposure="seen"), "exposure saved 'seen'"),
        (lambda report: report["rows"].pop(), "rows: saved 14 entries, measured 15"),
        (lambda report: report["results"][1].update(clears=5), "results: held-out at sticky 0"),
        (lambda report: report.update(verdict="30 of 30 unseen episodes cleared."), "verdict: "),
    ],
)
def test_repeat_lists_edits_and_fails(report_text, edit_report, expected, capsys):
    report = json.loads(report_text)
    edit_report(report)
    Path("report.json").write_text(json.dumps(report))
    assert main(["eval", "hold-right", "--repeat", "report.json", "--json"]) == 1
    output = capsys.readouterr()
    assert json.loads(output.out) == json.loads(report_text)
    assert expected in output.err


def test_repeat_finds_model_beside_report(capsys):
    api.train("skyline", "run", decisions=64, levels=2, validation_levels=1)
    assert main(["eval", "--repeat", "run/report.json"]) == 0
    assert "Every row matches" in capsys.readouterr().out
    Path("run/report.json").rename("report.json")
    Path("other.safetensors").write_bytes(read_model_bytes("random"))
    assert main(["eval", "--repeat", "report.json"]) == 1
    assert "skyline eval MODEL --repeat" in capsys.readouterr().err


def test_report_on_named_level_repeats():
    report = api.evaluate("robust", levels="held-out-trails-d0.1-2", episodes=1, sticky=0)
    Path("report.json").write_text(json.dumps(report))
    assert main(["eval", "--repeat", "report.json"]) == 0


def test_other_release_is_compared_by_outcomes_and_headline(report_text):
    saved_report, repeated_report = json.loads(report_text), json.loads(report_text)
    saved_report["versions"]["lab"] = "0.0.1"
    saved_report["rows"][0]["level"] = "renamed"
    saved_report["verdict"] = "0 of 5 unseen episodes cleared: no transfer."
    assert find_differences(saved_report, repeated_report) == []
    assert find_differences(
        saved_report | {"verdict": "5 of 5 unseen episodes cleared."}, repeated_report
    )
    repeated_report["verdict"] = "Mean return 0.000500 on 200 seeds."
    assert (
        find_differences(
            saved_report | {"verdict": "Mean return 0.00 on 200 seeds."}, repeated_report
        )
        == []
    )
    assert find_differences(
        saved_report | {"verdict": "Mean return 0.02 on 200 seeds."}, repeated_report
    )


def test_csv_has_one_carriage_return_per_line_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), newline="\r\n"))
    assert main(["eval", "hold-right", "--csv", "--wide", "1", "--episodes", "1"]) == 0
    assert output.getvalue().count(b"\r") == output.getvalue().count(b"\r\n") == 1 + 2 * 14
