"""Tests the embedded player in another origin's iframe, and the file that Share downloads."""

import re
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from bench.servers import TrafficMeter, serve_in_background
from lab.apps.server.export import export_site
from lab.apps.worker import replays
from lab.formats.model_files import read_model_bytes
from lab.testing import LabPage, serve_lab
from tests.actor_examples import FIXTURES

MODEL_NAME = "Zoë's #1 & 100%"
PHONE_OPTIONS = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
TIMEOUT_SECONDS = 120
COUNT_IMAGES_SCRIPT = """async (canvas) => {
  const images = new Set();
  for (let sample = 0; sample < 4; sample++) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    images.add(canvas.toDataURL());
  }
  return images.size;
}"""
COUNT_STORED_SCRIPT = """async () => localStorage.length + sessionStorage.length +
  document.cookie.length + (await indexedDB.databases()).length + (await caches.keys()).length"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """Return a directory that has an exported site at the sub-path `my blog/lab`."""
    directory = tmp_path_factory.mktemp("host")
    models = {
        MODEL_NAME: read_model_bytes("robust"),
        "pendulum": (FIXTURES / "gaussian.safetensors").read_bytes(),
    }
    with pytest.MonkeyPatch.context() as patch:  # The whole protocol has its own tests.
        patch.setattr(
            "lab.apps.server.export.build_default_replay",
            lambda file_bytes, name, _: replays.build_default_replay(file_bytes, name, True),
        )
        export_site(directory / "my blog" / "lab", models=models)
    return directory


@contextmanager
def open_page(browser, browser_errors, **options):
    with browser.new_context(**options) as context:
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        context.on("weberror", lambda event: browser_errors.append(event.error))
        yield context.new_page()


@contextmanager
def serve_post(directory, *frame_urls):
    """Serve a long page with an iframe for each of `frame_urls` from a new origin."""
    frames = (
        f'<iframe src="{url}" style="width:100%;height:420px"></iframe>' for url in frame_urls
    )
    (directory / "index.html").write_text(
        f'<meta name="viewport" content="width=device-width">{"".join(frames)}'
        '<p style="height:3000px">'
    )
    with serve_lab(directory) as url:
        yield url.replace("127.0.0.1", "localhost")


def expect_animation(frame, is_running=True):
    canvas = frame.locator(".screen:not(.empty) canvas")
    assert any((canvas.evaluate(COUNT_IMAGES_SCRIPT) > 1) == is_running for _ in range(5))


def test_exported_player_replays_and_races_in_phone_iframe(
    browser, browser_errors, site_directory, tmp_path
):
    with serve_lab(site_directory) as host_url:
        meter = TrafficMeter(host_url)
        with (
            serve_in_background(meter) as url,
            open_page(browser, browser_errors, **PHONE_OPTIONS) as page,
        ):
            player_url = f"{url}my%20blog/lab/embed.html?model={quote(MODEL_NAME)}"
            with serve_post(tmp_path, f"{player_url}&level=district-02") as post_url:
                page.goto(post_url)
            frame = page.frames[1]
            expect(frame.locator(".verdict")).to_have_text(
                re.compile(rf"{MODEL_NAME}: \d+ of 30 unseen episodes cleared\.$")
            )
            expect(frame.locator(".labels")).to_contain_text("district-02 (seen)")
            expect_animation(frame)
            assert sum(meter.chunk_sizes) < 300_000 and not page.workers
            assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")

            page.evaluate("scrollTo(0, 2000)")
            expect_animation(frame, is_running=False)
            page.evaluate("scrollTo(0, 0)")
            expect_animation(frame)

            frame.get_by_role("button", name="New level").tap()
            expect(frame.locator(".labels")).to_contain_text(
                re.compile(r"held-out-\d{5,} \(unseen")
            )
            frame.get_by_role("button", name="Race it").tap()
            expect(frame.locator(".screen")).to_have_attribute("data-phase", "ready")
            frame.locator("[data-name=Right]").tap()
            expect(frame.locator("[data-counter=time]")).to_contain_text(re.compile(r"^[1-9]"))
            page.evaluate("scrollTo(0, 2000)")
            expect(frame.locator(".screen")).to_have_attribute("data-phase", "paused")

            page.goto(f"{player_url}&level=held-out-99")
            expect(page.get_by_text("was not recorded")).to_contain_text("held-out-99")
            expect(page.get_by_role("button", name="Run it now")).to_be_visible()
            page.goto(f"{url}my%20blog/lab/embed.html?model=pendulum")
            expect(page.locator(".verdict")).to_contain_text("Mean return")
            expect_animation(page)
            expect(page.get_by_role("button", name="Race it")).to_have_count(0)
            page.goto(f"{url}my%20blog/lab/embed.html?model=<b>absent")
            expect(page.get_by_role("alert")).to_contain_text("no model “<b>absent”")


def test_server_player_respects_reduced_motion_and_reports_race_result(
    browser, browser_errors, tmp_path, solved_demos
):
    with serve_lab() as url, open_page(browser, browser_errors, reduced_motion="reduce") as page:
        player_url = f"{url}embed.html?model=random&level=district-01"
        with serve_post(tmp_path, player_url, url) as post_url:
            page.goto(post_url)
        player_frame, lab_frame = page.frames[1:]
        expect(player_frame.locator(".labels")).to_contain_text("district-01")
        expect(lab_frame.locator("#views")).to_have_count(0)
        assert player_frame.locator("canvas").evaluate(COUNT_IMAGES_SCRIPT) == 1
        player_frame.locator(".labels button").click()
        expect_animation(player_frame)

        lab = LabPage(page, url, TIMEOUT_SECONDS)
        page.goto(player_url)
        lab.click_button("Race it")
        expect(page.locator(".screen")).to_have_attribute("data-phase", "ready")
        lab.pause_frames()
        lab.advance_frames(2)
        lab.play_inputs(solved_demos[0].inputs.lstrip(b"\0"))
        expect(page.locator(".play-prompt")).to_have_text("You won")
        lab.resume_frames()
        lab.click_button("Back to replays")
        expect(page.locator(".labels")).to_contain_text("district-01")
        assert page.evaluate(COUNT_STORED_SCRIPT) == 0
        assert page.request.get(f"{url}api/demos").json() == []


def test_shared_file_plays_offline(browser, browser_errors, site_directory, tmp_path):
    with serve_lab(site_directory) as url, open_page(browser, browser_errors) as page:
        lab = LabPage(page, f"{url}my%20blog/lab/", TIMEOUT_SECONDS)
        lab.open(view="evaluate", wide=0, episodes=1)
        lab.click_button("Choose a model…")
        page.get_by_role("button", name=MODEL_NAME).click()
        lab.download_file("Share", tmp_path / "model.html")
        verdicts = {"model": page.locator(".verdict strong").first.inner_text()}
        report = lab.train(game="flappy", decisions=512, validation_levels=1)
        lab.download_file("Share", tmp_path / "run.html")
        verdicts["run"] = report["verdict"].partition(". ")[0]

    with open_page(browser, browser_errors, offline=True) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for name, verdict in verdicts.items():
            page.goto((tmp_path / f"{name}.html").as_uri())
            expect(page.locator(".verdict")).to_contain_text(verdict)
            expect_animation(page)
            expect(page.get_by_role("button", name="New level")).to_have_count(0)
        assert len(requests) == len(verdicts)
        # The next episode follows by itself, whatever the outcome of the first.
        expect(page.locator(".labels")).to_contain_text("held-out-1")
