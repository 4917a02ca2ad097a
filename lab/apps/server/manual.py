"""Serves the manual's site at /manual/, from the archive that the build writes."""

from io import BytesIO
from pathlib import PurePosixPath
from zipfile import ZipFile

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from lab.apps.server.assets import MEDIA_TYPES, Site

MANUAL_ASSET = "manual.zip"


def read_manual_files(site: Site) -> dict[str, bytes]:
    """Return the manual's files by their path relative to the page, such as manual/index.html."""
    with _open_archive(site) as archive:
        return {f"manual/{name}": archive.read(name) for name in archive.namelist()}


def create_manual_router(site: Site, content_security_policy: str) -> APIRouter:
    """Return the manual's routes. They add inline styles to `content_security_policy`."""
    router = APIRouter(include_in_schema=False)
    # The theme's search dialog creates style elements. Inline scripts remain forbidden.
    policy = content_security_policy.replace("style-src", "style-src 'unsafe-inline'")

    @router.get("/manual")
    def redirect_to_index() -> Response:
        return RedirectResponse("manual/index.html")

    @router.api_route("/manual/{name:path}", methods=["GET", "HEAD"])
    def get_manual_file(name: str) -> Response:
        with _open_archive(site) as archive:
            if name not in archive.namelist():
                raise HTTPException(404, "The manual has no such page. Its index is at /manual.")
            content = archive.read(name)
        media_type = MEDIA_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
        return Response(content, headers={"Content-Security-Policy": policy}, media_type=media_type)

    return router


def _open_archive(site: Site) -> ZipFile:
    return ZipFile(BytesIO(site.read_asset(site.read_assets()[MANUAL_ASSET]["url"])))
