"""The displacement of the dish in the image: slow drift, revisit jitter and jumps.

It is estimated from landmarks, never from the mean motion of the cells, so collective migration is
preserved. Dust in the optics resembles a landmark, and is rejected once it has been stationary
while the dish moved. Without landmarks, jitter and jumps are estimated from the cells.
"""

from dataclasses import dataclass

import numpy as np

from cellsense_live.core.arrays import Bools, Checkpoint, Floats, Image
from cellsense_live.core.checkpoints import checkpoint_field, dump_checkpoint, load_checkpoint
from cellsense_live.core.detections import Detections
from cellsense_live.track.jitter_filter import CommonStep, JitterFilter
from cellsense_live.track.landmarks import (
    SEARCH_RADIUS_PX,
    Landmarks,
    is_unoccluded,
    locate_landmarks,
    select_landmarks,
)

TARGET_LANDMARK_COUNT = 48
MAX_LANDMARK_COUNT = 120
MIN_INLIER_COUNT = 3
INLIER_THRESHOLD_PX = 0.7
SELECTION_INTERVAL_FRAMES = 8
DUST_THRESHOLD = 3  # displacements of the dish during which a landmark was stationary
CONFIRMATION_FRAMES = 10  # a landmark that moves with others for this long is on the dish


@dataclass
class _DriftState:
    total_px: Floats = checkpoint_field("course_total", default_factory=lambda: np.zeros(2))
    time: float = checkpoint_field("course_time", default=np.nan)
    frames_since_selection: int = checkpoint_field(
        "course_since_pick", default=SELECTION_INTERVAL_FRAMES
    )


