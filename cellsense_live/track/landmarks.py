"""Landmarks: debris and scratches on the dish, selected once and located in each later frame."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from cellsense_live.core.arrays import Bools, Floats, Image, Ints
from cellsense_live.core.checkpoints import checkpoint_field
from cellsense_live.core.detections import Detections
from cellsense_live.track.neighbours import find_nearest
from cellsense_live.track.track_state import ColumnArrays

PATCH_RADIUS_PX = 10
SEARCH_RADIUS_PX = 12
MIN_CORRELATION = 0.75
SELECTION_SIDE_PX = 1000  # landmarks are selected in a downsampled image of about this size


@dataclass
class Landmarks(ColumnArrays):
    """n background patches. Positions are in pixels."""

    # (n, side, side) the template, from the frame of selection.
    patch: Floats = checkpoint_field("marks_patch")
    # (n, 2) the centre in dish coordinates: image coordinates minus the drift.
    yx: Floats = checkpoint_field("marks_yx")
    # (n, 2) the centre in the frame of selection, and whether it was last located there.
    origin: Floats = checkpoint_field("marks_origin")
    at_origin: Bools = checkpoint_field("marks_unmoved")
    # Frames in which it moved with the dish, and consecutive frames in which it did not.
    inlier_count: Ints = checkpoint_field("marks_agreed")
    failure_count: Ints = checkpoint_field("marks_failed")
    # Displacements of the dish during which it was stationary in the image.
    stationary_count: Ints = checkpoint_field("marks_sat_out")
    # Recent frames in which it moved with a second group.
    secondary_count: Ints = checkpoint_field("marks_rivalled")

    @classmethod
    def from_image(cls, image: Image, yx: Ints, drift_px: Floats) -> Self:
        """Extract the patches of `image` at `yx` (n, 2), given the current `drift_px` (2,)."""
        side, count = 2 * PATCH_RADIUS_PX + 1, len(yx)
        patches = [_extract_window(image, y, x, PATCH_RADIUS_PX + 2)[2:-2, 2:-2] for y, x in yx]
        return cls(
            np.array(patches, np.float32).reshape(count, side, side),
            yx - drift_px,
            yx * 1.0,
            np.ones(count, bool),
            *np.zeros((4, count), np.int64),
        )


def select_landmarks(
    image: Image, cells: Detections, diameter_px: float, used_yx: Floats, max_count: int
) -> Ints:
    """Select the strongest corners of the background.

    Parameters
    ----------
    image : (rows, columns)
    cells, diameter_px
        The detections to avoid, and their typical diameter.
    used_yx : (t, 2)
        The positions of existing landmarks, also avoided.
    max_count
        The limit on j.

    Returns
    -------
    (j, 2)
        Pixel positions.
    """
    scale = max(1, round(max(image.shape) / SELECTION_SIDE_PX))
    downsampled = np.nan_to_num(image[::scale, ::scale].astype(np.float32))
    mask = np.zeros(downsampled.shape, np.uint8)
    margin = (PATCH_RADIUS_PX + SEARCH_RADIUS_PX) // scale + 2
    mask[margin:-margin, margin:-margin] = 1
    cell_radii = _compute_exclusion_radii(cells, diameter_px)
    radii = np.append(cell_radii, np.full(len(used_yx), 2 * PATCH_RADIUS_PX)) / scale
    for (y, x), radius in zip(np.vstack([cells.yx, used_yx]) / scale, radii, strict=True):
        cv2.circle(mask, (round(x), round(y)), round(radius), 0, -1)
    smoothed = cv2.GaussianBlur(downsampled, (0, 0), 1)
    corners = cv2.goodFeaturesToTrack(
        smoothed, max_count, 0.01, 2 * PATCH_RADIUS_PX / scale, mask=mask, blockSize=5
    )
    if corners is None:
        return np.zeros((0, 2), np.int64)
    return np.rint(corners.reshape(-1, 2)[:, ::-1]).astype(np.int64) * scale


def is_unoccluded(yx: Floats, cells: Detections, diameter_px: float) -> Bools:
    """Return (n,) whether no cell overlaps the patch at each pixel position in `yx` (n, 2)."""
    cell_index, squared = find_nearest(cells.yx, yx, 1)
    radii = _compute_exclusion_radii(cells, diameter_px)[cell_index[:, 0]]
    unoccluded: Bools = squared[:, 0] > (0.8 * radii) ** 2
    return unoccluded


def locate_landmarks(image: Image, patches: Floats, expected_yx: Floats) -> Floats:
    """Locate patches by normalised cross-correlation.

    Parameters
    ----------
    image : (rows, columns)
    patches : (n, side, side)
    expected_yx : (n, 2)
        The centres of the search windows, in pixels.

    Returns
    -------
    (n, 2)
        Sub-pixel positions; NaN where there is no distinct correlation peak.
    """
    located_yx = np.full((len(patches), 2), np.nan)
    radius = PATCH_RADIUS_PX + SEARCH_RADIUS_PX
    centres = np.rint(expected_yx).astype(np.int64)
    is_inside = ((centres >= radius) & (centres < np.array(image.shape) - radius)).all(axis=1)
    for i in np.flatnonzero(is_inside):
        window = _extract_window(image, centres[i, 0], centres[i, 1], radius)
        correlation = cv2.matchTemplate(window, patches[i], cv2.TM_CCOEFF_NORMED)
        _, peak, _, (x, y) = cv2.minMaxLoc(correlation)
        if peak >= MIN_CORRELATION and min(x, y) > 0 and max(x, y) < 2 * SEARCH_RADIUS_PX:
            offset = _interpolate_peak(correlation[y - 1 : y + 2, x - 1 : x + 2])
            located_yx[i] = centres[i] - SEARCH_RADIUS_PX + (y, x) + offset
    return located_yx


def _interpolate_peak(values: Image) -> tuple[float, float]:
    """Return the offset of the maximum of the quadric through 3 x 3 `values`; NaN on a ridge."""
    (nw, n, ne), (w, c, e), (sw, s, se) = values.tolist()
    dy, dx, yy, xx, xy = (s - n) / 2, (e - w) / 2, n + s - 2 * c, w + e - 2 * c, nw + se - ne - sw
    xy /= 4
    determinant = yy * xx - xy**2
    if determinant <= 0.05 * (yy + xx) ** 2:
        return np.nan, np.nan
    return (xy * dx - xx * dy) / determinant, (xy * dy - yy * dx) / determinant


def _compute_exclusion_radii(cells: Detections, diameter_px: float) -> Floats:
    """Return the (n,) distance within which a cell or its halo may overlap a patch."""
    return 0.8 * np.fmax(cells.size_px, diameter_px) + PATCH_RADIUS_PX


def _extract_window(image: Image, y: int, x: int, radius: int) -> Floats:
    pixels = image[y - radius : y + radius + 1, x - radius : x + radius + 1].astype(np.float32)
    # Removing the offset preserves the precision of a 16-bit patch in the correlation sums.
    centred = pixels - pixels[radius, radius]
    smoothed: Floats = cv2.GaussianBlur(centred, (5, 5), 1).astype(np.float32)
    return smoothed
