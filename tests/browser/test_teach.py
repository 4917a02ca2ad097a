"""The Teach view, played by a script that follows a shipped model."""

import re
import time
from itertools import groupby
from pathlib import Path
from random import Random
from types import SimpleNamespace

from playwright.sync_api import expect

from lab.apps.server.export import export_site
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.takeover import REACTION_DECISIONS, Failure, Takeover
from lab.formats.actor import read_actor
from lab.formats.demo import read_demo, write_demo
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.learners.teaching.teachers import Teacher
from lab.testing import LabPage, serve_lab
from tests.browser.conftest import TIMEOUT_MS, open_fresh_page

# Records the arguments of the page's latest takeover, from which the test plans its keys.
RECORD_TAKEOVER_SCRIPT = """
const { postMessage } = Worker.prototype;
Worker.prototype.postMessage = function (message, ...args) {
  const [name, callArgs] = (message.argumentList ?? []).map(({ value }) => value);
  if (name === "takeovers.begin_takeover")
    window.lastTakeover = [{ ...callArgs[0], actions: [...callArgs[0].actions] }, callArgs[1]];
  postMessage.call(this, message, ...args);
};
"""
GAMEPAD_SCRIPT = """
navigator.getGamepads = () => [{
  axes: [0],
  buttons: Array.from({ length: 16 }, (_, index) => ({
    pressed: window.heldButtons?.includes(index),
  })),
}];
"""
GAMEPAD_BUTTONS = {1: 14, 2: 15, 4: 0, 8: 1}
FIXTURES = Path(__file__).parent.parent / "fixtures"


def get_stage(page):
    return page.locator(".teach-game").get_attribute("data-stage")


def advance_to_stage(lab, stage):
    """Run frames until the game is at `stage`, before any of its ticks have been played."""
    deadline = time.monotonic() + lab.timeout
    while (current_stage := get_stage(lab.page)) != stage:
        assert not (error_message := lab.view.get_attribute("data-error")), error_message
        assert time.monotonic() < deadline, f"The stage is {current_stage}; expected {stage}."
        lab.advance_frames(1, hertz=4)


