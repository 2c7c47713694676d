"""The journal: what happened in each slot at each position, and the state of the run.

A frame's row is committed after the frame is on disk. Every position gets one row for every slot,
in slot order. If the journal is lost, damaged or outdated, readers see it rebuilt in memory, and
the next writer repairs the file.
"""

import sqlite3
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cellsense_live.core.alerts import Alert
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.database import open_writer, select_rows
from cellsense_live.store.frame_times import read_estimated_times, write_estimated_times
from cellsense_live.store.journal_inspection import (
    DAMAGED_JOURNAL_DIRECTORY,
    JournalCondition,
    inspect_journal,
)
from cellsense_live.store.journal_records import (
    JOURNAL_FILE,
    JOURNAL_SCHEMA,
    ROW_COLUMNS,
    STORED,
    JournalContents,
    JournalRow,
    RunState,
    RunStateName,
    Slot,
    insert_alert,
    insert_rows,
    replace_contents,
    replace_state,
)
from cellsense_live.store.locks import acquire_lock, is_locked
from cellsense_live.store.manifest import is_run_directory, read_manifest

if TYPE_CHECKING:
    from cellsense_live.store.journal_recovery import RecoveredJournal

__all__ = [
    "JOURNAL_FILE",
    "STORED",
    "JournalReader",
    "JournalRow",
    "JournalWriter",
    "RunState",
    "RunStateName",
    "copy_journal",
    "has_writer",
    "repair_journal",
]

_LOCK_FILE = "journal.lock"
_SELECT_ROWS = f"SELECT {ROW_COLUMNS} FROM frames"


class JournalReader:
    """Reads a journal, also while it is written. Thread-safe; it keeps no file open.

    A run with no journal and no frames reads as `created`, with no rows.
    """

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory

    def read_rows(
        self, *, after: int = 0, position: int | None = None, limit: int | None = None
    ) -> list[JournalRow]:
        """Return at most `limit` rows with `seq` above `after`, in commit order.

        `position` is the index of the one position to read; None reads all.
        """
        condition = "seq > ?" if position is None else "seq > ? AND position = ?"
        parameters = (after,) if position is None else (after, position)
        query = f"{_SELECT_ROWS} WHERE {condition} ORDER BY seq LIMIT ?"
        records = self._select(query, (*parameters, -1 if limit is None else limit))
        return [JournalRow(*record) for record in records]

    def read_row(self, position: int, frame: int) -> JournalRow | None:
        """Return the row of one slot, or None if it has none yet."""
        records = self._select(
            f"{_SELECT_ROWS} WHERE position = ? AND frame = ?", (position, frame)
        )
        return JournalRow(*records[0]) if records else None

    def read_latest_rows(self, *, stored: bool = False) -> dict[int, JournalRow]:
        """Return each position's last row or, with `stored`, the row of its last frame."""
        condition = f"WHERE status = '{STORED}'" if stored else ""
        latest = f"SELECT max(seq) FROM frames {condition} GROUP BY position"
        records = self._select(f"{_SELECT_ROWS} WHERE seq IN ({latest})")
        return {record[0]: JournalRow(*record) for record in records}

    def count_statuses(self) -> dict[str, int]:
        """Return the number of rows with each status."""
        return dict(self._select("SELECT status, count(*) FROM frames GROUP BY status"))

    def read_alerts(self, *, after: int = 0) -> list[Alert]:
        """Return the alerts of acquisition, oldest first, without the first `after` of them."""
        records = self._select("SELECT alert FROM alerts WHERE seq > ? ORDER BY seq", (after,))
        return [Alert.model_validate_json(text) for (text,) in records]

    def read_state(self) -> RunState:
        """Return the state. Call it before `read_rows`: once it is not active, rows are final."""
        state = self._read_recorded_state()
        if not state.active or has_writer(self._run_directory):
            return state
        state = self._read_recorded_state()  # the writer may have finished just now
        if not state.active:
            return state
        reason = "The recording process ended without warning, as after a kill or a power cut."
        changes = {"state": "interrupted", "reason": reason, "next_slot": None}
        return state.model_copy(update=changes)

    def read_estimated_slots(self) -> set[Slot]:
        """Return the (position, frame) of each stored frame whose `time_s` is an estimate."""
        recovered = self.get_pending_recovery()
        if recovered is None:
            return set(read_estimated_times(self._run_directory))
        return set(recovered.estimated_times_s)

    def get_pending_recovery(self) -> "RecoveredJournal | None":
        """Return what is being read instead of the file, or None if the file needs no repair."""
        view = _get_recovered_view(self._run_directory)
        return None if view is None else view.recovered

    def _read_recorded_state(self) -> RunState:
        records = self._select("SELECT state FROM run")
        return RunState.model_validate_json(records[0][0]) if records else RunState()

    def _select(self, query: str, parameters: tuple[object, ...] = ()) -> list[Any]:
        if view := _get_recovered_view(self._run_directory):
            return view.select(query, parameters)
        return select_rows(
            self._run_directory / JOURNAL_FILE, query, parameters, schema=JOURNAL_SCHEMA
        )


