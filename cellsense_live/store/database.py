"""Connections to the SQLite files of a run."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.migration import check_format_version
from cellsense_live.store.schema_migration import (
    create_compatibility_views,
    migrate_database,
    read_format_version,
)

BUSY_TIMEOUT_S = 30.0

_NETWORK_FILE_SYSTEMS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "ceph", "lustre"}
    | {"fuse.sshfs", "fuse.rclone", "fuse.glusterfs", "fuse.gvfsd-fuse"}
)
_UNWRITABLE_ERRORS = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_FULL", "SQLITE_IOERR_SHM")
_LOCKLESS_VFS = "win32-none" if sys.platform == "win32" else "unix-none"


def is_on_network_share(path: Path) -> bool:
    """Return True if `path`, which need not exist yet, is on a network file system."""
    path = path.resolve()
    if path.drive.startswith("\\\\") and not path.drive.endswith(":"):
        return True
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    if not mounts:
        return False
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint))
    return mount.fstype.lower() in _NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(",")


def open_writer(path: Path, schema: str, *, durable: bool = True) -> sqlite3.Connection:
    """Open a database for writing, after creating it or migrating it to `schema`.

    Parameters
    ----------
    path
        The database file.
    schema
        The `CREATE` statements of the current format.
    durable
        If True, a commit survives a power failure. If False it may be lost in one, but the file
        stays consistent.

    Returns
    -------
    sqlite3.Connection
        The caller commits with `with connection:`, and closes it.
    """
    with _translate_open_errors(path):
        connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
        with _close_on_error(connection):
            check_format_version(read_format_version(connection), path)
            # The write-ahead log keeps readers from blocking the writer, but it needs shared
            # memory, which a network share lacks.
            is_remote = is_on_network_share(path)
            connection.execute(f"PRAGMA journal_mode = {'TRUNCATE' if is_remote else 'WAL'}")
            connection.execute(
                f"PRAGMA synchronous = {'FULL' if durable or is_remote else 'NORMAL'}"
            )
            migrate_database(connection, schema)
    return connection


def open_reader(path: Path) -> sqlite3.Connection | None:
    """Open a query-only connection, which the caller closes; None if the database is not created.

    The directory may be read-only, and the database may be of an earlier format.
    """
    if not path.is_file():
        return None
    with _translate_open_errors(path):
        try:
            return _connect_reader(path, "mode=rw")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(_UNWRITABLE_ERRORS):
                raise
        # In a read-only directory or on a full disk, SQLite cannot create the shared-memory file of
        # the write-ahead log. A live writer would have created it, so no locking is needed.
        if Path(f"{path}-wal").exists():
            return _connect_reader(path, f"mode=ro&vfs={_LOCKLESS_VFS}", locking_mode="EXCLUSIVE")
        return _connect_reader(path, "immutable=1")


def select_rows(
    path: Path, query: str, parameters: tuple[object, ...] = (), *, schema: str = ""
) -> list[Any]:
    """Open a database, run `fetch_rows` and close it. A database not yet created has no rows."""
    connection = open_reader(path)
    if connection is None:
        return []
    with closing(connection):
        return fetch_rows(connection, path, query, parameters, schema=schema)


def fetch_rows(
    connection: sqlite3.Connection,
    path: Path,
    query: str,
    parameters: tuple[object, ...],
    *,
    schema: str,
) -> list[Any]:
    """Run one query.

    Parameters
    ----------
    connection, path
        A result of `open_reader`, and its file.
    query, parameters
        A `SELECT` statement and the values of its placeholders.
    schema
        The `CREATE` statements that `query` assumes. The file may lack tables and columns of it.

    Returns
    -------
    list of tuple
        All rows.
    """
    try:
        connection.execute("BEGIN")
        try:
            create_compatibility_views(connection, schema, query)
            return connection.execute(query, parameters).fetchall()
        finally:
            connection.rollback()
    except sqlite3.DatabaseError as error:
        raise CellSenseError(f"Cannot read {path}: {error}.") from error


def _connect_reader(
    path: Path, uri_options: str, *, locking_mode: str = "NORMAL"
) -> sqlite3.Connection | None:
    name = path.resolve().as_posix()
    uri = f"file://{'' if name.startswith('/') else '/'}{quote(name)}?{uri_options}"
    connection = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
    with _close_on_error(connection):
        connection.executescript(
            f"PRAGMA locking_mode = {locking_mode}; PRAGMA temp_store = MEMORY; "
            "PRAGMA query_only = ON"
        )
        version = read_format_version(connection)
        check_format_version(version, path)
    if version:
        return connection
    connection.close()
    return None


@contextmanager
def _close_on_error(connection: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise


@contextmanager
def _translate_open_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise CellSenseError(
            f"Cannot open {path}: {error}. Check that the disk has room and the file is intact."
        ) from error
