"""The format version of runs and models, and the migration of their JSON documents."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cellsense_live.core.errors import CellSenseError

FORMAT_VERSION = 2

Document = dict[str, Any]
DocumentMigration = Callable[[Document], Document]
"""Converts a document from one format version to the next."""


def check_format_version(version: int, source: Path) -> None:
    """Raise `CellSenseError` if `version`, read from the file `source`, is from a later release."""
    if version > FORMAT_VERSION:
        raise CellSenseError(
            f"{source} is from a newer CellSense Live: it has format {version}, and this version "
            f"reads up to {FORMAT_VERSION}. Upgrade CellSense Live."
        )


def migrate_document(
    document: object, migrations: Mapping[int, DocumentMigration], source: Path
) -> Document:
    """Convert a parsed JSON document to the current format, in memory.

    The file is not written, so it may be read-only or in use, and a kill cannot damage it.

    Parameters
    ----------
    document
        A JSON object with an integer `format_version`.
    migrations
        For a format version, the function that converts it to the next. A version whose
        successor only adds fields with defaults needs no entry.
    source
        The file that `document` was read from, for error messages.

    Returns
    -------
    dict
        The document, with `format_version` equal to `FORMAT_VERSION`.

    Raises
    ------
    ValueError
        If `format_version` is invalid, or a migration misses a key or finds another type.
    CellSenseError
        If the document is from a later release.
    """
    stored_version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(document, dict) or type(stored_version) is not int or stored_version < 1:
        raise ValueError(f"format_version must be a positive integer, but is {stored_version!r}")
    check_format_version(stored_version, source)
    migrated: Document = document
    for version in range(stored_version, FORMAT_VERSION):
        if migrate := migrations.get(version):
            try:
                migrated = migrate(migrated)
            except (KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"the content is not of format {version} ({error!r})") from error
    return migrated | {"format_version": FORMAT_VERSION}
