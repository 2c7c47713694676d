"""The result type of all image readers: one position's planes, before channel and z selection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellsense_live.core.arrays import Floats, Image
from cellsense_live.core.errors import CellSenseError

MAX_PIXELS = 1 << 28
MAX_PLANES = 1_000_000
RGB_CHANNEL_NAMES = ("red", "green", "blue")


class UnreadableFrameError(CellSenseError):
    """A frame is missing or corrupt. The other frames of its video remain readable."""


class AxisSelectionError(CellSenseError):
    """No single channel or z plane is selected. `names` lists the entries of the axis `option`."""

    def __init__(self, message: str, option: str = "", names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.option = option
        self.names = tuple(names)


@dataclass(frozen=True)
class ImageStack:
    """The lazily read planes of one position.

    `read_plane(t, c, z)` returns an array of shape (height, width) or (height, width, n_colours).
    """

    name: str
    read_plane: Callable[[int, int, int], Image]
    frame_count: int = 1
    channel_names: Sequence[str] = ("",)  # "" for an unnamed channel
    z_count: int = 1
    has_ambiguous_z: bool = False  # ImageJ labels any stack's pages as slices, even if time
    pixel_yx_um: tuple[float | None, float | None] = (None, None)
    interval_s: float | None = None
    times_s: Floats | None = None  # (frame_count,) timestamps, NaN where absent
    missing_frames: frozenset[int] = frozenset()
    well: str | None = None


def swap_time_axis(stack: ImageStack, axis: str) -> ImageStack:
    """Exchange the time axis with another one.

    Parameters
    ----------
    stack : ImageStack
        A stack whose axes are mislabelled.
    axis : {"z", "c"}
        The axis that becomes time. The former frames become its entries.

    Returns
    -------
    ImageStack
        Without timestamps. The interval is retained only if there was one frame.
    """
    read_plane = stack.read_plane
    swapped = replace(
        stack,
        times_s=None,
        interval_s=stack.interval_s if stack.frame_count == 1 else None,
        missing_frames=frozenset(),
        has_ambiguous_z=False,
    )
    if axis == "z":
        return replace(
            swapped,
            frame_count=stack.z_count,
            z_count=stack.frame_count,
            read_plane=lambda t, c, z: read_plane(z, c, t),
        )
    return replace(
        swapped,
        frame_count=len(stack.channel_names),
        channel_names=("",) * stack.frame_count,
        read_plane=lambda t, c, z: read_plane(c, t, z),
    )


def check_image_size(source: str, height: int, width: int, plane_count: int = 1) -> None:
    """Check the dimensions from a file header, before any pixels are allocated.

    Parameters
    ----------
    source : str
        File name for the error message.
    height, width : int
        Plane size in pixels.
    plane_count : int
        Number of planes over all frames, channels and z.

    Raises
    ------
    CellSenseError
        If `MAX_PIXELS` or `MAX_PLANES` is exceeded.
    """
    if height * width > MAX_PIXELS or plane_count > MAX_PLANES:
        raise CellSenseError(
            f"{source} has {plane_count:,} images of {width:,} × {height:,} pixels. The limits are "
            f"{MAX_PLANES:,} images and {MAX_PIXELS:,} pixels in each. Crop or split it."
        )


def select_axis_index(
    source: str, option: str, names: Sequence[str], requested: int | str | None
) -> int:
    """Resolve a requested channel or z plane to its index.

    Parameters
    ----------
    source : str
        File name for the error message.
    option : {"channel", "z"}
        The command-line option that selects along this axis.
    names : Sequence[str]
        The name of each entry, "" if unnamed.
    requested : int or str or None
        A name or a one-based number. None is valid only if there is one entry.

    Returns
    -------
    int
        Zero-based index into `names`.

    Raises
    ------
    AxisSelectionError
        If `requested` does not identify one entry.
    """
    if requested is None and len(names) == 1:
        return 0
    key = str(requested).strip().casefold()
    folded_names = [name.casefold() for name in names]
    if requested is not None and key and folded_names.count(key) == 1:
        return folded_names.index(key)
    if key.isdecimal() and 1 <= int(key) <= len(names):
        return int(key) - 1
    numbered_names = ", ".join(
        f"{number} ({name})" if name else str(number) for number, name in enumerate(names, 1)
    )
    choices = numbered_names if any(names) or len(names) < 3 else f"1 to {len(names)}"
    axis_label = "channels" if option == "channel" else "z planes"
    problem = (
        f"has {len(names)} {axis_label}" if requested is None else f"has no {option} '{requested}'"
    )
    raise AxisSelectionError(
        f"{source} {problem}. Pass --{option} with one of: {choices}.", option, names
    )


def convert_to_greyscale(image: Image, colour_index: int | None) -> Image:
    """Convert an image to one channel. RGB with three equal channels keeps its exact values.

    Parameters
    ----------
    image : ndarray, shape (height, width) or (height, width, n_colours)
        Any numeric or boolean dtype.
    colour_index : int or None
        The colour channel to extract; None for the Rec. 601 luma.

    Returns
    -------
    ndarray, shape (height, width)
        Contiguous, in native byte order, with the input's dtype (uint8 for bool).
    """
    if image.dtype == bool:
        image = image.astype(np.uint8)
    if image.ndim == 3:
        if colour_index is not None or image.shape[2] < 3:
            image = image[..., min(colour_index or 0, image.shape[2] - 1)]
        elif (image[..., 0] == image[..., 1]).all() and (image[..., 0] == image[..., 2]).all():
            image = image[..., 0]
        else:
            luma = image[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
            image = (luma if image.dtype.kind == "f" else np.rint(luma)).astype(image.dtype)
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))
