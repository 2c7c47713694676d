"""Mean squared displacement (MSD) and the moment scaling spectrum (MSS).

A pair of frames contributes only if the track has an observation in both.
"""

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.motility.track_grid import TrackGrid

_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}  # not "nnan": a gap is NaN


def compute_msd(grid: TrackGrid, lags: Ints) -> Floats:
    """Compute each track's mean squared displacement.

    Parameters
    ----------
    grid
        k tracks.
    lags
        (l,) lags in frames.

    Returns
    -------
    Floats
        (k, l) MSD in µm²; NaN where a track has no pair at that lag.
    """
    out = np.full((len(grid), len(lags)), np.nan)
    _fill_msd(grid.y_um, grid.x_um, grid.starts, np.asarray(lags, np.int64), out)
    return out


def fit_moment_scaling(grid: TrackGrid, *, interval_s: float) -> tuple[Floats, Floats]:
    """Fit each track's moment scaling spectrum.

    Each moment of displacement, of order 0 to 6, is fitted as a power of the lag, over lags 1 to a
    third of the track. The slope of exponent against order is 0.5 for a random walk and 1 for a
    straight line (Ferrari et al. 2001). The diffusion coefficient is a quarter of the second
    moment's fit at a lag of one minute. A cell that never moves has 0 for both.

    Parameters
    ----------
    grid
        k tracks.
    interval_s
        Frame interval, in seconds.

    Returns
    -------
    slopes
        (k,) MSS slopes; NaN for a track of fewer than 6 observations.
    diffusion
        (k,) diffusion coefficients in µm²/min.
    """
    fits = np.full((3, len(grid)), np.nan)
    max_lags = grid.sum_per_track(~np.isnan(grid.y_um)).astype(np.int64) // 3
    _fit_moments(grid.y_um, grid.x_um, grid.starts, max_lags, fits)
    slope, exponent, log_msd_at_one_frame = fits
    return slope, np.exp(log_msd_at_one_frame - exponent * np.log(interval_s / 60)) / 4


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")
def _fill_msd(y: Floats, x: Floats, starts: Ints, lags: Ints, out: Floats) -> None:
    for track in range(len(starts) - 1):
        first = np.uint64(starts[track])
        for column in range(len(lags)):
            lagged = first + np.uint64(lags[column])
            pair_count = total = 0.0
            # Unsigned indices skip numba's wraparound check, so the loop is vectorised.
            for step in range(starts[track + 1] - starts[track] - lags[column]):
                t = np.uint64(step)
                dy, dx = y[lagged + t] - y[first + t], x[lagged + t] - x[first + t]
                square = dy * dy + dx * dx
                pair_count += 1.0 if square >= 0 else 0.0
                total += square if square >= 0 else 0.0
            out[track, column] = total / pair_count


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")
def _fit_moments(y: Floats, x: Floats, starts: Ints, max_lags: Ints, out: Floats) -> None:
    """Regress v (weighted log moments) and w (log MSD) on u (log lag); `s*` are their sums."""
    for track in range(len(starts) - 1):
        first = np.uint64(starts[track])
        n = su = suu = sv = suv = sw = suw = stationary_pairs = 0.0
        for lag in range(1, max_lags[track] + 1):
            lagged = first + np.uint64(lag)
            pair_count = m1 = m2 = m4 = m5 = m6 = 0.0
            for step in range(starts[track + 1] - starts[track] - lag):
                t = np.uint64(step)
                dy, dx = y[lagged + t] - y[first + t], x[lagged + t] - x[first + t]
                square = dy * dy + dx * dx
                pair_count += 1.0 if square >= 0 else 0.0
                square = square if square >= 0 else 0.0
                distance, fourth = np.sqrt(square), square * square
                m1 += distance
                m2 += square
                m4 += fourth
                m5 += fourth * distance
                m6 += fourth * square
            if m6 == 0:
                stationary_pairs += pair_count
                continue
            # Both fits are linear, so they combine into one: order q has weight (q - 3) / 28.
            u, w = np.log(lag), np.log(m2 / pair_count)
            v = (3 * np.log(m6 / pair_count) + 2 * np.log(m5 / m1) + np.log(m4 / m2)) / 28
            n, su, suu = n + 1, su + u, suu + u * u
            sv, suv, sw, suw = sv + v, suv + u * v, sw + w, suw + u * w
        if n >= 2:
            out[0, track] = (n * suv - su * sv) / (n * suu - su * su)
            out[1, track] = (n * suw - su * sw) / (n * suu - su * su)
            out[2, track] = (sw - out[1, track] * su) / n
        elif n == 0 and stationary_pairs > 0 and max_lags[track] >= 2:
            out[0, track], out[1, track], out[2, track] = 0.0, 0.0, -np.inf
