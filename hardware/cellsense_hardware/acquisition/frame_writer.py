"""All writes of a run, in order on one background thread, so that the disk delays no frame."""

import errno
import logging
import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from cellsense_hardware.plan.resolved_plan import DISK_MARGIN_BYTES
from cellsense_live.core.alerts import Alert, AlertKind
from cellsense_live.core.arrays import Image
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.frames import FrameHeader, FrameWriter
from cellsense_live.store.journal import JournalRow, JournalWriter
from cellsense_live.store.journal_records import DISK_RESERVE_FILE
from cellsense_live.store.manifest import Manifest
from cellsense_live.webhook import Webhook

_DISK_RESERVE_BYTES = 256_000
_MAX_PENDING_BYTES = 48_000_000
_MAX_PENDING_JOBS = 32
_ALERT_REPEAT_INTERVAL_S = 1800.0
_RETRY_DELAYS_S = (0.1, 1.0)

_logger = logging.getLogger(__name__)


class DiskFullError(CellSenseError):
    """The run's disk has no room for another frame."""

    def __init__(self, run_directory: Path) -> None:
        super().__init__(
            f"The disk of {run_directory} is full. Free some space, then resume the run."
        )


class BackgroundWriter:
    """Queues a run's frames, rows and alerts.

    A write that fails permanently is raised by a later call, and nothing after it is written.
    `frame_bytes`, the size of one raw frame, bounds the queue.
    """

    def __init__(
        self, run_directory: Path, journal: JournalWriter, manifest: Manifest, frame_bytes: int
    ) -> None:
        self._run_directory, self._journal = run_directory, journal
        self._manifest, self._frame_bytes = manifest, frame_bytes
        self._position_names = [position.name for position in manifest.positions]
        self._frame_writers: list[FrameWriter] = []
        self._webhook = Webhook(manifest.webhook, run_name=run_directory.name)
        self._last_alert_times_s: dict[tuple[str, str | None], float] = {}
        self._executor = ThreadPoolExecutor(1)
        self._pending_jobs: deque[Future[None]] = deque()
        frames_in_memory = _MAX_PENDING_BYTES // max(frame_bytes, 1)
        self._max_pending_count = min(max(frames_in_memory, 2), _MAX_PENDING_JOBS)
        self._failure: Exception | None = None

    def open_stores(self, frame_count: int, next_frames: list[int]) -> None:
        """Open each position's store, and tidy up after a write that a kill interrupted.

        `next_frames` has, for each position, the first slot without a row.
        """

        def open_all() -> None:
            import cv2  # noqa: F401  (slow imports that the first frame would wait for)
            import zarr  # noqa: F401

            (self._run_directory / DISK_RESERVE_FILE).write_bytes(bytes(_DISK_RESERVE_BYTES))
            for name, next_frame in zip(self._position_names, next_frames, strict=True):
                writer = FrameWriter(
                    self._run_directory,
                    name,
                    pixel_size_um=self._manifest.pixel_size_um,
                    interval_s=self._manifest.interval_s,
                    frame_count=frame_count,
                )
                for frame in range(max(next_frame - 1, 0), next_frame + 1):
                    writer.clean_up_write(frame)
                self._frame_writers.append(writer)

        self._submit(open_all)

    def store_frame(self, row: JournalRow, image: Image) -> None:
        """Write `image`, then commit `row`."""
        self._submit(lambda: self._journal.add_row(self._write_with_retries(row, image)))

    def add_gaps(self, rows: list[JournalRow]) -> None:
        """Commit the rows of slots that have no frame."""
        if rows:
            self._submit(partial(self._journal.add_rows, rows))

    def update_state(self, **changes: object) -> None:
        """Change the fields of the run's state that `changes` names."""
        self._submit(partial(self._journal.update_state, **changes))

    def write_file(self, path: Path, content: bytes) -> None:
        """Replace a small file atomically."""
        self._submit(partial(write_atomically, path, [content]))

    def extend_time_axes(self, frame_count: int) -> None:
        """Give each position `frame_count` slots."""

        def extend_all() -> None:
            for writer in self._frame_writers:
                writer.extend_time_axis(frame_count)
            self._journal.update_state(frames_planned=frame_count)

        self._submit(extend_all)

    def raise_alert(
        self, kind: AlertKind, message: str, row: JournalRow, *, whole_run: bool = False
    ) -> None:
        """Raise an alert about the slot of `row`, unless one of its kind and position is recent."""
        position_name = None if whole_run else self._position_names[row.position]
        if alert := self._send_alert(kind, message, position_name, row):
            self._submit(partial(self._journal.add_alert, alert))

    def send_message(self, kind: AlertKind, message: str) -> None:
        """Post a message that is no fault to the webhook, without storing it."""
        self._webhook.send(Alert(kind=kind, message=message))

    def check_disk_space(self, row: JournalRow, remaining_frame_count: int) -> None:
        """Warn if the rest of the run may not fit. Raises DiskFullError if no time point does."""
        free_bytes = shutil.disk_usage(self._run_directory).free - DISK_MARGIN_BYTES
        time_point_bytes = self._frame_bytes * len(self._position_names)
        if free_bytes < time_point_bytes * 4 // 3:
            raise DiskFullError(self._run_directory)
        if free_bytes < time_point_bytes * remaining_frame_count:
            message = (
                f"The disk has room for about {free_bytes // time_point_bytes} of the "
                f"{remaining_frame_count} time points that remain. Free some space now."
            )
            self.raise_alert("low_disk", message, row, whole_run=True)

    def poll(self) -> None:
        """Raise a write's failure. Blocks only while the queue is full."""
        self.flush(self._max_pending_count)

    def flush(self, max_pending_count: int = 0) -> None:
        """Wait until at most `max_pending_count` jobs remain, and raise a write's failure."""
        jobs = self._pending_jobs
        while jobs and (len(jobs) > max_pending_count or jobs[0].done()):
            jobs.popleft().result()
        if self._failure is not None:
            raise self._failure

    def close(self, state: str, reason: str | None) -> None:
        """Finish the queued writes, and record the final `state` and its `reason`."""
        self._executor.shutdown()
        with suppress(OSError):
            (self._run_directory / DISK_RESERVE_FILE).unlink(missing_ok=True)
        with self._webhook:
            if state == "failed":
                alert = Alert(kind="run_failed", message=reason or "")
                self._webhook.send(alert)
                self._journal.add_alert(alert)
            else:
                self.send_message("run_ended", f"The run is {state}. {reason or ''}".strip())
            self._journal.update_state(state=state, reason=reason, next_slot=None)

    def _send_alert(
        self, kind: AlertKind, message: str, position_name: str | None, row: JournalRow
    ) -> Alert | None:
        """Log the event, and post it to the webhook. Returns None if it is a recent repeat."""
        _logger.warning("Frame %d, %s: %s", row.frame, position_name or "all positions", message)
        last_time_s = self._last_alert_times_s.get((kind, position_name), float("-inf"))
        if row.time_s < last_time_s + _ALERT_REPEAT_INTERVAL_S:
            return None
        self._last_alert_times_s[kind, position_name] = row.time_s
        alert = Alert(
            kind=kind, message=message, position=position_name, frame=row.frame, time_s=row.time_s
        )
        self._webhook.send(alert)
        return alert

    def _submit(self, job: Callable[[], None]) -> None:
        self._pending_jobs.append(self._executor.submit(self._run_job, job))
        self.poll()

    def _run_job(self, job: Callable[[], None]) -> None:
        try:
            if self._failure is None:
                job()
        except Exception as error:
            self._failure = DiskFullError(self._run_directory) if _is_disk_full(error) else error

    def _write_with_retries(self, row: JournalRow, image: Image) -> JournalRow:
        """Return the row to commit. A failure on a disk with room costs only this frame."""
        writer = self._frame_writers[row.position]
        header = FrameHeader(
            time_s=row.time_s,
            x_um=row.x_um,
            y_um=row.y_um,
            z_um=row.z_um,
            light_s=row.light_s,
            run_started=self._journal.state.started,
        )
        for delay_s in (0, *_RETRY_DELAYS_S):
            time.sleep(delay_s)
            try:
                writer.write(row.frame, image, header)
            except OSError as error:
                with suppress(OSError):
                    writer.clean_up_write(row.frame)
                if _is_disk_full(error):
                    raise
                message = f"A frame could not be written: {error}."
            else:
                return row
        position_name = self._position_names[row.position]
        if alert := self._send_alert("device_fault", message, position_name, row):
            self._journal.add_alert(alert)
        return row if writer.has_frame(row.frame) else row._replace(status="write_failed")


def _is_disk_full(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
