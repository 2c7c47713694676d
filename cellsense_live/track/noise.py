"""Localisation noise: the standard deviation σ of the position error along one axis.

An error in one position lengthens one step and shortens the next, so it adds -σ² per axis to the
lag-1 autocovariance of steps. The persistence of the cells also contributes, and is extrapolated
from lags 2 and 3, whose steps share no position.
"""

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.tracks import Tracks
from cellsense_live.track.step_moments import sum_step_products

MIN_PAIR_COUNT = 10
_MAX_DECAY = 3.0  # bounds the ratio of lag 2 to lag 3, which is unstable where both are near 0


def estimate_localisation_noise_um(tracks: Tracks) -> float:
    """Estimate the error that is independent between frames, from all steps of `tracks`.

    Returns
    -------
    float
        σ in µm; 0 if there are fewer than `MIN_PAIR_COUNT` pairs of steps at lag 3.
    """
    counts, sums = sum_step_products(tracks, 3, np.zeros(len(tracks.frame), np.int64), 1)[0]
    if counts.min() < MIN_PAIR_COUNT:
        return 0.0
    return float(np.sqrt(solve_for_noise_um2((sums / counts)[None])[0] / 4))


def solve_for_noise_um2(covariance: Floats) -> Floats:
    """Return the noise's contribution 4σ² to the mean squared displacement.

    Parameters
    ----------
    covariance
        (g, at least 4) mean dot products of steps in µm², from lag 0.

    Returns
    -------
    Floats
        (g,) in µm².
    """
    lag0, lag1, lag2, lag3 = covariance[:, :4].T
    decay = np.where(lag3 > 0, np.clip(lag2 / np.maximum(lag3, 1e-30), 1, _MAX_DECAY), 1)
    noise_um2: Floats = np.clip(2 * (np.maximum(lag2, 0) * decay - lag1), 0, lag0)
    return noise_um2
