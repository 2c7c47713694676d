"""What the devices are told: their settings and their targets."""

import math
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from cellsense_hardware.virtual.rig_state import VirtualSample

DEFAULT_TIMEOUT_S = 30.0
DEFAULT_MAX_LIGHT_S = 10.0
DEFAULT_SETTLE_MS = 100.0
DEFAULT_STAGE_SETTLE_MS = 50.0
DEFAULT_LONG_MOVE_UM = 2000.0
DEFAULT_CHANNEL_GROUP = "Channel"  # useq's

_MAX_RESCUE_RESERVE_S = 3.0
_MAX_FOCUS_LOCK_TIMEOUT_S = 5.0


class HardwareRecord(BaseModel):
    """An immutable record that is stored in a run or returned by the service."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True
    )


class StagePosition(HardwareRecord):
    """Stage coordinates. None is an axis that is not driven."""

    x_um: float | None = None
    y_um: float | None = None
    z_um: float | None = None


class HardwareFocus(HardwareRecord):
    """The settings of a hardware autofocus."""

    device: str | None = None  # the offset motor, or the autofocus itself
    offset: float | None = None  # for positions that have none of their own
    is_continuous: bool = False  # its hold was on when the run was created


class Optics(HardwareRecord):
    """What must not change during a run. None is a value that the devices do not report."""

    shape_px: tuple[int, int]
    pixel_size_um: float | None = None
    objective: str | None = None

    def describe_changes(self, current: "Optics") -> list[str]:
        """Return a sentence for each value that differs in `current`."""
        changes: list[tuple[str, object, object]] = []
        if current.shape_px != self.shape_px:
            changes.append(("image shape", current.shape_px, self.shape_px))
        if self.objective and current.objective != self.objective:
            changes.append(("objective", current.objective, self.objective))
        expected_um, actual_um = self.pixel_size_um, current.pixel_size_um
        if expected_um and not math.isclose(actual_um or 0, expected_um, rel_tol=0.01):
            changes.append(("pixel size in µm", actual_um, expected_um))
        return [
            f"The {name} is {actual or 'unknown'}, but the run began with {expected}. Restore it."
            for name, actual, expected in changes
        ]


@dataclass(frozen=True)
class StageMotion:
    """How the stages may move. Each pair of limits is in either order."""

    settle_s: float = 0.0  # after a move in x and y
    x_limits_um: tuple[float, float] | None = None
    y_limits_um: tuple[float, float] | None = None
    z_limits_um: tuple[float, float] | None = None
    travel_z_um: float | None = None  # held during a move of over `long_move_um`
    long_move_um: float = DEFAULT_LONG_MOVE_UM

    def describe_violation(self, position: StagePosition) -> str | None:
        """Return which coordinate of `position` is outside its limits, if any."""
        for axis, value_um, limits_um in (
            ("x", position.x_um, self.x_limits_um),
            ("y", position.y_um, self.y_limits_um),
            ("z", position.z_um, self.z_limits_um),
        ):
            if value_um is None or limits_um is None:
                continue
            if not min(limits_um) <= value_um <= max(limits_um):
                return f"{axis} = {value_um:g} µm is outside `stage.{axis}_limits_um`"
        return None


@dataclass(frozen=True)
class DeviceSettings:
    """All that the devices need of a plan. It is applied each time that they are loaded."""

    microscope: str  # a built-in name, or the path of a `.cfg` file
    timeout_s: float = DEFAULT_TIMEOUT_S  # for a move or a readout
    max_light_s: float = DEFAULT_MAX_LIGHT_S  # for one frame
    preset: tuple[str, str] | None = None  # a group, or "" for the channel group, and a preset
    shutter: str | None = None  # a preset may select another than the configuration's
    extra_shutters: tuple[str, ...] = ()  # those that a preset opens; a rescue closes them too
    kept_open_shutters: tuple[str, ...] = ()
    exposure_ms: float | None = None
    binning: int | None = None
    roi_px: tuple[int, int, int, int] | None = None  # x, y, width and height
    expected_optics: Optics | None = None
    stage: StageMotion = field(default_factory=StageMotion)
    settle_s: float = DEFAULT_SETTLE_MS / 1000
    hardware_focus: HardwareFocus | None = None
    virtual_clock: bool = False
    virtual_sample: VirtualSample = field(default_factory=VirtualSample)

    @property
    def light_s(self) -> float:
        """The illumination time of one image."""
        return self.settle_s + (self.exposure_ms or 0) / 1000

    @property
    def focus_lock_timeout_s(self) -> float:
        """The longest wait for a hardware autofocus to lock."""
        return min(_MAX_FOCUS_LOCK_TIMEOUT_S, self.timeout_s)

    @property
    def rescue_reserve_s(self) -> float:
        """The part of `max_light_s` that is reserved for closing the shutter after a hang."""
        return min(_MAX_RESCUE_RESERVE_S, 0.3 * self.max_light_s)
