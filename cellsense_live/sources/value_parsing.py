"""Parsing of numbers and booleans from the text cells of a sheet."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from cellsense_live.core.arrays import Bools, Floats
from cellsense_live.sources.sheets import make_cell_error

MISSING_VALUES = ("", "-", "–", "na", "n/a", "#n/a", "nan", "none", "null")

_LOCALIZED_TRUE = ("true", "wahr", "vrai", "verdadero", "vero")  # Excel's translations of TRUE
_TRUE_VALUES = (
    "yes",
    "y",
    "t",
    "1",
    "1.0",
    "x",
    "✓",
    "control",
    "ctrl",
    "ja",
    "oui",
    "sí",
    "si",
    *_LOCALIZED_TRUE,
)
_FALSE_VALUES = (
    "no",
    "n",
    "false",
    "f",
    "0",
    "0.0",
    "falsch",
    "nein",
    "faux",
    "non",
    "falso",
    *MISSING_VALUES,
)

_NUMBER_PATTERN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_AMBIGUOUS_NUMBER_PATTERN = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is either 1234 or 1.234
_COMMA_GROUPED_PATTERN = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"
_POINT_GROUPED_PATTERN = r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"
_SPACE_GROUPED_PATTERN = "[+-]?\\d{1,3}([ '\u2019]\\d{3})+([.,]\\d*)?"
_UNAMBIGUOUS_DECIMALS = {
    separator: re.compile(rf"(?!{_AMBIGUOUS_NUMBER_PATTERN}$)[+-]?{digits}\d+([eE][+-]?\d+)?")
    for separator, digits in ((",", r"[\d.]*,"), (".", r"[\d,]*\."))
}


def parse_numbers(sheet: pd.DataFrame, column: str) -> Floats:
    """Parse a text column as finite numbers.

    Decimal commas and thousands separators are supported. An ambiguous value such as `1,234` is
    resolved from the other numbers in the sheet.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    column : str
        Column name.

    Returns
    -------
    ndarray of float, shape (n_rows,)
        NaN where a cell is empty or the column is absent.

    Raises
    ------
    CellSenseError
        If a cell is not a finite number, or its separator remains ambiguous.
    """
    if column not in sheet:
        return np.full(len(sheet), np.nan)
    with suppress(pa.ArrowInvalid):
        values: Floats = np.array(pa.array(sheet[column]).cast(pa.float64()))
        if np.isfinite(values).all() and _detect_decimal_separators(sheet) == {"."}:
            return values
    cells = _normalize_notation(sheet, column)
    valid = cells.where(cells.str.fullmatch(_NUMBER_PATTERN))
    values = valid.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    invalid = cells[~np.isfinite(values)]
    invalid = invalid[~invalid.str.lower().isin(MISSING_VALUES)]
    if len(invalid):
        raise make_cell_error(
            sheet, invalid.index[0], column, "Expected a plain number, such as 12.5."
        )
    return values


def parse_numbers_with_units(sheet: pd.DataFrame, column: str) -> tuple[Floats, "pd.Series[str]"]:
    """Parse a text column as numbers with optional unit suffixes, such as `10 µM`.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    column : str
        Column name.

    Returns
    -------
    values : ndarray of float, shape (n_rows,)
        As from `parse_numbers`.
    units : Series of str
        The unit in each cell, or else the unit in the header, or else "".
    """
    header_unit = sheet.attrs.get("units", {}).get(column, "")
    if column not in sheet:
        return parse_numbers(sheet, column), pd.Series(header_unit, sheet.index, str)
    parts = sheet[column].str.extract(r"^([^a-zA-Z]*\d(?:[eE][+-]?\d+)?)\s*([a-zA-Zµμ%][^\d]*)$")
    without_units = sheet.assign(**{column: parts[0].fillna(sheet[column])})
    return parse_numbers(without_units, column), parts[1].fillna(header_unit).astype(str)


def parse_booleans(sheet: pd.DataFrame, column: str) -> Bools:
    """Parse a text column as booleans.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    column : str
        Column name.

    Returns
    -------
    ndarray of bool, shape (n_rows,)
        False where a cell is empty or the column is absent.

    Raises
    ------
    CellSenseError
        If a cell is not a recognised spelling of yes or no.
    """
    if column not in sheet:
        return np.zeros(len(sheet), bool)
    cells = sheet[column].str.lower()
    invalid = cells.index[~cells.isin(_TRUE_VALUES + _FALSE_VALUES)]
    if len(invalid):
        raise make_cell_error(sheet, invalid[0], column, "Expected yes or no.")
    return cells.isin(_TRUE_VALUES).to_numpy()


def _normalize_notation(sheet: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Convert a column to Python's number notation, processing each unique value once."""
    unique_values = sheet[column].drop_duplicates()
    normalized = _normalize_unique_values(sheet, column, unique_values)
    return (
        sheet[column]
        if normalized.equals(unique_values)
        else sheet[column].map(normalized.set_axis(unique_values))
    )


def _normalize_unique_values(
    sheet: pd.DataFrame, column: str, cells: "pd.Series[str]"
) -> "pd.Series[str]":
    cells = cells.str.normalize("NFKC").str.replace("−", "-").str.removeprefix("'")
    cells = cells.mask(
        cells.str.fullmatch(_SPACE_GROUPED_PATTERN), cells.str.replace(r"[^\d.,+-]", "", regex=True)
    )
    decimal_separators = _detect_decimal_separators(
        cells.to_frame(), row_count=len(cells)
    ) or _detect_decimal_separators(sheet)
    is_ambiguous = cells.str.fullmatch(_AMBIGUOUS_NUMBER_PATTERN)
    # A point is a decimal separator, unless the column's integers have up to three digits.
    integer_lengths = cells[cells.str.fullmatch(r"[1-9]\d*")].str.len()
    is_unresolved = is_ambiguous & (
        cells.str.contains(",", regex=False)
        | (integer_lengths.max() == 3 and not decimal_separators)
    )
    if len(decimal_separators) != 1 and is_unresolved.any():
        advice = "The separator could mean decimals or thousands. Write 1234 or 1.2340."
        raise make_cell_error(sheet, cells.index[is_unresolved][0], column, advice)
    for separator, other_separator, grouped_pattern in (
        (",", ".", _COMMA_GROUPED_PATTERN),
        (".", ",", _POINT_GROUPED_PATTERN),
    ):
        is_grouped = cells.str.fullmatch(grouped_pattern) & (
            ~is_ambiguous | (decimal_separators == {other_separator})
        )
        cells = cells.mask(is_grouped, cells.str.replace(separator, "", regex=False))
    return cells.str.replace(",", ".", regex=False)


def _detect_decimal_separators(sheet: pd.DataFrame, row_count: int = 200) -> set[str]:
    """Return the unambiguous decimal separators in the first `row_count` rows."""
    cells = [cell for _, column in sheet.head(row_count).items() for cell in column.tolist()]
    return {
        separator
        for separator, pattern in _UNAMBIGUOUS_DECIMALS.items()
        if any(pattern.fullmatch(cell) for cell in cells if separator in cell)
    }
