"""Reader for plate layouts, given as a list of wells or as grids in the plate's shape."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

import pandas as pd

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.sources import treatments
from cellsense_live.sources.raw_sheets import (
    PREVIEW_ROW_COUNT,
    RawSheet,
    check_decoded,
    read_raw_sheets,
)
from cellsense_live.sources.sheets import (
    get_header_key,
    make_cell_error,
    read_sheet,
    resolve_headers,
)
from cellsense_live.sources.treatments import (
    TREATMENT_ALIASES,
    TREATMENT_COLUMNS,
)
from cellsense_live.sources.wells import ROW_NAMES, ROW_PATTERN, normalize_well_name

MAX_WELLS = 10_000

_WELL = rf"({ROW_PATTERN})(\d\d?)"
_WELL_RANGE = re.compile(rf"{_WELL}\s*[:–-]\s*{_WELL}", re.IGNORECASE)
_WELL_LIST = re.compile(rf"{_WELL}(\s*[,;:–-]\s*{_WELL})+", re.IGNORECASE)


def read_plate(path: Path) -> dict[str, Position]:
    """Read a plate layout.

    Parameters
    ----------
    path : Path
        Text file or workbook with a list of wells or one grid for each treatment column.

    Returns
    -------
    dict[str, Position]
        The treatment of each used well, keyed and named by its normalised well name.

    Raises
    ------
    CellSenseError
        If the layout is invalid or ambiguous, or has more than `MAX_WELLS` wells.
    """
    raw_sheets = list(read_raw_sheets(path))
    sheet = _read_grid_layout(path.name, raw_sheets)
    sheet = _select_used_wells(_read_list_layout(path, raw_sheets) if sheet is None else sheet)
    plate: dict[str, Position] = {}
    for row, values in treatments.read_treatments(sheet).to_dict("index").items():
        if values["well"] is None:
            raise make_cell_error(sheet, row, "well", "Name the well, as in B2.")
        for well in _expand_wells(values["well"]):
            layout = Position.model_validate({**values, "name": well, "well": well})
            if plate.setdefault(well, layout) != layout:
                advice = f"An earlier row fills {well} otherwise. Give one plate, each well once."
                raise make_cell_error(sheet, row, "well", advice)
        if len(plate) > MAX_WELLS:
            raise CellSenseError(f"{path.name} has over {MAX_WELLS:,} wells. Give one plate.")
    return plate


def _read_list_layout(path: Path, raw_sheets: list[RawSheet]) -> pd.DataFrame:
    """Read a list that names wells in a `well` column, or in `row` and `column` columns."""
    headers = [
        set(map(get_header_key, row)) for raw_sheet in raw_sheets for row in raw_sheet.preview_rows
    ]
    has_row_and_column = any(
        {"row", "column"} <= names and "well" not in names for names in headers
    )
    required = ["row", "column"] if has_row_and_column else ["well"]
    sheet = read_sheet(
        path, required=required, optional=TREATMENT_COLUMNS, aliases=TREATMENT_ALIASES
    )
    if has_row_and_column:
        letters = {str(number): letter for number, letter in enumerate(ROW_NAMES, 1)}
        sheet["well"] = sheet["row"].replace(letters) + sheet["column"]
    treatments.check_header_spelling(sheet, TREATMENT_COLUMNS)
    return sheet


def _select_used_wells(sheet: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of wells that are blank or marked as empty."""
    if "condition" not in sheet and "compound" not in sheet:
        return sheet
    cells = sheet.reindex(columns=["condition", "compound", "dose"], fill_value="")
    label = cells["condition"].where(cells["condition"] != "", cells["compound"])
    is_used = ~cells.isin(["", "-", "–"]).all(axis=1) & (label.str.lower() != "empty")
    if not is_used.any():
        raise CellSenseError(f"{sheet.attrs['source']} has no filled well. Enter the conditions.")
    return sheet[is_used]


def _expand_wells(cell: str) -> Iterator[str]:
    """Yield the wells that a cell names: one well, a list (`A1, A2`) or a range (`B2:C4`)."""
    for part in re.split(r"\s*[,;]\s*", cell) if _WELL_LIST.fullmatch(cell) else [cell]:
        if well_range := _WELL_RANGE.fullmatch(part):
            top, bottom = sorted(
                ROW_NAMES.index(letter.upper()) for letter in well_range.group(1, 3)
            )
            left, right = sorted(map(int, well_range.group(2, 4)))
            for row in range(top, bottom + 1):
                yield from (f"{ROW_NAMES[row]}{column}" for column in range(left, right + 1))
        else:
            yield normalize_well_name(part)


