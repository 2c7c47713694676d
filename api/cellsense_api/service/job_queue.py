"""Background jobs. Each runs the command line in its own process, so it never delays a poll."""

import secrets
import shutil
import subprocess
import threading
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from cellsense_api.job_output import WARNING_PREFIX
from cellsense_api.service.data_directory import DataDirectory
from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.job_inputs import (
    JobInputChecker,
    ResultValidity,
    has_stale_snapshot,
    record_job_inputs,
)
from cellsense_api.service.supervisor_pool import SupervisorPool
from cellsense_hardware.processes import launch_module, lower_process_priority
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader

MAX_CONCURRENT_JOBS = 2
MAX_UNFINISHED_JOBS = 20
MAX_FINISHED_JOBS = 100

OUTPUT_DIRECTORY = "out"
"""The subdirectory of a job's directory that holds the file to download."""
STDOUT_FILE = "printed.txt"

_RECORD_FILE = "job.json"
_STDERR_FILE = "log.txt"
_STDERR_TAIL_CHARACTERS = 4000
_MAX_WARNINGS = 200
_ANALYSIS_POLL_INTERVAL_S = 0.1
_STALE_MESSAGE = (
    "This result is out of date: a run's annotations, settings, model or control runs have "
    "changed since it was prepared, or the run is no longer readable. Prepare it again."
)

JobKind = Literal["export", "report", "analyze", "train", "evaluate"]
_DERIVED_RESULT_KINDS: tuple[JobKind, ...] = ("export", "report", "evaluate")


class Job(BaseModel):
    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    kind: JobKind
    title: str
    runs: list[str] = Field(description="The runs that it reads or creates.")
    model: str | None = Field(None, description="The model that it creates.")
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    error: str | None = None
    warnings: list[str] = Field([], description="What it left out, or found doubtful.")
    download: str | None = Field(None, description="The name of the file that it offers.")
    partial: bool = Field(False, description="Its result may lack the runs' latest frames.")
    stale: bool = Field(False, description="Its inputs have changed, so its result is withheld.")

    @property
    def is_finished(self) -> bool:
        return self.state in ("done", "failed")


@dataclass(frozen=True)
class JobCommand:
    """What a job runs.

    Attributes
    ----------
    build_arguments
        Given the job's directory, returns the arguments of `cellsense`.
    input_runs
        The directories of the runs that it reads, by REST ID. It waits for their analysis.
    archive_name
        If given, the command's output is packed into a zip file of this name.
    on_success
        Called after the command has succeeded, before the job is done.
    on_cancel
        Called after the user has cancelled the running command, to discard its partial output.
    """

    build_arguments: Callable[[Path], Sequence[object]]
    input_runs: Mapping[str, Path] = field(default_factory=dict)
    archive_name: str | None = None
    on_success: Callable[[], object] | None = None
    on_cancel: Callable[[], object] | None = None


