"""`session.json`: where the latest acquisition process recorded, and the origin of its clock."""

import platform
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from cellsense_hardware.clock import get_monotonic_s
from cellsense_hardware.devices.settings import HardwareRecord

SESSION_FILE = "session.json"


class SessionRecord(HardwareRecord):
    """The identity of a run's directory, which a copy does not share."""

    host: str
    path: str
    file_id: tuple[int, int]  # volume and inode; the inode is 0 if the file system has none
    clock_origin_s: float | None = None  # `get_monotonic_s` at run time 0; valid while it runs


def build_session_record(run_directory: Path, clock_origin_s: float | None = None) -> SessionRecord:
    """Return the record of a process that acquires into `run_directory` now."""
    status = run_directory.stat()
    return SessionRecord(
        host=platform.node(),
        path=str(run_directory.resolve()),
        file_id=(status.st_dev, status.st_ino),
        clock_origin_s=clock_origin_s,
    )


def find_original_location(run_directory: Path) -> str | None:
    """Return where the run was recorded if `run_directory` is a copy, and otherwise None.

    A directory that was renamed or moved within its volume is no copy.
    """
    recorded, current = _read_session_record(run_directory), build_session_record(run_directory)
    if recorded is None:
        return None
    is_same_file = bool(current.file_id[1]) and current.file_id == recorded.file_id
    # A volume's number can change at a reboot, and a host name with the network.
    if is_same_file or (current.host, current.path) == (recorded.host, recorded.path):
        return None
    return f"{recorded.path} on {recorded.host}"


def get_run_time_s(run_directory: Path, started: datetime) -> float:
    """Return the present run time of an active real-time run, on the clock of its frames.

    `started`, the wall-clock time of slot 0, serves only for a process that wrote no record.
    """
    record = _read_session_record(run_directory)
    if record is None or record.clock_origin_s is None:
        return (datetime.now(UTC) - started).total_seconds()
    return get_monotonic_s() - record.clock_origin_s


def _read_session_record(run_directory: Path) -> SessionRecord | None:
    try:
        return SessionRecord.model_validate_json((run_directory / SESSION_FILE).read_bytes())
    except (OSError, ValidationError):
        return None
