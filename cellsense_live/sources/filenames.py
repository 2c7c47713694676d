"""Parsing of position, time, channel and z from the names of single-frame image files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from cellsense_live.core.errors import CellSenseError

GUID_PATTERN = r"\{?[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}\}?"

_NOT_AFTER_LETTER = r"(?<![A-Za-z])"
_CHANNEL_NUMBER = re.compile(
    _NOT_AFTER_LETTER + r"((?i:channel|ch)[_ -]?\d+|w\d+(?:[A-Z][A-Za-z]+)?|c\d+|C\d{3}|C\d(?=-))"
)
_CHANNEL_WORD = re.compile(
    _NOT_AFTER_LETTER + r"((?:cp_)?(?:masks?|flows?|outlines?|output)|labels?|seg[a-z]*ed|seg|"
    r"segmentations?|overlays?|frames|images|raw|bf|bright[ _-]?field|phase(?:[ _-]?contrast)?|"
    r"dic|dpc|trans(?:mitted|mission)?|fluo(?:rescence)?|dapi|hoechst|e?[gcyr]fp|mcherry|fitc|"
    r"tritc|cy[357]|texas[ _-]?red|txred|propidium[ _-]?iodide|draq[57]|sytox|"
    r"red|green|blue|orange|nir)(?![A-Za-z])",
    re.IGNORECASE,
)
_Z_PLANE = re.compile(_NOT_AFTER_LETTER + r"(?i:z(?:step|plane|slice)?)[_-]?(\d+)")
_TIME_LABEL = re.compile(
    _NOT_AFTER_LETTER + r"(t|tp|time|timepoint|frame|sk)[_ -]?$", re.IGNORECASE
)
_POSITION_LABEL = re.compile(
    _NOT_AFTER_LETTER
    + r"((?i:xy|pos|position|site|well|field|fov|series|scene|dish)[_ -]?|[A-Psm])$"
)
# Text before a number that shows neither a position nor a time: an axis name, or no word at all.
_AMBIGUOUS_LABEL = re.compile(
    _NOT_AFTER_LETTER + r"(plane|slice|focus|wave(length)?|wv|colou?r|filter|led)[_ -]?$|"
    r"(?<![a-z])d$|(^|[_ .(-])$",
    re.IGNORECASE,
)
_SAMPLE_LABEL = re.compile(
    r"((?i:movie|video|vid|sample|exp|experiment|plate|run|fld|point|tile|roi|region|rep|"
    r"control|ctrl|drug|treated)|(?<![A-Za-z])[A-P]\d\d?)[_ -]$"
)
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[y_-]?(\d\d)[m_-]?(\d\d)d?"
    r"[_ T-]?(\d\d)[h_.-]?(\d\d)m?(?:[_.-]?(\d\d)s?)?(?!\d)"
)
_ELAPSED_TIME = re.compile(r"(?<!\d)(\d+)d(\d\d)h(\d\d)m")
_HOURS_AND_MINUTES = re.compile(r"\d\dh\d\dm")
_WELL_LETTER = re.compile(r"(?<![a-z])[a-p](?=#)")
_NUMBER = re.compile(r"(\d+)")
_MAX_CHANNEL_COUNT = 6


@dataclass(frozen=True)
class ParsedFilename:
    """The components of a file's path, relative to the image directory."""

    relative_path: str
    remainder: str  # without suffix, channel, z and timestamp
    channel: str
    z: int | None
    timestamp_s: float | None
    position: str = ""
    frame_number: int = 0  # the time counter in the name
    # Set only by an instrument's naming scheme.
    well: str | None = None
    plate: str = ""
    directory: str = ""
    channel_number: int = 0
    channel_aliases: tuple[str, ...] = ()

    @property
    def stem(self) -> str:
        return self.relative_path.rpartition(".")[0]

    @property
    def suffix(self) -> str:
        return self.relative_path.rpartition(".")[2].lower()

    @property
    def pattern(self) -> tuple[str, str]:
        """Key shared by the files of one sequence: the name with numbers masked, and channel."""
        return _NUMBER.sub("#", self.remainder).lower(), self.channel


def parse_filenames(relative_paths: Sequence[str]) -> list[ParsedFilename]:
    """Parse the channel, z plane and timestamp from each file name.

    Numbers are not parsed as channels if that gives too many, as for `c001` to `c090` with one file
    each.

    Parameters
    ----------
    relative_paths : Sequence[str]
        POSIX paths relative to the image directory.

    Returns
    -------
    list[ParsedFilename]
        One entry for each path, with `position` and `frame_number` unset.
    """
    names = [
        _parse_filename(relative_path, numbered_channels=True) for relative_path in relative_paths
    ]
    channels = {name.channel for name in names}
    has_channel_label = any(channel.lower().startswith("ch") for channel in channels)
    if len(channels) > max(_MAX_CHANNEL_COUNT, len(names) / 2) and not has_channel_label:
        return [
            _parse_filename(relative_path, numbered_channels=False)
            for relative_path in relative_paths
        ]
    return names


