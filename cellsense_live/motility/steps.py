"""Per-track statistics of step speed, turning angle and pauses, at one time scale."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.motility.track_grid import TrackGrid, divide_or_nan

PAUSE_SPEED_FRACTION = 0.5
"""A step is a pause if its speed is at most this fraction of its track's mean speed."""


@dataclass(frozen=True)
class StepStatistics:
    """(k,) means over each track's steps, in µm and minutes; NaN where it has none.

    A step starts at every observation. Its "next" is the one that starts where it ends.
    """

    count: Floats
    speed: Floats
    speed_squared: Floats
    speed_root: Floats
    paused: Floats
    trend: Floats  # speed times the step's time, which runs from -1 to 1 along the track
    time: Floats  # mean of that normalised time, which gaps can shift from 0
    dot_next: Floats  # dot product of the velocity with the next
    speed_next: Floats  # speed times the next speed
    change_next: Floats  # squared change of speed
    paused_next: Floats  # this step and the next are pauses
    cosine: Floats  # of the true turning angle
    cosine_squared: Floats


def compute_step_statistics(grid: TrackGrid, lag: int = 1) -> StepStatistics:
    """Compute each track's step statistics.

    Parameters
    ----------
    grid
        k tracks.
    lag
        Step length in frames.

    Returns
    -------
    StepStatistics
        (k,) arrays; speeds are in µm/min.
    """
    sums = np.zeros((len(grid), 15))
    vy, vx = grid.compute_velocity(lag)
    speed_buffer = np.empty(np.diff(grid.starts).max(initial=0))
    _sum_steps(vy, vx, grid.starts, lag, speed_buffer, sums)
    step_means, pair_means, turn_means = (
        divide_or_nan(part[1:], part[0]) for part in np.split(sums.T, [7, 12])
    )
    return StepStatistics(sums[:, 0], *step_means, *pair_means, *turn_means)


@njit(cache=True, nogil=True, error_model="numpy")
def _sum_steps(
    all_vy: Floats, all_vx: Floats, starts: Ints, lag: int, speed: Floats, out: Floats
) -> None:
    """Accumulate the sums behind `StepStatistics`; columns 0, 7 and 12 of `out` are counts."""
    for track in range(len(starts) - 1):
        first, step_count, sums = starts[track], starts[track + 1] - starts[track] - lag, out[track]
        vy, vx = all_vy[first:], all_vx[first:]
        count = total = 0.0
        for t in range(step_count):
            speed[t] = np.sqrt(vy[t] * vy[t] + vx[t] * vx[t])
            if speed[t] >= 0:
                count, total = count + 1, total + speed[t]
        sums[0], sums[1] = count, total
        pause_speed = PAUSE_SPEED_FRACTION * total / count
        for t in range(step_count):
            step_speed, next_speed = speed[t], speed[t + lag] if t + lag < step_count else np.nan
            if step_speed >= 0:
                relative_time = (2 * t + 1) / step_count - 1
                sums[2] += step_speed * step_speed
                sums[3] += np.sqrt(step_speed)
                sums[4] += step_speed <= pause_speed
                sums[5] += step_speed * relative_time
                sums[6] += relative_time
            if step_speed + next_speed >= 0:
                dot = vy[t] * vy[t + lag] + vx[t] * vx[t + lag]
                sums[7] += 1
                sums[8] += dot
                sums[9] += step_speed * next_speed
                sums[10] += (next_speed - step_speed) ** 2
                sums[11] += (step_speed <= pause_speed) & (next_speed <= pause_speed)
                if step_speed * next_speed > 0:
                    cosine = dot / (step_speed * next_speed)
                    sums[12] += 1
                    sums[13] += cosine
                    sums[14] += cosine * cosine
