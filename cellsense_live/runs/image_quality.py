"""The frames of a position that are too saturated, dark or blurred to enter a rate.

A treatment changes the images gradually, and a fault of the microscope abruptly. A frame is
therefore judged by the sum of the abrupt changes that separate it from the position's usual state.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Ints
from cellsense_live.core.covariates import START_FRAME_COUNT
from cellsense_live.core.records import TRACKED, FrameMetrics

MAX_SATURATED_EXCESS = 0.1  # share of the pixels, above the position's lower quartile
MAX_ABRUPT_RATIOS = {"brightness": 2.0, "sharpness": 1.25}
MIN_START_FRACTIONS = {"brightness": 0.25, "sharpness": 0.5}
"""Below these fractions of its value at the start, a gradual change is a fault too."""

POOR_FRAME_REASON = "The frame is saturated, dark or blurred."

_MAX_RELATIVE_NOISE = 0.5
_COVARIATE_NAMES = {"sharpness": "focus", "brightness": "brightness", "image_noise": "image_noise"}


@dataclass(frozen=True)
class ImageQuality:
    """The image quality of one position, as of one frame."""

    poor_frames: Ints  # (p,) frame numbers, ascending
    covariates: dict[str, float]  # of the first good frames, by key of `COVARIATES`
    last_time_s: float | None  # of the last image that is not poor; None without one


def assess_image_quality(
    frame_metrics: Sequence[FrameMetrics], dosed_at_s: float | None = None
) -> ImageQuality:
    """Find the poor frames of a position, and measure its imaging at the start.

    Parameters
    ----------
    frame_metrics
        The position's frames so far, in order.
    dosed_at_s
        The periods before and after it have separate usual states, as a dish is often refocused.
    """
    images = [metrics for metrics in frame_metrics if metrics.brightness is not None]
    if not images:
        return ImageQuality(np.zeros(0, np.int64), {}, None)
    columns = dict(zip(FrameMetrics._fields, zip(*images, strict=True), strict=True))

    def get_column(name: str) -> Floats:
        return np.array(columns[name], float)

    saturated_share, time_s = get_column("saturated_share"), get_column("time_s")
    is_tracked = np.array(columns["status"]) == TRACKED
    if not is_tracked.any():
        return ImageQuality(np.zeros(0, np.int64), {}, float(time_s[-1]))
    usual_share = np.quantile(saturated_share[is_tracked], 0.25)
    is_good = saturated_share <= usual_share + MAX_SATURATED_EXCESS
    after_dosing = time_s >= (dosed_at_s or 0)
    # Where the background was subtracted, a ratio of brightnesses means nothing.
    is_dim = (get_column("brightness") <= 0) | (get_column("image_noise") > _MAX_RELATIVE_NOISE)
    metric_names = ["sharpness"] if is_dim[is_tracked].mean() > 0.9 else list(_COVARIATE_NAMES)
    for name in [name for name in MAX_ABRUPT_RATIOS if name in metric_names]:
        values = np.maximum(get_column(name), 1e-9)
        start_values = values[is_good & is_tracked][:START_FRAME_COUNT]
        if len(start_values):
            is_good &= values >= MIN_START_FRACTIONS[name] * np.median(start_values)
        for period in (after_dosing, ~after_dosing):
            if (rows := period & is_good).any():
                is_good[rows] = ~_find_abrupt_outliers(values[rows], MAX_ABRUPT_RATIOS[name])

    start_rows = np.flatnonzero(is_good & is_tracked)[:START_FRAME_COUNT]
    covariates = {
        _COVARIATE_NAMES[name]: float(value)
        for name in metric_names
        if len(start_rows) and (value := np.median(get_column(name)[start_rows])) > 0
    }
    poor_frames = np.array(columns["frame"], np.int64)[~is_good]
    return ImageQuality(poor_frames, covariates, float(time_s[is_good][-1]))


def _find_abrupt_outliers(values: Floats, max_ratio: float) -> Bools:
    """Flag the (n,) `values` that abrupt changes have taken over `max_ratio` from the usual."""
    log_values, max_change = np.log(values), np.log(max_ratio)
    changes = np.diff(log_values, prepend=log_values[0])
    levels = np.where(np.abs(changes) > max_change / 2, changes, 0).cumsum()
    usual = np.argsort(log_values, kind="stable")[len(values) // 2]
    deviations = np.minimum(np.abs(levels - levels[usual]), np.abs(log_values - log_values[usual]))
    is_outlier: Bools = deviations > max_change
    return is_outlier
