"""Parsing of plate layouts and of treatment labels. Nothing is stored."""

import csv
import io
import re
from itertools import pairwise
from pathlib import Path
from string import ascii_uppercase
from tempfile import TemporaryDirectory

from fastapi import APIRouter
from pydantic import Field

from cellsense_api.service.dependencies import FileNameQuery, ServiceDependency
from cellsense_api.service.pagination import Page, PaginatorDependency
from cellsense_api.service.schemas import RequestBody
from cellsense_hardware.plan.schema import Treatment
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.treatments import complete_treatment

router = APIRouter(tags=["layouts"])


class PastedLayoutRequest(RequestBody):
    text: str = Field(max_length=100_000, description="Spreadsheet cells, separated by tabs.")
    first_well: str = Field(
        "A1", pattern=r"^[A-P][1-9][0-9]?$", description="Of cells that have no headers."
    )


@router.get("/plate")
def read_plate_layout(
    service: ServiceDependency, paginator: PaginatorDependency, file: FileNameQuery
) -> Page[Position]:
    """List the wells of the plate layout in the spreadsheet `file`."""
    return paginator.paginate(_read_wells(service.data_directory.resolve_file(file)))


@router.post("/plate")
def parse_plate_layout(paginator: PaginatorDependency, body: PastedLayoutRequest) -> Page[Position]:
    """List the wells of cells copied from a spreadsheet, with or without their headers."""
    rows = list(csv.reader(io.StringIO(body.text, newline=""), delimiter="\t"))
    if not any(cell.strip() for row in rows for cell in row):
        raise CellSenseError("The pasted text is empty. Copy the cells of the layout first.")
    if not _has_headers(rows):
        rows = _add_grid_headers(rows, body.first_well)
    with TemporaryDirectory() as directory:
        path = Path(directory, "clipboard.tsv")
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file, delimiter="\t").writerows(rows)
        return paginator.paginate(_read_wells(path))


@router.post("/treatments")
def parse_treatment(body: Treatment) -> Treatment:
    """Derive the condition from compound and dose, or these from "etoposide 1 µM"."""
    labels = complete_treatment(**body.model_dump(exclude={"control"}))
    return body.model_copy(update=labels._asdict())


def _read_wells(path: Path) -> list[Position]:
    from cellsense_live.sources.plates import read_plate  # deferred: it imports pandas

    return list(read_plate(path).values())


def _has_headers(rows: list[list[str]]) -> bool:
    """Return True for a list with a well or row column, and for a grid with column numbers."""
    if any(re.match(r"(?i)\s*(well|row)", cell) for cell in rows[0]):
        return True
    return any(
        len(header) > 1 and header[1].strip().isdecimal() and re.fullmatch("[A-Za-z]", row[0])
        for header, row in pairwise(filter(None, rows))
    )


def _add_grid_headers(rows: list[list[str]], first_well: str) -> list[list[str]]:
    letters = ascii_uppercase[ascii_uppercase.index(first_well[0]) : 16]
    first_column, column_count = int(first_well[1:]), max(map(len, rows))
    if len(rows) > len(letters) or first_column + column_count > 25:
        raise CellSenseError(
            f"{len(rows)} x {column_count} cells from {first_well} exceed a 384-well plate."
        )
    # The grid starts at column 1 and has at least two columns, as `read_plate` requires.
    numbers = [str(number) for number in range(1, max(first_column + column_count, 3))]
    indent = [""] * (first_column - 1)
    grid = [[letter, *indent, *row] for letter, row in zip(letters, rows, strict=False)]
    return [["condition", *numbers], *(row + [""] * (len(numbers) + 1 - len(row)) for row in grid)]
