"""Per-track motion tables for display and export. Units are in the column names."""

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility import displacement_moments
from cellsense_live.motility.denoised_motion import DenoisedMotion, TrackMotion
from cellsense_live.motility.interaction_force import compute_interaction_force, split_tracks
from cellsense_live.motility.invariant_features import tabulate_track_features
from cellsense_live.motility.kinematics import (
    KINEMATIC_FEATURES,
    compute_cluster_centres,
    compute_displacement_and_path_um,
    compute_kinematic_features,
)
from cellsense_live.motility.motion_types import MIN_OBSERVATION_COUNT, get_motion_type_names
from cellsense_live.motility.track_grid import TrackGrid, divide_or_nan

_MAX_MSS_FRAME_COUNT = 64


def summarise_tracks(tracks: Tracks, *, interval_s: float, cell_diameter_um: float) -> pd.DataFrame:
    """Summarise the motion of each track.

    Speed, persistence and motion type are free of localisation noise and shared jitter. Raw speed,
    path, straightness and MSS slope describe the observed positions.

    Parameters
    ----------
    tracks
        The tracks of one position.
    interval_s
        Nominal frame interval, in seconds. Durations and speeds use the timestamps.
    cell_diameter_um
        Bounds the noise estimate.

    Returns
    -------
    pd.DataFrame
        One row per track; NaN where a track is too short for a value.
    """
    motion = DenoisedMotion.from_tracks(
        tracks, interval_s=interval_s, cell_diameter_um=cell_diameter_um
    )
    return _build_summary(tracks, motion.estimate_tracks())


def summarise_sub_tracks(field: FieldOfView, track_id: int) -> pd.DataFrame:
    """Summarise the sub-tracks into which the interaction force splits one track.

    Parameters
    ----------
    field
        The position, with all its tracks.
    track_id
        The track to split.

    Returns
    -------
    pd.DataFrame
        One row per sub-track, with the columns of `summarise_tracks`; empty for an unknown ID.
    """
    tracks, diameter_um = field.tracks, field.cell_diameter_um
    force = compute_interaction_force(tracks, field.cluster_ids, cell_diameter_um=diameter_um)
    motion = DenoisedMotion.from_field(field)
    observed, corrected = (
        split_tracks(source, force, tracks.ids == track_id)[0] for source in (tracks, motion.tracks)
    )
    return _build_summary(observed, motion.estimate_segments(corrected, observed)).assign(
        track_id=track_id
    )


def build_msd_table(tracks: Tracks, *, interval_s: float, max_lag: int = 100) -> pd.DataFrame:
    """Tabulate each track's mean squared displacement.

    Parameters
    ----------
    tracks
        The tracks of one position.
    interval_s
        Frame interval, in seconds.
    max_lag
        Largest lag, in frames.

    Returns
    -------
    pd.DataFrame
        MSD in µm², with a row per lag in seconds and a column per track ID.
    """
    lags = np.arange(1, max_lag + 1)
    return pd.DataFrame(
        displacement_moments.compute_msd(TrackGrid.from_tracks(tracks), lags).T,
        index=pd.Index(lags * float(interval_s), name="lag_s"),
        columns=pd.Index(tracks.ids, name="track_id"),
    )


def build_feature_table(field: FieldOfView) -> pd.DataFrame:
    """Tabulate all motion features of one position.

    Parameters
    ----------
    field
        The position, with all its tracks.

    Returns
    -------
    pd.DataFrame
        One row per track: the columns of `summarise_tracks`, the 29 features of `cms` (prefixed
        `cms_`), and those of `auto`.
    """
    tracks, diameter_um = field.tracks, field.cell_diameter_um
    summary = summarise_tracks(tracks, interval_s=field.interval_s, cell_diameter_um=diameter_um)
    kinematic: Floats = np.empty((0, len(KINEMATIC_FEATURES)))
    if len(tracks):
        centres_um = compute_cluster_centres(tracks, field.cluster_ids)
        kinematic, _ = compute_kinematic_features(tracks, centres_um, interval_s=field.interval_s)
    cms_table = pd.DataFrame(kinematic, columns=[f"cms_{name}" for name in KINEMATIC_FEATURES])
    return pd.concat([summary, cms_table, pd.DataFrame(tabulate_track_features(field))], axis=1)


def _build_summary(tracks: Tracks, motion: TrackMotion) -> pd.DataFrame:
    first, last = tracks.starts[:-1], tracks.starts[1:] - 1
    grid = TrackGrid.from_tracks(tracks).subsample(_MAX_MSS_FRAME_COUNT)
    slopes, _ = displacement_moments.fit_moment_scaling(grid, interval_s=60.0)
    slopes[tracks.lengths < MIN_OBSERVATION_COUNT] = np.nan
    displacement_um, path_um = compute_displacement_and_path_um(tracks)
    columns: dict[str, Ints | Floats | pd.Series] = {
        "track_id": tracks.ids,
        "first_frame": tracks.frame[first],
        "last_frame": tracks.frame[last],
        "sightings": tracks.lengths,
        "duration_s": tracks.duration_s,
        "speed_um_min": motion.speed_um_min,
        "raw_speed_um_min": motion.raw_speed_um_min,
        "path_um": path_um,
        "displacement_um": displacement_um,
        "straightness": np.minimum(divide_or_nan(displacement_um, path_um), 1),
        "persistence": motion.persistence,
        "mss_slope": slopes,
        "motion_kind": pd.Series(get_motion_type_names(motion.motion_types), dtype="str"),
    }
    return pd.DataFrame(columns)
