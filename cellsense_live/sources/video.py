"""Lazy access to any supported time-lapse, as one greyscale video for each position."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.directories import open_image_directory
from cellsense_live.sources.directory_listing import list_images
from cellsense_live.sources.file_types import is_zarr
from cellsense_live.sources.image_files import open_stacks
from cellsense_live.sources.stack import (
    RGB_CHANNEL_NAMES,
    ImageStack,
    UnreadableFrameError,
    convert_to_greyscale,
    select_axis_index,
    swap_time_axis,
)
from cellsense_live.sources.units import check_calibration_options, require_calibration
from cellsense_live.sources.wells import parse_site_well

MAX_PIXEL_SIZE_UM = 20.0
"""A larger pixel cannot resolve cells, and comes from a dpi setting: 1,200 dpi is 21 µm."""


@dataclass
class Video:
    """The frames of one position. Its length includes the `missing_frames`."""

    name: str
    source: str  # file or directory name for error messages
    pixel_size_um: float | None
    interval_s: float | None
    missing_frames: frozenset[int]
    well: str | None  # None if the input names none
    _frame_count: int
    _frame_reader: Callable[[int], Image]
    _times_s: Floats | None
    _shape: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return self._frame_count

    def read_frame(self, frame: int) -> Image:
        """Read one frame.

        Parameters
        ----------
        frame : int
            Zero-based frame index.

        Returns
        -------
        ndarray, shape (height, width)
            Greyscale pixels in the file's dtype.

        Raises
        ------
        UnreadableFrameError
            If the frame is missing, corrupt or of a different shape than the first one read.
        """
        if not 0 <= frame < len(self):
            raise IndexError(f"{self.source} has frames 0 to {len(self) - 1}, not {frame}.")
        frame_label = f"Frame {frame} of {self.name} in {self.source}"
        if frame in self.missing_frames:
            raise UnreadableFrameError(f"{frame_label} is missing.")
        try:
            image = self._frame_reader(frame)
        except Exception as error:  # each decoder raises its own exception types
            raise UnreadableFrameError(f"{frame_label} cannot be read: {error}") from error
        self._shape = self._shape or image.shape
        if image.shape != self._shape:
            raise UnreadableFrameError(
                f"{frame_label} has the shape {image.shape}, not {self._shape}."
            )
        return image

    def get_time_s(self, frame: int) -> float:
        """Return seconds since the first frame, from timestamps or else from the interval."""
        if self._times_s is not None:
            return float(self._times_s[frame])
        return frame * require_calibration(self.source, 1, self.interval_s)[1]

    def get_calibration(self) -> tuple[float, float]:
        """Return (pixel_size_um, interval_s); raise `CellSenseError` if either is unknown."""
        return require_calibration(self.source, self.pixel_size_um, self.interval_s)


def open_video(
    path: Path,
    *,
    pixel_size_um: float | None = None,
    interval_s: float | None = None,
    channel: int | str | None = None,
    z: int | None = None,
    time_axis: str | None = None,
) -> list[Video]:
    """Open a video file, OME-Zarr store or image directory, without reading pixels.

    Parameters
    ----------
    path : Path
        The file or directory.
    pixel_size_um, interval_s : float or None
        User-specified calibration, which overrides the file's.
    channel : int or str or None
        Channel name or one-based number, or "red", "green" or "blue" for RGB.
    z : int or None
        One-based z plane.
    time_axis : str or None
        "z" or "c" if time was saved as slices or channels. For a directory, the one-based index of
        the number in the file names that counts time.

    Returns
    -------
    list[Video]
        One video for each position, with unique names.

    Raises
    ------
    CellSenseError
        If the input is unreadable, or ambiguous without one of the options.
    """
    check_calibration_options(pixel_size_um, interval_s)
    if not path.exists():
        raise CellSenseError(f"{path} does not exist. Check the path.")
    selection = (
        open_image_directory(path, list_images(path), channel, z, time_axis)
        if path.is_dir() and not is_zarr(path)
        else (open_stacks(path), channel, z, time_axis)
    )
    return build_videos(path.name, *selection, pixel_size_um=pixel_size_um, interval_s=interval_s)


def build_videos(
    source: str,
    stacks: list[ImageStack],
    channel: int | str | None,
    z: int | None,
    time_axis: str | None,
    *,
    pixel_size_um: float | None,
    interval_s: float | None,
) -> list[Video]:
    """Select one channel and z plane of each stack, and calibrate it.

    Parameters
    ----------
    source : str
        File or directory name for error messages.
    stacks : list[ImageStack]
        The positions of one input.
    channel, z, time_axis, pixel_size_um, interval_s
        As for `open_video`.

    Returns
    -------
    list[Video]
        One video for each stack, with unique names.
    """
    videos = []
    for stack in _deduplicate_names(stacks):
        stack = _apply_time_axis(source, stack, time_axis)
        video_interval_s, times_s = (interval_s, None) if interval_s else _get_timing(stack)
        video_pixel_size_um = pixel_size_um or _get_pixel_size_um(source, stack)
        frame_reader = _make_frame_reader(source, stack, channel, z)
        videos.append(
            Video(
                stack.name,
                source,
                video_pixel_size_um,
                video_interval_s,
                stack.missing_frames,
                stack.well or parse_site_well(stack.name),
                stack.frame_count,
                frame_reader,
                times_s,
            )
        )
    return videos


def _deduplicate_names(stacks: list[ImageStack]) -> list[ImageStack]:
    name_counts = Counter(stack.name.casefold() for stack in stacks)
    return [
        replace(stack, name=f"{stack.name}_{number}")
        if name_counts[stack.name.casefold()] > 1
        else stack
        for number, stack in enumerate(stacks, 1)
    ]


def _apply_time_axis(source: str, stack: ImageStack, time_axis: str | None) -> ImageStack:
    axis = (time_axis or "t").lower()
    if axis not in ("t", "z", "c"):
        raise CellSenseError(f"--time-axis is '{time_axis}'. For {source}, use t, z or c.")
    axis_size = stack.z_count if axis == "z" else len(stack.channel_names)
    if axis != "t" and axis_size > 1:
        return swap_time_axis(stack, axis)
    if stack.frame_count > 1:
        return stack
    if axis == "t" and stack.has_ambiguous_z and stack.z_count > 1:
        return swap_time_axis(stack, "z")
    if time_axis is None and (stack.z_count > 1 or len(stack.channel_names) > 1):
        axis, count = ("z", stack.z_count) if stack.z_count > 1 else ("c", len(stack.channel_names))
        raise CellSenseError(
            f"{source} has one time point, with {count} {'z planes' if axis == 'z' else 'channels'}"
            f". If these are the frames of a time-lapse, pass --time-axis {axis}."
        )
    return stack


def _make_frame_reader(
    source: str, stack: ImageStack, channel: int | str | None, z: int | None
) -> Callable[[int], Image]:
    is_colour_name = len(stack.channel_names) == 1 and str(channel).lower() in RGB_CHANNEL_NAMES
    colour_index = RGB_CHANNEL_NAMES.index(str(channel).lower()) if is_colour_name else None
    channel_index = select_axis_index(
        source, "channel", stack.channel_names, None if is_colour_name else channel
    )
    z_index = select_axis_index(source, "z", [""] * stack.z_count, z)
    return lambda frame: convert_to_greyscale(
        stack.read_plane(frame, channel_index, z_index), colour_index
    )


def _get_pixel_size_um(source: str, stack: ImageStack) -> float | None:
    height_um, width_um = stack.pixel_yx_um
    if width_um is None or width_um > MAX_PIXEL_SIZE_UM:
        return None
    if height_um is not None and abs(height_um / width_um - 1) > 0.01:
        raise CellSenseError(
            f"{source} states pixels of {width_um:g} × {height_um:g} µm. Expected square ones: "
            "rescale the images or, if the file is wrong, pass --pixel-size-um."
        )
    return float(f"{width_um:.7g}")


def _get_timing(stack: ImageStack) -> tuple[float | None, Floats | None]:
    """Return the interval and frame times. Complete timestamps override the nominal interval."""
    timestamps_s = np.array([]) if stack.times_s is None else stack.times_s
    timestamped_frames = np.flatnonzero(np.isfinite(timestamps_s))
    intervals_s = np.diff(timestamps_s[timestamped_frames]) / np.diff(timestamped_frames)
    untimed_frames = (
        set(range(stack.frame_count)) - set(timestamped_frames.tolist()) - stack.missing_frames
    )
    if not len(intervals_s) or (intervals_s <= 0).any() or untimed_frames:
        return stack.interval_s, None
    median_interval_s = float(f"{np.median(intervals_s):.6g}")
    matches_stated = (
        stack.interval_s is not None and abs(median_interval_s / stack.interval_s - 1) < 0.05
    )
    frame_indices = np.arange(stack.frame_count)
    times_s = np.interp(frame_indices, timestamped_frames, timestamps_s[timestamped_frames])
    times_s += (
        frame_indices - frame_indices.clip(timestamped_frames[0], timestamped_frames[-1])
    ) * median_interval_s
    return stack.interval_s if matches_stated else median_interval_s, times_s - times_s[0]
