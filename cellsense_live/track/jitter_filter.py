"""Stage motion estimated from the cells alone, which cannot accelerate in unison.

Their common trajectory is split into a smooth component, attributed to the cells, and jitter and
jumps, attributed to the stage. Slow drift is indistinguishable from migration, and is not removed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellsense_live.core.arrays import Floats
from cellsense_live.core.checkpoints import checkpoint_field

MIN_CELL_COUNT = 4
WARMUP_FRAMES = 3  # before the velocity estimate is used
MIN_GAIN = 0.15


@dataclass(frozen=True)
class CommonStep:
    """The displacement common to the cells between two frames, in pixels."""

    step: Floats  # (2,) the median
    standard_error: float  # the expected length of `step` if the cells move independently

    @classmethod
    def from_steps(cls, steps: Floats) -> Self:
        """Summarise `steps` (j, 2). The error is infinite if j is below MIN_CELL_COUNT."""
        if not len(steps):
            return cls(np.zeros(2), np.inf)
        step = np.median(steps, axis=0)
        scatter = float(np.median(np.hypot(*(steps - step).T)))
        standard_error = 0.03 + scatter * (0.05 + 1.5 / len(steps) ** 0.5)
        return cls(step, standard_error if len(steps) >= MIN_CELL_COUNT else np.inf)


@dataclass
class JitterFilter:
    """An alpha-beta filter on the common trajectory, whose gain decreases with the jitter.

    Lengths are in pixels, and `elapsed` is in frame intervals.
    """

    velocity: Floats = checkpoint_field("sway_flow", default_factory=lambda: np.zeros(2))
    # The current offset from the smooth trajectory.
    jitter: Floats = checkpoint_field("sway_jitter", default_factory=lambda: np.zeros(2))
    innovation_variance: float = checkpoint_field("sway_unrest", default=0.0)
    frame_count: int = checkpoint_field("sway_frames", default=0)
    jumped: bool = checkpoint_field("sway_leapt", default=False)

    def compute_innovation(self, common: CommonStep, elapsed: float) -> Floats:
        """Return the (2,) difference between the observed and the predicted step."""
        return common.step - self.velocity * elapsed

    def is_abrupt(self, common: CommonStep, elapsed: float, diameter_px: float) -> bool:
        """Return True if the innovation is too large to be cell motion."""
        threshold = 3.5 * common.standard_error + 0.25 * float(np.hypot(*self.velocity)) * elapsed
        if self.frame_count < WARMUP_FRAMES:
            threshold = max(threshold, diameter_px)
        return bool(np.hypot(*self.compute_innovation(common, elapsed)) > threshold)

    def estimate_stage_shift(
        self, common: CommonStep, elapsed: float, diameter_px: float
    ) -> Floats:
        """Update the filter, and return the (2,) component of the step due to the stage."""
        if np.isinf(common.standard_error):
            return np.zeros(2)
        innovation = self.compute_innovation(common, elapsed)
        squared = float(innovation @ innovation)
        is_outlier = squared > 12 * self.innovation_variance
        is_jump = self.is_abrupt(common, elapsed, diameter_px) and is_outlier
        # A second consecutive jump means that the velocity has changed or jitter has begun.
        self.jumped = is_jump and not self.jumped
        if self.jumped:
            return innovation
        self.frame_count += 1
        if self.frame_count > 1:
            rate = max(1 / (self.frame_count - 1), 0.1)
            self.innovation_variance += rate * (squared - self.innovation_variance)
        gain = 2 * common.standard_error**2 / (self.innovation_variance + 1e-12)
        gain = min(max(gain, MIN_GAIN), 1.0)
        # The lower bounds are the gains of a least-squares line through all frames so far.
        k = self.frame_count + 1
        alpha, beta = max(gain, (4 * k - 2) / (k * (k + 1))), max(gain**2 / 5, 6 / (k * (k + 1)))
        residual, previous_jitter = self.jitter + innovation, self.jitter
        self.velocity = self.velocity + beta * residual / max(elapsed, 1)
        self.jitter = (1 - alpha) * residual
        return self.jitter - previous_jitter

    def update_with_known_shift(
        self, common: CommonStep, stage_shift: Floats, elapsed: float
    ) -> None:
        """Update the filter with a step whose `stage_shift` (2,) is known from landmarks."""
        if np.isfinite(common.standard_error):
            self.frame_count += 1
            observed_velocity = (common.step - stage_shift) / elapsed
            self.velocity += max(1 / self.frame_count, 0.2) * (observed_velocity - self.velocity)
        self.jitter, self.jumped = np.zeros(2), False
