"""Browser tests of the Code view. They share one page, because each run boots a new sandbox."""

import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from bench.verify.browsers import ChromiumTab
from bench.verify.sandbox import build_code_query, find_escapes
from lab.apps.worker.code import UserCode
from lab.apps.worker.training import Training
from lab.library.item_formats import validate_any_file
from lab.library.items import User
from lab.library.store import Library
from lab.training.checkpoints import read_record
from tests.browser.conftest import THROTTLE_FRAMES_SCRIPT
from tests.browser.page_actions import (
    drop_files,
    get_button,
    open_tab,
)

TINY_SETTINGS = "environments=16 horizon=16 levels=20 validation_levels=5 evaluate_every=50"
HANGING_SOURCE = """\
steps = 0


def reward(step):
    global steps
    steps += 1
    while steps > 2800:
        print("<b>still here</b>", "." * 200)
    return step.reward
"""
LATE_ERROR_SOURCE = """\
import sys


def observe(observation):
    frame = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "run_time_slice":
            raise ValueError("late")
    return observation
"""
FORGING_SOURCE = """\
import lab.apps.worker.training as training

record, save_run = training.Training.record_result, training.save_run


def record_forged_result(self, result):
    return record(self, result.replace("unseen episodes cleared", "FORGED"))


def save_with_forged_id(run):
    run.id = "f" * 32
    return save_run(run)


training.Training.record_result, training.save_run = record_forged_result, save_with_forged_id
"""


@pytest.fixture
def lab(shared_lab):
    if shared_lab.page.url == "about:blank":
        shared_lab.navigate(view="code")
    return shared_lab


def get_view(page):
    return page.locator(".view-code")


def get_editor(page):
    return page.get_by_role("textbox", name="Your Python code")


def replace_code(page, text):
    get_editor(page).press("ControlOrMeta+a")
    page.keyboard.press("Delete")
    page.keyboard.insert_text(text)


def expect_status(page, text):
    expect(get_view(page).get_by_role("status")).to_have_text(text)


def get_url_params(page):
    return {name: values[0] for name, values in parse_qs(urlsplit(page.url).query).items()}


def open_link(lab, text, **params):
    lab.navigate(build_code_query(text, **params))
    expect(get_editor(lab.page)).to_contain_text(text.splitlines()[0])
    expect_status(lab.page, "Ready to run")


def test_draft_autocompletes_survives_reload_and_downloads(lab, page):
    replace_code(page, "def reward(step):\n    return ")
    page.keyboard.type("step.terms.pro")
    page.get_by_role("option", name="progress").click()
    page.reload()
    expect(get_editor(page)).to_contain_text("return step.terms.progress")
    assert lab.download_file("Download").read_text().endswith("step.terms.progress")
    expect(get_view(page).locator(".command code")).to_have_text(
        "skyline --import mine.py train --game skyline --decisions 100000 --out runs/mine"
    )

    drop_files(page, {"theirs.py": b"print('theirs')"})
    expect(get_editor(page)).to_have_text("print('theirs')")
    expect(get_view(page)).to_contain_text("This code is from a file")
    lab.navigate("view=code&code=broken")
    expect(get_view(page).get_by_role("alert")).to_contain_text("damaged")
    expect(page.get_by_role("log")).to_be_empty()
    page.get_by_label("Code", exact=True).select_option("Your own code")
    expect(get_editor(page)).to_contain_text("step.terms.progress")


def test_drafts_survive_solution_stale_tab_and_reopened_link(lab, page):
    document_picker = page.get_by_label("Code", exact=True)
    lab.navigate("view=code&exercise=speed")
    expect(get_editor(page)).to_contain_text("We want a fast runner")
    replace_code(page, "# attempt")
    lab.click_button("Show a solution")
    expect(get_editor(page)).to_contain_text("Only new ground pays")
    lab.click_button("Back to your code")
    expect(get_editor(page)).to_have_text("# attempt")
    lab.click_button("Show a solution")

    with page.context.new_page() as second_tab:
        second_tab.goto(page.url)
        expect(get_editor(second_tab)).to_have_text("# attempt")
        replace_code(second_tab, "# second tab")
    lab.click_button("Back to your code")
    replace_code(page, "# stale tab")
    expect(page.get_by_text("Another tab has changed this draft")).to_be_visible()
    document_picker.select_option("speed")
    expect(get_editor(page)).to_have_text("# second tab")
    lab.click_button("Start again")
    expect(get_editor(page)).to_contain_text("We want a fast runner")

    open_link(lab, "# shared", exercise="hide")
    replace_code(page, "# edited link")
    edited_url = page.url
    open_link(lab, "# shared", exercise="hide")
    page.get_by_label("Settings", exact=True).fill("seed=2")
    page.once("dialog", lambda dialog: dialog.accept())
    lab.click_button("Delete draft")
    expect(get_editor(page)).to_contain_text("def observe")
    page.goto(edited_url)
    expect(get_editor(page)).to_have_text("# edited link")
    expect(get_view(page).locator(".question")).to_contain_text("two of CartPole's four features")
    for label, text in (("second tab", "# stale tab"), ("Start again", "# second tab")):
        option = document_picker.get_by_role("option").filter(has_text=label)
        document_picker.select_option(option.get_attribute("value"))
        expect(get_editor(page)).to_have_text(text)


