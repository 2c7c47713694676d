"""The user's commands to a run. They are a file, so they outlive both sender and recorder."""

from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field, ValidationError

from cellsense_hardware.devices.settings import HardwareRecord
from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError

_COMMANDS_FILE = "orders.json"
_LOCK_FILE = "orders.lock"
_LOCK_TIMEOUT_S = 30.0

RequestedState = Literal["resume", "pause", "stop"]


class RunCommands(HardwareRecord):
    """The requested state, and the time points added to the plan. An alias is a stored key."""

    requested_state: RequestedState = Field(default="resume", alias="wish")
    extra_frames: int = 0


def read_run_commands(run_directory: Path, fallback: RunCommands | None = None) -> RunCommands:
    """Return the current commands, or `fallback` while the file cannot be read."""
    try:
        return RunCommands.model_validate_json((run_directory / _COMMANDS_FILE).read_bytes())
    except (OSError, ValidationError):
        return fallback or RunCommands()


def update_run_commands(
    run_directory: Path, requested_state: RequestedState | None = None, added_frame_count: int = 0
) -> None:
    """Set `requested_state`, unless it is None, and add `added_frame_count` time points."""
    try:
        with FileLock(run_directory / _LOCK_FILE, timeout=_LOCK_TIMEOUT_S):
            current = read_run_commands(run_directory)
            updated = RunCommands(
                requested_state=requested_state or current.requested_state,
                extra_frames=current.extra_frames + added_frame_count,
            )
            if updated != current:
                text = updated.model_dump_json(by_alias=True)
                write_atomically(run_directory / _COMMANDS_FILE, [text.encode()])
    except OSError as error:
        raise CellSenseError(
            f"Cannot write to {run_directory}: {error.strerror or error}."
        ) from None
