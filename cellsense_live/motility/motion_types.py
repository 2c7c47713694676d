"""Classification of motion as confined, random or directed.

The paper's classes come from a track's MSS slope, and depend on its length and noise. Those shown
to users compare the noise-free MSD at two fixed lags, whose ratio is 1 per lag for a random walk.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.track_grid import TrackGrid, divide_or_nan
from cellsense_live.track.step_moments import compute_squared_displacements
from cellsense_live.track.walk_model import get_base_lag

MOTION_TYPES = ("confined", "random", "directed")
CONFINED, RANDOM, DIRECTED = range(3)
UNKNOWN = -1

LAG_RATIO = 3
"""The longer lag, as a multiple of the shorter lag."""

MIN_OBSERVATION_COUNT = 9

_MAX_LAG = 30
_RANDOM_RANGE = (LAG_RATIO**-0.2, LAG_RATIO**0.2)  # the paper's band, as MSD exponents 0.8 and 1.2
_LENGTHS_IN_LAGS = (4, 6, 9, 14, 24, 48, 100)
_NOISE_FRACTIONS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_SIMULATED_WALK_COUNT = 3000
_MIN_SIGNAL_FRACTION = 0.1  # of the shorter lag's MSD; bounds the ratio of a cell at rest
_MAX_SHARE_NOISE_FRACTION = 0.5  # of that MSD; the shares are unknown above it
_MAX_RESTING_MSD = 1.25  # at the longer lag, in units of the noise
_MIN_WINDOW_COVERAGE = 0.5  # fraction of a window's displacements that must be observed


def get_window_lag(interval_s: float) -> int:
    """Return the shorter lag of a window, in frames: about 5 minutes, to outlast centroid error."""
    return max(get_base_lag(interval_s), min(round(300 / interval_s), _MAX_LAG))


def classify_motion_published(slopes: Floats) -> Ints:
    """Classify (k,) MSS slopes as the paper does: below 0.4 confined, above 0.6 directed."""
    return _apply_thresholds(slopes, 0.4, 0.6)


def compute_msd_ratio(short_um2: Floats, long_um2: Floats, noise_um2: Floats | float) -> Floats:
    """Return the noise-free MSD per frame at the longer lag over that at the shorter lag.

    Parameters
    ----------
    short_um2, long_um2
        The observed MSD at the shorter lag and at `LAG_RATIO` times it.
    noise_um2
        The part of each that is localisation noise, 4σ².
    """
    signal_um2 = np.maximum(short_um2 - noise_um2, _MIN_SIGNAL_FRACTION * short_um2) + 1e-30
    ratio: Floats = (long_um2 - noise_um2) / signal_um2 / LAG_RATIO
    return ratio


def classify_tracks(
    short_um2: Floats, long_um2: Floats, observation_counts: Ints, *, lag: int, noise_um2: float
) -> Ints:
    """Classify whole tracks, such that at least 95% of true random walks are classified as random.

    Parameters
    ----------
    short_um2, long_um2
        (k,) each track's MSD at `lag` and at `LAG_RATIO` times `lag`.
    observation_counts
        (k,) track lengths.
    lag
        The result of `get_base_lag`.
    noise_um2
        The localisation noise in the MSD, 4σ².

    Returns
    -------
    Ints
        (k,) indices into `MOTION_TYPES`; `UNKNOWN` for a track that is too short.
    """
    ratio = compute_msd_ratio(short_um2, long_um2, noise_um2)
    ratio[observation_counts < max(MIN_OBSERVATION_COUNT, _LENGTHS_IN_LAGS[0] * lag + 1)] = np.nan
    length_weights = _compute_interpolation_weights(
        np.log(np.maximum(observation_counts - 1, 1) / lag), np.log(_LENGTHS_IN_LAGS)
    )
    noise_weights = _compute_interpolation_weights(
        np.nan_to_num(divide_or_nan(np.array(noise_um2), short_um2)), np.array(_NOISE_FRACTIONS)
    )
    low, high = (
        (length_weights @ limits * noise_weights).sum(axis=1)
        for limits in _simulate_track_limits(lag)
    )
    motion_types = _apply_thresholds(
        ratio, np.minimum(low, _RANDOM_RANGE[0]), np.maximum(high, _RANDOM_RANGE[1])
    )
    is_at_rest = (long_um2 < _MAX_RESTING_MSD * noise_um2) & (ratio < 1)
    return np.where(is_at_rest, CONFINED, motion_types)


def count_window_types(tracks: Tracks, *, lag: int, noise_um2: float) -> Floats:
    """Count each track's windows of a fixed length by motion type.

    The counts do not depend on where tracks break. Noise blurs the classification, so they are
    extrapolated to zero noise from a copy with twice the noise variance (SIMEX).

    Parameters
    ----------
    tracks
        k tracks.
    lag
        The result of `get_window_lag`.
    noise_um2
        The localisation noise in the MSD, 4σ².

    Returns
    -------
    Floats
        (k, 3) counts of `MOTION_TYPES`, of which a single one may be negative. All are 0 if noise
        dominates the displacements.
    """
    squares = compute_squared_displacements(tracks, lag)
    if _MAX_SHARE_NOISE_FRACTION * np.nansum(squares) <= noise_um2 * np.isfinite(squares).sum():
        return np.zeros((len(tracks), len(MOTION_TYPES)))
    noise = np.random.default_rng(0).standard_normal(tracks.yx_um.shape, np.float32)
    noisier = replace(tracks, yx_um=tracks.yx_um + np.sqrt(noise_um2 / 4) * noise)
    return 2 * _count_windows(tracks, lag, noise_um2) - _count_windows(noisier, lag, 2 * noise_um2)


def get_motion_type_names(motion_types: Ints) -> np.ndarray:
    """Return the (k,) names of motion type indices; None for `UNKNOWN`."""
    return np.array([*MOTION_TYPES, None])[motion_types]


def _get_window_steps(lag: int) -> int:
    return max((LAG_RATIO + 2) * lag, MIN_OBSERVATION_COUNT - 1)


def _count_windows(tracks: Tracks, lag: int, noise_um2: float) -> Floats:
    grid, step_count = TrackGrid.from_tracks(tracks), _get_window_steps(lag)
    first_slots = grid.find_window_starts(step_count, stride=lag)
    msd_um2 = []
    for window_lag in (lag, LAG_RATIO * lag):
        dy, dx = (axis[window_lag:] - axis[:-window_lag] for axis in (grid.y_um, grid.x_um))
        squares, pair_count = dy * dy + dx * dx, step_count + 1 - window_lag
        is_valid = ~np.isnan(squares)
        total, count = (
            cumulative[first_slots + pair_count] - cumulative[first_slots]
            for values in (np.where(is_valid, squares, 0), is_valid)
            for cumulative in [np.append(0, np.cumsum(values))]
        )
        msd_um2.append(divide_or_nan(total, count * (count >= _MIN_WINDOW_COVERAGE * pair_count)))
    ratio = compute_msd_ratio(msd_um2[0], msd_um2[1], noise_um2)
    motion_types = _apply_thresholds(ratio, *_simulate_window_limits(lag))
    track_index = np.searchsorted(grid.starts, first_slots, side="right") - 1
    bins = (track_index * len(MOTION_TYPES) + motion_types)[motion_types != UNKNOWN]
    counts = np.bincount(bins, minlength=len(tracks) * len(MOTION_TYPES))
    return counts.reshape(-1, len(MOTION_TYPES)).astype(float)


def _apply_thresholds(values: Floats, low: Floats | float, high: Floats | float) -> Ints:
    return np.where(np.isnan(values), UNKNOWN, RANDOM + (values > high) - (values < low))


def _compute_interpolation_weights(values: Floats, knots: Floats) -> Floats:
    """Return (values, knots) weights of a linear interpolation, constant beyond the end knots."""
    fractional_index = np.interp(values, knots, np.arange(len(knots)))
    weights: Floats = np.maximum(0, 1 - np.abs(fractional_index[:, None] - np.arange(len(knots))))
    return weights


def _simulate_msd(lag: int, step_count: int, noise_fraction: Floats) -> list[Floats]:
    """Return the MSD at both lags of random walks whose expected MSD at `lag` is 1."""
    shape = 2, 2, len(noise_fraction), step_count + 1
    steps, noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    fraction = noise_fraction[:, None].astype(np.float32)
    yx = np.sqrt((1 - fraction) / (2 * lag)) * steps.cumsum(axis=-1) + np.sqrt(fraction / 4) * noise
    return [
        ((yx[..., shift:] - yx[..., :-shift]) ** 2).sum(axis=0).mean(axis=-1, dtype=np.float64)
        for shift in (lag, LAG_RATIO * lag)
    ]


@cache
def _simulate_window_limits(lag: int) -> tuple[float, float]:
    """Return the 10% and 90% ratios of noise-free random walks of one window's length."""
    short, long = _simulate_msd(lag, _get_window_steps(lag), np.zeros(_SIMULATED_WALK_COUNT))
    low, high = np.quantile(compute_msd_ratio(short, long, 0.0), [0.1, 0.9])
    return low, high


@cache
def _simulate_track_limits(lag: int) -> Floats:
    """Return the (2, lengths, noise fractions) 2.5% and 97.5% ratios of simulated random walks.

    Walks are binned by their apparent noise fraction, as real tracks must be: by chance, short
    steps raise both that fraction and the ratio.
    """
    limits = np.empty((2, len(_LENGTHS_IN_LAGS), len(_NOISE_FRACTIONS)))
    noise_fraction = np.linspace(-0.1, 0.9, _SIMULATED_WALK_COUNT).clip(min=0)
    lag = min(lag, 3)  # finer sampling of the same duration barely changes the limits
    for row, length in enumerate(_LENGTHS_IN_LAGS):
        short, long = _simulate_msd(lag, length * lag, noise_fraction)
        distances = np.abs((noise_fraction / short)[:, None] - _NOISE_FRACTIONS)
        nearest = distances.argsort(axis=0, kind="stable")[: _SIMULATED_WALK_COUNT // 6]
        ratio = compute_msd_ratio(short, long, noise_fraction)
        limits[:, row] = np.quantile(ratio[nearest], [0.025, 0.975], axis=0)
    return limits
