"""A position's frames: an OME-Zarr 0.5 image with the axes t, y, x and a pyramid.

A frame is stored once its level 0 shard exists. That file is never replaced or deleted.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from cellsense_live.core.arrays import Image
from cellsense_live.core.atomic_write import sync_directory, write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.store.ome_metadata import (
    encode_array_metadata,
    encode_group_metadata,
    get_level_shapes,
)
from cellsense_live.store.shards import Shape, decode_shard, encode_shard, read_header

PIXEL_TYPES = ("uint8", "uint16", "int16", "float32", "float64")

_METADATA_FILE = "zarr.json"
_SHARD_NAME = re.compile(r"c\.([0-9]+)\.0\.0")
_PORTABLE_NAME = re.compile(r"[A-Z0-9][A-Z0-9_-]{0,39}")
_WINDOWS_DEVICE_NAME = re.compile(r"CON|PRN|AUX|NUL|COM\d|LPT\d")
_WHOLE_AXIS = slice(None)


class DamagedFrameError(CellSenseError):
    """A frame's file is missing, truncated or corrupt. Treat the frame as a gap."""


class FrameExistsError(CellSenseError):
    """A write would have replaced a stored frame."""


class FrameHeader(BaseModel):
    """When and where a frame was taken. It is stored in the frame's file, to rebuild a journal."""

    model_config = ConfigDict(frozen=True)

    time_s: float  # since `run_started`
    x_um: float | None = None
    y_um: float | None = None
    z_um: float | None = None
    light_s: float = 0.0
    run_started: datetime | None = None  # None for an imported frame


def get_store_path(run_directory: Path, position_name: str) -> Path:
    """Return the directory of a position's image.

    A name such as `A1` is used unchanged. Any other is sanitised and gains a hash, so that names
    stay distinct on case-insensitive file systems.
    """
    name = position_name
    if not _PORTABLE_NAME.fullmatch(name) or _WINDOWS_DEVICE_NAME.fullmatch(name):
        sanitised = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:40]
        name = f"{sanitised}~{hashlib.sha256(name.encode()).hexdigest()[:10]}"
    return run_directory / f"{name}.ome.zarr"


def get_shard_path(store_path: Path, frame: int, level: int = 0) -> Path:
    """Return the file of one frame at one pyramid level."""
    return store_path / str(level) / f"c.{frame}.0.0"


