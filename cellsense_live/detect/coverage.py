"""How much of a frame's cell-like texture the detections leave unexplained.

Texture is measured without learned weights, so that it also shows cells of a kind that the networks
have never seen.
"""

import cv2
import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Image, Ints

_BLOCKS_PER_DIAMETER = 4
_TILE_BLOCKS, _TILES_PER_SIDE = 28, 3  # a larger image is sampled
_BACKGROUND_PERCENTILE = 10
_MIN_CONTRAST = 1.7  # of texture over the background
_MIN_AMPLITUDE = 0.05  # for an image with no noise
_MIN_ISOTROPY = 0.2  # lines and the walls of wells vary along one axis only
_EXPLAINED_RADIUS = 1.1  # in cell diameters
# A smaller textured area is counted as this large, so that a little debris raises no alert.
_MIN_AREA_FRACTION, _MIN_AREA_BLOCKS = 0.08, 16 * _BLOCKS_PER_DIAMETER**2


def measure_unexplained_fraction(
    pixels: Image, diameter_px: float, yx: Floats, size_px: Floats, foreground: Bools | None = None
) -> float:
    """Measure the fraction of the cell-like area that is far from every detection.

    Parameters
    ----------
    pixels : (rows, columns) float32
        The output of `standardize_contrast`.
    diameter_px : float
        The typical cell diameter in `pixels`.
    yx, size_px : (n, 2) and (n,) float
        The confident detections in `pixels`.
    foreground : 2-D bool, optional
        Where a network sees cell bodies, at any resolution. This counts as cell-like too.

    Returns
    -------
    float
        0 to 1.
    """
    block_px = round(diameter_px / _BLOCKS_PER_DIAMETER)
    height, width = (length // block_px for length in pixels.shape)
    if min(height, width) < _BLOCKS_PER_DIAMETER:
        return 0.0
    is_explained = np.zeros((height, width), np.uint8)
    radii = _EXPLAINED_RADIUS * np.maximum(size_px, diameter_px) / block_px
    for y, x, radius in np.column_stack([yx // block_px, np.rint(radii)]).astype(int).tolist():
        cv2.circle(is_explained, (x, y), radius, 1, cv2.FILLED)
    rows, columns = _sample_blocks(height), _sample_blocks(width)
    pixel_rows, pixel_columns = (
        np.add.outer(blocks * block_px, range(block_px)).ravel() for blocks in (rows, columns)
    )
    is_cell_like = _find_texture(pixels[pixel_rows].take(pixel_columns, axis=1), block_px)
    if foreground is not None:
        resized = cv2.resize(
            foreground.view(np.uint8), (width, height), None, 0, 0, cv2.INTER_NEAREST
        )
        is_cell_like |= resized[np.ix_(rows, columns)] > 0
    unexplained_area = np.count_nonzero(is_cell_like & (is_explained[np.ix_(rows, columns)] == 0))
    min_area = max(_MIN_AREA_FRACTION * is_cell_like.size, _MIN_AREA_BLOCKS)
    return float(unexplained_area / max(int(np.count_nonzero(is_cell_like)), min_area))


def _sample_blocks(block_count: int) -> Ints:
    """Return the indices of the blocks to measure along one axis."""
    if block_count <= _TILE_BLOCKS * _TILES_PER_SIDE:
        return np.arange(block_count)
    centres = (np.arange(_TILES_PER_SIDE) + 0.5) * block_count / _TILES_PER_SIDE
    starts = (centres - _TILE_BLOCKS / 2).astype(int)
    return np.asarray(np.add.outer(starts, range(_TILE_BLOCKS))).ravel()


def _find_texture(pixels: Image, block_px: int) -> Bools:
    """Return the blocks in cell-sized regions whose fine detail exceeds that of the background."""
    smooth = cv2.GaussianBlur(pixels, (5, 5), 1.0)
    detail = smooth - cv2.blur(smooth, (7, 7))
    dy, dx = cv2.Sobel(detail, cv2.CV_32F, 0, 1), cv2.Sobel(detail, cv2.CV_32F, 1, 0)
    size = (pixels.shape[1] // block_px, pixels.shape[0] // block_px)
    yy, xx, xy = (
        cv2.blur(cv2.resize(product, size, interpolation=cv2.INTER_AREA), (2, 2))
        for product in (dy * dy, dx * dx, dx * dy)
    )
    # The eigenvalues of the structure tensor are mean +- spread.
    mean, spread = (yy + xx) / 2, np.hypot((yy - xx) / 2, xy)
    amplitude = cv2.medianBlur(np.sqrt(np.maximum(mean - spread, 0)), 3)
    background = np.percentile(amplitude, _BACKGROUND_PERCENTILE)
    is_textured = amplitude > max(_MIN_CONTRAST * background, _MIN_AMPLITUDE)
    is_textured &= cv2.blur(mean - spread, (3, 3)) > _MIN_ISOTROPY * cv2.blur(mean + spread, (3, 3))
    kernel = np.ones((_BLOCKS_PER_DIAMETER,) * 2, np.uint8)
    eroded = cv2.erode(is_textured.view(np.uint8), kernel)
    return np.asarray(cv2.dilate(eroded, kernel, anchor=(1, 1)) > 0)
