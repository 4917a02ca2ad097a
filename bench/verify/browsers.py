"""Runs the main workflow in Firefox and WebKit, and over plain HTTP as on a school network."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from playwright.sync_api import Browser
from starlette.types import Receive, Scope, Send

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.servers import open_browser
from bench.verify.firefox import FirefoxTab, open_firefox_tab
from bench.verify.webkit import WebKitTab, open_webkit_tab
from lab.apps.server.access import AccessControl, AccessTokens
from lab.apps.server.app import create_app
from lab.apps.server.origins import AllowedHosts
from lab.formats.actor import read_actor
from lab.library.item_formats import validate_any_file
from lab.library.store import Library

NAME = "classroom.test"
"""Each browser is configured to resolve this host name to 127.0.0.1."""
_LEVEL_FILE = b"S......................G\n########################\n"
_DECISIONS = 10_240
_TRAINING_QUERY = f"decisions={_DECISIONS}&clone_updates=100&validation_levels=5&pace=turbo"
_TIMEOUT_SECONDS = int(os.environ.get("SKYLINE_TEST_SECONDS", "300"))
FIREFOX_PREFERENCES = {"network.dns.localDomains": NAME, "network.proxy.type": 0}


def verify_firefox(_: Plan) -> Iterator[Figure]:
    """A guest opens the lab over plain HTTP by a name, which is not a secure context, plays a level
    by key, clones that demo, trains, reads the verdict and downloads the actor. The browser is the
    Firefox on the PATH.
    """
    with TemporaryDirectory() as download_directory:
        preferences = FIREFOX_PREFERENCES | {
            "browser.download.folderList": 2,
            "browser.download.dir": download_directory,
        }
        with open_firefox_tab(preferences) as tab:
            yield _run_visit("Firefox", tab, Path(download_directory))


def verify_chromium(_: Plan) -> Iterator[Figure]:
    """The same visit as in Firefox."""
    with TemporaryDirectory() as directory, open_browser() as browser:
        yield _run_visit("Chromium", ChromiumTab(browser, Path(directory)), Path(directory))


def check_webkit(_: Plan) -> Iterator[Figure]:
    """The same visit as in Firefox, in WebKitGTK at 127.0.0.1. Its driver cannot report downloads,
    so the check reads the file from the download link.
    """
    with (
        TemporaryDirectory() as download_directory,
        serve_shared_lab() as (url, tokens, library),
        open_webkit_tab(Path(download_directory)) as tab,
    ):
        guest_url = f"{url.replace(NAME, '127.0.0.1')}?token={tokens.guest}"
        run_main_job(tab, guest_url, library, Path(download_directory))
    yield Figure(f"Errors in WebKitGTK {tab.version}", "", [len(tab.errors)], max_target=0)


class ChromiumTab:
    """A Playwright page with the same interface as `FirefoxTab` and `WebKitTab`."""

    def __init__(
        self, browser: Browser, download_directory: Path, ignore_https_errors: bool = False
    ) -> None:
        page = browser.new_page(ignore_https_errors=ignore_https_errors)
        self.version, self.errors = browser.version, []
        self.close, self.context = page.close, page.context
        self.goto, self.evaluate, self.hold_key = page.goto, page.evaluate, page.keyboard.down
        page.on("pageerror", self.errors.append)
        page.on(
            "console", lambda message: message.type == "error" and self.errors.append(message.text)
        )
        page.on("download", lambda file: file.save_as(download_directory / file.suggested_filename))


Tab = FirefoxTab | ChromiumTab | WebKitTab


def wait_until(tab: Tab, description: str, condition: Callable[[], object]) -> None:
    log_progress(description)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            page_text = tab.evaluate("document.body.innerText")
            raise RuntimeError(f"Timed out waiting for {description}. {tab.errors}\n{page_text}")
        time.sleep(0.2)


def wait_for_element(tab: Tab, selector: str, text: str = "", action: str = "") -> None:
    """Wait for a visible match of `selector` that contains `text`, and run the script `action`.

    The script can refer to the match as `element`.
    """
    query = f"""[...document.querySelectorAll({json.dumps(selector)})].find((element) =>
        element.checkVisibility() && element.textContent.includes({json.dumps(text)}))"""
    script = f"((element) => {{ if (element) {{ {action} }} return !!element; }})({query})"
    wait_until(tab, text or selector, lambda: tab.evaluate(script))


def _run_visit(title: str, tab: Tab, download_directory: Path) -> Figure:
    with serve_shared_lab() as (url, tokens, library):
        run_main_job(tab, f"{url}?token={tokens.guest}", library, download_directory)
        if tab.evaluate("isSecureContext"):
            raise RuntimeError(f"{title} treats {NAME} as a secure context.")
    return Figure(f"Errors in {title} {tab.version}", "", [len(tab.errors)], max_target=0)


def run_main_job(tab: Tab, guest_url: str, library: Library, download_directory: Path) -> None:
    """Play a level, clone its demo, train and download the actor. A step that fails raises.

    `guest_url` is the guest link of the lab that serves `library`.
    """

    def list_downloads() -> list[Path]:
        tab.evaluate("0")  # Playwright dispatches download events only during a call.
        return [file for file in download_directory.glob("*.safetensors") if file.stat().st_size]

    level_item = library.add_item(validate_any_file(_LEVEL_FILE, "The level"))
    tab.goto(f"{guest_url}&view=play&own={level_item['id']}")
    wait_for_element(tab, ".play-layout[data-phase=ready]")
    tab.hold_key("d")
    set_query_script = f"element.setAttribute('href', element.search + '&{_TRAINING_QUERY}')"
    wait_for_element(tab, "a", "Clone from it", f"{set_query_script}; element.click()")
    wait_for_element(tab, "button:enabled", "Train", "element.click()")
    wait_for_element(tab, "[role=status]", "Finished")
    wait_for_element(tab, ".report .verdict", "of 30 unseen episodes cleared")
    wait_for_element(tab, "button:enabled", "Download actor", "element.click()")
    wait_until(tab, "the file", list_downloads)
    if read_actor(list_downloads()[0].read_bytes()).decisions != _DECISIONS:
        raise RuntimeError("The downloaded actor is not the trained one.")
    for error in tab.errors:
        log_progress(str(error))


@contextmanager
def serve_shared_lab(
    request_log: list[str] | None = None,
) -> Iterator[tuple[str, AccessTokens, Library]]:
    """Serve a token-protected lab on loopback, and yield its URL, tokens and library.

    The path of each request is appended to `request_log`.
    """
    with TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
        tokens, port = AccessTokens.load_or_create(Path(directory)), listener.getsockname()[1]
        app = create_app(
            Path(directory), access=AccessControl(tokens), addresses=AllowedHosts((NAME,))
        )

        async def logging_app(scope: Scope, receive: Receive, send: Send) -> None:
            if request_log is not None:
                request_log.append(scope.get("path", ""))
            await app(scope, receive, send)

        server = uvicorn.Server(uvicorn.Config(logging_app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://{NAME}:{port}/", tokens, app.state.library
        finally:
            server.should_exit = True
            thread.join()
