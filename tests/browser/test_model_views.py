"""Browser tests of the views that open models, as a guest of a shared lab."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from bench.verify.browsers import serve_shared_lab
from lab.formats.conversion import convert_actor_to_onnx
from lab.formats.demo import write_demo
from lab.formats.model_files import read_model_bytes
from lab.library.item_formats import validate_any_file
from lab.library.items import User
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.browser.page_actions import drop_files, get_button

DEFAULT_RACERS = {"champion", "heuristic", "hold-right", "random"}
PHONE_VIEWPORT = {"width": 390, "height": 844}

# Queues the requests for the analysis until `releaseAnalysis()`, and records the canvas's text.
DEFER_ANALYSIS_SCRIPT = """() => {
  const [postMessage, queue] = [Worker.prototype.postMessage, []];
  Worker.prototype.postMessage = function (...args) {
    if (args[0].argumentList?.[0]?.value !== "inspection.trace_decisions")
      postMessage.apply(this, args);
    else queue.push(() => postMessage.apply(this, args));
  };
  const fillText = CanvasRenderingContext2D.prototype.fillText;
  window.drawnText = new Set();
  CanvasRenderingContext2D.prototype.fillText = function (text, ...args) {
    if (this.canvas.closest?.(".view-inspect .player")) drawnText.add(text);
    fillText.call(this, text, ...args);
  };
  window.isAnalysisRequested = () => queue.length > 0;
  window.releaseAnalysis = (delayMs) => {
    const now = performance.now.bind(performance);
    performance.now = () => now() + delayMs;
    Worker.prototype.postMessage = postMessage;
    for (const send of queue) send();
  };
}"""


@pytest.fixture
def server():
    with serve_shared_lab() as (url, tokens, library):
        yield SimpleNamespace(url=url, guest_url=f"{url}?token={tokens.guest}", library=library)


@pytest.fixture
def browser_errors():
    """Ignore the response for a deleted item."""
    messages = []
    yield messages
    assert not [text for text in messages if "status of 410" not in text]


def test_guest_races_uploaded_demo_and_plays_deleted_level(lab, page, server, solved_demos):
    same_nickname_demo, guest_demo = (
        write_demo(replace(demo, metadata={"source": "player"})) for demo in solved_demos[:2]
    )
    server.library.add_item(
        validate_any_file(same_nickname_demo, "The demo"), user=User("other-key", "Ada")
    )
    page.goto(f"{server.guest_url}&view=library")
    page.get_by_label("Nickname").fill("Ada")
    lab.click_button("Set nickname")
    expect(page.get_by_text("Give a nickname")).to_be_hidden()
    drop_files(page, {"mine.json": guest_demo})
    expect(page.get_by_role("link", name="Demos 2")).to_be_visible()

    racers = page.get_by_role("list", name="The race").locator("bdi")
    lab.navigate("view=arena&level=district-02&wide=1")
    expect(racers).to_have_count(5)
    assert set(racers.all_inner_texts()) == {"You", *DEFAULT_RACERS}
    lab.navigate("view=arena&level=district-01&wide=1")
    expect(racers).to_have_count(4)
    lab.click_button("Add a model…")
    page.get_by_role("dialog").get_by_role("button", name="robust").click()
    expect(racers).to_have_count(5)
    assert set(racers.all_inner_texts()) == {"robust", *DEFAULT_RACERS}
    lab.navigate("view=arena&wide=1")
    drop_files(page, {"bird.safetensors": read_model_bytes("flappy")})
    expect(racers).to_have_text(["bird"])

    lab.navigate("view=arena&models=trap-ppo,champion&trap=1&level=district-02&wide=1")
    unseen_step = lab.get_button("2. A level they have never seen")
    expect(page.get_by_text("champion has seen this level.")).to_be_visible()
    expect(unseen_step).to_have_attribute("aria-pressed", "false")
    unseen_step.click()
    expect(unseen_step).to_have_attribute("aria-pressed", "true")

    lab.navigate("view=editor")
    lab.click_button("Save to library")
    expect(page.locator("#notices")).to_contain_text("Saved “My level”")
    [level] = server.library.list_items("levels")
    server.library.set_deleted("levels", level["id"], True)
    lab.click_button("Play and record")
    expect(page.locator(".play-layout")).to_have_attribute("data-phase", "ready")
    page.set_viewport_size(PHONE_VIEWPORT)
    page.reload()
    expect(page.get_by_role("heading", name="Needle Row")).to_be_visible()  # The Editor's default.
    expect(page).to_have_url(re.compile("own=file-"))
    assert server.library.get_state("levels", level["id"]) == "binned"

    canvas, switch = page.locator(".play-layout canvas"), page.get_by_label("Model drives")
    switch.scroll_into_view_if_needed()
    expect(canvas).not_to_be_in_viewport(ratio=0.9)
    switch.click()
    page.get_by_role("dialog").get_by_role("button", name="champion").click()
    expect(switch).to_be_checked()
    expect(canvas).to_be_in_viewport(ratio=0.99)


def test_views_offer_supported_models_and_explain_results(lab, page, server):
    actors = {
        name: Trainer(
            resolve_run_settings({"environments": 2, "hidden": "4", **settings})
        ).serialise_actor()
        for name, settings in [("swing", {"game": "gym:Pendulum-v1"}), ("conv", {"network": "cnn"})]
    }
    for name, file_bytes in actors.items():
        server.library.add_item(validate_any_file(file_bytes, name), name)
    page.goto(f"{server.guest_url}&view=library&in=models")
    for name, file_bytes in actors.items():
        get_button(page.get_by_role("group", name=name), "Download…").click()
        assert lab.download_file("Actor (.onnx)").read_bytes() == convert_actor_to_onnx(file_bytes)

    lab.navigate("view=evaluate&wide=1&episodes=0")
    view, episodes_field = page.locator(".view-evaluate"), page.locator("#evaluate-episodes")
    get_button(view, "Choose a model…").click()
    page.get_by_role("dialog").get_by_role("button", name="swing").click()
    expect(view.get_by_role("heading", name="swing")).to_be_visible()
    expect(view.get_by_role("link", name="View its network")).to_have_count(0)
    get_button(view, "Evaluate").click()
    expect(episodes_field).to_be_focused()
    expect(episodes_field).to_have_accessible_description(re.compile("episodes must be between"))
    expect(view.get_by_role("alert")).to_be_in_viewport()
    episodes_field.fill("1")
    expect(view.get_by_role("alert")).to_have_count(0)
    drop_files(page, {"notes.txt": b"Buy milk and eggs."})
    expect(view.get_by_role("alert")).to_contain_text("notes is not valid")
    get_button(view, "Evaluate").click()
    expect(view.locator(".report")).to_contain_text("Mean return")

    page.evaluate(DEFER_ANALYSIS_SCRIPT)
    lab.navigate("view=inspect&model=champion&level=district-02&at=20&unit=7")
    page.wait_for_function("() => isAnalysisRequested()")
    assert not page.evaluate("drawnText.has('A')")
    page.evaluate("releaseAnalysis(5000)")
    page.wait_for_function("() => drawnText.has('1') && drawnText.has('A')")
    expect(page.get_by_role("list", name="Tiles in view")).to_contain_text(" tile ")
    expect(page.get_by_role("list", name="if made solid")).to_contain_text("were solid")
    lab.click_button("Choose a model…")
    expect(page.get_by_role("dialog").get_by_role("button", name="conv")).to_be_visible()
    expect(page.get_by_role("dialog").get_by_role("button", name="swing")).to_have_count(0)
