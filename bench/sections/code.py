"""Measures the Code view's time to the first training step, and the duration of each exercise."""

import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.servers import start_lab_server
from bench.verify.exercises import EXERCISES
from tools import chromium

_IDLE_DELAY_MS = 8000
_TIMEOUT_MS = 600_000
# The page redraws its numbers four times a second, so this is up to 0.25 s late.
_HAS_STEPPED_SCRIPT = """() => /^\\s*[1-9][\\d,]* of/.test(
    document.querySelector('.view-code .controls label:has(progress)')?.textContent)"""


def measure_first_step(plan: Plan) -> Iterator[Figure]:
    """From a press of Run until the page shows decisions made, on a warm cache. The press comes 8 s
    after the view has opened, or else as soon as the button is there, while Python still boots.
    """
    cases = {
        "A reward": ("speed", _IDLE_DELAY_MS),
        "A loss, with autograd": ("clip", _IDLE_DELAY_MS),
        "A Gymnasium task": ("gridworld", _IDLE_DELAY_MS),
        "A reward, pressed at once": ("speed", 0),
    }
    for page in _open_warm_page():
        for title, (exercise, wait_ms) in cases.items():
            seconds = [_time_first_step(page, exercise, wait_ms) for _ in plan.iterate_rounds()]
            yield Figure(title, "s", seconds, max_target=3 if wait_ms else None)


def measure_exercises(_: Plan) -> Iterator[Figure]:
    """Each exercise's solution runs in Turbo, timed from Run to a verdict that meets the goal."""
    for page in _open_warm_page():
        for name in EXERCISES:
            page.goto(f"?view=code&exercise={name}")
            page.get_by_role("button", name="Show a solution").click()
            page.wait_for_timeout(_IDLE_DELAY_MS)
            start_time = _press_run(page)
            goal_text = page.locator(".goal").inner_text()
            seconds = time.monotonic() - start_time
            log_progress(f"{name}: {goal_text}")
            yield Figure(
                name, "s", [seconds], max_target=60, bound="" if "Goal met" in goal_text else "?"
            )


def _open_warm_page() -> Iterator[Page]:
    """Yield one page whose HTTP cache already holds the runtime."""
    with (
        start_lab_server() as url,
        TemporaryDirectory() as profile_directory,
        sync_playwright() as playwright,
    ):
        # Only a profile on disk has the cache that a visitor has.
        launch_context = playwright.chromium.launch_persistent_context
        with launch_context(
            profile_directory, executable_path=chromium.find_chromium(playwright), base_url=url
        ) as context:
            context.set_default_timeout(_TIMEOUT_MS)
            page = context.new_page()
            _time_first_step(page, "gridworld", 0)
            yield page


def _time_first_step(page: Page, exercise: str, wait_ms: int) -> float:
    page.goto(f"?view=code&exercise={exercise}")
    page.wait_for_timeout(wait_ms)
    start_time = _press_run(page)
    page.wait_for_function(_HAS_STEPPED_SCRIPT)
    return time.monotonic() - start_time


def _press_run(page: Page) -> float:
    """Click Run, and return the time of the click."""
    page.get_by_role("button", name="Run", exact=True).click()
    return time.monotonic()
