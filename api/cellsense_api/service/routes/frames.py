"""A position's frames: their records, images and overlays."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from cellsense_api.service.dependencies import PositionQuery, RunDependency
from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.frame_rendering import TILE_SIZE_PX, FrameJpegRenderer
from cellsense_api.service.overlay import FrameOverlay, build_overlay
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import FrameIndex
from cellsense_live.core.records import BLANK, TRACKED
from cellsense_live.runs.coverage import WITHHELD_REASON, is_unreliable_frame, read_coverage
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.frames import DamagedFrameError, FrameReader

router = APIRouter(prefix="/runs/{run_id}", tags=["frames"])

_JPEG_ROUTE_OPTIONS: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/jpeg": {}}}},
}

PixelCoordinate = Annotated[float, Query(ge=-1e6, le=1e6)]
TileIndex = Annotated[int, Path(ge=0, le=10_000)]
CacheKeyQuery = Annotated[
    str | None,
    Query(max_length=60, description="Pass the run's `created` to make the image cacheable."),
]


class FrameResponse(BaseModel):
    """One time slot. A value that analysis has not reached, or cannot measure, is null."""

    position: str
    frame: int
    time_s: float
    status: str = Field(description="`stored`, or why there is no image.")
    x_um: float | None = None
    y_um: float | None = None
    z_um: float | None = None
    light_s: float | None = None
    cells: int | None = None
    confluence: float | None = None
    rounded_share: float | None = None
    drift_x_um: float | None = None
    drift_y_um: float | None = None
    brightness: float | None = None
    saturated_share: float | None = None
    sharpness: float | None = None
    unexplained_fraction: float | None = None
    withheld: str | None = Field(None, description="Why the frame's counts are withheld.")


class GeometryResponse(BaseModel):
    """The area that a position covers. A run from a track table has no `levels`."""

    left_px: float = 0
    top_px: float = 0
    width_px: int
    height_px: int
    first_frame: int = 0
    levels: list[tuple[int, int]] = Field([], description="Rows and columns of each pyramid level.")
    tile_px: int = TILE_SIZE_PX


@router.get("/frames")
def list_frames(
    run: RunDependency, paginator: PaginatorDependency, position: PositionQuery = None
) -> Page[FrameResponse]:
    """List every time slot so far, by position and then by time."""
    selected_index = run.get_position_index(position)
    frame_counts = {
        index: status.last_frame + 1
        for index, (_, status) in enumerate(run.monitor.refresh().positions)
        if status.last_frame is not None and (position is None or index == selected_index)
    }

    def read_frames(position_index: int, rows: slice) -> list[FrameResponse]:
        return _read_frames(run.reader, position_index, range(rows.start, rows.stop))

    return paginator.paginate_positions(frame_counts, read_frames)


@router.get("/geometry")
def get_geometry(run: RunDependency, position: PositionQuery = None) -> GeometryResponse:
    """Return the size of a position's images, or the bounding box of its imported tracks."""
    reader, position_index = run.reader, run.get_position_index(position)
    if reader.manifest.origin == "tracks":
        return _compute_track_bounds(reader, position_index)
    position_name = reader.position_names[position_index]
    try:
        level_shapes = FrameReader(reader.directory, position_name).level_shapes
    except DamagedFrameError:
        raise NotFoundError(f"Position {position_name} has no image yet.") from None
    height_px, width_px = level_shapes[0]
    return GeometryResponse(width_px=width_px, height_px=height_px, levels=level_shapes)


@router.get("/frames/{frame}/overlay")
def get_overlay(
    run: RunDependency,
    frame: FrameIndex,
    position: PositionQuery = None,
    tail: Annotated[FrameIndex, Query(description="The length of paths, in frames.")] = 30,
    kinds: Annotated[bool, Query(description="Add each track's motion type.")] = False,
) -> FrameOverlay:
    """Return the frame's cells, their recent paths and the clusters, in pixels."""
    position_index = run.get_position_index(position)
    overlay = build_overlay(run.reader, position_index, frame, tail)
    if kinds and (snapshot_keys := run.reader.results.read_snapshot_keys()):
        records = run.motion_cache.get_records(position_index, snapshot_keys[-1].frame)
        motion_types = {record["track_id"]: record["motion_kind"] for record in records}
        overlay.cells.motion_kind = list(map(motion_types.get, overlay.cells.track_id))
    return overlay


