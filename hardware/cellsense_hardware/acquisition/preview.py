"""Snaps and stage moves before a run, as the microscope's one owner."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cellsense_hardware.devices.device_info import DeviceInfo
from cellsense_hardware.devices.driver_client import DeviceError
from cellsense_hardware.devices.microscope import SHUTTER_STUCK_MESSAGE, Microscope
from cellsense_hardware.devices.settings import DEFAULT_SETTLE_MS, DeviceSettings, StagePosition
from cellsense_hardware.virtual.rig_state import CaptureContext
from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError

IDLE_TIMEOUT_S = 300.0


class MicroscopePreview:
    """Opens a microscope on first use, and releases it on `close` or when idle. Thread-safe.

    Parameters
    ----------
    microscope
        A built-in name, or the path of a `.cfg` file.
    data_directory
        The parent directory of the runs that compete for a virtual microscope.
    idle_timeout_s
        The seconds without a call after which the microscope is released.
    """

    def __init__(
        self, microscope: str, *, data_directory: Path, idle_timeout_s: float = IDLE_TIMEOUT_S
    ) -> None:
        self._settings = DeviceSettings(microscope)
        self._data_directory, self._idle_timeout_s = data_directory, idle_timeout_s
        self._microscope: Microscope | None = None
        self._idle_timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def get_device_info(self) -> DeviceInfo:
        """Return the properties of the devices."""
        with self._use_microscope() as microscope:
            return microscope.open()

    def get_position(self) -> StagePosition:
        """Return the coordinates that the stages report."""
        with self._use_microscope() as microscope:
            return microscope.get_position()

    def move_stage(
        self, *, x_um: float | None = None, y_um: float | None = None, z_um: float | None = None
    ) -> StagePosition:
        """Drive to these coordinates, and return those reached. An axis that is None stays."""
        with self._use_microscope() as microscope:
            current = microscope.get_position()
            if z_um is not None and current.z_um is None:
                raise CellSenseError("This microscope has no focus drive. Focus by hand.")
            if x_um is not None or y_um is not None:
                if current.x_um is None:
                    raise CellSenseError("This microscope has no XY stage. Move the dish by hand.")
                x_um = current.x_um if x_um is None else x_um
                y_um = current.y_um if y_um is None else y_um
            return microscope.move_stage(StagePosition(x_um=x_um, y_um=y_um, z_um=z_um))

    def snap_image(
        self, exposure_ms: float | None = None, *, settle_ms: float = DEFAULT_SETTLE_MS
    ) -> Image:
        """Take one image. The shutter is closed when this returns.

        Parameters
        ----------
        exposure_ms
            None uses the camera's own exposure.
        settle_ms
            The delay between opening the shutter and the exposure.

        Returns
        -------
        ndarray
            Grey values of shape (height, width).
        """
        limit_s = self._settings.max_light_s
        with self._use_microscope() as microscope:
            exposure_ms = microscope.open().exposure_ms if exposure_ms is None else exposure_ms
            if not (exposure_ms > 0 and 0 <= settle_ms <= 1000 * limit_s - exposure_ms):
                raise CellSenseError(
                    f"Settling and exposure must add up to between 0 and {limit_s:g} s, not "
                    f"{settle_ms:g} + {exposure_ms:g} ms."
                )
            microscope.set_exposure(settle_ms / 1000, exposure_ms)
            result = microscope.snap_image(CaptureContext(), limit_s)
            if microscope.light_may_be_on:
                raise DeviceError(SHUTTER_STUCK_MESSAGE)
            if result.image is None:
                raise DeviceError(f"The image failed: {str(result.error).rstrip('.')}.")
            return result.image

    def close(self) -> None:
        """Release the microscope. A later call opens it again."""
        with self._lock:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            microscope, self._microscope = self._microscope, None
            if microscope is not None:
                microscope.close()

    @contextmanager
    def _use_microscope(self) -> Iterator[Microscope]:
        with self._lock:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            microscope = self._microscope or Microscope(self._settings, self._data_directory)
            self._microscope = microscope
            try:
                yield microscope
            finally:
                self._idle_timer = threading.Timer(self._idle_timeout_s, self.close)
                self._idle_timer.daemon = True
                self._idle_timer.start()
                if not microscope.is_open:
                    self.close()
