"""Changes over time in a whole field of view, used by `auto` models of format 1.

These are ratios within one field, so they are invariant to an experiment's overall speed.
"""

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.steps import compute_steps
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.track_grid import divide_or_nan

TEMPORAL_FEATURES = ("field_early_speed", "field_late_speed", "field_growth")


def compute_temporal_features(tracks: Tracks) -> Floats:
    """Compute `TEMPORAL_FEATURES` for one position.

    Parameters
    ----------
    tracks
        All tracks of the position; at least one.

    Returns
    -------
    Floats
        (3,) natural logarithms of the first and last third's speed relative to the overall speed,
        and of the ratio of their cell counts.
    """
    frame = tracks.frame - tracks.frame.min()
    steps = compute_steps(tracks)
    is_step = steps.frame_span == 1
    start_frame, frame_count = frame[is_step] - 1, frame.max() + 1
    frame_totals = np.array(
        [
            np.bincount(start_frame, steps.length_um[is_step], frame_count),
            np.bincount(start_frame, minlength=frame_count),
            np.bincount(frame),
        ]
    )
    window_length = frame_count // 3 + 1
    non_empty = frame_totals[:, frame_totals[2] > 0]
    early, late, overall = (
        part.mean(axis=1)
        for part in (non_empty[:, :window_length], non_empty[:, -window_length:], non_empty)
    )
    path_um, step_counts, cell_counts = np.array([early, late, overall]).T
    speeds = divide_or_nan(path_um, step_counts)
    return np.log(
        np.append(divide_or_nan(speeds[:2], speeds[2]), cell_counts[1] / cell_counts[0]) + 1e-3
    )
