"""Converts errors to JSON responses with the message in `detail`."""

from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from lab.errors import LabError
from lab.library.errors import STATUS_CODES


@dataclass
class ErrorBody:
    """An error response. `detail` describes the cause."""

    detail: str


def make_error_response(status: int, detail: str) -> Response:
    # A message may quote lone surrogates from a JSON file, which UTF-8 cannot encode.
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


def register_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(LabError)
    async def handle_lab_error(_: Request, error: LabError) -> Response:
        return make_error_response(STATUS_CODES.get(type(error), 422), str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        causes = (f"{cause['loc'][-1]}: {cause['msg']}." for cause in error.errors())
        return make_error_response(422, " ".join(causes))

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: Request, error: ClientDisconnect) -> Response:
        return make_error_response(400, "The client disconnected during the upload.")
