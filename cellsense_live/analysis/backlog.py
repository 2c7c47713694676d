"""The journal rows that analysis has not processed yet."""

from collections import defaultdict
from threading import Lock

from cellsense_live.core.alerts import Alert
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.journal import JournalRow

MAX_LAG_S = 300.0


class FrameBacklog:
    """Queues the unprocessed journal rows of each position, and counts the progress."""

    def __init__(self, run: RunReader) -> None:
        self._run = run
        self._last_tracked_frames = run.results.read_last_frames()
        self._pending_rows: defaultdict[int, list[JournalRow]] = defaultdict(list)
        self._last_sequence_number = 0
        self._done_count = 0
        self._total_count = 0
        self._is_lagging = False
        self._lock = Lock()

    def pop_rows(self, max_row_count: int | None) -> list[list[JournalRow]]:
        """Return the next rows, up to `max_row_count`, of each position that has any."""
        for row in self._run.journal.read_rows(after=self._last_sequence_number):
            self._last_sequence_number = row.seq
            self._total_count += 1
            if row.frame > self._last_tracked_frames.get(row.position, -1):
                self._pending_rows[row.position].append(row)
            else:
                self._done_count += 1
        batches = [rows[:max_row_count] for rows in self._pending_rows.values() if rows]
        for rows in batches:
            del self._pending_rows[rows[0].position][: len(rows)]
        return batches

    def record_progress(self, row_count: int) -> tuple[int, int]:
        """Count `row_count` rows as done, from any thread. Return the done and total counts."""
        with self._lock:
            self._done_count += row_count
            return self._done_count, self._total_count

    def check_lag(self) -> Alert | None:
        """Return an alert when the lag first exceeds `MAX_LAG_S`, and again after it was zero."""
        lag_frames = max(map(len, self._pending_rows.values()), default=0)
        was_lagging = self._is_lagging
        exceeds_limit = lag_frames * self._run.manifest.interval_s > MAX_LAG_S
        self._is_lagging = exceeds_limit or (was_lagging and lag_frames > 0)
        if was_lagging or not self._is_lagging:
            return None
        return Alert(
            kind="analysis_behind",
            message=f"Analysis is {lag_frames} frames behind the camera. No frame is lost, but "
            "results are late. Close other programs on this PC.",
        )
