"""The rules for adding, querying, renaming and deleting items, independent of the storage."""

import json
import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from itertools import count
from typing import Final, Literal, Protocol, TypedDict, get_args

from lab.library.capabilities import describe_item
from lab.library.errors import (
    DeletedError,
    ForbiddenError,
    FullError,
    NotFoundError,
    OutdatedError,
)
from lab.library.items import (
    ACTIVE,
    BINNED,
    ERASED,
    MAX_NAME_LENGTH,
    OWNER,
    AddResult,
    Collection,
    Item,
    Kind,
    StoredItem,
    User,
    ValidatedFile,
    add_level_title,
    clean_name,
    get_singular_name,
    normalise_search_text,
)
from lab.library.run_names import RunInputs, describe_new_run, format_name_prefix, format_run_name

MAX_LIBRARY_BYTES: Final = 4 << 30

ItemState = Literal["kept", "binned", "erased", "absent"]


class Overview(TypedDict):
    """The user's role and the library's usage.

    `counts` has the number of items of each kind and in the bin. `used` and `limit` are in bytes.
    """

    role: Literal["owner", "guest"]
    nickname: str
    needs_nickname: bool
    counts: dict[Collection, int]
    used: int
    limit: int


class ItemTable(Protocol):
    """The storage of items during one transaction. It enforces no rules."""

    def get(self, kind: Kind, item_id: str) -> StoredItem | None: ...

    def insert(self, stored_item: StoredItem, file_bytes: bytes) -> None:
        """Store `stored_item` as the newest item, replacing any with the same kind and id."""

    def update(self, stored_item: StoredItem) -> None:
        """Replace an item without changing its position. An erased item's file is deleted."""

    def select(
        self,
        collection: Collection,
        words: list[str],
        game: str,
        offset: int,
        limit: int | None,
        author_key: str | None = None,
    ) -> tuple[str, int]:
        """Return a page of matching items as JSON, newest first, and the total match count.

        An item matches if its `build_search_text` contains all `words`. A non-empty `game` and an
        `author_key` other than None restrict the matches further.
        """

    def count_used_bytes(self) -> int: ...


