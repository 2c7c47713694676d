"""The service itself: health, browser sessions and capabilities."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from cellsense_api.service.access_control import SESSION_COOKIE, derive_session_key
from cellsense_api.service.dependencies import ServiceDependency
from cellsense_api.service.uploads import MAX_UPLOAD_BYTES, UPLOAD_SUFFIXES
from cellsense_live.learn.methods import METHODS

router = APIRouter(tags=["service"])

_VERSION = version("cellsense-live")
_SESSION_LIFETIME_S = 30 * 86400


class HealthResponse(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = _VERSION


class ExportFormatResponse(BaseModel):
    name: str
    description: str
    needs_images: bool


class AboutResponse(BaseModel):
    data: str = Field(description="The data directory.")
    methods: list[str]
    formats: list[ExportFormatResponse]
    max_upload_bytes: int = Field(default=MAX_UPLOAD_BYTES, description="Of one file.")
    upload_suffixes: tuple[str, ...] = UPLOAD_SUFFIXES


@router.get("/health")
async def get_health() -> HealthResponse:
    """Return the version. This endpoint needs no token."""
    return HealthResponse()


@router.post("/session", status_code=204)
def open_session(service: ServiceDependency, response: Response) -> None:
    """Exchange the token for a cookie, with which a browser can also load images and downloads."""
    if service.token:
        response.set_cookie(
            SESSION_COOKIE,
            derive_session_key(service.token),
            max_age=_SESSION_LIFETIME_S,
            path="/api",
            httponly=True,
            samesite="strict",
        )


@router.get("/about")
def get_about(service: ServiceDependency) -> AboutResponse:
    """Return the data directory, the learning methods and the export formats."""
    from cellsense_live.export.formats import FORMATS  # deferred: it imports pandas

    return AboutResponse(
        data=str(service.data_directory.path),
        methods=list(METHODS),
        formats=[
            ExportFormatResponse(
                name=name, description=format.description, needs_images=format.needs_images
            )
            for name, format in FORMATS.items()
        ],
    )
