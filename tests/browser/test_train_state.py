"""Browser tests of the Train view for every learner and game. They share one booted page."""

import re

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from playwright.sync_api import expect

from builder.workspace import NODE_MODULES
from lab.apps.worker.attempt import Attempt
from lab.formats.actor import read_actor
from lab.formats.demo import read_demo, write_demo
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.games.catalogue import GAMES
from lab.learners.catalogue import METHODS
from lab.testing import PageError
from lab.training.checkpoints import read_record, resume_run, save_run
from tests.browser.page_actions import (
    FLAT_LEVEL,
    SMALL_RUN_QUERY,
    download_trained_actor,
    drop_files,
    expect_run_saved,
    expect_status,
)
from tests.browser.play_actions import (
    expect_phase,
)

ENDLESS_QUERY = f"decisions=100000000&{SMALL_RUN_QUERY}"
EVOLUTION_QUERY = "population=8&finalists=4&final_episodes=2&environments=17"
TINY_QUERIES = {
    "ppo": "environments=16&horizon=32",
    "dqn": "environments=16&horizon=32&learning_starts=256&replay=2048",
    "ga": f"{EVOLUTION_QUERY}&parents=2",
    "neat": EVOLUTION_QUERY,
    "jerk": "environments=16",
}

# For each view: the control that opens it from a finished run, and a selector of its content.
VIEW_LINKS = {
    "Code": ("Code", ".cm-content"),
    "Play": ("Race it", "button:enabled:has-text('Change')"),
    "Teach": ("Teach", "button:has-text('Start teaching')"),
    "Evaluate": ("Evaluate it", "button.primary:enabled"),
    "Inspect": ("View its network", "text=/Decision \\d+:/"),
    "Arena": ("Open in Arena", ".screen canvas"),
    "Editor": ("Editor", "text=/Cleared/"),
    "Compare": ("Compare runs", "figure"),
    "Library": ("Library", "a[aria-current=true]"),
}


@pytest.fixture
def lab(shared_lab):
    """Return the lab with paused animation frames, so that Watch takes a known step count."""
    if shared_lab.page.url == "about:blank":
        shared_lab.page.set_viewport_size({"width": 1000, "height": 600})
        shared_lab.open()
    shared_lab.pause_frames()
    return shared_lab


def start_in_watch(lab, query, frames):
    lab.set_up_run(query)
    lab.click_button("Train")
    expect_status(lab.page, "Training in Watch")
    lab.advance_frames(frames)


def download_checkpoint(lab):
    """Download the current run's checkpoint, and return its path."""
    menu = lab.page.locator("details", has_text="More with this actor")
    menu.evaluate("details => details.open = true")
    return lab.download_file("Download checkpoint")


def get_decision_count(lab):
    return read_record(download_checkpoint(lab).read_bytes()).decisions


def wait_until_decisions_exceed(lab, decision_count):
    """Poll the worker, because a hidden page does not update its counters."""
    assert any(get_decision_count(lab) > decision_count for _ in range(100))


def test_initial_view_shows_champion_and_guide(lab, page):
    lab.resume_frames()
    expect(page.get_by_text("On a level that it has never seen")).to_be_visible()
    expect(page.locator(".guide [aria-current=step]")).to_contain_text("Try it")
    page.set_viewport_size({"width": 1366, "height": 650})
    expect(page.locator(".view-train .episode-player canvas")).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 360, "height": 640})
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1000, "height": 600})

    page.get_by_label("Recipe", exact=True).select_option("classic")
    page.get_by_label("Learner", exact=True).select_option("jerk")
    expect(page.get_by_text(METHODS["jerk"].explanation)).to_be_visible()
    expect(page.get_by_label("Recipe", exact=True)).to_have_value("baseline")
    expect(page.get_by_text(re.compile("Learn from demos|Start from a model"))).to_have_count(0)


@pytest.mark.parametrize(
    ("learner", "game"), [*((name, "skyline") for name in METHODS), ("ppo", "flappy")]
)
def test_learner_stops_immediately_and_resumes_exactly(lab, page, learner, game):
    query = (
        f"learner={learner}&game={game}&decisions=3072&validation_levels=2&{TINY_QUERIES[learner]}"
    )
    start_in_watch(lab, query, frames=20)
    lab.click_button("Stop")
    checkpoint_path = download_checkpoint(lab)
    stopped_record = read_record(checkpoint_path.read_bytes())
    lab.advance_frames(3)
    assert 0 < stopped_record.decisions == get_decision_count(lab) < 3072

    lab.set_up_run(f"{query}&pace=turbo")
    lab.click_button("Train")
    uninterrupted_actor = download_trained_actor(lab)
    assert uninterrupted_actor != stopped_record.actor
    expect(page.get_by_role("heading", name=METHODS[learner].charts[0].title)).to_be_visible()
    offscreen_chart = page.locator(".chart", has_text="Decisions per second")
    expect(offscreen_chart.locator(".reading")).to_have_text(re.compile(r"\d"))

    lab.set_up_run("pace=turbo")
    page.get_by_label("Open a checkpoint").set_input_files(checkpoint_path)
    expect_status(page, "Opened, and ready to continue")
    lab.click_button("Continue")
    assert download_trained_actor(lab) == uninterrupted_actor


