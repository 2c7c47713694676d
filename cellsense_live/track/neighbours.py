"""Nearest-neighbour queries in the form that the sparse assignment takes."""

import numpy as np
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Floats, Ints

NO_INDEX = -1


def find_nearest(
    points: Floats, queries: Floats, k: int, max_distance: float = np.inf
) -> tuple[Ints, Floats]:
    """Find the `k` nearest points of each query, nearest first.

    Parameters
    ----------
    points : (n, 2)
    queries : (q, 2)
    k
        The number of neighbours.
    max_distance
        The exclusive limit on the distance, in the unit of the points.

    Returns
    -------
    indices : (q, k)
        Into `points`; NO_INDEX where there are fewer than `k` neighbours.
    squared_distances : (q, k)
        Infinite where the index is NO_INDEX.
    """
    # Each tree is queried once, so the cheapest construction is the fastest overall.
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, indices = tree.query(queries, range(1, k + 1), distance_upper_bound=max_distance)
    return np.where(indices < len(points), indices, NO_INDEX), distances**2