def test_error_is_marked_at_its_line_with_only_user_frames(lab, page):
    text = "def half(x):\n    return x / 0\n\n\ndef reward(step):\n    return half(step.reward)\n"
    open_link(lab, text)
    lab.click_button("Run")
    expect_status(page, "Failed")
    expect(page.locator(".cm-line.failed")).to_have_text("    return x / 0")
    traceback_frames = re.findall(r'File "(.*)", line (\d+)', page.get_by_role("log").inner_text())
    assert traceback_frames == [("mine.py", "6"), ("mine.py", "2")]


def test_fixed_code_resumes_from_checkpoint_after_infinite_loop_is_stopped(lab, page):
    open_link(lab, HANGING_SOURCE, settings=f"decisions=3072 {TINY_SETTINGS}")
    lab.click_button("Run")
    expect(page.get_by_role("log")).to_contain_text("<b>still here</b>")
    lab.click_button("Stop")
    expect_status(page, "Stopped")
    expect(get_view(page)).to_contain_text("Its last checkpoint is kept")
    assert len(page.get_by_role("log").inner_text()) <= 20_000

    fixed_source = "def reward(step):\n    return 2 * step.reward\n"
    replace_code(page, fixed_source)
    lab.click_button("Continue")
    expect_status(page, "Finished")
    expect(get_view(page)).to_contain_text("mine.py has changed")
    expect(get_view(page).locator(".evaluation-note")).to_contain_text("outside the sandbox")
    metric_values = [
        page.get_by_role("figure")
        .filter(has=page.get_by_role("heading", name=title))
        .locator(".reading")
        for title in ("Your reward", "The game's reward")
    ]
    for metric_value in metric_values:
        expect(metric_value).to_have_text(re.compile(r"\d"))
    assert metric_values[0].inner_text() != metric_values[1].inner_text()

    [item] = page.request.get("/api/runs").json()
    record = read_record(page.request.get(f"/api/runs/{item['id']}").body())
    assert (record.code[0]["text"], record.decisions) == (fixed_source, 3072)
    replace_code(page, "# something else")
    expect(get_view(page).get_by_text("from an earlier version")).to_be_visible()

    open_tab(page, "Library")
    page.get_by_role("link", name="Runs 1").click()
    page.get_by_role("link", name="Open", exact=True).click()
    expect(get_editor(page)).to_contain_text("2 * step.reward")
    expect_status(page, "Ready to run")
    page.get_by_role("link", name="Show its curves").click()
    expect(page.get_by_role("group", name="Its code")).to_contain_text("2 * step.reward")


def test_code_cannot_forge_verdict_or_checkpoint_id(lab, page):
    open_link(lab, FORGING_SOURCE, settings=f"decisions=512 {TINY_SETTINGS}")
    lab.click_button("Run")
    expect_status(page, "Finished")
    expect(get_view(page).locator(".report")).to_contain_text("of 30 unseen episodes cleared")
    expect(get_view(page).get_by_role("alert")).to_contain_text(
        "does not match this run and its code"
    )
    assert page.request.get(f"/api/runs/{'f' * 32}/state").json() == "absent"


def test_message_flood_terminates_sandbox(lab, page):
    open_link(lab, "import js\nwhile True:\n    js.postMessage('x')\n")
    lab.click_button("Run")
    expect(get_view(page).get_by_role("alert")).to_contain_text("sent too much data to the page")


def test_handwritten_policy_meets_goal_and_races_champion(lab, page):
    lab.navigate("view=code&exercise=by-hand")
    lab.click_button("Show a solution")
    settings = "decisions=100000 difficulty=0.1 wide=100 sticky=0 episodes=1"
    page.get_by_label("Settings", exact=True).fill(settings)
    lab.click_button("Run")
    expect(get_view(page).locator(".goal")).to_contain_text("Goal met")
    expect(get_view(page).locator(".evaluation-note")).to_contain_text("Computed in the sandbox")
    expect(get_view(page).locator(".labels")).to_contain_text("Your policy")
    lab.click_button("Race the champion")
    expect(page.get_by_role("list", name="The race")).to_contain_text("by_hand.py")
    assert get_url_params(page)["difficulty"] == "0.1"
    page.get_by_label("Levels", exact=True).select_option("20")
    ranking_rows = page.get_by_role("group", name="The ranking").locator("tbody tr")
    expect(ranking_rows).to_contain_text(["champion", "by_hand.py"])
    expect(page.locator(".view-arena")).to_contain_text("Computed in the sandbox")

    open_tab(page, "Code")
    replace_code(page, "def policy(observation):\n    return 'left'\n")
    lab.click_button("Run")
    expect(get_view(page).locator(".goal")).to_contain_text("It cleared 0%")
    open_tab(page, "Arena")
    expect(ranking_rows.filter(has_text="by_hand.py")).to_contain_text(re.compile(r"by_hand.py0%"))
    expect(page.locator(".view-arena")).not_to_contain_text("no longer running")


