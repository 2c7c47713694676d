"""The camera's exposure, binning and region of interest, and the optics that set the scale."""

import math
import re
from contextlib import suppress

from pymmcore_plus import CMMCorePlus, DeviceType

from cellsense_hardware.devices.settings import Optics

_OBJECTIVE_NAME = re.compile("objective|nosepiece", re.IGNORECASE)


def apply_exposure(core: CMMCorePlus, exposure_ms: float | None) -> None:
    """Set `exposure_ms`, unless it is None. Raises RuntimeError if the camera reports another."""
    if exposure_ms is None:
        return
    with suppress(Exception):
        core.setExposure(exposure_ms)
    if not math.isclose(core.getExposure(), exposure_ms, rel_tol=0.1, abs_tol=0.1):
        raise RuntimeError(f"The camera does not accept an exposure of {exposure_ms:g} ms.")


def apply_binning(core: CMMCorePlus, binning: int | None) -> None:
    """Set `binning`, unless it is None. Adapters spell a factor of 2 as "2" or as "2x2"."""
    if binning is None:
        return
    camera, spellings = core.getCameraDevice(), (str(binning), f"{binning}x{binning}")
    allowed_values: list[str] = []
    with suppress(Exception):
        allowed_values = [str(v) for v in core.getAllowedPropertyValues(camera, "Binning") or ()]
        value = next((value for value in allowed_values if value in spellings), binning)
        core.setProperty(camera, "Binning", value)
        core.waitForDevice(camera)
    has_binning = core.hasProperty(camera, "Binning")
    if (str(core.getProperty(camera, "Binning")) if has_binning else "1") not in spellings:
        raise RuntimeError(
            f"The camera does not accept `camera.binning` {binning}. "
            f"It has: {', '.join(allowed_values) or '1'}."
        )


def apply_roi(core: CMMCorePlus, roi_px: tuple[int, int, int, int] | None) -> None:
    """Set the (x, y, width, height) `roi_px`, unless it is None. A camera may round it."""
    if roi_px is None:
        return
    core.clearROI()
    x, y, width, height = roi_px
    sensor_size = core.getImageWidth(), core.getImageHeight()
    if x + width > sensor_size[0] or y + height > sensor_size[1]:
        raise RuntimeError(
            f"`camera.roi_px` {list(roi_px)} exceeds the image of {sensor_size[0]} × "
            f"{sensor_size[1]} pixels. Give x, y, width and height after binning."
        )
    core.setROI(core.getCameraDevice(), *roi_px)  # without a label, it skips a Python camera
    if (core.getImageWidth(), core.getImageHeight()) == sensor_size != (width, height):
        raise RuntimeError(f"The camera ignores `camera.roi_px` {list(roi_px)}. Remove it.")


def read_optics(core: CMMCorePlus) -> Optics:
    """Return the current image shape, pixel size and objective."""
    turrets = [
        label
        for label in core.getLoadedDevicesOfType(DeviceType.State)
        if _OBJECTIVE_NAME.search(f"{label} {core.getDeviceName(label)}")
    ]
    return Optics(
        shape_px=(core.getImageHeight(), core.getImageWidth()),
        pixel_size_um=core.getPixelSizeUm() or None,
        objective=", ".join(core.getStateLabel(label) for label in sorted(turrets)) or None,
    )
