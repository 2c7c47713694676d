"""The interaction force of the cell motion sensors paper, and track splitting at its minima."""

from itertools import pairwise

import numpy as np
from numba import njit
from scipy.ndimage import minimum_filter1d

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.track_grid import compute_norm

MIN_SUB_TRACK_STEPS = 8
"""The minimum step count of a sub-track."""

_CUTOFF_DISTANCE = 6.0  # in cell diameters; the force there is 1e-15 of that at contact


def compute_interaction_force(
    tracks: Tracks, cluster_ids: Ints, *, cell_diameter_um: float
) -> Floats:
    """Compute the magnitude of the interaction force at each observation.

    It is the summed gradient of potentials `-exp(-(r / diameter)²)` µm²/min around the other cells
    of the track's cluster, or around all other cells for a track in no cluster.

    Parameters
    ----------
    tracks
        k tracks with n observations.
    cluster_ids
        (k,) cluster of each track; negative for none.
    cell_diameter_um
        Width of the potentials, in µm.

    Returns
    -------
    Floats
        (n,) magnitudes in µm/min.
    """
    if len(tracks) < 2:
        return np.zeros(len(tracks.frame))
    y, x = tracks.yx_um.T / cell_diameter_um
    # Frames are offset along y by more than the cutoff, so one sweep covers all of them.
    sweep = y + (tracks.frame - tracks.frame.min()) * (np.ptp(y) + 2 * _CUTOFF_DISTANCE)
    order = np.argsort(sweep)
    cluster = np.repeat(cluster_ids.astype(np.int64), tracks.lengths)
    force_yx = np.zeros((2, len(order)))
    _accumulate_forces(sweep[order], y[order], x[order], cluster[order], force_yx)
    force = np.empty(len(order))
    force[order] = compute_norm(*force_yx) * 2 / cell_diameter_um
    return force


def find_cut_points(force: Floats) -> list[int]:
    """Find the local force minima at which one track is split.

    A minimum is taken over a sixth of the track, and must be below the first decile. Of two cuts
    that would leave fewer than `MIN_SUB_TRACK_STEPS` steps between them, the lower is kept.

    Parameters
    ----------
    force
        (n,) force at each observation of the track.

    Returns
    -------
    list[int]
        Ascending observation indices.
    """
    last_index = len(force) - 1
    if last_index < 2 * MIN_SUB_TRACK_STEPS or not force.any():
        return []
    is_minimum = force == minimum_filter1d(force, len(force) // 6 | 1, mode="nearest")
    is_minimum[1:] &= force[1:] < force[:-1]  # a flat minimum counts once
    candidates = np.flatnonzero(is_minimum & (force < np.quantile(force, 0.1)))
    boundaries = [0, last_index]
    for point in candidates[np.argsort(force[candidates], kind="stable")].tolist():
        if all(abs(point - boundary) >= MIN_SUB_TRACK_STEPS for boundary in boundaries):
            boundaries.append(point)
    return sorted(boundaries[2:])


def split_tracks(tracks: Tracks, force: Floats, selected: Bools) -> tuple[Tracks, Ints]:
    """Split tracks at their force minima. Adjacent sub-tracks share the observation at the cut.

    Parameters
    ----------
    tracks
        k tracks with n observations.
    force
        (n,) result of `compute_interaction_force`.
    selected
        (k,) the tracks to split.

    Returns
    -------
    sub_tracks
        s sub-tracks, whose `parent_ids` are the IDs of their tracks.
    track_index
        (s,) index in `tracks` of each sub-track's track.
    """
    segments: list[tuple[int, int, int]] = []
    for track in np.flatnonzero(selected).tolist():
        start, stop = tracks.starts[track : track + 2].tolist()
        boundaries = [start, *(start + cut for cut in find_cut_points(force[start:stop])), stop - 1]
        segments += [(track, first, last + 1 - first) for first, last in pairwise(boundaries)]
    track_index, first, count = np.array(segments, np.int64).reshape(-1, 3).T
    starts = np.append(0, np.cumsum(count))
    rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], count)
    observations = tracks.frame[rows], tracks.time_s[rows], tracks.yx_um.take(rows, axis=0)
    return Tracks(
        np.arange(len(track_index)), tracks.ids[track_index], starts, *observations
    ), track_index


@njit(cache=True, nogil=True)
def _accumulate_forces(sweep: Floats, y: Floats, x: Floats, cluster: Ints, out: Floats) -> None:
    stop = 0
    for i in range(len(sweep)):
        while stop < len(sweep) and sweep[stop] < sweep[i] + _CUTOFF_DISTANCE:
            stop += 1
        for other in range(i + 1, stop):
            j = np.uint64(other)
            dy, dx = y[j] - y[i], x[j] - x[i]
            square = dy * dy + dx * dx
            if square < _CUTOFF_DISTANCE * _CUTOFF_DISTANCE:
                strength = np.exp(-square)
                if cluster[i] < 0 or cluster[i] == cluster[j]:
                    out[0, i] += dy * strength
                    out[1, i] += dx * strength
                if cluster[j] < 0 or cluster[i] == cluster[j]:
                    out[0, j] -= dy * strength
                    out[1, j] -= dx * strength
