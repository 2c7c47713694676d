"""The papers' detector: a circular Hough transform, with sub-pixel centres."""

import cv2
import numba
import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.detections import HIGH_CONFIDENCE, Detections
from cellsense_live.detect.coverage import measure_unexplained_fraction
from cellsense_live.detect.masks import draw_disc_labels
from cellsense_live.detect.peaks import add_vote, find_peaks
from cellsense_live.detect.scaling import COARSE_CONTRAST, rescale_image, standardize_contrast

_DIAMETER_PX = 16.0
_RADII_PX = _DIAMETER_PX / 2 * np.linspace(0.72, 1.28, 5)  # the papers' 4.3 to 7.6 µm for 12 µm
_MIN_GRADIENT = 0.12
_MIN_SUPPORT = 0.5


def detect_circles(
    frame: Image, diameter_px: float, min_confidence: float = HIGH_CONFIDENCE
) -> Detections:
    """Detect light or dark circles; see `Detector`.

    Confidence grows with the fraction of a circle that lies on an edge which faces its centre.
    """
    scaled = rescale_image(frame, _DIAMETER_PX / diameter_px)
    pixels = standardize_contrast(scaled.pixels, COARSE_CONTRAST)
    smooth = cv2.GaussianBlur(pixels, (0, 0), 0.8)
    dy, dx = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((0, 1), (1, 0)))
    votes = _accumulate_votes(dy, dx, _RADII_PX)
    support = cv2.GaussianBlur(votes.mean(axis=0), (0, 0), 1.5) * (HIGH_CONFIDENCE / _MIN_SUPPORT)
    peaks, centres = find_peaks(support, threshold=min_confidence, spacing=int(0.55 * _DIAMETER_PX))
    radius_votes = votes[:, peaks[:, 0], peaks[:, 1]] + 1e-6
    diameters = 2 * (_RADII_PX @ radius_votes) / radius_votes.sum(axis=0)
    confidence = np.minimum(support[peaks[:, 0], peaks[:, 1]], 1).astype(float)
    is_confident = confidence >= HIGH_CONFIDENCE
    yx, size_px = scaled.to_frame_coordinates(centres), diameters * scaled.step.mean()
    shape = frame.shape
    return Detections(
        yx=yx,
        confidence=confidence,
        size_px=size_px,
        roundness=np.full(len(yx), np.nan),
        diameter_px=diameter_px,
        make_labels=lambda: draw_disc_labels(shape, yx, size_px),
        unexplained_fraction=measure_unexplained_fraction(
            pixels, _DIAMETER_PX, centres[is_confident], diameters[is_confident]
        ),
    )


@numba.njit(cache=True, nogil=True)
def _accumulate_votes(dy: Image, dx: Image, radii_px: Floats) -> Floats:
    """Return (radii, rows, columns): each edge pixel votes one radius up and down its gradient."""
    rows, columns = dy.shape
    votes = np.zeros((len(radii_px), rows, columns), np.float32)
    for row, column in np.ndindex(rows, columns):
        magnitude = np.sqrt(dy[row, column] ** 2 + dx[row, column] ** 2)
        weight = min(2 * magnitude / _MIN_GRADIENT - 1, 1)
        for plane in range(len(radii_px) if weight > 0 else 0):
            for factor in (radii_px[plane] / magnitude, -radii_px[plane] / magnitude):
                y, x = row + factor * dy[row, column], column + factor * dx[row, column]
                add_vote(votes[plane], y, x, 2 * weight / radii_px[plane])
    return votes
