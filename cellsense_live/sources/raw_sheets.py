"""Decoding of text files and workbooks into text cells, before header detection."""

import csv
import io
import re
import zlib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import WORKBOOK_SUFFIXES

MAX_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 200 << 20
MAX_WORKBOOK_CELLS = 30_000_000
MAX_COLUMNS = 2000
PREVIEW_ROW_COUNT = 200
UNDECODED = "\N{REPLACEMENT CHARACTER}"

_ENCODING_ADVICE = "Save it as 'CSV UTF-8' or as .xlsx."
_SEPARATORS = (",", ";", "\t", "|", " ")


@dataclass(frozen=True)
class RawSheet:
    """One interpretation of a file as cells: a worksheet, or text split at one separator."""

    source: str  # name for error messages
    preview_rows: list[list[str]]  # the first PREVIEW_ROW_COUNT rows, for header detection
    read_rows_from: Callable[[int], pd.DataFrame]  # result is indexed by one-based row number
    worksheet: str | None = None


def read_raw_sheets(path: Path) -> Iterator[RawSheet]:
    """Read a file as candidate sheets of text cells.

    Parameters
    ----------
    path : Path
        Text file of up to `MAX_BYTES`, or workbook of up to `MAX_WORKBOOK_BYTES`.

    Returns
    -------
    Iterator[RawSheet]
        Each visible worksheet of a workbook, or a text file split at each supported separator.

    Raises
    ------
    CellSenseError
        If the file is unreadable, corrupt or too large.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    max_bytes = MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES
    try:
        if path.stat().st_size > max_bytes:
            raise CellSenseError(f"{path.name} is over {max_bytes >> 20} MB. Split it by position.")
        content = path.read_bytes()
    except OSError as error:
        raise CellSenseError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    return (
        _read_worksheets(path.name, content)
        if is_workbook
        else _read_text_sheets(path.name, content)
    )


def check_decoded(source: str, cells: Iterable[str]) -> None:
    """Check that the cells to be used contain no bytes of another encoding than UTF-8.

    Parameters
    ----------
    source : str
        File name for the error message.
    cells : Iterable[str]
        Labels, units or headers. Unused cells are exempt: instruments write `µ` in their code page.

    Raises
    ------
    CellSenseError
        If a cell contains the replacement character.
    """
    for cell in cells:
        if UNDECODED in cell:
            raise CellSenseError(
                f"{source} is not UTF-8 text, so '{cell[:80].replace(UNDECODED, '?')}' cannot be "
                f"read. {_ENCODING_ADVICE}"
            )


def _read_text_sheets(file_name: str, content: bytes) -> Iterator[RawSheet]:
    encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    text = content.decode(encoding, errors="replace").rstrip("\x1a")
    if "\0" in text:
        raise CellSenseError(f"{file_name} is not readable text. {_ENCODING_ADVICE}")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    for separator in _SEPARATORS:
        yield _split_text(file_name, text, separator)


def _split_text(file_name: str, text: str, separator: str) -> RawSheet:
    line_ends = [0]  # character offsets of the lines read so far

    def iterate_lines() -> Iterator[str]:
        for line in re.finditer(r".*\n|.+", text):
            line_ends.append(line.end())
            yield line[0]

    preview_rows, row_starts = [], [0]  # rows are not lines: cells may contain newlines
    with suppress(csv.Error):  # field size limit exceeded: this is the wrong separator
        for row in islice(
            csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True),
            PREVIEW_ROW_COUNT,
        ):
            preview_rows.append([cell.strip() for cell in row])
            row_starts.append(line_ends[-1])

    def read_rows_from(first_row: int) -> pd.DataFrame:
        column_count = max(map(len, preview_rows[first_row:]))
        if column_count > MAX_COLUMNS:
            raise CellSenseError(f"{file_name} has over {MAX_COLUMNS} columns. Remove some.")
        body = text[row_starts[first_row] :].encode()
        cells = _parse_with_arrow(body, separator, column_count)
        cells = (
            _parse_with_pandas(file_name, body, separator, column_count) if cells is None else cells
        )
        cells.columns = pd.RangeIndex(cells.shape[1])
        if not text.isascii() or any(space in text for space in ' \t"' if space != separator):
            cells = pd.DataFrame({index: cells[index].str.strip() for index in cells}, copy=False)
        cells.index = pd.RangeIndex(first_row + 1, first_row + 1 + len(cells))
        overflow_rows = cells.index[
            (cells.iloc[:, len(preview_rows[first_row]) :] != "").any(axis=1)
        ]
        if len(overflow_rows):
            raise CellSenseError(
                f"{file_name}, row {overflow_rows[0]} has more cells than the header. "
                f"Put quotes around any value that contains '{separator}', or name every column."
            )
        return cells

    return RawSheet(file_name, preview_rows, read_rows_from)


def _parse_with_arrow(body: bytes, separator: str, column_count: int) -> pd.DataFrame | None:
    """Parse a rectangular table, or return None. Arrow is faster than pandas but stricter."""
    quote_count = body.count(b'"') if b'"' in body else 0
    if separator == " " or quote_count % 2 or (quote_count and b' "' in body):
        return None
    names = [str(index) for index in range(column_count)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quote_count > 0, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    cells: pd.DataFrame = table.to_pandas()
    return cells


def _parse_with_pandas(
    file_name: str, body: bytes, separator: str, column_count: int
) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            names=range(column_count),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise CellSenseError(
            f"{file_name} is not a regular table ({cause}, counting from the header). "
            "Look there for a stray quote or separator."
        ) from None


def _read_worksheets(file_name: str, content: bytes) -> Iterator[RawSheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    _check_workbook_size(file_name, content)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                worksheet = workbook.get_sheet_by_name(
                    sheet.name, load_merged_cells=not file_name.lower().endswith(".ods")
                )
                rows = worksheet.to_python(skip_empty_area=False)
                # Copy a merged cell's value to every cell of its range.
                for (top, left), (bottom, right) in worksheet.merged_cell_ranges or []:
                    for row in rows[top : bottom + 1]:
                        row[left : right + 1] = rows[top][left : left + 1] * len(
                            row[left : right + 1]
                        )
                yield _wrap_worksheet(file_name, sheet.name, rows)
    except CalamineError:
        # ImageJ saves tab-separated text under the name .xls.
        if not file_name.lower().endswith(".xls"):
            raise CellSenseError(
                f"{file_name} is damaged or password-protected. Save it again as .xlsx or CSV."
            ) from None
        yield from _read_text_sheets(file_name, content)


def _check_workbook_size(file_name: str, content: bytes) -> None:
    """Raise if a worksheet's used range is too large: calamine allocates all of it."""
    with suppress(BadZipFile, RuntimeError, zlib.error), ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            cell_count = 0
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as file:
                    dimension = re.search(
                        rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', file.read(4096)
                    )
                if dimension:
                    column_count = sum(
                        (letter - 64) * 26**power
                        for power, letter in enumerate(reversed(dimension[1]))
                    )
                    cell_count = column_count * int(dimension[2])
            if cell_count > MAX_WORKBOOK_CELLS or member.file_size > MAX_BYTES:
                raise CellSenseError(
                    f"{file_name} has a sheet of over {MAX_WORKBOOK_CELLS:,} cells. "
                    "Find the stray cell with Ctrl+End, or copy the table into a CSV file."
                )


def _wrap_worksheet(file_name: str, worksheet: str, rows: Sequence[Sequence[object]]) -> RawSheet:
    def read_rows_from(first_row: int) -> pd.DataFrame:
        cells = [[_format_cell(value) for value in row] for row in rows[first_row:]]
        return pd.DataFrame(cells, index=range(first_row + 1, len(rows) + 1), dtype=str)

    preview_rows = [[_format_cell(value) for value in row] for row in rows[:PREVIEW_ROW_COUNT]]
    return RawSheet(f"{file_name}, sheet {worksheet}", preview_rows, read_rows_from, worksheet)


def _format_cell(value: object) -> str:
    """Format a cell as displayed: Excel stores 20160711 as a float and a date as a datetime."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return str(value).strip()
