"""Maps exceptions to HTTP responses, each with the body `{"detail": "message"}`."""

import json

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel

from cellsense_live.core.errors import CellSenseError

_MAX_VALIDATION_ERRORS = 20


class ErrorResponse(BaseModel):
    detail: str


class NotFoundError(CellSenseError):
    """The requested resource does not exist: status 404."""


class StaleResultError(CellSenseError):
    """The inputs of the requested result have changed since it was computed: status 409."""


_STATUS_CODES: dict[type[CellSenseError], int] = {NotFoundError: 404, StaleResultError: 409}


def build_error_response(status_code: int, detail: str) -> Response:
    """Return an `ErrorResponse` with the message `detail` and the HTTP status `status_code`."""
    headers = {"WWW-Authenticate": "Bearer"} if status_code == 401 else None
    # json.dumps escapes to ASCII, which matters because `detail` may quote lone surrogates.
    return Response(json.dumps({"detail": detail}), status_code, headers, "application/json")


def register_error_handlers(app: FastAPI) -> None:
    """Make `app` respond to `CellSenseError`, `OSError` and invalid requests with a 4xx status."""

    @app.exception_handler(CellSenseError)
    async def handle_user_error(request: Request, error: CellSenseError) -> Response:
        return build_error_response(_STATUS_CODES.get(type(error), 400), str(error))

    @app.exception_handler(OSError)
    async def handle_os_error(request: Request, error: OSError) -> Response:
        target = error.filename or "the disk"
        return build_error_response(409, f"Cannot use {target}: {error.strerror}.")

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        messages = (
            f"{'.'.join(map(str, detail['loc'][1:] or detail['loc']))[:200]}: {detail['msg']}."
            for detail in error.errors()[:_MAX_VALIDATION_ERRORS]
        )
        return build_error_response(422, "\n".join(messages))
