"""Properties of a recording at its start, which a treatment has had no time to change."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from cellsense_live.core.tracks import Tracks

START_FRAME_COUNT = 3

_MIN_CELL_COUNT = 3  # per frame; fewer cells span no area


class Covariate(NamedTuple):
    """A positive quantity that can change a measure without any treatment."""

    label: str
    min_ratio: float  # a smaller ratio between two conditions explains no result


COVARIATES = {
    "focus": Covariate("focus", 1.1),
    "brightness": Covariate("brightness", 1.2),
    "image_noise": Covariate("image noise", 1.25),
    "density": Covariate("cell density", 1.25),
    # Measured over the whole recording, and only for models whose features depend on them:
    "localisation_noise": Covariate("localisation noise or stage jitter", 1.1),
    "track_length": Covariate("track length", 1.5),
}


def measure_covariates(tracks: Tracks, imaging: Mapping[str, float]) -> dict[str, float]:
    """Return the known `COVARIATES` of one position.

    Parameters
    ----------
    tracks
        The position's tracks from its first frame. They give `density`, in cells per mm² of their
        bounding box, as imported tracks have no field size.
    imaging
        The covariates that were measured on the images.
    """
    densities = []
    for frame in np.flatnonzero(np.bincount(tracks.frame))[:START_FRAME_COUNT]:
        yx_um = tracks.yx_um[tracks.frame == frame]
        count, box_mm2 = len(yx_um), np.ptp(yx_um, axis=0).prod() / 1e6
        if count >= _MIN_CELL_COUNT and box_mm2 > 0:
            # The range of n uniform points covers (n - 1) / (n + 1) of each axis.
            densities.append(count / box_mm2 * ((count - 1) / (count + 1)) ** 2)
    return {**imaging, "density": float(np.median(densities))} if densities else dict(imaging)


def pool_covariates(positions: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return a well's covariates: the geometric mean over the `positions` that have each."""
    return {
        name: geometric_mean(values)
        for name in COVARIATES
        if (values := [position[name] for position in positions if name in position])
    }
