"""Conversion of the outputs of the snapshot stages to their stored records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellsense_live.analysis.snapshot_stages import DescribedPosition, SnapshotInput
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.layout import Position
from cellsense_live.core.predictions import AbstentionReason, GroupPrediction, PlatePrediction
from cellsense_live.core.records import (
    ClusterRecord,
    PositionSnapshot,
    PositionSummary,
    Snapshot,
    make_track_prediction_dtype,
)


class PlateSnapshot(NamedTuple):
    """The records of one snapshot."""

    snapshot: Snapshot
    positions: dict[int, PositionSnapshot]  # by position index


def build_plate_snapshot(
    snapshot_input: SnapshotInput,
    positions: Sequence[DescribedPosition],
    prediction: PlatePrediction | None,
    comparison: Comparison,
) -> PlateSnapshot:
    """Assemble the records of a snapshot. `positions` are in the order of the manifest."""
    classes = snapshot_input.model.card.classes if snapshot_input.model else ()
    snapshot = Snapshot(
        frame=snapshot_input.frame,
        time_s=snapshot_input.time_s,
        kept=snapshot_input.kept,
        basis=snapshot_input.fingerprint,
        classes=classes,
        trained_for_s=prediction.trained_for_s if prediction else None,
        wells=_build_well_predictions(snapshot_input.annotations.positions, positions, prediction),
        comparison=comparison,
    )
    records = [_build_position_snapshot(item, prediction, len(classes)) for item in positions]
    return PlateSnapshot(snapshot, dict(enumerate(records)))


def _make_abstention(reason: AbstentionReason) -> GroupPrediction:
    return GroupPrediction(reason=reason.message)


def _build_well_predictions(
    layouts: Sequence[Position],
    positions: Sequence[DescribedPosition],
    prediction: PlatePrediction | None,
) -> dict[str, GroupPrediction]:
    omissions: dict[str, set[AbstentionReason | None]] = {}
    for layout, described in zip(layouts, positions, strict=True):
        omissions.setdefault(layout.well_name, set()).add(described.omission)
    wells = {}
    for well, reasons in omissions.items():
        if None in reasons and prediction:
            wells[well] = prediction.wells[well]
        elif None in reasons:
            wells[well] = _make_abstention(AbstentionReason.NO_MODEL)
        elif AbstentionReason.UNEXPLAINED_TEXTURE in reasons:
            wells[well] = _make_abstention(AbstentionReason.UNEXPLAINED_TEXTURE)
        else:
            wells[well] = _make_abstention(AbstentionReason.EXCLUDED)
    return wells


def _build_position_snapshot(
    described: DescribedPosition, plate: PlatePrediction | None, class_count: int
) -> PositionSnapshot:
    clusters = described.clusters
    prediction = plate.positions.get(described.name) if plate else None
    included = np.searchsorted(clusters.track_ids, described.included_track_ids)
    tracks = np.zeros(len(clusters.track_ids), make_track_prediction_dtype(class_count))
    tracks["track_id"], tracks["cluster_id"] = clusters.track_ids, clusters.cluster_ids
    tracks["probabilities"] = np.nan
    tracks["reason"] = described.omission or AbstentionReason.EXCLUDED
    if prediction:
        tracks["reason"][included] = prediction.reasons
        tracks["probabilities"][included] = prediction.probabilities
        # A cluster has no prediction only if all of its tracks are excluded.
        abstention = _make_abstention(AbstentionReason.EXCLUDED)
    else:
        tracks["reason"][included] = AbstentionReason.NO_MODEL
        abstention = _make_abstention(described.omission or AbstentionReason.NO_MODEL)
    cluster_predictions = prediction.clusters if prediction else {}
    summary = PositionSummary(
        clusters={
            cluster_id: ClusterRecord(
                tracks=int(np.count_nonzero(clusters.cluster_ids[included] == cluster_id)),
                outline_yx_um=outline.round(1).tolist(),
                verdict=cluster_predictions.get(cluster_id, abstention),
            )
            for cluster_id, outline in sorted(clusters.outlines.items())
        },
        next_cluster_id=clusters.next_id,
        verdict=prediction.group_prediction if prediction else abstention,
        validation=prediction.validation if prediction else None,
    )
    return PositionSnapshot(summary, tracks)
