"""The FastAPI application, and the default headers of every response."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware

import lab
from lab.apps.server.access import AccessControl
from lab.apps.server.api import create_api_router
from lab.apps.server.assets import SITE_ROOT, Site
from lab.apps.server.embed import create_embed_router
from lab.apps.server.error_responses import register_error_handlers
from lab.apps.server.manual import create_manual_router
from lab.apps.server.origins import AllowedHosts, OriginGuard
from lab.library.store import Library

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; "
    "connect-src 'self'; style-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-src 'self'; frame-ancestors 'none'"
)
DEFAULT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKENS = AccessControl()
_LOOPBACK_ONLY = AllowedHosts()


def create_app(
    data: Path,
    site: Path = SITE_ROOT,
    access: AccessControl = _NO_TOKENS,
    addresses: AllowedHosts = _LOOPBACK_ONLY,
) -> FastAPI:
    """Create the application.

    Args:
        data: The library's directory.
        site: The directory that contains the built page.
        access: The authentication middleware.
        addresses: The host names and public URL to accept requests for.
    """
    # FastAPI's own documentation pages load external scripts, which the CSP forbids.
    app = FastAPI(title="Skyline Lab", version=lab.__version__, docs_url=None, redoc_url=None)
    app.router.redirect_slashes = False  # Its URLs lack the prefix. OriginGuard redirects instead.
    if addresses.public:
        app.servers = [{"url": f"{addresses.public.prefix}/"}]
    app.include_router(Site(site).create_router())
    app.include_router(create_manual_router(Site(site), CONTENT_SECURITY_POLICY))
    app.state.library = Library(data)
    app.include_router(create_embed_router(Site(site), app.state.library, CONTENT_SECURITY_POLICY))
    app.include_router(create_api_router(app.state.library, access))
    register_error_handlers(app)
    # Built files are precompressed, so the fastest level is enough for the other responses.
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.middleware("http")(access)
    app.add_middleware(OriginGuard, addresses=addresses)
    app.middleware("http")(_add_default_headers)
    return app


async def _add_default_headers(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await call_next(request)
    for name, value in DEFAULT_HEADERS.items():
        response.headers.setdefault(name, value)
    return response
