"""The hosts that the server accepts, and the middleware that rejects cross-origin requests."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from lab.apps.server.error_responses import make_error_response
from lab.errors import LabError

_URL_PATTERN = re.compile(
    r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?((?:/[^/?#\\]+)*)/?",
    re.IGNORECASE | re.ASCII,
)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_RESERVED_PATHS = ("api", "docs", "manual", "static")


@dataclass(frozen=True)
class PublicUrl:
    """The URL that browsers use to reach the server through a proxy or a port mapping."""

    scheme: str
    host: str
    port: int
    prefix: str
    """The path prefix, such as "/lab", or an empty string."""

    @classmethod
    def parse(cls, text: str) -> PublicUrl:
        """Parse the value of --public-url. Raise LabError if it is invalid."""
        match = _URL_PATTERN.fullmatch(text.strip())
        if not match or int(match[3] or 0) > 65535:
            raise LabError(
                "--public-url must be the address that a browser opens, such as "
                f"https://example.org/lab/, with no user name or query, not {text!r}."
            )
        scheme, prefix = match[1].lower(), unquote(match[4])
        # With a reserved prefix, it is ambiguous whether a proxy has already stripped it.
        if prefix and prefix.split("/")[1] in _RESERVED_PATHS:
            raise LabError(
                f"--public-url cannot use {prefix}, which conflicts with one of the lab's own "
                "routes."
            )
        return cls(scheme, match[2].lower(), int(match[3] or _DEFAULT_PORTS[scheme]), prefix)

    @property
    def origin(self) -> str:
        """The value that browsers send in the Origin header."""
        port_suffix = "" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.host}{port_suffix}"

    def __str__(self) -> str:
        return f"{self.origin}{quote(self.prefix, safe='/@:')}/"


@dataclass(frozen=True)
class AllowedHosts:
    """The hosts that the server accepts in addition to localhost and loopback addresses."""

    names: tuple[str, ...] = ()
    any_ip: bool = False
    public: PublicUrl | None = None

    def has_host(self, host: str) -> bool:
        """Return whether `host` is allowed. An unknown name may be a DNS rebinding attack."""
        if host in ("localhost", *map(str.lower, self.names), self.public and self.public.host):
            return True
        try:
            address = ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
        except ValueError:
            return False
        return address.is_loopback or self.any_ip


@dataclass(frozen=True)
class OriginGuard:
    """Middleware that rejects cross-origin requests and strips the public path prefix."""

    app: ASGIApp
    addresses: AllowedHosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = self._check_request(scope) if scope["type"] == "http" else None
        await (response or self.app)(scope, receive, send)

    def _check_request(self, scope: Scope) -> Response | None:
        """Return an error or a redirect, or None to pass the request on. It modifies `scope`."""
        headers, public_url = Request(scope).headers, self.addresses.public
        authority = headers.get("Host", "").lower()
        host = parse_host(authority)
        if not self.addresses.has_host(host):
            return make_error_response(403, _format_unknown_host_error(host))
        allowed_origins = {f"{scheme}://{authority}" for scheme in _DEFAULT_PORTS}
        if public_url:
            if host == public_url.host:
                # A proxy may drop the port, and another port or scheme is another website.
                scope["scheme"], allowed_origins = public_url.scheme, set()
            allowed_origins.add(public_url.origin)
            if (
                scope["path"] == public_url.prefix
            ):  # The page's relative URLs need a trailing slash.
                query = scope["query_string"].decode("latin-1")
                return RedirectResponse(f"{public_url}?{query}".removesuffix("?"))
            if scope["path"].startswith(f"{public_url.prefix}/"):
                scope["path"] = scope["path"].removeprefix(public_url.prefix)
        if "Origin" in headers and headers["Origin"] not in allowed_origins:
            return make_error_response(403, _format_unknown_host_error(headers["Origin"]))
        # An image or a link sends no Origin. Links are allowed to the page, but not to the API.
        is_cross_origin = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if is_cross_origin and scope["path"].startswith("/api/"):
            return make_error_response(403, "Cross-origin requests to this lab are not allowed.")
        return _redirect_trailing_slash(scope)


def _redirect_trailing_slash(scope: Scope) -> Response | None:
    """Redirect /docs/ to ../docs. A relative URL stays within any prefix that a proxy adds."""
    if not (match := re.search(r"/([^/]+)/\Z", scope["path"])):
        return None
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse(f"../{quote(match[1])}?{query}".removesuffix("?"))


def parse_host(authority: str) -> str:
    """Return the Host header `authority` in lower case, without its port."""
    return re.sub(r":[0-9]*$", "", authority.lower())


def _format_unknown_host_error(address: str) -> str:
    return (
        f"This lab accepts requests only for the address that it printed, not for {address:.100}. "
        "To use a proxy or another host name, start it with --public-url."
    )
