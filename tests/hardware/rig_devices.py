"""Devices and cores that behave as real adapters are reported to, for tests in one process."""

import time
from typing import ClassVar

import numpy as np
from pymmcore_plus.experimental.unicore import StateDevice, UniMMCore

from cellsense_hardware.virtual import parts
from cellsense_hardware.virtual.rig_state import RIG_STATE


class EarlyReadyStage(parts.Stage):
    """Never reports busy, and reports its old position for 0.3 s, as the Nikon Ti's does."""

    pending = None

    def set_position_um(self, x, y):
        self.pending = time.monotonic() + 0.3, x, y

    def get_position_um(self):
        if self.pending and time.monotonic() > self.pending[0]:
            super().set_position_um(*self.pending[1:])
        return super().get_position_um()


class LimitedFocus(parts.Focus):
    """Stops at a soft limit of 100 µm, with no error."""

    def set_position_um(self, val):
        super().set_position_um(min(val, 100))


class HeightRecordingStage(parts.Stage):
    heights_um: ClassVar = []

    def set_position_um(self, x, y):
        self.heights_um.append(RIG_STATE.z_um)
        super().set_position_um(x, y)


class JammedWheel(StateDevice):
    """Accepts every command, and stays in position 0."""

    def __init__(self):
        super().__init__({0: "Empty", 1: "Green"})

    def get_state(self):
        return 0

    def set_state(self, position):
        pass

    def _set_state(self, state):
        self.set_state(state)  # the base class would recurse until the wheel has moved


class RefusingWheel(JammedWheel):
    def set_state(self, position):
        raise RuntimeError("motor stalled")


class WebcamCore(UniMMCore):
    """Takes the picture in `getImage`, as OpenCVgrabber does on DirectShow."""

    def getImage(self):
        return np.arange(48, dtype=np.uint8).reshape(6, 8) + 100 * self.getShutterOpen()


class FocusHoldCore(UniMMCore):
    """A hardware autofocus, which UniMMCore cannot load as a Python device.

    It locks 0.05 s after it is enabled, and refuses a move in z while it holds. Like Definite
    Focus, it holds the plane at which it is enabled. Like the Nikon Ti's, it has a stale flag.
    """

    coverslip_z_um, failure_count, can_lock, enabled_s = 40.0, 0, True, 0.0

    def enableContinuousFocus(self, enable):
        self.enabled_s = time.monotonic() if enable else None

    def isContinuousFocusEnabled(self):
        return False

    def isContinuousFocusLocked(self):
        is_enabled = self.enabled_s is not None
        return self.can_lock and is_enabled and time.monotonic() > self.enabled_s + 0.05

    def setZPosition(self, val):
        if self.enabled_s is not None:
            raise RuntimeError("the hold is on")
        super().setZPosition(val)

    def fullFocus(self):
        self.failure_count -= 1
        if self.failure_count >= 0:
            self.setZPosition(-300)
            raise RuntimeError("no interface found")
        self.setZPosition(self.coverslip_z_um + self.getPosition("Offset"))