def _read_grid_layout(source: str, raw_sheets: list[RawSheet]) -> pd.DataFrame | None:
    """Return a row for each well and a column for each grid, or None if there is no grid."""
    grids_by_sheet: dict[str, list[tuple[list[str], dict[str, str]]]] = {}
    for raw_sheet in raw_sheets:
        grids_by_sheet[raw_sheet.source] = grids_by_sheet.get(raw_sheet.source) or list(
            _find_grids(raw_sheet)
        )
    grids = [grid for sheet_grids in grids_by_sheet.values() for grid in sheet_grids]
    if not grids:
        return None
    columns, units = {}, {}
    for titles, cells in grids:
        resolved = (
            resolve_headers([title], TREATMENT_COLUMNS, TREATMENT_ALIASES)[0] for title in titles
        )
        role, unit = next(
            (candidate for candidate in resolved if candidate[0] in TREATMENT_COLUMNS[1:]),
            ("condition", ""),
        )
        if role in columns:
            raise CellSenseError(
                f"{source} has several grids that could give the {role}. Give one plate, and "
                f"write one of {', '.join(TREATMENT_COLUMNS[1:])} in the corner of each grid."
            )
        check_decoded(source, (*titles, *cells.values()))
        columns[role], units[role] = cells, unit
    sheet = pd.DataFrame(columns, dtype=str).fillna("").rename_axis("well")
    sheet["well"] = sheet.index
    sheet.attrs = {"source": source, "units": units}
    return sheet


def _find_grids(raw_sheet: RawSheet) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield each grid's candidate titles (corner, line above, worksheet) and its cells by well."""
    rows = raw_sheet.preview_rows
    for header_row, header in enumerate(rows):
        for corner_column in range(len(header) - 1):
            column_numbers = _parse_column_numbers(header[corner_column + 1 :])
            if not column_numbers:
                continue
            grid_rows = _read_grid_rows(raw_sheet, header_row, corner_column, len(column_numbers))
            if not grid_rows:
                continue
            _validate_grid_rows(raw_sheet, grid_rows, len(column_numbers))
            cells_above = [
                cell
                for cell in rows[header_row - 1][corner_column : corner_column + 2]
                if header_row
            ]
            yield (
                [header[corner_column], *cells_above, raw_sheet.worksheet or ""],
                {
                    f"{row[0].upper()}{number}": cell
                    for row in grid_rows
                    for number, cell in zip(column_numbers, row[1:], strict=False)
                },
            )


def _read_grid_rows(
    raw_sheet: RawSheet, header_row: int, corner_column: int, column_count: int
) -> list[list[str]]:
    """Return the rows below a grid's header row, each starting at its row letter."""
    grid_rows: list[list[str]] = []
    for previous_row, row in pairwise(
        row[corner_column:] for row in raw_sheet.preview_rows[header_row:]
    ):
        if row and row[0].upper() in ROW_NAMES:
            grid_rows.append(row)
        elif any(row):
            if (
                grid_rows
                and any(previous_row)
                and any(row[1 : column_count + 1])
                and not _parse_column_numbers(row[1:])
            ):
                raise CellSenseError(
                    f"{raw_sheet.source}: the row that starts with '{row[0][:40]}' touches a grid. "
                    "Give it a row name from A to AF, or separate it from the grid by an empty row."
                )
            break
    return grid_rows


def _parse_column_numbers(cells: Sequence[str]) -> list[int]:
    """Return the increasing plate column numbers at the start of `cells`, or an empty list."""
    matches = takewhile(bool, (re.fullmatch(r"(\d\d?)([.,]0+)?", cell) for cell in cells[:48]))
    column_numbers = [int(match[1]) for match in matches if match]
    is_increasing = all(a < b for a, b in zip([0, *column_numbers], column_numbers, strict=False))
    return (
        column_numbers
        if is_increasing and (len(column_numbers) > 1 or column_numbers == [1])
        else []
    )


def _validate_grid_rows(raw_sheet: RawSheet, grid_rows: list[list[str]], column_count: int) -> None:
    if len(raw_sheet.preview_rows) == PREVIEW_ROW_COUNT and any(
        map(any, raw_sheet.preview_rows[-20:])
    ):
        raise CellSenseError(
            f"{raw_sheet.source} has over {PREVIEW_ROW_COUNT - 20} rows. Give one plate."
        )
    letters = [row[0].upper() for row in grid_rows]
    for letter, row in zip(letters, grid_rows, strict=True):
        if letters.count(letter) > 1:
            raise CellSenseError(
                f"{raw_sheet.source} has row {letter} twice in a grid. Remove one."
            )
        if any(row[column_count + 1 : column_count + 2]) and raw_sheet.worksheet is None:
            raise CellSenseError(
                f"{raw_sheet.source}: row {letter} has more cells than the grid has columns. "
                "Quote any value that contains a comma, and keep notes clear of the grid."
            )
