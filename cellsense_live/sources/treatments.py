"""Parsing of the treatment columns that study sheets and plate layouts share."""

import re
import unicodedata
from collections.abc import Callable
from difflib import get_close_matches

import numpy as np
import pandas as pd

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.treatments import METRIC_DOSE_UNIT, complete_treatment, normalize_dose_unit
from cellsense_live.sources.sheets import get_header_key, make_cell_error
from cellsense_live.sources.value_parsing import (
    MISSING_VALUES,
    parse_booleans,
    parse_numbers_with_units,
)
from cellsense_live.sources.wells import normalize_well_name

TREATMENT_COLUMNS = ("well", "condition", "control", "compound", "dose", "dose_unit")
TREATMENT_ALIASES = {
    **dict.fromkeys(("well_id", "well_name", "well_position", "wells", "dish"), "well"),
    **dict.fromkeys(("treatment", "group", "conditions"), "condition"),
    **dict.fromkeys(("is_control", "ctrl"), "control"),
    **dict.fromkeys(("drug", "compound_name"), "compound"),
    **dict.fromkeys(("concentration", "conc"), "dose"),
    **dict.fromkeys(("unit", "units", "dose_units", "concentration_unit"), "dose_unit"),
}
MAX_LABEL_LENGTH = 200

_METRIC_PREFIXES = {"p": 1e-12, "n": 1e-9, "µ": 1e-6, "m": 1e-3, "": 1.0}


def read_treatments(sheet: pd.DataFrame) -> pd.DataFrame:
    """Parse the treatment columns of a sheet.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.

    Returns
    -------
    pd.DataFrame
        The `TREATMENT_COLUMNS` of each row, with None for missing values. All doses of one compound
        are in one unit. Absent labels are derived by `complete_treatment`.
    """
    if "condition" not in sheet and "compound" not in sheet:
        raise CellSenseError(
            f"{sheet.attrs['source']} names no condition for its wells. Add a column, or a grid, "
            "that is headed condition or compound."
        )
    sheet = sheet.assign(condition=sheet.get("condition", ""))
    table = pd.DataFrame({"well": parse_optional_labels(sheet, "well", key=normalize_well_name)})
    stated_conditions = sheet["condition"][sheet["condition"] != ""]
    table["condition"] = _normalize_labels(sheet, "condition", stated_conditions, str)
    table["compound"] = parse_optional_labels(sheet, "compound")
    table["dose"], table["dose_unit"] = _parse_doses(sheet)
    # Conditions are derived after the doses are converted, so that 1000 nM and 1 µM are one.
    table[["compound", "dose", "dose_unit"]] = _complete_rows(table).iloc[:, 1:]
    table["compound"] = _normalize_labels(sheet, "condition", table["compound"].dropna(), str)
    table["dose"], table["dose_unit"] = _convert_dose_units(sheet, table)
    conditions = _complete_rows(table)["condition"].fillna("").astype(str)
    table["condition"] = parse_required_labels(sheet.assign(condition=conditions), "condition")
    table["control"] = _parse_controls(sheet, table)
    return table.astype(object).where(table.notna(), None)


def _complete_rows(table: pd.DataFrame) -> pd.DataFrame:
    labels = table[["condition", "compound", "dose", "dose_unit"]]
    rows = labels.astype(object).where(labels.notna(), None).itertuples(index=False)
    return pd.DataFrame([complete_treatment(*row) for row in rows], table.index).astype(
        {"dose": float}
    )


