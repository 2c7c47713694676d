"""The motion and appearance model of one position, estimated online from its links."""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.track.point_registration import subsample, upper_median
from cellsense_live.track.track_state import ActiveTracks

T_DOF = 4.0  # degrees of freedom of the Student t of steps: cells alternate rest and fast motion
T_MEDIAN_SQUARE = T_DOF * (2 ** (2 / T_DOF) - 1)  # in two dimensions, at scale 1
FORGETTING_FACTOR = 0.8  # the weight of the past in each running estimate
MIN_STEP_SCALE = 0.08  # in spacings; keeps the gate open in a stationary population
APPEARANCE_WEIGHT = 0.6  # below 1, since the features are correlated


@dataclass
class MotionModel:
    """Running estimates, NaN until there is data. Time is in frame intervals."""

    spacing: float = checkpoint_field("habits_spacing", default=np.nan)
    # The median distance to the nearest cell of the next frame.
    registration_residual: float = checkpoint_field("habits_misfit", default=np.nan)
    cell_count: float = checkpoint_field("habits_count", default=np.nan)
    # The squared scale of the prediction error over one interval, and its effective sample size.
    variance: float = checkpoint_field("habits_variance", default=np.nan)
    step_count: float = checkpoint_field("habits_steps", default=0.0)
    # The normal equations of the regression of a step on `last_step` and `velocity`.
    moments: Floats = checkpoint_field("habits_moments", default_factory=lambda: np.zeros((2, 3)))
    # (f,) the change of one cell's appearance between frames.
    appearance_noise: Floats = checkpoint_field(
        "habits_looks_noise", default_factory=lambda: np.zeros(0)
    )

    @property
    def step_variance(self) -> float:
        """`variance`, bounded below by MIN_STEP_SCALE."""
        return max(self.variance, (MIN_STEP_SCALE * self.spacing) ** 2)

    def predict_positions(self, tracks: ActiveTracks, elapsed: Floats) -> tuple[Floats, Floats]:
        """Predict n tracks, each `elapsed` (n,) intervals after its last observation.

        Returns
        -------
        predicted_yx : (n, 2)
        variance : (n,)
            The squared scale of the prediction error.
        """
        gram, target = self.moments[:, :2], self.moments[:, 2]
        a, b = np.linalg.solve(gram + np.eye(2) * (10 + 0.01 * gram.trace()), target)
        # The velocity decays geometrically, at the rate observed over one step.
        persistence = min(max(a + b, 1e-6), 0.98)
        horizon = np.minimum(elapsed, np.expm1(elapsed * np.log(persistence)) / (persistence - 1))
        predicted_yx = tracks.yx + (a * tracks.last_step + b * tracks.velocity) * horizon[:, None]
        return predicted_yx, self.step_variance * tracks.relative_variance * _clip_elapsed(elapsed)

    def compute_appearance_costs(self, before: Floats, after: Floats, population: Floats) -> Floats:
        """Compare j pairs of appearance vectors.

        Parameters
        ----------
        before, after : (j, f)
        population : (m, f)
            The appearance of all cells of the frame.

        Returns
        -------
        (j,)
            The negative log likelihood ratio of one cell against two different cells.
        """
        if len(population) < 5:
            return np.zeros(len(before))
        spread = 2**0.5 * subsample(population).std(axis=0) + 1e-9
        noise = self.appearance_noise if len(self.appearance_noise) else 0.5 * spread
        noise = np.clip(noise, 0.15 * spread, spread)
        squared_change = (after - before) ** 2
        ratio = (3 + squared_change / noise**2) / (3 + squared_change / spread**2)
        costs: Floats = APPEARANCE_WEIGHT * (2 * np.log(ratio) + np.log(noise / spread)).sum(axis=1)
        return costs

    def update_from_frame(self, cell_count: int, spacing: float, residual: float) -> None:
        """Update the estimates that need no links. A NaN argument changes nothing."""
        rate = 1 - FORGETTING_FACTOR
        self.cell_count = _update_mean(self.cell_count, cell_count, 0.1)
        self.spacing = _update_mean(self.spacing, spacing, rate)
        self.registration_residual = _update_mean(self.registration_residual, residual, rate)
        if np.isnan(self.variance):
            self.variance = residual**2 / T_MEDIAN_SQUARE

    def update_from_links(
        self, tracks: ActiveTracks, steps: Floats, squared_errors: Floats, elapsed: Floats
    ) -> Floats:
        """Update the step variance and the regression from n linked tracks.

        Parameters
        ----------
        tracks
            The tracks before the update.
        steps : (n, 2)
            Their displacements per interval.
        squared_errors : (n,)
            Their squared prediction errors.
        elapsed : (n,)
            The intervals since their previous observations.

        Returns
        -------
        (n,)
            The new `relative_variance` of each track.
        """
        squared_errors = squared_errors / _clip_elapsed(elapsed)
        self.step_count = FORGETTING_FACTOR * self.step_count + len(steps)
        frame_variance = upper_median(squared_errors / tracks.relative_variance) / T_MEDIAN_SQUARE
        self.variance = _update_mean(self.variance, frame_variance, len(steps) / self.step_count)
        relative_errors = squared_errors / self.step_variance
        # The weights of a Student t fit suppress wrong links and outlying steps.
        robust_weights = (T_DOF + 2) / (T_DOF * tracks.relative_variance + relative_errors)
        weights = np.repeat(robust_weights * (elapsed < 1.5) / self.step_variance, 2)
        terms = np.stack([tracks.last_step.ravel(), tracks.velocity.ravel(), steps.ravel()])
        self.moments = FORGETTING_FACTOR * self.moments + (terms[:2] * weights) @ terms.T
        observed_variance = np.minimum(relative_errors / 2, 8 * tracks.relative_variance)
        return 0.65 * tracks.relative_variance + 0.25 * observed_variance + 0.1

    def update_appearance_noise(self, change: Floats) -> None:
        """Update `appearance_noise` from the (n, f) differences between detections and tracks."""
        frame_noise = 1.3 * np.median(np.abs(subsample(change)), axis=0)
        noise = self.appearance_noise if len(self.appearance_noise) else frame_noise
        self.appearance_noise = FORGETTING_FACTOR * noise + (1 - FORGETTING_FACTOR) * frame_noise


def compute_motion_costs(squared_distances: Floats, variance: Floats) -> Floats:
    """Return the (n, k) negative log density of prediction errors, given the `variance` (n,)."""
    log_term = np.log1p(squared_distances * (1 / (T_DOF * variance))[:, None])
    costs: Floats = (T_DOF / 2 + 1) * log_term + np.log(2 * np.pi * variance)[:, None]
    return costs


def compute_crossing_probability(yx: Floats, bounds: Floats, variance: Floats | float) -> Floats:
    """Return the (n,) probability that a step from `yx` leaves `bounds`, two corners (2, 2)."""
    y, x = yx.T
    (top, left), (bottom, right) = bounds.tolist()
    edge_distance = np.minimum(np.minimum(y - top, bottom - y), np.minimum(x - left, right - x))
    probability: Floats = 0.5 / (1 + np.maximum(edge_distance, 0) ** 2 / (T_DOF * variance)) ** 2
    return probability


def _clip_elapsed(elapsed: Floats) -> Floats:
    # Localisation noise does not shrink with the time between two frames.
    return np.maximum(elapsed, 0.5)


def _update_mean(mean: float, value: float, rate: float) -> float:
    """One step of an exponential moving average that ignores NaN."""
    if np.isnan(mean) or np.isnan(value):
        return float(np.fmax(mean, value))
    return float(mean + rate * (value - mean))
