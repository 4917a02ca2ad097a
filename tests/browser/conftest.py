"""Fixtures for a real server and a real Chromium. They require `make build`.

Booting Python dominates a short test. To boot once per module, override `lab` with a fixture that
returns `shared_lab`.
"""

import os
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from lab.testing import LabPage, open_browser, serve_lab
from tools import chromium

TIMEOUT_MS = 1000 * int(os.environ.get("SKYLINE_TEST_SECONDS", "120"))
"""Only a failing test waits this long, and a busy machine can be slow."""

# Without a GPU, drawing 60 frames per second takes most of a core. The page keeps real time at 10.
THROTTLE_FRAMES_SCRIPT = """
window.requestAnimationFrame = (callback) =>
  setTimeout(() => callback(performance.now()), window.frameIntervalMs ?? 100);
window.cancelAnimationFrame = (id) => clearTimeout(id);
"""

expect.set_options(timeout=TIMEOUT_MS)


class Server:
    """The lab's server. After `stop`, `start` reuses the port and the data."""

    def __init__(self, data):
        self.data, self.port = data, 0
        self._exit_stack = ExitStack()
        self.start()

    def start(self):
        self.url = self._exit_stack.enter_context(serve_lab(data=self.data, port=self.port))
        self.port = urlsplit(self.url).port

    def stop(self):
        self._exit_stack.close()


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "data")
    yield server
    server.stop()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def browser():
    # With 10 times the default budget, V8 spends less time optimising wasm that runs only at boot.
    with open_browser(*chromium.FLAGS, "--js-flags=--wasm-tiering-budget=130000000") as browser:
        yield browser


@pytest.fixture
def browser_errors():
    """Collect the page's errors. A test must remove the errors that it expects."""
    errors = []
    yield errors
    assert not errors


@pytest.fixture
def lab(browser, server, browser_errors):
    with open_fresh_page(browser, server, browser_errors) as page:
        yield LabPage(page, server.url, TIMEOUT_MS / 1000)


@pytest.fixture
def page(lab):
    return lab.page


@pytest.fixture(scope="module")
def shared_page(browser, shared_server):
    """Yield one page and its error list per module."""
    browser_errors = []
    with open_fresh_page(browser, shared_server, browser_errors) as page:
        yield page, browser_errors


@pytest.fixture
def shared_browser_errors(shared_page):
    """Collect the shared page's errors during one test, and assert that none remain."""
    _, errors = shared_page
    yield errors
    unexpected_errors, errors[:] = errors[:], []
    assert not unexpected_errors


@pytest.fixture
def shared_lab(shared_page, shared_server, shared_browser_errors):
    return LabPage(shared_page[0], shared_server.url, TIMEOUT_MS / 1000)


@contextmanager
def open_fresh_page(browser, server, browser_errors):
    """Yield a page in a new browser profile, where `page.goto("/")` opens the lab.

    A console error (Chromium reports policy violations as such), an uncaught exception or a
    request to anywhere but the server fails the test.
    """

    def check_message(message):
        if message.type == "error":
            browser_errors.append(f"console: {message.text}")

    def check_request(request):
        if not request.url.removeprefix("blob:").startswith(server.url):
            browser_errors.append(f"outside request: {request.url}")

    with browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.add_init_script(THROTTLE_FRAMES_SCRIPT)
        context.on("console", check_message)
        context.on("weberror", lambda event: browser_errors.append(f"uncaught: {event.error}"))
        context.on("request", check_request)
        yield context.new_page()
        context.remove_listener("console", check_message)
