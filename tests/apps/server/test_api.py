import dataclasses
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from email.message import Message

import pytest
from fastapi.testclient import TestClient

from lab.formats.actor import read_actor
from lab.formats.checkpoint import read_checkpoint, write_checkpoint
from lab.formats.onnx import write_onnx
from lab.library.item_formats import ITEM_FORMATS
from lab.training.checkpoints import read_record
from tests.library.samples import make_demo, make_run_files


@pytest.fixture
def client(make_app):
    return TestClient(make_app(), base_url="http://localhost")


def upload_file(client, kind, file_bytes, **params):
    response = client.post(f"/api/{kind}", content=file_bytes, params=params)
    assert response.status_code == 200, response.text
    return response.json()["id"]


@pytest.mark.parametrize(
    "content_type", ["application/json", "application/x-www-form-urlencoded", "text/plain"]
)
def test_upload_ignores_content_type(client, content_type):
    for kind, file_bytes in {
        "demos": make_demo(),
        "models": make_run_files()[2],
        "runs": make_run_files()[1],
    }.items():
        response = client.post(
            f"/api/{kind}", content=file_bytes, headers={"Content-Type": content_type}
        )
        assert client.get(f"/api/{kind}").json() == [response.json()]
        assert client.get(f"/api/{kind}/{response.json()['id']}").content == file_bytes


def test_lists_are_searched_and_paged(client):
    for index in range(12):
        upload_file(client, "demos", make_demo(index), name=f"take {index}")
    page = client.get("/api/demos", params={"search": "1", "offset": 1, "limit": 1})
    assert [item["name"] for item in page.json()] == ["take 10"]
    assert page.headers["x-total-count"] == "3"
    for query in ("limit=-1", "offset=x", f"offset={10**30}", "search=" + "a+" * 200):
        response = client.get(f"/api/demos?{query}")
        assert response.status_code == 422
        assert response.json()["detail"].startswith(query.split("=")[0])


def test_actors_download_as_safetensors_and_onnx(client, tmp_path, monkeypatch):
    initial_checkpoint, final_checkpoint, last_actor = make_run_files()
    monkeypatch.setattr("lab.formats.model_files._SHIPPED_DIRECTORY", tmp_path)
    (tmp_path / "pilot.safetensors").write_bytes(last_actor)
    run_id = upload_file(client, "runs", initial_checkpoint)
    assert client.get(f"/api/runs/{run_id}/actors/best").status_code == 404
    upload_file(client, "runs", final_checkpoint)
    best_actor = read_record(final_checkpoint).history.best_actor
    assert best_actor != last_actor
    assert client.get("/api/shipped").json() == ["pilot"]
    actors_by_path = {
        f"runs/{run_id}/actors/last": last_actor,
        f"runs/{run_id}/actors/best": best_actor,
    }
    actors_by_path |= {
        f"models/{upload_file(client, 'models', last_actor)}": last_actor,
        "shipped/pilot": last_actor,
    }
    for path, actor in actors_by_path.items():
        assert client.get(f"/api/{path}").content == actor
        assert client.get(f"/api/{path}?format=onnx").content == write_onnx(read_actor(actor))
    conditional_headers = {"If-None-Match": client.get("/api/shipped/pilot").headers["ETag"]}
    assert client.get("/api/shipped/pilot", headers=conditional_headers).status_code == 304
    assert client.get("/api/shipped/other").status_code == 404


def test_run_record_is_strict_json(client):
    state = read_checkpoint(make_run_files()[1])
    state["history"]["metrics"][-1] += b'{"loss":NaN}\n'
    run_id = upload_file(client, "runs", write_checkpoint(state))
    record = client.get(f"/api/runs/{run_id}/record").json()
    assert (record["id"], record["decisions"], record["metrics"][-1]) == (
        run_id,
        64,
        {"loss": None},
    )


