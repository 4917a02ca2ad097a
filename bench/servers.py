"""The servers and the browser that measurements start, all on loopback."""

import os
import re
import select
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer, ThreadingTCPServer
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from playwright.sync_api import Browser

from bench.processes import ROOT, SKYLINE
from lab import testing
from tools import chromium


@contextmanager
def start_lab_server(data_directory: str | None = None, checkout: Path = ROOT) -> Iterator[str]:
    """Run the `skyline serve` of `checkout` and yield its URL.

    Unlike `serve_lab`, it uses a process, so the server does not share the benchmark's GIL. The
    library is empty without `data_directory`.
    """
    with TemporaryDirectory() as empty_directory:
        command = [*SKYLINE, "serve", "--port=0", f"--data={data_directory or empty_directory}"]
        with subprocess.Popen(
            command,
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                url_match = re.search(r"http://\S+/", process.stdout.readline())
                if not url_match:
                    raise RuntimeError("skyline serve did not start.")
                yield url_match[0]
            finally:
                process.kill()


def open_browser() -> AbstractContextManager[Browser]:
    return testing.open_browser(*chromium.FLAGS)


@contextmanager
def serve_in_background(server: TCPServer) -> Iterator[str]:
    """Run `server` in a thread, and yield its URL."""
    with server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()


class TrafficMeter(ThreadingTCPServer):
    """A TCP relay to a local server that records the size of each response chunk.

    The sizes include headers and the responses to workers' requests.
    """

    daemon_threads = True

    def __init__(self, url: str) -> None:
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.target = ("127.0.0.1", urlsplit(url).port)
        self.chunk_sizes: list[int] = []


class _RelayHandler(BaseRequestHandler):
    server: TrafficMeter

    def handle(self) -> None:
        with socket.create_connection(self.server.target) as upstream, suppress(ConnectionError):
            destinations = {upstream: self.request, self.request: upstream}
            while True:
                source = select.select(destinations, [], [])[0][0]
                if not (chunk := source.recv(1 << 16)):
                    return
                if source is upstream:
                    self.server.chunk_sizes.append(len(chunk))
                destinations[source].sendall(chunk)
