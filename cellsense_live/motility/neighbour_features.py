"""Alignment with, approach to and contact with each cell's nearest neighbour."""

import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.track_grid import compute_norm, divide_or_nan

NEIGHBOUR_FEATURES = ("neighbour_alignment", "neighbour_approach", "contact_share")

_HEADING_LAG = 4  # frames over which a heading is taken
_SAMPLED_FRAME_COUNT = 24  # frames at which neighbours are searched
_MAX_NEIGHBOUR_DISTANCE, _CONTACT_DISTANCE = 3.0, 1.2  # in cell diameters, between centres


def compute_neighbour_features(tracks: Tracks, *, cell_diameter_um: float) -> Floats:
    """Compute `NEIGHBOUR_FEATURES` for each track.

    Parameters
    ----------
    tracks
        All k tracks of one position; at least one.
    cell_diameter_um
        The unit of neighbour distances, in µm.

    Returns
    -------
    Floats
        (k, 3). The first two are cosines, NaN for a cell that never has a neighbour.
    """
    frame = tracks.frame
    is_sampled = np.zeros(np.ptp(frame) + 1, bool)
    is_sampled[:: len(is_sampled) // _SAMPLED_FRAME_COUNT + 1] = True
    rows = np.flatnonzero(is_sampled[frame - frame.min()])
    track_index = np.searchsorted(tracks.starts, rows, side="right") - 1
    positions = tracks.yx_um[rows] / cell_diameter_um
    end_rows = np.minimum(rows + _HEADING_LAG, tracks.starts[track_index + 1] - 1)
    displacements = tracks.yx_um[end_rows] - tracks.yx_um[rows]
    headings = divide_or_nan(displacements, compute_norm(*displacements.T)[:, None])
    columns = []
    for values in _compare_with_nearest(positions, headings, frame[rows]):
        is_valid = ~np.isnan(values)
        total = np.bincount(track_index[is_valid], values[is_valid], len(tracks))
        columns.append(
            divide_or_nan(total, np.bincount(track_index[is_valid], minlength=len(tracks)))
        )
    return np.column_stack(columns)


def _compare_with_nearest(positions: Floats, headings: Floats, frame: Ints) -> list[Floats]:
    """Return the cosines to the nearest cell's heading and direction, and a contact indicator."""
    # A large offset per frame on a third axis lets one k-d tree index all frames.
    points = np.column_stack([positions, frame * 1e3])
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distance, nearest = (
        result[:, 0]
        for result in tree.query(points, [2], distance_upper_bound=_MAX_NEIGHBOUR_DISTANCE)
    )
    has_neighbour = np.isfinite(distance)
    nearest = np.where(has_neighbour, nearest, 0)
    alignment = np.where(has_neighbour, (headings * headings[nearest]).sum(axis=1), np.nan)
    approach = (headings * (positions[nearest] - positions)).sum(axis=1)
    in_contact = (distance < _CONTACT_DISTANCE).astype(np.float64)
    return [alignment, divide_or_nan(approach, np.where(has_neighbour, distance, 0)), in_contact]
