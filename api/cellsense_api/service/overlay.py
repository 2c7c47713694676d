"""The overlay of one frame: its cells, their recent paths, and the cluster outlines."""

from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from cellsense_api.service.schemas import PredictionFields, build_prediction_fields
from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.records import (
    OBSERVATION_DTYPE,
    FrameMetrics,
    FrameResult,
    PositionSnapshot,
)
from cellsense_live.core.tracks import Tracks
from cellsense_live.runs.fields import find_excluded_tracks
from cellsense_live.runs.reader import RunReader

_MAX_PATH_POINTS = 24  # a longer path is subsampled
_SPEED_WINDOW_FRAMES = 20


class OverlayCells(BaseModel):
    """Lists of equal length, with one entry for each cell of the frame."""

    track_id: list[int]
    path_px: list[list[float]] = Field(description="x, y, x, y, ..., ending at the cell.")
    size_px: list[float]
    speed_um_min: list[float | None] = Field(
        description=f"The mean over the last {_SPEED_WINDOW_FRAMES} frames, free of noise."
    )
    raw_speed_um_min: list[float | None] = Field(description="The same, from frame to frame.")
    label: list[str | None]
    motion_kind: list[str | None] | None = Field(None, description="Of the whole track.")
    excluded: list[bool]


class OverlayCluster(PredictionFields):
    cluster_id: int
    tracks: int
    outline_px: list[float] = Field(description="x, y, x, y, ...")


class FrameOverlay(BaseModel):
    """In pixels of the frame, with (0, 0) at the centre of its first pixel."""

    simulated: bool
    position: str
    frame: int
    time_s: float | None
    status: str = Field(description="`tracked`, `waiting` for analysis, or why there is no cell.")
    cells: OverlayCells
    clusters: list[OverlayCluster]


