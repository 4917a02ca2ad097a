"""End-to-end browser tests of the Train and Evaluate views."""

import re

from playwright.sync_api import expect
from safetensors.numpy import load_file

from lab.testing import LabPage
from tests.browser.page_actions import (
    SMALL_RUN_QUERY,
)
from tests.browser.play_actions import solve_district

# Counts the samples of each Watch step, by the animation frame that requested it.
COUNT_SAMPLES_SCRIPT = """
window.samplesByFrame = {};
const post = Worker.prototype.postMessage;
let frame = 0;
requestAnimationFrame(function count() { frame++; requestAnimationFrame(count); });
Worker.prototype.postMessage = function (message, ...args) {
  if (message.argumentList?.[0]?.value === "training.advance_frame") {
    const requestFrame = frame;
    const onResponse = ({data}) => {
      if (data.id !== message.id) return;
      this.removeEventListener("message", onResponse);
      samplesByFrame[requestFrame] = (samplesByFrame[requestFrame] ?? 0) + data.value.samples;
    };
    this.addEventListener("message", onResponse);
  }
  return post.call(this, message, ...args);
};
"""


def download_finished_actor(lab):
    expect(lab.page.get_by_role("status")).to_have_text("Finished")
    return lab.download_actor()


def test_both_paces_give_same_actor_and_evaluate_reproduces_report(lab, page):
    page.add_init_script(COUNT_SAMPLES_SCRIPT)
    page.goto(f"/?recipe=classic&seed=oops&decisions=6144&{SMALL_RUN_QUERY}")
    expect(page.get_by_role("alert")).to_contain_text("seed must be a whole number")
    page.get_by_label("Seed", exact=True).fill("3")
    lab.pause_frames()
    lab.click_button("Train")
    lab.wait_for_state("running")
    lab.advance_frames(80)
    lab.resume_frames()

    chart = page.get_by_role("figure").filter(has_text="Decisions per second")
    chart.scroll_into_view_if_needed()
    expect(chart.locator(".reading")).to_have_text(re.compile(r"\d"))
    chart_image = chart.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    lab.advance_frames(50)
    page.wait_for_function(
        "([canvas, before]) => canvas.toDataURL() !== before",
        arg=[chart.locator("canvas").element_handle(), chart_image],
    )
    lab.click_button("Finish in Turbo")
    actor_path = download_finished_actor(lab)
    assert max(page.evaluate("Object.values(samplesByFrame)")) == 64
    assert load_file(actor_path)["layers.0.weight"].shape[1] == 443
    verdict = page.locator(".report .verdict").inner_text()
    assert re.match(r"\d+ of 30 unseen episodes cleared", verdict)
    report_path = lab.download_file("JSON")

    lab.click_button("New run")
    expect(page).to_have_url(re.compile("seed=3.*pace=turbo"))
    lab.click_button("Train")
    assert download_finished_actor(lab).read_bytes() == actor_path.read_bytes()

    page.get_by_role("link", name="Evaluate").click()
    page.get_by_label("Open an actor file").set_input_files(actor_path)
    page.get_by_text("repeating a report").click()
    page.get_by_label("Repeat a report").set_input_files(report_path)
    expect(page.get_by_text("Every row matches")).to_be_visible()
    lab.click_button("Evaluate")
    lab.click_button("Stop")
    page.locator("#evaluate-wide").fill("0")
    lab.click_button("Evaluate")
    short_verdict, _ = re.split(r" On \d+ more", verdict)
    expect(page.locator(".view-evaluate .report .verdict")).to_have_text(short_verdict)
    assert len(lab.download_file("CSV").read_text().splitlines()) == 1 + 2 * (8 + 5)
    page.go_back()
    expect(page.get_by_role("status")).to_have_text("Finished")
    page.reload()
    expect(page.locator(".report .verdict")).to_have_text(verdict)


