"""The library of a static site. The page passes in its stored items, and stores the changes.

Only adding and converting need numpy, so those methods import their modules lazily.
"""

import json
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, TypedDict

from lab.formats.documents import require_size
from lab.library.items import (
    ACTIVE,
    BINNED,
    ERASED,
    AddResult,
    Collection,
    Item,
    Kind,
    StoredItem,
    add_level_title,
    build_search_text,
    convert_level_text,
    get_singular_name,
)
from lab.library.rules import ItemState, LibraryRules, Overview


class ItemQuery(TypedDict, total=False):
    search: str
    game: str
    offset: int
    limit: int
    mine: bool


class ItemPage(TypedDict):
    items: list[Item]
    total: int


class ItemChange(TypedDict):
    stored: StoredItem
    file: Literal["put", "keep", "delete"]


class MemoryLibrary(LibraryRules):
    """An in-memory table for one call. It needs no rollback, as a failed call returns nothing."""

    def __init__(self, stored_items: list[StoredItem]) -> None:
        self._stored: dict[tuple[Kind, str], StoredItem] = {}
        self.changes: list[ItemChange] = []
        for entry in sorted(stored_items, key=lambda entry: entry["item"]["saved"]):
            entry["item"]["facts"] = add_level_title(entry["item"]["facts"])
            self._stored[entry["item"]["kind"], entry["item"]["id"]] = entry

    def open_transaction(self, *, writes: bool = False) -> AbstractContextManager[MemoryLibrary]:
        return nullcontext(self)

    def get(self, kind: Kind, item_id: str) -> StoredItem | None:
        return self._stored.get((kind, item_id))

    def insert(self, stored_item: StoredItem, file_bytes: bytes) -> None:
        self._stored[stored_item["item"]["kind"], stored_item["item"]["id"]] = stored_item
        self.changes.append({"stored": stored_item, "file": "put"})

    def update(self, stored_item: StoredItem) -> None:
        is_erased = stored_item["deleted"] == ERASED
        self.changes.append({"stored": stored_item, "file": "delete" if is_erased else "keep"})

    def select(
        self,
        collection: Collection,
        words: list[str],
        game: str,
        offset: int,
        limit: int | None,
        author_key: str | None = None,
    ) -> tuple[str, int]:
        matches = [
            item
            for entry in reversed(self._stored.values())
            if entry["deleted"] == (BINNED if collection == "bin" else ACTIVE)
            if collection in ("bin", (item := entry["item"])["kind"])
            if game in ("", item["facts"]["game"])
            if author_key in (None, entry.get("author_key", ""))
            if all(word in build_search_text(item) for word in words)
        ]
        return json.dumps(matches[offset:][:limit]), len(matches)

    def count_used_bytes(self) -> int:
        return sum(entry["item"]["size"] for entry in self._stored.values())


class BrowserLibrary:
    def get_overview(self, stored_items: list[StoredItem]) -> Overview:
        return MemoryLibrary(stored_items).get_overview()

    def query_page(
        self, stored_items: list[StoredItem], collection: Collection, query: ItemQuery
    ) -> ItemPage:
        items_json, total_count = MemoryLibrary(stored_items).query_page(collection, **query)
        return {"items": json.loads(items_json), "total": total_count}

    def get_item(self, stored_items: list[StoredItem], kind: Kind, item_id: str) -> Item:
        return MemoryLibrary(stored_items).get_item(kind, item_id)

    def get_state(self, stored_items: list[StoredItem], kind: Kind, item_id: str) -> ItemState:
        return MemoryLibrary(stored_items).get_state(kind, item_id)

    def get_level_text(
        self, stored_items: list[StoredItem], item_id: str, file_bytes: bytes
    ) -> str:
        return convert_level_text(
            MemoryLibrary(stored_items).get_item("levels", item_id), file_bytes
        )

    def add_item(
        self,
        stored_items: list[StoredItem],
        kind: Kind | Literal["any"],
        file_bytes: bytes,
        name: str,
        automatic: bool,
    ) -> tuple[list[ItemChange], AddResult]:
        from lab.library.item_formats import ITEM_FORMATS, MAX_FILE_BYTES, validate_any_file

        source_name = "The file" if kind == "any" else f"The {get_singular_name(kind)}"
        max_bytes = MAX_FILE_BYTES if kind == "any" else ITEM_FORMATS[kind].max_bytes
        validate = validate_any_file if kind == "any" else ITEM_FORMATS[kind].validate
        require_size(file_bytes, max_bytes, source_name)
        validated_file = validate(file_bytes, source_name)
        library = MemoryLibrary(stored_items)
        return library.changes, library.add_item(validated_file, name, automatic=automatic)

    def rename_item(
        self, stored_items: list[StoredItem], kind: Kind, item_id: str, name: str
    ) -> list[ItemChange]:
        (library := MemoryLibrary(stored_items)).rename_item(kind, item_id, name)
        return library.changes

    def set_deleted(
        self, stored_items: list[StoredItem], kind: Kind, item_id: str, deleted: bool
    ) -> list[ItemChange]:
        (library := MemoryLibrary(stored_items)).set_deleted(kind, item_id, deleted)
        return library.changes

    def empty_bin(self, stored_items: list[StoredItem]) -> list[ItemChange]:
        (library := MemoryLibrary(stored_items)).empty_bin()
        return library.changes

    def export_actor(
        self,
        file_bytes: bytes,
        which: Literal["last", "best"] | None,
        file_format: Literal["safetensors", "onnx"],
    ) -> bytes:
        """Return the actor in the model `file_bytes`, or in the checkpoint if `which` is set."""
        from lab.library.runs import convert_actor, extract_actor

        return convert_actor(extract_actor(file_bytes, which) if which else file_bytes, file_format)
