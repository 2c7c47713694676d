"""Steps between consecutive observations of a track, and the mean speed over steps."""

from typing import NamedTuple

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import Tracks


class TrackSteps(NamedTuple):
    """The step that ends at each of n observations. All values are 0 at a track's first."""

    length_um: Floats  # (n,)
    duration_s: Floats  # (n,)
    frame_span: Ints  # (n,) 1 between consecutive frames, more across a gap


def compute_steps(tracks: Tracks) -> TrackSteps:
    """Compute the length, duration and frame span of every step.

    Parameters
    ----------
    tracks
        Tracks with n observations in total.

    Returns
    -------
    TrackSteps
        (n,) arrays, aligned with the observations. The caller may modify them.
    """
    dy, dx, duration_s, frame_span = (
        np.diff(values, prepend=values[:1])
        for values in (*tracks.yx_um.T, tracks.time_s, tracks.frame)
    )
    steps = TrackSteps(np.sqrt(dy * dy + dx * dx), duration_s, frame_span)
    for values in steps:
        values[tracks.starts[:-1]] = 0
    return steps


def compute_mean_speed_um_min(steps: TrackSteps, group_index: Ints, group_count: int) -> Floats:
    """Compute the path length over the duration of each group of steps.

    Parameters
    ----------
    steps
        n steps.
    group_index
        (n,) group of each step, such as its track or its frame.
    group_count
        The number of groups.

    Returns
    -------
    Floats
        (group_count,) speeds in µm/min; NaN for a group whose total duration is 0.
    """
    path_um = np.bincount(group_index, steps.length_um, group_count)
    duration_s = np.bincount(group_index, steps.duration_s, group_count)
    return path_um / np.where(duration_s > 0, duration_s, np.nan) * 60


def exclude_gaps(steps: TrackSteps) -> TrackSteps:
    """Return `steps` with all values set to 0 for the steps that span a gap."""
    is_consecutive = steps.frame_span == 1
    return TrackSteps(
        steps.length_um * is_consecutive,
        steps.duration_s * is_consecutive,
        steps.frame_span * is_consecutive,
    )
