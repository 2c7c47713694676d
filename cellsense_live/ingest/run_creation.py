"""Creation of a run directory for videos or track tables."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.layout import Position
from cellsense_live.core.tracks import Tracks
from cellsense_live.core.treatments import find_treatment_conflicts
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import is_analysed
from cellsense_live.sources.file_types import get_base_name, is_track_table
from cellsense_live.store.inputs import (
    RunInputs,
    VideoInput,
    read_imported_tracks,
    read_inputs,
    write_imported_tracks,
    write_inputs,
)
from cellsense_live.store.journal import JournalWriter
from cellsense_live.store.manifest import (
    Manifest,
    create_run_directory,
    is_run_directory,
    read_manifest,
)

WarningHandler = Callable[[str], None]


class UnreadableInputError(CellSenseError):
    """An input file cannot be opened. The other inputs can still be analysed."""


@dataclass(frozen=True)
class _InputPosition:
    """One position of one input file: either its tracks, or its video and masks."""

    path: Path
    name: str
    pixel_size_um: float
    interval_s: float
    tracks: Tracks | None = None
    video: VideoInput | None = None
    masks: VideoInput | None = None
    well: str | None = None
    condition: str | None = None


def create_run_from_files(
    paths: Sequence[Path],
    run_directory: Path,
    options: AnalysisOptions,
    *,
    warn: WarningHandler,
    linked: bool = False,
) -> None:
    """Create a run directory with a manifest and inputs, but no frames yet.

    An unfinished run with the same manifest and inputs is reused.

    Parameters
    ----------
    paths : Sequence[Path]
        Either videos or track tables.
    run_directory : Path
        The directory to create.
    options : AnalysisOptions
        Calibration, layout and analysis settings.
    warn : callable
        Called with a message for each unreadable video, which is skipped.
    linked : bool
        Read frames from the original videos rather than copying them into the run.

    Raises
    ------
    CellSenseError
        If no input is readable, calibrations differ or `run_directory` is in use.
    """
    options = options if linked else _add_cellpose_masks(paths, options, warn)
    input_positions = _read_inputs(paths, options, warn)
    videos = tuple(entry.video for entry in input_positions if entry.video)
    manifest = Manifest(
        origin="video" if videos else "tracks",
        source=", ".join(dict.fromkeys(entry.path.resolve().name for entry in input_positions)),
        pixel_size_um=input_positions[0].pixel_size_um,
        interval_s=input_positions[0].interval_s,
        positions=_name_positions(input_positions),
    )
    manifest = options.apply_to_manifest(manifest, run_directory)
    masks = tuple(entry.masks for entry in input_positions if entry.masks)
    inputs = RunInputs(videos=videos, masks=masks, options=options.video_options, linked=linked)
    tracks = {index: entry.tracks for index, entry in enumerate(input_positions) if entry.tracks}
    if not _is_resumable(run_directory, manifest, inputs if videos else None, tracks):
        create_run_directory(run_directory, manifest)
    options.install_model(run_directory)
    if videos:
        write_inputs(run_directory, inputs)
    else:
        write_imported_tracks(run_directory, tracks)
        with JournalWriter(run_directory) as journal:
            frame_count = (
                max(int(entry.tracks.frame.max()) for entry in input_positions if entry.tracks) + 1
            )
            journal.update_state(state="completed", frames_planned=frame_count)


def _add_cellpose_masks(
    paths: Sequence[Path], options: AnalysisOptions, warn: WarningHandler
) -> AnalysisOptions:
    """Use the masks beside the images, if all inputs have them and no detector is selected."""
    if options.masks or options.detector or not any(path.is_dir() for path in paths):
        return options
    from cellsense_live.sources import label_masks  # deferred: tables do not need it

    paths_with_masks = list(filter(label_masks.has_cellpose_masks, paths))
    if len(paths_with_masks) == len(paths):
        return options.model_copy(update={"masks": tuple(paths)})
    for path in paths:
        if path in paths_with_masks:
            warn(f"The masks in {path.name} are not used, because other inputs have none.")
        elif label_masks.has_only_pickled_masks(path):
            warn(f"The masks in {path.name} are not used. {label_masks.PICKLE_ADVICE}")
    return options


def _read_inputs(
    paths: Sequence[Path], options: AnalysisOptions, warn: WarningHandler
) -> list[_InputPosition]:
    for path in (*paths, *options.masks):
        if not path.exists():
            raise CellSenseError(f"{path} does not exist. Check the path.")
    if len({is_track_table(path) for path in paths}) > 1:
        raise CellSenseError("Videos and track tables cannot share a run. Analyse them separately.")
    if options.masks and (len(options.masks) != len(paths) or is_track_table(paths[0])):
        raise CellSenseError("Pass --masks once for each video, in the order of the videos.")
    input_positions: list[_InputPosition] = []
    failures: list[UnreadableInputError] = []
    masks = dict(zip(paths, options.masks, strict=False))
    for path in {path.resolve(): path for path in paths}.values():
        try:
            is_table = is_track_table(path)
            input_positions += (
                _read_table_positions(path, options)
                if is_table
                else _read_video_positions(path, masks.get(path), options)
            )
        except UnreadableInputError as error:
            failures.append(error)
    if not input_positions:
        raise failures[0]
    _check_same_calibration(input_positions)
    for failure in failures:
        warn(f"Left out: {failure}")
    return input_positions


def _read_table_positions(path: Path, options: AnalysisOptions) -> list[_InputPosition]:
    from cellsense_live.sources.column_roles import parse_column_mapping  # deferred: imports pandas
    from cellsense_live.sources.track_tables import read_track_table

    table = read_track_table(
        path,
        pixel_size_um=options.pixel_size_um,
        interval_s=options.interval_s,
        columns=parse_column_mapping(options.columns) if options.columns else None,
    )
    return [
        _InputPosition(
            path,
            name,
            table.pixel_size_um,
            table.interval_s,
            tracks,
            well=table.wells.get(name),
            condition=table.conditions.get(name),
        )
        for name, tracks in table.positions.items()
    ]


def _read_video_positions(
    path: Path, masks_path: Path | None, options: AnalysisOptions
) -> list[_InputPosition]:
    from cellsense_live.sources.label_masks import match_masks, open_masks  # deferred: slow import
    from cellsense_live.sources.video import open_video

    video_options = options.video_options.model_dump()
    try:
        videos = open_video(path, pixel_size_um=options.pixel_size_um, **video_options)
    except CellSenseError as error:
        raise UnreadableInputError(str(error)) from error
    mask_indices = []
    if masks_path:
        masks = open_masks(
            masks_path, channel=options.channel, z=options.z, time_axis=options.time_axis
        )
        mask_indices = match_masks(videos, masks)
    return [
        _InputPosition(
            path,
            video.name,
            *video.get_calibration(),
            video=VideoInput(path=path.resolve(), place=index),
            masks=VideoInput(path=masks_path.resolve(), place=mask_indices[index])
            if masks_path
            else None,
            well=video.well,
        )
        for index, video in enumerate(videos)
    ]


def _check_same_calibration(input_positions: Sequence[_InputPosition]) -> None:
    first = input_positions[0]
    for other in input_positions:
        if not (
            math.isclose(other.pixel_size_um, first.pixel_size_um, rel_tol=1e-3)
            and math.isclose(other.interval_s, first.interval_s, rel_tol=0.05)
        ):
            descriptions = (
                f"{entry.path.name} has {entry.pixel_size_um:g} µm/pixel and {entry.interval_s:g} s"
                for entry in (first, other)
            )
            raise CellSenseError(
                f"A run has one pixel size and one interval, but {' while '.join(descriptions)}. "
                "Analyse them separately, or list them in a study."
            )


def _name_positions(input_positions: Sequence[_InputPosition]) -> tuple[Position, ...]:
    """Name positions and wells, prefixing duplicates with their file or directory name.

    An input that names no wells is one well for each condition. Inputs whose wells have the same
    position names, or different conditions, are different plates.
    """
    paths = list(dict.fromkeys(entry.path for entry in input_positions))
    if len(paths) == 1:
        return tuple(
            Position(name=entry.name, well=entry.well, condition=entry.condition)
            for entry in input_positions
        )
    base_names = [get_base_name(path) for path in paths]
    prefixed_names = [f"{path.resolve().parent.name}_{get_base_name(path)}" for path in paths]
    numbered_names = [f"{name}_{number}" for number, name in enumerate(base_names, 1)]
    unique_names = next(
        names
        for names in (base_names, prefixed_names, numbered_names)
        if len(set(names)) == len(names)
    )
    wells = dict(zip(paths, unique_names, strict=True))
    name_counts = Counter(entry.name for entry in input_positions)

    def get_unique_name(entry: _InputPosition) -> str:
        if name_counts[entry.name] == 1:
            return entry.name
        well = wells[entry.path]
        return well if entry.name == get_base_name(entry.path) else f"{well}_{entry.name}"

    stated_fields = [(entry.well, entry.name) for entry in input_positions if entry.well]
    has_several_plates = len(set(stated_fields)) < len(stated_fields) or find_treatment_conflicts(
        (entry.well, entry.condition) for entry in input_positions
    )

    def get_well(entry: _InputPosition) -> str:
        if entry.well and has_several_plates:
            return f"{wells[entry.path]}_{entry.well}"
        if not entry.well and entry.condition:
            return f"{wells[entry.path]}_{entry.condition}"
        return entry.well or wells[entry.path]

    return tuple(
        Position(name=get_unique_name(entry), well=get_well(entry), condition=entry.condition)
        for entry in input_positions
    )


def _is_resumable(
    run_directory: Path, manifest: Manifest, inputs: RunInputs | None, tracks: dict[int, Tracks]
) -> bool:
    """Return True if `run_directory` is an unfinished run with this manifest and these inputs."""
    if not is_run_directory(run_directory) or read_inputs(run_directory) != inputs:
        return False
    volatile_fields = {"id", "created", "software"}
    existing_settings = read_manifest(run_directory).model_dump(exclude=volatile_fields)
    if existing_settings != manifest.model_dump(exclude=volatile_fields):
        return False
    reader = RunReader(run_directory)
    if tracks and reader.journal.read_state().state != "completed":
        return True  # the table's import was interrupted, so nothing has been analysed
    if tracks and not all(
        np.array_equal(getattr(stored, name), getattr(tracks[index], name))
        for index, stored in read_imported_tracks(run_directory, tracks)
        for name in ("ids", "parent_ids", "starts", "frame", "time_s", "yx_um")
    ):
        return False
    return not is_analysed(reader)
