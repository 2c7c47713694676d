"""The lamp and stages of the virtual microscopes. `.cfg` files import these classes by name."""

from pymmcore_plus.experimental.unicore import (
    ShutterDevice,
    SimpleCameraDevice,
    StageDevice,
    XYStageDevice,
)

from cellsense_hardware.virtual.rig_state import RIG_STATE

DEFAULT_EXPOSURE_MS = 10.0


class Lamp(ShutterDevice):
    def get_open(self) -> bool:
        return RIG_STATE.is_lamp_on

    def set_open(self, open: bool) -> None:
        RIG_STATE.is_lamp_on = open


class Camera(SimpleCameraDevice):
    exposure_ms = DEFAULT_EXPOSURE_MS

    def get_exposure(self) -> float:
        return self.exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self.exposure_ms = exposure


class _InstantStage:
    """A stage that arrives at once, and whose origin is fixed."""

    def home(self) -> None:
        raise NotImplementedError("A virtual stage has a fixed origin.")

    def stop(self) -> None:
        """Do nothing: the stage is never moving."""

    set_origin = set_origin_x = set_origin_y = home


class Stage(_InstantStage, XYStageDevice):
    def get_position_um(self) -> tuple[float, float]:
        return RIG_STATE.x_um, RIG_STATE.y_um

    def set_position_um(self, x: float, y: float) -> None:
        RIG_STATE.x_um, RIG_STATE.y_um = x, y


class Focus(_InstantStage, StageDevice):
    def get_position_um(self) -> float:
        return RIG_STATE.z_um

    def set_position_um(self, val: float) -> None:
        RIG_STATE.z_um = val
