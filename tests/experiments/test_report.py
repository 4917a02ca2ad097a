import csv
import json
import multiprocessing
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from lab import api
from lab.evaluation.suites import EvaluationSettings, make_unseen_suites
from lab.experiments.report import curves, figures
from lab.experiments.report.axis import Axis, Line, build_axis
from lab.experiments.report.estimates import EstimateRow, EstimateTable
from lab.experiments.report.measurement import Variant
from lab.experiments.report.variants import EvaluatedModel, group_by_variant
from lab.experiments.stored_run import RunInputs
from lab.training.config import resolve_run_settings
from tests.experiments.sweeps import BASE, NAME, SMALL, list_run_directories

QUICK_EVAL = "--wide 12 --episodes 1"


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def make_evaluated_model(name, inputs, **settings):
    return EvaluatedModel(name, name, None, resolve_run_settings(settings).to_dict(), inputs)


@pytest.mark.usefixtures("skip_figure_files")
def test_report_matches_final_evaluation_and_escapes_names(skyline, finished_sweep):
    Path("held-out-wide").mkdir()
    for name in "abc":
        Path(f"held-out-wide/{name}.txt").write_text("S..G\n####\n")
    command = f"report {finished_sweep} --out page {QUICK_EVAL} --sticky 0 --levels held-out-wide"
    assert skyline(command)[0] == 0
    page_html = Path("page/report.html").read_text("utf-8")
    assert "<script" not in page_html
    assert "&lt;script&gt;" in page_html
    assert "12 held-out levels (rooftops, difficulty 0.5)" in page_html
    assert "higher, but from only one seed" in page_html
    fresh_row, tuned_row = read_csv("page/runs.csv")
    assert tuned_row["variant"] == f"'{NAME}"
    assert (fresh_row["started_from"], tuned_row["started_from"][:5]) == ("nothing", "model")
    assert int(fresh_row["levels:seen"]) < 12 <= int(fresh_row["episodes:seen@0"])
    custom_suite = "held-out-wide (own)@0"
    assert (tuned_row[f"clears:{custom_suite}"], tuned_row[f"episodes:{custom_suite}"]) == (
        "1",
        "1",
    )
    assert fresh_row["start_clears:held-out-wide@0"] == ""
    assert (
        f"the initial model scored {int(tuned_row['start_clears:held-out-wide@0']) / 12:.0%}"
        in page_html
    )
    final_report = json.loads((list_run_directories(finished_sweep)[1] / "report.json").read_text())
    clear_count = sum(
        [row["clears"] for row in final_report["rows"] if row["suite"] == "held-out-wide"][:12]
    )
    assert int(tuned_row["clears:held-out-wide@0"]) == clear_count
    assert float(read_csv("page/summary.csv")[1]["value"]) == pytest.approx(
        clear_count / 12, abs=1e-4
    )
    assert "--replace" in skyline(command)[1]
    assert "neither a run nor a sweep" in skyline("report page --out other")[1]


@pytest.mark.usefixtures("skip_figure_files")
def test_levels_seen_by_one_run_are_excluded_for_all(skyline, finished_sweep, game):
    Path("own").mkdir()
    for level in make_unseen_suites(game, EvaluationSettings().resolve_for_game(game))[-1].levels[
        :2
    ]:
        Path(f"own/{level.name}.txt").write_text(level.text)
    Path("s.toml").write_text(BASE + "levels = 0\ndecisions = 64\nown_levels = 'own'")
    assert skyline("sweep s.toml --out runs")[0] == 0
    first_run = list_run_directories(finished_sweep)[0]
    exit_code, output = skyline(f"report {first_run} runs --out page {QUICK_EVAL} --levels own")
    assert (exit_code, "Excluded from held-out-wide for all runs" in output) == (0, True)
    columns = [f"{name}:held-out-wide" for name in ("levels", "seen_levels", "exposure")]
    assert [[row[column] for column in columns] for row in read_csv("page/runs.csv")] == [
        ["10", "0", "unseen"],
        ["10", "2", "partly seen"],
    ]
    estimates = read_csv("page/summary.csv")
    assert not [row for row in estimates if "own" in row["suite"]]
    # Each of two seen levels is played six times, which cannot rule out a quarter of clears.
    gap_row = [row for row in estimates if row["quantity"] == "gap"][-1]
    assert "on 2 seen" in gap_row["remark"]
    assert 0.25 < float(gap_row["high"]) - float(gap_row["value"]) < 0.5


@pytest.mark.usefixtures("skip_figure_files")
def test_report_overwrites_only_files_written_by_lab(skyline, finished_sweep):
    command, report_directory = (
        f"report {list_run_directories(finished_sweep)[0]} --out page --wide 1 --replace",
        Path("page"),
    )
    report_directory.mkdir()
    (report_directory / "runs.csv").write_text("variant,my notes")
    assert "did not write" in skyline(command)[1]
    assert [(file.name, file.read_text()) for file in report_directory.iterdir()] == [
        ("runs.csv", "variant,my notes")
    ]
    (report_directory / "runs.csv").write_text("variant,seed,game,learner,recipe,decisions,trained")
    (report_directory / "report.html").write_text("<title>Of 0.1.0 · Skyline Lab</title>", "utf-8")
    assert skyline(command)[0] == 0
    with (report_directory / "runs.csv").open("a") as file:
        file.write("my notes")
    assert "did not write" in skyline(command)[1]


