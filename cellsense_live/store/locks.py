"""File locks on a run or a microscope. The operating system releases them when a process ends."""

from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from cellsense_live.core.errors import CellSenseError

_POLL_INTERVAL_S = 0.002


def acquire_lock(
    path: Path, error_message: str, *, timeout_s: float = 1.0, mode: int | None = None
) -> BaseFileLock:
    """Acquire the lock file `path`.

    Parameters
    ----------
    path
        The lock file.
    error_message
        The message of the `CellSenseError` that is raised if another owner holds the lock.
    timeout_s
        Long enough for a concurrent `is_locked` to finish.
    mode
        The permission bits of the lock file; None keeps the system's default.

    Returns
    -------
    BaseFileLock
        The owner calls its `release()`.
    """
    options: dict[str, Any] = {} if mode is None else {"mode": mode}
    lock = FileLock(path, thread_local=False, **options)
    try:
        lock.acquire(timeout=timeout_s, poll_interval=_POLL_INTERVAL_S)
    except Timeout:
        raise CellSenseError(error_message) from None
    except OSError as error:
        raise CellSenseError(f"Cannot write to {path.parent}: {error.strerror}.") from None
    return lock


def is_locked(path: Path) -> bool:
    """Return True if a running process holds the lock file `path`."""
    if not path.exists():
        return False
    try:
        # The first lock serialises probes, so that one is not mistaken for the owner.
        with (
            FileLock(f"{path}.ask").acquire(poll_interval=_POLL_INTERVAL_S),
            FileLock(path).acquire(blocking=False),
        ):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy has no writer
        return False
