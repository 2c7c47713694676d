"""Quality metrics of tracks, and per-frame metrics of the culture."""

import numpy as np
import pandas as pd

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections
from cellsense_live.core.steps import compute_mean_speed_um_min, compute_steps, exclude_gaps
from cellsense_live.core.tracks import NO_PARENT, Tracks
from cellsense_live.track.walk_model import estimate_running_speed_um_min

MOTIONLESS_WINDOW_S = 3600.0
MOTIONLESS_MIN_OBSERVATIONS = 5
MOTIONLESS_RMS_DIAMETERS = 0.025  # a root mean square displacement below this is no motion
LOST_AFTER_FRAMES = 5
MIN_LOST_TRACK_LENGTH = 3  # observations; a shorter track is more likely a false detection
MIN_ROUNDED_ROUNDNESS = 0.7  # that of an ellipse with an aspect ratio of 1.5


def compute_confluence(cells: Detections, shape: tuple[int, ...]) -> float:
    """Return the fraction of a frame of `shape` (rows, columns) that confident `cells` cover."""
    area = np.sum(cells.size_px[cells.confidence >= HIGH_CONFIDENCE] ** 2) * np.pi / 4
    return min(float(area) / (shape[0] * shape[1]), 1.0)


def compute_rounded_share(cells: Detections) -> float:
    """Return the fraction of confident `cells` that are rounded; NaN if none has a roundness."""
    is_measured = np.isfinite(cells.roundness) & (cells.confidence >= HIGH_CONFIDENCE)
    roundness = cells.roundness[is_measured]
    return float(np.mean(roundness >= MIN_ROUNDED_ROUNDNESS)) if len(roundness) else np.nan


def compute_track_quality(tracks: Tracks) -> Floats:
    """Score each of k tracks.

    Returns
    -------
    (k,)
        From 0 to 1: the product of factors for completeness, length and absence of outlying steps.
    """
    if not len(tracks):
        return np.zeros(0)
    first, last = tracks.starts[:-1], tracks.starts[1:] - 1
    # A frame without any observation does not count as a gap in a track.
    frame_rank = np.cumsum(np.bincount(tracks.frame - tracks.frame.min()) > 0)
    span = np.diff(frame_rank[tracks.frame[[first, last]] - tracks.frame.min()], axis=0)[0] + 1
    steps = compute_steps(tracks)
    step_um = steps.length_um / np.sqrt(np.maximum(steps.frame_span, 1))
    mean_step_um = np.add.reduceat(step_um, first) / np.maximum(tracks.lengths - 1, 1)
    typical_step_um = np.repeat(np.maximum(mean_step_um, np.median(mean_step_um)), tracks.lengths)
    outlier_count = np.add.reduceat(step_um > 6 * typical_step_um, first, dtype=np.int64)
    length_factor = -np.expm1(-(tracks.lengths - 1) / 5)
    quality: Floats = tracks.lengths / span * length_factor * 0.8**outlier_count
    return quality


def find_motionless_tracks(tracks: Tracks, *, cell_diameter_um: float) -> Bools:
    """Test each of k tracks for motion beyond localisation noise during its last hour.

    Returns
    -------
    (k,)
        True for a dead or stuck cell; False for a confined one, and for too short a track.
    """
    return _test_motionless(tracks, cell_diameter_um)[0][tracks.starts[1:] - 1]


