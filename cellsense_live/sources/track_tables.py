"""Reader for track tables from any program."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.tracks import NO_PARENT
from cellsense_live.sources import trackmate
from cellsense_live.sources.column_roles import (
    TableColumn,
    assign_roles,
    find_missing_roles,
    is_imaris_header,
)
from cellsense_live.sources.file_types import get_base_name
from cellsense_live.sources.observations import (
    RawObservations,
    TrackTable,
    calibrate_observations,
    find_consecutive_rows,
    select_rows,
    sort_observations,
)
from cellsense_live.sources.raw_sheets import check_decoded
from cellsense_live.sources.sheets import (
    find_tables,
    get_header_key,
    make_cell_error,
)
from cellsense_live.sources.table_positions import (
    factorize_required_column,
    label_worksheets,
    parse_positions,
)
from cellsense_live.sources.units import (
    PIXEL_UNITS,
    check_calibration_options,
    get_micrometres_per_unit,
    get_seconds_per_unit,
)
from cellsense_live.sources.value_parsing import MISSING_VALUES, parse_numbers

_COLUMN_MAPPING_ADVICE = (
    "Name the columns, as in --columns track_id=Cell,frame=Slice,x=PosX,y=PosY."
)


def read_track_table(
    path: Path,
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> TrackTable:
    """Read a text or Excel table of tracks, or a TrackMate XML file.

    Parameters
    ----------
    path : Path
        The file. Without a position column it is one position, named after the file, or
        one for each worksheet.
    pixel_size_um, interval_s : float or None
        User-specified calibration, which overrides the file's.
    columns : Mapping[str, str] or None
        The header for each role (`track_id`, `frame`, `x`, `y`, `time`, `position`, `parent_id`),
        where it is not recognised. A role may carry a unit: `x_um`, `time_min`.

    Returns
    -------
    TrackTable
        Tracks in µm and seconds.

    Raises
    ------
    CellSenseError
        If the table is invalid or ambiguous, or calibration is missing.
    """
    check_calibration_options(pixel_size_um, interval_s)
    first, *others = (
        calibrate_observations(observations, pixel_size_um, interval_s)
        for observations in read_observations(path, columns)
    )
    for other in others:
        if not np.allclose(
            (other.pixel_size_um, other.interval_s),
            (first.pixel_size_um, first.interval_s),
            rtol=0.01,
        ):
            raise CellSenseError(
                f"The worksheets of {path.name} differ in pixel size or interval: "
                f"{first.pixel_size_um:g} µm and {first.interval_s:g} s against "
                f"{other.pixel_size_um:g} µm and {other.interval_s:g} s. Save each as its own file."
            )
        first = replace(
            first,
            positions=first.positions | other.positions,
            wells=first.wells | other.wells,
            conditions=first.conditions | other.conditions,
        )
    return first


def read_observations(
    path: Path, columns: Mapping[str, str] | None = None
) -> list[RawObservations]:
    """Read a track table without calibrating it.

    Parameters
    ----------
    path, columns
        As for `read_track_table`.

    Returns
    -------
    list[RawObservations]
        One entry for each worksheet that has tracks, with distinct position names.
    """
    if path.suffix.lower() == ".xml":
        return [trackmate.read_trackmate_xml(path)]
    column_mapping = columns or {}
    tables = find_tables(
        path, lambda cells: find_missing_roles(cells, column_mapping), advice=_COLUMN_MAPPING_ADVICE
    )
    if len(tables) == 1:
        return [_parse_table(tables[0], column_mapping, get_base_name(path))]
    worksheets = [table.attrs["worksheet"] for table in tables]
    sheets = [
        _parse_table(table, column_mapping, worksheet)
        for table, worksheet in zip(tables, worksheets, strict=True)
    ]
    return label_worksheets(sheets, worksheets)


def _parse_table(
    table: pd.DataFrame, column_mapping: Mapping[str, str], default_name: str
) -> RawObservations:
    source, headers = table.attrs["source"], list(table.columns)
    roles = assign_roles(headers, column_mapping)
    _check_unique_columns(table, roles)
    check_decoded(
        source, (headers[roles[role].index] for role in roles.keys() & {"x", "y", "time"})
    )
    keys = [get_header_key(header) for header in headers]
    if "slice" in keys and "frame" in roles and table.iloc[:, roles["frame"].index].nunique() == 1:
        roles["frame"] = replace(roles["frame"], index=keys.index("slice"))  # time saved as slices
    # TrackMate and Imaris list untracked spots too, and give a whole lineage one track ID.
    is_spot_table = {"positionx", "id"} <= set(keys) or is_imaris_header(headers)
    sheet = table.iloc[:, [column.index for column in roles.values()]].set_axis(list(roles), axis=1)
    sheet, roles = _drop_extra_headers(sheet, roles)
    if is_spot_table and "track_id" in sheet:
        sheet = sheet[~sheet["track_id"].str.lower().isin(MISSING_VALUES)]

    yx = np.column_stack([parse_numbers(sheet, "y"), parse_numbers(sheet, "x")])
    if np.isnan(yx).any():
        has_coordinates = ~np.isnan(yx).any(axis=1)
        sheet, yx = sheet[has_coordinates], yx[has_coordinates]
    position_index, names, wells, conditions = parse_positions(sheet, default_name)
    if "track_id" in sheet:
        track_id, parent_id = _parse_track_ids(sheet)
    else:
        track_id, parent_id = _number_consecutive_tracks(sheet, yx), np.full(len(yx), NO_PARENT)
    frame, time_s = _parse_frames_and_times(sheet, roles, position_index, track_id)
    um_per_unit = _get_um_per_unit(sheet, roles)
    observations = RawObservations(
        source,
        names,
        position_index,
        track_id,
        parent_id,
        frame,
        yx,
        um_per_unit,
        units_per_pixel=None if um_per_unit else 1.0,
        time_s=time_s,
        wells=wells,
        conditions=conditions,
    )
    if is_spot_table:
        return trackmate.drop_default_interval(trackmate.split_branching_tracks(observations))
    return _drop_duplicate_rows(observations, sheet)


def _check_unique_columns(table: pd.DataFrame, roles: Mapping[str, TableColumn]) -> None:
    headers = [get_header_key(header) for header in table.columns]
    for column in roles.values():
        if headers.count(headers[column.index]) > 1:
            raise CellSenseError(
                f"{table.attrs['source']} has several columns called "
                f"{table.columns[column.index]}. Keep one, with all tracks below one another."
            )


def _drop_extra_headers(
    sheet: pd.DataFrame, roles: dict[str, TableColumn]
) -> tuple[pd.DataFrame, dict[str, TableColumn]]:
    """Drop TrackMate's extra header rows (names, short names, units), and record the units."""
    first_rows = sheet.head(3)
    row_text = first_rows["x"] + first_rows["y"] + first_rows.get("track_id", "")
    header_rows = first_rows[~row_text.str.contains(r"\d").cummax()]
    for role in roles.keys() & {"x", "y", "time"}:
        check_decoded(sheet.attrs["source"], header_rows[role])
        for cell in header_rows[role]:
            unit = cell.strip("()[]")
            if unit != cell or get_micrometres_per_unit(unit) or get_seconds_per_unit(unit):
                roles = roles | {role: replace(roles[role], unit=unit.lower())}
    return sheet.iloc[len(header_rows) :], roles


