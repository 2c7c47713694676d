"""The persistent random walk of a group of cells, fitted without their localisation error.

The mean squared displacement (MSD) grows by s(k) = C(0) + 2 C(1) + ... + 2 C(k) from lag k to
k + 1, where C is the autocovariance of steps. Error that is independent between frames cancels in
every s(k) with k >= 1, and error that lasts for several frames decays with k. A walk whose velocity
has the correlation a between frames has s(k) = v² (1 + 2a + ... + 2a^k), so two slopes give v² and
a. Each term is a mean over pairs of steps, so track length and gaps cause no bias.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import hyp2f1

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.field_of_view import is_trackable
from cellsense_live.core.steps import compute_steps, exclude_gaps
from cellsense_live.core.tracks import Tracks
from cellsense_live.track.noise import solve_for_noise_um2
from cellsense_live.track.step_moments import sum_displacements, sum_step_products

RUNNING_WINDOW_S = 1200.0

_GAUSSIAN_MEAN_TO_RMS = np.sqrt(np.pi) / 2  # of the length of a two-dimensional normal vector
_CORRELATIONS = np.linspace(0, 1, 201)
_MIN_RESOLVED_CORRELATION = 0.35  # below it s(2) / s(1) is quadratic in a, and is linearised
_LONG_RATIO_RANGE = (1.1, 1.4)  # of s(2k + 2) / s(k); the late slopes take over across this range
_DEFAULT_PERSISTENCE_TIME_S = 600.0  # assumed where the motion is below the noise
_RESOLVED_Z_SCORE = 4.0
_MIN_SIGNAL_FRACTION = 0.7


def get_base_lag(interval_s: float) -> int:
    """Return the lag, in frames, from which correlated centroid error is taken to have decayed."""
    if interval_s > 450:
        return 1
    return int(np.clip(round(180 / interval_s), 2, 18))


class WalkFit(NamedTuple):
    """The walks of g groups. Each field has shape (g,), and is NaN where steps are too few."""

    speed_um_min: Floats  # mean length of the true steps, over their duration
    raw_speed_um_min: Floats  # the same for the observed steps
    mean_squared_step_um2: Floats  # v², of the true steps
    correlation: Floats  # a; NaN also where the motion is below the noise


@dataclass(frozen=True)
class WalkSums:
    """Additive statistics of g groups of steps: any sum of rows describes the union of groups."""

    interval_s: float
    values: Floats  # (g, columns)

    @classmethod
    def from_tracks(
        cls, tracks: Tracks, interval_s: float, group_index: Ints, group_count: int
    ) -> Self:
        """Accumulate the statistics.

        Parameters
        ----------
        tracks
            Tracks with n observations.
        interval_s
            The nominal frame interval, in seconds. Speeds use the timestamps.
        group_index
            (n,) group of each observation, such as its track or its frame.
        group_count
            The number of groups.
        """
        lag, steps = get_base_lag(interval_s), exclude_gaps(compute_steps(tracks))
        products = sum_step_products(tracks, 2 * lag + 2, group_index, group_count)
        columns = [
            np.bincount(group_index, steps.length_um, group_count),
            np.bincount(group_index, steps.duration_s / 60, group_count),
            sum_displacements(tracks, lag, group_index, group_count),
            products[:, 0],
            products[:, 1],
        ]
        return cls(interval_s, np.column_stack(columns))

    def fit(self) -> WalkFit:
        """Fit each group's walk."""
        lag = get_base_lag(self.interval_s)
        path_um, duration_min = self.values[:, :2].T
        counts, sums = np.split(self.values[:, 5:], 2, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            covariance = np.where(counts > 0, sums / counts, 0)
            slopes = 2 * covariance.cumsum(axis=1) - covariance[:, :1]
            correlation = _fit_correlation(slopes, counts, lag)
            # Noise of variance N per axis gives a slope the standard error 4 N / sqrt(count).
            slope_error = 2 * np.maximum(-covariance[:, 1], 0) / np.sqrt(counts[:, 1])
            z_score = np.maximum(slopes[:, lag], 0) / np.maximum(slope_error, 1e-30)
            default_weight = 1 / (1 + (z_score / _RESOLVED_Z_SCORE) ** 4)
            default = np.exp(-self.interval_s / _DEFAULT_PERSISTENCE_TIME_S)
            correlation += default_weight * (default - correlation)
            squared_step = np.clip(
                slopes[:, lag] / _compute_slope(correlation, lag), 0, covariance[:, 0]
            )
            squared_step[counts[:, 1] == 0] = np.nan
            mean_to_rms = estimate_mean_to_rms(self.values[:, 2:5], solve_for_noise_um2(covariance))
            raw_speed = path_um / duration_min
            speed = mean_to_rms * np.sqrt(squared_step) * counts[:, 0] / duration_min
        correlation[~(z_score >= _RESOLVED_Z_SCORE)] = np.nan
        return WalkFit(np.minimum(speed, raw_speed), raw_speed, squared_step, correlation)


def estimate_running_speed_um_min(tracks: Tracks, interval_s: float) -> Floats:
    """Estimate the noise-free speed at each frame, from a window that ends at that frame.

    The window lasts `RUNNING_WINDOW_S`, or 5 frames if that is longer.

    Parameters
    ----------
    tracks
        The tracks of one position, with observations in r distinct frames.
    interval_s
        The nominal frame interval, in seconds.

    Returns
    -------
    Floats
        (r,) speeds in µm/min; NaN where the window has no two consecutive steps, and for an
        interval above `MAX_TRACKABLE_INTERVAL_S`.
    """
    frames, frame_rank = np.unique(tracks.frame, return_inverse=True)
    if not is_trackable(interval_s):
        return np.full(len(frames), np.nan)
    sums = WalkSums.from_tracks(tracks, interval_s, frame_rank, len(frames)).values
    cumulative = np.vstack([np.zeros(sums.shape[1]), sums.cumsum(axis=0)])
    window_frames = max(round(RUNNING_WINDOW_S / interval_s), 5)
    window_starts = np.searchsorted(frames, frames - window_frames, side="right")
    return WalkSums(interval_s, cumulative[1:] - cumulative[window_starts]).fit().speed_um_min


def estimate_mean_to_rms(displacement_sums: Floats, noise_um2: Floats | float) -> Floats:
    """Estimate the ratio of the mean to the root mean square length of true displacements.

    Normal noise shrinks the ratio's difference from that of a normal distribution by about the
    square of the signal fraction, as it does the fourth cumulant.

    Parameters
    ----------
    displacement_sums
        (g, 3) result of `sum_displacements`.
    noise_um2
        The localisation noise in the mean squared displacement.

    Returns
    -------
    Floats
        (g,) ratios; that of a normal distribution for a group with no displacement.
    """
    count, length_um, squared_um2 = displacement_sums.T
    with np.errstate(invalid="ignore", divide="ignore"):
        observed = length_um / np.sqrt(count * squared_um2)
        signal_fraction = np.maximum(1 - noise_um2 * count / squared_um2, _MIN_SIGNAL_FRACTION)
    excess = np.nan_to_num((observed - _GAUSSIAN_MEAN_TO_RMS) / signal_fraction**2)
    ratio: Floats = np.clip(_GAUSSIAN_MEAN_TO_RMS + excess, np.nan_to_num(observed) / 2, 1)
    return ratio


def compute_unit_msd(correlation: Floats, lag: int) -> Floats:
    """Return the MSD at `lag` frames of walks with the (g,) `correlation` and v² = 1."""
    powers = np.arange(1.0, lag)
    msd: Floats = lag + 2 * correlation[:, None] ** powers @ (lag - powers)
    return msd


def convert_to_turn_cosine(correlation: Floats) -> Floats:
    """Return the mean cosine of the angle between two normal steps with this correlation."""
    cosine: Floats = np.pi / 4 * correlation * hyp2f1(0.5, 0.5, 2, correlation**2)
    return cosine


def _compute_slope(correlation: Floats, lag: int) -> Floats:
    slope: Floats = 1 + 2 * (correlation[:, None] ** np.arange(1, lag + 1)).sum(axis=1)
    return slope


@cache
def _tabulate_slope_ratios(lag: int, later_lag: int) -> Floats:
    return _compute_slope(_CORRELATIONS, later_lag) / _compute_slope(_CORRELATIONS, lag)


def _fit_correlation(slopes: Floats, counts: Floats, lag: int) -> Floats:
    """Fit a from the late slopes if the walk is persistent enough, else from s(2) / s(1)."""
    is_kept = (_CORRELATIONS == 0) | (_CORRELATIONS >= _MIN_RESOLVED_CORRELATION)
    # C(2) is shrunk to 0 within about 2 standard errors, since speed is very sensitive to it there.
    increase = slopes[:, 2] - slopes[:, 1]
    z_score = increase * np.sqrt(counts[:, 2] / 2) / slopes[:, 0]
    early_ratio = np.nan_to_num(1 + increase / slopes[:, 1] / (1 + (2 / z_score) ** 4))
    early = np.interp(early_ratio, _tabulate_slope_ratios(1, 2)[is_kept], _CORRELATIONS[is_kept])
    late_ratio = np.nan_to_num(slopes[:, -1] / slopes[:, lag]) * (counts[:, -1] > 0)
    late = np.interp(late_ratio, _tabulate_slope_ratios(lag, 2 * lag + 2), _CORRELATIONS)
    correlation: Floats = early + np.interp(late_ratio, _LONG_RATIO_RANGE, (0, 1)) * (late - early)
    return correlation
