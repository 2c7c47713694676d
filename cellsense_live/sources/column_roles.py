"""Mapping of track table headers to column roles, for the common tracking programs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.sheets import get_header_key, normalize_header
from cellsense_live.sources.units import (
    FRAME_UNITS,
    PIXEL_UNITS,
    get_micrometres_per_unit,
    get_seconds_per_unit,
)

_AXIS_TEMPLATE = (
    "{0} position{0} {0}position pos{0} {0}pos centroid{0} {0}centroid locationcenter{0}"
)
_AXIS_TEMPLATE += " {0}coordinate {0}coord {0}center {0}centre center{0} centre{0} {0}m"

# Header keys for each role, in order of preference. Excel decodes ImageJ's n° as nÂ°.
_HEADER_SPELLINGS = {
    "track_id": "trackid track trackn tracknâ trackno tracknr tracknumber idoftrack trackingid tid "
    "particle trajectory object objectid cellid cell id",
    "frame": "frame frameno framenumber frameindex frameid timeindex timepoint slicen slice "
    "slicenâ "
    "sliceno imageplane plane",
    "time": "time t positiont elapsedtime birth",
    "x": _AXIS_TEMPLATE.format("x") + " cellcol centroid1",
    "y": _AXIS_TEMPLATE.format("y") + " cellrow centroid0",
    "parent_id": "parentid parenttrackid parent motherid mothertrackid mother parenttrack",
    "position": "position pos stageposition field fov site movie video",
    "well": "well wellid wellname dish",
    "condition": "condition treatment",
    "unit": "unit",
}
_ROLE_HEADERS = {role: spellings.split() for role, spellings in _HEADER_SPELLINGS.items()}
_ONE_BASED_HEADERS = ("slicen", "slicenâ", "slice", "sliceno", "imageplane", "plane")
# MTrackJ's `x [pixel]` and `t [min]`, after MATLAB or R has removed the punctuation.
_JOINED_UNIT = re.compile(r"(x|y|t|time)(pixels?|px|um|microns?|min|sec|hr)")
_ROLES_WITH_UNITS = ("x", "y", "time")


@dataclass(frozen=True)
class TableColumn:
    """A column of a track table, with its parsed header."""

    index: int
    name: str  # header key, without the unit
    unit: str  # "" where the header states none
    first_frame: int = 0  # the number of the first frame, if this column counts frames


def parse_column_mapping(text: str) -> dict[str, str]:
    """Parse the value of the `--columns` option.

    Parameters
    ----------
    text : str
        Comma-separated `role=header` pairs, such as `track_id=Cell,frame=Slice,x=PosX,y=PosY`.

    Returns
    -------
    dict[str, str]
        The header for each role.
    """
    pairs = [part.partition("=") for part in text.split(",") if part.strip()]
    if not pairs or not all(header.strip() for _, _, header in pairs):
        raise CellSenseError(
            f"Expected columns such as track_id=Cell,frame=Slice,x=PosX,y=PosY, not '{text}'."
        )
    return {role.strip(): header.strip() for role, _, header in pairs}


def assign_roles(
    headers: Sequence[str], column_mapping: Mapping[str, str]
) -> dict[str, TableColumn]:
    """Assign a column to each role that the headers provide.

    Parameters
    ----------
    headers : Sequence[str]
        The cells of the header row.
    column_mapping : Mapping[str, str]
        User-specified header for each role. It overrides automatic matching.

    Returns
    -------
    dict[str, TableColumn]
        The column for each matched role.
    """
    columns = _parse_columns(headers)
    assigned = {}
    for key, header in column_mapping.items():
        role, unit = _parse_role(key)
        for column in columns:
            if get_header_key(headers[column.index]) == get_header_key(header):
                assigned[role] = replace(column, unit=unit or column.unit)
    assigned_indices = {column.index for column in assigned.values()}
    for role in _ROLE_HEADERS.keys() - {_parse_role(key)[0] for key in column_mapping}:
        candidates = [
            column
            for column in columns
            if column.name in _ROLE_HEADERS[role]
            and column.index not in assigned_indices
            and (role in _ROLES_WITH_UNITS or not column.unit)
        ]
        if candidates:
            assigned[role] = min(
                candidates, key=lambda c: (not c.unit, _ROLE_HEADERS[role].index(c.name))
            )
    return assigned


def find_missing_roles(headers: Sequence[str], column_mapping: Mapping[str, str]) -> list[str]:
    """List the required columns that the headers do not provide.

    Parameters
    ----------
    headers : Sequence[str]
        The cells of a candidate header row.
    column_mapping : Mapping[str, str]
        User-specified header for each role.

    Returns
    -------
    list[str]
        Missing roles or user-specified headers; empty if the row is a valid header.
    """
    roles = assign_roles(headers, column_mapping)
    missing = [
        f"'{column_mapping[key]}'" for key in column_mapping if _parse_role(key)[0] not in roles
    ]
    # ImageJ's Results table has no track column: see `track_tables._number_consecutive_tracks`.
    required = ("x", "y") if "slice" in map(get_header_key, headers) else ("track_id", "x", "y")
    missing = missing or [role for role in required if role not in roles]
    return missing if roles.keys() & {"frame", "time"} else [*missing, "frame"]


def is_imaris_header(headers: Sequence[str]) -> bool:
    """Return True for the header of Imaris's Position statistics."""
    keys = {_parse_header(header)[0] for header in headers}
    return "positionx" in keys and not keys.isdisjoint({"unit", "category", "collection"})


def _parse_columns(headers: Sequence[str]) -> list[TableColumn]:
    """Parse the headers, with the meanings and frame numbering of the program that wrote them."""
    parsed_headers = list(map(_parse_header, headers))
    names = {name for name, _ in parsed_headers}
    is_imaris = is_imaris_header(headers)
    is_metamorph = any(header.endswith("#") for header in headers)
    is_one_based = is_imaris or is_metamorph or "slice" in names
    columns = []
    for index, (name, unit) in enumerate(parsed_headers):
        if is_imaris and not unit:  # ID numbers the spots, and Parent their tracks
            name = {"id": "spotid", "parent": "trackingid", "time": "frame"}.get(name, name)
        first_frame = int(is_one_based or name in _ONE_BASED_HEADERS)
        columns.append(TableColumn(index, name, unit, first_frame))
    return columns


def _parse_role(key: str) -> tuple[str, str]:
    name, unit = _parse_header(key)
    for role, headers in _ROLE_HEADERS.items():
        if name in headers:
            return role, unit
    raise CellSenseError(
        f"'{key}' is not a column role. Use {', '.join(_ROLE_HEADERS)}; "
        "x, y and time can carry a unit, as in x_um or time_min."
    )


def _parse_header(header: str) -> tuple[str, str]:
    """Split a header into key and unit: `X (µm)`, `x_um` and `X [um]` all give ("x", "um")."""
    if joined := _JOINED_UNIT.fullmatch(normalize_header(header)):
        return joined[1], joined[2]
    name, _, suffix = normalize_header(header).rpartition("_")
    bracketed = re.search(r"\S\s*[(\[][^\W\d]+[)\]]$", header)
    is_known_unit = (
        get_micrometres_per_unit(suffix)
        or get_seconds_per_unit(suffix)
        or suffix in (*PIXEL_UNITS, *FRAME_UNITS)
    )
    if name and (is_known_unit or bracketed):
        return get_header_key(name.removesuffix("_in")), suffix
    return get_header_key(header), ""
