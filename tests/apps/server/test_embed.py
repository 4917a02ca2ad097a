"""Tests the server's routes for the embedded player."""

import gzip
import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from lab.apps.server import create_app
from lab.formats.model_files import read_model_bytes

CHECKPOINT_PATH = Path(__file__).parents[2] / "fixtures" / "0.4.0" / "ppo.checkpoint.safetensors"


@pytest.fixture
def client(tmp_path):
    return TestClient(create_app(tmp_path), base_url="http://127.0.0.1")


def test_only_embed_page_can_be_framed(client):
    for path in ("/", "/docs", "/api/library", "/api/embed/random.bin", "/missing"):
        assert "frame-ancestors 'none'" in client.get(path).headers["Content-Security-Policy"]
    policy = client.get("/embed.html").headers["Content-Security-Policy"]
    assert "frame-ancestors" not in policy and "default-src 'none'" in policy


def test_other_site_cannot_request_replay(client):
    response = client.get("/api/embed/random.bin", headers={"Sec-Fetch-Site": "cross-site"})
    assert response.status_code == 403


def test_requested_level_is_recorded(client):
    response = client.get("/api/embed/random.bin?level=held-out-777")
    [episode] = json.loads(gzip.decompress(response.content))["episodes"]
    assert episode["scene"]["name"] == "held-out-777"
    assert (
        "no level 'nowhere'" in client.get("/api/embed/random.bin?level=nowhere").json()["detail"]
    )


def test_library_model_is_found_by_name_or_ref(client):
    file_bytes = read_model_bytes("trap-ppo")
    model_id = client.post("/api/models?name=a/b c", content=file_bytes).json()["id"]
    for ref in (model_id, "a%2Fb%20c"):
        assert client.get(f"/api/embed/{ref}.safetensors").content == file_bytes
    run_id = client.post("/api/runs?name=mine", content=CHECKPOINT_PATH.read_bytes()).json()["id"]
    last_actor = client.get(f"/api/runs/{run_id}/actors/last").content
    for ref in (f"{run_id}-last", "mine"):
        assert client.get(f"/api/embed/{ref}.safetensors").content == last_actor
    client.patch(f"/api/models/{model_id}?name=mine")
    assert "2 models named 'mine'" in client.get("/api/embed/mine.bin").json()["detail"]
    assert client.get("/api/embed/absent.bin").status_code == 404
