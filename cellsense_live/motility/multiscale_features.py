"""Motion features at several time scales, used by `auto` models of format 1.

All are rotation-invariant, and few depend on track length. Speeds are natural logarithms of µm/min,
so a uniform speed factor only shifts them.
"""

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.motility.displacement_moments import compute_msd
from cellsense_live.motility.steps import StepStatistics, compute_step_statistics
from cellsense_live.motility.track_grid import TrackGrid, compute_norm, divide_or_nan

_SCALES = (1, 4, 16)  # step lengths in frames
_MSD_LAGS = np.array([1, 2, 4, 8, 16, 32])
_PER_SCALE_FEATURES = (
    *("log_speed", "burstiness", "evenness", "velocity_autocorrelation", "turn_cosine"),
    *("turn_axiality", "speed_autocorrelation", "pause_share", "long_pause_share", "speed_trend"),
)
MULTISCALE_FEATURES = (
    *(f"{name}_{scale}" for scale in _SCALES for name in _PER_SCALE_FEATURES),
    *(f"msd_exponent_{lag}" for lag in _MSD_LAGS[1:]),
    *("elongation", "reach"),
)

_LOG_OFFSET = 1e-3  # µm/min, added before a logarithm


def compute_multiscale_features(grid: TrackGrid) -> Floats:
    """Compute `MULTISCALE_FEATURES` for each track.

    Parameters
    ----------
    grid
        k tracks.

    Returns
    -------
    Floats
        (k, features); NaN where a track is too short for a scale, or is stationary.
    """
    slot_counts = np.diff(grid.starts)[:, None]
    scale_features = [
        np.where(
            slot_counts > 2 * scale,
            _compute_scale_features(compute_step_statistics(grid, scale)),
            np.nan,
        )
        for scale in _SCALES
    ]
    msd_um2 = compute_msd(grid, _MSD_LAGS)
    exponents = np.where(
        slot_counts > 2 * _MSD_LAGS[1:], np.diff(np.log2(msd_um2 + _LOG_OFFSET**2)), np.nan
    )
    elongation, gyration_um2 = _compute_gyration(grid)
    # A random walk's squared radius of gyration is a sixth of its steps' summed squares.
    reach = np.log(divide_or_nan(6 * gyration_um2, msd_um2[:, 0] * slot_counts[:, 0]) + _LOG_OFFSET)
    return np.column_stack([*scale_features, exponents, elongation, reach])


def _compute_scale_features(steps: StepStatistics) -> Floats:
    """Return the (k, features) `_PER_SCALE_FEATURES` of one scale."""
    speed = steps.speed
    variance = (
        steps.speed_squared - 0.9999 * speed**2
    )  # keeps the variance positive at constant speed
    columns = [
        np.log(speed + _LOG_OFFSET),
        np.log(divide_or_nan(steps.speed_squared, speed**2)),
        divide_or_nan(steps.speed_root**2, speed),
        divide_or_nan(steps.dot_next, steps.speed_next),
        steps.cosine,
        2 * steps.cosine_squared - 1,
        1 - divide_or_nan(steps.change_next, 2 * variance),
        steps.paused,
        steps.paused_next,
        divide_or_nan(steps.trend, speed) - steps.time,
    ]
    return np.array(columns).T


def _compute_gyration(grid: TrackGrid) -> tuple[Floats, Floats]:
    """Return each track's elongation, 0 to 1, and its squared radius of gyration in µm²."""
    y, x = grid.compute_centre_offsets()
    yy, xx, yx = (
        grid.average_per_track(y * y),
        grid.average_per_track(x * x),
        grid.average_per_track(y * x),
    )
    return divide_or_nan(compute_norm(yy - xx, 2 * yx), yy + xx), yy + xx
