"""The cells found in one frame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.methods import NetworkName

HIGH_CONFIDENCE = 0.5
"""The confidence from which a detection counts as a cell, for every method."""

LOW_CONFIDENCE = 0.2
"""The confidence from which a detection may continue a track that expects a cell there."""

MAX_UNEXPLAINED_FRACTION = 0.5
"""Above this `Detections.unexplained_fraction`, the detections do not represent the frame."""


@dataclass(frozen=True)
class Detections:
    """n cells, in pixels of the frame; (0, 0) is the centre of its first pixel."""

    yx: Floats  # (n, 2) sub-pixel centres, row before column
    confidence: Floats  # (n,) 0 to 1; at least HIGH_CONFIDENCE unless `doubtful` was set
    size_px: Floats  # (n,) diameter of the disc with the cell's area
    roundness: Floats  # (n,) 0 to 1; near 1 for a rounded-up cell, NaN if the method cannot tell
    diameter_px: float | None  # typical diameter, given or estimated; None if no cell showed it
    make_labels: Callable[[], Ints] = field(repr=False)
    unexplained_fraction: float = 0.0  # 0 to 1: of the area with cell-like texture, the part missed
    network: NetworkName | None = None  # which one made these, if the method is "network"

    def __len__(self) -> int:
        return len(self.yx)

    @cached_property
    def labels(self) -> Ints:
        """The frame's instance mask: 0 is background, i + 1 is cell i. Made on first use."""
        return self.make_labels()
