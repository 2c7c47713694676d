"""Reads a journal file that may be damaged, and checks it against the stored frames."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from cellsense_live.core.alerts import Alert
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.database import open_reader
from cellsense_live.store.frames import (
    DamagedFrameError,
    FrameReader,
    get_store_path,
    list_stored_frames,
)
from cellsense_live.store.journal_records import (
    JOURNAL_FILE,
    ROW_COLUMNS,
    JournalContents,
    JournalRow,
    RunState,
)
from cellsense_live.store.manifest import Manifest

JournalCondition = Literal["current", "outdated", "empty", "corrupt"]
"""`outdated` lacks a stored frame. `empty` is also a missing file."""

DAMAGED_JOURNAL_DIRECTORY = "damaged_journals"

_ENVIRONMENT_ERROR_CODES = frozenset(
    {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_NOMEM}
    | {sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM}
    | {sqlite3.SQLITE_READONLY}
)


def inspect_journal(run_directory: Path, manifest: Manifest) -> JournalCondition:
    """Return the condition of a run's journal.

    Raises CellSenseError if the file cannot be opened for a cause other than its content.
    """
    path = run_directory / JOURNAL_FILE
    try:
        connection = open_reader(path)
        if connection is None:
            return "empty"
        with closing(connection):
            return _inspect_tables(connection, run_directory, manifest)
    except (CellSenseError, sqlite3.Error, ValueError) as error:
        cause = error.__cause__ or error
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _ENVIRONMENT_ERROR_CODES:
            raise CellSenseError(
                f"Cannot read {path}: {cause}. Check that the disk has room and is available."
            ) from error
        return "corrupt"


def read_time_axis_length(run_directory: Path, position_name: str) -> int:
    """Return the number of slots in a position's image, or 0 if it has no readable image."""
    try:
        return FrameReader(run_directory, position_name).frame_count
    except DamagedFrameError:
        return 0


def salvage_journal(path: Path) -> JournalContents:
    """Return every valid record that can still be read from the journal file `path`."""
    contents = JournalContents()
    if not path.is_file():
        return contents
    # SQLite may truncate or delete the write-ahead log of a damaged file, so it gets a copy.
    with tempfile.TemporaryDirectory() as directory:
        for source in (path, path.with_name(f"{path.name}-wal")):
            with suppress(FileNotFoundError):
                shutil.copyfile(source, Path(directory, source.name))
        with closing(sqlite3.connect(Path(directory, path.name))) as connection:
            with suppress(sqlite3.Error):
                connection.execute("PRAGMA writable_schema = ON")  # accepts a truncated file
            row_adapter = TypeAdapter(JournalRow)
            for values in _iter_readable_rows(connection, "frames", ROW_COLUMNS):
                with suppress(ValueError):
                    contents.rows.append(row_adapter.validate_python(values))
            for (text,) in _iter_readable_rows(connection, "alerts", "alert"):
                with suppress(ValueError):
                    contents.alerts.append(Alert.model_validate_json(text))
            for (text,) in _iter_readable_rows(connection, "run", "state"):
                with suppress(ValueError):
                    contents.state = RunState.model_validate_json(text)
    return contents


def _iter_readable_rows(connection: sqlite3.Connection, table: str, columns: str) -> Iterator[Any]:
    with suppress(sqlite3.Error, ValueError):
        yield from connection.execute(f"SELECT {columns} FROM {table} ORDER BY rowid")


def _inspect_tables(
    connection: sqlite3.Connection, run_directory: Path, manifest: Manifest
) -> JournalCondition:
    if connection.execute("PRAGMA main.integrity_check(1)").fetchone() != ("ok",):
        return "corrupt"
    for (text,) in connection.execute("SELECT alert FROM alerts"):
        Alert.model_validate_json(text)
    states = [
        RunState.model_validate_json(text)
        for (text,) in connection.execute("SELECT state FROM run")
    ]
    row_counts = dict(connection.execute("SELECT position, count(*) FROM frames GROUP BY position"))
    if not states and not row_counts:
        return "empty"
    for index, position in enumerate(manifest.positions):
        if row_counts.get(index) == read_time_axis_length(run_directory, position.name):
            continue
        listed = connection.execute("SELECT frame FROM frames WHERE position = ?", (index,))
        stored_frames = list_stored_frames(get_store_path(run_directory, position.name))
        if not {frame for (frame,) in listed}.issuperset(stored_frames):
            return "outdated"
    return "current"
