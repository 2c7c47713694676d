"""The owner's interface to a microscope: every call has a timeout, and a watchdog enforces it."""

import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from cellsense_hardware.clock import get_monotonic_s
from cellsense_hardware.devices.configuration import DISH_CAMERA, REPLAY_CAMERA, load_configuration
from cellsense_hardware.devices.device_info import DeviceInfo, ExposureResult
from cellsense_hardware.devices.driver_client import (
    DeviceError,
    DriverClient,
    DriverConfig,
    DriverRequest,
)
from cellsense_hardware.devices.ownership import LOCK_FILE_MODE, get_lock_paths
from cellsense_hardware.devices.settings import DeviceSettings, StagePosition
from cellsense_hardware.processes import Stream
from cellsense_hardware.virtual.rig_state import CaptureContext
from cellsense_live.store.locks import acquire_lock

OPEN_TIMEOUT_S = 120.0
SHUTTER_STUCK_MESSAGE = (
    "The shutter does not answer, so the light may be on. Switch it off by hand."
)

_RESCUE_ATTEMPTS = 2


class Microscope:
    """Locks a microscope at once, and launches its driver process on demand. Not thread-safe.

    Methods raise DeviceError if a device fails, hangs or crashes.

    Parameters
    ----------
    settings
        The microscope, and what is applied to its devices when they are loaded.
    data_directory
        The parent directory of the runs that compete for a virtual microscope.
    log
        The standard error of the driver processes.
    core_log_path
        The file to which Micro-Manager's core appends its log.
    require_settings
        If True, `open` raises when a device refuses a setting, as its images would be wrong.
        If False, the refusals are only listed in `DeviceInfo.problems`.

    Attributes
    ----------
    light_may_be_on
        True unless the shutter is known to be closed.
    """

    def __init__(
        self,
        settings: DeviceSettings,
        data_directory: Path,
        log: Stream = subprocess.DEVNULL,
        *,
        core_log_path: Path | None = None,
        require_settings: bool = False,
    ) -> None:
        self.configuration = load_configuration(settings.microscope)
        self.settings = settings
        self.light_may_be_on = False
        self._log = log
        self._driver: DriverClient | None = None
        self._standby_driver: DriverClient | None = None
        self._device_info: DeviceInfo | None = None
        self._require_settings = require_settings
        # None until the first image has tested the camera. The answer outlives a reload.
        is_webcam = self.configuration.camera_library == "OpenCVgrabber"
        self._can_read_in_dark: bool | None = False if is_webcam else None
        self._driver_config = DriverConfig(
            self.configuration,
            self.configuration.extract_shutter(
                settings.shutter, settings.extra_shutters, settings.preset
            ),
            get_lock_paths(self.configuration, data_directory),
            core_log_path,
        )
        in_use_message = (
            f"The microscope {self.configuration.name} is in use by another run or by the set-up "
            "page. Stop that first."
        )
        with ExitStack() as locks:
            for path in self._driver_config.lock_paths:
                locks.callback(acquire_lock(path, in_use_message, mode=LOCK_FILE_MODE).release)
            self._locks = locks.pop_all()

    @property
    def is_open(self) -> bool:
        """Whether the devices are loaded."""
        return self._device_info is not None

    def open(self) -> DeviceInfo:
        """Load the devices, unless they are loaded, and return their properties."""
        if self._device_info is None:
            self._rescue_shutter()
            try:
                self._device_info = self._call("open", self.settings, timeout_s=OPEN_TIMEOUT_S)
            except DeviceError as error:
                self.reset_driver()
                raise DeviceError(
                    f"The microscope {self.configuration.name} did not open: "
                    f"{str(error).rstrip('.')}. Check that its devices are on, and that no other "
                    "program, such as Micro-Manager, holds them."
                ) from None
            self.light_may_be_on = self._device_info.still_lit
            if self._require_settings and (problems := self._device_info.problems):
                self.reset_driver()
                raise DeviceError(" ".join(problems))
        return self._device_info

    def launch_standby_driver(self) -> None:
        """Launch the next driver in advance, so that it closes the shutter at once on a fault."""
        self._get_driver()
        self._standby_driver = self._standby_driver or DriverClient(self._log)

    def get_position(self) -> StagePosition:
        """Return the coordinates that the stages report."""
        return self._call_stage("get_position")

    def move_stage(self, target: StagePosition) -> StagePosition:
        """Drive the axes that `target` gives, and return the coordinates reached."""
        return self._call_stage("move_stage", target)

    def run_hardware_focus(self, offset: float | None) -> str | None:
        """Run the hardware autofocus at `offset`; None keeps the current offset.

        Returns why it failed, with z restored, or None on success.
        """
        self.open()
        timeout_s = 2 * self.settings.timeout_s + 3 * self.settings.focus_lock_timeout_s
        error_message: str | None = self._call("run_hardware_focus", offset, timeout_s=timeout_s)
        return error_message

    def apply_shutdown_preset(self) -> None:
        """Apply the configuration's `System/Shutdown` preset, if the devices are loaded."""
        if self.is_open:
            self._call("apply_shutdown_preset")

    def set_exposure(self, settle_s: float, exposure_ms: float) -> None:
        """Set the lamp's settling time and the camera's exposure for later snaps."""
        self.open()
        settings = replace(self.settings, settle_s=settle_s, exposure_ms=exposure_ms)
        self._call("set_exposure", settings)
        self.settings = settings

    def snap_image(self, context: CaptureContext, light_budget_s: float) -> ExposureResult:
        """Take one image. Afterwards the shutter is closed, or `light_may_be_on` is set.

        Parameters
        ----------
        context
            The slot and time, which virtual cameras use.
        light_budget_s
            The most illumination, in seconds, that the watchdog allows.

        Returns
        -------
        ExposureResult
            The image or the error, and the illumination spent either way.
        """
        self.open()
        was_stuck = self.light_may_be_on
        # The time that rendering or reading a virtual image takes is no illumination.
        is_rendered = self.configuration.camera_library in (DISH_CAMERA, REPLAY_CAMERA)
        timeout_s = OPEN_TIMEOUT_S if is_rendered else self._get_exposure_timeout_s(light_budget_s)
        started_s, self.light_may_be_on = get_monotonic_s(), True
        try:
            result: ExposureResult = self._call(
                "expose_image", context, not self._can_read_in_dark, timeout_s=timeout_s
            )
        except DeviceError as error:
            return ExposureResult(started_s, get_monotonic_s() - started_s, str(error))
        self.light_may_be_on = result.is_shutter_stuck
        try:
            result = replace(result, image=None if result.error else self._call("read_image"))
        except DeviceError as error:
            result = replace(result, error=str(error))
        if result.is_shutter_stuck and not was_stuck:
            self.reset_driver()
            return replace(result, light_s=get_monotonic_s() - started_s)
        if self._can_read_in_dark is None and result.image is not None:
            self._can_read_in_dark = False
            with suppress(DeviceError):  # reading while lit is right for every camera
                self._can_read_in_dark = self._call("can_read_in_dark")
        if is_rendered or self.settings.virtual_clock:
            return replace(result, light_s=self.settings.light_s)
        return result

    def reset_driver(self) -> None:
        """End the driver, and close the shutter if need be. The next call reloads the devices."""
        self._close_driver()
        self._rescue_shutter()

    def close(self) -> None:
        """Close the shutter, end the drivers and release the lock."""
        try:
            if self.is_open:
                with suppress(DeviceError):
                    self._call("close")
                    self.light_may_be_on = False
            self.reset_driver()
        finally:
            self._close_driver()
            if standby_driver := self._standby_driver:
                self._standby_driver, standby_driver.is_unresponsive = None, True
                standby_driver.close()
            self._locks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _rescue_shutter(self) -> None:
        """If the light may be on and no devices are loaded, load the shutter and close it."""
        request = DriverRequest(
            "rescue_shutter", (self._driver_config.rescue_configuration,), OPEN_TIMEOUT_S
        )
        for _ in range(_RESCUE_ATTEMPTS):
            if not self.light_may_be_on or self.is_open:
                return
            try:
                self._get_driver().call(request)
            except DeviceError:
                self._close_driver()
            else:
                self.light_may_be_on = False

    def _get_exposure_timeout_s(self, light_budget_s: float) -> float:
        light_s, reserve_s = self.settings.light_s, self.settings.rescue_reserve_s
        return max(light_budget_s - reserve_s, (light_s + light_budget_s) / 2, light_s + 0.25)

    def _call_stage(self, method: str, *arguments: object) -> StagePosition:
        self.open()
        # The driver's own timeout expires first, because its message names the device.
        timeout_s = self.settings.timeout_s + self.settings.stage.settle_s + 1
        position: StagePosition = self._call(method, *arguments, timeout_s=timeout_s)
        return position

    def _call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        driver = self._get_driver()
        try:
            return driver.call(
                DriverRequest(method, arguments, timeout_s or self.settings.timeout_s)
            )
        except BaseException:
            if driver.is_unresponsive:  # also after Ctrl-C: the reply would go to the next call
                self.light_may_be_on = True
                self.reset_driver()
            raise

    def _get_driver(self) -> DriverClient:
        if self._driver is None:
            self._driver = self._standby_driver or DriverClient(self._log)
            self._standby_driver = None
            self._driver.send_config(self._driver_config)
        return self._driver

    def _close_driver(self) -> None:
        driver, self._driver, self._device_info = self._driver, None, None
        if driver is not None:
            driver.close()
