"""The FastAPI application: the REST routes and the dashboard's files, behind access control."""

import json
import mimetypes
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from cellsense_api.service.access_control import AccessControlMiddleware
from cellsense_api.service.errors import ErrorResponse, register_error_handlers
from cellsense_api.service.routes import (
    annotations,
    census,
    clusters,
    files,
    frames,
    jobs,
    layouts,
    management,
    microscopes,
    models,
    results,
    run_setup,
    runs,
    system,
    tracks,
)
from cellsense_api.service.state import ServiceState
from cellsense_api.service.uploads import MAX_UPLOAD_BYTES

MAX_BODY_BYTES = 2 * 2**20

_DASHBOARD_DIRECTORY = Path(__file__).parents[1] / "dashboard"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# Routes are matched in order, so `runs`, which has the polled endpoints, is first.
_ROUTE_MODULES = (
    runs,
    results,
    frames,
    tracks,
    census,
    clusters,
    annotations,
    microscopes,
    system,
    models,
    files,
    layouts,
    jobs,
    run_setup,
    management,
)


def create_app(data_path: Path, *, token: str | None = None, hosts: Iterable[str] = ()) -> FastAPI:
    """Create the application. Its supervisor pool runs for the duration of the ASGI lifespan.

    Parameters
    ----------
    data_path
        The data directory, which is created if it is missing.
    token
        The bearer token that API requests must send, or None for no authentication.
    hosts
        The accepted host names besides `localhost`.
    """
    service = ServiceState(data_path, token)

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.supervisors.start()
        try:
            yield
        finally:
            service.close()

    app = FastAPI(
        title="CellSense Live",
        version=version("cellsense-live"),
        lifespan=manage_lifespan,
        docs_url=None,  # Swagger UI and ReDoc load their scripts from the internet
        redoc_url=None,
        responses={"4XX": {"model": ErrorResponse, "description": "Rejected, with the reason."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for module in _ROUTE_MODULES:
        app.include_router(module.router, prefix="/api/v1")
    register_error_handlers(app)
    generate_openapi = app.openapi

    def generate_portable_openapi() -> Any:
        return json.loads(json.dumps(generate_openapi()), object_hook=_convert_tuple_schema)

    app.openapi = generate_portable_openapi  # type: ignore[method-assign]

    @app.get("/", include_in_schema=False)
    async def get_dashboard() -> FileResponse:
        return FileResponse(_DASHBOARD_DIRECTORY / "index.html", media_type="text/html")

    # Windows reads media types from its registry, where other programs often set wrong ones.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=_DASHBOARD_DIRECTORY))
    app.add_middleware(_limit_body_size)
    app.add_middleware(AccessControlMiddleware, token=token, hosts=hosts)
    return app


def _limit_body_size(app: ASGIApp) -> ASGIApp:
    """Wrap `app` in a limit of `MAX_UPLOAD_BYTES` for uploads, and `MAX_BODY_BYTES` otherwise."""
    upload_app = RequestBodyLimitMiddleware(app, MAX_UPLOAD_BYTES)
    default_app = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        is_upload = scope.get("path") == "/api/v1/uploads"
        await (upload_app if is_upload else default_app)(scope, receive, send)

    return dispatch_request


def _convert_tuple_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Replace `prefixItems`, which many OpenAPI tools misread. All our tuples are homogeneous."""
    if item_schemas := schema.pop("prefixItems", None):
        schema["items"] = item_schemas[0]
    return schema
