"""Spatial clusters of tracks, by the method of the cell motion sensors paper.

Each observation adds a disc to an occupancy map, Otsu's threshold splits the map into regions, and
a track is assigned to the region that contains nearly all of its observations.
"""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.core.tracks import Tracks

NO_CLUSTER = -1
MIN_CELL_COUNT = 10
MIN_RESIDENCE_FRACTION = 0.95
BINS_PER_DIAMETER = 5
MAX_BINS_PER_SIDE = 2000  # a wider field gets coarser bins
MARGIN_BINS = 2 * BINS_PER_DIAMETER


@dataclass(frozen=True)
class ClusterMembership:
    """The cluster of each of k tracks: the state that keeps cluster IDs stable over time."""

    track_ids: Ints  # (k,) ascending
    cluster_ids: Ints  # (k,), NO_CLUSTER for an unclustered track
    next_id: int  # IDs start at 1 and are never reused


@dataclass(frozen=True)
class Clusters(ClusterMembership):
    """Cluster membership with the outline of each cluster."""

    outlines: dict[int, Floats]  # cluster ID -> (p, 2) yx_um


def find_clusters(
    tracks: Tracks, *, cell_diameter_um: float, previous: ClusterMembership | None = None
) -> Clusters:
    """Group tracks into spatial clusters.

    Parameters
    ----------
    tracks
        The k tracks of one position.
    cell_diameter_um
        The diameter of the disc that an observation adds to the occupancy map.
    previous
        An earlier result. A cluster keeps the ID that most of its tracks had in it.

    Returns
    -------
    Clusters
        The (k,) cluster IDs, and the outlines in micrometres.
    """
    next_id = previous.next_id if previous else 1
    if len(tracks) < MIN_CELL_COUNT:
        return Clusters(tracks.ids, np.full(len(tracks), NO_CLUSTER), next_id, {})
    y, x = tracks.yx_um.T
    low, high = np.array([y.min(), x.min()]), np.array([y.max(), x.max()])
    bin_um = max(cell_diameter_um / BINS_PER_DIAMETER, (high - low).max() / MAX_BINS_PER_SIDE)
    # An origin on a multiple of bin_um keeps the bin edges fixed as the map grows.
    origin = (np.floor(low / bin_um) - MARGIN_BINS) * bin_um
    rows, columns = ((high - origin) / bin_um).astype(int) + MARGIN_BINS + 1
    bins = ((y - origin[0]) / bin_um).astype(np.int32) * np.int32(columns)
    bins += ((x - origin[1]) / bin_um).astype(np.int32)
    counts = np.bincount(bins, minlength=rows * columns).reshape(rows, columns)
    region_map, contours = _segment_regions(counts, cell_diameter_um / bin_um)
    track_region = _assign_regions(tracks, region_map.ravel().take(bins))
    track_region[_count_concurrent_tracks(tracks, track_region)[track_region] < MIN_CELL_COUNT] = 0
    cluster_ids, next_id = _assign_cluster_ids(tracks.ids, track_region, previous, next_id)
    outlines = {
        int(cluster_ids[region]): (contours[region - 1][:, 0, ::-1] + 0.5) * bin_um + origin
        for region in np.flatnonzero(cluster_ids != NO_CLUSTER)
    }
    return Clusters(tracks.ids, cluster_ids[track_region], next_id, outlines)


def _segment_regions(counts: Ints, diameter_bins: float) -> tuple[Ints, list[Image]]:
    """Return a label map of the regions, numbered from 1, and their contours."""
    import cv2  # slow to import, and readers of a run need only this module's types

    side = 2 * round(diameter_bins / 2 - 0.01) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    occupancy = cv2.filter2D(counts.astype(np.float32), -1, disc.astype(np.float32))
    # Without the square root, Otsu's threshold separates stationary cells from moving ones.
    grey = np.sqrt(np.maximum(occupancy, 0) / occupancy.max()) * 255
    _, mask = cv2.threshold(grey.astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    # Neighbours touch at their flat margins, which extend beyond the discs.
    mask = cv2.dilate(mask, disc)
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    region_map = np.zeros(counts.shape, np.int32)
    for label, contour in enumerate(contours, 1):
        cv2.drawContours(region_map, [contour], 0, label, cv2.FILLED)
    return region_map, list(contours)


def _assign_regions(tracks: Tracks, region: Ints) -> Ints:
    """Return the (k,) region of each track, or 0, from the `region` (n,) of each observation."""
    # Run-length encoding: a track seldom changes region, so there are few segments.
    segments = np.union1d(np.flatnonzero(region[1:] != region[:-1]) + 1, tracks.starts[:-1])
    track_index = np.searchsorted(tracks.starts, segments, side="right") - 1
    pairs, pair_index = np.unique([track_index, region[segments]], axis=1, return_inverse=True)
    observation_counts = np.bincount(pair_index, np.diff(segments, append=len(region)))
    is_resident = observation_counts >= MIN_RESIDENCE_FRACTION * tracks.lengths[pairs[0]]
    track_region = np.zeros(len(tracks), np.int64)
    track_region[pairs[0, is_resident]] = pairs[1, is_resident]
    return track_region


def _count_concurrent_tracks(tracks: Tracks, track_region: Ints) -> Ints:
    """Return each region's maximum of simultaneous tracks, so that fragments count as one cell."""
    frames = np.append(tracks.frame[tracks.starts[1:] - 1] + 1, tracks.frame[tracks.starts[:-1]])
    regions = np.tile(track_region, 2)
    order = np.lexsort((frames, regions))
    running_count = np.cumsum(np.repeat([-1, 1], len(tracks))[order])
    max_counts = np.zeros(track_region.max() + 1, np.int64)
    np.maximum.at(max_counts, regions[order], running_count)
    return max_counts


def _assign_cluster_ids(
    track_ids: Ints, track_region: Ints, previous: ClusterMembership | None, next_id: int
) -> tuple[Ints, int]:
    """Return the cluster ID of each region and the next free ID. Larger overlaps have priority."""
    cluster_ids = np.full(track_region.max() + 1, NO_CLUSTER)
    if previous is not None:
        _, rows, previous_rows = np.intersect1d(track_ids, previous.track_ids, return_indices=True)
        pairs = np.array([track_region[rows], previous.cluster_ids[previous_rows]])
        pairs = pairs[:, (pairs[0] > 0) & (pairs[1] != NO_CLUSTER)]
        pairs, overlap = np.unique(pairs, axis=1, return_counts=True)
        for region, cluster_id in pairs.T[np.argsort(-overlap, kind="stable")]:
            if cluster_ids[region] == NO_CLUSTER and cluster_id not in cluster_ids:
                cluster_ids[region] = cluster_id
    occupied_regions = dict.fromkeys(track_region[track_region > 0])
    new_regions = [region for region in occupied_regions if cluster_ids[region] == NO_CLUSTER]
    cluster_ids[new_regions] = next_id + np.arange(len(new_regions))
    return cluster_ids, next_id + len(new_regions)
