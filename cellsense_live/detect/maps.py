"""The scale at which the networks work, and the layout of the maps that they predict."""

from enum import IntEnum

import numpy as np

NOMINAL_DIAMETER_PX = 32.0
"""Frames are resized so that a typical cell has this diameter."""

STRIDE_PX = 4
"""Input pixels for each pixel of a detection network's maps, along each axis."""

MAP_DIAMETER = NOMINAL_DIAMETER_PX / STRIDE_PX
"""The diameter in map pixels to which sizes are relative, for every detection network."""

CENTRE_SIGMA = 1.3
"""The standard deviation of the Gaussian around each centre, in map pixels."""

SCALE_STRIDE_PX = 16
SCALE_DIAMETERS_PX = 14 * 2 ** (np.arange(13) / 6)
"""The diameters of the scale network's classes from 1 on. Class 0 is "no cell of such a size"."""


class Channel(IntEnum):
    """The maps of a detection network. Each describes the cell at its pixel."""

    CENTRE = 0  # logit of a Gaussian around each centre
    DY = 1  # offset to the centre, in map pixels
    DX = 2
    LOG_SIZE = 3  # logarithm of the diameter over MAP_DIAMETER
    ROUNDNESS = 4
    FOREGROUND = 5  # the first of stride**2 logits, in row-major order; not in "compact"


CHANNEL_COUNT = Channel.FOREGROUND + STRIDE_PX**2
