"""Tests the shell as a guest behind nginx, with a path prefix, a host name and plain HTTP."""

import re

import pytest
from playwright.sync_api import expect

from lab.formats.model_files import read_model_bytes
from tests.apps.server.proxy import STRIP_PREFIX_RULE, serve_behind_proxy
from tests.browser.page_actions import (
    FLAT_LEVEL,
    SMALL_RUN_QUERY,
    drop_files,
    expect_status,
    open_tab,
)

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def server(tmp_path):
    with serve_behind_proxy(tmp_path, "classroom.test", STRIP_PREFIX_RULE) as lab:
        yield lab


def test_guest_plays_saves_trains_and_evaluates_in_insecure_context(lab, page, server):
    page.goto(f"{server.guest}&view=play")
    assert page.url == f"{server.url}?view=play" and not page.evaluate("isSecureContext")
    page.get_by_label("Nickname").fill("Zoë")
    lab.click_button("Set nickname")

    expect(page.locator(".play-layout")).to_have_attribute("data-phase", "ready")
    drop_files(page, {"flat.json": FLAT_LEVEL.encode(), "photo.txt": PNG_SIGNATURE})
    expect(page.locator("#notices")).to_contain_text("photo.txt is a PNG image")
    expect(page).to_have_url(re.compile("flat.json"))
    expect(page.locator(".play-layout")).to_have_attribute("data-phase", "ready")
    page.keyboard.down("d")
    expect(page.get_by_role("link", name="Clone from it")).to_be_visible()
    page.keyboard.up("d")

    lab.train(SMALL_RUN_QUERY, decisions=512)
    expect_status(page, "Finished")
    open_tab(page, "Library")
    page.get_by_role("link", name="Runs 1").click()
    expect(page.locator(".item")).to_contain_text("Zoë")
    expect(page.get_by_role("link", name="Demos 1")).to_be_visible()
    library_url = page.url
    open_tab(page, "Library")
    assert page.url == library_url

    open_tab(page, "Evaluate")
    drop_files(page, {"flat": FLAT_LEVEL.encode(), "actor.txt": read_model_bytes("robust")})
    expect(page.get_by_role("heading", name="actor.txt")).to_be_visible()
    expect(page.get_by_text("The model plays your 1 level.")).to_be_visible()
    lab.click_button("Evaluate")
    expect(page.locator(".view-evaluate .report")).to_contain_text("6 of 6")

    notices_link = page.get_by_role("link", name="Third-party notices")
    assert "Mozilla Public" in notices_link.evaluate("async (a) => (await fetch(a.href)).text()")
