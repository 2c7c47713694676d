"""The stored result of one frame: its observations, and its image and culture metrics."""

import cv2
import numpy as np

from cellsense_live.analysis.detection import DetectedFrame
from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.records import (
    BLANK,
    DAMAGED,
    OBSERVATION_DTYPE,
    TRACKED,
    FrameMetrics,
    FrameResult,
)
from cellsense_live.core.tracks import Tracks
from cellsense_live.store.journal import STORED, JournalRow
from cellsense_live.track.quality_metrics import compute_confluence, compute_rounded_share
from cellsense_live.track.tracker import TrackedFrame

_SAMPLED_CELL_DIAMETER_PX = 14  # the scale at which sharpness is measured
_MAX_SAMPLED_PIXELS = 600**2
_NOISE_CROP_PX = 256
_NOISE_KERNEL = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32) / 6  # of unit norm
_MIN_CLIPPED_SHARE = 0.001
_CLIPPING_LEVEL_COUNT = 16  # grey levels below the maximum, with whose counts its own is compared


def record_gap(row: JournalRow) -> FrameResult:
    """Return the result of a slot whose frame was not stored, or is stored but unreadable."""
    status = DAMAGED if row.status == STORED else row.status
    metrics = FrameMetrics(row.position, row.frame, row.time_s, status)
    return FrameResult(metrics, np.zeros(0, OBSERVATION_DTYPE))


def measure_frame(
    detected: DetectedFrame, tracked: TrackedFrame | None, pixel_size_um: float
) -> FrameResult:
    """Combine the outputs of detection and linking, and measure the image.

    Parameters
    ----------
    detected
        The frame and its detections.
    tracked
        Its links; None while the cell diameter is unknown.
    pixel_size_um
        The side of a pixel.

    Returns
    -------
    FrameResult
        Has the status `TRACKED`, or `BLANK` if the frame shows no cells.
    """
    row, image, detections, cell_diameter_um = detected
    sample = _subsample_image(image, (cell_diameter_um or 0) / pixel_size_um)
    brightness = float(np.median(sample[::3, ::3]))
    metrics = FrameMetrics(
        row.position,
        row.frame,
        row.time_s,
        BLANK,
        cell_diameter_um=cell_diameter_um,
        brightness=brightness,
        saturated_share=_compute_saturated_share(sample),
        sharpness=_compute_sharpness(sample),
        unexplained_fraction=float(detections.unexplained_fraction),
        image_noise=_estimate_noise_sd(image) / brightness if brightness > 0 else None,
    )
    if tracked is None:
        return FrameResult(metrics, np.zeros(0, OBSERVATION_DTYPE))
    observations = np.zeros(len(tracked.track_id), OBSERVATION_DTYPE)
    observations["track_id"] = tracked.track_id
    observations["parent_id"] = tracked.parent_id
    observations["yx_um"] = tracked.yx_um
    observations["size_um"] = detections.size_px[tracked.detection_index] * pixel_size_um
    observations["roundness"] = detections.roundness[tracked.detection_index]
    observations["confidence"] = detections.confidence[tracked.detection_index]
    drift_y_um, drift_x_um = tracked.drift_um.tolist()
    metrics = metrics._replace(drift_y_um=drift_y_um, drift_x_um=drift_x_um)
    if tracked.usable:
        metrics = metrics._replace(
            status=TRACKED,
            cells=len(observations),
            confluence=compute_confluence(detections, image.shape),
            rounded_share=compute_rounded_share(detections),
        )
    return FrameResult(metrics, observations)


def convert_tracks_to_frames(
    position: int, tracks: Tracks, cell_diameter_um: float
) -> list[FrameResult]:
    """Split imported `tracks` into one result for each frame that has an observation."""
    observations = np.zeros(len(tracks.frame), OBSERVATION_DTYPE)
    track_index = tracks.track_index
    observations["track_id"] = tracks.ids[track_index]
    observations["parent_id"] = tracks.parent_ids[track_index]
    observations["yx_um"] = tracks.yx_um
    observations["size_um"] = observations["roundness"] = observations["confidence"] = np.nan
    order = np.argsort(tracks.frame, kind="stable")
    frames, starts = np.unique(tracks.frame[order], return_index=True)
    times_s = tracks.time_s[order[starts]].tolist()
    parts = np.split(observations[order], starts[1:])
    return [
        FrameResult(
            FrameMetrics(position, frame, time_s, TRACKED, len(part), cell_diameter_um), part
        )
        for frame, time_s, part in zip(frames.tolist(), times_s, parts, strict=True)
    ]


def _subsample_image(image: Image, diameter_px: float) -> Floats:
    stride = max(
        1,
        round(diameter_px / _SAMPLED_CELL_DIAMETER_PX),
        round((image.size / _MAX_SAMPLED_PIXELS) ** 0.5),
    )
    sample = image[::stride, ::stride].astype(np.float32)
    return np.nan_to_num(sample) if image.dtype.kind == "f" else sample


def _compute_saturated_share(sample: Floats) -> float:
    """Return the share of pixels at the maximum, if the camera has clipped them."""
    maximum = float(sample.max())
    share = float(np.mean(sample == maximum))
    if maximum >= 255 and np.log2(maximum + 1).is_integer():  # a full scale, whose bits are ones
        return share
    if share < _MIN_CLIPPED_SHARE:
        return 0.0
    # With an offset or a gain the limit can be any value, but the histogram has a spike there.
    *lower_counts, maximum_count = np.unique(sample, return_counts=True)[1].tolist()
    nearest_counts = lower_counts[-_CLIPPING_LEVEL_COUNT:]
    has_levels = len(nearest_counts) == _CLIPPING_LEVEL_COUNT
    return share if has_levels and maximum_count > 3 * max(nearest_counts) else 0.0


def _estimate_noise_sd(image: Image) -> float:
    """Estimate the pixel noise from second differences at the centre, without the cells' edges."""
    top, left = (max((size - _NOISE_CROP_PX) // 2, 0) for size in image.shape)
    crop = image[top : top + _NOISE_CROP_PX, left : left + _NOISE_CROP_PX].astype(np.float32)
    differences = np.abs(cv2.filter2D(np.nan_to_num(crop), -1, _NOISE_KERNEL)[::2, ::2]).ravel()
    # Unlike the median, the mean of the lower 80% varies smoothly for integer pixels.
    kept_count = max(int(0.8 * differences.size), 1)
    lower_part = np.partition(differences, kept_count - 1)[:kept_count]
    return float(lower_part.mean()) / 0.5586  # that mean, for a standard normal variable


def _compute_sharpness(sample: Floats) -> float:
    """Return the contrast between blurs of 0.8 and 1.3 px, over that between 2 and 3.2 px."""
    narrow, wide = cv2.GaussianBlur(sample, (5, 5), 0.8), cv2.GaussianBlur(sample, (9, 9), 1.28)
    half = np.ascontiguousarray(wide[::2, ::2])
    coarse = cv2.norm(cv2.GaussianBlur(half, (5, 5), 0.77), cv2.GaussianBlur(half, (9, 9), 1.47))
    return float(cv2.norm(narrow, wide) / (2 * coarse)) if coarse else 0.0
