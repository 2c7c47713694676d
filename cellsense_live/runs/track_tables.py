"""The tables that are computed from a run's journal, tracks and frame metrics."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import FieldOfView, is_trackable
from cellsense_live.core.records import OBSERVATION_DTYPE, FrameMetrics
from cellsense_live.events.death_log import DEATH_STAGE
from cellsense_live.motility.summary import build_feature_table
from cellsense_live.runs.coverage import WITHHELD_REASON, read_coverage
from cellsense_live.runs.fields import (
    build_latest_field,
    find_excluded_tracks,
    list_included_positions,
    select_reliable_frames,
)
from cellsense_live.runs.image_quality import POOR_FRAME_REASON, assess_image_quality
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.tracking_settings import TrackingSettings
from cellsense_live.runs.viability import count_live_cells, tabulate_survival
from cellsense_live.runs.wounds import read_wound_sizes
from cellsense_live.store.journal import JournalRow
from cellsense_live.track import quality_metrics

_EVENT_COLUMNS = ["track_id", "event", "frame", "time_s"]
_MOTION_COLUMNS = ["speed_um_min", "denoised_speed_um_min", "persistence", "motion_kind"]


def to_nullable_ids(ids: Ints) -> pd.arrays.IntegerArray:
    """Return `ids`, shape (n,), with the negative ones as missing values."""
    return pd.arrays.IntegerArray(ids.astype(np.int64), ids < 0)


def build_journal_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each slot and position: `stored`, or the reason for the gap."""
    table = pd.DataFrame(run.journal.read_rows(), columns=list(JournalRow._fields))
    estimated_slots = run.journal.read_estimated_slots()
    slots = zip(table["position"], table["frame"], strict=True)
    table["time_estimated"] = np.array([slot in estimated_slots for slot in slots], bool)
    position_names = [run.position_names[position] for position in table["position"]]
    return table.drop(columns="seq").assign(position=position_names)


def build_observation_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each observation, in drift-corrected µm."""
    return _concatenate_positions(run, lambda _, field: _tabulate_observations(field))


def build_track_feature_table(run: RunReader) -> pd.DataFrame:
    """Return one row for each track, with its quality and its motility features."""
    return _concatenate_positions(run, lambda index, field: _tabulate_features(run, index, field))


def build_census_table(run: RunReader, position: int | None = None) -> pd.DataFrame:
    """Return one row for each slot and position, with culture and image metrics."""
    return _concatenate_positions(
        run, lambda index, field: _tabulate_census(run, index, field), position
    )


def build_survival_table(run: RunReader, position: int | None = None) -> pd.DataFrame:
    """Return the Kaplan-Meier curve since dosing of each position that is not withheld."""

    def tabulate(index: int, field: FieldOfView) -> pd.DataFrame:
        coverage = read_coverage(run, index)
        table = tabulate_survival(select_reliable_frames(field, coverage))
        return table.head(0) if coverage.is_withheld else table

    return _concatenate_positions(run, tabulate, position)


def build_event_table(run: RunReader, position: int | None = None) -> pd.DataFrame:
    """Return one row for each event that a cell stage has reported."""
    if not has_events(run):
        raise CellSenseError(
            f"The results of {run.directory.name} have format 1, which holds no events. "
            "Analyse it again with `cellsense analyze RUN --out RUN`."
        )
    return _concatenate_positions(
        run, lambda index, field: _tabulate_events(run, index, field), position
    )


def has_events(run: RunReader) -> bool:
    """Return False if the run's results have format 1, which holds no events."""
    version = run.results.read_version()
    return not version.id or TrackingSettings.from_json(version.settings).cell_stages is not None


def build_spot_table(run: RunReader, position: int, first: int, last: int) -> pd.DataFrame:
    """Return the observations of the frames `first` to `last`, in pixels of the image.

    The table has the stored size, roundness and confidence, and the columns of every registered
    per-cell measure.
    """
    frames = run.results.read_frames(position, first, last)
    observations = np.concatenate(
        [np.zeros(0, OBSERVATION_DTYPE), *(frame.observations for frame in frames)]
    )
    metrics = pd.DataFrame([frame.metrics for frame in frames], columns=list(FrameMetrics._fields))
    metrics = metrics.loc[metrics.index.repeat([len(frame.observations) for frame in frames])]
    drift_um = metrics[["drift_y_um", "drift_x_um"]].to_numpy(float)
    y_px, x_px = ((observations["yx_um"] + drift_um) / run.manifest.pixel_size_um).T
    spots = pd.DataFrame(
        {
            "track_id": observations["track_id"],
            "parent_id": to_nullable_ids(observations["parent_id"]),
            **{name: metrics[name].to_numpy() for name in ("frame", "time_s")},
            "x_px": x_px,
            "y_px": y_px,
            **{name: observations[name] for name in ("size_um", "roundness", "confidence")},
        }
    )
    for measures in _read_stage_tables(run, position, "measure", first, last).values():
        spots = spots.merge(measures, how="left", on=["frame", "track_id"])
    excluded_ids = find_excluded_tracks(run, position, run.read_annotations())
    return spots[~spots["track_id"].isin(excluded_ids)]


def _concatenate_positions(
    run: RunReader,
    tabulate: Callable[[int, FieldOfView], pd.DataFrame],
    only_position: int | None = None,
) -> pd.DataFrame:
    """Stack `tabulate(position, field)` of the included positions, with a `position` column."""
    # If every position is excluded, one field without tracks still supplies the columns.
    positions = list_included_positions(run, run.read_annotations()) or [0]
    positions = positions if only_position is None else [only_position]
    with run.results.keep_open():
        parts = [tabulate(position, build_latest_field(run, position)) for position in positions]
    table = pd.concat(parts, ignore_index=True)
    row_positions = np.repeat(positions, [len(part) for part in parts])
    table.insert(0, "position", pd.Index(run.position_names, dtype=str).take(row_positions))
    return table