def plan_inputs(page, model_name):
    """Return the model's inputs for the current takeover, or b"" if it would not pass."""
    message, attempt_index = page.evaluate("lastTakeover")
    game = GAMES[message["game"]]
    level = game.parse_level(message["level_text"], message["level_name"])
    assert level.name.startswith(("training-", "practice-"))
    failure = Failure(level, message["actions"], message["is_stall"])
    takeover = Takeover(game, failure, attempt_index // 2, REACTION_DECISIONS)
    Teacher(read_actor(read_model_bytes(model_name)), Random(0)).play_takeover(takeover, 600)
    return bytes(takeover.playthrough.inputs[takeover.start_tick :]) * (
        takeover.outcome == "passed"
    )


def correct_next_failure(lab, model_name, play_inputs=None):
    advance_to_stage(lab, "playing")
    while not (inputs := plan_inputs(lab.page, model_name)):
        lab.page.keyboard.press("KeyN")
        advance_to_stage(lab, "replay")
        advance_to_stage(lab, "playing")
    lab.advance_frames(1)  # The first frame starts the clock.
    (play_inputs or lab.play_inputs)(inputs)
    assert get_stage(lab.page) == "passed"


def get_counter(page, name):
    return page.locator(f".teach-totals [data-counter={name}]")


def test_corrections_retrain_actor_survive_reload_and_reach_ppo(lab, page):
    page.add_init_script(RECORD_TAKEOVER_SCRIPT)
    lab.open(view="teach", game="flappy", seed=1)
    lab.pause_frames()
    lab.click_button("Start teaching")
    lab.wait_for_state("running")
    advance_to_stage(lab, "playing")
    lab.click_button("Slow motion")
    expect(lab.get_button("Slow motion")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("KeyM")
    lab.click_button("Skip")

    # A classmate's correction arrives through the pool, and replaces the opening demos.
    flappy = GAMES["flappy"]
    takeover = Takeover(flappy, Failure(flappy.generate("training", 0, 0.5, ""), [0] * 11))
    Teacher(read_actor(read_model_bytes("flappy")), Random(0)).play_takeover(takeover, 100)
    classmate_demo = write_demo(takeover.build_recording({"source": "model"}))
    assert page.request.post("/api/demos", data=classmate_demo).ok
    page.get_by_label("Pool corrections").check()
    expect(get_counter(page, "corrections")).to_have_text("1")
    page.keyboard.press("KeyP")

    # A crash is retried and not saved.
    advance_to_stage(lab, "playing")
    page.get_by_role("application").click()
    advance_to_stage(lab, "failed")
    correct_next_failure(lab, "flappy")
    expect(get_counter(page, "corrections")).to_have_text("2")
    expect(page.get_by_text(re.compile("Now it gets past|It still fails here"))).to_be_visible()
    expect(page.locator(".view-teach .chart .reading")).to_contain_text("%")
    actor_bytes = lab.download_file("Download actor").read_bytes()

    items = page.request.get("/api/demos").json()
    assert len(items) == 2
    demo = read_demo(page.request.get(f"/api/demos/{items[0]['id']}").body())
    assert (demo.source, demo.metadata["teacher"]) == ("correction", "player")
    assert demo.metadata["teacher_seconds"] > demo.teacher_tick_count / 60 + 0.2
    assert classify_exposure(read_actor(actor_bytes), demo.level) == "seen"

    page.reload()
    lab.wait_for_state("paused")
    expect(get_counter(page, "corrections")).to_have_text("2")
    lab.click_button("Finish and test")
    lab.wait_for_state("finished")
    expect(page.locator(".view-teach .verdict")).to_contain_text("unseen episodes cleared")
    assert lab.download_file("Download actor").read_bytes() == actor_bytes
    lab.click_button("Continue with PPO")
    expect(page).to_have_url(re.compile("view=train"))
    lab.wait_for_state("running")


def test_static_site_teaches_gru_actor_by_gamepad_and_pointer(browser, browser_errors, tmp_path):
    export_site(tmp_path)
    with (
        serve_lab(tmp_path) as url,
        open_fresh_page(browser, SimpleNamespace(url=url), browser_errors) as page,
    ):
        lab = LabPage(page, url, TIMEOUT_MS / 1000)
        page.add_init_script(RECORD_TAKEOVER_SCRIPT + GAMEPAD_SCRIPT)
        page.set_viewport_size({"width": 390, "height": 844})
        lab.open(view="teach", seed=1)
        lab.click_button("Start from an actor…")
        page.get_by_label("Open a file…").set_input_files(FIXTURES / "0.4.0/gru.safetensors")
        expect(page.get_by_text("The agent starts from gru.safetensors")).to_be_visible()
        lab.pause_frames()
        lab.click_button("Start teaching")
        lab.wait_for_state("running")

        advance_to_stage(lab, "countdown")
        right_key = page.locator(".view-teach .pad-key[data-name=Right]")
        right_key.hover()
        page.mouse.down()
        lab.advance_frames(1)
        expect(right_key).to_have_class(re.compile("pressed"))
        page.mouse.up()

        def play_on_gamepad(inputs):
            for nibble, ticks in groupby(inputs):
                indices = [index for bit, index in GAMEPAD_BUTTONS.items() if nibble & bit]
                page.evaluate("indices => window.heldButtons = indices", indices)
                lab.advance_frames(len(list(ticks)))

        correct_next_failure(lab, "robust", play_on_gamepad)
        expect(page.locator(".teach-retry-screen")).to_be_visible()
        actor_bytes = lab.download_file("Download actor").read_bytes()
        assert read_actor(actor_bytes).kind == "gru"
        page.reload()
        expect(get_counter(page, "corrections")).to_have_text("1")
        assert lab.download_file("Download actor").read_bytes() == actor_bytes
