"""The `export` and `report` commands.

Imports are deferred so that an export loads no plotting library, and neither command loads the
analysis libraries for a run whose results are current.
"""

from pathlib import Path

from cellsense_api.cli.console import print_message, print_warning, show_progress
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.progress import ProgressCallback
from cellsense_live.runs.run import Run
from cellsense_live.runs.status import is_analysed


def export_results(source_path: Path, output_directory: Path, *, format_name: str) -> None:
    """Export the run or study at `source_path` to `output_directory`, as `format_name`."""
    if source_path.is_file():
        _export_study(source_path, output_directory, format_name)
    else:
        from cellsense_live.export.formats import export_run

        with show_progress() as progress:
            run = _open_analysed_run(source_path, progress)
            export_run(run, output_directory, format=format_name, progress=progress)
    print_message(f"The export is in {output_directory}.")


def create_report(source_path: Path, output_path: Path, *, method: str, title: str | None) -> None:
    """Write the HTML report of a run or a study.

    Parameters
    ----------
    source_path
        A run directory or a study sheet.
    output_path
        The HTML file to create.
    method
        The learning method with which a study is evaluated.
    title
        The title of a study's report, or None for the name of its sheet.
    """
    from cellsense_live.export.report import write_report, write_study_report
    from cellsense_live.export.staging import check_paths_unused

    check_paths_unused(output_path)  # fail before any video is analysed
    with show_progress() as progress:
        if source_path.is_dir():
            write_report(_open_analysed_run(source_path, progress), output_path, progress=progress)
        else:
            from cellsense_live.learn.methods import get_method
            from cellsense_live.recordings import load_study

            get_method(method)  # likewise, for an unknown method
            recordings = load_study(
                source_path, method=method, progress=progress, warn=print_warning
            )
            study_name = title or f"{source_path.resolve().parent.name}/{source_path.name}"
            write_study_report(
                recordings, output_path, name=study_name, method=method, progress=progress
            )
    print_message(f"The report is in {output_path}.")


def _export_study(sheet_path: Path, output_directory: Path, format_name: str) -> None:
    from cellsense_api.cli.summary import print_comparison
    from cellsense_live.export.staging import check_paths_unused
    from cellsense_live.export.study import STUDY_FILES, export_study
    from cellsense_live.recordings import load_study

    if format_name.strip().lower() != "csv":
        raise CellSenseError(f"A study is exported as csv, not {format_name}. Leave out --format.")
    check_paths_unused(*(output_directory / name for name in STUDY_FILES))  # before any analysis
    with show_progress() as progress:
        recordings = load_study(sheet_path, backbone="none", progress=progress, warn=print_warning)
    comparison = export_study(recordings, output_directory)
    print_comparison(comparison)
    if comparison.control is None:
        print_warning(
            "No effects are written. They need rows with yes in the sheet's control column, and "
            "rows without it."
        )


def _open_analysed_run(run_directory: Path, progress: ProgressCallback) -> Run:
    """Open a run and update its stale results, unless another process is writing to it."""
    run = Run(run_directory)
    if run.reader.journal.read_state().active or run.reader.results.has_writer():
        print_warning(f"{run_directory} is still in progress; the output has its results so far.")
    elif not is_analysed(run.reader):
        from cellsense_live.analysis.worker_pool import WorkerPool
        from cellsense_live.ingest.analyze import finish_analysis

        with WorkerPool() as worker_pool:
            finish_analysis(run_directory, worker_pool, progress=progress, warn=print_warning)
    return run
