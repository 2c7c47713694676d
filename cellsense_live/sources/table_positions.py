"""The positions of a track table, with their wells and conditions."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Ints
from cellsense_live.sources.observations import RawObservations
from cellsense_live.sources.raw_sheets import check_decoded
from cellsense_live.sources.sheets import make_cell_error, unescape_formulas
from cellsense_live.sources.wells import is_well_name, normalize_well_name

_NUMBERED_WORKSHEET = re.compile(
    r"(sheet|tabelle|feuil|hoja|foglio|pos|position|field|site|xy|movie|video)?[ _]?\d+",
    re.IGNORECASE,
)


def factorize_required_column(sheet: pd.DataFrame, column: str) -> tuple[Ints, "pd.Index[str]"]:
    """Encode a label column that must have no empty cell.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells.
    column : str
        Column name.

    Returns
    -------
    codes : ndarray of int, shape (n_rows,)
        Indices into `labels`.
    labels : Index of str
        The distinct values.
    """
    codes, labels = pd.factorize(sheet[column])
    if "" in labels:
        row = sheet.index[sheet[column] == ""][0]
        raise make_cell_error(sheet, row, column, "Fill it in on every row that has x and y.")
    check_decoded(sheet.attrs["source"], labels.tolist())
    return codes, labels


def parse_positions(
    sheet: pd.DataFrame, default_name: str
) -> tuple[Ints, list[str], dict[str, str], dict[str, str]]:
    """Parse the `position`, `well` and `condition` columns, which are all optional.

    Parameters
    ----------
    sheet : pd.DataFrame
        Text cells under their role names.
    default_name : str
        The name of the position if there is neither a position nor a well column.

    Returns
    -------
    position_index : ndarray of int, shape (n_rows,)
        Indices into `names`.
    names : list of str
        Position names. They are prefixed with the well if several wells have the same one.
    wells, conditions : dict[str, str]
        The label of each position that has exactly one.
    """
    position_index: Ints = np.zeros(len(sheet), np.int64)
    names = [default_name]
    if "position" in sheet or "well" in sheet:
        position_index, names = _encode_labels(sheet, "position" if "position" in sheet else "well")
    wells = _list_labels(sheet, "well", position_index, names)
    if any(len(set(map(normalize_well_name, labels))) > 1 for labels in wells.values()):
        factorize_required_column(sheet, "well")
        qualified = sheet.assign(position=sheet["well"] + "_" + sheet["position"])
        position_index, names = _encode_labels(qualified, "position")
        wells = _list_labels(sheet, "well", position_index, names)
    conditions = _list_labels(sheet, "condition", position_index, names)
    return (
        position_index,
        names,
        {name: normalize_well_name(labels[0]) for name, labels in wells.items()},
        {name: labels[0] for name, labels in conditions.items() if len(labels) == 1},
    )


def label_worksheets(
    sheets: Sequence[RawObservations], worksheets: Sequence[str]
) -> list[RawObservations]:
    """Label the positions of a workbook that has tracks on several worksheets.

    Parameters
    ----------
    sheets : Sequence[RawObservations]
        The observations of each worksheet.
    worksheets : Sequence[str]
        Their names. A name is the default condition, unless it is a well or only numbers the sheet.

    Returns
    -------
    list[RawObservations]
        Positions and wells are prefixed with their worksheet if position names repeat.
    """
    all_names = [name for sheet in sheets for name in sheet.position_names]
    has_repeated_names = len(set(all_names)) < len(all_names)
    labelled_sheets = []
    for sheet, worksheet in zip(sheets, worksheets, strict=True):
        prefix = f"{worksheet}_" if has_repeated_names else ""
        wells = {name: prefix + well for name, well in sheet.wells.items()}
        conditions = sheet.conditions
        if is_well_name(worksheet):
            wells = dict.fromkeys(sheet.position_names, normalize_well_name(worksheet)) | wells
        elif not _NUMBERED_WORKSHEET.fullmatch(worksheet):
            conditions = dict.fromkeys(sheet.position_names, worksheet) | conditions
        labelled_sheets.append(
            replace(
                sheet,
                position_names=[prefix + name for name in sheet.position_names],
                wells={prefix + name: well for name, well in wells.items()},
                conditions={prefix + name: label for name, label in conditions.items()},
            )
        )
    return labelled_sheets


def _clean_labels(labels: "pd.Index[str]") -> "pd.Series[str]":
    return unescape_formulas(pd.Series(labels)).str.normalize("NFC")


def _encode_labels(sheet: pd.DataFrame, column: str) -> tuple[Ints, list[str]]:
    codes, raw_names = factorize_required_column(sheet, column)
    name_indices, names = pd.factorize(_clean_labels(raw_names))
    return name_indices[codes], list(names)


def _list_labels(
    sheet: pd.DataFrame, column: str, position_index: Ints, names: list[str]
) -> dict[str, list[str]]:
    """Return the distinct non-empty values of a column for each position that has any."""
    if column not in sheet:
        return {}
    codes, raw_labels = pd.factorize(sheet[column])
    labels = _clean_labels(raw_labels).tolist()
    check_decoded(sheet.attrs["source"], labels)
    labels_by_name: dict[str, list[str]] = {}
    for pair in pd.unique(position_index * len(labels) + codes):
        index, code = divmod(int(pair), len(labels))
        if labels[code]:
            labels_by_name.setdefault(names[index], []).append(labels[code])
    return labels_by_name
