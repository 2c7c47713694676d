"""Location of the table in a CSV or Excel sheet, and resolution of its headers."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.raw_sheets import RawSheet, check_decoded, read_raw_sheets

_UNIT_PATTERN = (
    r"[pnuµμm]?(?:m|g/ml)|microns?|px|pixels?|ms|s|secs?|seconds|mins?|minutes|h|hrs?|hours"
)


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """Convert a header to snake case: `Pixel size (µm)` gives `pixel_size_um`."""
    text = (
        unicodedata.normalize("NFKC", header).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    )
    return "_".join(re.findall(r"[^\W_]+", text))


def get_header_key(header: str) -> str:
    """Return a comparison key: `TrackID`, `Track ID` and `track_id` all give `trackid`."""
    return normalize_header(header).replace("_", "")


def split_unit(header: str) -> tuple[str, str]:
    """Split a header into name and unit.

    Parameters
    ----------
    header : str
        For example `Dose (µM)`, `Dose [µM]` or `dose_µM`.

    Returns
    -------
    name, unit : str
        The unit is "" if the header states none.
    """
    match = re.fullmatch(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]", header[-200:])
    match = match or re.fullmatch(rf"(?i)(.+?)(?:[ _]in)?[ _,/-]+({_UNIT_PATTERN})", header[-200:])
    return (match[1], match[2].strip()) if match else (header, "")


def read_sheet(
    path: Path,
    *,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read the table that has the `required` columns.

    Titles, empty rows, a row of units, repeated headers and totals are dropped.

    Parameters
    ----------
    path : Path
        Text file or workbook.
    required, optional : Sequence[str]
        Canonical column names. Other headers are converted to snake case.
    aliases : Mapping[str, str] or None
        The canonical name for each alternative header.

    Returns
    -------
    pd.DataFrame
        Trimmed text cells, "" where empty, indexed by one-based spreadsheet row. `attrs["source"]`
        names the sheet and `attrs["units"]` gives each column's unit.

    Raises
    ------
    CellSenseError
        If a required column is missing, or a known column is duplicated.
    """
    known_names = (*required, *optional)

    def find_missing_columns(cells: Sequence[str]) -> list[str]:
        names = [name for name, _ in resolve_headers(cells, known_names, aliases or {})]
        return [name for name in required if name not in names]

    sheet, *other_sheets = find_tables(
        path, find_missing_columns, advice="Add or rename the column in the header row."
    )
    if other_sheets:
        sources = "; ".join(table.attrs["source"] for table in (sheet, *other_sheets))
        raise CellSenseError(
            f"Several worksheets contain a matching table: {sources}. "
            "Put all rows on one worksheet, or save each as a file of its own."
        )
    check_decoded(path.name, sheet.columns)
    resolved = resolve_headers(list(sheet.columns), known_names, aliases or {})
    sheet.columns = pd.Index([name for name, _ in resolved])
    sheet.attrs["units"] = dict(resolved)
    for name in sheet.columns[sheet.columns.duplicated()]:
        if name in known_names:
            raise CellSenseError(f"{path.name} has two columns for {name}. Remove one of them.")
    sheet = sheet.loc[:, ~sheet.columns.duplicated() & (sheet.columns != "")]
    for name in sheet.columns.intersection(list(known_names)):
        check_decoded(path.name, sheet[name].unique())
        sheet[name] = unescape_formulas(sheet[name])
    return _extract_unit_row(sheet, required)


