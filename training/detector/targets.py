"""The maps that a network should predict for a crop."""

from enum import IntEnum

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints
from cellsense_live.detect.maps import (
    CENTRE_SIGMA,
    NOMINAL_DIAMETER_PX,
    SCALE_DIAMETERS_PX,
    SCALE_STRIDE_PX,
    STRIDE_PX,
)
from training.detector.crops import CROP_PX, Crop
from training.detector.scenes import IGNORED

_MAP_SIDE = CROP_PX // STRIDE_PX
_MAP_GRID = np.indices((_MAP_SIDE, _MAP_SIDE), np.float32)
_MIN_VISIBLE_FRACTION = 0.35
_MAX_OUTSIDE_PX = 3.0  # a nucleus whose centre is this far outside is still partly visible
_BORDER_INSET_PX = 2.0
_BODY_WEIGHT = 0.15  # of the offsets far from a centre, which only outlines need


class Weight(IntEnum):
    """The channels that follow the five of `detect.maps.Channel` in a target."""

    CENTRE = 5
    OFFSET = 6
    SHAPE = 7


def compute_targets(crop: Crop) -> Floats:
    """Return (8, rows / 4, columns / 4): the five predicted maps, then their `Weight`s."""
    scene = crop.scene
    area_px, centroids, roundness = _measure_cells(crop)
    if crop.centres is None:
        centres = centroids
        is_cell = area_px > np.maximum(_MIN_VISIBLE_FRACTION * scene.areas_px * crop.zoom**2, 30)
    else:
        centres, is_cell = _select_visible_centres(crop, len(area_px))
    centres = (centres - (STRIDE_PX - 1) / 2) / STRIDE_PX

    blocks = cv2.dilate(crop.labels, np.ones((STRIDE_PX,) * 2))[2::STRIDE_PX, 2::STRIDE_PX]
    sampled = crop.labels[2::STRIDE_PX, 2::STRIDE_PX]
    owners = np.maximum(np.where(sampled > 0, sampled, blocks), 0) * scene.has_outlines
    heatmap = np.zeros(owners.shape, np.float32)
    if len(cells := np.flatnonzero(is_cell)):
        offsets = np.arange(_MAP_SIDE) - centres[cells, :, None]
        profiles = np.exp(-(offsets**2) / (2 * CENTRE_SIGMA**2)).astype(np.float32)
        gaussians = profiles[:, 0, :, None] * profiles[:, 1, None, :]
        heatmap = gaussians.sum(axis=0)
        is_near = heatmap > np.where(owners == 0, 0.02, 0.5)
        owners = np.where(is_near, cells[gaussians.argmax(axis=0)], owners)
    offset_weight = is_cell[owners] * (np.minimum(heatmap, 1) + _BODY_WEIGHT * scene.has_outlines)
    size_px = 2 * crop.zoom * np.sqrt(np.maximum(scene.areas_px, 1) / np.pi)
    return np.stack(
        [
            np.minimum(heatmap, 1),
            *((centres.T[:, owners] - _MAP_GRID) * is_cell[owners]),
            np.log(size_px / NOMINAL_DIAMETER_PX)[owners],
            roundness[owners],
            sampled != IGNORED,
            offset_weight,
            offset_weight * (area_px[owners] > 0) * scene.has_outlines,
        ]
    ).astype(np.float32)


def compute_scale_targets(crop: Crop) -> Floats:
    """Return (classes, rows / 16, columns / 16) probabilities, as the scale network predicts.

    Class 0 is the absence of cells with a diameter in the range of `SCALE_DIAMETERS_PX`.
    """
    diameter_px = crop.scene.diameter_px * crop.zoom
    octaves = np.log2(SCALE_DIAMETERS_PX / diameter_px)
    spacing = octaves[1] - octaves[0]
    sigma = 0.15
    distribution = spacing / (sigma * np.sqrt(2 * np.pi)) * np.exp(-(octaves**2) / (2 * sigma**2))
    side = CROP_PX // SCALE_STRIDE_PX
    is_cell = (crop.labels > 0).astype(np.float32)
    coverage = cv2.resize(is_cell, (side, side), interpolation=cv2.INTER_AREA)
    cells = distribution[:, None, None] * coverage
    return np.concatenate([np.maximum(1 - cells.sum(axis=0), 0)[None], cells]).astype(np.float32)


def _measure_cells(crop: Crop) -> tuple[Floats, Floats, Floats]:
    """Return the visible area, (n, 2) centre and roundness of each label, from 0.

    The centre is weighted by the distance from the outline. That puts it in the cell body, near
    the nucleus that other sets annotate, and makes it insensitive to thin protrusions.
    """
    y, x = np.nonzero(crop.labels > 0)
    owners, depth_px = crop.labels[y, x], crop.depth_px[y, x]

    def sum_by_label(values: Image | None) -> Floats:
        return np.bincount(owners, values, len(crop.scene.areas_px)).astype(float)

    area_px = sum_by_label(None)
    centres = np.column_stack([sum_by_label(axis * depth_px) for axis in (y, x)])
    centres /= sum_by_label(depth_px)[:, None] + 1e-6
    inertia = sum_by_label(y**2 + x**2) + area_px / 6 + 1e-6
    inertia -= (sum_by_label(y) ** 2 + sum_by_label(x) ** 2) / np.maximum(area_px, 1)
    return area_px, centres, np.minimum(area_px**2 / (2 * np.pi * inertia), 1) ** 4


def _select_visible_centres(crop: Crop, label_count: int) -> tuple[Floats, Ints]:
    """Return the annotated centre of each label, and whether it is visible in the crop."""
    annotated = crop.centres
    inset = np.clip(annotated, _BORDER_INSET_PX, CROP_PX - 1 - _BORDER_INSET_PX)
    is_visible = np.abs(inset - annotated).max(axis=1) < _MAX_OUTSIDE_PX + _BORDER_INSET_PX
    near_visible = cv2.dilate(crop.is_visible, np.ones((5, 5)))
    is_visible &= near_visible[*np.rint(inset).astype(int).T] > 0
    centres, is_cell = np.zeros((label_count, 2)), np.zeros(label_count, bool)
    centres[1 : len(inset) + 1], is_cell[1 : len(inset) + 1] = inset, is_visible
    return centres, is_cell