def build_overlay(
    reader: RunReader, position_index: int, frame: int, path_frame_count: int
) -> FrameOverlay:
    """Build a frame's overlay, with the labels and clusters of the last snapshot up to it.

    Parameters
    ----------
    reader
        A reader of the run.
    position_index, frame
        The frame to annotate. It has no cells if it is missing or not yet analysed.
    path_frame_count
        The number of earlier frames that each cell's path spans.
    """
    results, pixel_size_um = reader.results, reader.manifest.pixel_size_um
    speed_frames = results.read_frames(position_index, frame - _SPEED_WINDOW_FRAMES, frame)
    if not speed_frames or speed_frames[-1].metrics.frame != frame:
        speed_frames = [_build_empty_result(reader, position_index, frame)]
    metrics, observations = speed_frames[-1]
    track_ids = observations["track_id"]
    drift_yx_um = np.array([metrics.drift_y_um, metrics.drift_x_um])
    stride = -(-min(path_frame_count, frame) // _MAX_PATH_POINTS) or 1
    path_frames = [
        *results.read_frames(position_index, frame - path_frame_count, frame - 1, every=stride),
        speed_frames[-1],
    ]
    snapshot = results.read_position_snapshot(position_index, frame) if len(track_ids) else None

    def convert_to_xy_px(yx_um: Floats) -> Floats:
        yx_px: Floats = (yx_um + drift_yx_um) / pixel_size_um
        return yx_px[..., ::-1].round(1)

    default_size_um = metrics.cell_diameter_um or 0
    sizes_um = np.nan_to_num(observations["size_um"].astype(float), nan=default_size_um)
    excluded_ids = find_excluded_tracks(reader, position_index, reader.read_annotations())
    speeds, raw_speeds = _estimate_speeds(track_ids, speed_frames, reader.manifest.interval_s)
    cells = OverlayCells.model_construct(
        track_id=track_ids.tolist(),
        path_px=_flatten_paths(convert_to_xy_px(_gather_coordinates(track_ids, path_frames))),
        size_px=(sizes_um / pixel_size_um).round(1).tolist(),
        speed_um_min=speeds.round(4).tolist(),
        raw_speed_um_min=raw_speeds.round(4).tolist(),
        label=_get_labels(track_ids, snapshot, results.read_classes(frame)),
        excluded=np.isin(track_ids, excluded_ids).tolist(),
    )
    clusters = []
    if snapshot:
        for cluster_id, cluster in snapshot.summary.clusters.items():
            outline_xy_px = convert_to_xy_px(np.reshape(cluster.outline_yx_um, (-1, 2)))
            clusters.append(
                OverlayCluster(
                    cluster_id=cluster_id,
                    tracks=cluster.tracks,
                    outline_px=outline_xy_px.ravel().tolist(),
                    **vars(build_prediction_fields(cluster.verdict, snapshot.summary.validation)),
                )
            )
    return FrameOverlay(
        simulated=reader.manifest.simulated,
        position=reader.position_names[position_index],
        frame=frame,
        time_s=None if np.isnan(metrics.time_s) else metrics.time_s,
        status=metrics.status,
        cells=cells,
        clusters=clusters,
    )


def _build_empty_result(reader: RunReader, position_index: int, frame: int) -> FrameResult:
    """Return a result with no observations, for a frame that has not been analysed."""
    row = reader.journal.read_row(position_index, frame)
    time_s, status = (row.time_s, "waiting") if row else (np.nan, "no frame")
    metrics = FrameMetrics(position_index, frame, time_s, status)
    return FrameResult(metrics, np.zeros(0, OBSERVATION_DTYPE))


def _gather_coordinates(track_ids: Ints, frames: list[FrameResult]) -> Floats:
    """Return y and x in µm, of shape (tracks, frames, 2), with NaN for a missing observation."""
    yx_um = np.full((len(track_ids), len(frames), 2), np.nan)
    for frame_offset, (_, observations) in enumerate(frames):
        _, track_indices, observation_indices = np.intersect1d(
            track_ids, observations["track_id"], assume_unique=True, return_indices=True
        )
        yx_um[track_indices, frame_offset] = observations["yx_um"][observation_indices]
    return yx_um


def _flatten_paths(xy_px: Floats) -> list[list[float]]:
    """Convert (tracks, frames, 2) to one flat list of each track's observed coordinates."""
    is_observed = ~np.isnan(xy_px[..., 0])
    coordinates = xy_px[is_observed].ravel().tolist()
    offsets = [0, *(2 * is_observed.sum(axis=1).cumsum()).tolist()]
    return [coordinates[start:stop] for start, stop in pairwise(offsets)]


def _estimate_speeds(track_ids: Ints, frames: list[FrameResult], interval_s: float) -> Floats:
    """Return (2, tracks) noise-free and raw µm/min over `frames`; NaN for too short a track."""
    if not len(track_ids):
        return np.empty((2, 0))
    # Deferred: importing numba would delay the service's first image.
    from cellsense_live.motility.denoised_motion import DenoisedMotion

    observations = np.concatenate([result.observations for result in frames])
    counts = [len(result.observations) for result in frames]
    tracks = Tracks.from_observations(
        observations["track_id"],
        np.repeat([result.metrics.frame for result in frames], counts),
        np.repeat([result.metrics.time_s for result in frames], counts),
        observations["yx_um"],
    )
    diameter_um = frames[-1].metrics.cell_diameter_um or np.inf
    motion = DenoisedMotion.from_tracks(
        tracks, interval_s=interval_s, cell_diameter_um=diameter_um
    ).estimate_tracks()
    indices = np.searchsorted(tracks.ids, track_ids)
    return np.array([motion.speed_um_min[indices], motion.raw_speed_um_min[indices]])


def _get_labels(
    track_ids: Ints, snapshot: PositionSnapshot | None, classes: list[str]
) -> list[str | None]:
    labels: Any = np.full(len(track_ids), None)
    if snapshot and classes:
        predicted = snapshot.tracks[snapshot.tracks["reason"] == 0]
        _, track_indices, prediction_indices = np.intersect1d(
            track_ids, predicted["track_id"], assume_unique=True, return_indices=True
        )
        class_indices = predicted["probabilities"][prediction_indices].argmax(axis=1)
        labels[track_indices] = np.array(classes, object)[class_indices]
    return list(labels)
