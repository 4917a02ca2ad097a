from urllib.parse import urljoin

import httpx2
import pytest
from fastapi.testclient import TestClient

from lab.apps.server.origins import AllowedHosts, PublicUrl
from lab.apps.server.serve import configure_access
from lab.errors import LabError
from tests.apps.server.proxy import KEEP_PREFIX_RULE, STRIP_PREFIX_RULE, serve_behind_proxy
from tests.library.samples import make_demo

PUBLIC_HOSTS = AllowedHosts(public=PublicUrl.parse("https://Lab.test:8443/year9/"))


@pytest.mark.parametrize(
    ("addresses", "headers", "status"),
    [
        (AllowedHosts(), {"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 200),
        (AllowedHosts(), {"Host": "[::1]:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        (AllowedHosts(), {"Host": "lab.test", "Origin": "http://lab.test"}, 403),
        (AllowedHosts(), {"Host": "localhost.other.test"}, 403),
        (AllowedHosts(), {"Host": "0.0.0.0:8000"}, 403),
        (AllowedHosts(), {"Host": ""}, 403),
        (AllowedHosts(), {"Origin": "http://other.test"}, 403),
        (AllowedHosts(), {"Origin": "http://localhost:9000"}, 403),
        (AllowedHosts(), {"Origin": "null"}, 403),
        (AllowedHosts(), {"Sec-Fetch-Site": "cross-site"}, 403),
        (AllowedHosts(), {"Sec-Fetch-Site": "same-site"}, 403),
        (PUBLIC_HOSTS, {"Origin": "https://lab.test:8443"}, 200),
        (PUBLIC_HOSTS, {"Host": "lab.test", "Origin": "https://lab.test:8443"}, 200),
        (PUBLIC_HOSTS, {"Host": "lab.test", "Origin": "https://lab.test"}, 403),
        (PUBLIC_HOSTS, {"Host": "lab.test:8443", "Origin": "http://lab.test:8443"}, 403),
        (PUBLIC_HOSTS, {"Host": "other.test", "X-Forwarded-Host": "lab.test:8443"}, 403),
        (PUBLIC_HOSTS, {"Host": "lab.test:8443", "Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_cross_origin_requests_are_rejected(make_app, addresses, headers, status):
    client = TestClient(make_app(addresses=addresses), base_url="http://localhost:8000")
    for path in ("/api/demos", "/year9/api/demos")[: 2 if addresses.public else 1]:
        assert client.post(path, content=make_demo(), headers=headers).status_code == status
        assert client.get(path, headers=headers).status_code == status
    assert len(client.get("/api/demos").json()) == (status == 200)


def test_page_and_schema_use_public_prefix(make_app):
    client = TestClient(make_app(addresses=PUBLIC_HOSTS), base_url="https://lab.test:8443")
    response = client.get("/year9?view=play")
    assert (response.text, response.url) == ("page", "https://lab.test:8443/year9/?view=play")
    assert client.get("/year9/openapi.json").json()["servers"] == [{"url": "/year9/"}]
    assert client.get("/year90/api/demos").status_code == 404


@pytest.mark.parametrize("path", ["/docs/", "/api/demos/"])
@pytest.mark.parametrize("forwarded_prefix", ["/year9", ""])
def test_trailing_slash_redirect_stays_within_prefix(make_app, path, forwarded_prefix):
    client = TestClient(make_app(addresses=PUBLIC_HOSTS), base_url="http://127.0.0.1:8000")
    response = client.get(f"{forwarded_prefix}{path}?a=1", follow_redirects=False)
    redirect_url = urljoin(f"https://lab.test:8443/year9{path}", response.headers["Location"])
    assert redirect_url == f"https://lab.test:8443/year9{path.rstrip('/')}?a=1"
    assert client.get(f"{forwarded_prefix}{path}/", follow_redirects=False).status_code == 404


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTPS://Lab.test:443", "https://lab.test/"),
        ("http://[::1]:9000/a b", "http://[::1]:9000/a%20b/"),
        ("http://hub.test/user/a%40b/proxy/8000/", "http://hub.test/user/a@b/proxy/8000/"),
    ],
)
def test_public_url_is_normalised(url, expected):
    assert str(PublicUrl.parse(url)) == expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "lab.test",
        "/lab",
        "ftp://a/",
        "http://me@a/",
        "http://a/?b",
        "http://a:99999",
        "http://a/api",
    ],
)
def test_invalid_public_url_is_rejected(url):
    with pytest.raises(LabError, match="--public-url"):
        PublicUrl.parse(url)


def test_non_loopback_server_accepts_all_machine_names(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "Room9")
    monkeypatch.setattr("socket.getfqdn", lambda: "room9.school.test")
    shared_hosts, loopback_hosts = (
        configure_access(ip, ip, 8000, tmp_path)[1] for ip in ("0.0.0.0", "127.0.0.1")
    )
    for host in ("room9", "room9.local", "room9.school.test", "192.0.2.9"):
        assert shared_hosts.has_host(host) and not loopback_hosts.has_host(host)
    assert not shared_hosts.has_host("room9.other.test")


@pytest.mark.parametrize(
    "rule", [STRIP_PREFIX_RULE, KEEP_PREFIX_RULE], ids=["stripping", "keeping"]
)
def test_nginx_proxy_requires_token_and_same_origin(tmp_path, rule):
    client = httpx2.Client(trust_env=False, timeout=60)
    with serve_behind_proxy(tmp_path, "127.0.0.1", rule) as lab, client:
        demos_url, same_origin_headers = (
            f"{lab.url}api/demos",
            {"Origin": urljoin(lab.url, "/").rstrip("/")},
        )
        assert client.get(demos_url).status_code == 401
        response = client.get(f"{lab.guest}&view=play", follow_redirects=True)
        assert (response.status_code, response.url) == (200, f"{lab.url}?view=play")
        assert all(lab.url.endswith(f"{cookie.path}/") for cookie in client.cookies.jar)
        assert (
            client.post(demos_url, content=make_demo(), headers=same_origin_headers).status_code
            == 200
        )
        for headers in ({"Origin": "http://other.test"}, {"Sec-Fetch-Site": "cross-site"}):
            assert client.post(demos_url, content=make_demo(), headers=headers).status_code == 403
        assert len(client.get(demos_url).json()) == 1
