"""Reader for study sheets, which list recordings and their treatments."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Floats
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.study import StudyRow
from cellsense_live.core.treatments import find_treatment_conflicts
from cellsense_live.sources import treatments
from cellsense_live.sources.file_types import WORKBOOK_SUFFIXES
from cellsense_live.sources.sheets import make_cell_error, read_sheet
from cellsense_live.sources.treatments import (
    parse_optional_labels,
    parse_required_labels,
)
from cellsense_live.sources.units import get_micrometres_per_unit, get_seconds_per_unit
from cellsense_live.sources.value_parsing import parse_numbers_with_units
from cellsense_live.sources.wells import normalize_well_name
from cellsense_live.store.manifest import is_run_directory

MAX_ROWS = 100_000

_REQUIRED_COLUMNS = ("path", "experiment")
_QUANTITY_COLUMNS = ("pixel_size_um", "interval_s", "cell_diameter_um", "dosed_at_s")
_KNOWN_COLUMNS = tuple(StudyRow.model_fields)
_ALIASES = {
    **treatments.TREATMENT_ALIASES,
    **dict.fromkeys(("file", "file_name", "file_path", "paths"), "path"),
    **dict.fromkeys(("experiment_id", "experiments", "exp"), "experiment"),
    **dict.fromkeys(("pos", "fov", "positions"), "position"),
    **dict.fromkeys(("pixel_size", "pixel_width"), "pixel_size_um"),
    **dict.fromkeys(("interval", "frame_interval", "time_interval"), "interval_s"),
    **dict.fromkeys(("cell_diameter", "diameter"), "cell_diameter_um"),
    "dosed_at": "dosed_at_s",
}


def read_study(path: Path, *, root_directory: Path | None = None) -> list[StudyRow]:
    """Read a study sheet.

    Parameters
    ----------
    path : Path
        Text file or workbook. The paths in it are relative to its directory.
    root_directory : Path or None
        If given, a path outside this absolute directory is an error, and is never accessed.

    Returns
    -------
    list[StudyRow]
        The distinct rows, with absolute paths, lengths in µm and times in seconds.

    Raises
    ------
    CellSenseError
        If a value is invalid, a path does not exist or two rows conflict.
    """
    sheet = read_sheet(path, required=_REQUIRED_COLUMNS, optional=_KNOWN_COLUMNS, aliases=_ALIASES)
    if len(sheet) > MAX_ROWS:
        raise CellSenseError(f"{path.name} has over {MAX_ROWS:,} rows. Split the study.")
    treatments.check_header_spelling(sheet, _KNOWN_COLUMNS)
    table = treatments.read_treatments(sheet)
    table["path"] = _resolve_paths(sheet, path.parent, root_directory)
    table["experiment"] = parse_required_labels(sheet, "experiment")
    table["cell_line"] = parse_optional_labels(sheet, "cell_line")
    # Position names must match those in the file, so only Unicode is normalised.
    if "position" in sheet:
        table["position"] = sheet["position"].str.normalize("NFC").where(lambda name: name != "")
    for column in _QUANTITY_COLUMNS:
        table[column] = _parse_quantity(sheet, column)
    table = table.astype(object).where(table.notna(), None).drop_duplicates()
    rows = {
        int(str(row)): StudyRow.model_validate(values)
        for row, values in table.to_dict("index").items()
    }
    _check_no_overlaps(sheet.attrs["source"], rows)
    _check_one_condition_per_well(sheet.attrs["source"], rows)
    return list(rows.values())


def _resolve_paths(
    sheet: pd.DataFrame, sheet_directory: Path, root_directory: Path | None
) -> "pd.Series[str]":
    resolved_paths = {}
    for row in sheet["path"].drop_duplicates().index:
        cell = sheet["path"][row]
        # Explorer's "Copy as path" adds quotes, and the sheet may come from another system.
        path = sheet_directory / cell.strip('"').replace("\\", "/")
        if root_directory and not Path(os.path.normpath(path)).is_relative_to(root_directory):
            raise make_cell_error(sheet, row, "path", f"Give a path inside {root_directory}.")
        try:
            resolved_paths[cell] = str(path.resolve(strict=True)) if cell else ""
        except (OSError, ValueError):
            advice = f"{path} does not exist. Paths are relative to the sheet's directory."
            raise make_cell_error(sheet, row, "path", advice) from None
        if not cell:
            raise make_cell_error(sheet, row, "path", "Fill it in on every row.")
    return sheet["path"].map(resolved_paths)


def _parse_quantity(sheet: pd.DataFrame, column: str) -> Floats:
    """Parse a column and convert it from the stated units to the unit in the column's name."""
    values, units = parse_numbers_with_units(sheet, column)
    is_time = column.endswith("_s")
    get_factor = (
        get_seconds_per_unit
        if is_time
        else lambda unit: get_micrometres_per_unit(unit.partition("/")[0] or "um")
    )
    factors = units.map({unit: get_factor(unit) or np.nan for unit in units.unique()}).to_numpy(
        float
    )
    is_present = ~np.isnan(values)
    for is_invalid, advice in (
        (np.isnan(factors), f"State its unit, as in the header {column}."),
        (values < 0 if column == "dosed_at_s" else values <= 0, "Expected a number above 0."),
    ):
        if (is_invalid & is_present).any():
            raise make_cell_error(sheet, sheet.index[is_invalid & is_present][0], column, advice)
    return np.asarray(values * factors)


def _check_no_overlaps(source: str, rows: dict[int, StudyRow]) -> None:
    """Raise if two rows label the same position, which would leak training data into testing."""
    rows_by_path: dict[Path, dict[str | None, int]] = {}
    for row_number, row in rows.items():
        earlier_rows = rows_by_path.setdefault(row.path, {})
        conflicting_row = earlier_rows.get(row.position) or earlier_rows.get(None)
        conflicting_row = conflicting_row or (
            row.position is None and next(iter(earlier_rows.values()), 0)
        )
        # The labels of a run or of worksheets select each row's positions when they are loaded.
        if conflicting_row and not (
            row.path.suffix.lower() in WORKBOOK_SUFFIXES or is_run_directory(row.path)
        ):
            position_prefix = f"position {row.position} of " if row.position else ""
            raise CellSenseError(
                f"{source}, rows {conflicting_row} and {row_number} both describe "
                f"{position_prefix}{row.path.name}, and differ. "
                "Remove one, or name each row's own position in a position column."
            )
        earlier_rows[row.position] = row_number


def _check_one_condition_per_well(source: str, rows: dict[int, StudyRow]) -> None:
    numbered_rows = list(rows.items())
    conflicts = find_treatment_conflicts(
        (row.well and (row.experiment, normalize_well_name(row.well)), row.condition)
        for row in rows.values()
    )
    if conflicts:
        first_number, first_row = numbered_rows[conflicts[0].first_index]
        row_number, row = numbered_rows[conflicts[0].conflicting_index]
        raise CellSenseError(
            f"{source}, rows {first_number} and {row_number}: well {row.well} of experiment "
            f"{row.experiment} has both {first_row.condition} and {row.condition}. "
            "Correct one or, for two plates, use distinct well names such as plate2_B3."
        )
