"""Serves the page and its built files."""

import json
import re
from pathlib import Path
from typing import NotRequired, TypedDict

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.templating import Jinja2Templates

from lab.errors import LabError

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[2]
# An installed wheel carries static/ and web/ inside the package; a checkout has them beside it.
SITE_ROOT = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "static").is_dir() else _PACKAGE_DIRECTORY.parent
)

# The system's MIME table can be wrong, and browsers reject a module with the wrong type.
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".map": "application/json",
    ".mjs": "text/javascript",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".wasm": "application/wasm",
    ".whl": "application/zip",
    ".woff2": "font/woff2",
    ".zip": "application/zip",
}
# This is safe because a built file's directory is named by its content hash.
CACHE_FOREVER = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
# The sandbox is the only built document. Its meta tag has all but these header-only directives.
SANDBOX_POLICY = {"Content-Security-Policy": "sandbox allow-scripts; frame-ancestors 'self'"}


class Asset(TypedDict):
    url: str
    bytes: int
    packed: NotRequired[str]
    """The URL of the gzipped file on a static site."""


class Site:
    """The built page in `root`, which contains static/built/ and web/templates/."""

    def __init__(self, root: Path) -> None:
        self._build_directory = root / "static" / "built"
        self._manifest = self._build_directory / "manifest.json"
        if not self._manifest.exists():
            raise LabError(f"The page is not built: run `make build` or build_wasm.py in {root}.")
        self._templates = Jinja2Templates(root / "web" / "templates")

    def render(self, template: str, **values: object) -> str:
        """Render `template` with `values`. Pages find built files at `assets[name].url`."""
        return self._templates.get_template(template).render(values)

    def read_asset(self, url: str) -> bytes:
        return (self._build_directory / url.removeprefix("static/")).read_bytes()

    def create_router(self) -> APIRouter:
        router = APIRouter(include_in_schema=False)

        @router.api_route("/", methods=["GET", "HEAD"])
        def get_index_page() -> Response:
            return HTMLResponse(self.render("index.html", assets=self.read_assets()))

        @router.get("/docs")
        def get_docs_page() -> Response:
            return HTMLResponse(self.render("docs.html", assets=self.read_assets()))

        @router.get("/docs.js")
        def get_docs_script() -> Response:
            return Response(self.render("docs.js"), media_type=MEDIA_TYPES[".js"])

        @router.api_route("/static/{directory}/{name}", methods=["GET", "HEAD"])
        def get_built_file(request: Request, directory: str, name: str) -> Response:
            path = self._find_asset(directory, name)
            headers, media_type = CACHE_FOREVER, MEDIA_TYPES[path.suffix]
            if path.suffix == ".html":
                headers = headers | SANDBOX_POLICY
            if "gzip" in request.headers.get("Accept-Encoding", ""):
                path = path.with_name(f"{name}.gz")
                headers = headers | {"Content-Encoding": "gzip"}
            return FileResponse(path, headers=headers, media_type=media_type)

        return router

    def read_assets(self) -> dict[str, Asset]:
        """Return the assets by name. The manifest is reread, so a rebuild needs no restart."""
        return {
            name: {"url": f"static/{asset['path']}", "bytes": asset["bytes"]}
            for name, asset in json.loads(self._manifest.read_bytes()).items()
        }

    def _find_asset(self, directory: str, name: str) -> Path:
        path = self._build_directory / directory / name
        is_valid = re.fullmatch(r"[0-9a-f]{16}/[\w.+-]{1,200}", f"{directory}/{name}", re.ASCII)
        if not (is_valid and path.suffix in MEDIA_TYPES and path.is_file()):
            raise HTTPException(404, "No such file. If the lab was updated, reload the page.")
        return path
