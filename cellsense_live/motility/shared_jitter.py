"""Removal of the stage jitter that all cells of a frame share."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cellsense_live.core.tracks import Tracks

_MIN_CELL_COUNT = 3
_SMOOTHING_SD_FRAMES = 5.0


def remove_shared_jitter(tracks: Tracks) -> Tracks:
    """Subtract the fast component of the cells' common motion, as far as it exceeds chance.

    The mean step of n independent cells has 1 / n of their variance. That much is kept, so the
    result does not depend on the cell count. Slow common motion may be migration, and is kept too.

    Parameters
    ----------
    tracks
        All tracks of one position.

    Returns
    -------
    Tracks
        The same observations, with corrected positions.
    """
    if len(tracks) < _MIN_CELL_COUNT:
        return tracks
    frame = tracks.frame - tracks.frame.min()
    is_observed = np.bincount(frame) > 0
    rank, frame_spans = (
        np.cumsum(is_observed)[frame] - 1,
        np.diff(np.flatnonzero(is_observed), prepend=0),
    )
    is_step = np.diff(rank) == 1
    is_step[tracks.starts[1:-1] - 1] = False
    step_rank, steps = rank[1:][is_step], np.diff(tracks.yx_um, axis=0)[is_step]
    counts = np.bincount(step_rank, minlength=len(frame_spans))
    is_usable = counts >= _MIN_CELL_COUNT
    if is_usable.sum() < 2:
        return tracks
    sums = np.column_stack([np.bincount(step_rank, axis, len(counts)) for axis in steps.T])
    common = sums / np.maximum(counts, 1)[:, None] * is_usable[:, None]
    spans = (frame_spans * is_usable)[:, None].astype(float)
    smooth_steps, smooth_spans = (
        gaussian_filter1d(values, _SMOOTHING_SD_FRAMES, axis=0, mode="constant")
        for values in (common, spans)
    )
    fast = common - spans * smooth_steps / np.maximum(smooth_spans, 1e-12)

    squared_sums = np.bincount(step_rank, np.einsum("ij,ij->i", steps, steps), len(counts))
    scatter = (squared_sums - (sums * common).sum(axis=1))[is_usable]
    expected_power = (scatter / (counts * (counts - 1))[is_usable]).sum()
    if (observed_power := (fast**2).sum()) <= expected_power:
        return tracks
    jitter = fast.cumsum(axis=0) * (1 - np.sqrt(max(expected_power, 0) / observed_power))
    return replace(tracks, yx_um=tracks.yx_um - jitter.take(rank, axis=0))
