"""The routes that all kinds of item share."""

from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, Query, Request, Response

from lab.apps.server.transfers import (
    FILE_REQUEST_SPEC,
    FILE_RESPONSE_SPEC,
    make_attachment,
    receive_file,
)
from lab.library.errors import ForbiddenError
from lab.library.item_formats import ITEM_FORMATS
from lab.library.items import (
    MAX_NAME_LENGTH,
    MAX_SEARCH_LENGTH,
    OWNER,
    Collection,
    Item,
    Kind,
    ValidatedFile,
    get_singular_name,
)
from lab.library.rules import ItemState
from lab.library.store import Library

Name = Annotated[str, Query(max_length=MAX_NAME_LENGTH)]
_NON_NEGATIVE_QUERY = Query(ge=0, lt=2**31)


# `facts` is an open dictionary, so that responses return it as stored, without validation.
ITEM_SCHEMA: Any = make_dataclass(
    "Item", (Item.__annotations__ | {"facts": dict[str, object]}).items()
)
ITEM_LIST_SCHEMA = list[ITEM_SCHEMA]


async def _require_owner(request: Request) -> None:
    if request.state.user != OWNER:
        raise ForbiddenError("Only the library's owner may do that.")


OWNER_ONLY = [Depends(_require_owner)]


@dataclass
class Paging:
    """The query parameters of a list route."""

    request: Request
    search: Annotated[
        str,
        Query(max_length=MAX_SEARCH_LENGTH, description="Words in the name, author, game or level"),
    ] = ""
    game: Annotated[str, Query(max_length=MAX_SEARCH_LENGTH)] = ""
    offset: Annotated[int, _NON_NEGATIVE_QUERY] = 0
    limit: Annotated[int | None, _NON_NEGATIVE_QUERY] = None
    mine: Annotated[bool, Query(description="Only the items that you added")] = False


def make_list_response(library: Library, collection: Collection, paging: Paging) -> Response:
    query = dict(vars(paging))
    items_json, total_count = library.query_page(
        collection, user=query.pop("request").state.user, **query
    )
    return Response(
        items_json, media_type="application/json", headers={"X-Total-Count": str(total_count)}
    )


@dataclass
class Upload:
    """The parameters of an upload route."""

    request: Request
    response: Response
    name: Name = ""
    automatic: Annotated[bool, Query(description="If true, never restore a deleted item")] = False


class UploadHandler:
    """Validates uploads on a few dedicated threads, so that other requests are not blocked."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._validation_limiter = CapacityLimiter(2)

    async def add_upload(
        self,
        upload: Upload,
        source_name: str,
        max_bytes: int,
        validate: Callable[[bytes, str], ValidatedFile],
    ) -> Item:
        """Read at most `max_bytes` of the body, check it with `validate`, and store it."""
        file_bytes = await receive_file(upload.request, max_bytes, source_name)
        validated_file = await to_thread.run_sync(
            validate, file_bytes, source_name, limiter=self._validation_limiter
        )
        arguments = validated_file, upload.name, upload.request.state.user, upload.automatic
        result = await to_thread.run_sync(self._library.add_item, *arguments)
        upload.response.headers["X-Outcome"] = result["outcome"]
        return result


def create_item_router(library: Library, upload_handler: UploadHandler, kind: Kind) -> APIRouter:
    router, item_format = APIRouter(prefix=f"/{kind}", tags=[kind]), ITEM_FORMATS[kind]

    @router.get("", response_model=ITEM_LIST_SCHEMA)
    def list_items(paging: Annotated[Paging, Depends()]) -> Response:
        """List the items, newest first. The `X-Total-Count` header has the number of matches."""
        return make_list_response(library, kind, paging)

    @router.post("", response_model=ITEM_SCHEMA, **FILE_REQUEST_SPEC)
    async def add_upload(upload: Annotated[Upload, Depends()]) -> Item:
        """Add the file in the request body.

        An identical file is stored once, and a run replaces its earlier state. The `X-Outcome`
        header is `added`, `updated`, `restored`, `held` (you added this file before) or `duplicate`
        (another user added it).
        """
        return await upload_handler.add_upload(
            upload, f"The {get_singular_name(kind)}", item_format.max_bytes, item_format.validate
        )

    if kind != "models":  # Models have a `format` parameter, so their route is in actors.py.

        @router.get("/{id}", **FILE_RESPONSE_SPEC)
        def download_item(id: str) -> Response:
            """Download the file exactly as it was added."""
            name, file_bytes = library.read_file(kind, id)
            return make_attachment(name, item_format.suffix, file_bytes, item_format.media_type)

    @router.get("/{id}/item", response_model=ITEM_SCHEMA)
    def get_item(id: str) -> Item:
        """Return the item's name, author, time, size and metadata."""
        return library.get_item(kind, id)

    @router.get("/{id}/state")
    def get_state(id: str) -> ItemState:
        """Return whether the item is `kept`, `binned`, `erased` or `absent`."""
        return library.get_state(kind, id)

    @router.patch("/{id}", status_code=204, dependencies=OWNER_ONLY)
    def rename_item(id: str, name: Name) -> None:
        """Rename the item. Only the owner may do this."""
        library.rename_item(kind, id, name)

    @router.delete("/{id}", status_code=204, dependencies=OWNER_ONLY)
    def move_to_bin(id: str) -> None:
        """Move the item to the bin. Only the owner may do this."""
        library.set_deleted(kind, id, True)

    @router.post("/{id}/restore", status_code=204, dependencies=OWNER_ONLY)
    def restore_item(id: str) -> None:
        """Restore the item from the bin. Only the owner may do this."""
        library.set_deleted(kind, id, False)

    return router
