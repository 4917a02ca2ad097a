"""Tests a real server process under concurrent writes and SIGKILL."""

import itertools
import multiprocessing
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from lab.apps.server import serve
from lab.library.item_formats import validate_any_file
from lab.library.store import Library
from tests.library.samples import make_demo

# Forking from a process that has imported the server saves that import at every restart.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["lab.apps.server"])


class ServerProcess:
    """The lab's server in a child process. After `stop`, `start` reuses the port and the data."""

    def __init__(self, data_directory):
        self.data = data_directory
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self):
        arguments = {"port": self.port, "data": self.data}
        self.process = FORK_SERVER.Process(target=serve, kwargs=arguments)
        self.process.start()
        while True:
            with suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", self.port)).close()
            self.process.join(0.02)
            assert self.process.is_alive(), "The server did not start"

    def stop(self):
        self.process.kill()
        self.process.join()


@pytest.fixture
def server(tmp_path):
    server = ServerProcess(tmp_path)
    server.start()
    with httpx2.Client(base_url=server.url, timeout=60, trust_env=False) as server.client:
        yield server
    server.stop()


def test_concurrent_server_and_terminal_writes_all_succeed(server):
    def save_demo(index):
        return server.client.post("/api/demos", content=make_demo(index)).status_code

    with ThreadPoolExecutor(30) as pool:
        statuses = pool.map(save_demo, range(90))
        terminal_library = Library(server.data)
        for index in range(90, 100):
            terminal_library.add_item(validate_any_file(make_demo(index), "The demo"))
        assert set(statuses) == {200}
    assert len(server.client.get("/api/demos").json()) == 100


def test_acknowledged_writes_survive_kill(server):
    indices, acknowledged_files, write_semaphore = itertools.count(), {}, threading.Semaphore(0)

    def write_until_killed():
        while True:
            file_bytes = make_demo(next(indices), pad="x" * 200_000)
            acknowledged_files[
                server.client.post("/api/demos", content=file_bytes).json()["id"]
            ] = file_bytes
            write_semaphore.release()

    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write_until_killed) for _ in range(4)]
            has_progressed = all(write_semaphore.acquire(timeout=30) for _ in range(10))
            server.stop()
        server.start()
        assert has_progressed
        assert all(isinstance(writer.exception(), httpx2.TransportError) for writer in writers)
        for item_id, file_bytes in acknowledged_files.items():
            assert server.client.get(f"/api/demos/{item_id}").content == file_bytes
    with Library(server.data).database.open_transaction() as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
