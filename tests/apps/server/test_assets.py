import re
import shutil
import socket

import pytest
from fastapi.testclient import TestClient

from builder.publish import publish_files, write_manifest
from lab.apps.server import create_app, serve
from lab.errors import LabError

SCRIPT = "console.log('first');" * 100


def build_site(site, script):
    source_path = site / "main.js"
    source_path.write_text(script)
    build_directory = site / "static" / "built"
    write_manifest(publish_files({"main.js": source_path}, build_directory), build_directory)


@pytest.fixture
def site(tmp_path):
    template_directory = tmp_path / "web" / "templates"
    template_directory.mkdir(parents=True)
    (template_directory / "index.html").write_text("{{ assets['main.js'].url }}")
    build_site(tmp_path, SCRIPT)
    return tmp_path


@pytest.fixture
def client(site):
    return TestClient(create_app(site / "data", site), base_url="http://localhost")


def test_page_is_uncached_and_uses_relative_urls(client):
    response = client.get("/")
    assert response.headers["cache-control"] == "no-store"
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert re.fullmatch(r"static/\w+/main\.js", response.text)


@pytest.mark.parametrize(("accepted", "expected"), [("gzip, br", "gzip"), ("identity", None)])
def test_built_files_are_compressed_and_cached(client, accepted, expected):
    response = client.get(client.get("/").text, headers={"Accept-Encoding": accepted})
    assert response.text == SCRIPT
    assert response.headers.get("content-encoding") == expected
    assert response.headers["content-type"].startswith("text/javascript")
    assert "immutable" in response.headers["cache-control"]
    assert (
        "content-security-policy" in response.headers
    )  # A worker takes its policy from its script.


def test_rebuild_changes_urls_and_keeps_old_ones(site, client):
    old_url = client.get("/").text
    build_site(site, "second")
    assert client.get(client.get("/").text).text == "second"
    assert client.get(old_url).text == SCRIPT


@pytest.mark.parametrize("path", ["{}/other.js", "{}/main.js.gz", "{}/%00.js", "%2E%2E/secret.js"])
def test_unknown_static_path_returns_uncached_404(site, client, path):
    (site / "static" / "secret.js").write_text("secret")
    directory = client.get("/").text.split("/")[1]
    response = client.get(f"/static/{path.format(directory)}")
    assert (response.status_code, response.headers["cache-control"]) == (404, "no-store")


def test_unbuilt_page_error_names_build_command(site):
    shutil.rmtree(site / "static")
    with pytest.raises(LabError, match="make build"):
        create_app(site / "data", site)


def test_port_in_use_error_names_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(LabError, match=f"port {port}.*--port"):
            serve(port=port, data=tmp_path)
