"""Select the network for a frame by comparing the specialists with the general network.

A specialist cannot tell that it misses cells, so it is used only where it detects as much as the
general network does in a sample of the frame.
"""

import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.detections import LOW_CONFIDENCE
from cellsense_live.core.methods import NetworkName
from cellsense_live.detect.mosaic import sample_active_tiles
from cellsense_live.detect.specifications import NETWORKS
from cellsense_live.detect.votes import Candidates

_TILE_DIAMETERS = 6
_BORDER_DIAMETERS = 0.5  # cells nearer to a tile's border are cut, and are not compared
_MIN_PHASE_RATIO = 0.95
_MIN_COMPACT_RATIO = 0.9  # its confidence is lower for the same cells
_MIN_RETAINED_RATIO = 0.8  # lower, so that noise does not change the network during a run
_MAX_WHOLE_CAPACITY = 700  # the frame's area over the square of the diameter, like the next
_MIN_COMPACT_CAPACITY = 1600
_MIN_EVIDENCE = 10  # fewer cells cannot show that a specialist is sufficient
_MIN_COMPACT_ROUNDNESS = 0.42  # the compact network merges touching spread cells


def select_network(
    frame: Image, diameter_px: float, current: NetworkName | None = None
) -> NetworkName:
    """Select the network for a frame.

    Parameters
    ----------
    frame : (rows, columns)
        A validated frame.
    diameter_px : float
        The typical cell diameter.
    current : optional
        The network of the video's earlier frames. It is retained unless it misses cells, and is
        then replaced by "general".

    Returns
    -------
    NetworkName
    """
    if current == "general":
        return current
    tile_px = round(_TILE_DIAMETERS * diameter_px)
    capacity = frame.size / diameter_px**2
    is_mosaic = capacity > _MAX_WHOLE_CAPACITY
    sample = sample_active_tiles(frame, tile_px) if is_mosaic else frame

    def detect_in_sample(network: NetworkName) -> Candidates:
        specification = NETWORKS[network]._replace(border_margin=0)
        output = specification.apply(sample, diameter_px, LOW_CONFIDENCE, frame.size)
        if not is_mosaic:
            return output.cells
        yx = output.scaled.to_frame_coordinates(output.cells.yx)
        margin_px = np.minimum(yx % tile_px, -yx % tile_px).min(axis=1)
        return output.cells.select_where(margin_px > _BORDER_DIAMETERS * diameter_px)

    reference = _measure_evidence(detect_in_sample("general"))
    if current:
        evidence = _measure_evidence(detect_in_sample(current))
        return current if evidence >= _MIN_RETAINED_RATIO * reference - 1 else "general"
    if reference < _MIN_EVIDENCE:
        return "general"
    if capacity >= _MIN_COMPACT_CAPACITY:
        cells = detect_in_sample("compact")
        is_sufficient = _measure_evidence(cells) > _MIN_COMPACT_RATIO * reference
        if is_sufficient and np.median(cells.roundness) >= _MIN_COMPACT_ROUNDNESS:
            return "compact"
    evidence = _measure_evidence(detect_in_sample("phase"))
    return "phase" if evidence > _MIN_PHASE_RATIO * reference else "general"


def _measure_evidence(cells: Candidates) -> float:
    """Return a cell count in which a doubtful cell counts little."""
    return float(cells.confidence @ cells.confidence)
