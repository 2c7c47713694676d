"""The entry point of detection, and the registry of detectors."""

from functools import partial
from numbers import Real
from typing import Protocol, get_args

import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.detections import HIGH_CONFIDENCE, LOW_CONFIDENCE, Detections
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.methods import DEFAULT_DETECTOR, DetectorName, NetworkName
from cellsense_live.detect.coverage import measure_unexplained_fraction
from cellsense_live.detect.diameter import TYPICAL_DIAMETER_UM, estimate_diameter
from cellsense_live.detect.frames import validate_frame
from cellsense_live.detect.hough import detect_circles
from cellsense_live.detect.maps import NOMINAL_DIAMETER_PX
from cellsense_live.detect.network import detect_with_network
from cellsense_live.detect.scaling import rescale_image, standardize_contrast

MIN_DIAMETER_PX = 4.0
MAX_DIAMETER_PX = 2000.0
_MAX_CELL_CAPACITY = 500_000  # the frame's area over the square of the diameter


class Detector(Protocol):
    """A method of detection. Its result depends on its arguments alone, and it is thread-safe."""

    def __call__(self, frame: Image, diameter_px: float, min_confidence: float) -> Detections:
        """Return the cells of about `diameter_px` in a validated `frame`."""


DETECTORS: dict[DetectorName, Detector] = {"network": detect_with_network, "hough": detect_circles}


def detect_cells(
    image: Image,
    *,
    diameter_px: float | None = None,
    pixel_size_um: float | None = None,
    method: DetectorName = DEFAULT_DETECTOR,
    network: NetworkName | None = None,
    doubtful: bool = False,
) -> Detections:
    """Detect the cells in one frame of brightfield, phase contrast, DIC or quantitative phase.

    Parameters
    ----------
    image : (rows, columns) or (rows, columns, RGB) array of any numeric type
    diameter_px : float, optional
        The diameter of the disc with a typical cell's area. If omitted it is estimated, and the
        result reports it: pass that for a video's later frames, to treat them all alike.
    pixel_size_um : float, optional
        Helps to estimate the diameter.
    method : {"network", "hough"}
        "hough" is the papers' circle detector.
    network : {"general", "phase", "compact"}, optional
        By default it is selected for this frame, and the result reports it. Pass that for a
        video's later frames too.
    doubtful : bool
        Include the detections of low confidence, which only a tracker should use.

    Returns
    -------
    Detections
        Centres, sizes and, on first use, an instance mask.
    """
    if not isinstance(method, str) or method not in DETECTORS:
        raise CellSenseError(f"Expected method to be one of {list(DETECTORS)}, but got {method!r}.")
    if network not in (None, *get_args(NetworkName)):
        raise CellSenseError(
            f"Expected network to be one of {get_args(NetworkName)}, but got {network!r}."
        )
    frame = validate_frame(image)
    if diameter_px is None:
        diameter_px = estimate_diameter([frame], pixel_size_um)
    else:
        diameter_px = _validate_diameter(diameter_px)
    if diameter_px is None or min(frame.shape) < diameter_px / 2:
        return _create_empty_result(frame, diameter_px, pixel_size_um)
    if (capacity := frame.size / diameter_px**2) > _MAX_CELL_CAPACITY:
        raise CellSenseError(
            f"A frame may have room for {_MAX_CELL_CAPACITY:,} cells, but {frame.shape} pixels "
            f"have room for {capacity:,.0f} of {diameter_px:.3g} pixels across. "
            "Check the cell diameter and the pixel size, or cut the frame into parts."
        )
    detect = DETECTORS[method]
    if network and method == "network":
        detect = partial(detect_with_network, network=network)
    return detect(frame, diameter_px, LOW_CONFIDENCE if doubtful else HIGH_CONFIDENCE)


def _create_empty_result(
    frame: Image, diameter_px: float | None, pixel_size_um: float | None
) -> Detections:
    """Return no cells. Texture that showed no diameter is measured at a typical cell's scale."""
    shape, empty, unexplained_fraction = frame.shape, np.empty(0), 0.0
    if diameter_px is None:
        typical_px = TYPICAL_DIAMETER_UM / pixel_size_um if pixel_size_um else NOMINAL_DIAMETER_PX
        scaled = rescale_image(frame, min(NOMINAL_DIAMETER_PX / typical_px, 1))
        unexplained_fraction = measure_unexplained_fraction(
            standardize_contrast(scaled.pixels), NOMINAL_DIAMETER_PX, np.empty((0, 2)), empty
        )
    return Detections(
        yx=np.empty((0, 2)),
        confidence=empty,
        size_px=empty,
        roundness=empty,
        diameter_px=diameter_px,
        make_labels=lambda: np.zeros(shape, np.int32),
        unexplained_fraction=unexplained_fraction,
    )


def _validate_diameter(diameter_px: object) -> float:
    if isinstance(diameter_px, Real) and MIN_DIAMETER_PX <= float(diameter_px) <= MAX_DIAMETER_PX:
        return float(diameter_px)
    raise CellSenseError(
        f"Expected a cell diameter of {MIN_DIAMETER_PX:g} to {MAX_DIAMETER_PX:g} pixels, but got "
        f"{diameter_px!r} pixels. Check the cell diameter and the pixel size, or omit the "
        "diameter to have it estimated."
    )