def _parse_filename(relative_path: str, *, numbered_channels: bool) -> ParsedFilename:
    remainder, timestamp_s = extract_timestamp(
        re.sub(GUID_PATTERN, "", relative_path.rpartition(".")[0].removesuffix(".ome"))
    )
    z = _Z_PLANE.search(remainder)
    remainder = _Z_PLANE.sub("", remainder)
    channel_matches = list(_CHANNEL_NUMBER.finditer(remainder))[-1:] if numbered_channels else []
    for match in channel_matches:
        remainder = remainder[: match.start()] + remainder[match.end() :]
    remainder, words = extract_channel_words(remainder)
    channel = "_".join(filter(None, [*(match[0] for match in channel_matches), words]))
    return ParsedFilename(relative_path, remainder, channel, int(z[1]) if z else None, timestamp_s)


def extract_channel_words(text: str) -> tuple[str, str]:
    """Return `text` without words such as `GFP` or `phase`, and those words joined by `_`."""
    return _CHANNEL_WORD.sub("", text), "_".join(dict.fromkeys(_CHANNEL_WORD.findall(text)))


def drop_unrelated_files(names: Sequence[ParsedFilename]) -> list[ParsedFilename]:
    """Remove the one or two files, such as overview images, that belong to no sequence.

    A file that differs from a sequence only in its well or suffix is retained, unless it
    duplicates a file of the sequence.

    Parameters
    ----------
    names : Sequence[ParsedFilename]
        Parsed names; at least one.

    Returns
    -------
    list[ParsedFilename]
        The files that belong to a sequence.
    """
    group_sizes = Counter((name.pattern, name.suffix) for name in names)
    max_group_size = max(group_sizes.values())
    min_group_size = 3 if max_group_size > 5 else min(2, max_group_size)
    sequence_files = [
        name for name in names if group_sizes[name.pattern, name.suffix] >= min_group_size
    ]
    stems = {name.stem for name in sequence_files}

    def get_sequence_key(name: ParsedFilename) -> tuple[str, str]:
        return _WELL_LETTER.sub("", name.pattern[0]), name.channel

    sequence_keys = set(map(get_sequence_key, sequence_files))
    return sequence_files + [
        name for name in names if name.stem not in stems and get_sequence_key(name) in sequence_keys
    ]


def assign_positions_and_frames(
    source: str, names: Sequence[ParsedFilename], time_axis: int | None
) -> list[ParsedFilename]:
    """Determine the position and frame number of each file.

    Parameters
    ----------
    source : str
        Directory name for error messages.
    names : Sequence[ParsedFilename]
        Parsed names of one channel and z plane.
    time_axis : int or None
        One-based index of the number in the name that counts time; None to infer it.

    Returns
    -------
    list[ParsedFilename]
        Copies of `names` with `position` and `frame_number` set, grouped by pattern.

    Raises
    ------
    CellSenseError
        If `time_axis` is out of range, or several numbers could count time.
    """
    return [
        name
        for group in _group_by_pattern(names)
        for name in _assign_group(source, group, time_axis)
    ]


def _group_by_pattern(names: Sequence[ParsedFilename]) -> list[list[ParsedFilename]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.pattern].append(name)
    return list(groups.values())


def extract_timestamp(stem: str) -> tuple[str, float | None]:
    """Return `stem` without its date or elapsed time, and that time in seconds or None."""
    if match := _ELAPSED_TIME.search(stem):
        days, hours, minutes = map(int, match.groups())
        return stem.replace(match[0], ""), 60.0 * (minutes + 60 * (hours + 24 * days))
    if match := _DATE.search(stem):
        year, month, day, hour, minute, second = map(int, match.groups("0"))
        try:
            timestamp = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        except ValueError:  # the digits are not a valid date
            return stem, None
        return stem.replace(match[0], ""), timestamp.timestamp()
    return stem, None


