"""The lock files that give each physical device one owner, across configurations and accounts."""

import hashlib
import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cellsense_hardware.devices.configuration import MicroscopeConfiguration

LOCK_FILE_MODE = 0o666
"""Every account must be able to open a lock file that another has created."""

_SOFTWARE_LIBRARY = re.compile(r"DemoCamera|Utilities|cellsense_hardware\.virtual\..*")
_ADDRESS_PROPERTY = re.compile(r"port$|serial|address|camera ?(id|number|index)", re.IGNORECASE)


def get_lock_paths(configuration: MicroscopeConfiguration, data_directory: Path) -> list[Path]:
    """Return the lock files of a microscope, in the order in which to acquire them.

    Configurations that share a physical device share a lock file. A virtual camera has one for
    each `data_directory`, the parent of its runs.
    """
    identities = _list_device_identities(configuration)
    paths = {_get_shared_directory() / _format_lock_name(identity) for identity in identities}
    if configuration.virtual or not paths:
        identity = configuration.camera_library, str(data_directory.resolve())
        paths.add(Path(tempfile.gettempdir()) / _format_lock_name(identity))
    return sorted(paths)


def _list_device_identities(configuration: MicroscopeConfiguration) -> list[object]:
    """Identify each device by its adapter, name and address. Its label is the user's choice."""
    commands = configuration.commands
    initialize = ["Property", "Core", "Initialize", "1"]
    if initialize in commands:
        commands = commands[: commands.index(initialize)]
    peripherals = {c[1] for c in configuration.commands if c[0] == "Parent" and any(c[2:])}
    identities: list[object] = []
    for command, label, library, name in (c for c in commands if len(c) == 4):
        is_python = command == "pyDevice"
        if command != "Device" and (not is_python or configuration.virtual):
            continue
        if label in peripherals or _SOFTWARE_LIBRARY.fullmatch(library):
            continue
        properties = [c[2:] for c in commands if c[:2] == ["Property", label] and len(c) > 2]
        address = sorted(p for p in properties if is_python or _ADDRESS_PROPERTY.search(p[0]))
        identities.append((library, name, address))
    return identities


def _format_lock_name(identity: object) -> str:
    return f"cellsense-microscope-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.lock"


def _get_shared_directory() -> Path:
    """Return a directory that all accounts can write to, unlike the temporary directory."""
    parent = os.environ.get("PUBLIC", r"C:\Users\Public") if sys.platform == "win32" else "/tmp"
    directory = Path(parent) / ".cellsense-locks"
    with suppress(OSError):  # it exists, or acquiring the lock reports the cause
        directory.mkdir()
        directory.chmod(0o777)
    return directory