def list_stored_frames(store_path: Path) -> list[int]:
    """Return the indices of the frames that have a file, intact or not, in ascending order."""
    try:
        with os.scandir(store_path / "0") as entries:
            matches = [_SHARD_NAME.fullmatch(entry.name) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(int(match[1]) for match in matches if match)


def read_frame_header(store_path: Path, frame: int) -> FrameHeader | None:
    """Return a frame's header, or None if it is damaged or absent, as in run format 1."""
    try:
        return FrameHeader.model_validate_json(read_header(get_shard_path(store_path, frame)))
    except (OSError, ValueError):
        return None


class FrameReader:
    """Reads one position's frames, also while they are written. Thread-safe.

    Attributes
    ----------
    frame_count
        The length of the time axis, gaps included.
    level_shapes
        The (height, width) in pixels of each pyramid level; each is half the previous one.
    """

    def __init__(self, run_directory: Path, position_name: str) -> None:
        self.path = get_store_path(run_directory, position_name)
        self._position_name = position_name
        try:
            metadata = json.loads((self.path / "0" / _METADATA_FILE).read_bytes())
            frame_count, height, width = metadata["shape"]
            self.dtype: np.dtype[Any] = np.dtype(metadata["data_type"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedFrameError(
                f"{self.path} holds no readable frames of position {position_name}."
            ) from error
        self.frame_count: int = frame_count
        self.level_shapes = get_level_shapes((height, width))

    def read(
        self, frame: int, level: int = 0, *, rows: slice = _WHOLE_AXIS, columns: slice = _WHOLE_AXIS
    ) -> Image:
        """Read a frame, or a region of it.

        Parameters
        ----------
        frame, level
            The indices along the time axis and into `level_shapes`.
        rows, columns
            The region, in pixels of `level`.

        Returns
        -------
        ndarray
            The pixels, of shape (height, width).

        Raises
        ------
        DamagedFrameError
            If the frame is not stored, or fails a checksum.
        """
        if not 0 <= level < len(self.level_shapes):
            raise CellSenseError(f"Level must be 0 to {len(self.level_shapes) - 1}, not {level}.")
        shape = self.level_shapes[level]
        region = range(*rows.indices(shape[0])[:2]), range(*columns.indices(shape[1])[:2])
        try:
            return decode_shard(get_shard_path(self.path, frame, level), shape, self.dtype, *region)
        except (OSError, ValueError, RuntimeError) as error:
            raise DamagedFrameError(
                f"Frame {frame} of position {self._position_name} is missing or damaged."
            ) from error


class FrameWriter:
    """Adds frames to a position's image, new or existing. It never replaces a stored frame.

    The first frame fixes the shape and pixel type. After it, threads may write different frames
    concurrently. No file stays open between calls.

    Parameters
    ----------
    run_directory, position_name
        Where the image is; see `get_store_path`.
    pixel_size_um, interval_s
        The calibration that the OME metadata states.
    frame_count
        The minimum length of the time axis.
    """

    def __init__(
        self,
        run_directory: Path,
        position_name: str,
        *,
        pixel_size_um: float,
        interval_s: float,
        frame_count: int,
    ) -> None:
        self.path = get_store_path(run_directory, position_name)
        self._run_directory, self._position_name = run_directory, position_name
        self._calibration = interval_s, pixel_size_um
        self._frame_count = frame_count
        self._frame_format: tuple[Shape, str] | None = None
        has_group = (self.path / _METADATA_FILE).is_file()
        # New array metadata over existing shards could make them undecodable.
        if has_group or list_stored_frames(self.path):
            reader = FrameReader(run_directory, position_name)
            self._frame_format = reader.level_shapes[0], reader.dtype.name
            self._frame_count = reader.frame_count
            self.extend_time_axis(frame_count)
            if not has_group:
                self._write_group_metadata(reader.level_shapes[0])

    def has_frame(self, frame: int) -> bool:
        """Return True if the slot `frame` has a file, intact or not."""
        return os.path.lexists(get_shard_path(self.path, frame))

    def write(self, frame: int, image: Image, header: FrameHeader | None = None) -> None:
        """Store an image durably. Repeating a write with the same pixels changes nothing.

        Parameters
        ----------
        frame
            The index along the time axis.
        image
            Grey values of shape (height, width), of one of `PIXEL_TYPES`.
        header
            What `read_frame_header` returns for this frame.

        Raises
        ------
        FrameExistsError
            If the slot holds another image, or a damaged one.
        OSError
            If the disk is full or unavailable.
        """
        image = image.astype(image.dtype.newbyteorder("="), copy=False)
        self._validate_image(image)
        if self.has_frame(frame):
            self._require_same_pixels(frame, image)
            return
        self.extend_time_axis(frame + 1)
        shard = encode_shard(image, header.model_dump_json().encode() if header else b"")
        self._write_pyramid(frame, image)
        try:  # level 0 is written last, so that a stored frame has all its levels
            write_atomically(get_shard_path(self.path, frame), shard, overwrite=False)
        except FileExistsError:
            self._require_same_pixels(frame, image)

    def extend_time_axis(self, frame_count: int) -> None:
        """Make the time axis at least `frame_count` long. It never shrinks."""
        if frame_count > self._frame_count:
            if self._frame_format:
                self._write_array_metadata(*self._frame_format, frame_count)
            self._frame_count = frame_count

    def clean_up_write(self, frame: int) -> None:
        """Tidy the slot `frame` after a write that may have been interrupted.

        A stored frame gets any pyramid levels that it lacks: format 1 wrote level 0 first. In an
        empty slot, the files of the incomplete write are deleted.
        """
        if self._frame_format is None:
            return
        level_count = len(get_level_shapes(self._frame_format[0]))
        paths = [get_shard_path(self.path, frame, level) for level in range(level_count)]
        if not self.has_frame(frame):
            for path in [*paths[1:], *self.path.glob(f"*/{paths[0].name}.*part")]:
                path.unlink(missing_ok=True)
        elif not paths[-1].exists():
            with suppress(DamagedFrameError):
                image = FrameReader(self._run_directory, self._position_name).read(frame)
                self._write_pyramid(frame, image)

    def _require_same_pixels(self, frame: int, image: Image) -> None:
        with suppress(DamagedFrameError):
            stored_image = FrameReader(self._run_directory, self._position_name).read(frame)
            if np.array_equal(stored_image, image, equal_nan=True):
                return
        raise FrameExistsError(
            f"{self.path} already holds frame {frame} of position {self._position_name}, and a "
            "stored frame is never overwritten. The new image was not stored."
        )

    def _write_pyramid(self, frame: int, image: Image) -> None:
        """Write the levels above 0."""
        import cv2  # slow to import, and the journal's readers import this module

        for level, (height, width) in enumerate(get_level_shapes(image.shape)[1:], 1):
            cropped = image[: 2 * height, : 2 * width]
            image = cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)
            write_atomically(get_shard_path(self.path, frame, level), encode_shard(image))

    def _validate_image(self, image: Image) -> None:
        """Refuse an image that does not fit the store. The first image creates the store."""
        frame_format = image.shape, image.dtype.name
        if image.ndim != 2 or not image.size or image.dtype.name not in PIXEL_TYPES:
            raise CellSenseError(
                f"A frame must be one grey image of {', '.join(PIXEL_TYPES)}; position "
                f"{self._position_name} gave {_describe_format(*frame_format)}."
            )
        if self._frame_format is None:
            self._write_array_metadata(*frame_format, self._frame_count)
            self._write_group_metadata(image.shape)
            self._frame_format = frame_format
        if frame_format != self._frame_format:
            raise CellSenseError(
                f"Position {self._position_name} holds frames of "
                f"{_describe_format(*self._frame_format)}, and this one is "
                f"{_describe_format(*frame_format)}. All its frames must have one shape and type."
            )

    def _write_array_metadata(self, shape: Shape, dtype: str, frame_count: int) -> None:
        # Level 0 is written last, because a resumed writer reads the length from it.
        for level, level_shape in reversed(list(enumerate(get_level_shapes(shape)))):
            level_directory = self.path / str(level)
            level_directory.mkdir(parents=True, exist_ok=True)
            metadata = encode_array_metadata(level_shape, dtype, frame_count)
            write_atomically(level_directory / _METADATA_FILE, [metadata])

    def _write_group_metadata(self, shape: Shape) -> None:
        level_count = len(get_level_shapes(shape))
        metadata = encode_group_metadata(self._position_name, level_count, *self._calibration)
        write_atomically(self.path / _METADATA_FILE, [metadata])
        sync_directory(self.path.parent)


def _describe_format(shape: tuple[int, ...], dtype: str) -> str:
    return f"{' x '.join(map(str, shape))} {dtype}"
