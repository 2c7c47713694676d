"""Speed, persistence and motion types of a position and its tracks, free of imaging error."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.core.field_of_view import FieldOfView, is_trackable
from cellsense_live.core.measures import Measure
from cellsense_live.core.steps import compute_mean_speed_um_min, compute_steps, exclude_gaps
from cellsense_live.core.tracks import Tracks
from cellsense_live.motility.motion_types import (
    CONFINED,
    DIRECTED,
    LAG_RATIO,
    UNKNOWN,
    classify_tracks,
    compute_msd_ratio,
    count_window_types,
    get_window_lag,
)
from cellsense_live.motility.shared_jitter import remove_shared_jitter
from cellsense_live.motility.track_grid import divide_or_nan
from cellsense_live.track.noise import estimate_localisation_noise_um
from cellsense_live.track.step_moments import compute_squared_displacements, sum_displacements
from cellsense_live.track.walk_model import (
    WalkFit,
    WalkSums,
    compute_unit_msd,
    convert_to_turn_cosine,
    estimate_mean_to_rms,
    get_base_lag,
)

_MAX_NOISE_DIAMETERS = 0.1  # tight confinement resembles noise, so the estimate is capped
_JACKKNIFE_GROUP_COUNT = 32
_MIN_JACKKNIFE_GROUP_COUNT = 3
_MIN_RELATIVE_SPREAD = 0.5  # lower bound on the between-track SD of the MSD, over its mean
_TRACK_CORRELATIONS = np.linspace(-0.4, 1, 141)


class Estimate(NamedTuple):
    """One measure of one position."""

    value: float
    weight: float  # for pooling the positions of a well
    standard_error: float | None = None  # from the sampling of cells and steps; None if unknown


class TrackMotion(NamedTuple):
    """The motion of k tracks. Each field has shape (k,); NaN or `UNKNOWN` for too short a track."""

    speed_um_min: Floats
    raw_speed_um_min: Floats
    persistence: Floats
    motion_types: Ints


@dataclass(frozen=True)
class DenoisedMotion:
    """The tracks of one position without shared jitter, and the estimates that pool them."""

    tracks: Tracks
    observed_tracks: Tracks  # with the jitter
    interval_s: float
    noise_um: float  # SD of the localisation error per axis

    @classmethod
    def from_tracks(cls, tracks: Tracks, *, interval_s: float, cell_diameter_um: float) -> Self:
        """Remove the jitter and estimate the noise.

        Parameters
        ----------
        tracks
            All tracks of one position.
        interval_s
            The nominal frame interval, in seconds.
        cell_diameter_um
            The noise estimate is capped at a tenth of this.
        """
        corrected = remove_shared_jitter(tracks)
        max_noise_um = _MAX_NOISE_DIAMETERS * cell_diameter_um
        noise_um = min(estimate_localisation_noise_um(corrected), max_noise_um)
        return cls(corrected, tracks, interval_s, noise_um)

    @classmethod
    def from_field(cls, field: FieldOfView) -> Self:
        """Apply `from_tracks` to the tracks of `field`."""
        return cls.from_tracks(
            field.tracks, interval_s=field.interval_s, cell_diameter_um=field.cell_diameter_um
        )

    @property
    def noise_um2(self) -> float:
        """The contribution of localisation noise to the MSD at any lag."""
        return 4 * self.noise_um**2

    @property
    def speed_um_min(self) -> float:
        """The mean noise-free speed; NaN without two consecutive steps."""
        return float(self._walks.speed_um_min[0])

    @property
    def raw_speed_um_min(self) -> float:
        """The mean observed speed from frame to frame; NaN without a step."""
        steps = exclude_gaps(compute_steps(self.observed_tracks))
        return float(compute_mean_speed_um_min(steps, np.zeros_like(steps.frame_span), 1)[0])

    def estimate_measures(self) -> dict[Measure, Estimate]:
        """Estimate the position's speed, persistence and shares of confined and directed motion.

        Returns
        -------
        dict[Measure, Estimate]
            In the units of `MEASURES`, with standard errors from a jackknife over groups of tracks.
            A measure is absent if tracks are too short for it or their motion is below the noise,
            and all are if the interval exceeds `MAX_TRACKABLE_INTERVAL_S`.
        """
        if not is_trackable(self.interval_s):
            return {}
        lag = get_window_lag(self.interval_s)
        counts = self._resample(count_window_types(self.tracks, lag=lag, noise_um2=self.noise_um2))
        shares = divide_or_nan(counts, counts.sum(axis=1, keepdims=True)).clip(0, 1)
        step_count = float(len(self.tracks.frame) - len(self.tracks))
        replicates: dict[Measure, Floats] = {
            "speed": self._walks.speed_um_min,
            "persistence": convert_to_turn_cosine(self._walks.correlation),
            "confined": shares[:, CONFINED],
            "directed": shares[:, DIRECTED],
        }
        return {
            measure: Estimate(float(values[0]), step_count, _compute_jackknife_error(values[1:]))
            for measure, values in replicates.items()
            if not np.isnan(values[0])
        }

    def estimate_tracks(self) -> TrackMotion:
        """Estimate each track's motion, shrunk towards the position's as far as noise requires."""
        return self.estimate_segments(self.tracks, self.observed_tracks)

    def estimate_segments(self, tracks: Tracks, observed_tracks: Tracks) -> TrackMotion:
        """Estimate the motion of parts of the position's tracks.

        Parameters
        ----------
        tracks, observed_tracks
            The same k parts of the attributes of these names.

        Returns
        -------
        TrackMotion
            (k,) arrays.
        """
        lag = get_base_lag(self.interval_s)
        track_index = tracks.track_index
        step_sums, base_sums = (
            sum_displacements(tracks, frames, track_index, len(tracks)) for frames in (1, lag)
        )
        short_um2, long_um2 = (_compute_msd(tracks, frames) for frames in (lag, LAG_RATIO * lag))
        steps = exclude_gaps(compute_steps(observed_tracks))
        raw_speed = compute_mean_speed_um_min(steps, track_index, len(tracks))
        duration_min = np.bincount(track_index, steps.duration_s / 60, len(tracks))
        if not is_trackable(self.interval_s):
            missing = np.full(len(tracks), np.nan)
            return TrackMotion(missing, raw_speed, missing, np.full(len(tracks), UNKNOWN))
        step_um = self._estimate_mean_steps_um(step_sums, base_sums)
        return TrackMotion(
            np.minimum(step_um * divide_or_nan(step_sums[:, 0], duration_min), raw_speed),
            raw_speed,
            self._estimate_persistence(tracks),
            classify_tracks(short_um2, long_um2, tracks.lengths, lag=lag, noise_um2=self.noise_um2),
        )

    @cached_property
    def _walks(self) -> WalkFit:
        """The walk of all tracks, followed by those of the jackknife samples."""
        tracks = self.tracks
        sums = WalkSums.from_tracks(tracks, self.interval_s, tracks.track_index, len(tracks))
        return replace(sums, values=self._resample(sums.values)).fit()

    def _resample(self, track_sums: Floats) -> Floats:
        """Sum (k, columns) over all tracks, and then over all but each group of tracks in turn."""
        lengths = self.tracks.lengths
        group_count = min(_JACKKNIFE_GROUP_COUNT, int((lengths > 2).sum()))
        # Dealing the tracks out by length gives groups of about equal size.
        by_length = track_sums[np.argsort(-lengths, kind="stable")]
        omitted = [by_length[group::group_count].sum(axis=0) for group in range(group_count)]
        total = track_sums.sum(axis=0)
        return np.array([total, *(total - group_sums for group_sums in omitted)])

    def _estimate_mean_steps_um(self, step_sums: Floats, base_sums: Floats) -> Floats:
        """Scale the position's true step by each track's noise-free MSD at the base lag."""
        squares = compute_squared_displacements(self.tracks, get_base_lag(self.interval_s))
        noise_um2, count = self.noise_um2, max(np.isfinite(squares).sum(), 1)
        mean_um2 = max(np.nansum(squares) / count - noise_um2, 3 * noise_um2 / count**0.5, 1e-30)
        pair_counts = np.maximum(base_sums[:, 0], 1e-9)
        signal_um2 = np.where(base_sums[:, 0], base_sums[:, 2] / pair_counts - noise_um2, mean_um2)
        error_um4 = noise_um2 * (noise_um2 + 2 * np.maximum(signal_um2, 0)) / pair_counts
        spread_um4 = pair_counts @ ((signal_um2 - mean_um2) ** 2 - error_um4) / count
        spread_um4 = max(spread_um4, (_MIN_RELATIVE_SPREAD * mean_um2) ** 2)
        signal_um2 += (mean_um2 - signal_um2) * error_um4 / (error_um4 + spread_um4)
        signal_um2 = np.maximum(signal_um2, 0)
        # A cell straighter than the position's average cannot exceed its own observed steps.
        step_um2 = divide_or_nan(step_sums[:, 2], step_sums[:, 0]) - noise_um2
        step_error_um2 = np.sqrt(divide_or_nan(noise_um2 * (step_um2 + noise_um2), step_sums[:, 0]))
        squared_step_um2 = np.minimum(
            signal_um2 / mean_um2 * self._walks.mean_squared_step_um2[0],
            np.maximum(step_um2, 0) + 3 * step_error_um2,
        )
        step_um: Floats = estimate_mean_to_rms(base_sums, noise_um2) * np.sqrt(squared_step_um2)
        return step_um

    def _estimate_persistence(self, tracks: Tracks) -> Floats:
        """Invert each track's MSD ratio, after shrinking a short or noisy one to the position's."""
        lag = get_window_lag(self.interval_s)
        short_um2, long_um2 = (_compute_msd(tracks, frames) for frames in (lag, LAG_RATIO * lag))
        short_unit, long_unit = (
            compute_unit_msd(_TRACK_CORRELATIONS, frames) for frames in (lag, LAG_RATIO * lag)
        )
        ratios = compute_msd_ratio(short_unit, long_unit, 0.0)
        mean_ratio = np.interp(self._walks.correlation[0], _TRACK_CORRELATIONS, ratios)
        ratio = compute_msd_ratio(short_um2, long_um2, self.noise_um2)
        signal_fraction = np.maximum(1 - divide_or_nan(np.array(self.noise_um2), short_um2), 0)
        information = tracks.lengths * signal_fraction**2
        ratio += (mean_ratio - ratio) * LAG_RATIO * lag / (information + LAG_RATIO * lag)
        return convert_to_turn_cosine(np.interp(ratio, ratios, _TRACK_CORRELATIONS))


def _compute_msd(tracks: Tracks, lag: int) -> Floats:
    sums = sum_displacements(tracks, lag, tracks.track_index, len(tracks))
    return divide_or_nan(sums[:, 2], sums[:, 0])


def _compute_jackknife_error(values: Floats) -> float | None:
    values = values[~np.isnan(values)]
    if len(values) < _MIN_JACKKNIFE_GROUP_COUNT:
        return None
    return float(np.sqrt((len(values) - 1) * values.var()))
