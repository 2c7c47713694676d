"""Sums over steps and displacements, by group, from which motion and noise are estimated.

Each term is assigned to the observation at which it ends, so sums by frame use no later frame.
"""

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import Tracks


def sum_step_products(tracks: Tracks, max_lag: int, group_index: Ints, group_count: int) -> Floats:
    """Sum the dot products of one-frame steps of the same track, at lags 0 to `max_lag`.

    Parameters
    ----------
    tracks
        Tracks with n observations. A step across a gap is excluded.
    max_lag
        The largest lag, in frames.
    group_index
        (n,) group of each observation.
    group_count
        The number of groups.

    Returns
    -------
    Floats
        (group_count, 2, max_lag + 1) the pair counts, and the sums in µm².
    """
    sums = np.zeros((group_count, 2, max_lag + 1))
    _fill_step_products(tracks.starts, tracks.frame, tracks.yx_um, group_index, sums)
    return sums


def compute_squared_displacements(tracks: Tracks, lag: int) -> Floats:
    """Compute the squared displacement over the `lag` frames before each observation.

    Returns
    -------
    Floats
        (n,) in µm²; NaN where the track has no observation `lag` frames earlier.
    """
    squares = np.full(len(tracks.frame), np.nan)
    _fill_squared_displacements(tracks.starts, tracks.frame, tracks.yx_um, lag, squares)
    return squares


def sum_displacements(tracks: Tracks, lag: int, group_index: Ints, group_count: int) -> Floats:
    """Sum the displacements over `lag` frames, with the parameters of `sum_step_products`.

    Returns
    -------
    Floats
        (group_count, 3) their count, summed length in µm and summed squared length in µm².
    """
    squares = compute_squared_displacements(tracks, lag)
    is_valid = ~np.isnan(squares)
    squares, group_index = squares[is_valid], group_index[is_valid]
    terms = (np.ones(len(squares)), np.sqrt(squares), squares)
    return np.column_stack([np.bincount(group_index, term, group_count) for term in terms]) * 1.0


@njit(cache=True, nogil=True)
def _fill_step_products(
    starts: Ints, frame: Ints, yx: Floats, group_index: Ints, out: Floats
) -> None:
    for track in range(len(starts) - 1):
        for row in range(starts[track] + 1, starts[track + 1]):
            if frame[row] - frame[row - 1] != 1:
                continue
            dy, dx = yx[row, 0] - yx[row - 1, 0], yx[row, 1] - yx[row - 1, 1]
            group = group_index[row]
            for other in range(row, starts[track], -1):
                lag = frame[row] - frame[other]
                if lag >= out.shape[2]:
                    break
                if frame[other] - frame[other - 1] == 1:
                    out[group, 0, lag] += 1
                    out[group, 1, lag] += dy * (yx[other, 0] - yx[other - 1, 0]) + dx * (
                        yx[other, 1] - yx[other - 1, 1]
                    )


@njit(cache=True, nogil=True)
def _fill_squared_displacements(
    starts: Ints, frame: Ints, yx: Floats, lag: int, out: Floats
) -> None:
    for track in range(len(starts) - 1):
        other = starts[track]
        for row in range(starts[track], starts[track + 1]):
            while frame[other] < frame[row] - lag:
                other += 1
            if frame[other] == frame[row] - lag:
                out[row] = (yx[row, 0] - yx[other, 0]) ** 2 + (yx[row, 1] - yx[other, 1]) ** 2