def test_report_fails_when_worker_is_killed(skyline, finished_sweep):
    def kill_first_worker():
        while not (children := multiprocessing.active_children()):
            time.sleep(0.001)
        children[0].kill()

    kill_thread = threading.Thread(target=kill_first_worker, daemon=True)
    kill_thread.start()
    exit_code, output = skyline(f"report {finished_sweep} --out page --workers 2 {QUICK_EVAL}")
    assert (exit_code, "could not be evaluated. Its process exited" in output) == (1, True)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(1, 100, "a"), (2, 200, "a"), (3, 0, "a")], [[1, 2, 3]]),
        ([(1, 0, "a"), (2, 0, "a"), (1, 9, "a"), (2, 9, "a")], [[1, 2], [1, 2]]),
        ([(1, 0, "a"), (1, 0, "from a model")], [[1], [1]]),
        ([(1, 0, "a"), (1, 0, "a")], [[1]]),
    ],
)
def test_seeds_with_different_levels_form_one_variant(runs, expected):
    models = [
        make_evaluated_model(
            "run", RunInputs([], parent_key.encode(), []), seed=seed, first_level=first_level
        )
        for seed, first_level, parent_key in runs
    ]
    variants, _ = group_by_variant(models, None)
    assert [[run.settings["seed"] for run in seeds] for seeds in variants.values()] == expected


def test_curve_ends_at_mean_of_final_results():
    seed_curves = [[(0, 0.0), (90, 0.2)], [(0, 0.0), (90, 0.0), (100, 0.8)]]
    runs = [SimpleNamespace(curves={"held-out": curve}) for curve in seed_curves]
    bands = curves.compute_bands([Variant("", runs)], "held-out")
    lines = figures.plot_curves(Figure().add_subplot(), curves.Curves("", "", True, bands))
    assert lines[0].get_xydata()[-1].tolist() == [100, 0.5]


def test_api_reports_dict_sweep_with_models_and_escapes_names(skyline, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(multiprocessing, "get_context", None)  # No process may start.
    name = r"_$\x{ & 5%"
    settings = SMALL | {"hidden": (4, 4), "reward_weights": {"death": 3}, "label": name}
    sweep_config = {"seeds": range(1, 2), "settings": settings, "grid": {"levels": [1, 30]}}
    assert len(api.sweep(sweep_config, "runs", check=True)["runs"]) == 2
    assert not Path("runs").exists()
    runs = api.sweep(sweep_config, "runs")["runs"]
    stored_settings = json.loads(Path(runs[0]["folder"], "run.json").read_text())["settings"]
    assert (stored_settings["hidden"], stored_settings["reward_weights"]) == ("4,4", "death=3")
    assert skyline("onnx robust --out robust.onnx")[0] == 0

    sources, eval_settings = (
        ["runs", "robust.onnx", "robust"],
        {"wide": 6, "episodes": 1, "sticky": 0},
    )
    with pytest.raises(api.LabError, match="Did you mean levels"):
        api.report(sources, "page", x="level")
    study = api.report(sources, "page", x="levels", baseline="robust", **eval_settings)
    assert json.loads(json.dumps(study))["runs"][0]["variant"] == "robust"
    assert len(study._repr_html_()) < 4000
    mean_rows = {
        row["variant"]: row
        for row in read_csv("page/summary.csv")
        if (row["quantity"], row["suite"]) == ("mean", "held-out-wide")
    }
    standalone_result = api.evaluate("robust", **eval_settings)["results"][-1]
    for model in ("robust", "robust.onnx"):
        values = [float(mean_rows[model][key]) for key in ("value", "low", "high")]
        assert values == pytest.approx(
            [standalone_result["clears"] / 6, *standalone_result["interval"]], abs=1e-5
        )
    assert [
        float(mean_rows[f"{name}, levels={level_count}"]["x:levels"]) for level_count in (1, 30)
    ] == [1, 30]
    assert r"\_\$\textbackslash{}x\{ \& 5\%, levels=1 & 1 & $" in Path("page/table.tex").read_text()
    assert f"{name}, levels=1" in ElementTree.parse("page/curves.svg").getroot().itertext()
    assert {"seen", "unseen"} < set(
        ElementTree.parse("page/gap-by-levels.svg").getroot().itertext()
    )
    assert Path("page/gap-by-levels.pdf").read_bytes().startswith(b"%PDF")

    Path("page/held-out-by-levels.svg").write_text("edited")
    api.report("robust", "page", replace=True, **eval_settings)
    assert [file.name for file in Path("page").glob("*-by-*")] == ["held-out-by-levels.svg"]
    assert not list(Path("page").glob("curves.*"))


def test_embedded_figure_escapes_variant_names():
    name = "</svg><script>&"
    rows = {index: [EstimateRow(0, 0.5, None, 1, 1, "")] for index in range(3)}
    tables = [EstimateTable("Title", "levels", "clears", "mean", "held-out-wide", rows)]
    axis = Axis("levels", {0: 1, 1: 2}, [Line("line", [0, 1])])
    [svg] = figures.render_axis_svgs(["a", "b", name], tables, axis).values()
    assert "<script" not in svg
    assert name in ElementTree.fromstring(svg).itertext()


def test_demo_sets_with_common_prefix_form_one_line():
    demos = {"none": "", "2 clean": "ab", "1 clean": "a", "1 sloppy": "x", "2 sloppy": "xy"}
    variants = {
        name: [
            make_evaluated_model(name, RunInputs([demo.encode() for demo in demo_ids], None, []))
        ]
        for name, demo_ids in demos.items()
    }
    assert build_axis("demos", variants).lines == [("clean", [0, 2, 1]), ("sloppy", [0, 3, 4])]