class JournalWriter:
    """The single writer of a run's journal. Each call is durable when it returns.

    Opening it repairs the journal, so that every stored frame has its row.

    Parameters
    ----------
    run_directory
        The run. If another process is writing its journal, CellSenseError is raised.
    recover_rows
        False adds no rows, for a caller that adds them itself, as an import does. A corrupt
        file is still replaced.
    """

    def __init__(self, run_directory: Path, *, recover_rows: bool = True) -> None:
        self._lock = acquire_lock(
            run_directory / _LOCK_FILE,
            f"{run_directory} is being recorded by another process. Stop that one first.",
        )
        try:
            self._connection = _open_repaired(run_directory, recover_rows=recover_rows)
        except BaseException:
            self._lock.release()
            raise
        self.state = JournalReader(run_directory).read_state()

    def add_row(self, row: JournalRow) -> None:
        """Commit one row. A second row for one slot is an error."""
        self.add_rows([row])

    def add_rows(self, rows: Iterable[JournalRow]) -> None:
        """Commit rows in one transaction. A second row for one slot is an error."""
        with self._connection:
            insert_rows(self._connection, rows)

    def add_alert(self, alert: Alert) -> None:
        """Commit an alert."""
        with self._connection:
            insert_alert(self._connection, alert)

    def update_state(self, **changes: object) -> None:
        """Change the fields of `RunState` that `changes` names."""
        state = RunState.model_validate(self.state.model_dump() | changes)
        if self.state.state == "completed" and state.frames_planned > self.state.frames_planned:
            frame_counts = (*state.earlier_frame_counts, self.state.frames_planned)
            state = state.model_copy(update={"earlier_frame_counts": frame_counts})
        with self._connection:
            replace_state(self._connection, state)
        self.state = state

    def close(self) -> None:
        """Close the file and release the lock."""
        self._connection.close()
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def has_writer(run_directory: Path) -> bool:
    """Return True if a living process holds the run's `JournalWriter`."""
    return is_locked(run_directory / _LOCK_FILE)


def repair_journal(run_directory: Path) -> None:
    """Write a lost, damaged or outdated journal anew, so that it holds what readers see.

    An unfinished import is left to the import itself, which has the videos.
    """
    reader = JournalReader(run_directory)
    if reader.get_pending_recovery() is None:
        return
    is_acquired = read_manifest(run_directory).origin == "microscope"
    if is_acquired or reader.read_state().state == "completed":
        JournalWriter(run_directory).close()


def copy_journal(source_directory: Path, destination_directory: Path) -> None:
    """Give a copy of a run the journal that readers see in the original, which is not changed."""
    reader = JournalReader(source_directory)
    if recovered := reader.get_pending_recovery():
        is_imported = read_manifest(source_directory).origin == "video"
        if is_imported and reader.read_state().state != "completed":
            return  # the import of the copy rebuilds it from the videos
        _record_estimates(destination_directory, recovered)
    contents = JournalContents(reader.read_rows(), reader.read_alerts(), reader.read_state())
    with closing(open_writer(destination_directory / JOURNAL_FILE, JOURNAL_SCHEMA)) as connection:
        replace_contents(connection, contents)