@router.get("/frames/{frame}/image", **_JPEG_ROUTE_OPTIONS)
def get_image(
    run: RunDependency,
    frame: FrameIndex,
    position: PositionQuery = None,
    size_px: Annotated[int, Query(ge=16, le=8192, description="Of the longer side.")] = 1024,
    v: CacheKeyQuery = None,
) -> Response:
    """Return the whole frame, downscaled to at most `size_px`."""
    renderer = FrameJpegRenderer(run.reader, run.get_position_index(position), frame)
    return _build_jpeg_response(renderer.render_image(size_px), cache_key=v)


@router.get("/frames/{frame}/tiles/{level}/{row}/{column}", **_JPEG_ROUTE_OPTIONS)
def get_tile(
    run: RunDependency,
    frame: FrameIndex,
    level: TileIndex,
    row: TileIndex,
    column: TileIndex,
    position: PositionQuery = None,
    v: CacheKeyQuery = None,
) -> Response:
    """Return one tile. Level 0 has the camera's resolution, and each further level halves it."""
    renderer = FrameJpegRenderer(run.reader, run.get_position_index(position), frame)
    return _build_jpeg_response(renderer.render_tile(level, row, column), cache_key=v)


@router.get("/frames/{frame}/crop", **_JPEG_ROUTE_OPTIONS)
def get_crop(
    run: RunDependency,
    frame: FrameIndex,
    x_px: PixelCoordinate,
    y_px: PixelCoordinate,
    side_px: Annotated[int, Query(ge=4, le=2048)] = 128,
    position: PositionQuery = None,
    v: CacheKeyQuery = None,
) -> Response:
    """Return a square of `side_px` centred on (`x_px`, `y_px`)."""
    renderer = FrameJpegRenderer(run.reader, run.get_position_index(position), frame)
    return _build_jpeg_response(renderer.render_crop(y_px, x_px, side_px), cache_key=v)


def _read_frames(reader: RunReader, position_index: int, frames: range) -> list[FrameResponse]:
    """Join the journal rows and the frame metrics of `frames`."""
    interval_s, position_name = reader.manifest.interval_s, reader.position_names[position_index]
    records = {
        frame: {"frame": frame, "time_s": frame * interval_s, "status": "no image"}
        for frame in frames
    }
    is_withheld = read_coverage(reader, position_index).is_withheld
    for metrics in reader.results.read_frame_metrics(position_index, frames[0], frames[-1]):
        if metrics.status in (TRACKED, BLANK):  # the cell count of a gap is null, not 0
            records[metrics.frame] = metrics._asdict() | {"status": "no image"}
            if is_withheld or is_unreliable_frame(metrics):
                records[metrics.frame] |= dict.fromkeys(["cells", "confluence", "rounded_share"])
                records[metrics.frame]["withheld"] = WITHHELD_REASON
    for row in reader.journal.read_rows(position=position_index, limit=frames.stop)[frames.start :]:
        records[row.frame] |= row._asdict()
    return [
        FrameResponse.model_validate(record | {"position": position_name})
        for record in records.values()
    ]


def _build_jpeg_response(jpeg: bytes, *, cache_key: str | None) -> Response:
    headers = {"cache-control": "private, max-age=86400, immutable"} if cache_key else None
    return Response(jpeg, media_type="image/jpeg", headers=headers)


def _compute_track_bounds(reader: RunReader, position_index: int) -> GeometryResponse:
    """Return the bounding box of a position's tracks, with a margin of two cell diameters."""
    tracks, pixel_size_um = reader.read_tracks(position_index), reader.manifest.pixel_size_um
    if not len(tracks):
        raise NotFoundError(f"Position {reader.position_names[position_index]} has no tracks yet.")
    yx_px = tracks.yx_um / pixel_size_um
    margin_px = 2 * reader.get_cell_diameter_um(position_index) / pixel_size_um
    (top, left), (bottom, right) = yx_px.min(axis=0) - margin_px, yx_px.max(axis=0) + margin_px
    return GeometryResponse(
        left_px=left,
        top_px=top,
        width_px=math.ceil(right - left),
        height_px=math.ceil(bottom - top),
        first_frame=int(tracks.frame.min()),
    )
