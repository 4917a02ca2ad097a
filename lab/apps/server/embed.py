"""The routes of the embedded player, which is the only page that other sites may frame."""

import re
from threading import Lock

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from lab.apps.server.assets import Site
from lab.apps.worker.replays import build_default_replay
from lab.formats.model_files import find_shipped_models
from lab.library.errors import NotFoundError
from lab.library.item_formats import BINARY_MEDIA_TYPE
from lab.library.runs import extract_actor
from lab.library.store import Library

LIBRARY_REF_PATTERN = r"([0-9a-f]{32})(?:-(last|best))?"
"""A library model's id, or a run's id and one of its actors."""


def allow_framing(security_policy: str) -> str:
    """Return the Content-Security-Policy `security_policy` without its `frame-ancestors`."""
    return re.sub(r"; frame-ancestors [^;]*", "", security_policy)


def create_embed_router(site: Site, library: Library, security_policy: str) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    evaluation_lock = Lock()  # Games are not thread-safe, and readers share the cached result.

    @router.api_route("/embed.html", methods=["GET", "HEAD"])
    def get_embed_page() -> Response:
        headers = {
            "Content-Security-Policy": allow_framing(security_policy),
            "Cross-Origin-Resource-Policy": "cross-origin",
        }
        return HTMLResponse(site.render("embed.html", assets=site.read_assets()), headers=headers)

    # These are under /api/, so that only the lab's own pages can request them.
    @router.get("/api/embed/{ref:path}.bin")
    def get_replay(ref: str, level: str = "") -> Response:
        name, file_bytes = _read_model(library, ref)
        with evaluation_lock:
            replay = build_default_replay(file_bytes, name, ref in find_shipped_models(), level)
        return Response(replay, media_type=BINARY_MEDIA_TYPE)

    @router.get("/api/embed/{ref:path}.safetensors")
    def get_model(ref: str) -> Response:
        return Response(_read_model(library, ref)[1], media_type=BINARY_MEDIA_TYPE)

    return router


def _read_model(library: Library, ref: str) -> tuple[str, bytes]:
    """Return the name and file of a shipped model, or of a library item by its ref or name."""
    if file := find_shipped_models().get(ref):
        return ref, file.read_bytes()
    if not (match := re.fullmatch(LIBRARY_REF_PATTERN, ref)):
        return _read_model(library, _find_ref_by_name(library, ref))
    if not match[2]:
        return library.read_file("models", ref)
    name, checkpoint = library.read_file("runs", match[1])
    return name, extract_actor(checkpoint, "best" if match[2] == "best" else "last")


def _find_ref_by_name(library: Library, name: str) -> str:
    items = [*library.list_items("models"), *library.list_items("runs")]
    refs = [
        item["id"] if item["kind"] == "models" else f"{item['id']}-last"
        for item in items
        if item["name"] == name
    ]
    if len(refs) != 1:
        hint = f"Use one of these instead: {', '.join(refs)}." if refs else ""
        raise NotFoundError(f"The library has {len(refs)} models named {name!r:.80}. {hint}")
    return refs[0]