class _RecoveredView:
    """An in-memory database that answers the journal's queries."""

    def __init__(self, recovered: "RecoveredJournal") -> None:
        self.recovered = recovered
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        self._connection.executescript(JOURNAL_SCHEMA)
        replace_contents(self._connection, recovered.contents)

    def select(self, query: str, parameters: tuple[object, ...]) -> list[Any]:
        with self._lock:
            return self._connection.execute(query, parameters).fetchall()

    def __del__(self) -> None:
        self._connection.close()


class _JournalChangingError(Exception):
    """Keeps the result for a journal that is changing out of the cache."""


def _get_recovered_view(run_directory: Path) -> _RecoveredView | None:
    """Return None if the journal file is to be read: it is current, or its writer repaired it."""
    signature, previous_signature = _get_file_signature(run_directory), None
    for _ in range(2):  # the first reader after a kill changes the file, by a checkpoint
        if signature != previous_signature:
            with suppress(_JournalChangingError):
                return _load_recovered_view(run_directory.absolute(), signature)
            signature, previous_signature = _get_file_signature(run_directory), signature
    return None


@lru_cache(maxsize=4096)
def _load_recovered_view(run_directory: Path, signature: object) -> _RecoveredView | None:
    if has_writer(run_directory) or not is_run_directory(run_directory):
        raise _JournalChangingError
    _, recovered = _inspect_and_recover(run_directory)
    if signature != _get_file_signature(run_directory) or has_writer(run_directory):
        raise _JournalChangingError
    return None if recovered is None else _RecoveredView(recovered)


def _get_file_signature(run_directory: Path) -> tuple[object, ...]:
    """Return a value that changes with the journal or, if there is none, with the frames."""
    paths = [run_directory / JOURNAL_FILE, run_directory / f"{JOURNAL_FILE}-wal"]
    if not paths[0].exists():
        paths += [*run_directory.glob("*.ome.zarr/0"), *run_directory.glob("*.sqlite")]
    signature: list[object] = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            if status.st_size or not path.name.endswith("-wal"):  # readers create an empty log
                signature.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(signature)


def _inspect_and_recover(
    run_directory: Path,
) -> tuple[JournalCondition, "RecoveredJournal | None"]:
    if not is_run_directory(run_directory):
        return "current", None
    manifest = read_manifest(run_directory)
    condition = inspect_journal(run_directory, manifest)
    if condition == "current":
        return condition, None
    # Imports the records of analysis, which would slow the start of every process.
    from cellsense_live.store.journal_recovery import recover_journal

    return condition, recover_journal(run_directory, manifest, condition)


def _open_repaired(run_directory: Path, *, recover_rows: bool) -> sqlite3.Connection:
    """Repair and open the journal. After a kill at any step, the repair can be repeated."""
    try:
        condition, recovered = _inspect_and_recover(run_directory)
        if recovered and recover_rows:
            _record_estimates(run_directory, recovered)
        if condition == "corrupt":
            _move_journal_aside(run_directory)
    except OSError as error:
        raise CellSenseError(
            f"Cannot repair {run_directory / JOURNAL_FILE}: {error.strerror}."
        ) from error
    connection = open_writer(run_directory / JOURNAL_FILE, JOURNAL_SCHEMA)
    if recovered and recover_rows:
        try:
            replace_contents(connection, recovered.contents)
        except sqlite3.Error as error:
            connection.close()
            raise CellSenseError(
                f"Cannot repair {run_directory / JOURNAL_FILE}: {error}."
            ) from error
    return connection


def _record_estimates(run_directory: Path, recovered: "RecoveredJournal") -> None:
    if recovered.estimated_times_s:
        write_estimated_times(run_directory, recovered.estimated_times_s)


def _move_journal_aside(run_directory: Path) -> None:
    """Keep a corrupt journal's files: they may hold the only record of a frame's time."""
    timestamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
    directory = run_directory / DAMAGED_JOURNAL_DIRECTORY / timestamp
    directory.mkdir(parents=True)
    paths = sorted(run_directory.glob(f"{JOURNAL_FILE}*"))
    for path in paths:
        write_atomically(directory / path.name, [path.read_bytes()])
    for path in reversed(paths):
        path.unlink(missing_ok=True)
