"""The shipped detection networks, and how each is applied to a frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.methods import NetworkName
from cellsense_live.detect.inference import predict_maps, predict_mirror_average
from cellsense_live.detect.maps import NOMINAL_DIAMETER_PX, STRIDE_PX, Channel
from cellsense_live.detect.scaling import (
    COARSE_CONTRAST,
    GENERAL_CONTRAST,
    ContrastRule,
    ScaledImage,
    rescale_image,
    standardize_contrast,
)
from cellsense_live.detect.votes import Candidates, count_votes
from cellsense_live.detect.weight_files import COMPACT_WEIGHTS, DETECTION_WEIGHTS, PHASE_WEIGHTS

_TARGET_PIXEL_COUNT = 850_000  # of a network's input, where its range of diameters allows
_MAX_AVERAGED_CAPACITY = 3800  # the area of all views over the square of the diameter
_MIN_AVERAGED_DOUBT = 0.075


class NetworkOutput(NamedTuple):
    """What a network predicts for a frame. `cells` are in pixels of `scaled`."""

    scaled: ScaledImage
    pixels: Image  # the network's input
    input_diameter_px: float
    maps: Floats
    cells: Candidates


class NetworkSpecification(NamedTuple):
    """A weight file, with the preparation and the thresholds that belong to it."""

    weights_path: Path
    stride_px: int
    diameter_range_px: tuple[float, float]  # of cells in its input
    contrast_rule: ContrastRule
    threshold_mass: float  # see `count_votes`; it gives the best F1 on validation images
    border_margin: float  # in diameters; confidence falls to 0 towards the border within it

    def apply(
        self, frame: Image, diameter_px: float, min_confidence: float, area_px: int | None = None
    ) -> NetworkOutput:
        """Run the network, and on mirror images too if `frame` is small and the result doubtful.

        If `frame` is only a sample, `area_px` is the size of the whole frame.
        """
        target_px = diameter_px * np.sqrt(_TARGET_PIXEL_COUNT / (area_px or frame.size))
        input_diameter_px = float(np.clip(target_px, *self.diameter_range_px))
        scaled = rescale_image(frame, input_diameter_px / diameter_px)
        pixels = standardize_contrast(scaled.pixels, self.contrast_rule)
        maps = predict_maps(self.weights_path, pixels, self.stride_px)
        cells = count_votes(maps, self.stride_px, self.threshold_mass)
        view_count = 1 if area_px else int(_MAX_AVERAGED_CAPACITY * diameter_px**2 / frame.size)
        if view_count > 1 and len(maps) > Channel.FOREGROUND and cells.doubt > _MIN_AVERAGED_DOUBT:
            maps = predict_mirror_average(
                self.weights_path, pixels, self.stride_px, maps, view_count
            )
            cells = count_votes(maps, self.stride_px, self.threshold_mass)
        if self.border_margin:
            cells = cells.suppress_border(pixels.shape, self.border_margin * input_diameter_px)
        cells = cells.select_where(cells.confidence >= min_confidence)
        return NetworkOutput(scaled, pixels, input_diameter_px, maps, cells)


NETWORKS: dict[NetworkName, NetworkSpecification] = {
    "general": NetworkSpecification(
        DETECTION_WEIGHTS, STRIDE_PX, (NOMINAL_DIAMETER_PX,) * 2, GENERAL_CONTRAST, 0.40, 0
    ),
    "phase": NetworkSpecification(PHASE_WEIGHTS, 2, (16, 16), COARSE_CONTRAST, 0.45, 0.35),
    "compact": NetworkSpecification(COMPACT_WEIGHTS, 2, (10, 13), COARSE_CONTRAST, 0.45, 0.35),
}
