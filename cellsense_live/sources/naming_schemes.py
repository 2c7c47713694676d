"""The file naming schemes of instruments. A scheme is matched against the whole path.

Named groups of a pattern, all optional:

directory, plate
    Text that distinguishes acquisitions that have the same wells and sites.
well, or row and column
    The well's name, or its one-based numbers.
site, channel, z, time
    The axes. `time` is a counter, and `timestamp` a date or an elapsed time.
channel_number, step
    The order of the channels, and Gen5's read step, which may repeat a channel.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources import sidecars
from cellsense_live.sources.filenames import (
    GUID_PATTERN,
    ParsedFilename,
    extract_channel_words,
    extract_timestamp,
)
from cellsense_live.sources.wells import (
    ROW_PATTERN,
    format_well_name,
    normalize_well_name,
    parse_site_well,
)

_MAX_UNRELATED_FILES = 2
_DIRECTORY = r"(?:(?P<directory>.*?)/)??"
_PLATE = r"(?:(?P<plate>[^/]*)_)?"
_WELL = rf"(?P<well>{ROW_PATTERN}\d\d?)"
_PADDED_WELL = rf"(?P<well>{ROW_PATTERN}\d\d)"
_GEN5_STEP = rf"{_PLATE}{_WELL}(?P<region>ROI\d+)?_(?P<step>-?\d+)_"

_PATTERNS = (
    (
        "Incucyte",
        rf"{_PLATE}{_WELL}(?:_(?P<site>\d+))?_"
        r"(?P<timestamp>(?:\d+d|\d{4}y\d\dm\d\dd_)\d\dh\d\dm)",
    ),
    (
        "Cytation",
        rf"{_GEN5_STEP}(?P<channel_number>\d+)_(?P<site>\d+)(?:Z(?P<z>\d+))?_"
        r"(?P<channel>[^/]*[A-Za-z][^/]*)_(?P<time>\d{3,})",
    ),
    (
        "Cytation",
        rf"{_GEN5_STEP}(?P<site>SP\d+)(?:Z(?P<z>\d+))?_C(?P<channel_number>\d+)_"
        r"(?P<channel>[^/]+)_T(?P<time>\d+)",
    ),
    (
        "Operetta",
        r"r(?P<row>\d\d)c(?P<column>\d\d)(?P<site>f\d+)p(?P<z>\d+)(?:rc\d+)?-"
        r"(?P<channel>ch\d+)(?:sk|t)(?P<time>\d+)(?:fk\d+fl\d+)?",
    ),
    (
        "Operetta",  # as exported by Columbus
        r"(?P<row>0\d\d)(?P<column>0\d\d)-(?P<site>\d+)-"
        r"(?P<time>\d{3})(?P<z>\d{3})(?P<channel>\d{3})",
    ),
    (
        "ImageXpress",
        rf"(?i:TimePoint_?)(?P<time>\d+)/(?:ZStep_(?P<z>\d+)/)?{_PLATE}{_WELL}"
        rf"(?:_(?P<site>s\d+?))?(?:_(?P<channel>w\d))?(?:_?{GUID_PATTERN})?",
    ),
    (
        "ImageXpress",
        rf"(?:timepoint\d+/)?{_PLATE}t(?P<time>\d+)_{_PADDED_WELL}_(?P<site>s\d+)_"
        r"(?P<channel>w\d+)_z(?P<z>\d+)",
    ),
    (
        "ImageXpress",
        rf"(?:ZStep_(?P<z>\d+)/)?{_PLATE}{_PADDED_WELL}(?=_[sw]\d)(?:_(?P<site>s\d+?))?"
        rf"(?:_(?P<channel>w\d))?(?:_?{GUID_PATTERN})?(?:_t(?P<time>\d+))?",
    ),
    (
        "ScanR",
        rf"(?:{_WELL}(?:--[^/]*?)?|[^/]*?)--(?P<well_number>W\d+)--(?P<site>P\d+)"
        r"--Z(?P<z>\d+)--T(?P<time>\d+)--(?P<channel>[^/]+)",
    ),
    (
        "Micro-Manager 2",
        r"img_(?P<channel>channel\d+)_(?P<site>position\d+)_time(?P<time>\d+)_z(?P<z>\d+)",
    ),
    ("Micro-Manager 1.4", r"img_(?P<time>\d{9})_(?P<channel>[^/]*)_(?P<z>\d{3})"),
    (
        "MetaMorph",
        r"(?P<plate>[^/]*?)(?=_[ws]\d)(?:_(?P<channel>w\d(?:(?!_[sz]\d)[^/])*?))?"
        r"(?:_(?P<site>s\d+))?_t(?P<time>\d+)",
    ),
)
_SCHEMES = [(name, re.compile(_DIRECTORY + pattern)) for name, pattern in _PATTERNS]


@dataclass(frozen=True)
class SchemeMatch:
    """The files of a directory that follow one instrument's naming scheme."""

    instrument: str
    names: list[ParsedFilename]  # `position` and `well` are those within one plate


