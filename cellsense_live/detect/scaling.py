"""Bring any frame to the size and contrast at which the detectors work."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cellsense_live.core.arrays import Floats, Image, Ints

_CONTRAST_SAMPLE_COUNT = 30_000


class ContrastRule(NamedTuple):
    """How a detector measures the background and the contrast of an image."""

    background_step_px: int  # the spacing of the grid on which the background is estimated
    percentiles: tuple[float, ...]  # of the absolute difference from the background
    factors: tuple[float, ...]  # the contrast is the largest percentile times its factor
    min_sample_stride: int
    limit: float | None  # the result is clipped to this magnitude


# The first term keeps an empty field's noise small, and the last a lone cell within range.
GENERAL_CONTRAST = ContrastRule(24, (50, 95, 99.95), (5, 1, 1 / 40), 2, None)
COARSE_CONTRAST = ContrastRule(16, (50, 98, 99.95), (8, 1, 1 / 6), 1, 6)


@dataclass(frozen=True)
class ScaledImage:
    """A resized float32 copy of a rectangle of a frame."""

    pixels: Image
    origin_px: Ints  # (2,) the rectangle's first row and column in the frame
    extent_px: Ints  # (2,) its height and width in the frame
    frame_shape: tuple[int, ...]

    @property
    def step(self) -> Floats:
        """(2,) frame pixels for each pixel of the copy, along y and x."""
        return np.asarray(self.extent_px / self.pixels.shape)

    def from_frame_coordinates(self, yx: Floats) -> Floats:
        """Return (n, 2) points of the frame in pixels of the copy."""
        return np.asarray((yx - self.origin_px + 0.5) / self.step - 0.5)

    def to_frame_coordinates(self, yx: Floats) -> Floats:
        """Return (n, 2) points of the copy in pixels of the frame."""
        return np.asarray(
            self.origin_px + np.clip((yx + 0.5) * self.step - 0.5, 0, self.extent_px - 1)
        )


def rescale_image(frame: Image, zoom: float) -> ScaledImage:
    """Resize `frame` by about `zoom`, with anti-aliasing, leaving out any black border.

    Halving is by far OpenCV's fastest way to average, so it does as much of the work as it can.
    """
    box = _find_content_box(frame)
    image = frame[box]
    halving_count = 0
    while zoom * 2**halving_count <= 0.58 and min(image.shape) >= 2:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * rows, : 2 * columns]
        image = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
        halving_count += 1
    extent_px = 2**halving_count * np.array(image.shape)
    height, width = np.maximum(np.rint(np.multiply(frame[box].shape, zoom)), 1).astype(int)
    pixels: Image = image.astype(np.float32, copy=False)
    if (step := 1 / (zoom * 2**halving_count)) > 1.2:
        pixels = cv2.GaussianBlur(pixels, (3, 3), 0.35 * step)
    pixels = cv2.resize(pixels, (width, height))
    return ScaledImage(pixels, np.array([axis.start for axis in box]), extent_px, frame.shape)


def _find_content_box(frame: Image) -> tuple[slice, slice]:
    """Return the rectangle of `frame` inside the rows and columns that are entirely zero."""
    rows, columns = frame.shape
    edges = frame[0], frame[-1], frame[:, 0], frame[:, -1]
    if all(edge.any() for edge in edges) or not frame.any():
        return slice(0, rows), slice(0, columns)
    x, y, width, height = cv2.boundingRect((frame != 0).view(np.uint8))
    return slice(y, y + height), slice(x, x + width)


def standardize_contrast(pixels: Image, rule: ContrastRule = GENERAL_CONTRAST) -> Image:
    """Subtract the local background and divide by the contrast of what remains.

    Parameters
    ----------
    pixels : (rows, columns) float32
        An image whose cells have the diameter at which the detector works.
    rule : ContrastRule

    Returns
    -------
    (rows, columns) float32
        Independent of the camera's gain, offset and bit depth. Zero for a uniform image.
    """
    rows, columns = pixels.shape
    step_px = rule.background_step_px
    grid = (-(-columns // step_px), -(-rows // step_px))
    sample = pixels[:: step_px // 4, :: step_px // 4]
    coarse = cv2.medianBlur(cv2.resize(cv2.medianBlur(sample, 5), grid), 5)
    residual: Image = cv2.resize(cv2.blur(coarse, (3, 3)), (columns, rows))
    np.subtract(pixels, residual, out=residual)
    stride = max(int(np.sqrt(residual.size / _CONTRAST_SAMPLE_COUNT)), rule.min_sample_stride)
    amplitudes = np.percentile(np.abs(residual[::stride, ::stride]), rule.percentiles)
    contrast = np.max(amplitudes * rule.factors)
    if contrast <= 1e-5 * np.abs(coarse).max():
        return np.zeros_like(residual)
    residual *= np.float32(1 / contrast)
    return np.clip(residual, -rule.limit, rule.limit, out=residual) if rule.limit else residual
