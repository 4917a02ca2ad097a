"""A report selects by validation levels, and shows each seed."""

import html
from pathlib import Path
from types import SimpleNamespace

import pytest

from lab import api
from lab.evaluation.suites import WIDE, EvaluationSettings
from lab.experiments.report.axis import build_axis
from lab.experiments.report.estimates import (
    EstimateRow,
    EstimateTable,
    build_estimate_tables,
    find_table,
)
from lab.experiments.report.measurement import Measurement, Variant
from lab.experiments.report.overview import build_overview
from lab.experiments.report.page import render_report_page
from lab.experiments.report.selection import select_variant
from lab.experiments.report.suites import VALIDATION, StudySuites
from lab.experiments.report.variants import EvaluatedModel
from lab.experiments.stored_run import RunInputs
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.training.config import resolve_run_settings

SUITES = SimpleNamespace(game=GAMES["skyline"], protocol=EvaluationSettings(sticky=0))


def create_table(suite, values, measure="clears"):
    estimates = {
        index: [EstimateRow(0, value, None, 1, 9, "")] for index, value in enumerate(values)
    }
    return EstimateTable("", "", measure, "mean", suite, estimates)


def test_selection_ignores_held_out_results():
    tables = [create_table(WIDE, [0.9, 0.4, 0.6]), create_table(VALIDATION, [0.5, 0.7, 0.7])]
    selection = select_variant(tables, ["a", "b", "c"], SUITES)
    assert list(selection.ranks.items()) == [(1, 1), (2, 1), (0, 3)]
    assert "'b', the first of 2 tied variants" in selection.description
    assert "70.0% on validation levels and 40.0% on held-out" in selection.description


def test_nothing_is_selected_without_every_validation_result():
    tables = [create_table(WIDE, [0.9, 0.4]), create_table(VALIDATION, [0.5])]
    assert select_variant(tables, ["a", "b"], SUITES).ranks == {}


def test_table_resolves_small_differences_between_returns():
    for values, expected in (([5e-4, 7e-4], "0.000500"), ([100.001, 100.004], "100.0010")):
        assert create_table(WIDE, values, "return").format_number(values[0]) == expected


def test_line_is_labelled_by_settings_when_names_share_no_word():
    runs = {"a": (1, 0.9), "b": (9, 0.9), "c": (1, 0.8), "c (2)": (9, 0.8)}
    variants = {
        name: [EvaluatedModel(name, name, None, settings.to_dict(), RunInputs([], None, []))]
        for name, (level_count, gamma) in runs.items()
        for settings in [resolve_run_settings({"levels": level_count, "gamma": gamma})]
    }
    assert build_axis("levels", variants).lines == [("gamma=0.9", [0, 1]), ("gamma=0.8", [2, 3])]


@pytest.mark.usefixtures("skip_figure_files")
def test_report_selects_by_validation_levels():
    study = api.report(["hold-right", "robust"], "report", wide=2, episodes=1, sticky=0)
    ranks = {
        row["variant"]: row["validation_rank"]
        for row in study["summary"]
        if row["suite"] == VALIDATION
    }
    assert ranks == {"hold-right": 2, "robust": 1}
    for text in (study["answer"], Path("report/report.html").read_text("utf-8")):
        assert "Best on validation levels: 'robust'." in html.unescape(text)


@pytest.mark.parametrize(("start_hashes", "seed_count"), [("abc", 3), ("aaa", 1)])
def test_starting_models_are_counted_by_hash_and_each_seed_is_drawn(start_hashes, seed_count):
    report = api.evaluate("hold-right", wide=2, episodes=1, sticky=0)
    runs = [
        Measurement(report, {}, 0, initial_rows=report["rows"], start_hash=start_hash)
        for start_hash in start_hashes
    ]
    model = read_model(read_model_bytes("hold-right"))
    suites = StudySuites([EvaluatedModel("", "", model)], EvaluationSettings(wide=2, sticky=0))
    variants = [Variant("clones", runs)]
    tables = build_estimate_tables(variants, suites)
    assert find_table(tables, "clears", "start", WIDE).estimates[0][0].seed_count == seed_count
    overview = build_overview(tables, ["clones"], None)
    page_html = render_report_page("", variants, suites, tables[:1], [], None, [], overview)
    assert page_html.count('class="seed"') == 3
