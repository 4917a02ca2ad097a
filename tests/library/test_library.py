import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lab.errors import LabError
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.library.errors import DeletedError, ForbiddenError, FullError, NotFoundError, OutdatedError
from lab.library.item_formats import validate_any_file
from lab.library.items import User, convert_level_text
from lab.library.paths import add_path
from lab.library.store import Library
from tests.library.samples import make_demo, make_district_demo, make_run_files


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path)


def add_file(library, file_bytes, *args):
    return library.add_item(validate_any_file(file_bytes, "The file"), *args)


def list_names(library, collection, search=""):
    return [item["name"] for item in library.list_items(collection, search)]


def test_file_kinds_are_detected_and_stored_unchanged(library):
    _, checkpoint, actor = make_run_files()
    files = {"demos": b"\xef\xbb\xbf" + make_demo() + b"\r\n", "runs": checkpoint, "models": actor}
    for kind, file_bytes in files.items():
        item = add_file(library, file_bytes)
        assert (item["kind"], item["size"]) == (kind, len(file_bytes))
        assert library.read_file(kind, item["id"]) == (item["name"], file_bytes)


def test_adding_binned_file_restores_item(library):
    first_item = add_file(library, make_demo(), "first")
    library.set_deleted("demos", first_item["id"], True)
    assert add_file(library, make_demo(), "second") == first_item | {"outcome": "restored"}
    assert library.get_overview()["counts"] == {
        "demos": 1,
        "models": 0,
        "runs": 0,
        "levels": 0,
        "bin": 0,
    }


def test_search_is_case_insensitive_without_wildcards(library):
    add_file(library, make_demo(1), "Große Straße 100%")
    add_file(library, make_demo(2), "street", User("key", "Zoë"))
    assert list_names(library, "demos") == ["street", "Große Straße 100%"]
    assert list_names(library, "demos", "STRASSE große") == list_names(library, "demos", "%")
    assert list_names(library, "demos", "%") == ["Große Straße 100%"]
    assert list_names(library, "demos", "ZOË str") == ["street"]
    assert list_names(library, "demos", "_") == []


def test_bin_persists_and_emptying_frees_space(library, tmp_path):
    restored_item, erased_item = (
        add_file(library, make_demo(1), "kept"),
        add_file(library, make_demo(2, pad="x" * 500_000)),
    )
    for item in (restored_item, erased_item):
        library.set_deleted("demos", item["id"], True)
    reopened_library = Library(tmp_path)
    with pytest.raises(NotFoundError, match="in the bin"):
        reopened_library.read_file("demos", restored_item["id"])
    reopened_library.set_deleted("demos", restored_item["id"], False)
    reopened_library.empty_bin()
    assert (list_names(reopened_library, "demos"), list_names(reopened_library, "bin")) == (
        ["kept"],
        [],
    )
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 100_000


def test_run_is_replaced_only_by_later_state_from_author(library):
    initial_checkpoint, final_checkpoint, _ = make_run_files()
    ada, same_name_user = User("1", "Ada"), User("2", "Ada")
    run = add_file(library, initial_checkpoint, "mine", ada)
    with pytest.raises(ForbiddenError):
        add_file(library, final_checkpoint, None, same_name_user)
    assert add_file(library, final_checkpoint, None, ada)["id"] == run["id"]
    with pytest.raises(OutdatedError, match="64 decisions"):
        add_file(library, initial_checkpoint)
    assert library.read_file("runs", run["id"]) == ("mine", final_checkpoint)
    assert library.get_overview()["counts"]["runs"] == 1


@pytest.mark.parametrize(
    "corruption", [{"metrics": b"{"}, {"best": {}}, {"best_actor": 3}, {"events": [b"bytes"]}]
)
def test_checkpoint_with_invalid_history_is_rejected(corruption):
    state = read_checkpoint(make_run_files()[1])
    state["history"] |= corruption
    with pytest.raises(LabError, match="damaged"):
        validate_any_file(write_checkpoint(state), "The file")


def test_full_library_keeps_previous_run_state(library):
    initial_checkpoint, final_checkpoint, _ = make_run_files()
    run = add_file(library, initial_checkpoint)
    library.capacity_bytes = library.get_overview()["used"]
    with pytest.raises(FullError, match="empty the bin"):
        add_file(library, final_checkpoint)
    assert library.read_file("runs", run["id"])[1] == initial_checkpoint


@pytest.fixture
def on_connect(monkeypatch):
    """Return a list of callbacks, which are called with each new SQLite connection."""
    hooks, connect = [], sqlite3.connect

    def connect_with_hooks(*arguments, **options):
        connection = connect(*arguments, **options)
        for hook in hooks:
            hook(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_hooks)
    return hooks


