"""Browser tests of the Play view."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from lab.formats.actor import Actor
from lab.formats.demo import read_demo
from lab.formats.model import write_model
from lab.formats.model_files import find_shipped_models
from lab.games.catalogue import GAMES
from tests.browser.page_actions import FLAT_LEVEL, create_uploads, drop_files
from tests.browser.play_actions import (
    expect_phase,
    get_highlighted_buttons,
    open_level,
    read_counter,
    solve_district,
)


@pytest.fixture
def lab(shared_lab):
    """Yield the shared page, and then release its buttons and delete its demos."""
    page = shared_lab.page
    page.set_viewport_size({"width": 1000, "height": 500})
    yield shared_lab
    shared_lab.hold_buttons(0)
    for item in page.request.get("/api/demos").json():
        page.request.delete(f"/api/demos/{item['id']}")
    shared_lab.navigate(view="library")


def fetch_saved_demos(page):
    items = page.request.get("/api/demos").json()
    return [read_demo(page.request.get(f"/api/demos/{item['id']}").body()) for item in items]


def open_file(page, name, text):
    page.get_by_label("Open a level or a demo").set_input_files(
        create_uploads({name: text.encode()})
    )


def open_flat_level(page):
    drop_files(page, {"flat.txt": FLAT_LEVEL.encode()})
    expect(page.get_by_role("heading", name="flat.txt")).to_be_visible()


def test_cleared_district_is_saved_timed_and_replayed(lab, page):
    inputs = solve_district("district-01")
    demo_id = lab.record_demo(inputs, "district-01")
    expected_time = f"{len(inputs) / 60:.2f} s"
    (demo,) = fetch_saved_demos(page)
    assert (demo.inputs, demo.source, demo.level.name) == (inputs, "player", "district-01")
    clone_url = page.get_by_role("link", name="Clone from it").get_attribute("href")
    assert clone_url == f"?view=train&demos={demo_id}"
    assert demo_id == page.request.get("/api/demos").json()[0]["id"]

    page.keyboard.press("KeyN")
    expect(page.get_by_role("heading", name="Needle Row")).to_be_visible()
    page.get_by_role("link", name="Replay last").click()
    page.get_by_label("Tick").fill("60")
    lab.pause_frames()
    lab.advance_frames(5)
    assert read_counter(page, "time") == "1.00 s"
    page.get_by_label("Speed").select_option("4")
    page.get_by_role("button", name="Play", exact=True).click()
    lab.advance_frames(1 + 15)  # The first frame only starts the clock.
    assert read_counter(page, "time") == "2.00 s"

    page.reload()
    open_level(lab)
    assert read_counter(page, "best") == expected_time


def test_keyboard_gamepad_and_touch_control_the_game(lab, page):
    open_level(lab)
    lab.advance_frames(10)
    assert read_counter(page, "time") == "0.00 s"

    # On an AZERTY keyboard, the key in A's position types q.
    page.dispatch_event("body", "keydown", {"code": "KeyA", "key": "q"})
    lab.advance_frames(2)
    assert (get_highlighted_buttons(page), read_counter(page, "time")) == (["Left"], "0.02 s")
    page.evaluate("dispatchEvent(new Event('blur'))")
    lab.advance_frames(2)
    assert get_highlighted_buttons(page) == []

    page.evaluate("scrollTo(0, 0)")  # An earlier test may have scrolled the shared page.
    page.keyboard.press("Space")
    page.keyboard.press("ArrowDown")
    lab.advance_frames(2)
    assert get_highlighted_buttons(page) == ["Jump"]
    lab.advance_frames(1)
    assert get_highlighted_buttons(page) == []
    assert page.evaluate("[scrollY, document.body.scrollHeight > innerHeight]") == [0, True]

    page.evaluate("navigator.getGamepads = () => [{axes: [1], buttons: []}]")
    lab.advance_frames(2)
    assert get_highlighted_buttons(page) == ["Right"]
    page.evaluate("navigator.getGamepads = () => []")

    devtools = page.context.new_cdp_session(page)
    page.locator(".pad-live").scroll_into_view_if_needed()
    left_box, right_box, _, jump_box = (
        key.bounding_box() for key in page.locator(".pad-key:visible").all()
    )
    for event_type, boxes, expected_buttons in [
        ("touchStart", [left_box, jump_box], ["Left", "Jump"]),
        ("touchMove", [right_box, jump_box], ["Right", "Jump"]),
        ("touchEnd", [], []),
    ]:
        touch_points = [
            {"x": box["x"] + 20, "y": box["y"] + 20, "id": index} for index, box in enumerate(boxes)
        ]
        devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
        lab.advance_frames(2)
        assert get_highlighted_buttons(page) == expected_buttons

    page.get_by_role("button", name="Restart").press("Space")
    expect_phase(page, "ready")
    page.get_by_text("Generate a level").press("Space")
    page.get_by_label("Seed").fill("4")
    page.keyboard.press("ArrowUp")
    lab.advance_frames(2)
    expect_phase(page, "ready")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Generated level 5")).to_be_visible()
    assert page.url.endswith("seed=5&difficulty=0.5&style=rooftops")
    assert fetch_saved_demos(page) == []

    lab.view.get_by_role("link", name="Flappy").click()
    expect(page.get_by_role("application", name="Flappy")).to_be_visible()
    expect(page.get_by_role("heading", name="Fledgling")).to_be_visible()
    page.evaluate("scrollTo(0, 0)")
    for y_positions, phase in [([300, 250, 200], "ready"), ([200], "running")]:
        for event_type, y in zip(
            ["touchStart", "touchMove", "touchMove"], y_positions, strict=False
        ):
            touch_event = {"type": event_type, "touchPoints": [{"x": 300, "y": y}]}
            devtools.send("Input.dispatchTouchEvent", touch_event)
        # Releasing a moving touch starts a fling, and the next touch would only cancel it.
        page.wait_for_timeout(200)
        devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        lab.advance_frames(2)
        expect_phase(page, phase)
    lab.advance_frames(40, hertz=6)
    expect_phase(page, "paused")
    assert read_counter(page, "deaths") == "2"


def test_tick_rate_is_independent_of_refresh_rate(lab, page):
    def read_tick_count():
        lab.advance_frames(1)
        return round(60 * float(read_counter(page, "time").split()[0]))

    open_level(lab)
    lab.hold_buttons(1)
    lab.advance_frames(2)
    for hertz in (30, 120, 144):
        start_ticks = read_tick_count()
        lab.advance_frames(hertz // 2, hertz)
        assert read_tick_count() - start_ticks - 1 == pytest.approx(30, abs=1)
    start_ticks = read_tick_count()
    lab.advance_frames(1, hertz=1 / 60)
    assert read_tick_count() - start_ticks <= 3


def test_model_takes_control_during_run(lab, page):
    hold_right_actor = Actor(GAMES["skyline"], [(np.zeros((8, 443)), np.eye(8)[2])])
    model_id = page.request.post("/api/models", data=write_model(hold_right_actor)).json()["id"]
    open_level(lab, f"level=district-01&model={model_id}")
    expect(page.get_by_role("button", name="Change model")).to_be_enabled()
    open_flat_level(page)
    page.keyboard.press("KeyG")
    lab.play_inputs(b"\x01" * 4)
    page.get_by_text("Model drives").click()
    lab.advance_frames(2)
    assert get_highlighted_buttons(page) == ["Right"]
    expect(page.get_by_role("application")).to_be_focused()
    page.keyboard.press("KeyH")
    lab.play_inputs(b"\x02" * 120)
    expect(page.get_by_role("link", name="Clone from it")).to_be_visible()
    assert [demo.source for demo in fetch_saved_demos(page)] == ["assisted"]
    assert read_counter(page, "best") == "\N{EN DASH}"
    assert model_id in page.url

    page.get_by_role("button", name="Change model").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("champion")
    expect(dialog).not_to_contain_text("flappy")
    flappy_file = {"bird.safetensors": find_shipped_models()["flappy"].read_bytes()}
    dialog.get_by_label("Open a file").set_input_files(create_uploads(flappy_file))
    expect(dialog).to_contain_text("bird.safetensors is for flappy")
    expect_phase(page, "cleared")
    page.keyboard.press("Escape")


def test_demo_survives_server_outage_and_invalid_files_are_rejected(
    lab, page, shared_server, shared_browser_errors
):
    open_level(lab)
    open_flat_level(page)
    shared_server.stop()
    lab.play_inputs(b"\x02" * 120)
    expect(lab.view.get_by_text("1 waiting in this browser")).to_be_visible()
    page.route(
        "**/api/demos?*", lambda route: route.fulfill(status=401, json={"detail": "No link"})
    )
    expect(lab.view.get_by_text("not yet in the library. No link")).to_be_visible()
    page.unroute_all()
    shared_server.start()
    expect(page.get_by_text("Saved “flat.txt” in the library")).to_be_visible()
    assert len(fetch_saved_demos(page)) == 1
    shared_browser_errors[:] = [
        browser_error
        for browser_error in shared_browser_errors
        if "Failed to load" not in browser_error
    ]

    demo = {"format_version": 1, "game": "skyline", "level": FLAT_LEVEL, "inputs": "22"}
    for name, text, reason in [
        ("old.json", json.dumps(demo | {"engine_version": 2}), "old.json is of engine version 2"),
        ("cut.json", json.dumps(demo | {"engine_version": 1}), "does not complete its level"),
        ("<b>.txt", "S..\n###", "Level <b>.txt is not valid"),
        ("scan.txt", "%PDF-1.7", "scan.txt is a PDF document"),
    ]:
        open_file(page, name, text)
        expect(page.get_by_role("alert")).to_contain_text(reason)
        expect_phase(page, "cleared")