def test_grown_model_downloads_in_every_format(lab, page, random_actor):
    parent = write_model(random_actor((8,)))
    model_id = page.request.post("/api/models", data=parent).json()["id"]
    lab.set_up_run(f"init={model_id}&hidden=12&decisions=512&{SMALL_RUN_QUERY}")
    lab.click_button("Train")
    expect_status(page, "Growing the network…")
    lab.click_button("Finish in Turbo")
    expect_status(page, "Finished")
    expect(page.get_by_role("list", name="Log")).to_contain_text("Grew the initial actor")

    actor = read_actor(lab.download_file("Download actor").read_bytes())
    assert actor.architecture.hidden == (12,)
    expect(page.locator(".guide li").last).to_have_class("done")
    checkpoint = lab.download_file("Download checkpoint").read_bytes()
    record = read_record(checkpoint)
    assert lab.download_file("Download best actor").read_bytes() == record.history.best_actor
    onnx_evaluator = ReferenceEvaluator(lab.download_file("Download ONNX").read_bytes())
    (logits,) = onnx_evaluator.run(None, {"observation": np.zeros((1, 443), "f4")})
    (_, hidden_biases), (weights, biases) = actor.layers
    assert logits[0] == pytest.approx(weights @ np.tanh(hidden_biases) + biases, abs=1e-5)

    drop_files(page, {"stray.txt": FLAT_LEVEL.encode()})
    expect(page.locator("#notices")).to_contain_text("stray.txt is a Skyline level")
    lab.click_button("Save actor to library")
    lab.click_button("Show")
    expect(page.locator(".item h3").first).to_have_text("PPO fast, seed 1, 512")

    lab.navigate("view=train")
    drop_files(page, {"actor": parent})
    expect(page.get_by_text("The run starts from actor.")).to_be_visible()
    expect_status(page, "Ready to learn")
    drop_files(page, {"saved": checkpoint})
    expect_status(page, "Finished")


def test_diverged_run_reports_error_and_retains_finite_actor(lab, page, random_actor):
    parent = random_actor((8,), "relu")
    for weights, _ in parent.layers:
        weights *= 1e30
    model_id = page.request.post("/api/models", data=write_model(parent)).json()["id"]
    lab.set_up_run(f"init={model_id}&{ENDLESS_QUERY}&pace=turbo")
    lab.click_button("Train")
    expect(page.get_by_role("alert")).to_contain_text("no longer a finite number")
    assert all(
        np.isfinite(weights).all() for weights, _ in read_actor(download_trained_actor(lab)).layers
    )


def test_jerk_saves_its_clears_of_a_library_level_as_demos(lab, page):
    level_id = page.request.post("/api/levels?name=Runway", data=FLAT_LEVEL).json()["id"]
    lab.set_up_run(f"learner=jerk&own={level_id}&decisions=2000&validation_levels=2&pace=turbo")
    expect(page.get_by_label("Level on screen")).to_have_value("Runway")
    lab.click_button("Train")
    download_trained_actor(lab)
    lab.click_button("Save its clears as demos")
    expect(page.get_by_text(re.compile(r"Saved \d+ demo"))).to_be_visible()
    newest_id = page.request.get("/api/demos").json()[0]["id"]
    demo = read_demo(page.request.get(f"/api/demos/{newest_id}").body())
    assert (demo.source, demo.level.text.split()) == ("scripted", FLAT_LEVEL.split())

    lab.navigate(f"view=play&own={level_id}")
    expect(page.get_by_role("heading", name="Runway")).to_be_visible()


def test_run_forks_when_library_has_newer_checkpoint(lab, page, shared_browser_errors):
    start_in_watch(lab, f"seed=5&{ENDLESS_QUERY}", frames=5)
    newer_run, _ = resume_run(download_checkpoint(lab).read_bytes())
    while newer_run.decisions < 2000:
        newer_run.advance(1024)
    assert page.request.post("/api/runs", data=save_run(newer_run)).ok
    with expect_run_saved(page, seed=5) as save_response:
        lab.click_button("Pause")
    expect(page.get_by_text("continues as a copy")).to_be_visible()
    assert (
        save_response.value.json()["id"]
        == read_record(download_checkpoint(lab).read_bytes()).id
        != newer_run.id
    )
    assert page.request.get(f"/api/runs/{newer_run.id}").body() == save_run(newer_run)
    assert "409" in shared_browser_errors.pop()


