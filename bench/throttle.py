"""Throttles Chromium, including its workers, which DevTools' CPU throttling does not affect."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from playwright.sync_api import Browser, Page

_RUN_SECONDS = 0.005
_BUSY_LOOP_SCRIPT = """() => {
    const started = performance.now();
    let sum = 0;
    for (let step = 0; step < 3e8; step++) sum += step % 7;
    return [performance.now() - started, sum];
}"""


@contextmanager
def throttle_browser(browser: Browser, slowdown: float) -> Iterator[None]:
    """Let the open pages and their workers run for only 1 / `slowdown` of the time."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    renderer_ids = [process["id"] for process in processes if process["type"] == "renderer"]
    stop_event = threading.Event()

    def signal_and_wait(signal_number: signal.Signals, seconds: float) -> None:
        for process_id in renderer_ids:
            with suppress(ProcessLookupError):
                os.kill(process_id, signal_number)
        time.sleep(seconds)

    def run_duty_cycle() -> None:
        while not stop_event.is_set():
            signal_and_wait(signal.SIGSTOP, (slowdown - 1) * _RUN_SECONDS)
            signal_and_wait(signal.SIGCONT, _RUN_SECONDS)

    thread = threading.Thread(target=run_duty_cycle)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def time_worker_loop(page: Page) -> float:
    """Return the milliseconds that a fixed loop takes in the last worker of `page`."""
    return page.workers[-1].evaluate(_BUSY_LOOP_SCRIPT)[0]
