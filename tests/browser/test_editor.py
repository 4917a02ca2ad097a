"""Browser tests of the Editor view."""

import re

from playwright.sync_api import expect

from lab.formats.model_files import read_model_bytes
from lab.games.skyline.level import parse_level
from lab.games.skyline.solver import solve
from tests.browser.page_actions import (
    drop_files,
    open_tab,
)

FLAT_LEVEL_CODE = "24-121as20aga48b"
TILE_PIXELS = 26


def export_rows(lab):
    return lab.download_file("Export").read_text().split()


def drag_mouse(page, start, end):
    page.locator(".level-canvas").scroll_into_view_if_needed()
    box = page.locator(".level-canvas canvas").bounding_box()
    for (column, row), button_action in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(
            box["x"] + (column + 0.5) * TILE_PIXELS, box["y"] + (row + 0.5) * TILE_PIXELS
        )
        button_action()


def test_editor_paints_validates_searches_and_saves_levels(lab, page):
    model_panel, solver_panel, rules_panel = (
        page.get_by_role("region", name=f"The {name}") for name in ("model", "solver", "rules")
    )
    page.goto(f"/?view=editor&model=hold-right&level={FLAT_LEVEL_CODE}")
    expect(model_panel).to_contain_text("Clears it with no death")
    expect(solver_panel).to_contain_text("Cleared")
    expect(lab.get_button("Undo")).to_have_attribute("aria-disabled", "true")

    drag_mouse(page, (3, 5), (3, 0))
    expect(model_panel).to_contain_text("It gets stuck at column 3")
    expect(solver_panel).to_contain_text("Not found within the budget")
    assert [row[3] for row in export_rows(lab)] == ["#"] * 8
    page.go_back()
    expect(model_panel).to_contain_text("Clears it")
    assert page.url.endswith(FLAT_LEVEL_CODE)
    expect(lab.get_button("Undo")).to_have_attribute("aria-disabled", "true")
    expect(lab.get_button("Redo")).to_have_attribute("aria-disabled", "false")

    page.locator(".level-canvas").focus()
    for key in ("Shift+ArrowLeft", "Shift+ArrowDown", "ArrowUp", "ArrowUp", "7", "Space"):
        page.keyboard.press(key)
    expect(rules_panel).to_contain_text("A checkpoint must be between the start and the goal.")
    expect(rules_panel).to_contain_text("Row 6, column 1")
    expect(lab.get_button("Save to library")).to_be_disabled()
    page.keyboard.press("Control+z")
    expect(rules_panel).not_to_contain_text("Not valid")
    page.keyboard.press("Control+y")
    expect(rules_panel).to_contain_text("Not valid")
    lab.click_button("Undo")

    lab.click_button("Find a level that this model fails")
    expect(model_panel).to_contain_text("Found one: your level with")
    expect(model_panel).to_contain_text("Fails")
    found_rows = export_rows(lab)
    assert solve(parse_level("\n".join(found_rows)))
    assert page.request.get("/api/levels").json() == []
    lab.click_button("Test it in Evaluate")
    lab.click_button("Evaluate")
    expect(page.locator(".verdict").first).to_contain_text("0 of 6")
    page.reload()
    open_tab(page, "Editor")
    assert export_rows(lab) == found_rows

    page.get_by_label("Columns").fill("90")
    lab.click_button("Resize")
    page.get_by_label("Name").fill("<b>Trap</b>")
    lab.click_button("Save to library")
    lab.click_button("Show")
    expect(page.locator(".item").first).to_contain_text(re.compile("<b>Trap</b>.*90 by", re.S))
    page.get_by_role("link", name="Edit", exact=True).first.click()
    assert [row[: len(found_rows[0])] for row in export_rows(lab)] == found_rows

    drop_files(page, {"mine.txt": read_model_bytes("heuristic")})
    expect(model_panel.get_by_role("heading")).to_have_text("mine.txt")
    drop_files(page, {"bird.safetensors": read_model_bytes("flappy")})
    expect(page.get_by_role("alert")).to_contain_text("bird.safetensors plays flappy")
    expect(model_panel.get_by_role("heading")).to_have_text("mine.txt")
    lab.navigate(f"view=editor&model=file-elsewhere&level={FLAT_LEVEL_CODE}")
    expect(model_panel).to_contain_text("so the champion plays")
    expect(model_panel.get_by_role("heading")).to_have_text("champion")
    page.set_viewport_size({"width": 1366, "height": 650})
    page.evaluate("scrollTo(0, 0)")
    expect(model_panel.get_by_text("Clears it")).to_be_in_viewport(ratio=1)

    drop_files(page, {"odd.txt": b"S.x.G\r\n#####\r\n"})
    expect(rules_panel).to_contain_text("Row 1, column 3")
    devtools = page.context.new_cdp_session(page)
    page.locator(".brush", has_text="Empty").click()
    box = page.locator(".level-canvas canvas").bounding_box()
    touch_point = {"x": box["x"] + 2.5 * TILE_PIXELS, "y": box["y"] + TILE_PIXELS / 2}
    devtools.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [touch_point]})
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page).to_have_url(re.compile("level=5-s3ag5b$"))
    lab.click_button("Play and record")
    expect(page).to_have_url(re.compile("view=play.*own=[0-9a-f]{32}"))

    new_tab = page.context.new_page()
    new_tab.goto("/?view=editor")
    expect(new_tab).to_have_url(re.compile("name=odd&level=5-s3ag5b$"))