def _get_um_per_unit(sheet: pd.DataFrame, roles: Mapping[str, TableColumn]) -> float | None:
    source, x_unit, y_unit = sheet.attrs["source"], roles["x"].unit, roles["y"].unit
    if "unit" in sheet and not x_unit and not y_unit:
        units = sheet["unit"].unique().tolist()
        check_decoded(source, units)
        if len(units) > 1:
            raise CellSenseError(f"{source} has the units {', '.join(units[:5])}. Use one unit.")
        x_unit = y_unit = "".join(units).lower()
    is_known_unit = get_micrometres_per_unit(x_unit) or x_unit in ("", *PIXEL_UNITS)
    if not is_known_unit or get_micrometres_per_unit(x_unit) != get_micrometres_per_unit(y_unit):
        raise CellSenseError(
            f"{source} has x in {x_unit or 'pixels'} and y in {y_unit or 'pixels'}. "
            "Expected both in pixels or both in a metric unit. "
            "Set the image's scale and export the tracks again."
        )
    return get_micrometres_per_unit(x_unit)


def _number_consecutive_tracks(sheet: pd.DataFrame, yx: Floats) -> Ints:
    """Number tracks that were measured one after another: a new one starts where Slice restarts.

    A track that starts after the previous one ended shows as skipped slices with a long jump.
    """
    frame_steps = np.diff(_parse_required_integers(sheet, "frame", "Expected a whole number."))
    continues = frame_steps > 0
    if 3 * np.count_nonzero(frame_steps == 0) > np.count_nonzero(~continues) + 2 or (
        continues.sum() < len(frame_steps) / 2
    ):
        raise CellSenseError(
            f"{sheet.attrs['source']} has no column for track_id, and lists several cells for each "
            "slice, so its rows are detections and not tracks. Track the cells first, or measure "
            "one cell through all its slices before the next."
        )
    if continues.any():
        speeds = np.hypot(*np.diff(yx, axis=0).T) / frame_steps.clip(1)
        skips_slices = frame_steps > np.median(frame_steps[continues])
        continues &= ~(skips_slices & (speeds > 2 * np.quantile(speeds[continues], 0.9)))
    return np.append(1, 1 + np.cumsum(~continues))[: len(yx)]


