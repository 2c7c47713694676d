"""Renders frames as JPEG, for display only. No measurement uses these images."""

import base64
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from cellsense_api.service.errors import NotFoundError
from cellsense_live.core.arrays import Image
from cellsense_live.runs.reader import RunReader
from cellsense_live.store.frames import DamagedFrameError, FrameReader
from cellsense_live.store.journal import STORED

TILE_SIZE_PX = 1024

_MAX_CROP_SIDE_PX = 256
_JPEG_QUALITY = 88

DisplayRange = tuple[float, float]
"""The pixel values that are displayed as black and as white."""


def compute_display_range(image: Image) -> DisplayRange:
    """Return a display range for `image` (rows, columns), from about 40,000 of its pixels."""
    stride = max(1, round((image.size / 40_000) ** 0.5))
    low, high = np.quantile(np.nan_to_num(image[::stride, ::stride]), [0.001, 0.999])
    # The margins cover the wider range of finer pyramid levels, and darken the image so that
    # coloured tracks stay visible.
    span = float(high - low) or 1.0
    return float(low) - 0.1 * span, float(high) + 0.4 * span


def encode_jpeg(image: Image, display_range: DisplayRange, max_side_px: int | None = None) -> bytes:
    """Encode an image as 8-bit greyscale JPEG.

    Parameters
    ----------
    image
        Shape (rows, columns).
    display_range
        The values that map to 0 and 255. Values outside it are clipped.
    max_side_px
        If given, a larger image is downscaled until its longer side has this length.
    """
    black, white = display_range
    gain = 255 / (white - black)
    scaled = cv2.addWeighted(image, gain, image, 0, -gain * black, dtype=cv2.CV_8U)
    if max_side_px and (scale := max_side_px / max(image.shape)) < 1:
        size_px = [max(1, round(side * scale)) for side in image.shape[::-1]]
        scaled = cv2.resize(scaled, size_px, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", scaled, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def encode_data_url(image: Image, max_side_px: int) -> str:
    """Encode `image` (rows, columns) as a JPEG data URL, downscaled to at most `max_side_px`."""
    jpeg = encode_jpeg(image.astype(np.float32), compute_display_range(image), max_side_px)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


class FrameJpegRenderer:
    """Renders one stored frame, with the same display range for all its tiles and crops.

    Parameters
    ----------
    reader
        A reader of the run.
    position_index, frame
        The frame to render.

    Raises
    ------
    NotFoundError
        If the frame is not stored, or is damaged.
    """

    def __init__(self, reader: RunReader, position_index: int, frame: int) -> None:
        name = reader.position_names[position_index]
        row = reader.journal.read_row(position_index, frame)
        if row is None or row.status != STORED:
            cause = f": {row.status}" if row else ""
            raise NotFoundError(f"Position {name} has no image of frame {frame}{cause}.")
        self._frame = frame
        try:
            self._frame_reader = FrameReader(reader.directory, name)
            self._display_range = _read_display_range(
                reader.directory, name, frame, reader.manifest.created
            )
        except DamagedFrameError as error:
            raise NotFoundError(str(error)) from None

    def render_image(self, max_side_px: int) -> bytes:
        """Render the whole frame, with its longer side at most `max_side_px`."""
        level_shapes = self._frame_reader.level_shapes
        level = max(sum(max(shape) >= max_side_px for shape in level_shapes) - 1, 0)
        image = self._frame_reader.read(self._frame, level)
        return encode_jpeg(image, self._display_range, max_side_px)

    def render_tile(self, level: int, row: int, column: int) -> bytes:
        """Render the tile at (`row`, `column`) of the pyramid level `level`."""
        rows, columns = (
            slice(index * TILE_SIZE_PX, (index + 1) * TILE_SIZE_PX) for index in (row, column)
        )
        image = self._frame_reader.read(self._frame, level, rows=rows, columns=columns)
        if not image.size:
            raise NotFoundError(f"Level {level} has no tile in row {row}, column {column}.")
        return encode_jpeg(image, self._display_range)

    def render_crop(self, y_px: float, x_px: float, side_px: int) -> bytes:
        """Render a square of `side_px` centred on (`y_px`, `x_px`), black outside the frame."""
        top, left = (max(round(centre) - side_px // 2, -side_px) for centre in (y_px, x_px))
        rows, columns = slice(max(top, 0), top + side_px), slice(max(left, 0), left + side_px)
        region = self._frame_reader.read(self._frame, rows=rows, columns=columns)
        crop = np.full((side_px, side_px), self._display_range[0], np.float32)
        crop[max(-top, 0) :, max(-left, 0) :][: region.shape[0], : region.shape[1]] = region
        return encode_jpeg(crop, self._display_range, _MAX_CROP_SIDE_PX)


@lru_cache(maxsize=4096)
def _read_display_range(
    run_directory: Path, position_name: str, frame: int, run_created: datetime
) -> DisplayRange:
    """`run_created` is only a cache key: it separates successive runs in one directory."""
    frame_reader = FrameReader(run_directory, position_name)
    return compute_display_range(frame_reader.read(frame, len(frame_reader.level_shapes) - 1))
