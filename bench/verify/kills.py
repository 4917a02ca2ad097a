"""Kills the server during writes, and checks that the library loses nothing."""

import gc
import multiprocessing
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import count
from json import loads
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import uvicorn

from bench.figures import Figure
from bench.plan import Plan
from lab.apps.server.app import create_app
from lab.library.item_formats import validate_any_file
from lab.library.store import Library
from tests.library.samples import make_demo

_KILL_COUNT, _WRITER_COUNT = 200, 3


def verify_kill_recovery(plan: Plan) -> Iterator[Figure]:
    """Three clients save 100 KB demos without pause. The server gets SIGKILL at a random moment
    of a write, which SQLite's journal shows, and starts again on the same library: 200 times.
    """
    demo_indices, acked_writes, rng, kill_count = (
        count(),
        {},
        Random(0),
        plan.scale_size(_KILL_COUNT),
    )
    with TemporaryDirectory() as directory_name:
        directory, interrupted_count = Path(directory_name), 0
        # Import the validators once, before the servers are forked.
        validate_any_file(_make_demo(0), "The demo")
        gc.freeze()
        while interrupted_count < kill_count:
            interrupted_count += _kill_once(
                directory, demo_indices, acked_writes, rng.uniform(0, 0.002)
            )
        library = Library(directory)
        stored_files = {
            item["id"]: library.read_file("demos", item["id"])[1]
            for item in library.list_items("demos")
        }
        with library.database.open_transaction() as connection:
            integrity_rows = connection.execute("PRAGMA integrity_check").fetchall()
    lost_count = sum(
        stored_files.get(item_id) != _make_demo(index) for item_id, index in acked_writes.items()
    )
    error_count = sum(
        validate_any_file(file_bytes, "The demo").id != item_id
        for item_id, file_bytes in stored_files.items()
    )
    error_count += sum(row[0] != "ok" for row in integrity_rows)
    yield Figure("Kills that left a write half done", "", [interrupted_count])
    yield Figure("Acknowledged writes", "", [len(acked_writes)], min_target=kill_count)
    yield Figure("Of them, lost or changed", "", [lost_count], max_target=0)
    yield Figure("Damaged files or pages", "", [error_count], max_target=0)


def _make_demo(index: int) -> bytes:
    return make_demo(index, pad="x" * 100_000)


def _kill_once(
    directory: Path,
    demo_indices: Iterator[int],
    acked_writes: dict[str, int],
    delay_seconds: float,
) -> bool:
    """Start a server and kill it `delay_seconds` into a write. Return whether a journal remains.

    The index of each demo that the server acknowledges is stored in `acked_writes` by item ID.
    """
    journal_path, write_acknowledged = directory / "library.sqlite-journal", threading.Event()

    def write_until_killed() -> None:
        with closing(HTTPConnection(*address, timeout=60)) as connection:
            for index in demo_indices:
                try:
                    connection.request("POST", "/api/demos", _make_demo(index))
                    response_body = connection.getresponse().read()
                except ConnectionError, HTTPException:
                    return
                acked_writes[loads(response_body)["id"]] = index
                write_acknowledged.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        server = multiprocessing.get_context("fork").Process(
            target=_run_server, args=(directory, listener)
        )
        server.start()
    with ThreadPoolExecutor(_WRITER_COUNT) as pool:
        writers = [pool.submit(write_until_killed) for _ in range(_WRITER_COUNT)]
        has_restarted = write_acknowledged.wait(60)
        while has_restarted and not (journal_path.exists() or writers[0].done()):
            time.sleep(0.0002)
        time.sleep(delay_seconds)
        server.kill()
        server.join()
    for writer in writers:
        writer.result()
    if not has_restarted:
        raise RuntimeError("The server accepted no write after a kill.")
    return journal_path.exists()


def _run_server(directory: Path, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(create_app(directory), log_level="warning")).run([listener])