def test_skipped_final_evaluation_resumes_without_training(lab, page):
    start_in_watch(lab, f"seed=2&{ENDLESS_QUERY}", frames=5)
    lab.click_button("Stop")
    lab.click_button("Skip evaluation")
    decision_count = get_decision_count(lab)
    lab.click_button("Resume evaluation")
    lab.advance_frames(3)
    expect_status(page, "Stopped")
    assert get_decision_count(lab) == decision_count
    expect(page).to_have_url(re.compile("run="))
    metric_value = page.locator(".view-train .chart", has_text="Held-out levels").locator(
        ".reading"
    )
    expect(metric_value).to_have_text("0%")
    lab.click_button("Continue")
    expect(metric_value).to_have_text("no data yet")
    expect(page.get_by_role("heading", name="The verdict")).to_have_count(0)


def test_autosave_does_not_restore_deleted_run(lab, page, shared_browser_errors):
    start_in_watch(lab, f"seed=3&{ENDLESS_QUERY}", frames=5)
    with expect_run_saved(page, seed=3) as save_response:
        lab.click_button("Pause")
    run_url = f"/api/runs/{save_response.value.json()['id']}"
    assert page.request.delete(run_url).ok
    lab.click_button("Resume")
    expect_status(page, "Training in Watch")
    lab.advance_frames(5)
    lab.click_button("Pause")
    expect(page.get_by_role("alert")).to_contain_text("download its checkpoint")
    assert page.request.delete("/api/bin").ok
    lab.click_button("New run")
    page.get_by_label("Seed", exact=True).fill("4")
    lab.click_button("Train")
    with expect_run_saved(page, seed=4):
        lab.click_button("Pause")
    assert page.request.get(run_url).status == 404
    shared_browser_errors[:] = [
        browser_error for browser_error in shared_browser_errors if "410" not in browser_error
    ]


def test_training_fits_one_screen_and_pauses_directly_after_resume(lab, page):
    page.set_viewport_size({"width": 1366, "height": 650})
    lab.set_up_run(ENDLESS_QUERY)
    lab.resume_frames()
    canvas = page.locator(".view-train .episode-player canvas")
    page.evaluate("scrollTo(0, 150)")
    lab.click_button("Train")
    expect(page.get_by_role("heading", name="Learner diagnostics")).to_be_visible()
    held_out_chart = page.locator(".view-train .chart", has_text="Held-out levels")
    for element in (canvas, held_out_chart, page.locator(".view-train .controls")):
        expect(element).to_be_in_viewport(ratio=1)

    lab.get_button("Pause").dblclick(position={"x": 20, "y": 10})
    expect_status(page, "Paused")
    lab.click_button("Resume")
    expect_status(page, "Training in Watch")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect_status(page, "Paused")

    page.set_viewport_size({"width": 390, "height": 844})
    summary = page.locator("summary", has_text="More with this actor")
    summary.evaluate("summary => summary.parentElement.open = false")
    summary.evaluate("summary => summary.scrollIntoView({block: 'end'})")
    summary.click()
    expect(lab.get_button("Download best actor")).to_be_in_viewport(ratio=0.95)
    lab.navigate("view=library&in=runs")
    toggle = lab.get_button("Download…").last
    toggle.evaluate("toggle => toggle.scrollIntoView({block: 'end'})")
    toggle.click()
    expect(page.locator(".downloads:visible")).to_be_in_viewport(ratio=0.99)
    page.set_viewport_size({"width": 1000, "height": 600})


def test_form_is_ready_only_with_valid_settings(lab, page, solved_demos):
    stored_id, deleted_id = (
        page.request.post("/api/demos", data=write_demo(demo)).json()["id"]
        for demo in solved_demos[:2]
    )
    page.request.delete(f"/api/demos/{deleted_id}")
    lab.set_up_run(f"demos={deleted_id},{stored_id}&decisions=100,000")
    expect(page.get_by_text("The run first clones 1 demo.")).to_be_visible()

    lab.navigate("init=heuristic")
    expect_status(page, "Not ready")
    expect(lab.get_button("Train")).to_be_disabled()
    lab.click_button("Remove")
    expect_status(page, "Ready to learn")

    lab.navigate("gamma=2")
    lab.click_button("Go to Gamma")
    field = page.get_by_label("Gamma", exact=True)
    expect(field).to_be_in_viewport()
    expect(field).to_have_accessible_description(re.compile("gamma must be between"))
    field.fill("0.9")
    expect_status(page, "Ready to learn")

    lab.set_up_run("observation=pixels&picture_size=48")
    page.get_by_label("Observation", exact=True).select_option(index=0)
    expect(page).not_to_have_url(re.compile("picture_size"))
    expect_status(page, "Ready to learn")
    page.locator("summary", has_text="All settings").click()