def test_recorded_demo_is_cloned_and_training_survives_reload(lab, page, server, browser_errors):
    page.set_viewport_size({"width": 1000, "height": 500})
    lab.record_demo(solve_district("district-01"), "district-01")
    server.stop()
    server.start()
    page.get_by_role("link", name="Library").click()
    demo_name = page.locator(".item h3").inner_text()
    # The restart may have interrupted a download.
    browser_errors[:] = [
        browser_error for browser_error in browser_errors if "net::ERR_CON" not in browser_error
    ]
    lab.navigate(f"decisions=6000&{SMALL_RUN_QUERY}")
    page.get_by_text("Learn from demos first").click()
    page.get_by_role("checkbox", name=demo_name).check()
    lab.click_button("Train")
    lab.click_button("Keep watching")
    expect(page.get_by_role("heading", name="The clone's verdict")).to_be_visible()
    expect(page.get_by_text("0 of 6,000 decisions")).to_have_text(re.compile(r"^\s*0 of"))
    lab.pause_frames()
    lab.click_button("Start PPO now")
    lab.advance_frames(60)
    expect(page.get_by_role("heading", name="Learner diagnostics")).to_be_visible()
    with page.expect_response("**/api/runs?*") as save_response:
        lab.click_button("Pause")
    original_id = save_response.value.json()["id"]

    page.reload()
    lab.pause_frames()
    lab.click_button("Continue")
    expect(page.get_by_role("status")).to_have_text("Training in Watch")
    lab.click_button("Pause")
    second_tab = LabPage(page.context.new_page(), server.url)
    second_tab.open(run=original_id, pace="turbo")
    second_tab.click_button("Continue")
    forked_actor = download_finished_actor(second_tab).read_bytes()
    second_tab.page.close()
    lab.click_button("Stop")
    expect(page.get_by_role("status")).to_have_text("Stopped")
    expect(page.get_by_role("heading", name="The verdict")).to_be_visible()
    lab.click_button("Continue")
    lab.click_button("Finish in Turbo")
    assert download_finished_actor(lab).read_bytes() == forked_actor

    record = page.request.get(f"/api/runs/{original_id}/record").json()
    iterations = [row["iteration"] for row in record["metrics"]]
    assert iterations == [*range(1, len(iterations) + 1)]
    assert len(page.request.get("/api/runs").json()) == 2


def test_run_survives_server_outage_worker_crash_and_upgrade(lab, page, server, browser_errors):
    page.add_init_script("""
        window.workers = [];
        window.Worker = class extends Worker {
          constructor(...args) { super(...args); workers.push(this); }
        };""")
    page.goto(f"/?decisions=1000000&{SMALL_RUN_QUERY}")
    lab.click_button("Train")
    expect(page.get_by_role("heading", name="Learner diagnostics")).to_be_visible()
    server.stop()
    lab.click_button("Pause")
    expect(page.get_by_role("alert")).to_contain_text("kept in this browser")
    actor = lab.download_file("Download actor").read_bytes()
    with page.expect_response("**/api/runs?*") as save_response:
        server.start()
    assert (
        page.request.get(f"/api/runs/{save_response.value.json()['id']}/actors/last").body()
        == actor
    )
    browser_errors[:] = [
        browser_error for browser_error in browser_errors if "ERR_CONNECTION" not in browser_error
    ]

    page.evaluate("workers[0].dispatchEvent(new ErrorEvent('error', {message: 'out of memory'}))")
    lab.click_button("Continue from the last checkpoint")
    expect(page.get_by_role("status")).to_have_text("Training in Watch")
    expect(page.get_by_role("heading", name="Learner diagnostics")).to_be_visible()

    # Simulate an upgrade that removes the old bundles before Play's worker has started.
    with page.expect_response("**/api/runs?*"):
        lab.click_button("Pause")
    actor = lab.download_file("Download actor").read_bytes()
    page.context.route("**/*.js", lambda route: route.fulfill(status=404))
    page.get_by_role("link", name="Play", exact=True).click()
    expect(page.locator(".toast.error")).to_contain_text("The lab was updated")
    page.context.unroute("**/*.js")
    page.go_back()
    assert lab.download_file("Download actor").read_bytes() == actor
    lab.click_button("Reload")
    expect(page.get_by_text("Your run from")).to_be_visible()
    (run,) = page.request.get("/api/runs").json()
    assert page.request.get(f"/api/runs/{run['id']}/actors/last").body() == actor
    browser_errors[:] = [
        browser_error for browser_error in browser_errors if "404" not in browser_error
    ]