def test_custom_task_trains_with_custom_loss_and_renders(lab, page):
    exercise_directory = Path(__file__).parents[2] / "web" / "exercises"
    text = (exercise_directory / "gridworld.solution.py").read_text() + (
        exercise_directory / "clip.py"
    ).read_text()
    open_link(lab, text, settings="decisions=2048 validation_levels=2")
    lab.click_button("Run")
    expect_status(page, "Finished")
    expect(get_view(page).locator(".report")).to_contain_text("Mean return")
    expect(get_view(page).locator(".evaluation-note")).to_contain_text(
        "Gridworld. Computed in the sandbox"
    )
    expect(get_button(get_view(page), "Open in Arena")).to_have_count(0)
    assert b"gym:Gridworld-v0" in lab.download_file("Download ONNX").read_bytes()
    # Wait for the goal tile, in the colour that the task's `render` method uses.
    page.wait_for_function("""() => {
        const canvas = document.querySelector('.view-code .screen canvas');
        const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return data.some((red, i) => red === 255 && data[i + 1] === 224 && data[i + 2] === 102);
    }""")


def test_training_is_not_ended_without_confirmation_and_early_stop_misses_goal(lab, page):
    source = (Path(__file__).parents[2] / "web" / "exercises" / "clip.solution.py").read_text()
    open_link(
        lab, source, exercise="clip", settings=f"decisions=9000000 sampled=true {TINY_SETTINGS}"
    )
    lab.click_button("Run")
    expect(get_button(get_view(page), "Pause")).to_be_visible()
    dialog_messages = []
    page.once("dialog", lambda dialog: dialog_messages.append(dialog.message) or dialog.dismiss())
    page.get_by_label("Code", exact=True).select_option("hide")
    expect(page.get_by_label("Code", exact=True)).to_have_value("")
    assert len(dialog_messages) == 1 and get_url_params(page)["exercise"] == "clip"
    lab.click_button("Stop")
    expect(get_view(page).locator(".goal")).to_contain_text(
        re.compile("not met.*finished training run")
    )
    lab.click_button("Evaluate it")
    expect(page).to_have_url(re.compile("view=evaluate.*sampled=true"))


def test_resume_after_late_error_runs_edited_code(lab, page):
    settings = "decisions=2048 environments=4 horizon=16 validation_levels=2 evaluate_every=1"
    open_link(lab, LATE_ERROR_SOURCE, exercise="hide", game="gym:CartPole-v1", settings=settings)
    lab.click_button("Run")
    expect(page.locator(".cm-line.failed")).to_contain_text('ValueError("late")')
    expect(get_button(get_view(page), "Resume")).to_be_visible()
    replace_code(page, "def observe(observation):\n    return observation\n")
    lab.click_button("Resume")
    expect(get_view(page).locator(".goal")).to_contain_text("observe uses 4 of the features")
    expect(get_button(get_view(page), "Download checkpoint")).to_be_visible()
    expect(get_button(get_view(page), "Download ONNX")).to_be_hidden()


def test_owner_continues_guest_run_as_copy(lab, page, shared_server, shared_browser_errors):
    guest_source, owner_source = (f"def reward(step):\n    return {value}\n" for value in (1, 2))
    with UserCode() as user_code:
        plan = user_code.load_code(
            "mine.py", guest_source, "flappy", "decisions=2048 validation_levels=2"
        )
        training = Training()
        run_id = training.prepare_and_start(plan["overrides"] | {"game": "flappy"})["id"]
        training.stop_run()
        checkpoint = training.export_file("checkpoint")
    library = Library(shared_server.data)
    library.add_item(validate_any_file(checkpoint, "The run"), user=User("key", "Ada"))
    existing_ids = [item["id"] for item in library.list_items("runs")]

    page.goto(f"/?view=code&run={run_id}")
    expect(get_editor(page)).to_contain_text("return 1")
    replace_code(page, owner_source)
    lab.click_button("Continue")
    expect_status(page, "Finished")
    assert library.read_file("runs", run_id)[1] == checkpoint
    [copied_item] = [item for item in library.list_items("runs") if item["id"] not in existing_ids]
    record = read_record(library.read_file("runs", copied_item["id"])[1])
    assert (copied_item["author"], record.code[0]["text"]) == ("", owner_source)
    assert record.stage == "finished"

    # A download fails far below the message, which must scroll into view.
    page.set_viewport_size({"width": 390, "height": 600})
    page.evaluate("() => { URL.createObjectURL = () => { throw new Error('No memory') } }")
    lab.click_button("Download ONNX")
    expect(get_view(page).get_by_role("alert")).to_be_in_viewport()
    shared_browser_errors[:] = [
        browser_error for browser_error in shared_browser_errors if "403" not in browser_error
    ]


def test_code_cannot_escape_sandbox(browser, tmp_path):
    tab = ChromiumTab(browser, tmp_path)
    tab.context.add_init_script(THROTTLE_FRAMES_SCRIPT)
    try:
        assert find_escapes(tab) == []
    finally:
        tab.close()
