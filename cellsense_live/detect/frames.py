"""Validation and conversion of the images that the detectors accept."""

import cv2
import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError


def validate_frame(image: object) -> Image:
    """Return `image` as a (rows, columns) frame of uint8, uint16 or finite float32.

    Colour is averaged, axes of length 1 are dropped, and NaN or infinity becomes background.
    Hot and dead pixels are clipped to the range of the others.
    """
    try:
        frame = np.asarray(image)
    except ValueError:  # rows of unequal length
        frame = np.asarray(None)
    if frame.dtype.kind not in "biuf" or frame.ndim < 2:
        raise CellSenseError(
            f"Expected an image as an array of numbers with rows and columns, but got "
            f"{type(image).__name__} of {frame.dtype} with the shape {frame.shape}. "
            "Read a file first, for example with tifffile.imread(path)."
        )
    if frame.ndim > 2 and frame.squeeze().ndim >= 2:
        frame = frame.squeeze()
    if frame.ndim == 3 and frame.shape[2] in (3, 4):
        frame = frame[:, :, :3].mean(axis=2, dtype=np.float32)
    if frame.ndim != 2 or not frame.size:
        raise CellSenseError(
            f"Expected one frame, (rows, columns) or (rows, columns, RGB), but got the shape "
            f"{frame.shape}. Pass the frames of a stack one at a time, and one channel of each."
        )
    if frame.dtype == np.uint8:
        return frame
    return _clip_hot_pixels(frame if frame.dtype == np.uint16 else _convert_to_float32(frame))


def _clip_hot_pixels(frame: Image) -> Image:
    """Beyond 8 bits, one stuck pixel can exceed the contrast of all cells, even once averaged."""
    low, high, _, _ = cv2.minMaxLoc(cv2.medianBlur(frame, 3))
    darkest, brightest, _, _ = cv2.minMaxLoc(frame)
    if brightest - darkest <= 2 * (high - low):
        return frame
    return np.asarray(np.clip(frame, frame.dtype.type(low), frame.dtype.type(high)))


def _convert_to_float32(frame: Image) -> Image:
    """Return `frame` scaled to 0..1, so that float32 keeps the contrast of any range."""
    values = frame.astype(np.result_type(frame.dtype, np.float32))
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values[~is_finite] = np.median(values[is_finite]) if is_finite.any() else 0
    values /= 2  # so that the span cannot overflow
    values -= values.min()
    values /= values.max() or 1
    return values.astype(np.float32, copy=False)
