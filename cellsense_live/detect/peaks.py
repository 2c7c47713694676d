"""Sub-pixel voting into a score map, and the sub-pixel maxima of such a map."""

import cv2
import numba
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints


@numba.njit(cache=True, nogil=True, inline="always")
def add_vote(score: Image, y: float, x: float, weight: float) -> None:
    """Add `weight` to the four pixels around (y, x), bilinearly. A vote outside is dropped."""
    rows, columns = score.shape
    if 0 <= y <= rows - 1 and 0 <= x <= columns - 1:
        for row in range(int(y), min(int(y) + 2, rows)):
            for column in range(int(x), min(int(x) + 2, columns)):
                score[row, column] += weight * (1 - abs(y - row)) * (1 - abs(x - column))


def find_peaks(score: Image, *, threshold: float, spacing: int) -> tuple[Ints, Floats]:
    """Find the local maxima of `score`, in row-major order.

    Parameters
    ----------
    score : (rows, columns) float32
    threshold : float
        A peak is higher than this.
    spacing : int
        A peak is the maximum within this many pixels along each axis.

    Returns
    -------
    indices : (n, 2) int
        The pixel of each peak.
    yx : (n, 2) float
        Its position, refined by a parabola along each axis.
    """
    local_max = cv2.dilate(score, np.ones((2 * spacing + 1,) * 2, np.uint8))
    y, x = np.divmod(np.flatnonzero((score >= local_max) & (score > threshold)), score.shape[1])
    # Of a plateau, only the pixel with no equal value above it or to its left is kept.
    is_first = np.ones(len(y), bool)
    for dy, dx in ((-1, -1), (-1, 0), (-1, 1), (0, -1)):
        is_inside = (y + dy >= 0) & (x + dx >= 0) & (x + dx < score.shape[1])
        is_first &= ~is_inside | (_sample_clamped(score, y + dy, x + dx) < score[y, x])
    y, x = y[is_first], x[is_first]
    offsets = []
    for dy, dx in ((1, 0), (0, 1)):
        before, after = (_sample_clamped(score, y + sign * dy, x + sign * dx) for sign in (-1, 1))
        offsets.append((after - before) / (2 * np.maximum(2 * score[y, x] - before - after, 1e-9)))
    indices = np.column_stack([y, x])
    return indices, indices + np.column_stack(offsets)


def _sample_clamped(score: Floats, y: Ints, x: Ints) -> Floats:
    return score[np.clip(y, 0, score.shape[0] - 1), np.clip(x, 0, score.shape[1] - 1)]
