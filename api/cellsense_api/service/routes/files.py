"""The input files of the data directory: videos, track tables and plate layouts."""

from dataclasses import asdict
from typing import Literal

from anyio import to_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from cellsense_api.service.data_directory import ResourceName
from cellsense_api.service.dependencies import FileNameQuery, ServiceDependency
from cellsense_api.service.frame_rendering import encode_data_url
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody
from cellsense_api.service.uploads import build_upload_path, check_upload_space, store_upload
from cellsense_hardware.plan.schema import LabelText
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import is_track_table

router = APIRouter(tags=["files"])

_THUMBNAIL_SIDE_PX = 256


class InputFileResponse(BaseModel):
    name: str
    kind: Literal["video", "table"]


class UploadResponse(BaseModel):
    name: str = Field(description="Relative to the data directory.")


class PreviewRequest(RequestBody):
    file: ResourceName
    channel: LabelText | None = None
    z: int | None = Field(None, ge=1, le=100_000)
    time_axis: LabelText | None = None


class PositionPreview(BaseModel):
    name: str
    well: str | None
    frame_count: int = Field(description="Missing frames included.")
    missing_frame_count: int
    track_count: int | None = Field(description="Null for a video.")


class PreviewResponse(BaseModel):
    kind: Literal["video", "tracks"]
    positions: list[PositionPreview]
    channel_names: list[str]
    z_count: int
    pixel_size_um: float | None = Field(description="Null if the file states none.")
    interval_s: float | None
    thumbnail: str | None = Field(description="The first frame as a JPEG, in a data URL.")


@router.get("/files")
def list_files(
    service: ServiceDependency, paginator: PaginatorDependency
) -> Page[InputFileResponse]:
    """List the videos, directories of frames and tables in the data directory."""
    return paginator.paginate(
        [
            InputFileResponse(name=name, kind="table" if is_track_table(path) else "video")
            for name, path in service.data_directory.list_files().items()
        ]
    )


@router.put("/uploads", status_code=201)
async def upload_file(
    request: Request, service: ServiceDependency, name: FileNameQuery
) -> UploadResponse:
    """Store the request's body as the file `name`, a relative path, under `uploads`."""
    data_directory, size_text = service.data_directory, request.headers.get("content-length", "")
    path = build_upload_path(data_directory, name)
    if not size_text.isdecimal():
        raise CellSenseError("An upload needs a Content-Length header.")
    await to_thread.run_sync(check_upload_space, data_directory, int(size_text))
    try:
        await store_upload(path, request.stream())
    except ClientDisconnect:
        raise CellSenseError(f"The upload of {name!r} was cancelled.") from None
    return UploadResponse(name=path.relative_to(data_directory.path).as_posix())


@router.post("/file-previews")
def preview_file(service: ServiceDependency, body: PreviewRequest) -> PreviewResponse:
    """Return how a video or a track table will be read, without analysing it."""
    # Deferred: this imports the readers of all input formats.
    from cellsense_live.sources.preview import describe_input, read_preview_frame

    path = service.data_directory.resolve_file(body.file)
    selection = body.model_dump(exclude={"file"})
    description, thumbnail = describe_input(path, **selection), None
    if description.kind == "video":
        thumbnail = encode_data_url(read_preview_frame(path, **selection), _THUMBNAIL_SIDE_PX)
    return PreviewResponse(**asdict(description), thumbnail=thumbnail)
