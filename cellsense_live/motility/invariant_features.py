"""The motion features of `auto`, which do not depend on noise, jitter, track length or gaps.

Each is a mean over single displacements or pairs of them, so it does not matter where tracks break.
At each time scale, noise is added until it is a fixed fraction of the true displacements, so the
features of a clean and a noisy recording of the same cells have the same distribution.
"""

from dataclasses import replace

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.denoised_motion import DenoisedMotion
from cellsense_live.motility.motion_types import get_window_lag
from cellsense_live.motility.neighbour_features import compute_neighbour_features
from cellsense_live.motility.track_grid import TrackGrid, compute_norm, divide_or_nan
from cellsense_live.track.step_moments import compute_squared_displacements
from cellsense_live.track.walk_model import WalkSums

_SCALES = {"short": 1, "medium": 3, "long": 6}  # step lengths, in units of `get_window_lag`
_PER_SCALE_ERRORS = {
    "log_speed": 0.05,
    "turn_cosine": 0.04,
    "turn_axiality": 0.04,
    "speed_change": 0.015,
}
TRACK_FEATURE_ERRORS = {
    "log_speed": 0.04,
    **{f"{name}_{scale}": error for scale in _SCALES for name, error in _PER_SCALE_ERRORS.items()},
    "speed_decay_medium": 0.04,
    "speed_decay_long": 0.03,
    "neighbour_alignment": 0.03,
    "neighbour_approach": 0.03,
}
"""The features of a track, each with the largest shift that imaging alone is expected to cause."""

FIELD_FEATURE_ERRORS = {"field_speed_trend": 0.04, "field_growth": 0.02}
"""The same for the features of a whole field."""

_NOISE_FRACTION = 0.3  # of the true mean squared displacement, after noise is added
_MAX_NOISE_FRACTION = 0.35  # above it, a scale's features are missing
_SPEED_OFFSET_UM_MIN = 0.02  # added before a logarithm; about the error for arrested cells
_MAX_RELATIVE_SPEED = 4.0  # of a track, over its field's


def compute_track_features(motion: DenoisedMotion, *, cell_diameter_um: float) -> Floats:
    """Compute the features in `TRACK_FEATURE_ERRORS`.

    Parameters
    ----------
    motion
        The k tracks of one position.
    cell_diameter_um
        The unit of neighbour distances, in µm.

    Returns
    -------
    Floats
        (k, features); NaN where a track is too short for a scale, or noise dominates that scale.
        Speeds are natural logarithms of µm/min.
    """
    track_count = len(motion.tracks)
    if not track_count:
        return np.empty((0, len(TRACK_FEATURE_ERRORS)))
    lags = [factor * get_window_lag(motion.interval_s) for factor in _SCALES.values()]
    noise = np.random.default_rng(0).standard_normal(motion.tracks.yx_um.shape, np.float32)
    equalised = [_equalise_noise(motion, lag, noise) for lag in lags]
    scales = [
        np.full((len(_PER_SCALE_ERRORS), track_count), np.nan)
        if tracks is None
        else _compute_scale_features(tracks, lag)
        for tracks, lag in zip(equalised, lags, strict=True)
    ]
    decays = np.diff([features[0] for features in scales], axis=0)
    neighbours = np.full((track_count, 2), np.nan)
    if equalised[0] is not None:  # the third feature, contact, mostly measures density
        neighbours = compute_neighbour_features(equalised[0], cell_diameter_um=cell_diameter_um)
    return np.vstack([_compute_log_speeds(motion), *scales, decays, neighbours[:, :2].T]).T


def compute_field_features(motion: DenoisedMotion) -> Floats:
    """Compute the features in `FIELD_FEATURE_ERRORS`, for a position with at least one track.

    Returns
    -------
    Floats
        (2,) natural logarithms of the speed and the cell count in the last third of the frames,
        relative to the first third.
    """
    tracks = motion.tracks
    frames, frame_rank = np.unique(tracks.frame, return_inverse=True)
    frame_thirds = 3 * np.arange(len(frames)) // len(frames)
    thirds = frame_thirds[frame_rank]
    speeds = WalkSums.from_tracks(tracks, motion.interval_s, thirds, 3).fit().speed_um_min
    counts = divide_or_nan(np.bincount(thirds, minlength=3), np.bincount(frame_thirds, minlength=3))
    log_values = np.log([speeds + _SPEED_OFFSET_UM_MIN, counts])
    features: Floats = log_values[:, 2] - log_values[:, 0]
    return features


def tabulate_track_features(field: FieldOfView) -> dict[str, Floats]:
    """Return the (k,) values of each feature in `TRACK_FEATURE_ERRORS` for a position's tracks."""
    motion = DenoisedMotion.from_field(field)
    values = compute_track_features(motion, cell_diameter_um=field.cell_diameter_um)
    return dict(zip(TRACK_FEATURE_ERRORS, values.T, strict=True))


def _compute_log_speeds(motion: DenoisedMotion) -> Floats:
    """Linearise the logarithm about the field's speed: its mean would depend on track length."""
    speeds = motion.estimate_tracks().speed_um_min + _SPEED_OFFSET_UM_MIN
    weights = motion.tracks.lengths * np.isfinite(speeds)
    mean_speed = np.nan_to_num(speeds) @ weights / weights.sum() if weights.any() else np.nan
    relative_speeds = np.minimum(speeds / mean_speed, _MAX_RELATIVE_SPEED)
    log_speeds: Floats = np.log(motion.speed_um_min + _SPEED_OFFSET_UM_MIN) + relative_speeds - 1
    return log_speeds


def _equalise_noise(motion: DenoisedMotion, lag: int, noise: np.ndarray) -> Tracks | None:
    """Add `noise` (n, 2) of unit variance up to `_NOISE_FRACTION`; None if there is too much."""
    squares = compute_squared_displacements(motion.tracks, lag)
    signal_um2 = np.nansum(squares) / max(np.isfinite(squares).sum(), 1) - motion.noise_um2
    if _MAX_NOISE_FRACTION * signal_um2 <= motion.noise_um2:
        return None
    added_um = np.sqrt(max(_NOISE_FRACTION * signal_um2 - motion.noise_um2, 0) / 4)
    return replace(motion.tracks, yx_um=motion.tracks.yx_um + added_um * noise)


def _compute_scale_features(tracks: Tracks, lag: int) -> Floats:
    """Return the (features, k) `_PER_SCALE_ERRORS` of steps of `lag` frames."""
    grid = TrackGrid.from_tracks(tracks)
    vy, vx = grid.compute_velocity(lag)
    speed = compute_norm(vy, vx)
    next_vy, next_vx, next_speed = (grid.shift_by_lag(values, lag) for values in (vy, vx, speed))
    cosine = divide_or_nan(vy * next_vy + vx * next_vx, speed * next_speed)
    terms = (
        np.log(speed + 1e-9),
        cosine,
        2 * cosine * cosine - 1,
        divide_or_nan(np.abs(next_speed - speed), next_speed + speed),
    )
    return np.array([grid.average_per_track(term) for term in terms])
