"""Reader for the user's label masks, from Cellpose or any other tool."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.directories import open_image_directory
from cellsense_live.sources.directory_listing import list_cellpose_masks, list_images, list_masks
from cellsense_live.sources.file_types import is_zarr
from cellsense_live.sources.image_files import open_stacks
from cellsense_live.sources.stack import AxisSelectionError, UnreadableFrameError
from cellsense_live.sources.video import Video, build_videos

PICKLE_ADVICE = (
    "Cellpose's _seg.npy files are pickles, which can run code, and are never loaded. Save the "
    "masks as PNG: run Cellpose with --save_png, or use File > Save masks as PNG/tif."
)

_MAX_BOUNDARY_FRACTION = 0.4  # reached by touching cells that are 2.5 px wide
_MAX_FRAGMENTS_PER_LABEL = 40


def has_cellpose_masks(path: Path) -> bool:
    """Return True if `path` is a directory with both images and Cellpose's masks for them."""
    if not path.is_dir() or is_zarr(path):
        return False
    mask_paths = set(list_cellpose_masks(path).values())
    return bool(mask_paths) and mask_paths.isdisjoint(list_images(path).values())


def has_only_pickled_masks(path: Path) -> bool:
    """Return True if `path` is a `.npy` file, or a directory whose only masks are `_seg.npy`."""
    if not path.is_dir():
        return path.suffix.lower() == ".npy"
    return any(path.glob("*_seg.npy")) and not list_cellpose_masks(path)


def open_masks(
    path: Path,
    *,
    channel: int | str | None = None,
    z: int | None = None,
    time_axis: str | None = None,
) -> list[Video]:
    """Open label masks, without reading pixels.

    Parameters
    ----------
    path : Path
        A stack or directory of masks, or a directory with the masks beside their images.
    channel, z, time_axis : optional
        The options of the images, as for `open_video`. `channel` and `z` apply only if the masks
        have several.

    Returns
    -------
    list[Video]
        One uncalibrated video for each position.

    Raises
    ------
    CellSenseError
        If the masks are unreadable, ambiguous or saved only as pickles.
    """
    if has_only_pickled_masks(path):
        raise CellSenseError(f"{path.name} has no readable masks. {PICKLE_ADVICE}")
    mask_channel, mask_z = None, None
    while True:
        try:
            selection = (
                open_image_directory(path, list_masks(path), mask_channel, mask_z, time_axis)
                if path.is_dir() and not is_zarr(path)
                else (open_stacks(path), mask_channel, mask_z, time_axis)
            )
            return build_videos(path.name, *selection, pixel_size_um=1, interval_s=1)
        except AxisSelectionError as error:
            if error.option == "channel" and mask_channel != channel:
                mask_channel = channel
            elif error.option == "z" and mask_z != z:
                mask_z = z
            else:
                raise


def match_masks(videos: Sequence[Video], masks: Sequence[Video]) -> list[int]:
    """Find and validate the masks of each video.

    Parameters
    ----------
    videos, masks : Sequence[Video]
        The positions of one input and of its masks.

    Returns
    -------
    list[int]
        The index into `masks` for each video: by name if the names agree, or else by order.

    Raises
    ------
    CellSenseError
        If the frame counts differ, or the first or last mask of a position is not a label mask.
    """
    mask_names = [mask.name for mask in masks]
    indices = list(range(len(masks)))
    if sorted(mask_names) == sorted(video.name for video in videos):
        indices = [mask_names.index(video.name) for video in videos]
    if [len(masks[index]) for index in indices] != list(map(len, videos)):
        raise CellSenseError(
            f"{masks[0].source} has {sum(map(len, masks))} masks at {len(masks)} positions, and "
            f"{videos[0].source} has {sum(map(len, videos))} frames at {len(videos)}. Expected one "
            "mask for each frame. To detect cells without the masks, pass --detector network."
        )
    for mask in masks:
        for frame in {0, len(mask) - 1}:
            try:
                labels = mask.read_frame(frame)
            except UnreadableFrameError:  # the import reports it as a gap
                continue
            if is_intensity_image(labels):
                raise CellSenseError(
                    f"Frame {frame} of {mask.source} is an image, not a label mask: its values do "
                    "not form one region for each cell. Pass the masks, such as Cellpose's "
                    "*_cp_masks.png, not the images, overlays or probabilities."
                )
    return indices


def is_intensity_image(labels: Image) -> bool:
    """Return True if an array's values are scattered, as grey levels are and labels are not.

    Parameters
    ----------
    labels : ndarray, shape (height, width)
        0 is background. A binary mask is never an intensity image.

    Returns
    -------
    bool
    """
    label_count = len(np.unique(labels[labels != 0]))
    if label_count < 2:
        return False
    centre, left = labels[1:, 1:-1], labels[1:, :-2]
    starts_run = (centre != 0) & (centre != left)
    boundary_count = np.count_nonzero(starts_run & (left != 0))
    # Each connected region has at least one pixel with no equal neighbour above or to its left.
    for above in (labels[:-1, :-2], labels[:-1, 1:-1], labels[:-1, 2:]):
        starts_run &= centre != above
    return bool(
        boundary_count > _MAX_BOUNDARY_FRACTION * np.count_nonzero(centre)
        or np.count_nonzero(starts_run) > _MAX_FRAGMENTS_PER_LABEL * label_count
    )
