"""Supervises all runs of the data directory from one thread, with a `RunSupervisor` for each."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from cellsense_api.run_supervisor import RunSupervisor, has_supervisor
from cellsense_api.service.data_directory import DataDirectory
from cellsense_hardware.acquisition.run_control import ACQUISITION_LOG
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.runs.status import is_analysed
from cellsense_live.store.journal import JournalReader
from cellsense_live.store.manifest import read_manifest

POLL_INTERVAL_S = 1.0
POLLS_PER_SCAN = 5
"""The data directory is scanned for externally started acquisitions once in so many polls."""
MAX_CONCURRENT_BACKLOG_RUNS = 2
"""The backlog holds the runs that are stale at start-up, or after a control run has changed."""

_logger = logging.getLogger(__name__)


class SupervisorPool:
    """Holds a `RunSupervisor` for each run of `data_directory` while that run has work to do."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_directory = data_directory
        self._supervisors: dict[Path, RunSupervisor] = {}
        self._error_messages: dict[Path, str | None] = {}
        # Each request has a unique token, so that one that arrives during a poll is not dropped.
        self._request_tokens: dict[Path, object] = {}
        self._backlog = list(data_directory.list_runs().values())
        self._active_backlog_runs: set[Path] = set()
        self._scan_keys: dict[Path, tuple[int, bool]] = {}
        self._lock, self._wake_event = threading.Lock(), threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._run_loop, name="supervisor", daemon=True)

    def start(self) -> None:
        """Start the polling thread."""
        self._thread.start()

    def supervise_run(self, run_directory: Path) -> None:
        """Supervise `run_directory` until acquisition has ended and its results are current."""
        with self._lock:
            self._request_tokens[run_directory] = object()
        self._wake_event.set()

    def is_busy(self, run_directory: Path) -> bool:
        """Return True while `run_directory` is supervised or waits in the backlog."""
        return run_directory in self._backlog or run_directory in self._request_tokens

    def get_error_message(self, run_directory: Path) -> str | None:
        """Return why the processes of `run_directory` cannot be restarted, or None."""
        return self._error_messages.get(run_directory)

    def close(self) -> None:
        """Terminate analysis, which resumes at the next start. Acquisition continues."""
        self._is_closing = True
        self._wake_event.set()
        self._thread.join()
        for supervisor in self._supervisors.values():
            supervisor.close(terminate_analysis=True)

    def _run_loop(self) -> None:
        for run_directory in self._backlog.copy():
            with self._record_errors(run_directory):
                self._filter_backlog_run(run_directory)
        for poll_number in count(1):
            self._wake_event.clear()
            if self._is_closing:
                return
            if poll_number % POLLS_PER_SCAN == 0:
                for run_directory in self._data_directory.list_runs().values():
                    with self._record_errors(run_directory):
                        self._detect_external_acquisition(run_directory)
            self._schedule_backlog()
            for run_directory, request_token in self._request_tokens.copy().items():
                has_work = False
                with self._record_errors(run_directory):
                    has_work = self._poll_run(run_directory)
                if not has_work:
                    with self._record_errors(run_directory):
                        self._queue_dependent_runs(run_directory)
                    self._release_run(run_directory, request_token)
            self._wake_event.wait(POLL_INTERVAL_S)

    def _filter_backlog_run(self, run_directory: Path) -> None:
        """Supervise an acquiring run at once, and drop an analysed one without writing to it."""
        if _is_acquiring(run_directory):
            self.supervise_run(run_directory)
        elif not is_analysed(RunReader(run_directory)):
            return
        self._backlog.remove(run_directory)

    def _schedule_backlog(self) -> None:
        self._active_backlog_runs &= self._request_tokens.keys()
        for run_directory in self._backlog.copy():
            has_capacity = len(self._active_backlog_runs) < MAX_CONCURRENT_BACKLOG_RUNS
            if has_capacity or run_directory in self._request_tokens:
                self._active_backlog_runs.add(run_directory)
                self.supervise_run(run_directory)
                self._backlog.remove(run_directory)

    def _detect_external_acquisition(self, run_directory: Path) -> None:
        """Request an acquisition that another process started, in case its supervisor exits."""
        log_path = run_directory / ACQUISITION_LOG
        if log_path.exists() and run_directory not in self._request_tokens:
            scan_key = log_path.stat().st_mtime_ns, has_supervisor(run_directory)
            if scan_key != self._scan_keys.get(run_directory):
                self._scan_keys[run_directory] = scan_key
                if _is_acquiring(run_directory):
                    self.supervise_run(run_directory)

    def _poll_run(self, run_directory: Path) -> bool:
        """Return True while the run has work to do, or another process supervises it."""
        if run_directory not in self._supervisors:
            if not run_directory.exists():  # renamed or deleted while it waited
                return False
            if has_supervisor(run_directory):
                return True
            self._supervisors[run_directory] = RunSupervisor(run_directory)
        supervisor = self._supervisors[run_directory]
        has_work = supervisor.poll()
        self._error_messages[run_directory] = supervisor.error_message
        return has_work

    def _queue_dependent_runs(self, control_directory: Path) -> None:
        """Queue each run whose results are stale and that has `control_directory` as a control."""
        if self.get_error_message(control_directory):
            return  # two failing runs that are each other's control would otherwise loop
        for run_directory in self._data_directory.list_dependent_runs(control_directory).values():
            with suppress(CellSenseError, OSError):  # an unreadable run is listed as such
                if not self.is_busy(run_directory) and not is_analysed(RunReader(run_directory)):
                    self._backlog.append(run_directory)

    def _release_run(self, run_directory: Path, request_token: object) -> None:
        if supervisor := self._supervisors.pop(run_directory, None):
            supervisor.close(terminate_analysis=True)
        with self._lock:
            if self._request_tokens[run_directory] is request_token:
                del self._request_tokens[run_directory]

    @contextmanager
    def _record_errors(self, run_directory: Path) -> Iterator[None]:
        """Store any exception as the run's error message, so that it cannot affect other runs."""
        try:
            yield
        except Exception as error:
            is_new = self._error_messages.get(run_directory) != str(error)
            if is_new and not isinstance(error, CellSenseError):
                _logger.exception("Cannot supervise %s", run_directory)
            self._error_messages[run_directory] = str(error)


def _is_acquiring(run_directory: Path) -> bool:
    """Return True for a microscope run whose acquisition is active or was interrupted."""
    run_state = JournalReader(run_directory).read_state()
    is_unfinished = run_state.active or run_state.state == "interrupted"
    return is_unfinished and read_manifest(run_directory).origin == "microscope"