def match_naming_scheme(directory: Path, relative_paths: Sequence[str]) -> SchemeMatch | None:
    """Parse file names by the instrument's scheme that most of them follow.

    Parameters
    ----------
    directory : Path
        The image directory, which may hold the instrument's metadata files.
    relative_paths : Sequence[str]
        POSIX paths of the images, relative to `directory`.

    Returns
    -------
    SchemeMatch or None
        None if no scheme matches at least half of the files.

    Raises
    ------
    CellSenseError
        If more than `_MAX_UNRELATED_FILES` images do not follow the scheme of the others.
    """
    stems = {path: path.rpartition(".")[0] for path in relative_paths}
    for instrument, pattern in _SCHEMES:
        matches = {
            path: match for path, stem in stems.items() if (match := pattern.fullmatch(stem))
        }
        if not matches or len(matches) < len(stems) / 2:
            continue
        unmatched_paths = [path for path in stems if path not in matches]
        if len(unmatched_paths) > _MAX_UNRELATED_FILES:
            raise CellSenseError(
                f"{directory.name} has {instrument} images such as {next(iter(matches))}, and "
                f"{len(unmatched_paths)} with other names, such as {unmatched_paths[0]}. "
                "Move those to another directory."
            )
        fields = {path: defaultdict(str, match.groupdict("")) for path, match in matches.items()}
        _add_sidecar_fields(instrument, directory, list(fields.values()))
        _qualify_repeated_channels(list(fields.values()))
        return SchemeMatch(instrument, [_build_name(*entry) for entry in fields.items()])
    return None


def qualify_positions(source: str, match: SchemeMatch) -> list[ParsedFilename]:
    """Prefix positions and wells with their plate, if several plates have the same ones.

    Parameters
    ----------
    source : str
        Directory name for error messages.
    match : SchemeMatch
        The files of one channel and z plane.

    Returns
    -------
    list[ParsedFilename]
        Files with the same `position` are one video.

    Raises
    ------
    CellSenseError
        If Incucyte prefixes could name either plates or channels.
    """
    has_parallel_directories = _has_parallel_directories(match.names)
    plates = [
        f"{name.directory.replace('/', '_') * has_parallel_directories}_{name.plate}".strip("_")
        for name in match.names
    ]
    plates_by_position = defaultdict(set)
    for name, plate in zip(match.names, plates, strict=True):
        plates_by_position[name.position].add(plate)
    if all(len(position_plates) == 1 for position_plates in plates_by_position.values()):
        return match.names
    prefixes = {re.sub(r"\d+", "", name.plate): name.plate for name in match.names}
    if match.instrument == "Incucyte" and len(prefixes) > 1 and not has_parallel_directories:
        raise CellSenseError(
            f"In {source}, the prefixes {' and '.join(map(repr, prefixes.values()))} have the "
            "same wells, and could be plates or channels. Move each to a directory of its own."
        )
    return [
        replace(
            name,
            position=f"{plate}_{name.position}".strip("_"),
            well=name.well and f"{plate}_{name.well}".strip("_"),
        )
        for name, plate in zip(match.names, plates, strict=True)
    ]


