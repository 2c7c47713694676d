"""Jobs that create a run from files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cellsense_api.service.job_queue import Job, JobCommand
from cellsense_api.service.state import ServiceState
from cellsense_live.core.errors import CellSenseError


def submit_analysis(
    service: ServiceState,
    run_directory: Path,
    input_paths: Sequence[Path],
    options: Mapping[str, object],
    *,
    input_runs: Mapping[str, Path] | None = None,
    on_success: Callable[[], object] | None = None,
) -> Job:
    """Queue `cellsense analyze`. Cancelling the job moves its incomplete run to the trash.

    Parameters
    ----------
    service
        Holds the job queue and the trash.
    run_directory
        The run to create.
    input_paths
        Videos or track tables.
    options
        The command's options by parameter name, such as `pixel_size_um`.
    input_runs, on_success
        As for `JobCommand`.
    """
    name = run_directory.name
    if service.jobs.has_unfinished_job(name):
        raise CellSenseError(f"The name {name} is already in use. Choose another.")
    flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items()]

    def discard_run() -> None:
        if run_directory.exists():
            service.trash.add_entry(run_directory, "run")

    command = JobCommand(
        lambda _: ["analyze", *input_paths, f"--out={run_directory}", *flags],
        input_runs or {},
        on_success=on_success,
        on_cancel=discard_run,
    )
    job = Job(kind="analyze", title=f"Analyse {name}", runs=[name, *(input_runs or ())])
    return service.jobs.submit_job(job, command)
