"""The wound of a scratch assay: the smooth band between two textured sheets, at any angle."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from cellsense_live.core.arrays import Bools, Floats, Image
from cellsense_live.core.checkpoints import checkpoint_field

_DIAMETER_PX = 14.0  # the scale to which frames are reduced
_MIN_TEXTURE_RATIO = 1.5  # of the sheet over the wound
_MIN_WIDTH_DIAMETERS = 2.0  # a narrower gap in the first frame is not a scratch
_MAX_DEBRIS_AREA_PX = 0.8 * _DIAMETER_PX**2
_MAX_RETRACTION_PX = 2 * _DIAMETER_PX


@dataclass
class WoundCheckpoint:
    """The wound as it was first seen. `mask` is empty until then."""

    mask: Bools = checkpoint_field("mask", default_factory=lambda: np.zeros((0, 0), bool))
    threshold_offset: float = checkpoint_field("threshold_offset", default=0.0)
    length_px: float = checkpoint_field("length_px", default=0.0)


class Wound(NamedTuple):
    """The wound in one frame, in pixels of that frame."""

    area_px: float
    width_px: float  # the area over the length of the scratch
    edge_yx: Floats  # (p, 2) unordered points on its edge


def measure_wound(image: Image, diameter_px: float, checkpoint: WoundCheckpoint) -> Wound | None:
    """Segment the wound by texture. It needs no detection of single cells.

    Parameters
    ----------
    image : (rows, columns)
    diameter_px
        The cell diameter.
    checkpoint
        Set by the first frame that shows a scratch, which limits where later wounds can be.

    Returns
    -------
    Wound or None
        None until a frame has shown a scratch. A closed wound has an area of 0.
    """
    scale = min(_DIAMETER_PX / diameter_px, 1)
    shape = checkpoint.mask.shape if checkpoint.mask.size else np.multiply(image.shape, scale)
    rows, columns = (max(round(length), 1) for length in shape)
    pixels = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    texture = _compute_log_texture(cv2.resize(pixels, (columns, rows), None, 0, 0, cv2.INTER_AREA))
    if not checkpoint.mask.size and not _find_scratch(texture, checkpoint):
        return None
    # The threshold follows the sheet, whose contrast changes with the light and the focus.
    threshold = np.median(texture[~checkpoint.mask]) + checkpoint.threshold_offset
    is_near = ndimage.distance_transform_edt(~checkpoint.mask) <= _MAX_RETRACTION_PX
    labels, _ = ndimage.label(_clean_mask(texture < threshold) & is_near)
    mask = np.isin(labels, labels[checkpoint.mask]) & (labels > 0)
    step_px = np.divide(image.shape, mask.shape)
    edge = mask & ~ndimage.binary_erosion(mask, border_value=1)
    return Wound(
        float(mask.sum() * step_px.prod()),
        float(mask.sum() / checkpoint.length_px * step_px.mean()),
        (np.argwhere(edge) + 0.5) * step_px - 0.5,
    )


def _compute_log_texture(pixels: Image) -> Floats:
    detail = cv2.GaussianBlur(pixels, (0, 0), 0.8) - cv2.GaussianBlur(pixels, (0, 0), 2)
    texture = cv2.GaussianBlur(np.abs(detail), (0, 0), 0.25 * _DIAMETER_PX)
    # The floor keeps a noiseless or saturated background from dominating the histogram.
    return np.asarray(np.log(texture + 0.1 * texture.mean() + 1e-30))


def _clean_mask(is_smooth: Bools) -> Bools:
    """Fill the holes that debris makes, and remove the gaps that are narrower than a cell."""
    holes, _ = ndimage.label(~is_smooth)
    is_smooth = is_smooth | (np.bincount(holes.ravel()) < _MAX_DEBRIS_AREA_PX)[holes]
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(_DIAMETER_PX) | 1,) * 2)
    return np.asarray(cv2.morphologyEx(is_smooth.view(np.uint8), cv2.MORPH_OPEN, disc) > 0)


def _find_scratch(texture: Floats, checkpoint: WoundCheckpoint) -> bool:
    """Fill `checkpoint` from the largest smooth region. Return False if that is no scratch."""
    threshold = float(threshold_otsu(texture))
    labels, region_count = ndimage.label(_clean_mask(texture < threshold))
    if not region_count:
        return False
    mask = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
    if mask.all():
        return False
    sheet_level, length_px = float(np.median(texture[~mask])), _compute_length_px(mask)
    if (
        sheet_level - np.median(texture[mask]) < np.log(_MIN_TEXTURE_RATIO)
        or mask.sum() < _MIN_WIDTH_DIAMETERS * _DIAMETER_PX * length_px
    ):
        return False
    checkpoint.mask, checkpoint.length_px = mask, length_px
    checkpoint.threshold_offset = threshold - sheet_level
    return True


def _compute_length_px(mask: Bools) -> float:
    """Return the mean chord of the frame through the wound, parallel to the wound's edges."""
    smoothed = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2 * _DIAMETER_PX)
    gradients = np.array([ndimage.sobel(smoothed, axis).ravel() for axis in (0, 1)], np.float64)
    normal = np.linalg.eigh(gradients @ gradients.T)[1][:, 1]
    rows, columns = np.indices(mask.shape)
    offsets = rows * normal[0] + columns * normal[1]
    lines = ((offsets - offsets.min()) / 4 + 0.01).astype(np.int64)  # strips of 4 px
    return float(np.mean(np.bincount(lines.ravel())[lines[mask]]) / 4)