def _has_parallel_directories(names: Sequence[ParsedFilename]) -> bool:
    """Return True if a position has overlapping times in two directories."""
    times: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        time = name.frame_number if name.timestamp_s is None else name.timestamp_s
        times[name.plate, name.position][name.directory].append(time)
    return any(
        min(later) <= max(earlier)
        for times_by_directory in times.values()
        for earlier, later in pairwise(sorted(times_by_directory.values(), key=min))
    )


def _add_sidecar_fields(instrument: str, root: Path, files: list[defaultdict[str, str]]) -> None:
    """Add the wells, sites and channel names that are stated outside the file names."""
    files_by_acquisition = defaultdict(list)
    for fields in files:
        files_by_acquisition[fields["directory"], fields["plate"]].append(fields)
    for (subdirectory, plate), group in files_by_acquisition.items():
        if instrument == "MetaMorph":
            wells = sidecars.read_metamorph_wells(root / subdirectory / f"{plate}.nd")
            for fields in group:
                fields["well"] = wells.get(fields["site"], "")
                fields["channel_aliases"] = f"{fields['channel'][:2]}/{fields['channel'][2:]}"
        elif instrument.startswith("Micro-Manager"):
            channels = sidecars.read_micro_manager_channels(root / subdirectory / "metadata.txt")
            site_count = len({fields["site"] for fields in group})
            label = subdirectory or root.resolve().name
            for fields in group:
                if site_count == 1:  # the directory has the name from the position list
                    fields["position"] = label.replace("/", "_")
                    fields["well"] = parse_site_well(label) or ""
                if fields["channel"] in channels:
                    fields["channel_number"] = fields["channel"].removeprefix("channel")
                    fields["channel_aliases"] = fields["channel"]
                    fields["channel"] = channels[fields["channel"]]


def _qualify_repeated_channels(files: list[defaultdict[str, str]]) -> None:
    """Add the read step to a channel name that Gen5 recorded several times in one well."""
    steps = defaultdict(set)
    for fields in files:
        steps[fields["channel"], fields["well"]].add((fields["step"], fields["channel_number"]))
    repeated_channels = {channel for (channel, _), values in steps.items() if len(values) > 1}
    for fields in files:
        if fields["step"] and fields["channel"] in repeated_channels:
            fields["channel"] = f"{fields['step']}_{fields['channel_number']}_{fields['channel']}"


def _build_name(relative_path: str, fields: defaultdict[str, str]) -> ParsedFilename:
    well = fields["well"] or fields["well_number"]
    if fields["row"]:
        well = format_well_name(int(fields["row"]) - 1, int(fields["column"]) - 1) or (
            f"r{fields['row']}c{fields['column']}"
        )
    plate, directory, channel = fields["plate"], fields["directory"], fields["channel"]
    if not channel and not fields["position"]:  # the user names it in the prefix or the directory
        context, channel = extract_channel_words(f"{directory}/{plate}")
        directory, _, plate = context.rpartition("/")
    position = "_".join(filter(None, (well, fields["region"], fields["site"])))
    return ParsedFilename(
        relative_path,
        remainder="",
        channel=channel,
        z=int(fields["z"]) if fields["z"] else None,
        timestamp_s=extract_timestamp(fields["timestamp"])[1],
        position=fields["position"] or position,
        frame_number=int(fields["time"] or 0),
        well=normalize_well_name(well) or None,
        plate=plate,
        directory=directory,
        channel_number=int(fields["channel_number"] or 0),
        channel_aliases=tuple(filter(None, fields["channel_aliases"].split("/"))),
    )
