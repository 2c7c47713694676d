"""The search for Micro-Manager's device adapters."""

import os
from pathlib import Path

import mm_test_adapters
from pymmcore_plus._discovery import discover_mm, get_first_device_interface_version

from cellsense_hardware.devices.configuration import BUILT_IN_MICROSCOPES, MicroscopeConfiguration

DEVICE_INTERFACE = 75


def prepare_search_paths(configuration: MicroscopeConfiguration) -> list[str]:
    """Return the adapter directories, and add the compatible installations to `PATH`.

    The laboratory's installations come first; pymmcore-plus would prefer the test adapters.
    """
    bundled_path = mm_test_adapters.device_adapter_path()
    if configuration.name in BUILT_IN_MICROSCOPES:
        return [bundled_path]
    paths = [str(path) for path, version in _find_installations() if version == DEVICE_INTERFACE]
    # Windows finds a vendor's libraries, which are beside the adapters, through PATH.
    os.environ["PATH"] = os.pathsep.join([*paths, os.environ["PATH"]])
    return [*paths, bundled_path]


def format_installation_advice() -> str:
    """Return what to do about an adapter that did not load."""
    installations = [
        f"{path} has {version or 'no adapters'}" for path, version in _find_installations()
    ]
    return (
        f"CellSense Live needs a Micro-Manager with device interface {DEVICE_INTERFACE}; "
        f"{', '.join(installations) or 'no installation was found'}. Install one with "
        "`mmcore install`, or set MICROMANAGER_PATH to its directory."
    )


def _find_installations() -> list[tuple[Path, int | None]]:
    """Return the directory and device interface version of each Micro-Manager."""
    bundled_path = Path(mm_test_adapters.device_adapter_path()).resolve()
    paths = [entry.path for entry in discover_mm() if entry.path.resolve() != bundled_path]
    return [(path, get_first_device_interface_version(path)) for path in paths]
