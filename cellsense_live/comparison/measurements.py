"""The measures of one position, before and after dosing."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from cellsense_live.comparison.cell_state import estimate_area, estimate_death_rate
from cellsense_live.comparison.growth import estimate_growth
from cellsense_live.core.covariates import measure_covariates
from cellsense_live.core.field_of_view import INTERVAL_TOLERANCE, FieldOfView, is_trackable
from cellsense_live.core.layout import Position
from cellsense_live.core.measures import MEASURES, Measure
from cellsense_live.core.serialization import StrictRecord
from cellsense_live.motility.denoised_motion import DenoisedMotion, Estimate
from cellsense_live.track.walk_model import get_base_lag

Estimates = dict[Measure, Estimate]

ESTIMATORS: list[Callable[[FieldOfView], Estimates]] = [
    estimate_growth,
    estimate_death_rate,
    estimate_area,
]
"""The sources of the measures other than motion. Each gets one period with some observations."""

_MIN_SPACING_FRAME_COUNT = 5  # fewer frames cannot tell a longer interval from gaps


class SharedWindow(NamedTuple):
    """The frame interval and the period over which positions are compared."""

    interval_s: float
    start_s: float  # these two are times after dosing
    end_s: float


class PositionMeasurements(StrictRecord):
    """One position's input to a comparison, at one frame."""

    position: Position
    experiment: str
    interval_s: float  # between this position's own frames
    elapsed_s: float  # since dosing, or since the start; negative before dosing
    dosed_at_s: float | None
    mean_cell_count: float  # per frame
    baseline: Estimates
    response: Estimates
    raw_speed_um_min: float | None = None  # from frame to frame, since dosing
    start_s: float = 0.0  # of the response's first observation, after dosing
    covariates: dict[str, float] = Field(default_factory=dict)  # by key of `COVARIATES`
    omission: str | None = None  # why the position has no part in the tests


def measure_position(
    field: FieldOfView, *, experiment: str, window: SharedWindow | None = None
) -> PositionMeasurements:
    """Measure one position separately before and after dosing.

    No step spans the dosing time, at which the dish may have been moved.

    Parameters
    ----------
    field
        The position's tracks up to the current frame.
    experiment
        The name of the independent repeat that the position belongs to.
    window
        If given, frames are subsampled to its interval, and the response is cut to its period.

    Returns
    -------
    PositionMeasurements
        Values in the units of `MEASURES`. Motion is absent if the interval is not trackable, or
        gaps leave too few consecutive frames.
    """
    covariates = measure_covariates(field.tracks, field.imaging)
    field = _resample_field(field, window.interval_s if window else None)
    dosing_s = field.dosed_at_s or 0
    elapsed_s = field.tracks.time_s - dosing_s
    in_response = elapsed_s >= 0
    if window:
        tolerance_s = field.interval_s / 2
        in_response &= elapsed_s > window.start_s - tolerance_s
        in_response &= elapsed_s < window.end_s + tolerance_s
        field = replace(field, now_s=min(field.now_s, dosing_s + window.end_s))
    baseline, _ = _measure_period(field.select_observations(elapsed_s < 0))
    response, raw_speed_um_min = _measure_period(field.select_observations(in_response))
    frame_count = int(np.count_nonzero(np.bincount(field.tracks.frame)))
    return PositionMeasurements(
        position=field.position,
        experiment=experiment,
        interval_s=field.interval_s,
        elapsed_s=field.elapsed_s,
        dosed_at_s=field.dosed_at_s,
        mean_cell_count=len(field.tracks.frame) / max(frame_count, 1),
        baseline=baseline,
        response=response,
        raw_speed_um_min=raw_speed_um_min,
        start_s=elapsed_s[in_response].min() if in_response.any() else 0,
        covariates=covariates,
    )


def _measure_period(period: FieldOfView) -> tuple[Estimates, float | None]:
    """Return the estimates and the raw speed, in µm/min, of the observations in `period`."""
    if not len(period.tracks):
        return {}, None
    estimates = {key: value for estimate in ESTIMATORS for key, value in estimate(period).items()}
    if not is_trackable(period.interval_s) or _has_missing_lags(period):
        return {key: estimates[key] for key in estimates if not MEASURES[key].needs_tracking}, None
    motion = DenoisedMotion.from_tracks(
        period.tracks, interval_s=period.interval_s, cell_diameter_um=period.cell_diameter_um
    )
    raw_speed_um_min = motion.raw_speed_um_min
    return (
        motion.estimate_measures() | estimates,
        None if np.isnan(raw_speed_um_min) else raw_speed_um_min,
    )


def _has_missing_lags(period: FieldOfView) -> bool:
    """Return True if gaps leave no pair of steps at a lag that the same period without gaps has.

    The walk would then be fitted from fewer lags than that of other wells, which biases its speed.
    """
    frames = period.tracks.frame
    is_observed = np.bincount(frames)[frames.min() :] > 0
    has_step = is_observed[1:] & is_observed[:-1]
    max_lag = min(2 * get_base_lag(period.interval_s) + 2, len(has_step) - 1)
    return not all((has_step[lag:] & has_step[:-lag]).any() for lag in range(1, max_lag + 1))


def _resample_field(field: FieldOfView, interval_s: float | None) -> FieldOfView:
    """Renumber the frames at `interval_s`, by default at the position's own interval.

    In a track table, that can differ from the run's: by its timestamps, or by skipped numbers.
    """
    tracks = field.tracks
    counts = np.bincount(tracks.frame)
    frames = np.flatnonzero(counts)
    stride, own_interval_s = 1, field.interval_s
    if len(frames) >= _MIN_SPACING_FRAME_COUNT:
        time_s = np.bincount(tracks.frame, tracks.time_s)[frames] / counts[frames]
        stride = int(np.median(np.diff(frames)))
        stride = stride if not (np.diff(frames) % stride).any() else 1
        measured_s = float(np.median(np.diff(time_s) / np.diff(frames)))
        if abs(measured_s / own_interval_s - 1) > INTERVAL_TOLERANCE:
            own_interval_s = measured_s
    stride *= max(round((interval_s or 0) / (stride * own_interval_s)), 1)
    if stride > 1 and len(frames):
        aligned = replace(tracks, frame=tracks.frame - frames[0] % stride)
        field = replace(field, tracks=aligned).subsample_frames(stride)
    return replace(field, interval_s=stride * own_interval_s)
