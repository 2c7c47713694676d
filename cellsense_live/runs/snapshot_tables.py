"""The tables that present the last snapshot of a run: tracks, clusters and wells."""

from typing import Any

import numpy as np
import pandas as pd

from cellsense_live.core.measures import MEASURES
from cellsense_live.core.predictions import AbstentionReason, GroupPrediction
from cellsense_live.core.records import PositionSnapshot, Snapshot
from cellsense_live.runs.coverage import WITHHELD_REASON
from cellsense_live.runs.fields import find_excluded_tracks, list_included_positions
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.track_tables import to_nullable_ids

_LAYOUT_COLUMNS = ["well", "condition", "control", "compound", "dose", "dose_unit", "excluded"]


def build_cluster_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each cluster, with its centre in µm and its prediction."""
    rows = []
    for position in list_included_positions(run, run.read_annotations()):
        position_snapshot = run.results.read_position_snapshot(position)
        clusters = position_snapshot.summary.clusters if position_snapshot else {}
        for cluster_id, cluster in clusters.items():
            y_um, x_um = np.mean(cluster.outline_yx_um, axis=0)
            row = {"position": run.position_names[position], "cluster_id": cluster_id}
            row |= {"tracks": cluster.tracks, "x_um": x_um, "y_um": y_um}
            rows.append(row | _flatten_prediction(cluster.verdict, position_snapshot))
    leading_columns = ["position", "cluster_id", "tracks", "x_um", "y_um"]
    return _arrange_table(run, run.results.read_snapshot(), rows, leading_columns)


def build_prediction_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each track: a label with probabilities, or the reason for none."""
    snapshot, annotations = run.results.read_snapshot(), run.read_annotations()
    parts = []
    for position in list_included_positions(run, annotations):
        position_snapshot = snapshot and run.results.read_position_snapshot(
            position, snapshot.frame
        )
        if not snapshot or not position_snapshot:
            continue
        tracks = position_snapshot.tracks
        excluded_ids = find_excluded_tracks(run, position, annotations)
        tracks = tracks[~np.isin(tracks["track_id"], excluded_ids)]
        # The extra last score exceeds every probability if there is a reason, and selects None.
        labels = np.array([*snapshot.classes, None])
        scores = np.column_stack([tracks["probabilities"], tracks["reason"] * 2])
        label_indices = np.nan_to_num(scores, nan=-1).argmax(axis=1)
        validation = position_snapshot.summary.validation
        summaries = [validation and validation.select_label(label).summary for label in labels]
        columns = {
            "position": run.position_names[position],
            "track_id": tracks["track_id"],
            "cluster_id": to_nullable_ids(tracks["cluster_id"]),
            "label": labels[label_indices],
            "reason": [AbstentionReason(reason).message for reason in tracks["reason"]],
            "validation": np.array(summaries, object)[label_indices],
        }
        for label, probabilities in zip(snapshot.classes, tracks["probabilities"].T, strict=True):
            columns[f"p_{label}"] = probabilities
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True) if parts else None
    return _arrange_table(run, snapshot, table, ["position", "track_id", "cluster_id"])


def build_well_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each well, with its treatment, measures and prediction.

    `withheld` names the positions that are left out of the row because of unexplained texture.
    """
    snapshot, annotations = run.results.read_snapshot(), run.read_annotations()
    measurements = {well.well: well for well in snapshot.comparison.wells} if snapshot else {}
    rows: dict[str, dict[str, Any]] = {}
    withheld_positions: dict[str, list[str]] = {}
    for position, layout in enumerate(annotations.positions):
        well_name = layout.well_name
        row = layout.model_dump(exclude={"name"}) | {"well": well_name}
        row["excluded"] = layout.name in annotations.excluded_positions
        if well := measurements.get(well_name):
            row["cells"] = well.cells
            row["raw_speed_um_min"] = well.raw_speed_um_min
            for prefix, values in (("", well.response), ("baseline_", well.baseline)):
                row |= {prefix + MEASURES[key].column: value for key, value in values.items()}
        position_snapshot = run.results.read_position_snapshot(position)
        prediction = snapshot.wells.get(well_name) if snapshot else None
        row |= _flatten_prediction(prediction, position_snapshot)
        if position_snapshot and position_snapshot.summary.verdict.reason == WITHHELD_REASON:
            withheld_positions.setdefault(well_name, []).append(layout.name)
            row = rows.get(well_name, row)  # a withheld position has no validation to report
        rows[well_name] = row
    for well_name, row in rows.items():
        names = withheld_positions.get(well_name)
        row["withheld"] = f"{', '.join(names)}: {WITHHELD_REASON}" if names else None
    measure_columns = [definition.column for definition in MEASURES.values()]
    leading_columns = [*_LAYOUT_COLUMNS, "cells", *measure_columns, "raw_speed_um_min"]
    return _arrange_table(run, snapshot, list(rows.values()), leading_columns)


def _flatten_prediction(
    prediction: GroupPrediction | None, position_snapshot: PositionSnapshot | None
) -> dict[str, Any]:
    """Convert a prediction, and the validation of its position's model, to table columns."""
    validation = position_snapshot.summary.validation if position_snapshot else None
    if validation and prediction:
        validation = validation.select_label(prediction.label)
    columns: dict[str, Any] = {"validation": validation.summary if validation else None}
    if prediction:
        probabilities = prediction.probabilities or {}
        columns |= {"label": prediction.label, "reason": prediction.reason}
        columns |= {f"p_{label}": value for label, value in probabilities.items()}
        columns |= {f"votes_{label}": count for label, count in prediction.votes.items()}
    return columns


def _arrange_table(
    run: RunReader, snapshot: Snapshot | None, rows: Any, leading_columns: list[str]
) -> pd.DataFrame:
    """Add the snapshot's frame and time, and apply the column order that these tables share."""
    table = pd.DataFrame(rows).assign(
        frame=snapshot.frame if snapshot else None,
        time_s=snapshot.time_s if snapshot else None,
        simulated=run.manifest.simulated,
    )
    probabilities = [f"p_{label}" for label in (snapshot.classes if snapshot else ())]
    trailing = ["frame", "time_s", "label", *probabilities, "reason", "validation", "simulated"]
    others = [name for name in table.columns if name not in leading_columns + trailing]
    return table.reindex(columns=leading_columns + others + trailing)
