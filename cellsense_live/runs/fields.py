"""Fields of view: the tracks of a position, with the annotations applied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cellsense_live.core.arrays import Ints
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.tracks import Tracks
from cellsense_live.runs.coverage import DetectionCoverage, read_coverage
from cellsense_live.runs.deaths import read_deaths
from cellsense_live.runs.image_quality import assess_image_quality
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.annotations import Annotations, TrackExclusion
from cellsense_live.track.clusters import NO_CLUSTER


def list_included_positions(run: RunReader, annotations: Annotations) -> list[int]:
    """Return the indices of the positions that the user has not excluded."""
    excluded = annotations.excluded_positions
    return [position for position, name in enumerate(run.position_names) if name not in excluded]


def find_excluded_tracks(run: RunReader, position: int, annotations: Annotations) -> Ints:
    """Return the IDs, shape (e,), of the tracks of a position that are excluded individually."""
    is_excluded: dict[int, bool] = {}
    name = run.position_names[position]
    for entry in annotations.log:
        if not isinstance(entry, TrackExclusion) or entry.position != name:
            continue
        for metrics, observations in run.results.read_frames(position, entry.frame, entry.frame):
            distance_um = np.hypot(*(observations["yx_um"] - (entry.y_um, entry.x_um)).T)
            if distance_um.min(initial=np.inf) <= (metrics.cell_diameter_um or 0) / 2:
                is_excluded[int(observations["track_id"][distance_um.argmin()])] = entry.excluded
    return np.array([track_id for track_id, flag in is_excluded.items() if flag], np.int64)


def build_field(
    run: RunReader,
    position: int,
    annotations: Annotations,
    tracks: Tracks,
    cluster_ids: Ints | None = None,
    *,
    now_s: float | None = None,
    diameter_um: float | None = None,
) -> FieldOfView:
    """Label the tracks of a position and remove the excluded ones.

    Parameters
    ----------
    run, position, annotations
        The run, the index of the position and the annotations to apply.
    tracks
        k tracks of that position.
    cluster_ids
        Shape (k,). By default no track is in a cluster.
    now_s
        Seconds since the start of the run. By default the time of the last observation.
    diameter_um
        The cell diameter. By default the position's latest.

    Returns
    -------
    FieldOfView
        Has no tracks if the position is excluded.
    """
    keep = ~np.isin(tracks.ids, find_excluded_tracks(run, position, annotations))
    keep &= run.position_names[position] not in annotations.excluded_positions
    included = tracks if keep.all() else tracks.select_tracks(keep)
    return FieldOfView(
        position=annotations.positions[position],
        tracks=included,
        cluster_ids=np.full(keep.sum(), NO_CLUSTER) if cluster_ids is None else cluster_ids[keep],
        interval_s=run.manifest.interval_s,
        cell_diameter_um=diameter_um or run.get_cell_diameter_um(position),
        now_s=float(tracks.time_s.max(initial=0)) if now_s is None else now_s,
        dosed_at_s=annotations.dosed_at_s,
        simulated=run.manifest.simulated,
        excluded_time_s=np.zeros(0) if keep.all() else tracks.select_tracks(~keep).time_s,
        deaths=read_deaths(run, position, included),
    )


def drop_dead_cells(field: FieldOfView, *, keep_tracks: bool = False) -> FieldOfView:
    """Remove the observations of dead cells, and of rounded ones that await confirmation.

    Without the latter, the last hour of a lethal treatment would read as a loss of speed. With
    `keep_tracks`, each track retains its first observation, and so its row in a table.
    """
    if field.deaths is None:
        return field
    keep = ~field.deaths.find_dead_or_dying(field.tracks)
    keep[field.tracks.starts[:-1]] |= keep_tracks
    return field if keep.all() else field.select_observations(keep)


def select_reliable_frames(
    field: FieldOfView,
    coverage: DetectionCoverage,
    *,
    keep_dead: bool = False,
    keep_tracks: bool = False,
) -> FieldOfView:
    """Prepare `field` for the measurement of rates.

    It loses its dead cells unless `keep_dead`. Its unreliable, saturated, dark and blurred frames
    become gaps. It gains its imaging covariates, and ends at its own last usable frame. With
    `keep_tracks`, each track retains its first observation.
    """
    quality = assess_image_quality(coverage.frame_metrics, field.dosed_at_s)
    frames = np.union1d(coverage.unreliable_frames, quality.poor_frames)
    if len(frames):
        keep = ~np.isin(field.tracks.frame, frames)
        keep[field.tracks.starts[:-1]] |= keep_tracks
        field = field.select_observations(keep)
    end_s = quality.last_time_s or float(field.tracks.time_s.max(initial=0))
    field = field if keep_dead else drop_dead_cells(field, keep_tracks=keep_tracks)
    return replace(field, imaging=quality.covariates, now_s=min(field.now_s, end_s))


def build_latest_field(run: RunReader, position: int) -> FieldOfView:
    """Return all tracks of a position so far, in the clusters of the last snapshot."""
    tracks = run.read_tracks(position)
    cluster_ids = np.full(len(tracks), NO_CLUSTER)
    if snapshot := run.results.read_position_snapshot(position):
        _, track_rows, snapshot_rows = np.intersect1d(
            tracks.ids, snapshot.tracks["track_id"], assume_unique=True, return_indices=True
        )
        cluster_ids[track_rows] = snapshot.tracks["cluster_id"][snapshot_rows]
    return build_field(run, position, run.read_annotations(), tracks, cluster_ids)


def iter_latest_fields(run: RunReader) -> Iterator[FieldOfView]:
    """Yield the latest field of each position that is not excluded."""
    for position in list_included_positions(run, run.read_annotations()):
        yield build_latest_field(run, position)


def iter_reliable_fields(run: RunReader) -> Iterator[FieldOfView]:
    """Yield the latest fields without withheld positions and unreliable frames."""
    for position in list_included_positions(run, run.read_annotations()):
        coverage = read_coverage(run, position)
        if not coverage.is_withheld:
            yield select_reliable_frames(build_latest_field(run, position), coverage)


def build_control_fields(run: RunReader, name: str, elapsed_s: float) -> list[FieldOfView]:
    """Present a run as the control of another run.

    Parameters
    ----------
    run
        The control run. If it has control positions of its own, only those are used.
    name
        The run's name among `ControlRuns`, with which the names of its wells begin.
    elapsed_s
        Seconds since dosing in the other run; the fields end at the same time after dosing.

    Returns
    -------
    list of FieldOfView
        Labelled as controls, without excluded or withheld positions and unreliable frames.
    """
    annotations = run.read_annotations()
    has_controls = any(layout.control for layout in annotations.positions)
    fields = []
    for position in list_included_positions(run, annotations):
        layout = annotations.positions[position]
        if has_controls and not layout.control:
            continue
        tracks = run.read_tracks(position)
        last_observation_s = float(tracks.time_s.max(initial=0))
        now_s = min(elapsed_s + (annotations.dosed_at_s or 0), last_observation_s)
        tracks = tracks.select_observations(tracks.time_s < now_s + run.manifest.interval_s / 2)
        is_truncated = len(tracks) and now_s < last_observation_s
        coverage = read_coverage(run, position, int(tracks.frame.max()) if is_truncated else None)
        if coverage.is_withheld:
            continue
        control_labels = {
            "control": True,
            "condition": layout.condition or "control",
            "well": f"{name} {layout.well_name}",
        }
        field = build_field(run, position, annotations, tracks, now_s=now_s)
        field = replace(field, position=layout.model_copy(update=control_labels))
        fields.append(select_reliable_frames(field, coverage))
    return fields
