"""Measures the waiting times of the lesson in docs/lessons.md on a throttled browser."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.figures import Figure
from bench.plan import Plan
from bench.servers import open_browser
from bench.throttle import throttle_browser, time_worker_loop
from lab.apps.server.export import export_site
from lab.testing import LabPage, serve_lab

SLOWDOWN = 4
DECISIONS = 300_000
STUDENT_COUNT = 12

_TIMEOUT_MS = 30 * 60_000


def measure_classroom(plan: Plan) -> Iterator[Figure]:
    """The exported site is served on loopback and opened in a fresh profile. Chromium's renderer
    processes, which also run the workers, are suspended for 15 ms of every 20. The slowdown is the
    time of a fixed loop in a worker, divided by its time without throttling.
    """
    durations, slowdowns = defaultdict(list), []
    with TemporaryDirectory() as directory, open_browser() as browser:
        export_site(Path(directory, "lab"))
        with serve_lab(directory) as url:
            for seed in plan.iterate_rounds():
                with browser.new_context() as context:
                    context.set_default_timeout(_TIMEOUT_MS)
                    page = context.new_page()
                    lab = LabPage(page, f"{url}lab/", _TIMEOUT_MS / 1000)
                    page.goto(url)  # Start the renderer process, so that it can be throttled.
                    with throttle_browser(browser, SLOWDOWN):
                        start_time = time.monotonic()
                        for step_name in _run_lesson(lab, plan, seed):
                            durations[step_name].append(time.monotonic() - start_time)
                            start_time = time.monotonic()
                        throttled_ms = time_worker_loop(page)
                    slowdowns.append(throttled_ms / time_worker_loop(page))
    yield Figure("Slowdown in a worker", "×", slowdowns, min_target=0.9 * SLOWDOWN)
    yield from (Figure(step_name, "s", seconds) for step_name, seconds in durations.items())


def _run_lesson(lab: LabPage, plan: Plan, seed: int) -> Iterator[str]:
    """Perform the lesson's steps, and yield the name of each when it completes."""
    page = lab.page
    lab.open(view="play")
    yield "Play is ready"

    page.goto(
        f"{lab.url}?recipe=fast&pace=turbo&decisions={plan.scale_size(DECISIONS)}&seed={seed}"
    )
    lab.click_button("Train")
    yield "Train is ready"
    lab.wait_for_state("finished")
    actor_bytes = lab.download_actor().read_bytes()
    yield "Training and its verdict"

    page.get_by_role("link", name="Editor", exact=True).click()
    page.get_by_role("region", name="The solver").get_by_text("Cleared").wait_for()
    yield "The editor's first answer"

    page.get_by_role("link", name="Arena", exact=True).click()
    files = [
        {"name": f"pair-{index}.safetensors", "mimeType": "text/plain", "buffer": actor_bytes}
        for index in range(plan.scale_size(STUDENT_COUNT))
    ]
    page.locator(".view-arena input[type=file]").set_input_files(files)
    ranking_panel = page.locator("section.panel", has_text="Ranked by clear rate on unseen levels")
    ranking_panel.locator("table", has_text="pair-0").wait_for()
    yield f"The Arena ranks {len(files)} actors"
