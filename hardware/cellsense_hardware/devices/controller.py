"""The one pymmcore-plus controller, for every microscope.

The stock MDA engine turns failures into warnings and fires overdue frames in a burst, so the core
is driven directly. Only the driver process imports this module.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore
from pymmcore_plus.experimental.unicore.core._config import load_from_string

from cellsense_hardware.clock import get_monotonic_s
from cellsense_hardware.devices import camera, presets
from cellsense_hardware.devices.adapters import format_installation_advice, prepare_search_paths
from cellsense_hardware.devices.configuration import (
    SHUTDOWN_PRESET,
    STARTUP_PRESET,
    MicroscopeConfiguration,
)
from cellsense_hardware.devices.device_info import DeviceInfo, ExposureResult
from cellsense_hardware.devices.hardware_focus import HardwareFocusController
from cellsense_hardware.devices.settings import DeviceSettings, StagePosition
from cellsense_hardware.devices.shutters import ShutterController
from cellsense_hardware.devices.stages import StageController
from cellsense_hardware.virtual.rig_state import RIG_STATE, CaptureContext
from cellsense_live.core.arrays import Image
from cellsense_live.sources.stack import convert_to_greyscale


class DeviceController:
    """Drives the devices of `configuration`. Its public methods are the driver's requests.

    Micro-Manager's core appends its log to `core_log_path`, unless that is None.
    """

    def __init__(
        self, configuration: MicroscopeConfiguration, core_log_path: Path | None = None
    ) -> None:
        library_handlers = logging.getLogger("pymmcore-plus").handlers
        while library_handlers:
            library_handlers.pop().close()
        logging.getLogger().setLevel(logging.WARNING)
        self._configuration = configuration
        self._core = UniMMCore(adapter_paths=prepare_search_paths(configuration))
        self._core.setCircularBufferMemoryFootprint(1)  # only sequences use it
        if core_log_path is not None:
            with suppress(RuntimeError, OSError):  # no frame depends on the log
                self._core.setPrimaryLogFile(str(core_log_path))
        self._shutters = ShutterController(self._core)
        self._preset: tuple[str, str] | None = None
        self._lit_image: Image | None = None
        self._is_light_disabled = threading.Event()
        self._opening_lock = threading.Lock()

    def rescue_shutter(self, configuration: MicroscopeConfiguration) -> None:
        """Load a result of `extract_shutter`, close its shutters and unload them."""
        try:
            self._load_configuration(configuration)
            if len(self._shutters.list_labels()) == 1:
                self._shutters.require_physical_shutter()
        finally:
            self.close()

    def open(self, settings: DeviceSettings) -> DeviceInfo:
        """Load the devices and apply `settings`. The result lists those that were refused."""
        core, shutters = self._core, self._shutters
        self._settings, RIG_STATE.sample = settings, settings.virtual_sample
        shutters.kept_open_labels = settings.kept_open_shutters
        self._load_configuration(self._configuration)
        core.setTimeoutMs(round(settings.timeout_s * 1000))
        _capture_error(shutters.close_light_path)
        initially_open_labels = shutters.list_open_others()
        _capture_error(shutters.close_all)
        if not core.getCameraDevice():
            raise RuntimeError("it has no camera. Add one with the Hardware Configuration Wizard")
        self._stage = StageController(core, settings)
        self._focus = HardwareFocusController(core, settings, self._stage)
        steps = (
            lambda: self._apply_presets(reapply_startup=bool(initially_open_labels)),
            self._check_shutters,
            lambda: camera.apply_binning(core, settings.binning),
            lambda: camera.apply_roi(core, settings.roi_px),
            lambda: camera.apply_exposure(core, settings.exposure_ms),
            self._focus.select_devices,
        )
        problems = list(filter(None, map(_capture_error, steps)))
        core.setAutoShutter(False)
        # A preset may have opened a shutter. Frames can still be taken if it is stuck.
        is_stuck = _capture_error(shutters.close_all) is not None
        optics = camera.read_optics(core)
        if settings.expected_optics:
            problems += settings.expected_optics.describe_changes(optics)
        return DeviceInfo(
            **optics.model_dump(),
            bytes_per_pixel=core.getBytesPerPixel() // core.getNumberOfComponents(),
            exposure_ms=core.getExposure(),
            shutter=core.getShutterDevice() or None,
            extra_shutters=shutters.extra_labels,
            has_xy=bool(core.getXYStageDevice()),
            has_z=bool(core.getFocusDevice()),
            place=self.get_position(),
            preset=self._preset,
            is_holding_focus=self._focus.is_holding(),
            still_lit=is_stuck,
            problems=tuple(problems),
            notes=tuple(self._list_notes(initially_open_labels)),
        )

    def get_position(self) -> StagePosition:
        """Return the coordinates that the stages report."""
        return self._stage.get_position()

    def move_stage(self, target: StagePosition) -> StagePosition:
        """Drive the axes that `target` gives, and return the coordinates reached."""
        self._stage.move_to(target, before_z_move=self._focus.release_hold)
        return self.get_position()

    def run_hardware_focus(self, offset: float | None) -> str | None:
        """Run the hardware autofocus at `offset`. Returns why it failed, or None."""
        return _capture_error(lambda: self._focus.focus(offset))

    def set_exposure(self, settings: DeviceSettings) -> None:
        """Apply the `exposure_ms` and `settle_s` of `settings`."""
        self._settings = settings
        camera.apply_exposure(self._core, settings.exposure_ms)

    def expose_image(self, context: CaptureContext, read_while_lit: bool) -> ExposureResult:
        """Open the shutter, settle, snap and close it. `read_image` then returns the image."""
        RIG_STATE.capture, self._lit_image = context, None
        started_s, error_message = get_monotonic_s(), None
        try:
            with self._opening_lock:
                self._require_light_enabled()
                self._shutters.open_light_path()
            if not self._settings.virtual_clock:
                self._is_light_disabled.wait(self._settings.settle_s)
            self._core.snapImage()
            if read_while_lit:
                self._lit_image = self._core.getImage()
            self._require_light_enabled()  # the image may be dark
        except Exception as error:
            error_message = str(error) or repr(error)
        finally:
            is_stuck = _capture_error(self._shutters.close_light_path) is not None
        return ExposureResult(started_s, get_monotonic_s() - started_s, error_message, is_stuck)

    def read_image(self) -> Image:
        """Return the last snap as grey values of shape (height, width)."""
        image = self._core.getImage() if self._lit_image is None else self._lit_image
        return convert_to_greyscale(image, None)

    def can_read_in_dark(self) -> bool:
        """Read the last snap again, and return True if it equals what was read while lit.

        Some cameras, such as OpenCVgrabber on DirectShow, take the picture in `getImage`.
        A uniform image proves nothing.
        """
        image = self._lit_image
        if image is None or image.min() == image.max():
            return False
        return np.array_equal(image.copy(), self._core.getImage())

    def disable_light(self) -> None:
        """Close the shutters at once, and refuse later exposures. Any thread may call this."""
        self._is_light_disabled.set()
        with self._opening_lock:
            self._shutters.close_light_path()

    def close_shutter(self) -> None:
        """Close all shutters and read their state back, with retries."""
        self._shutters.close_all()

    def apply_shutdown_preset(self) -> None:
        """Apply the configuration's `System/Shutdown` preset, if it has one."""
        if self._core.isConfigDefined(*SHUTDOWN_PRESET):
            self._core.setConfig(*SHUTDOWN_PRESET)
            self._core.waitForSystem()

    def close(self) -> None:
        """Close the shutters and unload all devices."""
        try:
            self.close_shutter()
        finally:
            self._core.unloadAllDevices()

    def _require_light_enabled(self) -> None:
        if self._is_light_disabled.is_set():
            raise RuntimeError("the system is shutting down")

    def _load_configuration(self, configuration: MicroscopeConfiguration) -> None:
        try:
            load_from_string(self._core, configuration.text, configuration.name)
            # The core only logs a Python device's failure to initialise.
            devices = self._core._pydevices
            for label in devices:
                if isinstance(failure := devices[label]._initialized_, Exception):
                    raise RuntimeError(f"{label} failed to start: {failure}")
        except RuntimeError as error:
            with suppress(Exception):
                self.close_shutter()
            cause = " ".join(str(error).split())
            advice = f" {format_installation_advice()}" if "adapter" in cause.lower() else ""
            raise RuntimeError(cause + advice) from error

    def _apply_presets(self, *, reapply_startup: bool) -> None:
        """Apply the presets. Shutters that they open become part of the light path."""
        core, shutters = self._core, self._shutters
        stuck_labels = shutters.list_open_others()
        if core.isConfigDefined(*STARTUP_PRESET):
            if reapply_startup:  # to learn whether it is what opened a shutter
                core.setConfig(*STARTUP_PRESET)
            presets.verify_preset(core, STARTUP_PRESET, only_state_devices=True)
        if self._settings.preset is not None:
            self._preset = presets.find_channel_preset(core, *self._settings.preset)
            presets.apply_preset(core, self._preset)
        open_labels = shutters.list_open_others()
        shutters.extra_labels = tuple(label for label in open_labels if label not in stuck_labels)

    def _check_shutters(self) -> None:
        shutters = self._shutters
        shutters.require_physical_shutter()
        other_labels = set(shutters.list_labels()) - {self._core.getShutterDevice()}
        if invalid_labels := set(shutters.kept_open_labels) - other_labels:
            raise RuntimeError(
                f"`light.keep_open` has {min(invalid_labels)}. Expected a shutter other than the "
                f"default one: {', '.join(sorted(other_labels)) or 'the microscope has none'}."
            )

    def _list_notes(self, initially_open_labels: list[str]) -> list[str]:
        extra_labels = self._shutters.extra_labels
        notes = [
            f"A preset opens the shutter {label}, so it opens for each image and closes after it."
            for label in extra_labels
        ]
        notes += [
            f"The shutter {label} was open, and a run keeps it closed. If the image needs it, "
            "switch it on again and list it under `light.keep_open`."
            for label in initially_open_labels
            if label not in extra_labels
        ]
        if (channel_count := self._core.getNumberOfCameraChannels()) > 1:
            notes.append(
                f"The camera has {channel_count} channels, and only the first is stored. To store "
                "another, make its camera the default one."
            )
        return notes


def _capture_error(step: Callable[[], None]) -> str | None:
    """Call `step`, and return the message of the exception that it raises, if any."""
    try:
        step()
    except Exception as error:
        return str(error) or repr(error)
    return None
