"""Stage moves that are verified by position, as some adapters report "not busy" while moving."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pymmcore_plus import CMMCorePlus

from cellsense_hardware.devices.settings import DeviceSettings, StagePosition

_POLL_INTERVAL_S = 0.01
_EXACT_UM = 1.0  # a smaller error needs no wait, and a smaller change is encoder noise
_MIN_STALL_TIMEOUT_S = 5.0


class _ArrivalCriterion(NamedTuple):
    """An axis that stays within `tolerance_um` of its target for `rest_s` has arrived."""

    tolerance_um: float
    rest_s: float


_XY_ARRIVAL = _ArrivalCriterion(tolerance_um=25.0, rest_s=0.1)
_Z_ARRIVAL = _ArrivalCriterion(tolerance_um=10.0, rest_s=0.5)


class StageController:
    """Drives the default XY stage and focus drive of `core`."""

    def __init__(self, core: CMMCorePlus, settings: DeviceSettings) -> None:
        self._core, self._settings, self._motion = core, settings, settings.stage

    def get_position(self) -> StagePosition:
        """Return the coordinates that the stages report."""
        core = self._core
        x_um, y_um = core.getXYPosition() if core.getXYStageDevice() else (None, None)
        z_um = core.getZPosition() if core.getFocusDevice() else None
        return StagePosition(x_um=x_um, y_um=y_um, z_um=z_um)

    def move_to(self, target: StagePosition, before_z_move: Callable[[], None]) -> None:
        """Drive the axes that `target` gives, all within one `timeout_s`, and let them settle.

        `before_z_move` is called before the focus drive gets a command.
        """
        if violation := self._motion.describe_violation(target):
            raise RuntimeError(violation)
        deadline_s, z_um = time.monotonic() + self._settings.timeout_s, target.z_um
        if z_um is not None:
            before_z_move()
        distance_um = 0.0
        if target.x_um is not None and target.y_um is not None:
            xy_um = target.x_um, target.y_um
            distance_um = math.dist(self._core.getXYPosition(), xy_um)
            if self._motion.travel_z_um is not None and distance_um > self._motion.long_move_um:
                if z_um is None:
                    z_um = self._core.getZPosition()
                    before_z_move()
                self.move_z(self._motion.travel_z_um, deadline_s)
            self._move_xy(xy_um, deadline_s)
        if z_um is not None:
            self.move_z(z_um, deadline_s)
        if distance_um > _EXACT_UM and not self._settings.virtual_clock:
            time.sleep(self._motion.settle_s)

    def move_z(self, z_um: float, deadline_s: float) -> None:
        """Drive the focus to `z_um`. `deadline_s` is a value of `time.monotonic`."""
        core = self._core
        core.setZPosition(z_um)
        self._wait_for_arrival(
            core.getFocusDevice(), lambda: [core.getZPosition()], [z_um], _Z_ARRIVAL, deadline_s
        )

    def _move_xy(self, xy_um: tuple[float, float], deadline_s: float) -> None:
        core = self._core
        core.setXYPosition(*xy_um)
        self._wait_for_arrival(
            core.getXYStageDevice(), core.getXYPosition, xy_um, _XY_ARRIVAL, deadline_s
        )

    def _wait_for_arrival(
        self,
        label: str,
        read_position_um: Callable[[], Sequence[float]],
        target_um: Sequence[float],
        criterion: _ArrivalCriterion,
        deadline_s: float,
    ) -> None:
        # Some adapters update the position only on arrival, so a stall needs a long timeout too.
        stall_timeout_s = max(self._settings.timeout_s / 3, _MIN_STALL_TIMEOUT_S)
        started_s = last_motion_s = time.monotonic()
        last_position_um = read_position_um()
        while True:
            now_s = time.monotonic()
            is_busy, position_um = self._core.deviceBusy(label), read_position_um()
            if is_busy or math.dist(position_um, last_position_um) > _EXACT_UM:
                last_motion_s, last_position_um = now_s, position_um
            error_um, rest_s = math.dist(position_um, target_um), now_s - last_motion_s
            if not is_busy and error_um <= _EXACT_UM:
                return
            if error_um <= criterion.tolerance_um and rest_s >= criterion.rest_s:
                return
            if now_s > deadline_s or rest_s > stall_timeout_s:
                raise RuntimeError(
                    f"the stage {label} is {'busy, ' if is_busy else ''}{error_um:.0f} µm from its "
                    f"target after {now_s - started_s:.1f} s"
                )
            time.sleep(_POLL_INTERVAL_S)
