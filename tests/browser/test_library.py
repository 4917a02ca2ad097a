"""Browser tests of the Library view, the outbox and the API documentation."""

import subprocess

import pytest
from playwright.sync_api import expect

from lab.formats.actor import read_actor
from lab.formats.onnx import write_onnx
from lab.library.item_formats import validate_any_file
from lab.library.store import Library
from tests.browser.page_actions import (
    create_uploads,
    drop_files,
)
from tests.library.samples import make_demo, make_run_files

LIBRARY_SCRIPT = """
import { openLibrary } from "./web/storage/library.js";
import { loadModel } from "./web/storage/models.js";
import { promptForModel } from "./web/components/model-picker.js";
Object.assign(window, { library: openLibrary(), loadModel, promptForModel });
"""


def populate_library(server, files):
    library = Library(server.data)
    return [
        library.add_item(validate_any_file(file_bytes, name), name)
        for name, file_bytes in files.items()
    ]


def expect_failed_requests(browser_errors):
    assert any("Failed to load resource" in browser_error for browser_error in browser_errors)
    browser_errors[:] = [
        browser_error
        for browser_error in browser_errors
        if "Failed to load resource" not in browser_error
    ]


@pytest.fixture
def parts(page):
    """Return the page, with the library's interface and the model picker as globals."""
    command = ["node_modules/.bin/esbuild", "--bundle"]
    bundle_result = subprocess.run(
        command, input=LIBRARY_SCRIPT, capture_output=True, text=True, check=True
    )
    page.goto("/?view=library")
    page.evaluate(bundle_result.stdout)
    return page


def test_upload_rename_download_delete_and_restore_after_restart(lab, page, server, browser_errors):
    page.goto("/?view=library")
    expect(page.get_by_text("No demos yet")).to_be_visible()
    files = {"walk.json": make_demo(), "short.json": make_demo(inputs="2")}
    page.get_by_label("Upload files").set_input_files(create_uploads(files))
    expect(page.get_by_role("alert")).to_contain_text("short.json: The file does not complete")

    lab.get_button("Rename").press("Enter")
    page.keyboard.type("<b>best<b> 跑")
    page.keyboard.press("Enter")
    title = page.get_by_role("heading", name="<b>best<b> 跑")
    expect(title).to_be_visible()
    expect(lab.get_button("Rename")).to_be_focused()
    assert lab.download_file("Download").read_bytes() == make_demo()

    drop_files(page, {"again.json": make_demo()})
    expect(page.get_by_role("alert")).to_contain_text("already in the library, as “<b>best<b> 跑”")
    lab.click_button("Show all")

    lab.click_button("Delete")
    expect(title).to_be_hidden()
    lab.click_button("Undo")
    lab.click_button("Delete")
    expect(title).to_be_hidden()
    server.stop()
    server.start()
    page.goto("/?view=library&in=bin")
    lab.click_button("Restore")
    expect(page.get_by_text("The bin is empty")).to_be_visible()
    assert "Drop demos" in drop_files(page, {"dropped.json": make_demo(1, source="scripted")})
    expect(page.locator(".item h3")).to_have_text(["dropped", "<b>best<b> 跑"])
    expect(page.locator(".item").first).to_contain_text("found by a script")

    lab.get_button("Delete").first.click()
    expect(page.locator(".item")).to_have_count(1)
    page.mouse.down(click_count=2)  # The second click of a double click lands on the next row.
    page.mouse.up(click_count=2)
    page.get_by_role("link", name="Bin 1").click()
    lab.click_button("Empty the bin")
    lab.click_button("Delete permanently")
    expect(page.get_by_role("link", name="Bin 0")).to_be_visible()
    expect(page.get_by_role("link", name="Demos 1")).to_be_visible()
    expect_failed_requests(browser_errors)


def test_demos_are_paged_searched_and_selected_for_training(lab, page, server):
    items = populate_library(server, {f"take {index}": make_demo(index) for index in range(30)})
    page.goto("/?view=library")
    page.get_by_label("Select take 29").check()
    lab.click_button("Older")
    expect(page.get_by_text("26–30 of 30")).to_be_visible()
    page.get_by_role("searchbox").fill("TAKE 17")
    expect(page.locator(".item")).to_have_count(1)
    page.get_by_label("Select this page").check()
    expect(page.get_by_role("link", name="Train on 2 demos")).to_have_attribute(
        "href", f"?view=train&demos={items[29]['id']},{items[17]['id']}"
    )
    page.reload()
    expect(page.locator(".item h3")).to_have_text(["take 17"])


