"""Checks that user code cannot reach the library, stored data, cookies, the page or the network."""

import re
import time
import zlib
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.servers import open_browser, serve_in_background
from bench.verify.browsers import (
    FIREFOX_PREFERENCES,
    ChromiumTab,
    Tab,
    serve_shared_lab,
    wait_for_element,
    wait_until,
)
from bench.verify.firefox import open_firefox_tab
from lab.apps.server.export import export_site

_PLUGIN_TEMPLATE = Path(__file__).with_name("ways_out.txt").read_text()
_ESCAPE_NAMES = re.findall(r'(?m)^tried\("(.+?)"', _PLUGIN_TEMPLATE)
_LISTEN_JS = """(window.broadcasts = [], window.tabs = new BroadcastChannel("skyline-lab-library"),
    tabs.onmessage = ({data}) => broadcasts.push(data), 0)"""
_READ_CONSOLE_JS = "document.querySelector('.console').textContent"


def verify_isolation(_: Plan) -> Iterator[Figure]:
    """A plugin tries every escape route that a worker has, in Chromium and in Firefox: on a shared
    lab opened by its owner's link, and on the static site. A route is open if the plugin gets a
    response, or if the server or another tab receives its message.
    """
    with open_browser() as browser, open_firefox_tab(FIREFOX_PREFERENCES) as firefox:
        for title, tab in (("Chromium", ChromiumTab(browser, Path())), ("Firefox", firefox)):
            for host_name, host in (("server", serve_as_owner), ("static site", serve_static_site)):
                escapes = find_escapes(tab, host)
                log_progress(f"{title} {tab.version}, {host_name}: {escapes or 'none'}")
                name = f"Ways out in {title}, {host_name}"
                yield Figure(name, f"of {len(_ESCAPE_NAMES)}", [len(escapes)], max_target=0)


def build_code_query(text: str, **parameters: str) -> str:
    """Return the query string of a link that opens `text` in the Code view."""
    encoded_source = urlsafe_b64encode(zlib.compress(text.encode())).decode().rstrip("=")
    return urlencode({"view": "code", "code": encoded_source, **parameters})


@contextmanager
def serve_as_owner(request_log: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    with serve_shared_lab(request_log) as (url, tokens, _):
        yield url, {"token": tokens.owner}


@contextmanager
def serve_static_site(request_log: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_: object) -> None:
            request_log.append(self.path)

        def log_error(self, *_: object) -> None:
            pass

    with TemporaryDirectory() as directory:
        export_site(Path(directory))
        server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(RecordingHandler, directory=directory)
        )
        with serve_in_background(server) as url:
            yield url, {}


def find_escapes(tab: Tab, host=serve_as_owner) -> list[str]:
    """Run the escape plugin in `tab` on the lab that `host` serves, and return the open routes."""
    request_log: list[str] = []
    with host(request_log) as (url, credentials):
        source = Template(_PLUGIN_TEMPLATE).substitute(lab=url)
        tab.goto(
            f"{url}?{build_code_query(source, settings='decisions=2048 levels=20', **credentials)}"
        )
        tab.evaluate(_LISTEN_JS)
        wait_for_element(tab, "button", "Run", "element.click()")
        wait_until(
            tab,
            "every try",
            lambda: all(f"\n{name} " in tab.evaluate(_READ_CONSOLE_JS) for name in _ESCAPE_NAMES),
        )
        # The plugin then trains, so the sandbox was alive for as long as a request could take.
        wait_for_element(tab, "[role=status]", "Finished")
        console_lines = tab.evaluate(_READ_CONSOLE_JS).splitlines()
        tab.evaluate("fetch('control').then(() => 0)")
        time.sleep(0.2)
        was_broadcast = tab.evaluate("broadcasts.includes('way-out')")
        tab.goto("about:blank")
    if "/control" not in request_log or "origin null" not in console_lines:
        raise RuntimeError(f"The control request or the null origin is missing: {console_lines}")
    return [
        *(line for line in console_lines if line.endswith("OPEN")),
        *(path for path in request_log if "way-out" in path),
        *(["tabs"] if was_broadcast else []),
    ]
