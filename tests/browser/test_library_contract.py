"""Contract tests for both library backends: the server and browser storage."""

import subprocess
from base64 import b64decode, b64encode

import pytest

from lab.library.item_formats import validate_any_file
from tests.library.samples import make_demo, make_district_demo, make_run_files

LIBRARY_SCRIPT = """
import { createWorkers } from "./web/app/workers.js";
import { createBrowserBackend } from "./web/storage/browser-backend.js";
import { openLibrary } from "./web/storage/library.js";
window.labs ??= createWorkers(document.createElement("div"));
window.other = window.browser;
window.browser = openLibrary(createBrowserBackend(labs, { pilot: {} }));
window.server = openLibrary();
const unpacked = (arg) => (arg?.bytes ? Uint8Array.fromBase64(arg.bytes) : arg);
window.ask = (store, method, args) =>
  window[store][method](...args.map(unpacked)).then(
    (value) => (value instanceof Uint8Array ? { bytes: value.toBase64() } : { value }),
    ({ status, message }) => ({ status, message }),
  );
"""
TRACK_CONNECTIONS_SCRIPT = """
window.connections = new Set();
const transaction = IDBDatabase.prototype.transaction;
IDBDatabase.prototype.transaction = function (...args) {
  connections.add(this);
  return transaction.apply(this, args);
};
navigator.storage.persist = async () => (window.wasAskedToPersist = true);
"""
PUT_LEGACY_RECORD_SCRIPT = """async ([name, key, value]) => {
  const request = indexedDB.open(`skyline-lab-${name}`, 1);
  request.onupgradeneeded = () => request.result.createObjectStore("items");
  await new Promise((resolve) => (request.onsuccess = resolve));
  const transaction = request.result.transaction("items", "readwrite");
  transaction.objectStore("items").put(value.item ? value : Uint8Array.fromBase64(value), key);
  await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""


class StoreError(Exception):
    pass


class Store:
    """A proxy that forwards method calls to the page's library object `name`."""

    def __init__(self, page, name):
        self.page, self.name = page, name

    def __getattr__(self, method):
        def call(*args):
            encoded_args = [
                {"bytes": b64encode(arg).decode()} if isinstance(arg, bytes) else arg
                for arg in args
            ]
            response = self.page.evaluate("(all) => ask(...all)", [self.name, method, encoded_args])
            if "message" in response:
                raise StoreError(f"{response['status']} {response['message']}")
            return b64decode(response["bytes"]) if "bytes" in response else response["value"]

        return call

    def names(self, collection, **query):
        return [item["name"] for item in self.listItems(collection, query)["items"]]


@pytest.fixture(scope="module")
def page(shared_page):
    page, _ = shared_page
    command = ["node_modules/.bin/esbuild", "--bundle"]
    bundle_result = subprocess.run(
        command, input=LIBRARY_SCRIPT, capture_output=True, text=True, check=True
    )
    page.add_init_script(TRACK_CONNECTIONS_SCRIPT)
    page.goto("/?view=library")
    for _ in ("another tab's copy", "this tab's"):
        page.evaluate(bundle_result.stdout)
    page.evaluate("labs.getEvaluationWorker().then(() => {})")
    return page


@pytest.fixture(params=["server", "browser"])
def store(request, page, shared_browser_errors):
    store = Store(page, request.param)
    yield store
    for kind in ("demos", "models", "runs", "levels"):
        for item in store.listItems(kind)["items"]:
            store.deleteItem(kind, item["id"])
    store.emptyBin()
    shared_browser_errors[:] = [
        browser_error
        for browser_error in shared_browser_errors
        if "Failed to load" not in browser_error
    ]


browser_store_only = pytest.mark.parametrize("store", ["browser"], indirect=True)


def test_each_kind_round_trips_and_is_deduplicated(store):
    _, checkpoint, actor = make_run_files()
    files = {
        "demos": make_demo(),
        "runs": checkpoint,
        "models": actor,
        "levels": b"\xef\xbb\xbfS.G\r\n###",
    }
    for kind, file_bytes in files.items():
        item = store.addItem("any", file_bytes, " a\tname ")
        assert (item["kind"], item["name"], item["outcome"]) == (kind, "a name", "added")
        assert store.addItem(kind, file_bytes, "another") == item | {"outcome": "held"}
        assert store.getFile(kind, item["id"]) == file_bytes
    assert store.getLevelText(item["id"]) == "S.G\n###\n"
    assert store.getOverview()["counts"] == dict.fromkeys(files, 1) | {"bin": 0}


def test_lists_are_searched_filtered_and_paged(store):
    store.addItem("demos", make_demo(1), "Große Straße 100%")
    skyline_item, _ = (
        store.addItem("demos", make_district_demo(game)) for game in ("skyline", "flappy")
    )
    store.renameItem("demos", skyline_item["id"], "mine")
    flappy_name, *other_names = store.names("demos")
    assert other_names == ["mine", "Große Straße 100%"]
    for search in ("strasse", "GROSSE %", "\N{FULLWIDTH DIGIT ONE}00%"):
        assert store.names("demos", search=search) == ["Große Straße 100%"]
    assert store.names("demos", search="First Steps") == ["mine"]
    assert (
        store.names("demos", search="flappy")
        == store.names("demos", game="flappy")
        == [flappy_name]
    )
    assert store.names("demos", search="_") == []
    result_page = store.listItems("demos", {"offset": 1, "limit": 1})
    assert ([item["name"] for item in result_page["items"]], result_page["total"]) == (["mine"], 3)


