"""Writes files that are either complete or absent, even after a kill or a power failure."""

import os
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

_RENAME_RETRY_DELAYS_S = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)


def write_atomically(path: Path, parts: Iterable[bytes], *, overwrite: bool = True) -> None:
    """Write a file through a temporary one, and return once it is synchronised to disk.

    Parameters
    ----------
    path
        The destination, in an existing directory.
    parts
        The content, concatenated.
    overwrite
        If True, an existing file is replaced, and `path` must have one writer at a time. If False,
        an existing file raises `FileExistsError`, and of concurrent writers exactly one succeeds.
    """
    # A fixed name lets the next write reclaim the temporary file of a killed process.
    suffix = "part" if overwrite else f"{uuid.uuid4().hex[:8]}.part"
    temporary_path = path.with_name(f"{path.name}.{suffix}")
    try:
        with temporary_path.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        _rename_with_retries(Path.replace if overwrite else _rename_exclusive, temporary_path, path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Synchronise the entries of `directory` to disk. NTFS journals them without this."""
    if sys.platform != "win32":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _rename_exclusive(source: Path, target: Path) -> None:
    if sys.platform == "win32":
        source.rename(target)  # never replaces a file on Windows
        return
    try:
        os.link(source, target)
    except OSError:
        # Either `target` exists, which raises again, or the file system has no hard links.
        target.touch(exist_ok=False)
        source.replace(target)
    else:
        source.unlink()


def _rename_with_retries(
    rename: Callable[[Path, Path], object], source: Path, target: Path
) -> None:
    # On Windows the rename fails while a virus scanner has the new file open.
    for delay_s in _RENAME_RETRY_DELAYS_S:
        try:
            rename(source, target)
        except PermissionError:
            time.sleep(delay_s)
        else:
            return
    rename(source, target)
