"""Storage of uploaded input files under the data directory's `uploads`."""

import filecmp
import os
import re
import secrets
import shutil
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from cellsense_api.service.data_directory import (
    MAX_SEARCH_DEPTH,
    UPLOADS_DIRECTORY,
    WINDOWS_DEVICE_NAME,
    DataDirectory,
)
from cellsense_hardware.plan.resolved_plan import read_resolved_plan
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import TABLE_SUFFIXES, VIDEO_SUFFIXES
from cellsense_live.store.journal import JournalReader, has_writer
from cellsense_live.store.manifest import is_run_directory

MAX_UPLOAD_BYTES = 50 * 10**9
MAX_UPLOAD_DEPTH = MAX_SEARCH_DEPTH - 1
UPLOAD_SUFFIXES = (*VIDEO_SUFFIXES, *TABLE_SUFFIXES, ".nd", ".htd")
"""Inputs and their metadata. No file that can load code is among them."""
DISK_RESERVE_BYTES = 10**9

_PUBLISH_LOCK = threading.Lock()
_VALID_COMPONENT = re.compile(r'(?!\.|~\$)[^\x00-\x1f<>:"\\|?*\ud800-\udfff]{1,200}(?<![. ])')


def build_upload_path(data_directory: DataDirectory, name: str) -> Path:
    """Return the destination of the upload `name`, a POSIX path relative to `uploads`."""
    components, directory = name.split("/"), data_directory.path / UPLOADS_DIRECTORY
    if is_run_directory(data_directory.path) or is_run_directory(directory):
        raise CellSenseError(f"{directory} belongs to a run, so it cannot hold uploads.")
    if len(components) > MAX_UPLOAD_DEPTH:
        raise CellSenseError(
            f"{name!r} is nested in more than {MAX_UPLOAD_DEPTH - 1} directories. "
            "Upload its directory alone."
        )
    for component in components:
        if not _VALID_COMPONENT.fullmatch(component) or WINDOWS_DEVICE_NAME.fullmatch(component):
            raise CellSenseError(f"{component!r} is not a valid file name. Rename it.")
    path = directory.joinpath(*components)
    if path.suffix.lower() not in UPLOAD_SUFFIXES:
        raise CellSenseError(f"{name!r} is not one of: {', '.join(UPLOAD_SUFFIXES)}.")
    return path


def check_upload_space(data_directory: DataDirectory, size_bytes: int) -> None:
    """Raise if `size_bytes` would use disk space that an unfinished acquisition needs."""
    reserved_bytes = DISK_RESERVE_BYTES
    for run_directory in data_directory.list_runs().values():
        with suppress(CellSenseError, OSError):  # unreadable, or not from a microscope
            if has_writer(run_directory):
                reserved_bytes += _count_pending_bytes(run_directory)
    available_bytes = shutil.disk_usage(data_directory.path).free - reserved_bytes
    if size_bytes > available_bytes:
        raise CellSenseError(
            f"The file has {size_bytes / 1e9:.2f} GB, and the disk has "
            f"{max(available_bytes, 0) / 1e9:.2f} GB beyond its reserve for recordings. Free some."
        )


async def store_upload(path: Path, chunks: AsyncIterator[bytes]) -> None:
    """Write `chunks` to `path`, whole or not at all. A different file is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".upload-{secrets.token_hex(8)}")
    try:
        with temporary_path.open("xb") as file:
            async for chunk in chunks:
                await to_thread.run_sync(file.write, chunk)
            file.flush()
            await to_thread.run_sync(os.fsync, file.fileno())
        await to_thread.run_sync(_publish_file, temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _publish_file(temporary_path: Path, path: Path) -> None:
    with _PUBLISH_LOCK:
        if not path.exists():
            temporary_path.rename(path)
            return
    if not filecmp.cmp(temporary_path, path, shallow=False):
        raise CellSenseError(
            f"Another {path.parent.name}/{path.name} has been uploaded before. "
            "Rename the file or its directory."
        )


def _count_pending_bytes(run_directory: Path) -> int:
    journal = JournalReader(run_directory)
    run_state = journal.read_state()
    plan = read_resolved_plan(run_directory)
    slot_count = run_state.frames_planned * len(plan.sites) - sum(journal.count_statuses().values())
    return slot_count * plan.frame_bytes