def unescape_formulas(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Remove the apostrophe that stops a spreadsheet from evaluating `+FGF2` as a formula."""
    return cells.str.replace(r"^'([=+\-@])", r"\1", regex=True)


def _extract_unit_row(sheet: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    cells = sheet.iloc[0].str.strip("()[]-–")
    are_units = cells.str.fullmatch(f"({_UNIT_PATTERN})?(/px|/pixel)?", case=False)
    if len(sheet) < 2 or (cells[list(required)] != "").any() or not are_units.all():
        return sheet
    sheet.attrs["units"] |= cells[cells != ""].to_dict()
    return sheet.iloc[1:]


def resolve_headers(
    headers: Sequence[str], names: Sequence[str], aliases: Mapping[str, str]
) -> list[tuple[str, str]]:
    """Resolve headers to canonical column names and units.

    Parameters
    ----------
    headers : Sequence[str]
        The cells of the header row.
    names : Sequence[str]
        Canonical column names.
    aliases : Mapping[str, str]
        The canonical name for each alternative header. An alias applies only if no header has the
        canonical name itself.

    Returns
    -------
    list[tuple[str, str]]
        The name and unit of each header. The unit is "" if none is stated.
    """
    canonical_names = {get_header_key(name): name for name in names}
    known_names = {get_header_key(alias): name for alias, name in aliases.items()} | canonical_names
    used_names = {canonical_names.get(get_header_key(header)) for header in headers}
    resolved = []
    for header in headers:
        stem, unit = split_unit(header)
        name = known_names.get(get_header_key(stem)) if unit else None
        name = known_names.get(get_header_key(header), name)
        if name is None or (name in used_names and get_header_key(header) not in canonical_names):
            name = normalize_header(header)
        elif get_header_key(header) in canonical_names:
            unit = split_unit(name)[1]
        resolved.append((name, unit))
    return resolved


def find_tables(
    path: Path, find_missing_columns: Callable[[Sequence[str]], list[str]], *, advice: str
) -> list[pd.DataFrame]:
    """Find the first valid header row of each worksheet and read the table below it.

    Parameters
    ----------
    path : Path
        Text file or workbook.
    find_missing_columns : callable
        Given a row's cells, returns the required columns that the row lacks.
    advice : str
        Sentence appended to the error message if no row is a valid header.

    Returns
    -------
    list[pd.DataFrame]
        Text cells under the original headers, indexed by one-based spreadsheet row, for each
        worksheet that has rows. `attrs["worksheet"]` is its name, or None for a text file.

    Raises
    ------
    CellSenseError
        If no worksheet contains such a table.
    """
    tables: dict[str, tuple[RawSheet, int]] = {}
    best_candidate: tuple[tuple[int, bool], list[str], list[str]] | None = None
    for raw_sheet in read_raw_sheets(path):
        for row, cells in enumerate(raw_sheet.preview_rows):
            if not any(cells):
                continue
            missing_columns = find_missing_columns(cells)
            if not missing_columns:
                tables.setdefault(raw_sheet.source, (raw_sheet, row))
                break
            headers = [cell for cell in cells if cell]
            rank = len(missing_columns), len(headers) < 2
            if best_candidate is None or rank < best_candidate[0]:
                best_candidate = rank, missing_columns, headers
        if path.name in tables:
            break
    bodies = [_read_table_body(*location) for location in tables.values()]
    if filled_bodies := [body for body in bodies if not body.empty]:
        return filled_bodies
    if tables:
        raise CellSenseError(
            f"{next(iter(tables))} has a header but no rows. Fill it in and save it."
        )
    if best_candidate is None:
        raise CellSenseError(f"{path.name} is empty. Save the table again.")
    _, missing_columns, headers = best_candidate
    check_decoded(path.name, headers)
    raise CellSenseError(
        f"{path.name} has no column for {', '.join(missing_columns)}. "
        f"Its header seems to be: {', '.join(headers)[:300]}. {advice}"
    )


def make_cell_error(sheet: pd.DataFrame, row: Any, column: str, advice: str) -> CellSenseError:
    """Build the error for an invalid cell.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    row : int or str
        Index label of the row.
    column : str
        Column name.
    advice : str
        Sentence that says what is expected.

    Returns
    -------
    CellSenseError
        An error that names the file, row, column and value.
    """
    value = str(sheet.at[row, column])[:80]
    description = f"is '{value}'" if value else "is empty"
    location = f"{sheet.attrs['source']}, {sheet.index.name or 'row'} {row}"
    return CellSenseError(f"{location}: {column} {description}. {advice}")


def _read_table_body(raw_sheet: RawSheet, header_row: int) -> pd.DataFrame:
    cells = raw_sheet.read_rows_from(header_row)
    header, body = cells.iloc[0], cells.iloc[1:]
    # A blank row or repeated header must match in the first named column, so test that first.
    first_column = int(header.ne("").argmax())
    candidates = body[body.iloc[:, first_column].isin(["", header.iloc[first_column]])]
    is_blank_or_header = (candidates == "").all(axis=1) | (candidates == header).all(axis=1)
    table = body.drop(candidates.index[is_blank_or_header]) if is_blank_or_header.any() else body
    last_rows = table.tail(3)
    is_total = last_rows.iloc[:, 0].str.fullmatch(r"(total|sum|mean|average):?", case=False)
    if is_total.any():
        has_label = last_rows.iloc[:, 1:].map(lambda cell: cell[:1].isalpha()).any(axis=1)
        table = table.drop(last_rows.index[is_total & ((last_rows == "").any(axis=1) | ~has_label)])
    table.columns = pd.Index(header.tolist())
    table.attrs = {"source": raw_sheet.source, "worksheet": raw_sheet.worksheet}
    return table
