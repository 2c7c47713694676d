"""Readers for Nikon ND2 and Zeiss CZI, whose libraries are optional dependencies."""

import weakref
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any
from xml.etree import ElementTree

import numpy as np

from cellsense_live.core.arrays import Image
from cellsense_live.core.errors import CellSenseError
from cellsense_live.sources.file_types import get_base_name
from cellsense_live.sources.stack import ImageStack, check_image_size
from cellsense_live.sources.units import scale_positive_value
from cellsense_live.sources.wells import is_well_name, normalize_well_name


class _SharedFile:
    """An open file with a lock for its readers, closed when it is garbage collected."""

    def __init__(self, context_manager: Any) -> None:
        exit_stack = ExitStack()
        self.file = exit_stack.enter_context(context_manager)
        self.lock = Lock()
        weakref.finalize(self, exit_stack.close)


def open_nd2(path: Path) -> list[ImageStack]:
    """Open a Nikon ND2 file.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    list[ImageStack]
        One stack for each XY point that has frames, with pixel size and timestamps.
    """
    import nd2

    shared_file = _SharedFile(nd2.ND2File(path))
    file, sizes = shared_file.file, shared_file.file.sizes
    check_image_size(path.name, sizes["Y"], sizes["X"], file.attributes.sequenceCount)
    if set(sizes) - set("PTZCYXS"):
        raise CellSenseError(f"{path.name} has the axes {dict(sizes)}. Export it as OME-TIFF.")
    loop_indices = file.loop_indices[: file.attributes.sequenceCount]
    plane_indices = {
        tuple(loop_index.get(axis, 0) for axis in "PTZ"): index
        for index, loop_index in enumerate(loop_indices)
    }
    points = [
        point
        for loop in file.experiment
        if loop.type == "XYPosLoop"
        for point in loop.parameters.points
    ]
    channels = file.metadata.channels
    volume = channels[0].volume
    x, y = (volume.axesCalibration[i] if volume.axesCalibrated[i] else None for i in (0, 1))

    def build_stack(position: int) -> ImageStack:
        def read_plane(t: int, c: int, z: int) -> Image:
            with shared_file.lock:
                image = shared_file.file.read_frame(plane_indices[position, t, z])
                image = np.array(image[c] if "C" in sizes else image)
            if not image.any():  # nd2 returns zeros for a missing frame
                raise ValueError("it was not recorded.")
            return image[..., ::-1] if "S" in sizes else image  # stored as blue, green, red

        # An aborted acquisition still lists all planned frames.
        first_planes = [
            plane_indices[position, t, 0]
            for t in range(sizes.get("T", 1))
            if (position, t, 0) in plane_indices
        ]
        timestamps_ms = [
            file.frame_metadata(index).channels[0].time.relativeTimeMs for index in first_planes
        ]
        return ImageStack(
            (points[position].name or f"xy{position + 1}") if "P" in sizes else get_base_name(path),
            read_plane,
            len(first_planes),
            [channel.channel.name for channel in channels] if "C" in sizes else [""],
            sizes.get("Z", 1),
            pixel_yx_um=(y, x),
            times_s=np.array(timestamps_ms) / 1000,
        )

    return [
        build_stack(position)
        for position in range(sizes.get("P", 1))
        if (position, 0, 0) in plane_indices
    ]


def open_czi(path: Path) -> list[ImageStack]:
    """Open a Zeiss CZI file.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    list[ImageStack]
        One stack for each scene, with pixel size, interval, timestamps and well.
    """
    from pylibCZIrw import czi

    shared_file = _SharedFile(czi.open_czi(str(path)))
    file = shared_file.file
    axis_starts = {axis: low for axis, (low, _) in file.total_bounding_box.items()}
    sizes = {axis: high - low for axis, (low, high) in file.total_bounding_box.items()}
    if any(count > 1 for axis, count in sizes.items() if axis not in "TCZYX"):
        raise CellSenseError(f"{path.name} has the axes {sizes}. Export it as OME-TIFF.")
    xml = ElementTree.fromstring(file.raw_metadata)
    dimensions = xml.find(".//Information/Image/Dimensions")
    axes = xml if dimensions is None else dimensions
    y, x = (
        scale_positive_value(xml.findtext(f".//Scaling//Distance[@Id='{axis_name}']/Value"), 1e6)
        for axis_name in "YX"
    )
    channel_names = [channel.get("Name", "") for channel in axes.iterfind("Channels/Channel")]
    scenes = {int(scene.get("Index", -1)): scene for scene in axes.iterfind("S/Scenes/Scene")}
    scene_names = {index: scene.get("Name") for index, scene in scenes.items()}
    wells: dict[int | None, str] = {
        index: normalize_well_name(shape.get("Name", ""))
        for index, scene in scenes.items()
        for shape in scene.iterfind("Shape")
        if is_well_name(shape.get("Name", ""))
    }
    # Pyramid levels are padded, so only the full-resolution tiles give the size of the image.
    scene_rectangles = file.scenes_bounding_rectangle_no_pyramid or {
        None: file.total_bounding_rectangle_no_pyramid
    }
    # The list is shorter than the time axis if it is incomplete, and longer after an abort.
    offsets_s = np.array(axes.findtext("T/Positions/List/Offsets", "").split()[: sizes["T"]], float)
    times_s = np.pad(offsets_s, (0, sizes["T"] - len(offsets_s)), constant_values=np.nan)

    def build_stack(scene: int | None) -> ImageStack:
        def read_plane(t: int, c: int, z: int) -> Image:
            plane = {
                "T": axis_starts["T"] + t,
                "C": axis_starts["C"] + c,
                "Z": axis_starts["Z"] + z,
            }
            with shared_file.lock:
                image: Image = shared_file.file.read(
                    roi=scene_rectangles[scene], plane=plane, scene=scene
                )
            if not image.any():  # pylibCZIrw returns zeros for a missing plane
                raise ValueError("it was not recorded.")
            return image[..., ::-1]  # stored as blue, green, red

        check_image_size(
            path.name,
            scene_rectangles[scene].h,
            scene_rectangles[scene].w,
            sizes["T"] * sizes["C"] * sizes["Z"],
        )
        is_single_scene = scene is None or len(scene_rectangles) == 1
        return ImageStack(
            get_base_name(path)
            if is_single_scene
            else scene_names.get(scene or 0) or f"s{(scene or 0) + 1}",
            read_plane,
            sizes["T"],
            channel_names if len(channel_names) == sizes["C"] else [""] * sizes["C"],
            sizes["Z"],
            pixel_yx_um=(y, x),
            interval_s=scale_positive_value(axes.findtext("T/Positions/Interval/Increment"), 1),
            times_s=times_s,
            well=wells.get(scene),
        )

    return [build_stack(scene) for scene in scene_rectangles]