def _tabulate_observations(field: FieldOfView) -> pd.DataFrame:
    tracks, track_index = field.tracks, field.tracks.track_index
    return pd.DataFrame(
        {
            "track_id": tracks.ids[track_index],
            "parent_id": to_nullable_ids(tracks.parent_ids[track_index]),
            "frame": tracks.frame,
            "time_s": tracks.time_s,
            "x_um": tracks.yx_um[:, 1],
            "y_um": tracks.yx_um[:, 0],
            "cluster_id": to_nullable_ids(field.cluster_ids[track_index]),
        }
    )


def _tabulate_features(run: RunReader, position: int, field: FieldOfView) -> pd.DataFrame:
    tracks, diameter_um = field.tracks, field.cell_diameter_um
    quality = {
        "track_id": tracks.ids,
        "cluster_id": to_nullable_ids(field.cluster_ids),
        "quality": quality_metrics.compute_track_quality(tracks),
        "motionless": quality_metrics.find_motionless_tracks(tracks, cell_diameter_um=diameter_um),
    }
    live_field = select_reliable_frames(field, read_coverage(run, position))
    features, live = build_feature_table(live_field), live_field.tracks
    features["area_um2"] = np.nan
    if live.area_um2 is not None:
        features["area_um2"] = np.bincount(live.track_index, live.area_um2) / live.lengths
    table = pd.DataFrame(quality).merge(features, how="left", on="track_id")
    deaths = field.deaths
    death_times_s = dict(zip(deaths.track_ids, deaths.time_s, strict=True)) if deaths else {}
    table["died_at_s"] = table["track_id"].map(death_times_s).astype(float)
    return _withhold_untrackable_motion(table, field.interval_s)


def _withhold_untrackable_motion(table: pd.DataFrame, interval_s: float) -> pd.DataFrame:
    """Blank the estimates of true motion if `interval_s` is too long. Raw measures remain."""
    if is_trackable(interval_s):
        return table
    return table.assign(**{name: np.nan for name in _MOTION_COLUMNS if name in table})


def _tabulate_census(run: RunReader, position: int, field: FieldOfView) -> pd.DataFrame:
    metrics = pd.DataFrame(
        run.results.read_frame_metrics(position), columns=list(FrameMetrics._fields)
    ).drop(columns=["position", "cells"])
    coverage = read_coverage(run, position)
    field = select_reliable_frames(field, coverage, keep_dead=True)
    tracks, deaths = field.tracks, field.deaths
    culture = quality_metrics.compute_census(
        tracks,
        interval_s=field.interval_s,
        cell_diameter_um=field.cell_diameter_um,
        is_dead=deaths.find_known_dead(tracks, include_unconfirmed=True) if deaths else None,
    ).merge(count_live_cells(field), on="frame")
    poor_frames = assess_image_quality(coverage.frame_metrics, field.dosed_at_s).poor_frames
    is_poor = metrics["frame"].isin(poor_frames)
    is_withheld = metrics["frame"].isin(coverage.unreliable_frames) | coverage.is_withheld
    for name in ("confluence", "rounded_share"):
        metrics[name] = metrics[name].mask(is_withheld | is_poor)
    culture = culture[~culture["frame"].isin(metrics["frame"][is_withheld])]
    census = metrics.merge(culture.drop(columns="time_s"), how="left", on="frame")
    if run.manifest.analysis.assay == "scratch":  # it does not depend on the detections
        sizes = read_wound_sizes(run, position)
        census = census.merge(sizes[~sizes["frame"].isin(poor_frames)], how="left", on="frame")
    reasons = pd.Series(WITHHELD_REASON, census.index, dtype=str)
    reasons = reasons.where(is_withheld).mask(is_poor & ~is_withheld, POOR_FRAME_REASON)
    return _withhold_untrackable_motion(census.assign(withheld=reasons), field.interval_s)


def _tabulate_events(run: RunReader, position: int, field: FieldOfView) -> pd.DataFrame:
    tables = _read_stage_tables(run, position, "event")
    if deaths := field.deaths:  # in place of the stage's log
        columns = {"track_id": deaths.track_ids, "frame": deaths.frame, "time_s": deaths.time_s}
        tables[DEATH_STAGE] = pd.DataFrame(columns)
    parts = [table.assign(event=stage)[_EVENT_COLUMNS] for stage, table in tables.items()]
    events = pd.concat(parts) if parts else pd.DataFrame(columns=_EVENT_COLUMNS)
    events = events.astype({"track_id": "int64", "event": str, "frame": "int64", "time_s": float})
    is_withheld = read_coverage(run, position).is_withheld
    events = events[events["track_id"].isin(field.tracks.ids) & (not is_withheld)]
    return events.sort_values(["frame", "track_id"], kind="stable")


def _read_stage_tables(
    run: RunReader, position: int, kind: str, *frame_range: int
) -> dict[str, pd.DataFrame]:
    """Map the name of each cell stage of this `kind` to its stored rows."""
    parts: dict[str, list[np.ndarray]] = {}
    for output in run.results.read_stage_outputs(position, kind, *frame_range):
        parts.setdefault(output.stage, []).append(output.records)
    return {stage: pd.DataFrame(np.concatenate(records)) for stage, records in parts.items()}
