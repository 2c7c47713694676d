"""The growth rate of one position, from its cell counts."""

import numpy as np

from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.measures import Measure
from cellsense_live.motility.denoised_motion import Estimate

_MIN_DURATION_S = 1800.0  # over a shorter time, counting noise dominates
_SEGMENT_COUNT = 8


def estimate_growth(window: FieldOfView) -> dict[Measure, Estimate]:
    """Estimate doublings per day, as the slope of the log2 cell count.

    Excluded tracks count: a user excludes a track for its path, which would otherwise read as the
    birth or loss of a cell. A frame without cells is a gap, as it is more likely dark than empty.

    Returns
    -------
    dict[Measure, Estimate]
        Empty for a window of under 30 minutes. The standard error treats the count as a random
        walk, as cells enter and leave the field.
    """
    tracks = window.tracks
    counts = np.bincount(tracks.frame)
    has_cells = counts > 0
    time_s = np.bincount(tracks.frame, tracks.time_s)[has_cells] / counts[has_cells]
    if np.ptp(time_s) < _MIN_DURATION_S:
        return {}
    excluded_time_s = np.sort(window.excluded_time_s)
    first, last = np.searchsorted(excluded_time_s, [time_s - 1e-3, time_s + 1e-3])
    counts = counts[has_cells] + last - first
    days, doublings = (time_s - time_s.mean()) / 86_400, np.log2(counts)
    slope = float(days @ (doublings - doublings[0]) / (days @ days))

    bounds = np.unique(np.linspace(0, len(days) - 1, _SEGMENT_COUNT + 1).round().astype(int))
    increments = np.diff((doublings - slope * days)[bounds])
    standard_error = float(np.sqrt(increments @ increments) / np.ptp(days))
    return {"growth": Estimate(slope, float(counts.sum()), standard_error)}
