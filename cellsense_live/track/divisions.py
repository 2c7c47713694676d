"""Distinguishes a division from a cell that appears next to another.

A dividing cell rounds up, and leaves two cells of equal size on either side of its position. A
detector may merge them until they have spread again, so the peak roundness decays slowly.
"""

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import NO_PARENT
from cellsense_live.track.appearance import ROUNDNESS, SIZE
from cellsense_live.track.assignment import solve_assignment
from cellsense_live.track.neighbours import NO_INDEX, find_nearest
from cellsense_live.track.point_registration import upper_median
from cellsense_live.track.track_state import TENTATIVE_ID, VELOCITY_RATE, ActiveTracks

MIN_CYCLE_S = 5 * 3600
ROUNDNESS_DECAY_S = 3 * 3600
MAX_DAUGHTER_DISTANCE = 2.0  # in diameters, when the daughters are first detected separately
WEIGHTS = np.array([-0.2, -7.0, -8.0, 5.0, 10.5])  # log odds, by regression on simulated cells


def update_shape_history(tracks: ActiveTracks, appearance: Floats, elapsed_s: Floats) -> None:
    """Update `lagged_size` and `peak_roundness` of n tracks, before their `appearance` is updated.

    `appearance` (n, f) is that of the new detections, `elapsed_s` (n,) after the previous ones.
    """
    tracks.lagged_size += 0.3 * (tracks.appearance[:, SIZE] - tracks.lagged_size)
    decayed = tracks.peak_roundness * np.exp(-elapsed_s / ROUNDNESS_DECAY_S)
    tracks.peak_roundness = np.maximum(decayed, appearance[:, ROUNDNESS])


def find_divisions(
    tracks: ActiveTracks, new_rows: Ints, *, diameter: float, interval_s: float
) -> tuple[Ints, Ints]:
    """Pair newly confirmed tracks with the tracks from which they divided.

    Parameters
    ----------
    tracks
        The active tracks, after linking the current frame.
    new_rows : (m,)
        The rows of the tracks that are confirmed in this frame.
    diameter
        The typical cell diameter, in the unit of `tracks.yx`.
    interval_s
        The frame interval.

    Returns
    -------
    mother_rows : (j,)
        The tracks that were linked to one daughter.
    sister_rows : (j,)
        The other daughters, a subset of `new_rows`.
    """
    age_s = (tracks.last_time - tracks.first_time) * interval_s
    is_mature = (tracks.parent_ids == NO_PARENT) | (age_s > MIN_CYCLE_S)
    is_established = (tracks.ids != TENTATIVE_ID) & (tracks.observation_count >= 3)
    eligible_rows = np.flatnonzero(is_mature & is_established & (tracks.miss_count == 0))
    neighbours, squared = find_nearest(
        tracks.yx[eligible_rows], tracks.yx[new_rows], 3, MAX_DAUGHTER_DISTANCE * diameter
    )
    new_index, rank = np.nonzero(neighbours != NO_INDEX)
    mothers = tracks.take(eligible_rows[neighbours[new_index, rank]])
    sisters = tracks.take(new_rows[new_index])
    features = _compute_features(mothers, sisters, diameter, upper_median(tracks.peak_roundness))
    costs = np.full(squared.shape, np.inf)
    costs[new_index, rank] = -WEIGHTS @ features
    mother_index = solve_assignment(neighbours, costs, len(eligible_rows))
    is_division = mother_index != NO_INDEX
    return eligible_rows[mother_index[is_division]], new_rows[is_division]


def _compute_features(
    mothers: ActiveTracks, sisters: ActiveTracks, diameter: float, typical_roundness: float
) -> Floats:
    """Return (5, j): intercept, asymmetry, size difference, shrinkage and recent rounding."""
    half_separation = (sisters.yx - mothers.yx) / 2
    # The mother's position one frame ago, or several if the sister was confirmed late.
    displacements = mothers.last_step, mothers.velocity / VELOCITY_RATE
    centre_offset = np.min([np.hypot(*(half_separation + d).T) for d in displacements], axis=0)
    return np.array(
        [
            np.ones(len(mothers)),
            centre_offset / (np.hypot(*half_separation.T) + 0.1 * diameter),
            np.abs(mothers.appearance[:, SIZE] - sisters.appearance[:, SIZE]),
            np.clip(mothers.lagged_size - sisters.appearance[:, SIZE], 0, 0.25),
            mothers.peak_roundness - typical_roundness,
        ]
    )
