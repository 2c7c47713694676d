"""All-or-nothing output that never overwrites an existing file."""

import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cellsense_live.core.errors import CellSenseError

_WINDOWS_RESERVED_NAME = re.compile(r"CON|PRN|AUX|NUL|COM\d|LPT\d", re.IGNORECASE)


@contextmanager
def stage_output(output_directory: Path, names: Sequence[str]) -> Iterator[Path]:
    """Provide a staging directory, and move its content to the output directory on success.

    Parameters
    ----------
    output_directory : Path
        Created if necessary, and removed again on failure.
    names : Sequence[str]
        The entries that the caller may write, so that conflicts are detected before the work.

    Yields
    ------
    Path
        An empty directory, deleted on exit.

    Raises
    ------
    CellSenseError
        If an entry already exists, or writing fails.
    """
    check_paths_unused(*(output_directory / name for name in names))
    is_new = not output_directory.exists()
    staging_directory = output_directory / f".unfinished-{uuid.uuid4().hex[:8]}"
    try:
        staging_directory.mkdir(parents=True)
        yield staging_directory
        _move_all(staging_directory, output_directory)
    except OSError as error:
        raise CellSenseError(
            f"Cannot write to {output_directory}: {error.strerror or error}. No file was written. "
            "Choose a writable directory with enough free space."
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # not empty: the export succeeded
                output_directory.rmdir()


def check_paths_unused(*paths: Path) -> None:
    """Raise `CellSenseError` if any of `paths` exists."""
    for path in paths:
        if path.exists():
            raise CellSenseError(
                f"{path} already exists, and was not changed. Choose another --out."
            )


def make_safe_file_names(positions: Sequence[str]) -> dict[str, str]:
    """Derive portable file names from position names.

    Parameters
    ----------
    positions : Sequence[str]
        Position names, which may contain any character.

    Returns
    -------
    dict[str, str]
        A file stem for each position, valid on Windows and unique ignoring case.
    """
    names: dict[str, str] = {}
    used_names: set[str] = set()
    for position in positions:
        name = stem = re.sub(r"[^\w-]+", "_", position)[:50].strip("_-") or "position"
        suffix_number = 1
        while name.casefold() in used_names or _WINDOWS_RESERVED_NAME.fullmatch(name):
            suffix_number += 1
            name = f"{stem}_{suffix_number}"
        used_names.add(name.casefold())
        names[position] = name
    return names


def _move_all(staging_directory: Path, output_directory: Path) -> None:
    moved_paths = []
    try:
        for path in sorted(staging_directory.iterdir()):
            target = output_directory / path.name
            if path.is_dir():
                path.rename(target)
                moved_paths.append(target)
            else:
                target.touch(exist_ok=False)  # exclusive create: only one concurrent export wins
                moved_paths.append(target)
                path.replace(target)
    except BaseException:
        for target in moved_paths:
            target.replace(staging_directory / target.name)
        raise
