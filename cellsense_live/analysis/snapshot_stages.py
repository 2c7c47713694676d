"""The stages of a snapshot: cluster, describe, predict and compare.

They are functions of a `SnapshotInput`, whose `previous` snapshot is their checkpoint.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cellsense_live.analysis.session import AnalysisSession
from cellsense_live.comparison.control import compare_with_control
from cellsense_live.comparison.measurements import PositionMeasurements, measure_position
from cellsense_live.core.arrays import Ints
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.field_of_view import AppearanceFeatures, FieldOfView
from cellsense_live.core.predictions import AbstentionReason, PlatePrediction
from cellsense_live.core.records import Snapshot
from cellsense_live.core.tracks import Tracks
from cellsense_live.learn.model import Model
from cellsense_live.learn.time_models import PositionFeatures
from cellsense_live.runs.controls import ControlRuns
from cellsense_live.runs.coverage import WITHHELD_REASON, DetectionCoverage, read_coverage
from cellsense_live.runs.fields import (
    build_control_fields,
    build_field,
    select_reliable_frames,
)
from cellsense_live.runs.reader import DEFAULT_CELL_DIAMETER_UM
from cellsense_live.store.annotations import Annotations
from cellsense_live.track.clusters import NO_CLUSTER, ClusterMembership, Clusters, find_clusters


@dataclass(frozen=True)
class SnapshotInput:
    """Everything that one snapshot is computed from, besides the stored tracks."""

    session: AnalysisSession
    frame: int
    time_s: float  # since the start of the run
    kept: bool
    fingerprint: str
    annotations: Annotations
    model: Model | None
    controls: ControlRuns
    previous: Snapshot | None  # the last kept snapshot before `frame`

    @property
    def previous_comparison(self) -> Comparison | None:
        """The comparison of `previous`, unless it was computed from other inputs."""
        if self.previous and self.previous.basis == self.fingerprint:
            return self.previous.comparison
        return None


@dataclass(frozen=True)
class ClusteredPosition:
    """The output of `cluster_position`."""

    position: int
    tracks: Tracks  # up to the snapshot's frame, including excluded ones
    cell_diameter_um: float
    coverage: DetectionCoverage
    clusters: Clusters


@dataclass(frozen=True)
class DescribedPosition:
    """The output of `describe_position`. It holds no observations, so a whole plate fits."""

    name: str
    clusters: Clusters
    omission: AbstentionReason | None = None  # why the position has no part in the results
    included_track_ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    measurements: PositionMeasurements | None = None
    features: PositionFeatures | None = None


def cluster_position(snapshot: SnapshotInput, position: int) -> ClusteredPosition:
    """Group the tracks of a position into clusters. A withheld position has no clusters."""
    run = snapshot.session.run
    tracks = run.read_tracks(position).truncate_after_frame(snapshot.frame)
    diameter_um = run.results.read_cell_diameter_um(position, snapshot.frame)
    diameter_um = diameter_um or DEFAULT_CELL_DIAMETER_UM
    coverage = read_coverage(run, position, snapshot.frame)
    membership = _read_previous_membership(snapshot, position)
    if coverage.is_withheld:
        next_id = membership.next_id if membership else 1
        clusters = Clusters(tracks.ids, np.full(len(tracks), NO_CLUSTER), next_id, {})
    else:
        clusters = find_clusters(tracks, cell_diameter_um=diameter_um, previous=membership)
    return ClusteredPosition(position, tracks, diameter_um, coverage, clusters)


def describe_position(snapshot: SnapshotInput, clustered: ClusteredPosition) -> DescribedPosition:
    """Compute a position's measurements for the comparison, and its features for the model."""
    run, position, clusters = snapshot.session.run, clustered.position, clustered.clusters
    name = run.position_names[position]
    if name in snapshot.annotations.excluded_positions:
        return DescribedPosition(name, clusters, AbstentionReason.EXCLUDED)
    if clustered.coverage.is_withheld:
        return DescribedPosition(name, clusters, AbstentionReason.UNEXPLAINED_TEXTURE)
    field_of_view = build_field(
        run,
        position,
        snapshot.annotations,
        clustered.tracks,
        clusters.cluster_ids,
        now_s=snapshot.time_s,
        diameter_um=clustered.cell_diameter_um,
    )
    reliable_field = select_reliable_frames(field_of_view, clustered.coverage)
    measurements = measure_position(reliable_field, experiment=run.directory.name)
    features = None
    if model := snapshot.model:
        appearance = _compute_appearance(snapshot, model, position)
        live_field = select_reliable_frames(field_of_view, clustered.coverage, keep_tracks=True)
        features = model.extract_features(replace(live_field, appearance=appearance))
    return DescribedPosition(name, clusters, None, field_of_view.tracks.ids, measurements, features)