def _parse_track_ids(sheet: pd.DataFrame) -> tuple[Ints, Ints]:
    """Return track and parent IDs. Non-integer IDs are numbered from 1 in natural order."""
    codes, labels = factorize_required_column(sheet, "track_id")
    integer_pattern = r"^(\d{1,15})(?:[.,]0+)?$"
    are_integers = bool(labels.str.fullmatch(integer_pattern).all())
    text_labels = [] if are_integers else natsorted(labels)
    ids_by_label = {label: number for number, label in enumerate(text_labels, start=1)}

    def convert_to_ids(names: "pd.Index[str]") -> Ints:
        ids = (
            names.str.extract(integer_pattern, expand=False)
            if are_integers
            else names.map(ids_by_label)
        )
        return pd.to_numeric(pd.Series(ids)).fillna(NO_PARENT).to_numpy(np.int64)

    if "parent_id" not in sheet:
        return convert_to_ids(labels)[codes], np.full(len(sheet), NO_PARENT)
    parent_codes, parents = pd.factorize(sheet["parent_id"])
    return convert_to_ids(labels)[codes], convert_to_ids(parents)[parent_codes]


def _parse_frames_and_times(
    sheet: pd.DataFrame, roles: Mapping[str, TableColumn], position_index: Ints, track_id: Ints
) -> tuple[Ints, Floats | None]:
    """Return frame numbers, and times in seconds if the table has a time column with a unit."""
    unit_s = get_seconds_per_unit(roles["time"].unit) if "time" in roles else None
    time_s = _parse_required_numbers(sheet, "time") * unit_s if unit_s else None
    if "frame" in roles:
        frame = _parse_required_integers(sheet, "frame", "Expected a whole number.")
        return frame - min(roles["frame"].first_frame, frame.min(initial=1)), time_s

    times = _parse_required_numbers(sheet, "time")
    previous_rows, next_rows = find_consecutive_rows(position_index, track_id, times)
    steps = times[next_rows] - times[previous_rows]
    typical_step = (
        float(np.quantile(steps[steps > 0], 0.25, method="lower")) if steps.any() else 1.0
    )
    if time_s is None:
        advice = "State its unit in the header, as in time_s or time_min, or add a frame column."
        if typical_step != 1:
            raise CellSenseError(f"{sheet.attrs['source']} has a time with no unit. {advice}")
        return _parse_required_integers(sheet, "time", advice), None
    frame_step = float(np.median(steps[steps < 1.5 * typical_step].tolist() or 1))
    return _convert_times_to_frames(times, position_index, frame_step), time_s


def _convert_times_to_frames(times: Floats, position_index: Ints, step: float) -> Ints:
    """Accumulate rounded steps within each position, so that one late frame shifts no other."""
    frame = np.zeros(len(times), np.int64)
    for rows in pd.Series(position_index).groupby(position_index).indices.values():
        unique_times, inverse = np.unique(times[rows], return_inverse=True)
        steps = np.diff(unique_times, prepend=times.min()) / (step or 1)
        frame[rows] = np.cumsum(np.rint(steps.clip(max=1e9)))[inverse]
    return frame


def _parse_required_numbers(sheet: pd.DataFrame, column: str) -> Floats:
    values = parse_numbers(sheet, column)
    if np.isnan(values).any():
        row = sheet.index[np.isnan(values)][0]
        raise make_cell_error(
            sheet, row, column, "Expected a number on every row that has x and y."
        )
    return values


def _parse_required_integers(sheet: pd.DataFrame, column: str, advice: str) -> Ints:
    values = _parse_required_numbers(sheet, column)
    is_invalid = (values != np.rint(values)) | (np.abs(values) > 1e15)
    if is_invalid.any():
        raise make_cell_error(sheet, sheet.index[is_invalid][0], column, advice)
    return values.astype(np.int64)


def _drop_duplicate_rows(observations: RawObservations, sheet: pd.DataFrame) -> RawObservations:
    """Sort, and drop duplicated rows; raise if a track has two locations in one frame."""
    observations, order = sort_observations(observations)
    previous_rows = np.flatnonzero(observations.frame[1:] == observations.frame[:-1])
    for key in (observations.track_id, observations.position_index):
        previous_rows = previous_rows[key[previous_rows] == key[previous_rows + 1]]
    if not len(previous_rows):
        return observations
    next_rows = previous_rows + 1
    is_conflicting = (observations.yx[previous_rows] != observations.yx[next_rows]).any(axis=1)
    if is_conflicting.any():
        first_row, second_row = order[previous_rows[is_conflicting][0] + np.arange(2)]
        raise CellSenseError(
            f"{observations.source}, rows {sheet.index[first_row]} and {sheet.index[second_row]}: "
            f"track {sheet['track_id'].iloc[first_row]} has two locations in one frame. Give each "
            "cell its own ID or, if the table pools several videos, add a position column."
        )
    return select_rows(observations, np.delete(np.arange(len(order)), next_rows))
