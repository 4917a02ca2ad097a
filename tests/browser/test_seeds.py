"""Tests seed batches in the real page."""

import pytest
from playwright.sync_api import expect

from lab import api
from lab.training.checkpoints import resume_run
from lab.training.run_directory import RunDirectory
from tests.browser.page_actions import (
    SMALL_RUN_QUERY,
    get_button,
    open_tab,
)

RUN_QUERY = f"{SMALL_RUN_QUERY}&hidden=8&epochs=1&validate_every=1000000&pace=turbo"
# Override the core count, which varies between machines.
CORE_COUNT_SCRIPT = 'Object.defineProperty(navigator, "hardwareConcurrency", {value: %d});'


@pytest.mark.usefixtures("skip_figure_files")
def test_seed_batch_survives_failed_uploads_and_interval_matches_report(
    lab, page, browser_errors, tmp_path
):
    def reject_upload(route):
        disk_full_response = {"status": 507, "json": {"detail": "The disk is full."}}
        route.fulfill(**disk_full_response) if route.request.method == "POST" else route.fallback()

    page.route("**/api/runs*", reject_upload)
    page.add_init_script(CORE_COUNT_SCRIPT % 2)
    page.goto(f"/?{RUN_QUERY}&decisions=12000&seed=4")
    lab.click_button("Run 3 seeds")
    expect(page.locator(".controls")).to_contain_text("3 seeds on 2 workers")
    expect(page.locator(".controls")).to_contain_text(
        "Some seeds could not be saved to the library."
    )
    page.unroute("**/api/runs*")
    lab.click_button("Try again")
    browser_errors[:] = [error for error in browser_errors if "507" not in error]
    cells = page.get_by_role("region", name="Seeds").locator("tbody tr").first.locator("td")
    expect(cells.nth(4)).to_have_text("4, 5, 6")

    directories, first_levels = [], set()
    for item in page.request.get("/api/runs").json():
        run, _ = resume_run(page.request.get(f"/api/runs/{item['id']}").body())
        directories.append(tmp_path / item["id"])
        directories[-1].mkdir()
        RunDirectory(directories[-1], run).save()
        first_levels.add(run.settings.first_level)
    assert len(directories) == len(first_levels) == 3
    row = api.report(directories, tmp_path / "report")["summary"][0]
    assert (row["quantity"], row["suite"], row["sticky"]) == ("mean", "held-out-wide", 0)
    expect(cells.nth(1)).to_have_text(f"{100 * row['value']:.1f}%")
    expect(cells.nth(3)).to_have_text(f"{100 * row['low']:.1f} to {100 * row['high']:.1f}")
    expect(page.get_by_role("figure").filter(has_text="Training episodes cleared")).to_be_visible()


def test_seed_batches_accumulate_without_interrupting_another_view(lab, page):
    auto_click_script = """
    new MutationObserver((_, observer) => {
      const buttons = [...document.querySelectorAll("button:enabled")];
      const button = buttons.find((element) => element.innerText === "Run 3 seeds");
      if (button) (observer.disconnect(), button.click());
    }).observe(document, {subtree: true, childList: true, attributes: true});"""
    page.add_init_script(CORE_COUNT_SCRIPT % 1 + auto_click_script)
    page.goto(f"/?{RUN_QUERY}&game=flappy&decisions=256&gamma=0.9")
    expect(page.get_by_role("button", name="Stop the seeds")).to_be_visible()
    expect(page.locator(".view-train .episode-player canvas")).to_be_visible()
    open_tab(page, "Library")
    expect(page.locator("#notices")).to_contain_text("3 seeds have finished.")
    expect(page).to_have_title("Library · Skyline Lab")
    get_button(page.locator("#notices"), "Compare").click()

    seeds_panel = page.get_by_role("region", name="Seeds")
    for gamma in (0.8, 0.7):
        expect(seeds_panel).to_be_visible()
        lab.set_up_run(f"{RUN_QUERY}&game=flappy&decisions=256&gamma={gamma}")
        lab.click_button("Run 3 seeds")
    difference_table = seeds_panel.get_by_role(
        "group", name="Difference in clear rate from the baseline (gamma 0.9)"
    )
    expect(difference_table.locator("bdi").last).to_have_text("gamma 0.7")
    expected_name = "PPO fast on flappy, gamma 0.9, seed 1"
    expect(page.get_by_role("checkbox", name=expected_name)).to_be_checked()
    expect(page.locator(".timeline option").first).to_have_text(f"A: {expected_name}")

    page.set_viewport_size({"width": 390, "height": 844})
    interval_cell = difference_table.locator("[data-label='95% interval']").first
    box = interval_cell.bounding_box()
    assert box["x"] + box["width"] <= 390
    assert difference_table.evaluate("table => table.scrollWidth <= table.clientWidth")