class JobQueue:
    """Runs jobs. Each has a directory that keeps its record and its result across restarts.

    Parameters
    ----------
    data_directory
        Holds the jobs' directories and their runs.
    supervisors
        Reports whether a run's results are being updated.
    """

    def __init__(self, data_directory: DataDirectory, supervisors: SupervisorPool) -> None:
        self._data_directory, self._supervisors = data_directory, supervisors
        self._jobs: dict[str, Job] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._running_commands: dict[str, JobCommand] = {}
        self._lock = threading.RLock()
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_JOBS, "job")
        for record_path in data_directory.jobs_directory.glob(f"*/{_RECORD_FILE}"):
            with suppress(OSError, ValueError):
                job = Job.model_validate_json(record_path.read_bytes())
                if not job.is_finished:
                    job.state = "failed"
                    job.error = "The service stopped before the job finished. Start it again."
                self._jobs[record_path.parent.name] = job

    def list_jobs(self) -> list[Job]:
        """Return all jobs, newest first, each with the present validity of its result."""
        return self._add_validity(self._get_sorted_jobs())

    def get_job(self, job_id: str) -> Job:
        """Return the job `job_id`, with the present validity of its result."""
        if job := self._jobs.get(job_id):
            return self._add_validity([job])[0]
        raise NotFoundError(f"There is no job {job_id!r}.")

    def get_directory(self, job: Job) -> Path:
        """Return the directory of `job`."""
        return self._data_directory.jobs_directory / job.id

    def submit_job(self, job: Job, command: JobCommand) -> Job:
        """Queue `job` to run `command`, and remove finished jobs beyond `MAX_FINISHED_JOBS`."""
        with self._lock:
            finished_jobs = [other for other in self._get_sorted_jobs() if other.is_finished]
            if len(self._jobs) - len(finished_jobs) >= MAX_UNFINISHED_JOBS:
                raise CellSenseError(
                    f"{MAX_UNFINISHED_JOBS} jobs are unfinished, which is the limit. Wait for one."
                )
            for expired_job in finished_jobs[MAX_FINISHED_JOBS:]:
                self.remove_job(expired_job)
            self.get_directory(job).mkdir(parents=True)
            self._save_record(job)
            self._jobs[job.id] = job
        self._executor.submit(self._execute_job, job, command)
        return job

    def remove_job(self, job: Job) -> None:
        """Cancel `job` and delete its directory. A model or run that it completed is kept."""
        with self._lock:
            command = self._running_commands.get(job.id)
            self._cancel_job(job.id)
        shutil.rmtree(self.get_directory(job), ignore_errors=True)
        if command and command.on_cancel:
            command.on_cancel()

    def has_unfinished_job(self, run_id: str) -> bool:
        """Return True if a waiting or running job reads or creates the run `run_id`."""
        return any(run_id in job.runs and not job.is_finished for job in self._get_sorted_jobs())

    def close(self) -> None:
        """Cancel all jobs, and keep their directories."""
        for job in self._get_sorted_jobs():
            self._cancel_job(job.id)
        self._executor.shutdown()

    def _get_sorted_jobs(self) -> list[Job]:
        return sorted(self._jobs.copy().values(), key=lambda job: job.created, reverse=True)

    def _add_validity(self, jobs: list[Job]) -> list[Job]:
        """Return copies of `jobs` in which each result that is not current is flagged."""
        checker = JobInputChecker(self._data_directory.list_runs() if jobs else {})
        copies = [job.model_copy() for job in jobs]
        for job in copies:
            if job.state != "done" or job.kind not in _DERIVED_RESULT_KINDS:
                continue
            validity = checker.check_result(self.get_directory(job))
            if validity is ResultValidity.STALE:
                job.stale, job.download, job.error = True, None, _STALE_MESSAGE
            elif validity is ResultValidity.PARTIAL:
                job.partial, job.title = True, f"{job.title} (partial: without later frames)"
                job.download = job.download and f"partial-{job.download}"
        return copies

    def _cancel_job(self, job_id: str) -> None:
        with self._lock:
            self._jobs.pop(job_id, None)
            if process := self._processes.get(job_id):
                process.kill()
                process.wait()

    def _execute_job(self, job: Job, command: JobCommand) -> None:
        run_directories = command.input_runs.values()
        try:
            while job.id in self._jobs and any(map(self._is_update_pending, run_directories)):
                time.sleep(_ANALYSIS_POLL_INTERVAL_S)
            self._run_process(job, command)
            job.download = _prepare_download(self.get_directory(job), command.archive_name)
            if command.on_success:
                command.on_success()
            job.state = "done"
        except Exception as error:
            job.error, job.state = str(error), "failed"
        with self._lock:
            if job.id in self._jobs:
                self._save_record(job)

    def _is_update_pending(self, run_directory: Path) -> bool:
        """During acquisition, only an update of the latest snapshot is awaited, not new frames."""
        if not self._supervisors.is_busy(run_directory):
            return False
        reader = RunReader(run_directory)
        if not reader.journal.read_state().active:
            return True
        return has_stale_snapshot(reader) and not self._supervisors.get_error_message(run_directory)

    def _run_process(self, job: Job, command: JobCommand) -> None:
        job_directory = self.get_directory(job)
        stdout_path, stderr_path = job_directory / STDOUT_FILE, job_directory / _STDERR_FILE
        with self._lock:
            if job.id not in self._jobs:
                raise CellSenseError("The job was removed.")
            if job.kind in _DERIVED_RESULT_KINDS:
                record_job_inputs(job_directory, command.input_runs)
            arguments = command.build_arguments(job_directory)
            with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
                process = launch_module("cellsense_api", *arguments, stdout=stdout, stderr=stderr)
            self._processes[job.id], job.state = process, "running"
            self._running_commands[job.id] = command
        lower_process_priority(process.pid)
        exit_status = process.wait()
        del self._processes[job.id], self._running_commands[job.id]
        if exit_status:
            raise CellSenseError(_read_error_message(stderr_path))
        job.warnings = _read_warnings(stderr_path)

    def _save_record(self, job: Job) -> None:
        record = job.model_dump_json(exclude={"partial", "stale"})
        write_atomically(self.get_directory(job) / _RECORD_FILE, [record.encode()])


def _read_warnings(stderr_path: Path) -> list[str]:
    """Return the command line's distinct warnings, at most `_MAX_WARNINGS` of them."""
    lines = dict.fromkeys(stderr_path.read_text("utf-8", "replace").splitlines())
    warnings = [
        line.removeprefix(WARNING_PREFIX) for line in lines if line.startswith(WARNING_PREFIX)
    ]
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"{len(warnings) - _MAX_WARNINGS} more are in {stderr_path}."]
    return warnings


def _read_error_message(stderr_path: Path) -> str:
    """Return the command line's `Error:` message, or else the last line of its standard error."""
    tail = stderr_path.read_text("utf-8", "replace")[-_STDERR_TAIL_CHARACTERS:].strip()
    _, separator, message = f"\n{tail}".partition("\nError: ")
    last_line = tail.rpartition("\n")[2] or "the process was killed"
    return message if separator else f"The job ended unexpectedly: {last_line}"


def _prepare_download(job_directory: Path, archive_name: str | None) -> str | None:
    """Leave at most one file in the job's output directory, and return its name."""
    output_directory = job_directory / OUTPUT_DIRECTORY
    if archive_name is None:
        return next((path.name for path in output_directory.glob("*")), None)
    source_directory = output_directory.rename(job_directory / "unpacked")
    output_directory.mkdir()
    archive_path = output_directory / archive_name
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(source_directory.rglob("*")):
            archive.write(path, path.relative_to(source_directory))
    shutil.rmtree(source_directory)
    return archive_name
