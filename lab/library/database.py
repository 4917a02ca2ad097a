"""The library's SQLite database: its schema, and durable transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from lab.errors import LabError
from lab.library.errors import FullError, UnavailableError

SCHEMA_VERSION: Final = 2
_APPLICATION_ID: Final = int.from_bytes(b"SkyL")
_BUSY_TIMEOUT_SECONDS: Final = 30

# Files have a table of their own, so that a list never reads their contents.
_SCHEMA: Final = (
    """CREATE TABLE items (
        number INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        name TEXT NOT NULL,
        author TEXT NOT NULL,
        author_key TEXT NOT NULL,
        searched TEXT NOT NULL,
        saved REAL NOT NULL,
        size INTEGER NOT NULL,
        facts TEXT NOT NULL,
        deleted INTEGER NOT NULL DEFAULT 0,
        UNIQUE (kind, id)
    )""",
    "CREATE INDEX items_listed ON items (deleted, kind, number, searched)",
    """CREATE TABLE files (
        number INTEGER PRIMARY KEY REFERENCES items ON DELETE CASCADE,
        data BLOB NOT NULL
    )""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)


class Database:
    """Opens the database at `path`, and creates the schema if the file is new.

    Each transaction has its own connection. A lock serialises threads, and other processes wait for
    SQLite's lock. The rollback journal is used because, unlike a write-ahead log, it keeps all data
    in one file, and still allows reads on a full disk or a network drive.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        with self._connect() as connection:
            if not read_pragma(connection, "page_count"):
                connection.execute("PRAGMA auto_vacuum = FULL")
            if not read_pragma(connection, "schema_version"):
                connection.execute("BEGIN IMMEDIATE")
                # Another process may have created the schema before this one got the lock.
                if not read_pragma(connection, "application_id"):
                    for statement in _SCHEMA:
                        connection.execute(statement)
            if read_pragma(connection, "application_id") != _APPLICATION_ID:
                raise LabError(f"{path} is not a Skyline Lab library. Choose another --data.")
            self.version = read_pragma(connection, "user_version")
        if self.version > SCHEMA_VERSION:
            raise LabError(
                f"{path} has schema version {self.version}, and this lab reads up to "
                f"{SCHEMA_VERSION}. Upgrade the lab, or choose another --data."
            )

    @contextmanager
    def open_transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection, and commit on exit. `writes` takes the write lock immediately."""
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(
                self.path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None
            )
            with self._lock, closing(connection), connection:
                connection.execute("PRAGMA synchronous = EXTRA")
                # On macOS a plain sync leaves the data in the drive's cache.
                connection.execute("PRAGMA fullfsync = ON")
                connection.execute("PRAGMA foreign_keys = ON")
                yield connection
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise FullError(
                    "The library's disk is full, so nothing was changed. Free some space."
                ) from error
            raise UnavailableError(
                f"The library at {self.path} cannot be used: {error}."
            ) from error


def read_pragma(connection: sqlite3.Connection, name: str) -> int:
    """Return the value of the integer pragma `name`."""
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
