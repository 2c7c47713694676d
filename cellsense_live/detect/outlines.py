"""Instance masks from a network's maps: each cell takes the pixels that point to its centre."""

import math

import cv2
import numba
import numpy as np
from scipy import ndimage

from cellsense_live.core.arrays import Bools, Floats, Image, Ints
from cellsense_live.core.detections import HIGH_CONFIDENCE
from cellsense_live.detect.maps import Channel
from cellsense_live.detect.scaling import ScaledImage

_MAX_VOTE_ERROR = 5  # map pixels: a pixel that points further from every centre has no owner
_FOREGROUND_BIAS = 0.3  # on the logit: thin protrusions are real but seldom more likely than not
_LOGIT_LIMIT = 2.0
_FALLBACK_RADIUS = 0.12  # in diameters, of the disc that a cell gets if no pixel points to it


def draw_labels(
    scaled: ScaledImage, maps: Floats, yx: Floats, size_px: Floats, confidence: Floats
) -> Ints:
    """Return a mask of the frame's size, in which cell i is one connected region of value i + 1.

    `yx` and `size_px` are in pixels of the frame. Cells below HIGH_CONFIDENCE get the pixels
    that the others leave.
    """
    labels = np.zeros(scaled.frame_shape, np.int32)
    stride_px = math.isqrt(len(maps) - Channel.FOREGROUND)
    centres = (scaled.from_frame_coordinates(yx) - (stride_px - 1) / 2) / stride_px
    nearest = _map_nearest_centres(maps.shape[1:], centres, confidence >= HIGH_CONFIDENCE)
    owners, logits = _assign_pixels(maps, nearest, stride_px)
    boxes = ndimage.find_objects(owners, len(centres)) if len(centres) else []
    radii_px = _FALLBACK_RADIUS * size_px
    for index, (y, x) in enumerate(yx):
        box = boxes[index]
        if box is None or not _draw_cell(labels, index + 1, box, owners, logits, scaled):
            cv2.circle(labels, (round(x), round(y)), round(radii_px[index]), index + 1, cv2.FILLED)
    return labels


@numba.njit(cache=True, nogil=True)
def _map_nearest_centres(shape: tuple[int, ...], centres: Floats, is_confident: Bools) -> Ints:
    """Return i + 1 where centres[i] is the nearest, on a grid twice as fine as the maps."""
    rows, columns, radius = 2 * shape[0], 2 * shape[1], 2 * _MAX_VOTE_ERROR
    nearest = np.zeros((rows, columns), np.int32)
    costs = np.full((rows, columns), np.inf, np.float32)
    for index in range(len(centres)):
        y, x = 2 * centres[index]
        for row in range(max(int(y) - radius, 0), min(int(y) + radius + 1, rows)):
            for column in range(max(int(x) - radius, 0), min(int(x) + radius + 1, columns)):
                squared_distance = (row - y) ** 2 + (column - x) ** 2
                cost = squared_distance + (0 if is_confident[index] else radius**2)
                if squared_distance < radius**2 and cost < costs[row, column]:
                    nearest[row, column], costs[row, column] = index + 1, cost
    return nearest


@numba.njit(cache=True, nogil=True)
def _assign_pixels(maps: Floats, nearest: Ints, stride_px: int) -> tuple[Ints, Image]:
    """Return the owner and the clipped foreground logit of each pixel of the network's input."""
    _, rows, columns = maps.shape
    owners = np.zeros((rows * stride_px, columns * stride_px), np.int32)
    logits = np.full(owners.shape, -_LOGIT_LIMIT, np.float32)
    for y in range(owners.shape[0]):
        row, sub_row = divmod(y, stride_px)
        for x in range(owners.shape[1]):
            column, sub_column = divmod(x, stride_px)
            channel = Channel.FOREGROUND.value + sub_row * stride_px + sub_column
            logit = maps[channel, row, column] + _FOREGROUND_BIAS
            if logit > -_LOGIT_LIMIT:
                map_y, map_x = (y + 0.5) / stride_px - 0.5, (x + 0.5) / stride_px - 0.5
                vote_y = map_y + _interpolate(maps[Channel.DY.value], map_y, map_x)
                vote_x = map_x + _interpolate(maps[Channel.DX.value], map_y, map_x)
                owners[y, x] = nearest[
                    min(max(round(2 * vote_y), 0), 2 * rows - 1),
                    min(max(round(2 * vote_x), 0), 2 * columns - 1),
                ]
                logits[y, x] = min(logit, _LOGIT_LIMIT)
    return owners, logits


@numba.njit(cache=True, nogil=True, inline="always")
def _interpolate(plane: Floats, y: float, x: float) -> float:
    top, left = max(int(y), 0), max(int(x), 0)
    bottom, right = min(top + 1, plane.shape[0] - 1), min(left + 1, plane.shape[1] - 1)
    upper = plane[top, left] + (x - left) * (plane[top, right] - plane[top, left])
    lower = plane[bottom, left] + (x - left) * (plane[bottom, right] - plane[bottom, left])
    return float(upper + (y - top) * (lower - upper))


def _draw_cell(
    labels: Ints,
    value: int,
    box: tuple[slice, ...],
    owners: Ints,
    logits: Image,
    scaled: ScaledImage,
) -> bool:
    """Resample one cell's logits to the frame and draw its largest region. False if it has none."""
    start = np.maximum([axis.start - 1 for axis in box], 0)
    source = np.s_[start[0] : box[0].stop + 1, start[1] : box[1].stop + 1]
    cell_logits = np.where(owners[source] == value, logits[source], -np.abs(logits[source]))
    step = scaled.step
    corner = np.ceil(start * step).astype(int)
    stop = np.minimum(np.ceil((start + cell_logits.shape) * step), scaled.extent_px).astype(int)
    window = labels[*map(slice, corner + scaled.origin_px, stop + scaled.origin_px)]
    if not window.size:
        return False
    shift_y, shift_x = (corner + 0.5) / step - 0.5 - start
    to_source = np.array([[1 / step[1], 0, shift_x], [0, 1 / step[0], shift_y]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    resampled = cv2.warpAffine(
        cell_logits, to_source, window.shape[::-1], None, flags, cv2.BORDER_REPLICATE
    )
    is_free = window == 0
    region = _fill_largest_region((resampled > 0) & is_free) & is_free
    window[region] = value
    return bool(region.any())


def _fill_largest_region(mask: Bools) -> Bools:
    """Return the largest connected region of `mask`, with its holes filled."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    region = np.zeros(mask.shape, np.uint8)
    if contours:
        cv2.drawContours(region, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return region.view(bool)
