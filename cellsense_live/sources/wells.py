"""Names of plate rows and wells, for plates of up to 1,536 wells."""

import re
from string import ascii_uppercase

ROW_NAMES = (*ascii_uppercase, *(f"A{letter}" for letter in "ABCDEF"))
ROW_PATTERN = "(?:A[A-F]|[A-Z])"

_WELL_NAME = re.compile(rf"({ROW_PATTERN})[ _-]?0*([1-9]\d?)", re.IGNORECASE)
_WELL_PREFIX = re.compile(rf"(?:well[ _-]?)?({ROW_PATTERN}\d\d?)(?!\d)", re.IGNORECASE)
# Micro-Manager's HCS site generator, and Incucyte's exported stacks.
_SITE_NAME = re.compile(
    rf"(?:^|_)({ROW_PATTERN}\d\d?)-Site_\d+$|^VID\d+_(?:.*_)?({ROW_PATTERN}\d\d?)_\d+$"
)


def is_well_name(name: str) -> bool:
    """Return True if `name` is a row and a column, such as `B2`, `b02` or `AF48`."""
    return bool(_WELL_NAME.fullmatch(name))


def normalize_well_name(name: str) -> str:
    """Normalise a well name: `b02`, `B-2` and `B2` give `B2`. Other names are unchanged."""
    match = _WELL_NAME.fullmatch(name)
    return f"{match[1].upper()}{match[2]}" if match else name


def format_well_name(row_index: int, column_index: int) -> str | None:
    """Return the well at zero-based indices, or None if the row is outside every plate."""
    is_on_plate = 0 <= row_index < len(ROW_NAMES)
    return f"{ROW_NAMES[row_index]}{column_index + 1}" if is_on_plate else None


def parse_well_prefix(name: str) -> str | None:
    """Return the well with which `name` starts: `B02_s1` and `Well B2` give `B2`."""
    match = _WELL_PREFIX.match(name)
    return normalize_well_name(match[1]) if match else None


def parse_site_well(position_name: str) -> str | None:
    """Return the well of a position named by an instrument: `B2-Site_0` or `VID7_B2_1`."""
    match = _SITE_NAME.search(position_name)
    return normalize_well_name(match[1] or match[2]) if match else None