class DriftEstimator:
    """Accumulates the drift of one position. Lengths are in pixels, time in frame intervals."""

    def __init__(self, diameter_px: float) -> None:
        self._diameter_px = diameter_px
        self._state, self._jitter_filter = _DriftState(), JitterFilter()
        self._landmarks = Landmarks.from_image(
            np.zeros((0, 0)), np.zeros((0, 2), np.int64), np.zeros(2)
        )

    @property
    def total_px(self) -> Floats:
        """(2,) the displacement of the dish since the first frame."""
        return self._state.total_px

    def add_frame(self, time: float, image: Image, cells: Detections, steps: Floats) -> None:
        """Update `total_px` from the next usable frame.

        Parameters
        ----------
        time
            The time of the frame, in frame intervals.
        image : (rows, columns)
        cells
            The detections in `image`.
        steps : (j, 2)
            The displacements of linked cells in the image since the previous frame, in pixels.
        """
        state = self._state
        if not np.isnan(state.time):
            elapsed = max(time - state.time, 0.5)
            shift = self._estimate_shift(image, cells, CommonStep.from_steps(steps), elapsed)
            state.total_px = state.total_px + shift
        state.time = time
        self._add_landmarks(image, cells)

    def to_checkpoint(self) -> Checkpoint:
        """Return a copy of the state."""
        return (
            dump_checkpoint(self._state)
            | dump_checkpoint(self._jitter_filter)
            | dump_checkpoint(self._landmarks)
        )

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the state with a result of `to_checkpoint`."""
        self._state = load_checkpoint(_DriftState, checkpoint)
        self._jitter_filter = load_checkpoint(JitterFilter, checkpoint)
        self._landmarks = load_checkpoint(Landmarks, checkpoint)

    def _estimate_shift(
        self, image: Image, cells: Detections, common_step: CommonStep, elapsed: float
    ) -> Floats:
        """Return the (2,) displacement of the dish since the previous frame."""
        landmarks, jitter_filter = self._landmarks, self._jitter_filter
        innovation = jitter_filter.compute_innovation(common_step, elapsed)
        located_yx = self._locate_landmarks(image, cells, innovation)
        shifts = located_yx - landmarks.yx - self._state.total_px
        at_origin = np.hypot(*(located_yx - landmarks.origin).T) < INLIER_THRESHOLD_PX
        stage_moved = (
            jitter_filter.is_abrupt(common_step, elapsed, self._diameter_px)
            and np.hypot(*innovation) > 2 * INLIER_THRESHOLD_PX
        )
        stationary = at_origin & landmarks.at_origin & stage_moved
        landmarks.at_origin = np.where(np.isnan(located_yx[:, 0]), landmarks.at_origin, at_origin)
        confirmed = ~at_origin & (landmarks.inlier_count >= CONFIRMATION_FRAMES)
        weights = (1 + np.minimum(landmarks.inlier_count, 20) / 5 + 10 * confirmed) * ~stationary
        shift, inliers = _find_consensus(shifts, weights)
        if inliers.any():
            jitter_filter.update_with_known_shift(common_step, shift, elapsed)
        else:
            shift = jitter_filter.estimate_stage_shift(common_step, elapsed, self._diameter_px)
        # Rebase stationary landmarks, or dust would bias the drift back to its previous value.
        landmarks.yx[stationary] += shifts[stationary] - shift
        has_confirmed_consensus = np.sum(confirmed & inliers) >= MIN_INLIER_COUNT
        landmarks.stationary_count += stationary | (at_origin & ~inliers & has_confirmed_consensus)
        secondary = _find_consensus(shifts, weights * ~(inliers | at_origin))[1]
        secondary &= weights[inliers & at_origin].sum() > weights[inliers & ~at_origin].sum()
        self._update_secondary_group(secondary, at_origin, shifts - shift)
        landmarks.inlier_count += inliers
        landmarks.failure_count = np.where(
            inliers | secondary | stationary, 0, landmarks.failure_count + 1
        )
        keep = landmarks.failure_count <= np.minimum(landmarks.inlier_count, 10)
        self._landmarks = landmarks.take(np.flatnonzero(keep | _is_dust(landmarks)))
        return shift

    def _update_secondary_group(
        self, secondary: Bools, at_origin: Bools, residuals: Floats
    ) -> None:
        """Adopt a second group that keeps moving coherently: it is the dish, and the first dust."""
        landmarks = self._landmarks
        counts = landmarks.secondary_count
        landmarks.secondary_count = np.where(secondary, counts + 1, np.maximum(counts - 1, 0))
        if np.sum(landmarks.secondary_count >= CONFIRMATION_FRAMES) >= MIN_INLIER_COUNT:
            landmarks.stationary_count[at_origin] = DUST_THRESHOLD
            landmarks.yx[secondary] += residuals[secondary]
            landmarks.inlier_count[secondary] += CONFIRMATION_FRAMES
            landmarks.secondary_count[:] = 0

    def _locate_landmarks(self, image: Image, cells: Detections, cell_shift: Floats) -> Floats:
        """Return the (n, 2) landmark positions, searched first with `cell_shift`, then without."""
        landmarks = self._landmarks
        located_yx = np.full((len(landmarks), 2), np.nan)
        for factor in (1, 0) if np.abs(cell_shift).max() > SEARCH_RADIUS_PX / 2 else (0,):
            expected_yx = landmarks.yx + self._state.total_px + factor * cell_shift
            pending = is_unoccluded(expected_yx, cells, self._diameter_px)
            pending &= np.isnan(located_yx[:, 0]) & ~_is_dust(landmarks)
            located_yx[pending] = locate_landmarks(
                image, landmarks.patch[pending], expected_yx[pending]
            )
        return located_yx

    def _add_landmarks(self, image: Image, cells: Detections) -> None:
        """Select new landmarks if fewer than half of TARGET_LANDMARK_COUNT are usable."""
        state, landmarks = self._state, self._landmarks
        state.frames_since_selection += 1
        is_dust = _is_dust(landmarks)
        usable_count = int(((landmarks.failure_count == 0) & ~is_dust).sum())
        max_count = min(TARGET_LANDMARK_COUNT - usable_count, MAX_LANDMARK_COUNT - len(landmarks))
        is_due = state.frames_since_selection >= SELECTION_INTERVAL_FRAMES
        if usable_count < TARGET_LANDMARK_COUNT // 2 and max_count > 0 and is_due:
            used_yx = np.where(is_dust[:, None], landmarks.origin, landmarks.yx + state.total_px)
            new_yx = select_landmarks(image, cells, self._diameter_px, used_yx, max_count)
            new_landmarks = Landmarks.from_image(image, new_yx, state.total_px)
            self._landmarks = landmarks.concatenate(new_landmarks)
            state.frames_since_selection = 0


def _is_dust(landmarks: Landmarks) -> Bools:
    return landmarks.stationary_count >= DUST_THRESHOLD


def _find_consensus(shifts: Floats, weights: Floats) -> tuple[Floats, Bools]:
    """Return the (2,) shift with the most weight and its (n,) inliers; none if they are too few."""
    distances = np.linalg.norm(shifts[:, None] - shifts, axis=2)
    is_close = (distances < INLIER_THRESHOLD_PX) & (weights > 0)
    inliers = is_close[np.argmax(is_close @ weights)] if len(shifts) else np.zeros(0, bool)
    if inliers.sum() < MIN_INLIER_COUNT:
        return np.zeros(2), np.zeros(len(shifts), bool)
    # Down-weighting by distance from the median removes the bias from a slowly diverging subgroup.
    residuals = np.hypot(*(shifts[inliers] - np.median(shifts[inliers], axis=0)).T)
    robust_weights = weights[inliers] / (1 + (residuals / 0.15) ** 2)
    return np.average(shifts[inliers], axis=0, weights=robust_weights), inliers