def parse_required_labels(sheet: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Parse a label column that must have no empty cell. "none" is an ordinary label.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    column : str
        Column name.

    Returns
    -------
    Series of str
        Labels with Unicode and whitespace normalised.
    """
    empty_rows = sheet.index[sheet[column] == ""]
    if len(empty_rows):
        raise make_cell_error(sheet, empty_rows[0], column, "Fill it in on every row.")
    return _normalize_labels(sheet, column, sheet[column], str)


def parse_optional_labels(
    sheet: pd.DataFrame, column: str, *, key: Callable[[str], str] = str
) -> "pd.Series[str]":
    """Parse a label column that may be absent or have missing values.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    column : str
        Column name.
    key : callable
        Labels with equal keys all take the spelling of the first.

    Returns
    -------
    Series of str
        Labels with Unicode and whitespace normalised; NaN where missing.
    """
    cells = sheet[column] if column in sheet else pd.Series("", sheet.index, str)
    present = cells[~cells.str.lower().isin(MISSING_VALUES)]
    return _normalize_labels(sheet, column, present, key).reindex(sheet.index)


def check_header_spelling(sheet: pd.DataFrame, known_names: tuple[str, ...]) -> None:
    """Check that no unknown header, such as `contol`, resembles an absent known one.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells, as returned by `read_sheet`.
    known_names : tuple[str, ...]
        Canonical column names. Dissimilar headers are ignored.

    Raises
    ------
    CellSenseError
        If a header is probably misspelt.
    """
    absent_names = {get_header_key(name): name for name in known_names if name not in sheet}
    for header in sheet.columns.difference(list(known_names)):
        for close_match in get_close_matches(
            get_header_key(header), absent_names, n=1, cutoff=0.85
        ):
            raise CellSenseError(
                f"{sheet.attrs['source']} has a column {header}. "
                f"If it means {absent_names[close_match]}, use that name; if not, rename it."
            )


def _normalize_labels(
    sheet: pd.DataFrame, column: str, cells: "pd.Series[str]", key: Callable[[str], str]
) -> "pd.Series[str]":
    """Normalise labels; raise on near-duplicates, which may be one (DMSO, dmso) or two (Aa, aa)."""
    spelling_by_key: dict[str, str] = {}
    label_by_folded: dict[str, str] = {}
    labels = {}
    for row, cell in cells.drop_duplicates().items():
        label = " ".join(unicodedata.normalize("NFC", cell).split())
        if len(label) > MAX_LABEL_LENGTH:
            raise make_cell_error(sheet, row, column, f"Keep it to {MAX_LABEL_LENGTH} characters.")
        label = spelling_by_key.setdefault(key(unicodedata.normalize("NFKC", label)), label)
        folded_label = re.sub(r"(?<!\d)[ _]|[ _](?!\d)|\.$", "", label.casefold())
        if (earlier_label := label_by_folded.setdefault(folded_label, label)) != label:
            advice = f"An earlier row has '{earlier_label}'. Use one spelling, or distinct names."
            raise make_cell_error(sheet, row, column, advice)
        labels[cell] = label
    return cells.map(labels).astype(str)


def _parse_doses(sheet: pd.DataFrame) -> tuple["pd.Series[float]", "pd.Series[str]"]:
    """Return doses and their normalised units, which are "" where none is stated."""
    values, inline_units = parse_numbers_with_units(sheet, "dose")
    if (values < 0).any():
        raise make_cell_error(sheet, sheet.index[values < 0][0], "dose", "Expected 0 or more.")
    stated_units = sheet.get("dose_unit", inline_units)
    stated_units = stated_units.where(~stated_units.str.lower().isin(MISSING_VALUES), inline_units)
    dose, unit = pd.Series(values, sheet.index), stated_units.map(normalize_dose_unit)
    conflicting_rows = sheet.index[
        (inline_units != "") & (inline_units.map(normalize_dose_unit) != unit)
    ]
    if len(conflicting_rows):
        raise make_cell_error(
            sheet, conflicting_rows[0], "dose_unit", "The dose has another unit. Keep one."
        )
    return dose, unit


def _convert_dose_units(
    sheet: pd.DataFrame, table: pd.DataFrame
) -> tuple["pd.Series[float]", "pd.Series[str]"]:
    """Return doses and units, converting each compound's doses to its first stated unit."""
    dose, unit = table["dose"].copy(), table["dose_unit"].fillna("").astype(str)
    for _, units in unit[dose > 0].groupby(table["compound"].fillna("")):
        unit_names = units[units != ""].unique().tolist() or [""]
        for row in units.index[units != unit_names[0]]:
            factor = (
                1.0 if len(unit_names) == 1 else _get_conversion_factor(units[row], unit_names[0])
            )
            if factor is None:
                advice = f"Other doses of this compound are in {unit_names[0]}. Use that unit."
                raise make_cell_error(
                    sheet, row, "dose" if "dose" in sheet else "condition", advice
                )
            dose[row], unit[row] = float(f"{dose[row] * factor:.12g}"), unit_names[0]
    return dose, unit.where((unit != "") & dose.notna())


def _get_conversion_factor(unit: str, target_unit: str) -> float | None:
    source, target = METRIC_DOSE_UNIT.fullmatch(unit), METRIC_DOSE_UNIT.fullmatch(target_unit)
    if source and target and source[2] == target[2]:
        return _METRIC_PREFIXES[source[1]] / _METRIC_PREFIXES[target[1]]
    return None


def _parse_controls(sheet: pd.DataFrame, table: pd.DataFrame) -> "pd.Series[bool]":
    """Return the control flags. A blank cell inherits from rows of the same condition and dose."""
    is_control = pd.Series(parse_booleans(sheet, "control"), sheet.index)
    is_blank = sheet["control"] == "" if "control" in sheet else np.ones(len(sheet), bool)
    groups = is_control.groupby([table["condition"], table["dose"].fillna(-1)])
    return is_control | (groups.transform("any") & is_blank)
