"""Fingerprints of the runs that a job's result was computed from, and their comparison."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import compute_input_fingerprint

_INPUTS_FILE = "inputs.json"


class ResultValidity(Enum):
    """How a job's result relates to the present state of its runs."""

    CURRENT = auto()
    PARTIAL = auto()
    """Correct for the frames that it covers, but a run has, or may have, later frames."""
    STALE = auto()
    """An input other than the frames has changed, or cannot be read."""


class JobInput(BaseModel):
    """The state of one run when a job started."""

    manifest_id: str
    input_fingerprint: str
    journal_row_count: int | None
    """None if the run was still being acquired or analysed."""


_INPUTS_ADAPTER = TypeAdapter(dict[str, JobInput])


def has_stale_snapshot(reader: RunReader) -> bool:
    """Return True if the run's latest snapshot was computed from inputs that have since changed."""
    keys = reader.results.read_snapshot_keys()
    return bool(keys) and keys[-1].input_fingerprint != _compute_fingerprint(reader)


def record_job_inputs(job_directory: Path, run_directories: Mapping[str, Path]) -> None:
    """Store the state of a job's runs. Call it before the job reads them.

    Parameters
    ----------
    job_directory
        The directory of the job.
    run_directories
        The job's runs, by REST ID.
    """
    inputs = {}
    for run_id, run_directory in run_directories.items():
        reader = RunReader(run_directory)
        inputs[run_id] = job_input = _read_run_state(reader)
        # The command line updates the results of an idle run, but reads any other run as it is.
        if reader.journal.read_state().active or reader.results.has_writer():
            job_input.journal_row_count = None
            if keys := reader.results.read_snapshot_keys():
                job_input.input_fingerprint = keys[-1].input_fingerprint
    write_atomically(job_directory / _INPUTS_FILE, [_INPUTS_ADAPTER.dump_json(inputs)])


class JobInputChecker:
    """Compares recorded job inputs with the runs. It reads each run once: use one per request.

    Parameters
    ----------
    run_directories
        All runs of the data directory, by REST ID.
    """

    def __init__(self, run_directories: Mapping[str, Path]) -> None:
        self._run_directories = run_directories
        self._run_states: dict[str, JobInput | None] = {}

    def check_result(self, job_directory: Path) -> ResultValidity:
        """Return the validity of the result in `job_directory`; STALE if it records no inputs."""
        try:
            inputs = _INPUTS_ADAPTER.validate_json((job_directory / _INPUTS_FILE).read_bytes())
        except (OSError, ValueError):
            return ResultValidity.STALE
        validity = ResultValidity.CURRENT
        for run_id, recorded in inputs.items():
            current = self._get_run_state(run_id)
            if (
                current is None
                or current.manifest_id != recorded.manifest_id
                or current.input_fingerprint != recorded.input_fingerprint
            ):
                return ResultValidity.STALE
            if current.journal_row_count != recorded.journal_row_count:
                validity = ResultValidity.PARTIAL
        return validity

    def _get_run_state(self, run_id: str) -> JobInput | None:
        """Return None for a run that is missing or unreadable."""
        if run_id not in self._run_states:
            run_directory = self._run_directories.get(run_id)
            try:
                state = _read_run_state(RunReader(run_directory)) if run_directory else None
            except (CellSenseError, OSError):
                state = None
            self._run_states[run_id] = state
        return self._run_states[run_id]


def _read_run_state(reader: RunReader) -> JobInput:
    return JobInput(
        manifest_id=reader.manifest.id,
        input_fingerprint=_compute_fingerprint(reader),
        journal_row_count=sum(reader.journal.count_statuses().values()),
    )


def _compute_fingerprint(reader: RunReader) -> str:
    return compute_input_fingerprint(reader, reader.read_annotations())
