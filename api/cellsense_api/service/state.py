"""The state of a running service, and the per-run caches."""

import asyncio
import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from cachetools import LRUCache

from cellsense_api.service.data_directory import DataDirectory
from cellsense_api.service.errors import NotFoundError
from cellsense_api.service.job_queue import JobQueue
from cellsense_api.service.microscope_session import MicroscopeSession
from cellsense_api.service.motion_cache import MotionCache
from cellsense_api.service.run_summaries import RunSummaryCache
from cellsense_api.service.schemas import RunStatus
from cellsense_api.service.snapshot_history import SnapshotHistory
from cellsense_api.service.status_monitor import StatusMonitor, StatusReading
from cellsense_api.service.supervisor_pool import SupervisorPool
from cellsense_api.service.trash import Trash
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.manifest import MANIFEST_FILE, MODEL_FILE

MAX_OPEN_RUNS = 8
MAX_CACHED_OBSERVATIONS = 1_500_000  # for each open run: 48 MB
REFRESH_AGE_S = 0.2
"""A poll starts a background refresh if the cached status is at least this old."""
MAX_STATUS_AGE_S = 1.0
"""A poll waits for the refresh if the cached status is at least this old."""


class RunContext:
    """The reader and the caches of a run that clients have requested.

    Parameters
    ----------
    run_id
        The run's ID in REST paths.
    run_directory
        Its directory, as the data directory lists it.
    supervisors
        Reports whether the run is being analysed.
    """

    def __init__(self, run_id: str, run_directory: Path, supervisors: SupervisorPool) -> None:
        self.id, self.directory = run_id, run_directory
        self._modification_times = _read_modification_times(run_directory)
        self.reader = RunReader(run_directory, max_cached_observations=MAX_CACHED_OBSERVATIONS)
        self.monitor = StatusMonitor(run_id, run_directory, self.reader, supervisors)
        self.history = SnapshotHistory(self.reader)
        self.motion_cache = MotionCache(self.reader)

    def is_outdated(self) -> bool:
        """Return True if the manifest or the model file has changed since the run was opened."""
        return self._modification_times != _read_modification_times(self.directory)

    def get_position_index(self, position_name: str | None) -> int:
        """Return the index of `position_name`, or 0 for None. Raise `NotFoundError` if unknown."""
        try:
            return 0 if position_name is None else self.reader.get_position_index(position_name)
        except CellSenseError as error:
            raise NotFoundError(str(error)) from None


class ServiceState:
    """Everything that the routes of one service share.

    Parameters
    ----------
    data_path
        The data directory.
    token
        The bearer token, or None for no authentication.
    """

    def __init__(self, data_path: Path, token: str | None) -> None:
        self.token = token
        self.data_directory = DataDirectory(data_path)
        self.supervisors = SupervisorPool(self.data_directory)
        self.microscope_session = MicroscopeSession(self.data_directory)
        self.jobs = JobQueue(self.data_directory, self.supervisors)
        self.run_summaries = RunSummaryCache(self.supervisors)
        self.trash = Trash(self.data_directory)
        self._open_runs: LRUCache[str, RunContext] = LRUCache(MAX_OPEN_RUNS)
        self._refresh_executor = ThreadPoolExecutor(4, "reader")
        self._pending_refreshes: dict[str, Future[StatusReading]] = {}
        self._cache_lock, self._open_lock = threading.Lock(), threading.Lock()

    async def get_status_reading(self, run_id: str) -> StatusReading:
        """Return a reading of `run_id` that all clients share, under `MAX_STATUS_AGE_S` old."""
        with self._cache_lock:
            run = self._open_runs.get(run_id)
            age_s = time.monotonic() - run.monitor.last_refresh_s if run else math.inf
            if age_s >= REFRESH_AGE_S and run_id not in self._pending_refreshes:
                refresh = self._refresh_executor.submit(self._refresh_status, run_id)
                self._pending_refreshes[run_id] = refresh
            if run and run.monitor.latest_reading and age_s < MAX_STATUS_AGE_S:
                return run.monitor.latest_reading
            refresh = self._pending_refreshes[run_id]
        return await asyncio.shield(asyncio.wrap_future(refresh))

    def open_run(self, run_id: str) -> RunContext:
        """Return the context of `run_id`, reopened if the run was moved, replaced or modified."""
        with self._open_lock:
            with self._cache_lock:
                run = self._open_runs.get(run_id)
            if run is None or run.is_outdated():
                run = RunContext(run_id, self.data_directory.resolve_run(run_id), self.supervisors)
            with self._cache_lock:
                self._open_runs[run_id] = run
            return run

    def notify_run_changed(self, run: RunContext) -> RunStatus:
        """Schedule an update of the results of `run`, and return its refreshed status."""
        self.supervisors.supervise_run(run.directory)
        return self.open_run(run.id).monitor.refresh().status

    def close(self) -> None:
        """End all jobs, analysis processes and previews. Acquisition continues."""
        self._refresh_executor.shutdown()
        self.jobs.close()
        self.supervisors.close()
        self.microscope_session.close_preview()

    def _refresh_status(self, run_id: str) -> StatusReading:
        try:
            return self.open_run(run_id).monitor.refresh()
        finally:
            with self._cache_lock:
                del self._pending_refreshes[run_id]


def _read_modification_times(run_directory: Path) -> list[int]:
    paths = (run_directory / name for name in (MANIFEST_FILE, MODEL_FILE))
    return [path.stat().st_mtime_ns for path in paths if path.is_file()]
