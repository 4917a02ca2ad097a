"""Browser tests of the Compare view, with runs that are stored in the library."""

import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab.apps.worker.code import UserCode
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end

SMALL_SETTINGS = {
    "environments": 4,
    "horizon": 16,
    "minibatch": 32,
    "decisions": 256,
    "hidden": "4",
}
SMALL_SETTINGS |= {"levels": 2, "validation_levels": 1, "validate_every": 64}


@pytest.fixture
def lab(shared_lab):
    return shared_lab


def train_and_upload_run(page, name, **settings):
    run = Trainer(resolve_run_settings(SMALL_SETTINGS | settings))
    train_to_end(run)
    while run.pending[0]["kind"] != "final":
        run.record_result(execute_request(run.pending[0]))
    page.request.post("/api/runs", params={"name": name}, data=save_run(run))
    return run


def test_comparison_overlays_curves_and_plays_snapshots(lab, page):
    first_run, second_run = (
        train_and_upload_run(page, "=first", seed=1),
        train_and_upload_run(page, "second", seed=2),
    )
    page.goto(f"/?view=compare&runs={first_run.id}")
    page.get_by_role("checkbox", name="second").check()
    expect(page.get_by_role("group", name="Settings that differ").locator("tbody")).to_have_text(
        "Seed12"
    )
    assert second_run.id in page.url
    page.get_by_text("Other metrics").click()
    metric_values = page.locator(".chart", has_text="Entropy").locator("figcaption b")
    for index, run in enumerate((first_run, second_run)):
        displayed_value = float(metric_values.nth(index).inner_text())
        assert displayed_value == float(f"{run.history.metrics.read_rows()[-1]['entropy']:.3g}")

    expect(page.locator(".view-compare .episode-player")).to_contain_text("After 64 decisions")
    page.get_by_label("Saved actor").press("End")
    expect(page.locator(".view-compare .episode-player")).to_contain_text("After 256 decisions")

    rows = list(csv.DictReader(lab.download_file("Download CSV").read_text().splitlines()))
    entropies = [
        float(row["entropy"]) for row in rows if row["run"] == "'=first" and row["entropy"]
    ]
    assert entropies == [row["entropy"] for row in first_run.history.metrics.read_rows()]
    page.go_back()
    expect(page.get_by_role("checkbox", name="second")).not_to_be_checked()


def test_gymnasium_and_custom_tasks_are_played(lab, page):
    cart_pole_run = train_and_upload_run(page, "cart", game="gym:CartPole-v1")
    source = (Path(__file__).parents[2] / "web/exercises/gridworld.solution.py").read_text()
    with UserCode() as user_code:
        custom_run = train_and_upload_run(
            page, "grid", game=user_code.load_code("grid.py", source, "", "")["game"]
        )
    canvas, timeline = (
        page.locator(".view-compare .episode-player canvas"),
        page.locator(".timeline"),
    )

    lab.navigate(view="compare", runs=cart_pole_run.id)
    expect(timeline).to_contain_text(re.compile(r"Its return is \d+"))
    expect(canvas).to_have_accessible_name("A level of CartPole")
    expect(page.locator(".chart", has_text="clear_rate")).to_have_count(0)

    lab.navigate(f"view=compare&runs={custom_run.id}")
    expect(page.get_by_role("group", name="Code to run")).to_contain_text("class Gridworld")
    expect(page.locator("iframe")).to_have_count(0)
    lab.click_button("Run the code and watch")
    expect(timeline).to_contain_text(re.compile(r"Its return is \d+"))
    expect(canvas).to_have_accessible_name("A level of Gridworld")