class LibraryRules(ABC):
    """The library's operations. A subclass provides the storage through `open_transaction`."""

    capacity_bytes = MAX_LIBRARY_BYTES

    @abstractmethod
    def open_transaction(self, *, writes: bool = False) -> AbstractContextManager[ItemTable]:
        """Return a context manager for the table. An exception rolls its changes back."""

    def add_item(
        self,
        entry: ValidatedFile,
        name: str | None = None,
        user: User = OWNER,
        automatic: bool = False,
    ) -> AddResult:
        """Store `entry` for `user`, and return the item with the outcome.

        An identical file is stored once, and a run replaces its earlier state. Both keep their
        existing name. Only the owner's upload restores a deleted item, and an `automatic` save
        never does.
        """
        result = self._add_entry(entry, name, user, automatic)
        return {**describe_item(result), "outcome": result["outcome"]}

    def _add_entry(
        self, entry: ValidatedFile, name: str | None, user: User, is_automatic: bool
    ) -> AddResult:
        item: Item = {
            "kind": entry.kind,
            "id": entry.id,
            "name": clean_name(name or entry.name),
            "author": user.author,
            "saved": round(time.time(), 4),  # SQLite's JSON has no more precision.
            "size": len(entry.data),
            "facts": add_level_title(entry.metadata),
        }
        with self.open_transaction(writes=True) as table:
            stored_item = table.get(entry.kind, entry.id)
            if stored_item and stored_item["deleted"] and (is_automatic or user != OWNER):
                raise DeletedError(
                    f"This {get_singular_name(entry.kind)} was deleted from the library, so "
                    "it was not saved. "
                    "Only the library's owner can restore it."
                )
            if not stored_item or stored_item["deleted"] == ERASED:
                if entry.kind == "runs" and not name:
                    item["name"] = _create_run_name(table, entry.metadata["inputs"])
                self._insert_item(table, item, user.key, entry.data)
                return {**item, "outcome": "added"}

            old_item, author_key = stored_item["item"], stored_item.get("author_key", "")
            is_same_file = _is_same_file(old_item, item)
            stored_decisions = old_item["facts"].get("decisions") or 0
            is_earlier = (item["facts"].get("decisions") or 0) < stored_decisions
            if stored_item["deleted"] and (is_same_file or is_earlier):
                table.update({**stored_item, "deleted": ACTIVE})
                return {**old_item, "outcome": "restored"}
            if is_same_file:
                return {**old_item, "outcome": "held" if user.key == author_key else "duplicate"}
            if user.key != author_key and (is_automatic or user != OWNER):
                raise ForbiddenError(
                    "This run belongs to another user, so it cannot be overwritten."
                )
            if is_earlier:
                raise OutdatedError(
                    "The library already has a later checkpoint of this run, "
                    f"at {stored_decisions:,} decisions."
                )
            item["name"], item["author"] = old_item["name"], old_item["author"]
            self._insert_item(table, item, author_key, entry.data)
            return {**item, "outcome": "restored" if stored_item["deleted"] else "updated"}

    def query_page(
        self,
        collection: Collection,
        search: str = "",
        game: str = "",
        offset: int = 0,
        limit: int | None = None,
        mine: bool = False,
        user: User = OWNER,
    ) -> tuple[str, int]:
        """Return a page of `collection` as a JSON list, newest first, and the match count.

        `mine` selects the items that `user` added. It compares keys, as nicknames are not unique.
        """
        search_words, author_key = normalise_search_text(search).split(), user.key if mine else None
        with self.open_transaction() as table:
            items_json, match_count = table.select(
                collection, search_words, game, offset, limit, author_key
            )
        # Demos and levels have no capabilities, so these long lists are not parsed.
        if collection in ("demos", "levels"):
            return items_json, match_count
        return json.dumps([describe_item(item) for item in json.loads(items_json)]), match_count

    def list_items(self, collection: Collection, search: str = "") -> list[Item]:
        return list(json.loads(self.query_page(collection, search)[0]))

    def get_item(self, kind: Kind, item_id: str) -> Item:
        """Return an item. Raise NotFoundError if it is absent or deleted."""
        with self.open_transaction() as table:
            return describe_item(require_item(table, kind, item_id)["item"])

    def get_state(self, kind: Kind, item_id: str) -> ItemState:
        with self.open_transaction() as table:
            stored_item = table.get(kind, item_id)
        state_names: dict[int, ItemState] = {ACTIVE: "kept", BINNED: "binned", ERASED: "erased"}
        return state_names[stored_item["deleted"]] if stored_item else "absent"

    def get_overview(self, user: User = OWNER) -> Overview:
        with self.open_transaction() as table:
            return {
                "role": "owner" if user == OWNER else "guest",
                "nickname": user.author,
                "needs_nickname": user.author != user.nickname,
                "counts": {
                    name: table.select(name, [], "", 0, 0)[1] for name in get_args(Collection)
                },
                "used": table.count_used_bytes(),
                "limit": self.capacity_bytes,
            }

    def rename_item(self, kind: Kind, item_id: str, name: str) -> None:
        with self.open_transaction(writes=True) as table:
            stored_item = require_item(table, kind, item_id)
            table.update({**stored_item, "item": {**stored_item["item"], "name": clean_name(name)}})

    def assign_author(self, guest: User) -> None:
        """Set the nickname of `guest` on the items that they added before they had one."""
        default_author = User(guest.key).author
        with self.open_transaction(writes=True) as table:
            for collection in get_args(Collection):
                for item in _select_items(table, collection, default_author):
                    stored_item = require_item(table, item["kind"], item["id"], include_binned=True)
                    if (stored_item.get("author_key"), item["author"]) == (
                        guest.key,
                        default_author,
                    ):
                        table.update({**stored_item, "item": {**item, "author": guest.author}})

    def set_deleted(self, kind: Kind, item_id: str, deleted: bool) -> None:
        """Move an item into the bin if `deleted` is true, and otherwise out of it."""
        with self.open_transaction(writes=True) as table:
            stored_item = require_item(table, kind, item_id, include_binned=True)
            table.update({**stored_item, "deleted": BINNED if deleted else ACTIVE})

    def empty_bin(self) -> None:
        """Erase the binned items. Their ids remain, so that no autosave can restore them."""
        with self.open_transaction(writes=True) as table:
            for item in _select_items(table, "bin"):
                tombstone: Item = {**item, "name": "", "author": "", "size": 0, "facts": {}}
                table.update({"item": tombstone, "deleted": ERASED})

    def _insert_item(
        self, table: ItemTable, item: Item, author_key: str, file_bytes: bytes
    ) -> None:
        previous_bytes = table.count_used_bytes()
        table.insert({"item": item, "deleted": ACTIVE, "author_key": author_key}, file_bytes)
        if table.count_used_bytes() > max(self.capacity_bytes, previous_bytes):
            raise FullError(
                f"The library is full: its limit is {self.capacity_bytes >> 20:,} MB. "
                "Its owner can delete items and empty the bin."
            )


def require_item(
    table: ItemTable, kind: Kind, item_id: str, include_binned: bool = False
) -> StoredItem:
    """Return the stored item. Raise NotFoundError if it is absent, erased or binned.

    A binned item is returned if `include_binned` is true.
    """
    stored_item = table.get(kind, item_id)
    if stored_item is None:
        raise NotFoundError(f"The library has no such {get_singular_name(kind)}.")
    if stored_item["deleted"] == ERASED:
        raise NotFoundError(f"That {get_singular_name(kind)} was deleted permanently.")
    if stored_item["deleted"] and not include_binned:
        raise NotFoundError(
            f"That {get_singular_name(kind)} is in the bin. The owner can restore it."
        )
    return stored_item


def _is_same_file(old_item: Item, new_item: Item) -> bool:
    """Return whether two items with the same id have the same contents.

    Only a run's id is not a content hash. Runs from early versions have no digest, so the size and
    the stored metadata are compared.
    """
    has_same_metadata = (
        old_item["size"] == new_item["size"]
        and old_item["facts"].items() <= new_item["facts"].items()
    )
    return new_item["kind"] != "runs" or has_same_metadata


def _select_items(table: ItemTable, collection: Collection, search: str = "") -> list[Item]:
    search_words = normalise_search_text(search).split()
    return list(json.loads(table.select(collection, search_words, "", 0, None)[0]))


def _create_run_name(table: ItemTable, inputs: RunInputs) -> str:
    """Return a unique default name for a new run, with the settings that distinguish it."""
    items = reversed(_select_items(table, "runs", format_name_prefix(inputs)))
    stored_runs = (item["facts"]["inputs"] for item in items if "inputs" in item["facts"])
    max_length = max(MAX_NAME_LENGTH - len(format_run_name(inputs)) - len(",  (9999)"), 0)
    name = clean_name(format_run_name(inputs, describe_new_run(inputs, stored_runs)[:max_length]))
    used_names = {run["name"] for run in _select_items(table, "runs", name)}
    candidates = (f"{name} ({suffix})" if suffix > 1 else name for suffix in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)
