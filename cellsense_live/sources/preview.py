"""Description of how an input will be read, without analysing it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cellsense_live.core.arrays import Image
from cellsense_live.sources.file_types import is_track_table
from cellsense_live.sources.label_masks import has_cellpose_masks
from cellsense_live.sources.observations import get_stated_calibration
from cellsense_live.sources.stack import AxisSelectionError
from cellsense_live.sources.video import Video, open_video


@dataclass(frozen=True)
class PositionDescription:
    """One position of an input. `frame_count` includes the missing frames."""

    name: str
    well: str | None
    frame_count: int
    missing_frame_count: int = 0
    track_count: int | None = None  # None for a video


@dataclass(frozen=True)
class InputDescription:
    """The axes of an input. More than one channel or z plane requires a selection."""

    kind: Literal["video", "tracks"]
    positions: tuple[PositionDescription, ...]
    channel_names: tuple[str, ...] = ("",)  # "" for an unnamed channel
    z_count: int = 1
    pixel_size_um: float | None = None  # None if the file states none
    interval_s: float | None = None
    has_masks: bool = False  # Cellpose's masks are beside the images


def describe_input(
    path: Path,
    *,
    channel: int | str | None = None,
    z: int | None = None,
    time_axis: str | None = None,
) -> InputDescription:
    """List the positions, frames, channels and z planes of an input.

    Only the names and headers of a video are read. A track table is read whole.

    Parameters
    ----------
    path : Path
        A video, image directory or track table.
    channel, z, time_axis : optional
        As for `open_video`, except that `channel` and `z` default to the first.

    Returns
    -------
    InputDescription
        The positions are those of the selected channel and z plane.

    Raises
    ------
    CellSenseError
        If the input is unreadable or otherwise ambiguous.
    """
    if is_track_table(path):
        return _describe_table(path)
    videos, axis_names = _open_selection(path, channel, z, time_axis)
    return InputDescription(
        "video",
        tuple(
            PositionDescription(video.name, video.well, len(video), len(video.missing_frames))
            for video in videos
        ),
        axis_names.get("channel", ("",)),
        len(axis_names.get("z", ("",))),
        videos[0].pixel_size_um,
        videos[0].interval_s,
        has_cellpose_masks(path),
    )


def read_preview_frame(
    path: Path,
    *,
    channel: int | str | None = None,
    z: int | None = None,
    time_axis: str | None = None,
) -> Image:
    """Read the first frame of a video's first position.

    Parameters
    ----------
    path, channel, z, time_axis
        As for `describe_input`.

    Returns
    -------
    ndarray, shape (height, width)
        Greyscale pixels in the file's dtype.
    """
    video = _open_selection(path, channel, z, time_axis)[0][0]
    return video.read_frame(min(set(range(len(video))) - video.missing_frames, default=0))


def _open_selection(
    path: Path, channel: int | str | None, z: int | None, time_axis: str | None
) -> tuple[list[Video], dict[str, tuple[str, ...]]]:
    """Open a video, and return the entries of each axis that requires a selection."""
    requested = {"channel": channel, "z": z}
    selection: dict[str, Any] = {}
    axis_names: dict[str, tuple[str, ...]] = {}
    while True:
        try:
            return open_video(path, time_axis=time_axis, **selection), axis_names
        except AxisSelectionError as error:
            if error.option in selection:
                raise
            axis_names[error.option] = error.names
            selection[error.option] = requested[error.option] or 1


def _describe_table(path: Path) -> InputDescription:
    from cellsense_live.sources.track_tables import read_observations  # deferred: imports pandas

    sheets = read_observations(path)
    positions = []
    for sheet in sheets:
        for index, name in enumerate(sheet.position_names):
            rows = sheet.position_index == index
            positions.append(
                PositionDescription(
                    name,
                    sheet.wells.get(name),
                    int(sheet.frame[rows].max(initial=-1)) + 1,
                    track_count=len(set(sheet.track_id[rows].tolist())),
                )
            )
    pixel_size_um, interval_s = get_stated_calibration(sheets[0])
    return InputDescription(
        "tracks", tuple(positions), pixel_size_um=pixel_size_um, interval_s=interval_s
    )
