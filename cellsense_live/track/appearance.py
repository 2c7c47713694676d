"""Appearance features that distinguish neighbouring cells, and a test for noise-only frames."""

import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.detections import Detections
from cellsense_live.track.point_registration import subsample

SIZE, ROUNDNESS, BRIGHTNESS, CONTRAST = range(4)


def compute_appearance(image: Image, detections: Detections, diameter_px: float) -> Floats:
    """Compute the appearance features of each detection.

    Parameters
    ----------
    image : (rows, columns)
    detections
        The n cells of `image`.
    diameter_px
        The typical cell diameter.

    Returns
    -------
    (n, 4)
        Log size, roundness, centre brightness and log contrast. The last two are relative to the
        other cells of the frame, so lamp flicker changes neither.
    """
    grid = np.mgrid[-3:4, -3:4].reshape(2, -1).T
    grid = grid[np.hypot(*grid.T) < 3.2]
    pixels = _sample_pixels(image, detections.yx, grid * diameter_px / 7)
    is_centre = np.hypot(*grid.T) < 1.5
    contrast = pixels.std(axis=1) + 1e-9
    median_contrast = np.median(contrast)
    brightness = pixels[:, is_centre].mean(axis=1) - pixels[:, ~is_centre].mean(axis=1)
    features = np.column_stack(
        [
            np.log(np.maximum(detections.size_px, 1)),
            detections.roundness,
            brightness / median_contrast,
            np.log(contrast / median_contrast),
        ]
    )
    return np.where(np.isfinite(features), features, 0)


def is_noise(image: Image, yx: Floats, diameter_px: float) -> bool:
    """Return True if the detections at `yx` (n, 2) are camera noise, as with the light off.

    In noise, adjacent pixels differ as much as pixels that are half a cell apart.
    """
    yx = subsample(yx, 50)
    grid = np.mgrid[-4:5, -4:5].reshape(2, -1).T * max(diameter_px / 7, 2)
    block = [(dy, dx) for dy in (0, 1) for dx in (0, 1)]
    pixels = np.stack([_sample_pixels(image, yx, grid + offset) for offset in block])
    noise_variance = pixels.var(axis=0, ddof=1).mean()
    return bool(pixels.mean(axis=0).var(axis=1).mean() < 1.15 * noise_variance / len(block))


def _sample_pixels(image: Image, yx: Floats, offsets: Floats) -> Floats:
    """Return the (n, p) grey values at `offsets` (p, 2) from each centre in `yx` (n, 2)."""
    rows, columns = (
        np.clip(np.rint(yx[:, axis, None] + offsets[:, axis]).astype(np.intp), 0, size - 1)
        for axis, size in enumerate(image.shape)
    )
    return np.nan_to_num(image[rows, columns].astype(np.float64))
