"""Drives the Train view in a real browser."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from playwright.sync_api import Browser, Locator, Page, expect

from lab.testing import LabPage

_PROBE_PATH = Path(__file__).with_name("probe.js")
_TIMEOUT_MS = 120_000
_POLL_INTERVAL_MS = 250
_MAX_STALLED_POLLS = 240


def wait_for_train_button(page: Page) -> Locator:
    button = page.get_by_role("button", name="Train", exact=True)
    expect(button).to_be_enabled(timeout=_TIMEOUT_MS)
    return button


class TrainPage:
    """A page that is training, observed through probe.js."""

    def __init__(self, page: Page) -> None:
        self.page = page

    def wait_until(self, condition: str) -> None:
        """Wait until the JavaScript `condition` is true. Raise RuntimeError if training stalls."""
        previous_decisions, stalled_poll_count = 0, 0
        while True:
            is_met, decisions = self.page.evaluate(f"() => [!!({condition}), probe.decisions]")
            if is_met:
                return
            stalled_poll_count = stalled_poll_count + 1 if decisions == previous_decisions else 0
            previous_decisions = decisions
            if stalled_poll_count > _MAX_STALLED_POLLS:
                messages = self.page.locator("[role=status], [role=alert]").all_inner_texts()
                raise RuntimeError(f"Training stalled at {decisions:,} decisions: {messages}")
            self.page.wait_for_timeout(_POLL_INTERVAL_MS)

    def wait_seconds(self, seconds: float, stop_condition: str = "probe.ended") -> None:
        """Wait until `seconds` after the click on Train, or until `stop_condition` is true."""
        self.wait_until(f"{stop_condition} || performance.now() - probe.started > {1000 * seconds}")

    def get_seconds_until(self, event_name: str) -> float | None:
        """Return the seconds from clicking Train to a probe event, or None before the event."""
        event_ms, start_ms = self.page.evaluate("name => [probe[name], probe.started]", event_name)
        return event_ms and (event_ms - start_ms) / 1000

    def measure_rate(self) -> float:
        """Wait for the last update, and return the decisions per second since clicking Train."""
        self.wait_until("probe.ended")
        return self.page.evaluate("probe.decisions") / self.get_seconds_until("ended")

    def get_frame_milliseconds(self) -> list[float]:
        return [
            end_ms - start_ms for start_ms, end_ms in pairwise(self.page.evaluate("probe.frames"))
        ]

    def get_worker_megabytes(self) -> float:
        """Return the largest worker's wasm memory. It never shrinks, so this is also its peak."""
        return max(self.page.evaluate("probe.memory()")) / 1e6

    def download_actor(self) -> bytes:
        """Wait for the run to finish, and return the downloaded actor file."""
        self.wait_until("probe.ended")
        expect(self.page.get_by_role("status")).to_contain_text("Finished", timeout=_TIMEOUT_MS)
        return LabPage(self.page, self.page.url).download_file("Download actor").read_bytes()


@contextmanager
def start_training(
    browser: Browser, url: str, prepare: Callable[[Page], Any] = lambda _: None, **settings: Any
) -> Iterator[TrainPage]:
    """Open the view in a fresh profile with `settings` in its URL, and click Train.

    `prepare` is called with the page before it navigates.
    """
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(path=_PROBE_PATH)
        prepare(page)
        page.goto(f"{url}?{urlencode(settings)}")
        wait_for_train_button(page).click()
        page.locator(".episode-player").scroll_into_view_if_needed()
        yield TrainPage(page)