def compute_census(
    tracks: Tracks, *, interval_s: float, cell_diameter_um: float, is_dead: Bools | None = None
) -> pd.DataFrame:
    """Summarise the culture at each frame, from that frame and earlier ones only.

    Parameters
    ----------
    tracks
        The tracks of one position.
    interval_s
        The nominal frame interval, in seconds.
    cell_diameter_um
        The scale of the motion thresholds.
    is_dead : (n,), optional
        The observations that are left out of the two speeds.

    Returns
    -------
    pandas.DataFrame
        One row per frame that has an observation. `divisions` and `tracks_lost` are the events of
        that frame; a track is lost after LOST_AFTER_FRAMES missed frames without a division.
        `denoised_speed_um_min` is from `estimate_running_speed_um_min`, and `raw_speed_um_min` is
        the mean of the observed steps that end at the frame.
    """
    frames, first, frame_rank = np.unique(tracks.frame, return_index=True, return_inverse=True)
    n = len(frames)
    live = tracks if is_dead is None else tracks.select_observations(~is_dead)
    live_rank = frame_rank if is_dead is None else frame_rank[~is_dead]
    steps = exclude_gaps(compute_steps(live))
    speeds_um_min = np.full(n, np.nan)
    speeds_um_min[np.bincount(live_rank, minlength=n) > 0] = estimate_running_speed_um_min(
        live, interval_s
    )
    is_motionless, is_testable = _test_motionless(tracks, cell_diameter_um)
    is_daughter = tracks.parent_ids != NO_PARENT
    mother_ids, first_daughter = np.unique(tracks.parent_ids[is_daughter], return_index=True)
    division_ranks = frame_rank[tracks.starts[:-1]][is_daughter][first_daughter]
    loss_ranks = _find_loss_ranks(tracks, frame_rank, mother_ids)
    with np.errstate(invalid="ignore", divide="ignore"):
        motionless_count = np.bincount(frame_rank, is_motionless, n)
        motionless_share = motionless_count / np.bincount(frame_rank, is_testable, n)
    return pd.DataFrame(
        {
            "frame": frames,
            "time_s": tracks.time_s[first],
            "count": np.bincount(frame_rank, minlength=n),
            "divisions": np.bincount(division_ranks, minlength=n),
            "denoised_speed_um_min": speeds_um_min,
            "raw_speed_um_min": compute_mean_speed_um_min(steps, live_rank, n),
            "motionless_share": motionless_share,
            "tracks_lost": np.bincount(loss_ranks, minlength=n)[:n],
        }
    )


def _test_motionless(tracks: Tracks, cell_diameter_um: float) -> tuple[Bools, Bools]:
    """Return (n,) whether the cell is motionless up to each observation, and whether testable.

    Around a fixed point, the variance of the positions is half the mean squared step, for any
    noise level. Real motion increases it.
    """
    track_index, end = tracks.track_index, np.arange(len(tracks.frame))
    # Offsetting the time of each track makes one sorted key, so one search finds all windows.
    time_range_s = np.abs(tracks.time_s).max(initial=0) + MOTIONLESS_WINDOW_S
    time_key = tracks.time_s + track_index * time_range_s * 4
    start = np.searchsorted(time_key, time_key - MOTIONLESS_WINDOW_S - 0.5)
    track_start = tracks.starts[track_index]
    start = np.maximum(np.minimum(start, end - MOTIONLESS_MIN_OBSERVATIONS + 1), track_start)
    count = end - start + 1
    is_long_enough = tracks.time_s - tracks.time_s[track_start] >= MOTIONLESS_WINDOW_S / 2
    is_testable = (count >= MOTIONLESS_MIN_OBSERVATIONS) & is_long_enough

    y, x = (tracks.yx_um - tracks.yx_um[track_start]).T
    squared_sums = _sum_windows(y, start) ** 2 + _sum_windows(x, start) ** 2
    scatter = _sum_windows(y * y + x * x, start) - squared_sums / count
    noise = _sum_windows(compute_steps(tracks).length_um ** 2, start + 1) / 2
    # Fast motion in tight confinement resembles noise, so the noise allowance is capped.
    allowance = np.minimum((1 + 2.5 / count**0.5) * noise, count * (0.06 * cell_diameter_um) ** 2)
    min_allowance = count * (MOTIONLESS_RMS_DIAMETERS * cell_diameter_um) ** 2
    return (scatter <= np.maximum(allowance, min_allowance)) & is_testable, is_testable


def _sum_windows(values: Floats, start: Ints) -> Floats:
    """Return (n,) the sum of `values[start[i] : i + 1]` for each i."""
    cumulative = np.concatenate([[0], np.cumsum(values)])
    sums: Floats = cumulative[1:] - cumulative[start]
    return sums


def _find_loss_ranks(tracks: Tracks, frame_rank: Ints, mother_ids: Ints) -> Ints:
    """Return the census row at which each loss is declared; it may be beyond the last row."""
    precedes_gap = np.diff(frame_rank, append=0) > LOST_AFTER_FRAMES
    precedes_gap[tracks.starts[1:] - 1] = ~np.isin(tracks.ids, mother_ids)
    length_so_far = np.arange(len(frame_rank)) - tracks.starts[tracks.track_index] + 1
    return frame_rank[precedes_gap & (length_so_far >= MIN_LOST_TRACK_LENGTH)] + LOST_AFTER_FRAMES
