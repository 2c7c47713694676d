"""Restarts the acquisition and analysis processes of one run when they exit early."""

import subprocess
import time
from pathlib import Path

from cellsense_hardware.acquisition import run_control
from cellsense_hardware.processes import launch_module
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import is_analysed
from cellsense_live.store.locks import acquire_lock, is_locked

ANALYSIS_LOG = "analysis.log"
MAX_ATTEMPTS = 3
"""Consecutive starts without progress after which the failure is reported to the user."""
RETRY_INTERVAL_S = 60.0
"""While acquisition is active, analysis is retried at this interval beyond `MAX_ATTEMPTS`."""

_LOCK_FILE = "keeper.lock"  # part of the run directory's format


def has_supervisor(run_directory: Path) -> bool:
    """Return True if any process holds the supervisor lock of `run_directory`."""
    return is_locked(run_directory / _LOCK_FILE)


class RunSupervisor:
    """Supervises the processes of one run. Call `poll` about once a second.

    A run has at most one supervisor, and its processes continue without one.

    Parameters
    ----------
    run_directory
        The run to supervise.

    Attributes
    ----------
    reader
        A reader of the run.
    error_message
        Why acquisition or analysis cannot be restarted, or None.

    Raises
    ------
    CellSenseError
        If the run already has a supervisor.
    """

    def __init__(self, run_directory: Path) -> None:
        self.reader = RunReader(run_directory)
        self.error_message: str | None = None
        self._lock = acquire_lock(
            run_directory / _LOCK_FILE,
            f"{run_directory} is already supervised by `cellsense run`, `resume` or `serve`.",
        )
        self._analysis_process: subprocess.Popen[bytes] | None = None
        self._analysis_attempts = _AttemptCounter()
        self._acquisition_attempts = _AttemptCounter()

    def poll(self) -> bool:
        """Start each process that should be running, and return True while work remains."""
        is_acquiring = self._poll_acquisition()
        return self._poll_analysis(is_acquiring) or is_acquiring

    def close(self, *, terminate_analysis: bool = False) -> None:
        """Release the supervisor lock. Acquisition continues.

        Parameters
        ----------
        terminate_analysis
            If True, terminate the analysis process, which can resume from its checkpoints later.
        """
        if self._analysis_process and terminate_analysis:
            self._analysis_process.terminate()
            self._analysis_process.wait()
        self._lock.release()

    def _poll_acquisition(self) -> bool:
        if self.reader.manifest.origin != "microscope":
            return False
        run_state = self.reader.journal.read_state()
        if run_state.state != "interrupted":
            return run_state.active
        row_count = sum(self.reader.journal.count_statuses().values())
        if self._acquisition_attempts.record_attempt(progress=row_count) > MAX_ATTEMPTS:
            self.error_message = self.error_message or (
                f"The acquisition process exited unexpectedly {MAX_ATTEMPTS} times in a row."
            )
            return False
        try:
            run_control.restart_acquisition(self.reader.directory)
        except CellSenseError as error:
            self.error_message = str(error)
        return True

    def _poll_analysis(self, is_acquiring: bool) -> bool:
        process, attempts = self._analysis_process, self._analysis_attempts
        if process and process.poll() is None:
            return True
        if self.reader.results.has_writer():
            return True
        if not is_acquiring and (self._is_import_incomplete() or is_analysed(self.reader)):
            return False
        log_path = self.reader.directory / ANALYSIS_LOG
        if process and process.returncode != 0 and attempts.count >= MAX_ATTEMPTS:
            log_lines = log_path.read_text("utf-8", "replace").splitlines()
            cause = log_lines[-1] if log_lines else "the process was killed."
            self.error_message = f"Analysis failed repeatedly: {cause}"
            if not is_acquiring or time.monotonic() - attempts.last_attempt_s < RETRY_INTERVAL_S:
                return False
        self.error_message = None
        attempts.record_attempt(progress=self.reader.results.read_version().revision)
        with log_path.open("ab") as log:
            self._analysis_process = launch_module(
                "cellsense_api.analysis_worker", self.reader.directory, stdout=log, stderr=log
            )
        return True

    def _is_import_incomplete(self) -> bool:
        """Return True for a run from files whose importing command has not completed."""
        is_imported = self.reader.manifest.origin != "microscope"
        return is_imported and self.reader.journal.read_state().state != "completed"


class _AttemptCounter:
    """Counts the consecutive starts of a process between which `progress` did not change."""

    def __init__(self) -> None:
        self.count = 0
        self.last_attempt_s = 0.0
        self._last_progress = -1

    def record_attempt(self, *, progress: int) -> int:
        self.count = self.count + 1 if progress == self._last_progress else 1
        self.last_attempt_s, self._last_progress = time.monotonic(), progress
        return self.count
