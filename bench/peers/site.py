"""Serves the browser peers. Each is a worker that responds to one message."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Browser

from bench.servers import serve_in_background
from builder.runtime import download_wheels
from builder.workspace import BUILDER, NODE_MODULES, run_program

_PEERS_DIRECTORY = Path(__file__).parent
_TFJS_WASM_DIRECTORY = _PEERS_DIRECTORY.parent / "node_modules/@tensorflow/tfjs-backend-wasm/dist"
_CALL_WORKER_SCRIPT = """([script, message]) => new Promise((resolve, reject) => {
    const worker = new Worker(script, { type: "module" });
    worker.onmessage = ({ data }) => resolve([data, performance.now() / 1000]);
    worker.onerror = (event) => reject(new Error(event.message));
    worker.postMessage(message);
})"""


class _FileHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass

    def end_headers(self) -> None:
        """Add the cross-origin isolation headers, which wasm threads need."""
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        super().end_headers()


def find_stock_numpy() -> Path:
    """Return the path of numpy's wheel as downloaded, before pruning and compilation."""
    return next(download_wheels("wheels.txt").glob("numpy-*.whl"))


@contextmanager
def serve_peer_site() -> Iterator[str]:
    with TemporaryDirectory() as directory:
        run_program("node", BUILDER / "bundle.mjs", directory, _PEERS_DIRECTORY / "tfjs/tfjs.js")
        shutil.copytree(NODE_MODULES / "pyodide", directory, dirs_exist_ok=True)
        for file in (
            *_TFJS_WASM_DIRECTORY.glob("*.wasm"),
            _PEERS_DIRECTORY / "stock-pyodide.js",
            find_stock_numpy(),
        ):
            shutil.copy(file, directory)
        Path(directory, "index.html").write_text("<!doctype html><title>Peers</title>")
        handler = partial(_FileHandler, directory=directory)
        with serve_in_background(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as url:
            yield url


def call_peer(browser: Browser, site_url: str, script: str, message: Any) -> tuple[Any, float]:
    """Run `script` in a fresh profile. Return its response and the seconds since navigation."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site_url)
        return tuple(page.evaluate(_CALL_WORKER_SCRIPT, [script, message]))
