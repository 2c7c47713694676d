"""A labelled image from which training crops are sampled."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cellsense_live.core.arrays import Floats, Image, Ints

IGNORED = -1
"""The label of pixels that may or may not belong to a cell."""

BACKGROUND, FOREGROUND, UNKNOWN = 0, 1, 2

_DISC_RADIUS = 0.45  # in cell diameters, like the next two
_FOREGROUND_RADIUS = 0.18
_BACKGROUND_DISTANCE = 1.4


@dataclass(frozen=True)
class Scene:
    """An image and its cells.

    Attributes
    ----------
    pixels : (rows, columns) float32
        Intensity with a median of 1, or optical thickness if `is_thickness`.
    labels : (rows, columns) int16
        0 for background, `IGNORED`, or a positive value for each cell.
    diameter_px : float
        The typical cell diameter.
    centres : (n, 2) or None
        Row i is the annotated centre of label i + 1, and higher labels have no centre in the
        image. If None, centres are computed from `labels`.
    has_outlines : bool
        False if `labels` are only discs around `centres`.
    """

    pixels: Image
    labels: Ints
    diameter_px: float
    centres: Floats | None = None
    has_outlines: bool = True
    is_thickness: bool = False

    @cached_property
    def areas_px(self) -> Ints:
        """The pixel count of each label, from 0."""
        label_count = 1 if self.centres is None else len(self.centres) + 1
        return np.bincount(np.maximum(self.labels, 0).ravel(), minlength=label_count)

    @cached_property
    def pyramid(self) -> list[Image]:
        """`pixels`, halved 0 to 4 times."""
        levels = [self.pixels]
        for _ in range(4):
            levels.append(
                cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        return levels

    @cached_property
    def depth_px(self) -> Image:
        """The distance of each pixel from the outline of its cell."""
        interior = cv2.morphologyEx(self.labels, cv2.MORPH_GRADIENT, np.ones((2, 2))) == 0
        return cv2.distanceTransform(interior.view(np.uint8), cv2.DIST_L2, 3) + 1

    @cached_property
    def foreground(self) -> Image:
        """`BACKGROUND`, `FOREGROUND` or `UNKNOWN` for each pixel."""
        classes = (self.labels > 0).astype(np.uint8)
        if not self.has_outlines:
            # A cell whose centre is outside the image may still reach into it.
            outside_discs = np.pad(self.labels <= 0, 1)
            distance_px = ndimage.distance_transform_edt(outside_discs)[1:-1, 1:-1]
            classes[distance_px < (_BACKGROUND_DISTANCE - _DISC_RADIUS) * self.diameter_px] = (
                UNKNOWN
            )
            for y, x in np.rint(self.centres).astype(int).tolist():
                radius_px = round(_FOREGROUND_RADIUS * self.diameter_px)
                cv2.circle(classes, (x, y), radius_px, FOREGROUND, cv2.FILLED)
        classes[self.labels == IGNORED] = UNKNOWN
        return classes


def measure_median_diameter(labels: Ints, default_px: float = 32.0) -> float:
    """Return the equivalent diameter of the median cell, or `default_px` if there is none."""
    areas_px = np.bincount(np.maximum(labels, 0).ravel())[1:]
    areas_px = areas_px[areas_px > 40]
    return float(2 * np.sqrt(np.median(areas_px) / np.pi)) if len(areas_px) else default_px


def create_point_scene(pixels: Image, centres: Floats, diameter_px: float) -> Scene:
    """Return a scene whose cells are known only by their (n, 2) `centres`."""
    labels = np.zeros(pixels.shape, np.int16)
    if len(centres):
        coordinates = np.indices(pixels.shape).reshape(2, -1).T
        distance_px, nearest = KDTree(centres).query(
            coordinates, distance_upper_bound=_DISC_RADIUS * diameter_px
        )
        labels.flat = np.where(np.isfinite(distance_px), nearest + 1, 0)
    return Scene(pixels, labels, diameter_px, centres, has_outlines=False)


def assign_masks_to_centres(masks: Ints, centres: Floats) -> Ints:
    """Return labels in which i + 1 is the part of a mask that is nearest to its centres[i].

    A mask that contains no centre gets a label above len(centres).
    """
    labels = np.where(masks > 0, masks + len(centres), 0).astype(np.int16)
    pixel_indices = np.minimum(np.rint(centres).astype(int), np.subtract(masks.shape, 1))
    mask_values = masks[*pixel_indices.T]
    for value in np.unique(mask_values[mask_values > 0]):
        members = np.flatnonzero(mask_values == value)
        coordinates = np.argwhere(masks == value)
        labels[*coordinates.T] = members[KDTree(centres[members]).query(coordinates)[1]] + 1
    return labels