def _assign_group(
    source: str, group: list[ParsedFilename], time_axis: int | None
) -> list[ParsedFilename]:
    parts = [_NUMBER.split(name.remainder) for name in group]  # text, number, text, ...
    values = {index: [int(part[index]) for part in parts] for index in range(1, len(parts[0]), 2)}
    varying = [index for index in values if len(set(values[index])) > 1]
    unlabelled = [
        index
        for index in varying
        if not _POSITION_LABEL.search(parts[0][index - 1]) and "/" not in "".join(parts[0][index:])
    ]
    time_labelled = [index for index in values if _TIME_LABEL.search(parts[0][index - 1])]
    if time_axis is not None:
        if 2 * time_axis - 1 not in values:
            raise CellSenseError(
                f"{group[0].relative_path} has no number {time_axis} to use as --time-axis."
            )
        time_index: int | None = 2 * time_axis - 1
    elif time_labelled and (time_labelled[-1] in varying or not unlabelled):
        time_index = time_labelled[-1]
    elif _has_frame_timestamps(group, [values[index] for index in unlabelled]):
        time_index = None
    elif unlabelled:
        time_index = _select_frame_counter(
            source, group[0].relative_path, {index: values[index] for index in unlabelled}
        )
    else:
        time_index = varying[-1] if varying else None
        if time_index and not _is_counter(parts[0], time_index):
            raise CellSenseError(
                f"In {source}, names like {group[0].relative_path} differ only in their well or "
                "site, so the files are not the frames of one video. If that number counts time, "
                f"pass --time-axis {time_index // 2 + 1}."
            )

    # A number that is determined by time, such as a running index, is not part of the position.
    frame_numbers = values[time_index] if time_index else [0] * len(group)
    other_indices = [index for index in unlabelled if index != time_index]
    position_indices = [index for index in varying if index not in other_indices]
    keys = {
        (
            name.z,
            None if time_index else name.timestamp_s,
            *(values[index][i] for index in position_indices),
        )
        for i, name in enumerate(group)
    }
    dropped_indices = {time_index, *(other_indices if len(keys) == len(group) else ())}
    for index in other_indices:
        if time_axis is None and index not in dropped_indices:
            _check_position_number(source, group[0].relative_path, parts[0], index, time_index)
    return [
        replace(
            name, position=_build_position_name(part, dropped_indices), frame_number=frame_number
        )
        for name, part, frame_number in zip(group, parts, frame_numbers, strict=True)
    ]


def _is_counter(parts: list[str], index: int) -> bool:
    """Return True unless a number is labelled as a position. `A001` is too long for a well."""
    label = _POSITION_LABEL.search(parts[index - 1])
    return label is None or (label[1].isupper() and len(label[1]) == 1 and len(parts[index]) > 2)


def _check_position_number(
    source: str, example: str, parts: list[str], index: int, time_index: int | None
) -> None:
    """Raise if the number that would distinguish positions may be a channel or a z plane."""
    preceding_text = "".join(parts[:index])
    if _AMBIGUOUS_LABEL.search(preceding_text) and not _SAMPLE_LABEL.search(preceding_text):
        option = f"pass --time-axis {time_index // 2 + 1}" if time_index else "write pos before it"
        raise CellSenseError(
            f"In {source}, number {index // 2 + 1} in names like {example} could be a position, a "
            f"channel, a z plane or the time. If it is a position, {option}. If it is the time, "
            f"pass --time-axis {index // 2 + 1}. Otherwise write ch or z before it."
        )


def _has_frame_timestamps(group: list[ParsedFilename], counters: list[list[int]]) -> bool:
    """Return True if the timestamps are frame times rather than start times of whole videos.

    They are if they take more values than any counter, or vary and use Incucyte's notation.
    """
    timestamp_count = len({name.timestamp_s for name in group})
    max_counter_size = max((len(set(counter)) for counter in counters), default=1)
    return timestamp_count > max_counter_size or (
        timestamp_count > 1 and bool(_HOURS_AND_MINUTES.search(group[0].relative_path))
    )


def _select_frame_counter(source: str, example: str, numbers: dict[int, list[int]]) -> int | None:
    """Return the index of the last evenly spaced number; raise if another takes more values."""
    unique_values = {index: np.unique(np.array(values, float)) for index, values in numbers.items()}
    evenly_spaced = [
        index
        for index, counter in unique_values.items()
        if np.ptp(counter) <= 3 * len(counter) * np.diff(counter).min()
    ]
    candidates = evenly_spaced or list(unique_values)
    if candidates and max(len(unique_values[index]) for index in candidates) > len(
        unique_values[candidates[-1]]
    ):
        choices = " or ".join(str(index // 2 + 1) for index in candidates)
        raise CellSenseError(
            f"In {source}, several numbers in names like {example} could count time. Pass "
            f"--time-axis with its index in the name: {choices}."
        )
    return candidates[-1] if candidates else None


def _build_position_name(parts: list[str], dropped_indices: set[int | None]) -> str:
    retained_parts = [
        _TIME_LABEL.sub("", part) if index + 1 in dropped_indices else part
        for index, part in enumerate(parts)
        if index not in dropped_indices
    ]
    return re.sub(r"[_ ./-]{2,}|/", "_", "".join(retained_parts)).strip("_ .-")
