"""The cell diameter of a position, from its first frames."""

import numpy as np

from cellsense_live.core.arrays import Checkpoint
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections

MIN_FRAME_COUNT, MAX_FRAME_COUNT = 3, 5
MIN_CELL_COUNT = 50
_CHECKPOINT_KEY = "diameter.estimates"


class DiameterEstimator:
    """The given diameter, or else the median of the estimates from the first frames with cells."""

    def __init__(
        self, given_um: float | None, pixel_size_um: float, checkpoint: Checkpoint
    ) -> None:
        self._given_um, self._pixel_size_um = given_um, pixel_size_um
        # One row for each frame: the diameter in µm, and the cell count.
        self._estimates = checkpoint[_CHECKPOINT_KEY] if checkpoint else np.zeros((0, 2))

    @property
    def is_final(self) -> bool:
        """Whether later frames leave `diameter_um` unchanged."""
        frame_count, cell_count = len(self._estimates), self._estimates[:, 1].sum()
        required_count = MIN_FRAME_COUNT if cell_count >= MIN_CELL_COUNT else MAX_FRAME_COUNT
        return self._given_um is not None or frame_count >= required_count

    @property
    def diameter_um(self) -> float | None:
        """None until a frame has shown a cell."""
        if self._given_um is not None or not len(self._estimates):
            return self._given_um
        diameters_um, cell_counts = self._estimates.T
        return float(np.quantile(diameters_um, 0.5, weights=cell_counts, method="inverted_cdf"))

    @property
    def checkpoint(self) -> Checkpoint:
        """The estimates so far."""
        return {_CHECKPOINT_KEY: self._estimates}

    def add_estimate(self, detections: Detections) -> bool:
        """Add a frame that was detected with no given diameter. Return False if it has no cell."""
        cell_count = np.count_nonzero(detections.confidence >= HIGH_CONFIDENCE)
        if not cell_count or not detections.diameter_px:
            return False
        diameter_um = float(f"{detections.diameter_px * self._pixel_size_um:.4g}")
        self._estimates = np.vstack([self._estimates, (diameter_um, float(cell_count))])
        return True
