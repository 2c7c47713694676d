"""The recordings of a study sheet, loaded from runs, track tables and videos."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.cache import get_cache_directory
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.fingerprint import compute_fingerprint
from cellsense_live.core.layout import Position
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.core.study import Recording, StudyRow
from cellsense_live.detect.weight_files import get_weights_digest
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.ingest.run_creation import (
    UnreadableInputError,
    WarningHandler,
    create_run_from_files,
)
from cellsense_live.learn.algorithms.phenomics import get_appearance_measure
from cellsense_live.phenomics import backbones
from cellsense_live.runs.coverage import WITHHELD_REASON, read_coverage
from cellsense_live.runs.detector_weights import has_current_weights, has_mixed_weights
from cellsense_live.runs.fields import build_field, list_included_positions, select_reliable_frames
from cellsense_live.runs.reader import DEFAULT_CELL_DIAMETER_UM, RunReader
from cellsense_live.runs.status import is_tracked
from cellsense_live.sources.file_types import get_base_name, is_track_table
from cellsense_live.sources.studies import read_study
from cellsense_live.sources.track_tables import read_track_table
from cellsense_live.store.manifest import is_run_directory

_CALIBRATION_TOLERANCES = {"pixel_size_um": 0.01, "interval_s": 0.05}


@dataclass(frozen=True)
class _StudySource:
    """A path, and the options that its rows give for reading it."""

    path: Path
    options: AnalysisOptions

    @classmethod
    def from_row(cls, row: StudyRow) -> Self:
        option_names = set(AnalysisOptions.model_fields) - {"dosed_at_s"}
        return cls(row.path, AnalysisOptions(**row.model_dump(include=option_names)))


class _LoadedSource(NamedTuple):
    """The positions of one path, with the labels that the path itself gives them."""

    recordings: dict[str, Recording]  # by position name
    omitted: set[str]  # the positions that are excluded or withheld
    run: RunReader | None  # None for a track table


class _LabelledRecording(NamedTuple):
    recording: Recording  # with the labels of its row
    position_name: str  # within its path
    run: RunReader | None


def load_study(
    sheet: Path,
    *,
    method: str = "auto",
    backbone: str = backbones.DEFAULT_BACKBONE,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    warn: WarningHandler = warnings.warn,
) -> list[Recording]:
    """Load the tracks of a study. Videos are tracked once, and cached.

    Parameters
    ----------
    sheet
        The study's CSV sheet.
    method, backbone
        Select the image features, which are computed only if training requests them. The
        backbone "none" disables them.
    scheduler
        The address of a Dask scheduler, or None to work in local threads.
    progress
        Called with a label, a done count and a total count.
    warn
        Called for each unreadable video and withheld position, which are left out, and if the
        runs were analysed with different detector weights.

    Returns
    -------
    list of Recording
        One for each position that is not excluded or left out.
    """
    uses_images = backbone.strip().casefold() != "none"
    if uses_images:
        backbones.parse_backbone_name(backbone)  # fail before any video is analysed
    rows = read_study(sheet)
    row_sources = [_StudySource.from_row(row) for row in rows]
    loaded = _load_sources(list(dict.fromkeys(row_sources)), scheduler, progress, warn)
    _warn_of_mixed_weights([source.run for source in loaded.values() if source.run], warn)
    labelled = _apply_row_labels(
        [(row, loaded[key]) for row, key in zip(rows, row_sources, strict=True) if key in loaded]
    )
    if uses_images:
        return _attach_image_features(labelled, method, backbone, scheduler, progress)
    return [item.recording for item in labelled]


def _load_sources(
    sources: Sequence[_StudySource],
    scheduler: str | None,
    progress: ProgressCallback,
    warn: WarningHandler,
) -> dict[_StudySource, _LoadedSource]:
    """Load the readable `sources` in parallel. Raise the first error if none is readable."""
    done_counter = count(1)
    with WorkerPool(scheduler) as workers:

        def load_source(source: _StudySource) -> _LoadedSource | UnreadableInputError:
            try:
                if is_track_table(source.path):
                    return _load_track_table(source)
                return _load_run(source, workers, warn)
            except UnreadableInputError as error:
                return error
            finally:
                progress("Reading the study", next(done_counter), len(sources))

        progress("Reading the study", 0, len(sources))
        outcomes = dict(zip(sources, workers.map(load_source, sources), strict=True))
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, UnreadableInputError)]
    if len(errors) == len(outcomes):
        raise errors[0]
    for error in errors:
        warn(f"Left out: {error}")
    return {key: value for key, value in outcomes.items() if isinstance(value, _LoadedSource)}


def _load_track_table(source: _StudySource) -> _LoadedSource:
    options = source.options
    table = read_track_table(
        source.path, pixel_size_um=options.pixel_size_um, interval_s=options.interval_s
    )
    diameter_um = options.cell_diameter_um or DEFAULT_CELL_DIAMETER_UM
    recordings = {
        name: Recording(
            Position(name=name, well=table.wells.get(name), condition=table.conditions.get(name)),
            "",
            tracks,
            table.interval_s,
            diameter_um,
        )
        for name, tracks in table.positions.items()
    }
    return _LoadedSource(recordings, set(), None)


def _load_run(source: _StudySource, workers: WorkerPool, warn: WarningHandler) -> _LoadedSource:
    """Load a run, or the cached run of a video, after tracking any frames that it lacks."""
    from cellsense_live.ingest import analyze  # a study of tables needs no image library

    run_directory = source.path
    if not is_run_directory(run_directory):
        run_directory = get_cache_directory() / "videos" / _compute_video_fingerprint(source)
    if not is_run_directory(run_directory):
        create_run_from_files([source.path], run_directory, source.options, warn=warn, linked=True)
    run = RunReader(run_directory, max_cached_observations=0)
    _check_calibration(run, source)
    # A run that is still being recorded or analysed contributes its tracks so far.
    if not is_tracked(run) and not run.results.has_writer() and not run.journal.read_state().active:
        analyze.finish_analysis(
            run_directory, workers, progress=ignore_progress, warn=warn, tracks_only=True
        )
    annotations, diameter_um = run.read_annotations(), source.options.cell_diameter_um
    recordings = {}
    for position in list_included_positions(run, annotations):
        name, coverage = run.position_names[position], read_coverage(run, position)
        if coverage.is_withheld:
            warn(f"Left out: position {name} of {source.path.name}. {WITHHELD_REASON}")
            continue
        tracks = run.read_tracks(position)
        field = build_field(run, position, annotations, tracks, diameter_um=diameter_um)
        field = select_reliable_frames(field, coverage)
        recordings[name] = Recording(
            field.position,
            "",
            field.tracks,
            field.interval_s,
            field.cell_diameter_um,
            field.dosed_at_s,
            field.simulated,
            imaging=field.imaging,
            excluded_time_s=field.excluded_time_s,
            deaths=field.deaths,
        )
    return _LoadedSource(recordings, set(run.position_names) - recordings.keys(), run)


def _compute_video_fingerprint(source: _StudySource) -> str:
    paths = sorted(source.path.rglob("*")) if source.path.is_dir() else [source.path]
    statistics = [(path, path.stat()) for path in paths if path.is_file()]
    return compute_fingerprint(
        files=[(ascii(str(path)), stat.st_size, stat.st_mtime_ns) for path, stat in statistics],
        options=source.options,
        detector_weights=get_weights_digest(),
        software=version("cellsense-live"),
    )


def _check_calibration(run: RunReader, source: _StudySource) -> None:
    for name, tolerance in _CALIBRATION_TOLERANCES.items():
        stated, recorded = getattr(source.options, name), getattr(run.manifest, name)
        if stated and abs(stated / recorded - 1) > tolerance:
            raise CellSenseError(
                f"The study gives {name} {stated:g} for the run {source.path.name}, which was made "
                f"with {recorded:g}. Leave that cell empty for a run."
            )


def _warn_of_mixed_weights(runs: Sequence[RunReader], warn: WarningHandler) -> None:
    if has_mixed_weights(*runs):
        outdated = ", ".join(run.directory.name for run in runs if not has_current_weights(run))
        warn(
            "The study mixes detector weights, which alone can make runs differ. Analyse these "
            f"again with `cellsense analyze RUN --out RUN`: {outdated}."
        )


def _attach_image_features(
    labelled: Sequence[_LabelledRecording],
    method: str,
    backbone: str,
    scheduler: str | None,
    progress: ProgressCallback,
) -> list[Recording]:
    """Return the recordings, with `appearance_at` set on those that have images."""
    recordings = [item.recording for item in labelled]
    runs = {
        index: item.run
        for index, item in enumerate(labelled)
        if item.run and item.run.manifest.origin != "tracks"
    }
    if not runs:
        return recordings
    from cellsense_live.analysis import study_appearance  # slow to import

    imaged = {
        index: study_appearance.ImagedRecording(
            recordings[index], run, run.get_position_index(labelled[index].position_name)
        )
        for index, run in runs.items()
    }
    study = study_appearance.StudyAppearance(
        list(imaged.values()), get_appearance_measure(method), backbone, scheduler, progress
    )
    for index, item in imaged.items():
        recordings[index] = study.attach_features(item)
    return recordings


def _apply_row_labels(rows: Sequence[tuple[StudyRow, _LoadedSource]]) -> list[_LabelledRecording]:
    labelled: dict[tuple[Path, str], _LabelledRecording] = {}
    paths = dict.fromkeys(row.path for row, _ in rows)
    path_numbers = {path: number for number, path in enumerate(paths, 1)}
    for row, source in rows:
        for name in _select_positions(row, source):
            if name in source.omitted:
                continue
            original = source.recordings[name]
            unique_name = name if len(paths) == 1 else f"{name[:180]} ({path_numbers[row.path]})"
            recording = replace(
                original,
                position=row.build_position(unique_name, original.position.well),
                experiment=row.experiment,
                dosed_at_s=original.dosed_at_s if row.dosed_at_s is None else row.dosed_at_s,
            )
            item = _LabelledRecording(recording, name, source.run)
            earlier = labelled.setdefault((row.path, name), item).recording
            if (earlier.position, earlier.experiment) != (recording.position, row.experiment):
                raise CellSenseError(
                    f"Two rows of the study claim position {name} of {row.path.name}, with "
                    "different labels. Name each row's positions in a position column."
                )
    return list(labelled.values())


def _select_positions(row: StudyRow, source: _LoadedSource) -> list[str]:
    """Return the position that `row` names; else those with its well or condition; else all."""
    # Omitted positions take part: otherwise their row would fall back to the other positions.
    layouts = {name: recording.position for name, recording in source.recordings.items()}
    if source.run:
        layouts = {layout.name: layout for layout in source.run.read_annotations().positions}

    def match_label(get_label: Callable[[Position], str | None], expected: str | None) -> list[str]:
        return [
            name
            for name, layout in layouts.items()
            if expected and (get_label(layout) or "").casefold() == expected.casefold()
        ]

    if row.position is None:
        return (
            match_label(lambda layout: layout.well or layout.name, row.well)
            or match_label(lambda layout: layout.condition, row.condition)
            or list(layouts)
        )
    if row.position in layouts:
        return [row.position]
    if list(layouts) == [get_base_name(row.path)]:  # the file names no position of its own
        return list(layouts)
    if len(matches := match_label(lambda layout: layout.name, row.position)) == 1:
        return matches
    raise CellSenseError(
        f"{row.path.name} has no position {row.position}. It has: {', '.join(layouts)[:300]}."
    )
