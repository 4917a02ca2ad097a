"""The SQLite storage of the library, which is safe for concurrent threads and processes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from lab.errors import LabError
from lab.library.database import SCHEMA_VERSION, Database, read_pragma
from lab.library.errors import FullError, UnavailableError
from lab.library.items import (
    ACTIVE,
    BINNED,
    ERASED,
    Collection,
    Kind,
    StoredItem,
    add_level_title,
    build_search_text,
)
from lab.library.rules import LibraryRules, require_item

FILE_NAME: Final = "library.sqlite"

_KEY_CONDITION: Final = "kind = :kind AND id = :id"
_FILE_CLAUSE: Final = f"files WHERE number = (SELECT number FROM items WHERE {_KEY_CONDITION})"
# SQLite writes each item's JSON itself, so that a long list builds no Python objects to parse.
_ITEM_JSON: Final = """json_object('kind', kind, 'id', id, 'name', name, 'author', author,
    'saved', saved, 'size', size, 'facts', json(facts))"""
_SELECT_STORED_ITEMS: Final = f"SELECT {_ITEM_JSON}, deleted, author_key FROM items"


class SqliteTable:
    """The `ItemTable` of one SQLite transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def get(self, kind: Kind, item_id: str) -> StoredItem | None:
        cursor = self.connection.execute(
            f"{_SELECT_STORED_ITEMS} WHERE {_KEY_CONDITION}", {"kind": kind, "id": item_id}
        )
        return _row_to_item(*row) if (row := cursor.fetchone()) else None

    def insert(self, stored_item: StoredItem, file_bytes: bytes) -> None:
        row = _item_to_row(stored_item)
        self.connection.execute(f"DELETE FROM items WHERE {_KEY_CONDITION}", row)
        cursor = self.connection.execute(
            f"INSERT INTO items ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
        )
        self.connection.execute("INSERT INTO files VALUES (?, ?)", (cursor.lastrowid, file_bytes))

    def update(self, stored_item: StoredItem) -> None:
        row = _item_to_row(stored_item)
        assignments = ", ".join(f"{column} = :{column}" for column in row)
        self.connection.execute(f"UPDATE items SET {assignments} WHERE {_KEY_CONDITION}", row)
        if stored_item["deleted"] == ERASED:
            self.connection.execute(f"DELETE FROM {_FILE_CLAUSE}", row)

    def select(
        self,
        collection: Collection,
        words: list[str],
        game: str,
        offset: int,
        limit: int | None,
        author_key: str | None = None,
    ) -> tuple[str, int]:
        filters: list[tuple[str, object]] = [
            ("deleted = ?", BINNED if collection == "bin" else ACTIVE)
        ]
        filters += [("kind = ?", collection)] * (collection != "bin")
        filters += [("instr(searched, ?)", word) for word in words]
        filters += [("json_extract(facts, '$.game') = ?", game)] * bool(game)
        filters += [("author_key = ?", author_key)] * (author_key is not None)
        conditions, parameters = zip(*filters, strict=True)
        from_clause = f"FROM items WHERE {' AND '.join(conditions)}"
        [match_count] = self.connection.execute(
            f"SELECT count(*) {from_clause}", parameters
        ).fetchone()
        rows = self.connection.execute(
            f"SELECT {_ITEM_JSON} {from_clause} ORDER BY number DESC LIMIT ? OFFSET ?",
            [*parameters, -1 if limit is None else limit, offset],
        )
        return f"[{','.join(row[0] for row in rows)}]", match_count

    def count_used_bytes(self) -> int:
        page_count = read_pragma(self.connection, "page_count")
        free_page_count = read_pragma(self.connection, "freelist_count")
        return (page_count - free_page_count) * read_pragma(self.connection, "page_size")


class Library(LibraryRules):
    """The library in `directory`, which is created if it does not exist."""

    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise LabError(
                f"Cannot create the library in {directory}: {error.strerror}."
            ) from error
        self.database = Database(directory / FILE_NAME)
        if self.database.version < SCHEMA_VERSION:
            # A read-only database remains readable, and is migrated once it is writable.
            with suppress(FullError, UnavailableError):
                self._migrate_schema()

    @contextmanager
    def open_transaction(self, *, writes: bool = False) -> Iterator[SqliteTable]:
        with self.database.open_transaction(writes=writes) as connection:
            yield SqliteTable(connection)

    def read_file(self, kind: Kind, item_id: str) -> tuple[str, bytes]:
        """Return the item's name, and its contents exactly as they were added."""
        with self.open_transaction() as table:
            item = require_item(table, kind, item_id)["item"]
            [file_bytes] = table.connection.execute(
                f"SELECT data FROM {_FILE_CLAUSE}", item
            ).fetchone()
            return item["name"], file_bytes

    def _migrate_schema(self) -> None:
        """Migrate from version 1, which indexed only names and authors and had no level titles."""
        with self.open_transaction(writes=True) as table:
            for row in table.connection.execute(_SELECT_STORED_ITEMS).fetchall():
                stored_item = _row_to_item(*row)
                stored_item["item"]["facts"] = add_level_title(stored_item["item"]["facts"])
                table.update(stored_item)
            table.connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _row_to_item(item_json: str, deleted: int, author_key: str) -> StoredItem:
    return {"item": json.loads(item_json), "deleted": deleted, "author_key": author_key}


def _item_to_row(stored_item: StoredItem) -> dict[str, object]:
    item = stored_item["item"]
    return {
        **item,
        "facts": json.dumps(item["facts"]),
        "searched": build_search_text(item),
        "deleted": stored_item["deleted"],
        "author_key": stored_item.get("author_key", ""),
    }
