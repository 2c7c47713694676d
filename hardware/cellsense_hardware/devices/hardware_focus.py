"""A hardware autofocus, such as Nikon's PFS, Zeiss's Definite Focus or Olympus's ZDC."""

import time
from contextlib import suppress

from pymmcore_plus import CMMCorePlus, DeviceType

from cellsense_hardware.devices.settings import DeviceSettings, HardwareFocus
from cellsense_hardware.devices.stages import StageController

_FULL_FOCUS_ATTEMPTS = 3
_POLL_INTERVAL_S = 0.02


class HardwareFocusController:
    """Drives the default autofocus device of `core`. Its continuous mode is called the hold."""

    def __init__(self, core: CMMCorePlus, settings: DeviceSettings, stage: StageController) -> None:
        self._core, self._settings, self._stage = core, settings, stage
        self._focus = settings.hardware_focus or HardwareFocus()
        self._offset_motor: str | None = None
        self._applied_offset: float | None = None
        self._is_released = False

    def select_devices(self) -> None:
        """Select the autofocus and its offset motor. Raises RuntimeError if one is missing."""
        if self._settings.hardware_focus is None:
            return
        core, label = self._core, self._focus.device
        motors = set(core.getLoadedDevicesOfType(DeviceType.Stage)) - {core.getFocusDevice()}
        if label in core.getLoadedDevicesOfType(DeviceType.AutoFocus):
            core.setAutoFocusDevice(label)
        elif label in motors:
            self._offset_motor = label
        elif label is not None:
            raise RuntimeError(
                f"`autofocus_device_name` is {label}. Expected the offset motor of the hardware "
                f"autofocus. The microscope has: {', '.join(sorted(motors)) or 'none'}."
            )
        if not core.getAutoFocusDevice():
            raise RuntimeError(
                "`sequence.autofocus_plan` needs a hardware autofocus, and the microscope has "
                "none. Set a default one in its .cfg, or use the software `autofocus`."
            )

    def is_holding(self) -> bool:
        """Return True if the hold is on. The Nikon Ti's enabled flag can be stale."""
        core = self._core
        with suppress(RuntimeError):  # the adapter has no continuous mode
            return bool(core.getAutoFocusDevice()) and (
                core.isContinuousFocusLocked() or core.isContinuousFocusEnabled()
            )
        return False

    def release_hold(self) -> None:
        """Disable the hold, which would refuse or undo a move in z."""
        if self._focus.is_continuous or self.is_holding():
            self._core.enableContinuousFocus(False)
        self._is_released = True

    def focus(self, offset: float | None) -> None:
        """Focus at `offset`, or at the current offset if that is None.

        After a failure, z is restored and the hold is enabled again before the error is raised.
        """
        core, is_continuous = self._core, self._focus.is_continuous
        is_unchanged = not self._is_released and offset in (None, self._applied_offset)
        if is_continuous and is_unchanged and self.is_holding() and self._wait_for_lock():
            return
        initial_z_um = self._stage.get_position().z_um
        self.release_hold()
        try:
            self._apply_offset(offset)
            # Definite Focus holds the plane at which it is enabled, so this must come first.
            self._run_full_focus()
            self._enable_hold()
            if is_continuous and not self._wait_for_lock():
                raise RuntimeError(
                    f"{core.getAutoFocusDevice()} did not lock within "
                    f"{self._settings.focus_lock_timeout_s:g} s"
                )
            if violation := self._settings.stage.describe_violation(self._stage.get_position()):
                raise RuntimeError(violation)
        except Exception:
            try:
                self.release_hold()
                if initial_z_um is not None:  # a failed search ends at an arbitrary z
                    self._stage.move_z(initial_z_um, time.monotonic() + self._settings.timeout_s)
            finally:
                self._enable_hold()
            raise

    def _enable_hold(self) -> None:
        if self._focus.is_continuous:
            self._core.enableContinuousFocus(True)
            self._is_released = False

    def _apply_offset(self, offset: float | None) -> None:
        if offset is None:
            return
        self._applied_offset = None
        if self._offset_motor is None:
            self._core.setAutoFocusOffset(offset)
        else:
            self._core.setPosition(self._offset_motor, offset)
        self._core.waitForDevice(self._offset_motor or self._core.getAutoFocusDevice())
        self._applied_offset = offset

    def _run_full_focus(self) -> None:
        deadline_s = time.monotonic() + self._settings.focus_lock_timeout_s
        for attempt in range(1, _FULL_FOCUS_ATTEMPTS + 1):
            try:
                self._core.fullFocus()
                self._core.waitForSystem()
                return
            except RuntimeError:
                if attempt == _FULL_FOCUS_ATTEMPTS or time.monotonic() > deadline_s:
                    raise

    def _wait_for_lock(self) -> bool:
        deadline_s = time.monotonic() + self._settings.focus_lock_timeout_s
        while not self._core.isContinuousFocusLocked():
            if time.monotonic() > deadline_s:
                return False
            time.sleep(_POLL_INTERVAL_S)
        return True
