"""The 29 features of the cell motion sensors paper (its table 1), in µm, minutes and radians."""

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.steps import compute_steps
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.displacement_moments import fit_moment_scaling
from cellsense_live.motility.statistics import STATISTIC_NAMES, compute_series_statistics
from cellsense_live.motility.track_grid import TrackGrid, compute_norm, divide_or_nan

_DESCRIPTORS = ("speed", "curvature", "angular_speed", "heading", "radius")
KINEMATIC_FEATURES = (
    *(f"{descriptor}_{statistic}" for descriptor in _DESCRIPTORS for statistic in STATISTIC_NAMES),
    *("cluster_distance", "diffusion", "directness", "migration_speed"),
)


def compute_kinematic_features(
    tracks: Tracks, centres_um: Floats, *, interval_s: float
) -> tuple[Floats, Floats]:
    """Compute the paper's features for each track.

    Parameters
    ----------
    tracks
        k tracks or sub-tracks.
    centres_um
        (k, 2) centre of each track's cluster, from `compute_cluster_centres`.
    interval_s
        Frame interval, in seconds.

    Returns
    -------
    features
        (k, 29) `KINEMATIC_FEATURES`.
    slopes
        (k,) MSS slopes.
    """
    grid = TrackGrid.from_tracks(tracks)
    vy, vx = grid.compute_velocity()
    speed = compute_norm(vy, vx)
    curvature = _compute_curvature(grid, vy, vx, speed)
    heading = np.where(speed > 0, np.arctan2(vy, vx), np.nan)
    descriptors = (
        speed,
        curvature,
        speed * curvature,
        heading,
        compute_norm(*grid.compute_centre_offsets()),
    )
    slopes, diffusion = fit_moment_scaling(grid, interval_s=interval_s)
    displacement_um, path_um = compute_displacement_and_path_um(tracks)
    columns = [
        *(compute_series_statistics(descriptor, grid.starts) for descriptor in descriptors),
        compute_norm(*(_compute_centroids(tracks) - centres_um).T),
        diffusion,
        divide_or_nan(displacement_um, path_um),
        divide_or_nan(displacement_um, tracks.duration_s / 60),
    ]
    return np.column_stack(columns), slopes


def compute_teacher_descriptors(tracks: Tracks, centres_um: Floats) -> Floats:
    """Compute the descriptors by which the paper selects its training tracks ("good teachers").

    Parameters
    ----------
    tracks
        k tracks.
    centres_um
        (k, 2) centre of each track's cluster.

    Returns
    -------
    Floats
        (k, 4) mean curvature in 1/µm, distance to the cluster's centre in µm, and mean and SD of
        speed in µm/min.
    """
    grid = TrackGrid.from_tracks(tracks)
    vy, vx = grid.compute_velocity()
    speed = compute_norm(vy, vx)
    curvature = grid.average_per_track(_compute_curvature(grid, vy, vx, speed))
    distance = compute_norm(*(_compute_centroids(tracks) - centres_um).T)
    return np.column_stack(
        [curvature, distance, compute_series_statistics(speed, grid.starts)[:, :2]]
    )


def compute_cluster_centres(tracks: Tracks, cluster_ids: Ints) -> Floats:
    """Compute the mean of the track centroids in each track's cluster.

    Parameters
    ----------
    tracks
        k tracks.
    cluster_ids
        (k,) cluster of each track; negative for none.

    Returns
    -------
    Floats
        (k, 2) y and x in µm; NaN for a track in no cluster.
    """
    _, cluster_index, sizes = np.unique(cluster_ids, return_inverse=True, return_counts=True)
    means = np.column_stack(
        [
            np.bincount(cluster_index, coordinate) / sizes
            for coordinate in _compute_centroids(tracks).T
        ]
    )
    return np.where(cluster_ids[:, None] < 0, np.nan, means[cluster_index])


def compute_displacement_and_path_um(tracks: Tracks) -> tuple[Floats, Floats]:
    """Return each track's (k,) net displacement and (k,) path length, in µm."""
    first, last = tracks.starts[:-1], tracks.starts[1:] - 1
    cumulative_um = np.cumsum(compute_steps(tracks).length_um)
    displacement_um = compute_norm(*(tracks.yx_um[last] - tracks.yx_um[first]).T)
    return displacement_um, cumulative_um[last] - cumulative_um[first]


def _compute_centroids(tracks: Tracks) -> Floats:
    centroids: Floats = np.add.reduceat(tracks.yx_um, tracks.starts[:-1]) / tracks.lengths[:, None]
    return centroids


def _compute_curvature(grid: TrackGrid, vy: Floats, vx: Floats, speed: Floats) -> Floats:
    """Compute |v × a| / |v|³ by forward differences, in which v × a is v × (next v) / dt."""
    cross = np.abs(vx * grid.shift_by_lag(vy, 1) - vy * grid.shift_by_lag(vx, 1))
    return divide_or_nan(
        cross, speed * speed * speed * (grid.shift_by_lag(grid.time_min, 1) - grid.time_min)
    )