def test_full_disk_raises_without_data_loss(library, on_connect):
    add_file(library, make_demo(1), "kept")
    on_connect.append(lambda connection: connection.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(FullError, match="disk is full"):
        add_file(library, make_demo(2, pad="x" * 50_000))
    on_connect.clear()
    add_file(library, make_demo(2, pad="x" * 50_000), "later")
    assert list_names(library, "demos") == ["later", "kept"]


def test_version_1_library_migrates(tmp_path, on_connect):
    shutil.copy(Path(__file__).parents[1] / "fixtures/0.1.0/library.sqlite", tmp_path)
    corpus_level = b"----------\nXX-XXXXX--\nX---------\nXXXXXXXXXX"
    with closing(sqlite3.connect(tmp_path / "library.sqlite")) as connection, connection:
        connection.execute(
            "UPDATE items SET facts = json_set(facts, '$.level_digest', ?) WHERE kind = 'demos'",
            [validate_any_file(make_district_demo("skyline"), "It").metadata["level_digest"]],
        )
    on_connect.append(lambda connection: connection.execute("PRAGMA query_only = ON"))
    assert list_names(Library(tmp_path), "demos", "zoë") == ["Straße"]
    on_connect.clear()
    library = Library(tmp_path)
    assert list_names(library, "demos", "first steps skyline zoë") == ["Straße"]
    [run], [old_level] = library.list_items("runs"), library.list_items("levels")
    assert add_file(library, library.read_file("runs", run["id"])[1])["outcome"] == "duplicate"
    assert convert_level_text(old_level, corpus_level).index("S") < 10
    assert convert_level_text(add_file(library, corpus_level), corpus_level).index("S") > 20


def test_version_2_library_keeps_tombstones(tmp_path):
    shutil.copy(Path(__file__).with_name("schema-2.sqlite"), tmp_path / "library.sqlite")
    library = Library(tmp_path)
    assert [list_names(library, collection, "zoë") for collection in ("levels", "bin")] == [
        ["kept"],
        ["binned"],
    ]
    with pytest.raises(DeletedError):
        add_file(library, b"S...G\n#####", None, User("key"))


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 3", "schema version 3.*Upgrade"), ("application_id = 7", "not a Skyline")],
)
def test_newer_or_foreign_database_is_rejected_unchanged(library, tmp_path, change, message):
    with closing(sqlite3.connect(library.database.path)) as connection:
        connection.execute(f"PRAGMA {change}")
    original_bytes = library.database.path.read_bytes()
    with pytest.raises(LabError, match=message):
        Library(tmp_path)
    assert library.database.path.read_bytes() == original_bytes


def test_non_database_file_error_names_path(tmp_path):
    (tmp_path / "library.sqlite").write_text("notes " * 100)
    with pytest.raises(LabError, match=r"library\.sqlite.*not a database"):
        Library(tmp_path)


def test_add_path_accepts_files_and_directories(library, tmp_path):
    _, checkpoint, actor = make_run_files()
    files = {"first/checkpoint.safetensors": checkpoint, "first/actor.safetensors": actor}
    for name, file_bytes in (
        files | {"walks/a.json": make_demo(1), "walks/b.json": make_demo(2)}
    ).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(file_bytes)
    paths = ["first", "walks", "first/actor.safetensors"]
    added_items = [
        (item["kind"], item["name"])
        for path in paths
        for item in add_path(library, tmp_path / path)
    ]
    assert added_items == [("runs", "first"), ("demos", "a"), ("demos", "b"), ("models", "actor")]


def test_large_library_queries_use_index(library, on_connect):
    vm_steps, queries = [], []
    with library.database.open_transaction(writes=True) as connection:
        connection.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
            INSERT INTO items SELECT i, 'demos', i, i, '', '', i, 0, 0, '{}', 0 FROM n"""
        )
    on_connect[:] = [
        lambda connection: connection.set_progress_handler(lambda: vm_steps.append(1), 1)
    ]
    library.read_file("demos", add_file(library, make_demo())["id"])
    assert 0 < sum(vm_steps) < 2000

    on_connect[:] = [lambda connection: connection.set_trace_callback(queries.append)]
    assert library.query_page("demos", "9999", limit=25)[1] == 19
    on_connect.clear()
    with library.database.open_transaction() as connection:
        count_plan, page_plan = (
            [row[-1] for row in connection.execute(f"EXPLAIN QUERY PLAN {query}")]
            for query in queries
            if query.startswith("SELECT")
        )
    assert "COVERING INDEX" in count_plan[0]
    assert len(page_plan) == 1, "It should need no sort"
