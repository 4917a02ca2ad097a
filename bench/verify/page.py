"""Checks the page's learning and speed thresholds."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from playwright.sync_api import Page

from bench.figures import Figure, compute_ratios
from bench.plan import Plan
from bench.processes import ROOT
from bench.sections.browser import MAX_WORKER_MB
from bench.servers import open_browser, start_lab_server
from bench.train_page import start_training
from bench.trainers import measure_clear_percent
from bench.verify.dense_layer import LOG_MESSAGE

_FIRST_CLEAR_SECONDS = 120
_READ_COUNTERS_SCRIPT = "[probe.decisions, performance.now(), probe.frames.length]"


def verify_trained_actor(plan: Plan) -> Iterator[Figure]:
    """The page trains fast for 1M decisions in Turbo. The actor that it downloads plays each level
    of the directory once: greedy, with no sticky actions.
    """
    query = {"recipe": "fast", "decisions": plan.scale_size(1_000_000), "pace": "turbo"}
    clear_percents, memory_mb = [], []
    with start_lab_server() as url, open_browser() as browser:
        for seed in plan.iterate_rounds():
            with start_training(browser, url, seed=seed, **query) as page:
                clear_percents.append(measure_clear_percent(page.download_actor(), plan.levels))
                memory_mb.append(page.get_worker_megabytes())
    yield Figure(f"Levels of {plan.levels.name} cleared", "%", clear_percents, min_target=85)
    yield Figure("Largest worker's wasm memory", "MB", memory_mb, max_target=MAX_WORKER_MB)


def verify_first_clear(plan: Plan) -> Iterator[Figure]:
    """With the default settings, in Watch: from the press of Train until the canvas shows the goal
    reached by an episode that began at the start.
    """
    max_seconds, seconds = 1.5 * _FIRST_CLEAR_SECONDS * plan.scale, []
    with start_lab_server() as url, open_browser() as browser:
        for _ in plan.iterate_rounds():
            with start_training(browser, url) as page:
                page.wait_seconds(max_seconds, stop_condition="probe.firstClear")
                seconds.append(page.get_seconds_until("firstClear") or max_seconds)
    bound = ">" if max_seconds in seconds else ""
    yield Figure("First clear on the canvas", "s", seconds, None, _FIRST_CLEAR_SECONDS, bound)


def compare_sparse_and_dense(plan: Plan) -> Iterator[Figure]:
    """The page trains classic for 80,000 decisions in Turbo, as it is and with a dense first layer
    in its training worker. The clock runs from the press of Train to the last update.
    """
    query = {"recipe": "classic", "decisions": plan.scale_size(80_000), "pace": "turbo"}
    sparse_rates, dense_rates = [], []
    with start_lab_server() as url, open_browser() as browser:
        for _ in plan.iterate_rounds():
            with start_training(browser, url, **query) as page:
                sparse_rates.append(page.measure_rate())
            console_lines: list[str] = []
            with start_training(
                browser, url, partial(_route_dense_wheel, url, console_lines), **query
            ) as page:
                dense_rates.append(page.measure_rate())
            if LOG_MESSAGE not in console_lines:
                raise RuntimeError("The trainer did not use the dense layer.")
    yield Figure("Sparse", "decisions/s", sparse_rates)
    yield Figure("Dense", "decisions/s", dense_rates)
    yield Figure("Ratio", "×", compute_ratios(sparse_rates, dense_rates), min_target=2)


def _route_dense_wheel(url: str, console_lines: list[str], page: Page) -> None:
    """Serve `page` a wheel that installs the dense layer, and record its `console_lines`."""
    index_response = page.request.get(url)
    assets_json = re.search(r'id="assets">(.*?)</script>', index_response.text())[1]
    assets = json.loads(assets_json)
    wheel = _add_dense_layer(page.request.get(url + assets["lab"]["url"]).body())
    assets["lab"]["bytes"] = len(wheel)
    html = index_response.text().replace(assets_json, json.dumps(assets))
    page.route(url + assets["lab"]["url"], lambda route: route.fulfill(body=wheel))
    page.route(
        lambda request_url: request_url.startswith(f"{url}?"),
        lambda route: route.fulfill(response=index_response, body=html),
    )
    page.on("console", lambda message: console_lines.append(message.text))


def _add_dense_layer(wheel: bytes) -> bytes:
    module_path, buffer = "lab/apps/worker/training.py", io.BytesIO()
    with ZipFile(io.BytesIO(wheel)) as source_archive, ZipFile(buffer, "w") as target_archive:
        for name in set(source_archive.namelist()) - {f"{module_path}c"}:
            target_archive.writestr(name, source_archive.read(name))
        target_archive.write(Path(__file__).with_name("dense_layer.py"), "lab/dense_layer.py")
        install_code = b"\nimport lab.dense_layer\nlab.dense_layer.install_dense_layer()\n"
        target_archive.writestr(module_path, (ROOT / module_path).read_bytes() + install_code)
    return buffer.getvalue()


def measure_inspect_cost(plan: Plan) -> Iterator[Figure]:
    """One run in Turbo, watched for 4 s in Train and then for 4 s live in Inspect, three times."""
    seconds, rates, frame_times_ms = 4 * plan.scale, {"Train": [], "Inspect": []}, []
    query = {"pace": "turbo", "decisions": 10**8}
    with (
        start_lab_server() as url,
        open_browser() as browser,
        start_training(browser, url, **query) as train_page,
    ):
        page = train_page.page
        train_page.wait_seconds(2 * seconds)
        for _ in range(3):
            for view, link_name in (("Inspect", "View its network"), ("Train", "Train")):
                page.get_by_role("link", name=link_name, exact=True).first.click()
                page.wait_for_timeout(2000)
                start_counters = page.evaluate(_READ_COUNTERS_SCRIPT)
                page.wait_for_timeout(1000 * seconds)
                end_counters = page.evaluate(_READ_COUNTERS_SCRIPT)
                rates[view].append(
                    (end_counters[0] - start_counters[0])
                    / (end_counters[1] - start_counters[1])
                    * 1000
                )
                if view == "Inspect":
                    frame_times_ms += train_page.get_frame_milliseconds()[
                        start_counters[2] : end_counters[2]
                    ]
    yield from (
        Figure(f"Turbo under {view}", "decisions/s", view_rates)
        for view, view_rates in rates.items()
    )
    overhead_percents = [
        100 * (1 - rate_ratio) for rate_ratio in compute_ratios(rates["Inspect"], rates["Train"])
    ]
    yield Figure("Inspect's cost", "%", overhead_percents, max_target=5)
    yield Figure(
        "Inspect's frames a second",
        "",
        [1000 * len(frame_times_ms) / sum(frame_times_ms)],
        min_target=59,
    )
