"""Tracks and their predictions, as of a snapshot."""

from collections.abc import Sequence

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field

from cellsense_api.service.dependencies import PositionQuery, RunDependency, SnapshotFrameQuery
from cellsense_api.service.motion_cache import MotionRecord, convert_to_records
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import (
    ANALYSIS_PENDING_REASON,
    PredictionFields,
    build_prediction_fields,
)
from cellsense_api.service.track_queries import TrackIdParameter, read_track, select_snapshot
from cellsense_live.core.predictions import AbstentionReason, GroupPrediction
from cellsense_live.core.records import Snapshot
from cellsense_live.core.tracks import Tracks
from cellsense_live.runs.fields import build_latest_field, find_excluded_tracks
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.annotations import Annotations

router = APIRouter(prefix="/runs/{run_id}", tags=["tracks"])


class TrackSegmentResponse(BaseModel):
    """The motion of a track or a sub-track. A value for which it is too short is null."""

    first_frame: int
    last_frame: int
    sightings: int = Field(description="The number of observations.")
    duration_s: float
    speed_um_min: float | None = Field(description="Free of localisation noise.")
    raw_speed_um_min: float | None = Field(description="From frame to frame, with the noise.")
    path_um: float | None
    displacement_um: float | None
    straightness: float | None
    persistence: float | None
    motion_kind: str | None


class TrackResponse(TrackSegmentResponse, PredictionFields):
    position: str
    track_id: int
    parent_id: int | None
    cluster_id: int | None
    quality: float = Field(description="0 to 1: higher for a long track with few gaps and jumps.")
    excluded: bool
    simulated: bool


class TrackPointsResponse(BaseModel):
    """The observations. Micrometres are drift-corrected; pixels are those of each frame."""

    frame: list[int]
    time_s: list[float]
    x_um: list[float]
    y_um: list[float]
    x_px: list[float]
    y_px: list[float]


class TrackDetailResponse(TrackResponse):
    cell_diameter_um: float
    daughter_ids: list[int]
    sub_tracks: list[TrackSegmentResponse] = Field(
        description="Its segments, split by the interaction force of its neighbours."
    )
    points: TrackPointsResponse


@router.get("/tracks")
def list_tracks(
    run: RunDependency,
    paginator: PaginatorDependency,
    position: PositionQuery = None,
    frame: SnapshotFrameQuery = None,
) -> Page[TrackResponse]:
    """List the tracks of one position or of all. Snapshots are made at every fifth frame."""
    if (selection := select_snapshot(run, position, frame)) is None:
        return paginator.paginate([])
    reader, snapshot, annotations = run.reader, selection.snapshot, run.reader.read_annotations()

    def read_tracks(position_index: int, rows: slice) -> list[TrackResponse]:
        records = run.motion_cache.get_records(position_index, snapshot.frame)[rows]
        return _build_track_responses(reader, annotations, position_index, snapshot, records)

    with reader.results.keep_open():
        return paginator.paginate_positions(selection.track_counts, read_tracks)


@router.get("/tracks/{track_id}")
def get_track(
    run: RunDependency,
    track_id: TrackIdParameter,
    position: PositionQuery = None,
    frame: SnapshotFrameQuery = None,
) -> TrackDetailResponse:
    """Return one whole track, with its latest prediction or the one that was known at `frame`."""
    from cellsense_live.motility.summary import summarise_sub_tracks  # deferred: it imports pandas

    reader, position_index = run.reader, run.get_position_index(position)
    all_tracks = reader.read_tracks(position_index)
    track = read_track(reader, position_index, track_id)
    records = run.motion_cache.get_records(position_index, int(all_tracks.frame.max()))
    records = [record for record in records if record["track_id"] == track_id]
    results, annotations = reader.results, reader.read_annotations()
    snapshot = results.read_snapshot() if frame is None else results.read_snapshot(frame)
    (response,) = _build_track_responses(reader, annotations, position_index, snapshot, records)
    if frame is not None and response.reason == ANALYSIS_PENDING_REASON:
        response.reason = f"This track had no prediction yet at frame {frame}."
    sub_tracks = summarise_sub_tracks(build_latest_field(reader, position_index), track_id)
    return TrackDetailResponse(
        **vars(response),
        cell_diameter_um=reader.get_cell_diameter_um(position_index),
        daughter_ids=all_tracks.ids[all_tracks.parent_ids == track_id].tolist(),
        sub_tracks=[TrackSegmentResponse(**record) for record in convert_to_records(sub_tracks)],
        points=_build_points(reader, position_index, track),
    )


def _build_track_responses(
    reader: RunReader,
    annotations: Annotations,
    position_index: int,
    snapshot: Snapshot | None,
    records: list[MotionRecord],
) -> list[TrackResponse]:
    """Join each of `records` with its cluster, prediction and exclusion."""
    position_name = reader.position_names[position_index]
    stored_by_track_id, validation = {}, None
    if snapshot and (
        stored := reader.results.read_position_snapshot(position_index, snapshot.frame)
    ):
        stored_by_track_id = {row[0]: row[1:] for row in stored.tracks.tolist()}
        validation = stored.summary.validation
    excluded_ids = set(find_excluded_tracks(reader, position_index, annotations).tolist())
    is_position_excluded = position_name in annotations.excluded_positions
    responses = []
    for record in records:
        track_id, parent_id = record["track_id"], record["parent_id"]
        cluster_id, reason_code, probabilities = stored_by_track_id.get(track_id, (-1, None, ()))
        if is_excluded := is_position_excluded or track_id in excluded_ids:
            reason_code = AbstentionReason.EXCLUDED
        prediction = _decode_prediction(reason_code, probabilities, snapshot)
        responses.append(
            TrackResponse(
                **record | {"parent_id": parent_id if parent_id >= 0 else None},
                **vars(build_prediction_fields(prediction, validation)),
                position=position_name,
                cluster_id=cluster_id if cluster_id >= 0 else None,
                excluded=is_excluded,
                simulated=reader.manifest.simulated,
            )
        )
    return responses


def _decode_prediction(
    reason_code: int | None, probabilities: Sequence[float], snapshot: Snapshot | None
) -> GroupPrediction | None:
    """`reason_code` is 0 for a prediction, and None for a track that is newer than `snapshot`."""
    if reason_code is None or snapshot is None:
        return None
    if reason_code:
        return GroupPrediction(reason=AbstentionReason(reason_code).message)
    return GroupPrediction(
        label=snapshot.classes[np.argmax(probabilities)],
        probabilities=dict(zip(snapshot.classes, map(float, probabilities), strict=True)),
    )


def _build_points(reader: RunReader, position_index: int, track: Tracks) -> TrackPointsResponse:
    frames = track.frame.tolist()
    drift_yx_um = {
        metrics.frame: (metrics.drift_y_um, metrics.drift_x_um)
        for metrics in reader.results.read_frame_metrics(position_index, frames[0], frames[-1])
    }
    yx_px = (track.yx_um + [drift_yx_um[frame] for frame in frames]) / reader.manifest.pixel_size_um
    (y_um, x_um), (y_px, x_px) = track.yx_um.T.tolist(), yx_px.round(2).T.tolist()
    return TrackPointsResponse(
        frame=frames, time_s=track.time_s.tolist(), x_um=x_um, y_um=y_um, x_px=x_px, y_px=y_px
    )
