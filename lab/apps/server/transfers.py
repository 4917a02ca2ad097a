"""File uploads and downloads."""

import re
from typing import Any
from urllib.parse import quote

from fastapi import HTTPException, Request, Response

from lab.library.item_formats import BINARY_MEDIA_TYPE
from lab.library.runs import ActorFormat, convert_actor

_BINARY_CONTENT = {BINARY_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}
FILE_REQUEST_SPEC: dict[str, Any] = {
    "openapi_extra": {"requestBody": {"required": True, "content": _BINARY_CONTENT}}
}
FILE_RESPONSE_SPEC: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {"description": "The file", "content": _BINARY_CONTENT | {"application/json": {}}}
    },
}


async def receive_file(request: Request, limit: int, source_name: str) -> bytes:
    """Return the raw body, whatever its content type. Respond with 413 beyond `limit` bytes."""
    size_error = HTTPException(413, f"{source_name} is larger than the limit of {limit >> 20} MB.")
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise size_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise size_error
    return bytes(body)


def make_attachment(
    name: str, suffix: str, file_bytes: bytes, media_type: str = BINARY_MEDIA_TYPE
) -> Response:
    """Return a download of `file_bytes`, with a file name that is sanitised from `name`."""
    file_name = (re.sub(r'[\\/:*?"<>|]', "_", name).lstrip(". -")[:100] or "unnamed") + suffix
    ascii_name = re.sub(r"[^\w .,()-]", "_", file_name, flags=re.ASCII)
    encoded_name = quote(file_name, safe="")
    disposition = f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{encoded_name}"
    return Response(file_bytes, media_type=media_type, headers={"Content-Disposition": disposition})


def make_actor_attachment(name: str, file_bytes: bytes, file_format: ActorFormat) -> Response:
    return make_attachment(name, f".{file_format}", convert_actor(file_bytes, file_format))
