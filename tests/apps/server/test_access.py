import re

import pytest
from fastapi.testclient import TestClient

from lab.apps.server.access import AccessControl, AccessTokens
from lab.apps.server.origins import AllowedHosts
from lab.apps.server.serve import configure_access
from tests.library.samples import make_demo, make_run_files

TOKENS = AccessTokens(guest="a" * 32, owner="b" * 32)


@pytest.fixture
def make_client(make_app):
    app = make_app(access=AccessControl(TOKENS), addresses=AllowedHosts(("lab.test",)))

    def make_client(token=None):
        client = TestClient(app, base_url="http://lab.test:8000")
        if token:
            assert client.get(f"/?token={token}").text == "page"
        return client

    return make_client


def test_link_token_moves_from_url_to_cookie(make_client):
    headers = {"Sec-Fetch-Site": "cross-site"}  # The link is opened from another site.
    response = make_client().get(f"/?view=play&token={TOKENS.guest}", headers=headers)
    assert (response.text, response.url) == ("page", "http://lab.test:8000/?view=play")
    cookies = response.history[0].headers.get_list("set-cookie")
    assert cookies
    assert all("HttpOnly" in cookie and "SameSite=lax" in cookie for cookie in cookies)


def test_requests_without_token_or_with_unknown_host_are_rejected(make_client):
    for path in ("/", "/?token=wrong", "/?token=é", "/api/demos", "/docs", "/openapi.json"):
        assert make_client().get(path).status_code == 401
    assert make_client().post("/api/demos", content=make_demo()).status_code == 401
    assert make_client(TOKENS.owner).get("/", headers={"Host": "other.test"}).status_code == 403


def test_guest_can_read_and_add_but_not_modify(make_client):
    guest, owner = make_client(TOKENS.guest), make_client(TOKENS.owner)
    assert guest.get("/api/library").json()["nickname"].startswith("Guest ")
    assert guest.put("/api/nickname", params={"name": "x" * 41}).status_code == 422
    guest.put("/api/nickname", params={"name": 'Zoë; "跑"'})
    item = guest.post("/api/demos", content=make_demo()).json()
    path = f"/api/demos/{item['id']}"
    assert (item["author"], guest.get(path).content) == ('Zoë; "跑"', make_demo())
    owner_requests = [("PATCH", f"{path}?name=x"), ("DELETE", path), ("GET", "/api/bin")]
    for method, request_path in [
        *owner_requests,
        ("POST", f"{path}/restore"),
        ("DELETE", "/api/bin"),
    ]:
        assert guest.request(method, request_path).status_code == 403
        assert owner.request(method, request_path).is_success


def test_only_author_can_overwrite_run(make_client):
    initial_checkpoint, final_checkpoint, _ = make_run_files()
    author, other_guest = make_client(TOKENS.guest), make_client(TOKENS.guest)
    author.post("/api/runs", content=initial_checkpoint)
    assert other_guest.post("/api/runs", content=final_checkpoint).status_code == 403
    author.get(f"/?token={TOKENS.guest}")
    assert author.post("/api/runs", content=final_checkpoint).status_code == 200


def test_owner_keeps_role_after_opening_guest_link(make_client):
    client = make_client(TOKENS.guest)
    for token in (TOKENS.owner, TOKENS.guest):
        assert client.get(f"/?token={token}").text == "page"
        assert client.get("/api/library").json()["role"] == "owner"


def test_guest_cannot_restore_deleted_item(make_client):
    initial_checkpoint, final_checkpoint, _ = make_run_files()
    guest, owner = make_client(TOKENS.guest), make_client(TOKENS.owner)
    for file_bytes in (make_demo(), initial_checkpoint):
        item = guest.post("/api/library", content=file_bytes).json()
        owner.delete(f"/api/{item['kind']}/{item['id']}")
    for _ in ("in the bin", "for good"):
        for file_bytes in (make_demo(), initial_checkpoint, final_checkpoint):
            assert guest.post("/api/library", content=file_bytes).status_code == 410
        assert owner.delete("/api/bin").is_success
    assert owner.post("/api/runs", content=final_checkpoint).headers["X-Outcome"] == "added"


def test_upload_outcome_and_nickname_identify_author(make_client):
    ada, bob = make_client(TOKENS.guest), make_client(TOKENS.guest)
    responses = [client.post("/api/demos", content=make_demo()) for client in (ada, ada, bob)]
    assert [response.headers["X-Outcome"] for response in responses] == [
        "added",
        "held",
        "duplicate",
    ]
    bob.post("/api/demos", content=make_demo(1))
    assert ada.get("/api/library").json()["needs_nickname"]
    for nickname in ("Ada", "The next pupil at her desk"):
        ada.put("/api/nickname", params={"name": nickname})
    assert not ada.get("/api/library").json()["needs_nickname"]
    assert [item["author"][:5] for item in bob.get("/api/demos").json()] == ["Guest", "Ada"]
    assert len(bob.get("/api/demos?search=ada").json()) == 1


def test_non_loopback_tokens_are_printed_and_persist(tmp_path):
    assert configure_access("localhost", "127.0.0.1", 8000, tmp_path)[0].tokens is None
    access, _, banner = configure_access("0.0.0.0", "0.0.0.0", 8000, tmp_path)
    tokens = re.findall(r":8000/\?token=(\w+)", banner)
    assert [access.tokens.get_role(token) for token in tokens] == ["guest", "owner"]
    assert configure_access("::", "::", 8000, tmp_path)[0].tokens == access.tokens
    assert (tmp_path / "links.txt").stat().st_mode & 0o077 == 0
