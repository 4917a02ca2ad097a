"""Access control. Beyond loopback or behind a proxy, a request needs an access token."""

import hashlib
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from lab.apps.server.error_responses import make_error_response
from lab.errors import LabError
from lab.library.items import MAX_NICKNAME_LENGTH, OWNER, User, clean_name

_COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600


@dataclass(frozen=True)
class AccessTokens:
    """The tokens in the guest link and the owner link."""

    guest: str
    owner: str

    @classmethod
    def load_or_create(cls, directory: Path) -> AccessTokens:
        """Return the tokens stored in `directory`, and create them on first use.

        They persist across restarts, so that distributed links stay valid.
        """
        path = directory / "links.txt"
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                if not file.tell():
                    file.write(f"{secrets.token_hex(16)}\n{secrets.token_hex(16)}\n".encode())
                file.seek(0)
                tokens = re.findall(rb"[0-9a-f]{32}", file.read())
        except OSError as error:
            raise LabError(
                f"Cannot store the access tokens in {path}: {error.strerror}."
            ) from error
        if len(tokens) != 2:
            raise LabError(f"{path} is damaged. Delete it to generate new access tokens.")
        return cls(*(token.decode() for token in tokens))

    def get_role(self, token: str) -> str | None:
        """Return "guest" or "owner" for a valid `token`, and otherwise None."""
        for role, expected_token in vars(self).items():
            if secrets.compare_digest(token.encode(errors="replace"), expected_token.encode()):
                return role
        return None


@dataclass(frozen=True)
class AccessControl:
    """Middleware that sets `request.state.user`, or rejects an unauthenticated request."""

    tokens: AccessTokens | None = None
    """None if the server is on loopback, where every client is the owner."""

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if self.tokens and request.url.path == "/" and "token" in request.query_params:
            return self._log_in(request, self.tokens)
        request.state.user = self._identify_user(request)
        if request.state.user is None:
            return _make_unauthorised_response(request)
        return await call_next(request)

    def set_nickname(self, request: Request, response: Response, nickname: str) -> None:
        self._set_cookie(request, response, "nickname", quote(nickname, safe=""))

    def _log_in(self, request: Request, tokens: AccessTokens) -> Response:
        """Move the URL's token into a cookie, and redirect to the URL without it."""
        token = request.query_params["token"]
        if not tokens.get_role(token):
            return _make_unauthorised_response(request)
        query = request.url.remove_query_params("token").query
        response = RedirectResponse(f"./?{query}" if query else "./", 303)
        # Without a path, the cookie is scoped to the page's directory, under any proxy prefix.
        set_cookie = partial(self._set_cookie, request, response, path=None)
        if self._identify_user(request) != OWNER:  # The owner may open the guest link too.
            set_cookie("token", token)
        if not self._get_cookie(request, "visitor"):
            set_cookie("visitor", secrets.token_hex(16))
        return response

    def _identify_user(self, request: Request) -> User | None:
        role = self.tokens.get_role(self._get_cookie(request, "token")) if self.tokens else "owner"
        if role != "guest":
            return OWNER if role else None
        user_key = _hash_text(self._get_cookie(request, "visitor"))
        try:
            nickname = unquote(self._get_cookie(request, "nickname"))
            return User(user_key, clean_name(nickname, MAX_NICKNAME_LENGTH))
        except LabError:
            return User(user_key)

    def _get_cookie(self, request: Request, name: str) -> str:
        return request.cookies.get(self._get_cookie_name(name), "")

    def _set_cookie(
        self, request: Request, response: Response, name: str, value: str, path: str | None = "/"
    ) -> None:
        response.set_cookie(
            self._get_cookie_name(name),
            value,
            _COOKIE_MAX_AGE_SECONDS,
            path=path,
            secure=request.url.scheme == "https",
            httponly=True,
        )

    def _get_cookie_name(self, name: str) -> str:
        """Return a name that is unique to this server, as ports share their cookies."""
        return f"skyline-{name}-{_hash_text(self.tokens.guest if self.tokens else '')[:8]}"


def _make_unauthorised_response(request: Request) -> Response:
    message = "This lab is private. Open the link that its owner gave you."
    if request.url.path.startswith("/api/"):
        return make_error_response(401, message)
    return Response(message, 401, media_type="text/plain")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
