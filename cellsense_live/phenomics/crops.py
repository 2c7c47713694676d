"""Cell crops and the paper's preprocessing: background suppression and histogram matching."""

from collections.abc import Iterator

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.phenomics.preprocessing import PAPER_PREPROCESSING, CropPreprocessing

SIDE_IN_DIAMETERS = 1.75
"""The paper's 63 px around cells of radius 18 px."""

PAPER_SIDE_PX = 63
QUANTILE_COUNT = 33
"""The number of quantiles that represent a histogram."""

_MIN_SPOT_CONTRAST = 4  # times the median contrast
_BATCH_SIZE = 64  # cells
_FLAT_TOLERANCE = 1e-5  # relative to a crop's mean: the rounding error of a uniform crop
_MAX_DIAMETER_PX = 64  # larger cells are binned first, which bounds the cost per crop
_MIN_CLIPPED_PIXELS = 16  # at the frame's maximum; fewer are not taken as clipping


def extract_crops(
    image: Image, yx: Floats, *, diameter_px: float, side_px: int, preprocessing: CropPreprocessing
) -> Iterator[tuple[slice, Floats]]:
    """Resample a square crop around each cell, in batches. Edge pixels are replicated.

    Parameters
    ----------
    image
        (rows, columns) frame.
    yx
        (n, 2) cell centres, in pixels.
    diameter_px
        Cell diameter; a crop spans `SIDE_IN_DIAMETERS` times this.
    side_px
        Side length of the output crops.
    preprocessing
        Its `highlights` and `blur` apply here.

    Returns
    -------
    Iterator[tuple[slice, Floats]]
        Each batch's slice of `yx`, and its (m, side_px, side_px) grey values.
    """
    if preprocessing.highlights:
        image = _restore_highlights(image, preprocessing.highlights)
    if (binning := int(np.ceil(diameter_px / _MAX_DIAMETER_PX))) > 1 and len(yx):
        padding = (0, -len(image) % binning, 0, -image.shape[1] % binning)
        padded = cv2.copyMakeBorder(image.astype(np.float32), *padding, cv2.BORDER_REPLICATE)
        rows, columns = (length // binning for length in padded.shape)
        image = cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)
        yx, diameter_px = (yx + 0.5) / binning - 0.5, diameter_px / binning
    step_px = SIDE_IN_DIAMETERS * diameter_px / side_px
    # Below half a pixel, sharpness would vary with the cell's sub-pixel offset.
    sigma_px = max(preprocessing.blur * diameter_px, 0.4 * step_px, 0.5)
    sample_offsets = (np.arange(side_px) - (side_px - 1) / 2) * step_px
    for start in range(0, len(yx), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        yield batch, _resample_crops(image, yx[batch], sample_offsets, sigma_px)


def _restore_highlights(image: Image, fraction: float) -> Image:
    """Raise clipped pixels by `fraction` of the shadow depth, to approximate the lost signal."""
    clipped = image == image.max()
    if (
        not _MIN_CLIPPED_PIXELS <= np.count_nonzero(clipped) < image.size / 2
    ):  # a majority is background
        return image
    shadow, background = np.quantile(image[::4, ::4].astype(np.float32), [0.01, 0.5])
    return np.asarray(image + np.float32(fraction * (background - shadow)) * clipped)


def _resample_crops(image: Image, yx: Floats, sample_offsets: Floats, sigma_px: float) -> Floats:
    """Blur, shift and scale in one step, with a weight matrix for each cell and axis."""
    radius_px, centres = int(sample_offsets[-1] + 3 * sigma_px + 2), np.rint(yx).astype(np.intp)
    grid = ((sample_offsets[:, None] - np.arange(-radius_px, radius_px + 1)) / sigma_px).astype(
        np.float32
    )
    distances = grid + ((yx - centres).T[:, :, None, None] / sigma_px).astype(np.float32)
    weights = np.exp(-np.minimum(distances * distances, 50) / 2)  # the cap avoids slow denormals
    along_y, along_x = weights / weights.sum(axis=3, keepdims=True)
    return np.asarray(
        along_y @ _extract_patches(image, centres, radius_px) @ along_x.transpose(0, 2, 1)
    )


def _extract_patches(image: Image, centres: Image, radius_px: int) -> Floats:
    side = 2 * radius_px + 1
    patches = np.empty((len(centres), side, side), np.float32)
    for patch, (top, left) in zip(patches, (centres - radius_px).tolist(), strict=True):
        inside = image[max(top, 0) : top + side, max(left, 0) : left + side]
        if inside.shape != patch.shape:
            offsets = np.arange(side)
            inside = image[
                np.ix_(*np.clip([top + offsets, left + offsets], 0, np.c_[list(image.shape)] - 1))
            ]
        patch[:] = inside
    return patches


def estimate_polarity(image: Image, *, diameter_px: float) -> float:
    """Estimate whether cells are brighter or darker than the background.

    Cell-sized spots are weighted by their contrast. With skewness instead, one rounded cell would
    outweigh forty spread ones.

    Parameters
    ----------
    image
        (rows, columns) frame.
    diameter_px
        Cell diameter.

    Returns
    -------
    float
        From -1 (all spots dark) to 1 (all bright); 0 if there is no spot.
    """
    stride = max(1, round(diameter_px / 6))
    subsampled = image[::stride, ::stride].astype(np.float32)
    fine, coarse = (
        cv2.GaussianBlur(subsampled, (0, 0), s * diameter_px / stride) for s in (0.2, 0.6)
    )
    contrast = fine - coarse
    magnitude = np.abs(contrast)
    local_maxima = cv2.dilate(magnitude, np.ones((2 * round(diameter_px / stride / 2) + 1,) * 2))
    spots = contrast[
        (magnitude == local_maxima) & (magnitude > _MIN_SPOT_CONTRAST * np.median(magnitude))
    ]
    return float(spots.sum() / np.abs(spots).sum()) if len(spots) else 0.0


def suppress_background(
    crops: Floats, *, dark_cells: bool, preprocessing: CropPreprocessing = PAPER_PREPROCESSING
) -> Floats:
    """Keep each crop's contrast above its mean, under a Gaussian window of one cell radius.

    Parameters
    ----------
    crops
        (n, side, side) grey values.
    dark_cells
        Whether cells are darker than the background; the contrast is then inverted.
    preprocessing
        Its `level` and `floor` apply here.

    Returns
    -------
    Floats
        (n, side, side) non-negative contrast.
    """
    if preprocessing.level:
        ramp = np.linspace(-1, 1, crops.shape[1], dtype=np.float32)
        along_y, along_x = ((crops.mean(axis) * ramp).sum(1) / (ramp @ ramp) for axis in (2, 1))
        crops = crops - np.outer(along_y, ramp)[:, :, None] - np.outer(along_x, ramp)[:, None]
    mean = crops.mean(axis=(1, 2), keepdims=True)
    contrast = mean - crops if dark_cells else crops - mean
    contrast[contrast < _FLAT_TOLERANCE * np.abs(mean)] = 0
    contrast *= _make_gaussian_window(crops.shape[1])
    floor = preprocessing.floor * contrast.max(axis=(1, 2), keepdims=True)
    return np.asarray(np.maximum(contrast - floor, 0))


def _make_gaussian_window(side_px: int) -> Floats:
    offsets_in_radii = (np.arange(side_px) - (side_px - 1) / 2) * (2 * SIDE_IN_DIAMETERS / side_px)
    profile = np.exp(-(offsets_in_radii**2) / 2).astype(np.float32)
    return np.outer(profile, profile)


def stretch_contrast(crops: Floats) -> Floats:
    """Map each (side, side) crop's 1st to 99th percentile to 0 to 1. A flat crop becomes 0."""
    low, high = _compute_quantiles(crops, np.array([0.01, 0.99])).T[:, :, None, None]
    return np.asarray(np.clip((crops - low) / np.where(high > low, high - low, np.inf), 0, 1))


def compute_histogram_quantiles(crops: Floats) -> Floats:
    """Return (n, QUANTILE_COUNT) quantiles of n crops, denser in the sparse upper tail."""
    return _compute_quantiles(crops, 1 - np.linspace(1, 0, QUANTILE_COUNT) ** 2)


def match_histograms(crops: Floats, references: Floats) -> Floats:
    """Match each crop's histogram to a reference. Suppressed pixels stay 0.

    Parameters
    ----------
    crops
        (n, side, side) result of `suppress_background`.
    references
        (n, QUANTILE_COUNT) result of `compute_histogram_quantiles`.

    Returns
    -------
    Floats
        (n, side, side) matched crops.
    """
    matched = np.empty_like(crops)
    for out, crop, source_quantiles, target_quantiles in zip(
        matched, crops, compute_histogram_quantiles(crops), references, strict=True
    ):
        out[:] = np.interp(crop, source_quantiles, target_quantiles)
    return np.asarray(matched * (crops > 0))


def _compute_quantiles(crops: Floats, probabilities: Floats) -> Floats:
    pixel_count = crops.shape[1] * crops.shape[2]
    sorted_pixels = np.sort(crops.reshape(-1, pixel_count), axis=1)
    return sorted_pixels[:, np.rint(probabilities * (pixel_count - 1)).astype(np.intp)]
