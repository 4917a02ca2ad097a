"""Browser tests of the Inspect and Arena views, and of a report's replays."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from lab.evaluation.episodes import EpisodeRunner, EpisodeSpec
from lab.evaluation.policies import make_policy
from lab.formats.demo import write_demo
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer
from tests.browser.page_actions import (
    FLAT_LEVEL,
    SMALL_RUN_QUERY,
    drop_files,
    get_button,
    open_tab,
)

LEVEL_NAME = "held-out-trails-d0.8-15"
WEBM_SIGNATURE = b"\x1a\x45\xdf\xa3"


@pytest.fixture
def lab(shared_lab):
    return shared_lab


def compute_expected_logits(model, level, decision_number):
    policy, episode = make_policy(model), EpisodeSpec(level)
    runner = EpisodeRunner(model.game, policy, [episode], 0)
    runner.advance(float("inf"))
    environment = model.game.environment(model.game.limits)
    observation = environment.reset(level)
    for action in runner.get_result(episode).actions[: decision_number - 1]:
        observation, _, _ = environment.step(action)
    return policy.compute_logits(observation).ravel()


def test_inspect_steps_through_stored_and_live_policies(lab, page, game, random_actor):
    model_bytes = write_model(random_actor((20, 10)))
    model_id = page.request.post("/api/models", data=model_bytes).json()["id"]
    page.emulate_media(reduced_motion="reduce")
    page.set_viewport_size({"width": 1366, "height": 650})
    page.goto(f"/?view=inspect&model={model_id}&level=district-02&at=11")
    lab.click_button("Step forward")
    expect(page.get_by_role("heading", name="Decision 12:")).to_be_visible()
    page.evaluate("scrollTo(0, 0)")
    for selector in (".player", ".attribution", ".outputs"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    logits = compute_expected_logits(read_model(model_bytes), game.campaign()[1], 12)
    displayed_logits = [float(text) for text in page.locator(".outputs small").all_inner_texts()]
    assert displayed_logits == pytest.approx(logits, abs=0.0051)
    probabilities = [
        float(text[:-1]) / 100 for text in page.locator(".outputs b").all_inner_texts()
    ]
    assert probabilities == pytest.approx(np.exp(logits) / np.exp(logits).sum(), abs=0.0051)

    for key in ("ArrowDown", "ArrowDown"):
        page.get_by_role("slider", name="hidden layer 2").press(key)
    expect(page.get_by_role("heading", name="Unit 22 has activation")).to_be_visible()
    expect(page.get_by_role("group", name="Failures by cause")).to_be_visible()
    page.get_by_role("button", name="Episode 3:").click()
    expect(page).to_have_url(re.compile("episode=3"))
    page.go_back()
    expect(page.get_by_role("heading", name="Decision 12:")).to_be_visible()

    lab.click_button("Follow a run in Train")
    expect(page.get_by_role("alert")).to_contain_text("no run")
    page.emulate_media(reduced_motion="no-preference")
    lab.navigate(f"decisions=100000000&{SMALL_RUN_QUERY}")
    lab.click_button("Train")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    open_tab(page, "Inspect")
    expect(page.get_by_text("The critic's value estimate")).to_be_visible()
    decision_badge = page.get_by_text(re.compile("trained for"))
    expect(decision_badge).not_to_have_text(decision_badge.inner_text())
    open_tab(page, "Train")
    lab.click_button("Pause")

    run = Trainer(resolve_run_settings({"learner": "dqn", "levels": 2}))
    assert page.request.post("/api/runs", data=save_run(run)).ok
    lab.navigate(f"view=inspect&run={run.id}")
    expect(page.get_by_role("heading", name="8 Q-values")).to_be_visible()

    level_id = page.request.post("/api/levels?name=Runway", data=FLAT_LEVEL).json()["id"]
    drop_files(page, {"mine.safetensors": model_bytes})
    expect(page.get_by_role("heading", name="mine.safetensors")).to_be_visible()
    page.get_by_role("combobox", name="Level", exact=True).select_option(label="Library: Runway")
    expect(page).to_have_url(re.compile(f"own={level_id}"))
    expect(page.get_by_role("heading", name="of 21 episodes cleared")).to_be_visible()
    drop_files(page, {"bird.safetensors": read_model_bytes("flappy")})
    expect(page.get_by_text("Runway is a Skyline level")).to_be_visible()
    expect(page.get_by_role("heading", name="2 outputs")).to_be_visible()
    page.get_by_label("Seed").fill("")
    page.get_by_label("Seed").blur()
    expect(page.get_by_label("Seed")).to_have_value("0")


def test_arena_ranks_uploaded_models_and_report_replays_as_video(
    lab, page, random_actor, solved_demos
):
    demo = replace(solved_demos[0], metadata={"source": "player"})
    assert page.request.post("/api/demos", data=write_demo(demo)).ok
    lab.navigate("view=arena&level=district-01&wide=4&models=")
    files = [write_model(random_actor(seed=seed, decisions=1234)) for seed in (1, 2)]
    files = [read_model_bytes("flappy"), *files, b"notes"]
    lab.view.get_by_label("Add files…").set_input_files(
        [
            {"name": "actor.safetensors", "mimeType": "text/plain", "buffer": file_bytes}
            for file_bytes in files
        ]
    )
    racers = page.get_by_role("list", name="The race").locator("bdi")
    expect(racers).to_have_count(3)
    assert set(racers.all_inner_texts()) == {"You", "actor", "actor (2)"}
    expect(page.get_by_role("alert")).to_contain_text(["a text file", "plays Flappy"])
    expect(page.get_by_role("cell", name="1,234")).to_have_count(2)
    open_tab(page, "Arena")
    lab.view.get_by_label("Style").select_option("ruins")
    expect(page.get_by_text(re.compile("Each model played.*ruins"))).to_be_visible()
    drop_files(
        page, {f"{index}.safetensors": read_model_bytes("hold-right") for index in range(59)}
    )
    expect(page.get_by_role("alert").last).to_contain_text("Omitted: 1 model.")
    expect(racers).to_have_count(61)
    expect(racers.get_by_text("actor (2)")).to_be_visible()
    lab.navigate("view=arena&level=district-01&wide=1&models=flappy")
    expect(racers).to_have_text(["flappy"])

    level_id = page.request.post("/api/levels", data=FLAT_LEVEL).json()["id"]
    lab.navigate(f"view=arena&own={level_id}&wide=4&models=hold-right")
    drop_files(page, {"late.safetensors": files[1]})
    expect(racers).to_have_text(["hold-right", "late"])
    expect(page.locator(".racer").first).to_contain_text("Cleared")

    page.get_by_role("link", name="Show the memorisation trap").click()
    expect(page.get_by_text(re.compile(r"It clears [\d.]+% of episodes on unseen"))).to_have_count(
        4
    )
    lab.view.get_by_label("Speed").select_option("4")
    expect(page).to_have_url(re.compile("level=held-out-0"))

    lab.navigate("view=evaluate&model=champion&wide=0&episodes=1")
    lab.view.get_by_label("Blindfold").select_option("blank")
    lab.click_button("Evaluate")
    expect(page.get_by_role("heading", name="Failures by cause")).to_be_visible()
    page.get_by_text("Level by level").click()
    failure_button = page.get_by_role("button", name="✕").last
    cause = failure_button.inner_text().split("✕ ")[1]
    failure_button.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"({cause})")
    dialog.get_by_label("Speed").select_option("4")
    video_path = lab.download_file(dialog.get_by_role("button", name="Save as video"))
    assert video_path.read_bytes().startswith(WEBM_SIGNATURE)
    get_button(dialog, "Close").click()

    report_bytes = lab.download_file("JSON").read_bytes()
    lab.view.get_by_label("Blindfold").select_option("none")
    expect(lab.view.locator(".verdict")).to_have_count(0)
    drop_files(page, {"flat.txt": FLAT_LEVEL.encode()})
    expect(page.get_by_text("The model plays your 1 level.")).to_be_visible()
    lab.click_button("Evaluate")
    expect(lab.view.locator(".verdict").first).to_be_in_viewport()
    drop_files(page, {"other.txt": FLAT_LEVEL.encode()})
    expect(lab.view.locator(".verdict")).to_have_count(0)
    lab.navigate("view=evaluate&model=champion&seed=9")
    drop_files(page, {"saved.json": report_bytes})
    expect(page.get_by_text("Every row matches saved.json")).to_be_visible()
    expect(lab.view.get_by_label("Blindfold")).to_have_value("blank")
    expect(page.locator("#evaluate-seed")).to_have_value("0")
    expect(page.get_by_text("The model plays your")).to_have_count(0)


def test_level_name_opens_in_play_inspect_and_arena(lab, page):
    lab.open(view="play", level=LEVEL_NAME)
    expect(page.get_by_role("heading", name=LEVEL_NAME)).to_be_visible()
    for query in ("view=inspect&model=robust", "view=arena&wide=1&models=hold-right"):
        lab.navigate(f"{query}&level={LEVEL_NAME}")
        expect(page).to_have_url(re.compile("level=held-out-15"))
        for label, value in (("Seed", "15"), ("Difficulty", "0.8"), ("Style", "trails")):
            field = lab.view.get_by_label(label, exact=True)
            expect(field).to_have_value(value)
    lab.navigate("view=inspect&model=robust&level=validation-3")
    expect(lab.view.get_by_label("Level", exact=True)).to_have_value("validation")
