"""What the devices report about themselves and about one exposure."""

from dataclasses import dataclass

from cellsense_hardware.devices.settings import HardwareRecord, Optics, StagePosition
from cellsense_live.core.arrays import Image


class DeviceInfo(HardwareRecord):
    """The properties of a microscope when it is opened."""

    shape_px: tuple[int, int]
    bytes_per_pixel: int
    pixel_size_um: float | None
    exposure_ms: float
    shutter: str | None
    has_xy: bool
    has_z: bool
    place: StagePosition
    still_lit: bool = False
    problems: tuple[str, ...] = ()  # settings that the devices refused
    notes: tuple[str, ...] = ()
    preset: tuple[str, str] | None = None  # the group and name of the applied channel preset
    extra_shutters: tuple[str, ...] = ()  # those that open and close with `shutter`
    objective: str | None = None
    is_holding_focus: bool = False

    @property
    def optics(self) -> Optics:
        """The properties that must not change during a run."""
        return Optics(
            shape_px=self.shape_px, pixel_size_um=self.pixel_size_um, objective=self.objective
        )


@dataclass(frozen=True)
class ExposureResult:
    """One period of illumination, and its image."""

    started_monotonic_s: float  # see `clock.get_monotonic_s`
    light_s: float
    error: str | None = None
    is_shutter_stuck: bool = False
    image: Image | None = None  # None if there is an error
