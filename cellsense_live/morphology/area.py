"""The mean area of a position's cells."""

import numpy as np

from cellsense_live.core.tracks import Tracks


def estimate_mean_area(tracks: Tracks) -> tuple[float, float | None] | None:
    """Average the area over all observations.

    Parameters
    ----------
    tracks
        The tracks of live cells.

    Returns
    -------
    tuple or None
        The mean in µm², and its standard error with tracks as the sampling units, which is None
        for a single track. None if there are no areas.
    """
    if tracks.area_um2 is None or not len(tracks):
        return None
    sums_um2 = np.add.reduceat(tracks.area_um2, tracks.starts[:-1], dtype=np.float64)
    mean_um2 = float(sums_um2.sum() / len(tracks.frame))
    if len(tracks) < 2:
        return mean_um2, None
    residuals = sums_um2 - mean_um2 * tracks.lengths
    return mean_um2, float(residuals.std(ddof=1) * np.sqrt(len(tracks)) / len(tracks.frame))
