"""Reader for a directory of frames or whole videos."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path

import numpy as np
from natsort import natsorted

from cellsense_live.core.arrays import Image, Ints
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources import file_types
from cellsense_live.sources.filenames import (
    ParsedFilename,
    assign_positions_and_frames,
    drop_unrelated_files,
    parse_filenames,
)
from cellsense_live.sources.image_files import open_stacks
from cellsense_live.sources.naming_schemes import (
    SchemeMatch,
    match_naming_scheme,
    qualify_positions,
)
from cellsense_live.sources.stack import MAX_PLANES, ImageStack, select_axis_index, swap_time_axis

_STILL_SUFFIXES = file_types.TIFF_SUFFIXES + file_types.BITMAP_SUFFIXES


def open_image_directory(
    directory: Path,
    files: Mapping[str, Path],
    channel: int | str | None,
    z: int | None,
    time_axis: str | None,
) -> tuple[list[ImageStack], int | str | None, int | None, str | None]:
    """Open the positions in a directory of frames or of whole videos.

    Parameters
    ----------
    directory : Path
        The directory.
    files : Mapping[str, Path]
        The path of each file by the relative name to parse, as returned by `list_images`.
    channel, z, time_axis : optional
        As for `open_video`. A numeric `time_axis` overrides an instrument's naming scheme.

    Returns
    -------
    stacks : list of ImageStack
        One stack for each position.
    channel, z, time_axis
        The options that remain to be applied within the files; None for those that the file names
        resolved.
    """
    source = directory.name
    time_number_index = int(time_axis) if time_axis and time_axis.isdecimal() else None
    # The files of an OME set are described by their metadata, whatever their names.
    still_paths = [
        name
        for name in files
        if files[name].suffix.lower() in _STILL_SUFFIXES and ".ome." not in name
    ]
    match = match_naming_scheme(directory, still_paths) if time_axis in (None, "t") else None
    if match and _has_file_per_time_point(source, files, match):
        names, channel = _filter_by_channel(source, match.names, channel)
        names, z = _filter_by_z(source, names, z)
        names = qualify_positions(source, replace(match, names=names))
        return _open_sequences(directory, files, names, has_scheme=True), channel, z, None

    all_files = parse_filenames(list(files))
    still_files = [name for name in all_files if f".{name.suffix}" in _STILL_SUFFIXES]
    frame_files = drop_unrelated_files(still_files) if still_files else []
    sample = _open_first_readable(files, frame_files)
    if sample is not None and _is_frame_sequence(
        frame_files, sample, time_axis, len(all_files) - len(still_files)
    ):
        names, channel = _filter_by_channel(source, frame_files, channel)
        names, z = _filter_by_z(source, names, z)
        names = assign_positions_and_frames(source, names, time_number_index)
        stacks = _open_sequences(directory, files, names, has_scheme=False)
        return stacks, channel, z, None if time_number_index else time_axis
    names = match.names if match else all_files
    names = [name for name in names if f".{name.suffix}" not in file_types.BITMAP_SUFFIXES]
    names, channel = _filter_by_channel(source, names, channel)
    names, z = _filter_by_z(source, names, z)
    names = qualify_positions(source, replace(match, names=names)) if match else names
    return _open_whole_videos(files, names), channel, z, time_axis


def _has_file_per_time_point(source: str, files: Mapping[str, Path], match: SchemeMatch) -> bool:
    """Return False if each file is a whole video; raise if the files are of one time point."""
    if len({(name.frame_number, name.timestamp_s) for name in match.names}) > 1:
        return True
    sample = _open_first_readable(files, match.names)
    assert sample is not None
    if sample.frame_count > 1 or (sample.has_ambiguous_z and sample.z_count > 1):
        return False
    raise CellSenseError(
        f"{source} has one time point: its {match.instrument} file names, such as "
        f"{match.names[0].relative_path}, differ only in well, site, channel or z plane. "
        "Pass the directory that contains all time points."
    )


def _open_first_readable(
    files: Mapping[str, Path], names: list[ParsedFilename]
) -> ImageStack | None:
    """Open the first readable file among the first three, so that a corrupt file is only a gap."""
    for name in names[:3]:
        try:
            return open_stacks(files[name.relative_path])[0]
        except CellSenseError:
            if name is names[:3][-1]:
                raise
    return None


def _is_frame_sequence(
    still_files: list[ParsedFilename], sample: ImageStack, time_axis: str | None, movie_count: int
) -> bool:
    """Return True if each file is one time point rather than a whole video."""
    if sample.frame_count > 1 or time_axis in ("z", "c"):
        return False
    if sample.has_ambiguous_z and sample.z_count > 1:
        return bool(re.search(r"(?<![a-z])(t|time|frame)_?\d", still_files[0].remainder.lower()))
    return len(still_files) > max(2, movie_count) or not movie_count


def _filter_by_channel(
    source: str, names: list[ParsedFilename], requested: int | str | None
) -> tuple[list[ParsedFilename], int | str | None]:
    """Select one channel. Channels and masks differ by a word in the name, or else by suffix."""
    labels = [name.channel or "images" for name in names]
    stem_counts = Counter(name.stem for name in names)
    if sum(count > 1 for count in stem_counts.values()) > len(stem_counts) / 4:
        labels = [f"{name.channel}_{name.suffix}".lstrip("_") for name in names]
    examples = dict(zip(labels, names, strict=True))
    channels = natsorted(
        examples, key=lambda label: (label != "images", examples[label].channel_number, label)
    )
    aliased_labels = [
        label
        for label in channels
        if str(requested).casefold() in map(str.casefold, examples[label].channel_aliases)
    ]
    requested = aliased_labels[0] if len(aliased_labels) == 1 else requested
    if len(channels) == 1 and str(requested).casefold() != channels[0].casefold():
        return names, requested
    selected = channels[select_axis_index(source, "channel", channels, requested)]
    return [name for name, label in zip(names, labels, strict=True) if label == selected], None


def _filter_by_z(
    source: str, names: list[ParsedFilename], requested: int | None
) -> tuple[list[ParsedFilename], int | None]:
    if any(name.z for name in names) and any("ZStep_" in name.relative_path for name in names):
        names = [name for name in names if name.z]  # the others are MetaXpress's projections
    z_planes = sorted({name.z or 0 for name in names})
    if len(z_planes) == 1:
        return names, requested
    selected = z_planes[select_axis_index(source, "z", [""] * len(z_planes), requested)]
    return [name for name in names if (name.z or 0) == selected], None


def _open_whole_videos(files: Mapping[str, Path], names: list[ParsedFilename]) -> list[ImageStack]:
    stacks: list[ImageStack] = []
    still_images: list[ImageStack] = []
    for name in names:
        for stack in open_stacks(files[name.relative_path], allow_empty=True):
            stack = replace(stack, well=stack.well or name.well)
            if stack.name == file_types.get_base_name(files[name.relative_path]):
                stack = replace(stack, name=file_types.get_base_name(Path(name.relative_path)))
            subdirectory = name.relative_path.rpartition("/")[0]
            if subdirectory and any(
                not other.relative_path.startswith(f"{subdirectory}/") for other in names
            ):
                stack = replace(stack, name=f"{subdirectory}_{stack.name}")
            is_still = stack.frame_count * stack.z_count * len(stack.channel_names) == 1
            (still_images if is_still else stacks).append(stack)
    return stacks or still_images


def _open_sequences(
    directory: Path, files: Mapping[str, Path], names: list[ParsedFilename], *, has_scheme: bool
) -> list[ImageStack]:
    files_by_position = defaultdict(list)
    for name in names:
        files_by_position[name.position].append(name)
    labels = natsorted(files_by_position)
    first_numbers = {
        label: min(name.frame_number for name in position_files)
        for label, position_files in files_by_position.items()
    }
    # The sequence may be subsampled: t000, t005, t010.
    step = math.gcd(*(name.frame_number - first_numbers[name.position] for name in names)) or 1
    earliest = min(labels, key=first_numbers.__getitem__)
    last_number = max(name.frame_number for name in files_by_position[earliest])
    # A later start means missing first frames, unless the numbering continues across positions.
    frame_offsets = {
        label: (number - first_numbers[earliest]) // step
        if has_scheme or number <= last_number
        else 0
        for label, number in first_numbers.items()
    }
    directory_name = file_types.get_base_name(directory)
    if has_scheme:
        position_names = [label or directory_name for label in labels]
    else:
        position_names = _strip_common_prefix(labels) if len(labels) > 1 else [directory_name]
    stacks = [
        _open_sequence(directory.name, files, files_by_position[label], step, frame_offsets[label])
        for label in labels
    ]
    return [replace(stack, name=name) for stack, name in zip(stacks, position_names, strict=True)]


def _strip_common_prefix(labels: list[str]) -> list[str]:
    """Remove the common prefix: `plate1_A1` and `plate1_B2` become `A1` and `B2`."""
    prefix = re.sub(r"[A-Za-z]*\d*$", "", commonprefix(labels), count=1)  # noqa: RUF071
    stripped = [label.removeprefix(prefix).strip("_ -") for label in labels]
    return (
        stripped
        if all(label[:1].isalpha() for label in stripped)
        else [label or "images" for label in labels]
    )


def _open_sequence(
    source: str,
    files: Mapping[str, Path],
    names: list[ParsedFilename],
    step: int,
    frame_offset: int,
) -> ImageStack:
    names = sorted(names, key=lambda name: (name.frame_number, name.timestamp_s or 0))
    timestamps_s = np.array([name.timestamp_s for name in names], float)
    frame_indices = _compute_frame_indices(source, names, step) + min(frame_offset, MAX_PLANES)
    frame_paths = {
        int(frame_index): files[name.relative_path]
        for frame_index, name in zip(frame_indices, names, strict=True)
    }
    times_s = np.full(frame_indices[-1] + 1, np.nan)
    times_s[frame_indices] = timestamps_s

    def read_plane(t: int, c: int, z: int) -> Image:
        return _convert_pages_to_z(open_stacks(frame_paths[t])[0]).read_plane(0, c, z)

    sample = _open_first_readable(files, names)
    assert sample is not None
    return replace(
        _convert_pages_to_z(sample),
        well=names[0].well,
        read_plane=read_plane,
        frame_count=len(times_s),
        has_ambiguous_z=False,
        times_s=times_s,
        missing_frames=frozenset(range(len(times_s))) - frame_paths.keys(),
    )


def _convert_pages_to_z(stack: ImageStack) -> ImageStack:
    """Treat the pages of a file that is one time point as z planes, as MetaMorph saves them."""
    return swap_time_axis(stack, "z") if stack.frame_count > 1 and stack.z_count == 1 else stack


def _compute_frame_indices(source: str, names: list[ParsedFilename], step: int) -> Ints:
    """Return the frame index of each file. A skipped number is a gap."""
    steps = np.diff([float(name.frame_number - names[0].frame_number) for name in names]) / step
    if len(steps) and not steps.any():
        elapsed_s = np.diff([name.timestamp_s or 0 for name in names])
        steps = np.where(elapsed_s > 0, np.rint(elapsed_s / (np.median(elapsed_s) or 1)).clip(1), 0)
    if (steps == 0).any():
        index = int(np.argmax(steps == 0))
        raise CellSenseError(
            f"In {source}, {names[index].relative_path} and {names[index + 1].relative_path} "
            "map to the same frame. Remove one of them."
        )
    if steps.sum() > min(10 * len(names) + 100, MAX_PLANES):
        raise CellSenseError(
            f"In {source}, the numbers from {names[0].relative_path} to "
            f"{names[-1].relative_path} are not frame numbers: most are missing. "
            "Number the files consecutively."
        )
    return np.concatenate([[0], np.cumsum(steps)]).astype(np.int64)