@pytest.mark.parametrize(
    ("name", "stored_name", "file_name"),
    [
        ('<b>"x"</b>\r\nSet-Cookie: a', '<b>"x"</b> Set-Cookie: a', "_b__x___b_ Set-Cookie_ a"),
        ("../../跑; 100%\0", "../../跑; 100%", "_.._跑; 100%"),
    ],
)
def test_item_name_is_escaped_in_headers(client, name, stored_name, file_name):
    path = f"/api/demos/{upload_file(client, 'demos', make_demo())}"
    assert client.patch(path, params={"name": name}).status_code == 204
    assert client.patch(path, params={"name": " \n"}).json()["detail"] == "The name is empty."
    assert client.get(f"{path}/item").json()["name"] == stored_name
    header = Message()
    header["Content-Disposition"] = client.get(path).headers["content-disposition"]
    *_, (_, (charset, _, encoded_name)) = header.get_params(header="Content-Disposition")
    assert encoded_name.encode("latin-1").decode(charset) == f"{file_name}.json"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"inputs": "22"}, "does not complete"),
        ({"engine_version": 99}, "engine version 99"),
        ({"format_version": "\ud800"}, "format version"),
    ],
)
def test_invalid_demo_is_rejected_with_reason(client, change, reason):
    response = client.post("/api/demos", content=make_demo(**change))
    assert response.status_code == 422
    assert reason in response.json()["detail"]
    assert client.get("/api/demos").json() == []


def test_damaged_files_never_crash_the_server(client):
    rng = random.Random(1)
    for file_bytes in (make_demo(), *make_run_files()):
        for _ in range(15):
            offset = rng.randrange(min(len(file_bytes), 600))
            corrupted_data = rng.choice(
                [
                    file_bytes[:offset],
                    file_bytes[:offset] + rng.randbytes(1) + file_bytes[offset + 1 :],
                ]
            )
            kind = rng.choice([*ITEM_FORMATS, "library"])
            assert client.post(f"/api/{kind}", content=corrupted_data).status_code in (200, 422)


def test_oversized_body_is_rejected_early(client):
    def fail_on_read():
        raise AssertionError
        yield

    content_length_response = client.post(
        "/api/demos", content=fail_on_read(), headers={"Content-Length": "2000000"}
    )
    chunked_response = client.post("/api/demos", content=iter([b" " * 2**20, make_demo()]))
    for response in (content_length_response, chunked_response):
        assert response.status_code == 413
        assert "limit of 1 MB" in response.json()["detail"]


def test_full_library_returns_507(client):
    client.app.state.library.capacity_bytes = 0
    response = client.post("/api/demos", content=make_demo(pad="x" * 10_000))
    assert response.status_code == 507
    assert "library is full" in response.json()["detail"]


def test_upload_validation_does_not_block_other_requests(make_app, monkeypatch):
    validation_started, may_finish, item_format = (
        threading.Event(),
        threading.Event(),
        ITEM_FORMATS["demos"],
    )

    def validate_demo(file_bytes, source_name):
        if json.loads(file_bytes)["take"] == 1:
            validation_started.set()
            assert may_finish.wait(30)
        return item_format.validate(file_bytes, source_name)

    monkeypatch.setitem(
        ITEM_FORMATS, "demos", dataclasses.replace(item_format, validate=validate_demo)
    )
    with TestClient(make_app(), "http://localhost") as client, ThreadPoolExecutor() as pool:
        slow_upload = pool.submit(upload_file, client, "demos", make_demo(1))
        assert validation_started.wait(30)
        fast_id = upload_file(client, "demos", make_demo(2))
        assert [item["id"] for item in client.get("/api/demos").json()] == [fast_id]
        may_finish.set()
        assert slow_upload.result() != fast_id


def test_level_is_validated_and_returned_unchanged(client):
    level_bytes = b"\xef\xbb\xbfS..G\r\n####\r\n"
    item = client.post("/api/library", content=level_bytes).json()
    assert (item["kind"], item["facts"]["width"]) == ("levels", 4)
    assert client.get(f"/api/levels/{item['id']}").content == level_bytes
    response = client.post("/api/levels", content=b"S.x.G\n#####")
    assert response.status_code == 422
    assert "row 1, column 3" in response.json()["detail"]
