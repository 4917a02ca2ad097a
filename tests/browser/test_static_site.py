"""Tests the exported site under a sub-path of a static file host."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from safetensors.numpy import load_file

from lab.apps.server.export import export_site
from lab.formats.demo import write_demo
from lab.testing import serve_lab
from tests.browser.page_actions import (
    FLAT_LEVEL,
    SMALL_RUN_QUERY,
    drop_files,
    expect_status,
    open_tab,
)


@pytest.fixture
def server(tmp_path):
    assert export_site(tmp_path / "year 9" / "lab") < 19.5e6
    with serve_lab(tmp_path) as url:
        yield SimpleNamespace(url=f"{url}year%209/lab/")


def test_static_site_supports_upload_training_and_evaluation(lab, page, solved_demos):
    items = page.locator(".item")
    files = {
        "walk.json": write_demo(solved_demos[0]),
        "broken.json": b"{}",
        "flat.txt": b"S.G\n###",
    }
    lab.navigate(view="library")
    drop_files(page, files)
    expect(page.get_by_role("alert")).to_contain_text("broken.json: The file")
    expect(page.get_by_role("link", name="Levels 1")).to_be_visible()
    lab.click_button("Delete")
    expect(items).to_have_count(0)
    lab.click_button("Undo")
    demo_id = items.get_attribute("data-id")

    page.reload()
    report = lab.train(SMALL_RUN_QUERY, demos=[demo_id], decisions=1024)
    assert report["model"]["decisions"] == 1024
    expect_status(page, "Finished")
    open_tab(page, "Library")
    page.get_by_role("link", name="Runs 1").click()
    expect(items).to_contain_text("finished at")
    lab.click_button("Download…")
    best_actor_path = lab.download_file("Best actor (.safetensors)")
    assert load_file(best_actor_path)["layers.0.weight"].shape[1] == 443
    items.get_by_role("checkbox").check()
    page.get_by_role("link", name="Compare 1 run").click()
    expect(page.locator(".timeline")).to_contain_text("It ")

    lab.navigate("view=evaluate&model=robust")
    drop_files(page, {"flat.txt": FLAT_LEVEL.encode()})
    expect(page.get_by_text("The model plays your 1 level.")).to_be_visible()
    lab.click_button("Evaluate")
    expect(page.locator(".view-evaluate .report")).to_contain_text("6 of 6 episodes cleared")

    open_tab(page, "Editor")
    expect(page.get_by_role("region", name="The model")).to_contain_text("Clears it")
    lab.click_button("Play and record")
    expect(page.locator(".play-layout")).to_have_attribute("data-phase", "ready")
