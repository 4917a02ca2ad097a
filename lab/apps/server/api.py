"""The library's API: the routes for the whole library, and the router that includes all others."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from lab.apps.server.access import AccessControl
from lab.apps.server.actors import create_actor_router
from lab.apps.server.error_responses import ErrorBody
from lab.apps.server.items import (
    ITEM_LIST_SCHEMA,
    ITEM_SCHEMA,
    OWNER_ONLY,
    Name,
    Paging,
    Upload,
    UploadHandler,
    create_item_router,
    make_list_response,
)
from lab.apps.server.transfers import FILE_REQUEST_SPEC
from lab.library.item_formats import ITEM_FORMATS, MAX_FILE_BYTES, validate_any_file
from lab.library.items import MAX_NICKNAME_LENGTH, OWNER, Item, User, clean_name
from lab.library.rules import Overview
from lab.library.store import Library


def create_api_router(library: Library, access: AccessControl) -> APIRouter:
    error_spec = {"model": ErrorBody, "description": "An error, with its cause"}
    router = APIRouter(prefix="/api", responses={"default": error_spec})
    upload_handler = UploadHandler(library)
    for kind in ITEM_FORMATS:
        router.include_router(create_item_router(library, upload_handler, kind))
    router.include_router(create_actor_router(library))

    @router.get("/library", tags=["library"])
    def get_overview(request: Request) -> Overview:
        """Return your role and nickname, and the library's usage.

        `counts` has the number of items of each kind and in the bin. `used` and `limit` are in
        bytes.
        """
        return library.get_overview(request.state.user)

    @router.post("/library", tags=["library"], response_model=ITEM_SCHEMA, **FILE_REQUEST_SPEC)
    async def add_file(upload: Annotated[Upload, Depends()]) -> Item:
        """Add the file in the request body, and detect its kind from its contents.

        The `X-Outcome` header has the same values as in the routes for each kind.
        """
        return await upload_handler.add_upload(
            upload, "The file", MAX_FILE_BYTES, validate_any_file
        )

    @router.get("/bin", tags=["library"], response_model=ITEM_LIST_SCHEMA, dependencies=OWNER_ONLY)
    def list_bin(paging: Annotated[Paging, Depends()]) -> Response:
        """List the deleted items, newest first. Only the owner may do this."""
        return make_list_response(library, "bin", paging)

    @router.delete("/bin", tags=["library"], status_code=204, dependencies=OWNER_ONLY)
    def empty_bin() -> None:
        """Erase all items in the bin permanently. Only the owner may do this."""
        library.empty_bin()

    @router.put("/nickname", tags=["library"], status_code=204)
    def set_nickname(request: Request, response: Response, name: Name) -> None:
        """Set a guest's author name for future items, and for those added without a nickname."""
        nickname, user = clean_name(name, MAX_NICKNAME_LENGTH), request.state.user
        if user != OWNER:
            library.assign_author(User(user.key, nickname))
        access.set_nickname(request, response, nickname)

    return router
