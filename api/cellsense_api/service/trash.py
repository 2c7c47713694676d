"""The trash of the data directory. It keeps runs and models until the user deletes them."""

import secrets
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from cellsense_api.service.data_directory import DataDirectory
from cellsense_api.service.errors import NotFoundError
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError

_TRASH_DIRECTORY = ".trash"

EntryKind = Literal["run", "model"]


class TrashEntry(BaseModel):
    """A run or a model. It is stored as `ID/NAME`, beside its record `ID.json`."""

    id: str = Field(pattern="^[0-9a-f]+$")
    kind: EntryKind
    name: str
    original_path: str = Field(description="Relative to the data directory.")
    deleted: datetime


class Trash:
    """Moves entries of `data_directory` to its trash and back, each with one rename."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_path = data_directory.path
        self._directory = data_directory.path / _TRASH_DIRECTORY

    def list_entries(self) -> list[TrashEntry]:
        """Return the entries, most recently deleted first."""
        entries = []
        for record_path in self._directory.glob("*.json"):
            with suppress(OSError, ValueError):
                entry = TrashEntry.model_validate_json(record_path.read_bytes())
                if self._get_content_path(entry).exists():
                    entries.append(entry)
        return sorted(entries, key=lambda entry: entry.deleted, reverse=True)

    def add_entry(self, path: Path, kind: EntryKind) -> TrashEntry:
        """Move the run or model at `path`, which is inside the data directory, to the trash."""
        entry = TrashEntry(
            id=secrets.token_hex(4),
            kind=kind,
            name=path.name,
            original_path=path.relative_to(self._data_path).as_posix(),
            deleted=datetime.now(UTC),
        )
        content_path = self._get_content_path(entry)
        content_path.parent.mkdir(parents=True)
        write_atomically(self._directory / f"{entry.id}.json", [entry.model_dump_json().encode()])
        path.rename(content_path)
        return entry

    def restore_entry(self, entry_id: str) -> Path:
        """Move the entry `entry_id` back, and return its path. Nothing is overwritten."""
        entry = self._get_entry(entry_id)
        path = self._data_path / entry.original_path
        if path.exists():
            raise CellSenseError(f"The name {entry.name} is in use again. Rename that one first.")
        if not path.parent.is_dir():
            raise CellSenseError(f"{path.parent.name} no longer exists. Restore it first.")
        self._get_content_path(entry).rename(path)
        self._remove_files(entry)
        return path

    def delete_entry(self, entry_id: str) -> None:
        """Delete the entry `entry_id` permanently."""
        self._remove_files(self._get_entry(entry_id))

    def _get_entry(self, entry_id: str) -> TrashEntry:
        for entry in self.list_entries():
            if entry.id == entry_id:
                return entry
        raise NotFoundError(f"The trash has no entry {entry_id!r}.")

    def _get_content_path(self, entry: TrashEntry) -> Path:
        return self._directory / entry.id / entry.name

    def _remove_files(self, entry: TrashEntry) -> None:
        shutil.rmtree(self._directory / entry.id)
        (self._directory / f"{entry.id}.json").unlink()
