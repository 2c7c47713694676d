"""The closure of a scratch wound over time."""

import numpy as np

from cellsense_live.core.arrays import Floats

_MIN_OPEN_FRACTION = 0.1  # below it the edges have met, and closure is no longer linear
_MIN_DURATION_S = 1800.0


def estimate_closure_rate(time_s: Floats, sizes: Floats) -> float:
    """Return the loss of (f,) wound `sizes` per hour until 90% closure; NaN under 30 minutes."""
    is_closed = sizes < _MIN_OPEN_FRACTION * sizes[:1]
    count = int(is_closed.argmax()) + 1 if is_closed.any() else len(sizes)
    if count < 2 or time_s[-1] - time_s[0] < _MIN_DURATION_S:
        return np.nan
    return -float(np.polyfit(time_s[:count] / 3600, sizes[:count], 1)[0])


def find_half_closure_h(time_s: Floats, sizes: Floats) -> float:
    """Return the hours until (f,) `sizes` first reach half of the first; NaN if they have not."""
    is_half_closed = (sizes <= sizes[:1] / 2) & (sizes[:1] > 0)
    if not is_half_closed.any():
        return np.nan
    rows = is_half_closed.argmax() - np.arange(2)
    return float(np.interp(sizes[0] / 2, sizes[rows], time_s[rows]) - time_s[0]) / 3600
