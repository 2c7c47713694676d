"""Batch analysis of videos, track tables or an existing run."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cellsense_live.analysis.worker_pool import WorkerPool
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.ingest.frame_import import import_frames
from cellsense_live.ingest.options import AnalysisOptions
from cellsense_live.ingest.reanalysis import reopen_run
from cellsense_live.ingest.run_creation import WarningHandler, create_run_from_files
from cellsense_live.pipeline import analyze_run
from cellsense_live.runs.images import open_video_input
from cellsense_live.store.manifest import is_run_directory

PathName = str | PathLike[str]


def analyze_files(
    inputs: PathName | Iterable[PathName],
    out: PathName,
    *,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    warn: WarningHandler = warnings.warn,
    **options: Any,
) -> Path:
    """Analyse videos, track tables or one run, as `cellsense analyze` does.

    Parameters
    ----------
    inputs : path or iterable of paths
        Videos, track tables, or one run directory.
    out : path
        The run directory to create. For a run as input, it may be that run.
    scheduler : str or None
        Address of a Dask scheduler; None to use this computer's cores.
    progress : callable
        Called with (task name, completed count, total count).
    warn : callable
        Called with a message for each input or frame that is skipped.
    **options
        Fields of `AnalysisOptions`, such as `pixel_size_um=0.65`.

    Returns
    -------
    Path
        The run directory.

    Raises
    ------
    CellSenseError
        If an option or the combination of inputs is invalid, or `out` is in use.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else [*map(Path, inputs)]
    run_directory = Path(out)
    try:
        analysis_options = AnalysisOptions(**options)
    except ValidationError as error:
        first_error = error.errors()[0]
        option = str(first_error["loc"][0]).replace("_", "-")
        raise CellSenseError(
            f"--{option} is {first_error['input']}. {first_error['msg']}."
        ) from None
    run_paths = [path for path in paths if is_run_directory(path)]
    if not paths or (run_paths and len(paths) > 1):
        raise CellSenseError(
            "Expected videos, track tables or one run. To pool several runs, list them in a study."
        )
    with WorkerPool(scheduler) as workers:
        if run_paths:
            reopen_run(run_paths[0], run_directory, analysis_options)
        else:
            create_run_from_files(paths, run_directory, analysis_options, warn=warn)
        finish_analysis(run_directory, workers, progress=progress, warn=warn)
    return run_directory


def finish_analysis(
    run_directory: Path,
    workers: WorkerPool,
    *,
    progress: ProgressCallback,
    warn: WarningHandler,
    tracks_only: bool = False,
) -> None:
    """Import a run's remaining frames, then resume its analysis from the last checkpoint.

    Parameters
    ----------
    run_directory : Path
        An existing run.
    workers : WorkerPool
        Executes the work of each position.
    progress, warn : callable
        As for `analyze_files`.
    tracks_only : bool
        Stop after detection and tracking.
    """
    try:
        import_frames(run_directory, workers, progress=progress, warn=warn)
        analyze_run(run_directory, workers, progress=progress, tracks_only=tracks_only)
    finally:
        open_video_input.cache_clear()  # Windows cannot move or delete a file that is open
