"""The server and the exported site both contain the manual that the page links to."""

import re

from fastapi.testclient import TestClient

from lab.apps.server import create_app
from lab.apps.server.export import export_site


def find_manual_link(html):
    return re.search(r'<a href="([^"]+)"[^>]*>Manual</a>', html)[1]


def test_server_serves_linked_manual(tmp_path):
    client = TestClient(create_app(tmp_path), base_url="http://127.0.0.1")
    response = client.get(find_manual_link(client.get("/").text))
    assert response.headers["Content-Type"].startswith("text/html")
    assert "script-src 'self' 'wasm-unsafe-eval';" in response.headers["Content-Security-Policy"]
    assert client.get("/manual/").text == response.text
    assert client.get("/manual/missing.html").status_code == 404


def test_exported_site_contains_linked_manual(tmp_path):
    export_site(tmp_path)
    link = find_manual_link((tmp_path / "index.html").read_text(encoding="utf-8"))
    assert "Skyline Lab manual" in (tmp_path / link).read_text(encoding="utf-8")
    assert not list(tmp_path.rglob("manual.zip*"))