def test_queued_demo_survives_reload_and_uploads(parts, server, browser_errors):
    server.stop()
    save_script = "(text) => library.saveDemo(new TextEncoder().encode(text))"
    assert parts.evaluate(save_script, make_demo().decode()) is None
    expect(parts.get_by_text("1 demo kept in this browser")).to_be_visible()
    parts.goto("about:blank")
    server.start()
    parts.goto("/?view=library")
    expect(parts.locator(".item h3")).to_have_text(["flat"])
    expect(parts.get_by_text("kept in this browser")).to_be_hidden()
    expect_failed_requests(browser_errors)


def test_view_and_outbox_recover_without_restoring_deleted_items(parts, server, browser_errors):
    [deleted_item] = populate_library(server, {"deleted": make_demo(1)})
    expect(parts.locator(".item h3")).to_have_text(["deleted"])
    server.stop()
    for file_bytes in (make_demo(), make_demo(1)):
        parts.evaluate(
            "(text) => library.saveDemo(new TextEncoder().encode(text))", file_bytes.decode()
        )
    parts.get_by_role("link", name="Runs").click()
    expect(parts.get_by_role("alert")).to_contain_text("does not respond")
    expect(parts.locator(".item")).to_have_count(0)
    Library(server.data).set_deleted("demos", deleted_item["id"], True)
    server.start()
    expect(parts.get_by_text("This demo was deleted")).to_be_visible()
    server.stop()
    parts.get_by_role("link", name="Demos").click()
    expect(parts.get_by_role("alert")).to_be_visible()
    server.start()
    expect(parts.locator(".item h3")).to_have_text(["flat"])
    expect(parts.get_by_role("alert")).to_be_hidden()
    expect_failed_requests(browser_errors)


def test_guest_is_prompted_for_nickname_once(lab, page):
    def respond_as_guest(route):
        overview = route.fetch().json() | {"role": "guest", "needs_nickname": not nickname_requests}
        route.fulfill(json=overview | {"nickname": "Ada" if nickname_requests else "Guest 1234"})

    nickname_requests = []
    page.on(
        "request",
        lambda request: "nickname?name=Ada" in request.url and nickname_requests.append(1),
    )
    page.route("**/api/library", respond_as_guest)
    page.goto("/?view=library")
    page.get_by_label("Nickname").fill("Ada")
    lab.click_button("Set nickname")
    expect(page.get_by_text("Give a nickname")).to_be_hidden()
    expect(page.get_by_label("Nickname")).to_have_value("Ada")
    page.unroute_all(behavior="ignoreErrors")


def test_picker_returns_reloadable_model_reference(parts, server):
    _, checkpoint, actor = make_run_files()
    populate_library(server, {"pilot": actor, "first run": checkpoint})
    for name in ("pilot", "first run (last)"):
        parts.evaluate("() => { window.picking = promptForModel(library); }")
        parts.get_by_role("dialog").get_by_role("button", name=name).click()
        model = parts.evaluate(
            """async () => {
              const { name, bytes } = await loadModel(library, (await picking).ref);
              return [name, [...bytes]];
            }"""
        )
        assert model == [name, list(actor)]
    for ref in ("../demos", "..", "http://localhost/x"):
        error_message = parts.evaluate(
            "(ref) => loadModel(library, ref).catch((e) => e.message)", ref
        )
        assert error_message == "The library has no such item."


def test_api_documentation_works_offline_under_content_security_policy(lab, page):
    page.goto("/docs")
    page.get_by_text("/api/demos", exact=True).first.click()
    lab.click_button("Try it out")
    lab.click_button("Execute")
    expect(page.get_by_text("x-total-count: 0")).to_be_visible()


def test_run_actor_downloads_as_onnx(lab, page, server):
    _, checkpoint, actor = make_run_files()
    populate_library(server, {"first": checkpoint})
    page.goto("/?view=library&in=runs")
    lab.click_button("Download…")
    with page.expect_download() as download:
        lab.click_button("Last actor (.onnx)")
    assert download.value.suggested_filename == "first (last).onnx"
    assert download.value.path().read_bytes() == write_onnx(read_actor(actor))