def test_turbo_continues_in_hidden_tab_and_during_play(lab, page):
    lab.set_up_run(f"{ENDLESS_QUERY}&pace=turbo")
    lab.click_button("Train")
    page.get_by_label("Level on screen").select_option("district-03")
    expect(page.get_by_role("list", name="Log")).to_contain_text("is now district-03")

    set_hidden_script = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden_script, True)
    wait_until_decisions_exceed(lab, get_decision_count(lab))
    page.evaluate(set_hidden_script, False)

    flappy = GAMES["flappy"]
    lesson = flappy.lessons()[0]
    attempt = Attempt(
        flappy, flappy.parse_level(lesson.text, ""), read_model(read_model_bytes("flappy"))
    )
    attempt.playthrough.tick(flappy.nibbles[1])  # The clock starts at the first press.
    attempt.advance(bytes(2000), is_model_controlled=True, ghost=False)
    initial_decision_count = get_decision_count(lab)
    lab.navigate("view=play&game=flappy")
    expect(page.get_by_text("Flap to start the clock")).to_be_visible()
    lab.advance_frames(2)
    lab.play_inputs(bytes(attempt.playthrough.inputs))
    expect_phase(page, "cleared")
    page.get_by_role("link", name="Clone from it").click()
    expect_status(page, "Training in Turbo")
    assert get_decision_count(lab) > initial_decision_count

    lab.click_button("Close this run")
    expect(page.get_by_label("Game", exact=True)).to_have_value("flappy")
    page.get_by_label("Decisions", exact=True).fill("0")
    page.locator("summary", has_text="All settings").click()
    page.get_by_label("Clone updates", exact=True).fill("50")
    page.get_by_role("radio", name="Turbo").check()
    lab.click_button("Train")
    expect(page.get_by_role("heading", name="The clone's verdict")).to_be_visible()
    expect(page.get_by_role("heading", name="Cloned from 1 demo")).to_be_visible()


def test_views_have_no_serious_accessibility_violations(lab, page):
    page.evaluate((NODE_MODULES / "axe-core" / "axe.min.js").read_text())
    failures = []

    def audit_view(view_name):
        expect(page.locator(".toast.boot")).to_have_count(0)
        lab.advance_frames(2)
        violations = page.evaluate("async () => (await axe.run()).violations")
        failures.extend(
            f"{view_name}: {violation['id']} at {[node['target'] for node in violation['nodes']]}"
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        )

    lab.set_up_run(f"decisions=512&pace=turbo&{SMALL_RUN_QUERY}")
    page.locator("summary", has_text="All settings").click()
    audit_view("the form")
    lab.click_button("Train")
    expect_status(page, "Finished")
    audit_view("Train")
    tabs = page.get_by_role("navigation", name="Views").get_by_role("link")
    assert {"Train", *VIEW_LINKS} == set(tabs.all_inner_texts())
    for title, (control_text, content_selector) in VIEW_LINKS.items():
        tabs.filter(has_text="Train").click()
        page.get_by_text(control_text, exact=True).filter(visible=True).click()
        expect(page).to_have_title(re.compile(title))
        lab.resume_frames()
        expect(page.locator(".view:visible").locator(content_selector).first).to_be_visible()
        lab.pause_frames()
        audit_view(title)
    assert not failures


def test_page_object_raises_page_errors_and_recovers(lab, shared_browser_errors, tmp_path):
    quick_settings = {"wide": 0, "episodes": 1, "sticky": 0}
    (tmp_path / "notes.txt").write_text("Buy milk and eggs.")
    (tmp_path / "bird").write_bytes(read_model_bytes("flappy"))
    for call, message in [
        (lambda: lab.train(gama=0.9), "gama"),
        (lambda: lab.train(pace="slow"), "pace must be one of"),
        (lab.download_actor, "has no run"),
        (lambda: lab.evaluate("nobody"), "no shipped model with that name"),
        (lambda: lab.evaluate("robust", episodes=0), "episodes must be between"),
        (lambda: lab.evaluate(tmp_path / "notes.txt"), "notes.txt"),
        (lambda: lab.record_demo("2", level="district-99"), "district-99"),
        (lambda: lab.record_demo("2222"), "4 inputs do not reach"),
    ]:
        with pytest.raises(PageError, match=message):
            call()
    assert "404" in shared_browser_errors.pop()
    assert lab.evaluate(tmp_path / "bird", **quick_settings)["versions"]["game"] == "flappy"
    report = lab.evaluate("hold-right", **quick_settings)
    assert (report["versions"]["game"], report["settings"]["wide"]) == ("skyline", 0)
    lab.timeout = 0.1
    with pytest.raises(PageError, match=r"'finished' after timeout=0\.1 .* 'paused'"):
        lab.wait_for_state("paused")