def predict_plate(
    snapshot: SnapshotInput, positions: Sequence[DescribedPosition]
) -> PlatePrediction | None:
    """Apply the run's model to all positions. Return None without a model or any features."""
    features = [position.features for position in positions if position.features is not None]
    return snapshot.model.predict(features) if snapshot.model and features else None


def compare_plate(snapshot: SnapshotInput, positions: Sequence[DescribedPosition]) -> Comparison:
    """Compare each condition with the control wells and control runs."""
    run = snapshot.session.run
    elapsed_s = snapshot.time_s - (snapshot.annotations.dosed_at_s or 0)
    measured = {index: p.measurements for index, p in enumerate(positions) if p.measurements}
    control_fields = [
        (name, control_field)
        for name, control in snapshot.controls.runs.items()
        for control_field in build_control_fields(control, name, elapsed_s)
    ]
    measurements = [*measured.values()]
    measurements += [measure_position(item, experiment=name) for name, item in control_fields]

    def load_field(index: int) -> FieldOfView:
        if index >= len(measured):
            return control_fields[index - len(measured)][1]
        position = list(measured)[index]
        tracks = run.read_tracks(position).truncate_after_frame(snapshot.frame)
        diameter_um = run.results.read_cell_diameter_um(position, snapshot.frame)
        field_of_view = build_field(
            run,
            position,
            snapshot.annotations,
            tracks,
            now_s=snapshot.time_s,
            diameter_um=diameter_um or DEFAULT_CELL_DIAMETER_UM,
        )
        return select_reliable_frames(field_of_view, read_coverage(run, position, snapshot.frame))

    state, frame_count = run.journal.read_state(), snapshot.frame + 1
    comparison = compare_with_control(
        measurements,
        load_field=load_field,
        previous=snapshot.previous_comparison,
        is_final=frame_count in (state.frames_planned, *state.earlier_frame_counts),
        extension_count=sum(count < frame_count for count in state.earlier_frame_counts),
    )
    withheld = [p.name for p in positions if p.omission == AbstentionReason.UNEXPLAINED_TEXTURE]
    if not withheld:
        return comparison
    note = f"{', '.join(withheld)}: {WITHHELD_REASON}"
    reason = f"{note} {comparison.reason}" if comparison.reason and measurements else None
    return comparison.model_copy(
        update={"notes": [*comparison.notes, note], "reason": reason if measurements else note}
    )


def _read_previous_membership(snapshot: SnapshotInput, position: int) -> ClusterMembership | None:
    if snapshot.previous is None:
        return None
    stored = snapshot.session.run.results.read_position_snapshot(position, snapshot.previous.frame)
    if stored is None:
        return None
    tracks, next_id = stored.tracks, stored.summary.next_cluster_id
    return ClusterMembership(tracks["track_id"], tracks["cluster_id"], next_id)


def _compute_appearance(
    snapshot: SnapshotInput, model: Model, position: int
) -> AppearanceFeatures | None:
    session, run = snapshot.session, snapshot.session.run
    if not model.appearance_recipe or run.manifest.origin == "tracks":
        return None
    from cellsense_live.analysis import appearance  # slow to import

    dosed_at_s = snapshot.annotations.dosed_at_s
    settings = appearance.AppearanceSettings.from_model(model, run.manifest, dosed_at_s)
    checkpoint = session.workers.run_task(
        appearance.advance_appearance,
        settings,
        run.directory,
        position,
        run.results.read_checkpoint("appearance", position),
        snapshot.frame,
    )
    if snapshot.kept:
        session.writer.add_checkpoint("appearance", position, checkpoint)
    return settings.build_accumulator(checkpoint).get_features()
