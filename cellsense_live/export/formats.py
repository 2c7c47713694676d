"""The registry of export formats. Each writer module is imported on first use."""

import json
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.export.provenance import build_provenance
from cellsense_live.export.staging import make_safe_file_names, stage_output
from cellsense_live.export.tables import TABLE_NAMES
from cellsense_live.runs.run import Run
from cellsense_live.store.journal import STORED


@dataclass(frozen=True)
class ExportFormat:
    """An export format: `files` for the whole run or, with a `suffix`, one for each position.

    The writer is called as `writer(run, output_directory, progress)` in the first case, and as
    `writer(run, position, path, progress)` in the second.
    """

    description: str
    writer: str  # module:function
    files: tuple[str, ...] = ()
    suffix: str = ""
    needs_images: bool = False


FORMATS = {
    "csv": ExportFormat(
        "All tables, as CSV", "tables:write_csv", tuple(f"{name}.csv" for name in TABLE_NAMES)
    ),
    "parquet": ExportFormat(
        "All tables, as Parquet",
        "tables:write_parquet",
        tuple(f"{name}.parquet" for name in TABLE_NAMES),
    ),
    "excel": ExportFormat("A summary workbook", "excel:write_excel", ("summary.xlsx",)),
    "trackmate": ExportFormat("TrackMate XML", "trackmate:write_trackmate", suffix=".xml"),
    "geff": ExportFormat("GEFF graphs", "geff:write_geff", suffix=".geff"),
    "ctc": ExportFormat(
        "Cell Tracking Challenge masks", "masks:write_ctc", suffix="_RES", needs_images=True
    ),
    "labels": ExportFormat(
        "OME-Zarr with cell labels", "masks:write_labels", suffix=".ome.zarr", needs_images=True
    ),
    "mp4": ExportFormat(
        "Movies with the tracks", "movie:write_movie", suffix=".mp4", needs_images=True
    ),
}


def export_run(
    run: Run, out: Path, *, format: str = "csv", progress: ProgressCallback = ignore_progress
) -> None:
    """Export a run's results, omitting excluded tracks and wells.

    The export is all-or-nothing. A format with one file for each position is written to a
    subdirectory named after the format.

    Parameters
    ----------
    run : Run
        The result of `open_run`.
    out : Path
        Output directory. It is created if necessary.
    format : str
        A key of `FORMATS`.
    progress : callable
        Called with (task name, completed count, total count).

    Raises
    ------
    CellSenseError
        If the format is unknown or needs images that the run lacks, or an output file exists.
    """
    name = format.strip().lower()
    if name not in FORMATS:
        raise CellSenseError(f"There is no format '{format}'. Use: {', '.join(FORMATS)}.")
    export_format, provenance_file = FORMATS[name], f"about_{name}.json"
    write = resolve_name(f"{__package__}.{export_format.writer}")
    with (
        stage_output(out, [*(export_format.files or [name]), provenance_file]) as staging_directory,
        run.reader.results.keep_open(),
    ):
        provenance = build_provenance(run)
        if export_format.files:
            write(run, staging_directory, progress)
        else:
            files = {
                position: stem + export_format.suffix
                for position, stem in _select_positions(run, name).items()
            }
            (staging_directory / name).mkdir()
            for completed_count, (position, file_name) in enumerate(files.items()):
                write(
                    run,
                    position,
                    staging_directory / name / file_name,
                    _scale_progress(progress, completed_count, len(files)),
                )
            provenance["files"] = files
        (staging_directory / provenance_file).write_text(
            json.dumps(provenance, indent=2), encoding="utf-8"
        )


def _select_positions(run: Run, format: str) -> dict[str, str]:
    """Return the file stem of each analysed position that is not excluded."""
    if FORMATS[format].needs_images and run.manifest.origin == "tracks":
        supported_formats = ", ".join(
            name for name, other in FORMATS.items() if not other.needs_images
        )
        raise CellSenseError(
            f"The format {format} needs images, and {run.reader.directory.name} was made from "
            f"track tables. Use: {supported_formats}."
        )
    analysed_indices = set(run.reader.results.read_last_frames())
    if FORMATS[format].needs_images:
        analysed_indices &= {
            row.position for row in run.reader.journal.read_rows() if row.status == STORED
        }
    excluded = run.reader.read_annotations().excluded_positions
    file_stems = make_safe_file_names(run.reader.position_names)
    selected = {
        position: file_stems[position]
        for index, position in enumerate(run.reader.position_names)
        if index in analysed_indices and position not in excluded
    }
    if not selected:
        raise CellSenseError(
            f"{run.reader.directory.name} has nothing to export: no frame has been analysed yet, "
            "or every well is excluded."
        )
    return selected


def _scale_progress(
    progress: ProgressCallback, completed_parts: int, part_count: int
) -> ProgressCallback:
    """Map the progress of one position onto a single range for all positions."""
    return lambda task, completed_count, total: progress(
        task, 100 * completed_parts + 100 * completed_count // total, 100 * part_count
    )
