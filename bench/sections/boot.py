"""Measures the page's start-up time and download size."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from bench.figures import Figure, compute_ratios
from bench.peers.site import call_peer, find_stock_numpy, serve_peer_site
from bench.plan import Plan
from bench.servers import TrafficMeter, open_browser, serve_in_background, start_lab_server
from bench.train_page import wait_for_train_button
from tools import chromium

_IS_READY_SCRIPT = "() => document.querySelector('.play-layout')?.dataset.phase === 'ready'"
_RESPONSE_TIME_SCRIPT = """() =>
    parseFloat(document.querySelector('[data-counter=time]')?.textContent) > 0
    && performance.now() / 1000"""
_NETWORK_IDLE_MS = 1000


def measure_boot(plan: Plan) -> Iterator[Figure]:
    """From the start of a navigation in a fresh profile, on loopback: until a key press has moved
    Play's clock, and until the published Pyodide has imported the published numpy in a worker.
    Bytes are counted on the socket, headers included, until Play answers, and for a whole visit
    that goes on to Train, with numpy and the champion.
    """
    lab_seconds, stock_seconds = [], []
    with start_lab_server() as url:
        with serve_peer_site() as site_url, open_browser() as browser:
            for _ in plan.iterate_rounds():
                with browser.new_context() as context:
                    lab_seconds.append(_time_until_playable(context.new_page(), url))
                wheel_name = find_stock_numpy().name
                stock_seconds.append(
                    call_peer(browser, site_url, "stock-pyodide.js", wheel_name)[1]
                )
        first_play_mb, first_visit_mb, _, second_visit_mb = _measure_download_sizes(url)
    yield Figure("Play answers a key", "s", lab_seconds)
    yield Figure("Stock Pyodide imports numpy", "s", stock_seconds)
    yield Figure("Ratio", "×", compute_ratios(lab_seconds, stock_seconds), max_target=0.333)
    yield Figure("First visit, until Play answers", "MB", [first_play_mb], max_target=10)
    yield Figure("First visit, with Train", "MB", [first_visit_mb])
    yield Figure("Second visit, with Train", "MB", [second_visit_mb], max_target=0.05)


def _time_until_playable(page: Page, url: str) -> float:
    """Return the seconds from navigation until Play has responded to a key press."""
    page.goto(f"{url}?view=play", wait_until="commit")
    page.wait_for_function(_IS_READY_SCRIPT)
    page.keyboard.down("ArrowRight")
    return page.wait_for_function(_RESPONSE_TIME_SCRIPT).json_value()


def _measure_download_sizes(url: str) -> list[float]:
    """Return the megabytes downloaded until Play and until Train, for each of two visits."""
    meter, megabytes = TrafficMeter(url), []
    with (
        serve_in_background(meter) as meter_url,
        TemporaryDirectory() as profile_directory,
        sync_playwright() as playwright,
    ):
        for _ in range(2):
            # Only a profile on disk has the cache that a visitor has.
            launch_context = playwright.chromium.launch_persistent_context
            with launch_context(
                profile_directory, executable_path=chromium.find_chromium(playwright)
            ) as context:
                page = context.new_page()
                _time_until_playable(page, meter_url)
                megabytes.append(sum(meter.chunk_sizes) / 1e6)
                page.goto(meter_url)
                wait_for_train_button(page)
                chunk_count = 0
                while chunk_count < len(meter.chunk_sizes):
                    chunk_count = len(meter.chunk_sizes)
                    page.wait_for_timeout(_NETWORK_IDLE_MS)
            megabytes.append(sum(meter.chunk_sizes) / 1e6)
            meter.chunk_sizes.clear()
    return megabytes