def test_run_is_replaced_only_by_later_state_and_has_unique_name(store):
    initial_checkpoint, final_checkpoint, last_actor = make_run_files(seed=1)
    run = store.saveRun(initial_checkpoint)
    assert (store.saveRun(final_checkpoint)["outcome"], store.names("runs")) == (
        "updated",
        [run["name"]],
    )
    with pytest.raises(StoreError, match=r"409 .* at 64 decisions"):
        store.saveRun(initial_checkpoint)
    assert store.getActor({"from": "runs", "id": run["id"], "which": "last"}) == last_actor
    assert (
        store.saveRun(make_run_files(seed=1, hidden="3")[0])["name"] == "PPO fast, hidden 3, seed 1"
    )
    assert "flappy" in store.saveRun(make_run_files(seed=1, game="flappy")[0])["name"]


def test_only_explicit_upload_restores_deleted_run(store):
    initial_checkpoint, final_checkpoint, _ = make_run_files(seed=2)
    run_id = store.saveRun(final_checkpoint)["id"]
    store.deleteItem("runs", run_id)
    assert store.addItem("runs", initial_checkpoint)["outcome"] == "restored"
    assert store.getFile("runs", run_id) == final_checkpoint
    store.deleteItem("runs", run_id)
    for state in ("binned", "erased"):
        for checkpoint in (initial_checkpoint, final_checkpoint):
            with pytest.raises(StoreError, match="410 This run was deleted"):
                store.saveRun(checkpoint)
        with pytest.raises(StoreError, match="404 That run"):
            store.getFile("runs", run_id)
        assert (store.getItemState("runs", run_id), store.names("runs")) == (state, [])
        store.emptyBin()
    with pytest.raises(StoreError, match=r"404 .* permanently"):
        store.restoreItem("runs", run_id)
    assert (store.names("bin"), store.addItem("runs", initial_checkpoint)["outcome"]) == (
        [],
        "added",
    )


@pytest.mark.parametrize(
    ("call", "expected_error"),
    [
        (("addItem", "any", b"\x89PNG\r\n"), "422 The file is a PNG image"),
        (("addItem", "demos", b"S.G\n###"), "422 The demo is a Skyline level"),
        (("addItem", "levels", b"S.G\n###", " "), "422 The name is empty"),
        (("getItem", "models", "0" * 32), "404 The library has no such model"),
    ],
)
def test_stores_report_same_error_status_and_message(store, call, expected_error):
    with pytest.raises(StoreError, match=expected_error):
        getattr(store, call[0])(*call[1:])


@browser_store_only
def test_browser_storage_from_first_release_opens(store, page):
    item_ids = []
    for file_bytes, is_deleted in ((make_district_demo("skyline"), False), (make_demo(2), True)):
        entry = validate_any_file(file_bytes, "The demo")
        item = {"kind": "demos", "id": entry.id, "name": "Straße", "facts": entry.metadata}
        stored_record = {
            "item": item | {"author": "", "saved": 1.5, "size": len(file_bytes)},
            "deleted": is_deleted,
        }
        for name, value in (
            ("library-items", stored_record),
            ("library-files", b64encode(file_bytes).decode()),
        ):
            page.evaluate(PUT_LEGACY_RECORD_SCRIPT, [name, f"demos/{entry.id}", value])
        item_ids.append(entry.id)
    assert store.names("demos", search="strasse first steps") == store.names("bin") == ["Straße"]
    store.restoreItem("demos", item_ids[1])
    assert [store.getFile("demos", item_id) for item_id in item_ids] == [
        make_district_demo("skyline"),
        make_demo(2),
    ]


@browser_store_only
def test_closed_connection_is_reopened(store, page):
    store.addItem("demos", make_demo(3), "before")
    page.evaluate("connections.forEach((connection) => connection.close())")
    assert store.saveDemo(make_demo(4))["outcome"] == "added"
    assert store.names("demos") == ["flat", "before"]
    assert page.evaluate("wasAskedToPersist")


@browser_store_only
def test_change_in_another_tab_is_not_overwritten(store, page):
    item_id = store.addItem("demos", make_demo(5))["id"]
    race_script = """(id) => Promise.allSettled([
        other.deleteItem('demos', id), browser.renameItem('demos', id, 'x'),
    ])"""
    page.evaluate(race_script, item_id)
    assert store.getItemState("demos", item_id) == "binned"


@browser_store_only
def test_failed_model_download_reports_503(store, page):
    page.route("**/models/*", lambda route: route.abort())
    with pytest.raises(StoreError, match="503 The model pilot could not be downloaded"):
        store.getActor({"from": "shipped", "id": "pilot"})
